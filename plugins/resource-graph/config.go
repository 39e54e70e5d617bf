package main

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

// config is the plugin's. Each field stands for a flag or a feature gate of kro's.
type config struct {
	AllowCRDDeletion        bool `json:"allowCRDDeletion"`
	MaxCollectionSize       int  `json:"maxCollectionSize"`
	MaxCollectionDimensions int  `json:"maxCollectionDimensions"`
	MaxGraphRevisions       int  `json:"maxGraphRevisions"`
	ConditionEvents         bool `json:"conditionEvents"`
}

// bindingConfig is what a binding adds to it. As text, a graph is one field to the API server, and not hundreds.
type bindingConfig struct {
	// Graph is a [graph.Graph] in JSON, and Versions a list of [graph.Version].
	Graph    string `json:"graph"`
	Versions string `json:"versions,omitempty"`
	// Stored is the apiVersion of the graph, if there are other versions.
	Stored string `json:"stored,omitempty"`
	// AsVersion01 stands for [annotationCompatible]. It is set last, since compiling is memoized by the spec.
	AsVersion01 bool `json:"asVersion01,omitempty"`
	// These say which parts of the status the definition gives itself.
	HasConditions         bool `json:"hasConditions,omitempty"`
	HasObservedGeneration bool `json:"hasObservedGeneration,omitempty"`
}

// configOf also returns the JSON of the [bindingConfig] undecoded, since encoding/json would take long over the graph.
func configOf[P any](g *sdk.Group[P]) (c config, bound gjson.Result, _ error) {
	var raw json.RawMessage
	if err := g.Config(&raw); err != nil {
		return c, bound, err
	}
	c = config{MaxCollectionSize: 1000, MaxCollectionDimensions: 10, MaxGraphRevisions: 5}
	bound = gjson.ParseBytes(raw)
	if own := bound.Get("{allowCRDDeletion,maxCollectionSize,maxCollectionDimensions,maxGraphRevisions,conditionEvents}").Raw; len(own) > len("{}") {
		if err := json.Unmarshal([]byte(own), &c); err != nil {
			return c, bound, sdk.Stop("InvalidConfig", "the plugin's config: %w", err)
		}
	}
	if min(c.MaxCollectionSize, c.MaxCollectionDimensions, c.MaxGraphRevisions) < 1 {
		return c, bound, sdk.Stop("InvalidConfig", "the plugin's maxCollectionSize, maxCollectionDimensions and maxGraphRevisions must be at least 1")
	}
	return c, bound, nil
}

// lastGraph spares the later phases of a pass the decoding.
var lastGraph struct {
	text    string
	decoded *graph.Graph
}

// graphOf returns a graph that must not be changed.
func graphOf(bound gjson.Result) (*graph.Graph, error) {
	text := bound.Get("graph").Str
	if lastGraph.decoded != nil && lastGraph.text == text {
		return lastGraph.decoded, nil
	}
	var stored graph.Graph
	if err := json.Unmarshal([]byte(text), &stored); err != nil || !stored.Upgrade() {
		return nil, sdk.Stop(reasonNoGraph, "the binding holds no graph in format %d or older; only a ResourceGraphDefinition can make one", graph.Format)
	}
	lastGraph.text, lastGraph.decoded = text, &stored
	return &stored, nil
}

func isBoundAsVersion01(stored *graph.Graph, bound gjson.Result) bool {
	return stored.Format == 1 || bound.Get("asVersion01").Bool()
}
