package main

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/sdk"
)

// The state keys of an instance's pass.
const (
	// keyUnready holds an [unready], in a pass that could apply everything and so may prune.
	keyUnready = "unready"
	// keyValues holds the resources that the definition's own conditions use, by id.
	keyValues = "values"
	// keyGuessed is set if the instance's inventory is this pass's guess.
	keyGuessed = "guessed"
)

// The reasons that phases end with.
const (
	reasonNoGraph    = "NoGraph"
	reasonUnmarked   = "ManagementFailed"
	reasonUnresolved = "ResolutionFailed"
	reasonNotReady   = "NotReady"
	reasonSuspended  = "ReconciliationSuspended"
	reasonDeleting   = "ResourceDeleting"
	// These are the host's own.
	reasonNoFinalizer = "FinalizerFailed"
	reasonNoMetadata  = "MetadataFailed"
)

// instance is an object of any kind that a definition made.
type instance struct {
	sdk.Metadata
	Status map[string]json.RawMessage `json:"status"`
	whole  json.RawMessage
}

func (i *instance) UnmarshalJSON(data []byte) error {
	i.whole, i.Status = slices.Clone(data), map[string]json.RawMessage{}
	fields := gjson.ParseBytes(data).Map()
	i.APIVersion, i.Kind = fields["apiVersion"].Str, fields["kind"].Str
	for name, value := range fields["status"].Map() {
		i.Status[name] = json.RawMessage(value.Raw)
	}
	return json.Unmarshal([]byte(fields["metadata"].Raw), &i.ObjectMeta)
}

type instanceGroup = sdk.Group[*instance]

// suspension is empty unless the instance is to be left as it is.
func (i *instance) suspension() string {
	if mode := strings.ToLower(i.Annotations["kro.run/reconcile"]); mode == "suspended" || mode == "disabled" {
		return mode
	}
	return ""
}

func resolve(ctx context.Context, g *instanceGroup) error {
	if mode := g.Object.suspension(); mode != "" {
		return sdk.Wait(reasonSuspended, "annotation kro.run/reconcile is %s", mode)
	}
	w, err := newWalk(ctx, g)
	if err != nil {
		return err
	}
	w.run()
	isComplete := len(w.obstacles) == 0
	if isComplete {
		if err := w.pruneStrays(); err != nil {
			w.obstacles, isComplete = append(w.obstacles, err), false
		}
	}
	markErr := w.markInstance(isComplete)

	projected, failures := w.project()
	w.obstacles = append(w.obstacles, failures...)
	maps.DeleteFunc(g.Object.Status, func(name string, _ json.RawMessage) bool { return name != "state" && name != "conditions" })
	maps.Copy(g.Object.Status, projected)
	return cmp.Or(w.handOnValues(), markErr, w.outcome())
}

// handOnValues is for the status stage.
func (w *walk) handOnValues() error {
	if len(w.graph.Conditions) == 0 {
		return nil
	}
	values := map[string]json.RawMessage{}
	for _, variable := range w.variablesOf(w.graph.Conditions, nil) {
		values[variable.Name] = variable.Value
	}
	return w.g.State.Set(keyValues, values)
}
