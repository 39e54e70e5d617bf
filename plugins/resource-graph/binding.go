package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

const (
	// annotationCompatible keeps a definition's resources as version 0.1 of the plugin made them, where kro's would differ.
	annotationCompatible = "resource-graph.stagehost.dev/compatible-with"
	version01            = "0.1"
	// annotationConversions is the digest of those that serve.
	annotationConversions = "resource-graph.stagehost.dev/conversions"
	// annotationFormat is that of a binding's graph. One in format 1 has none.
	annotationFormat = "resource-graph.stagehost.dev/format"
)

// bindingOf holds the graph, so that instances go on with the last good one whatever becomes of the definition.
func bindingOf(compiled *graph.Compiled) (sdk.Object, error) {
	encoded, err := json.Marshal(compiled.Graph)
	crd := compiled.CRD
	apiVersion := crd.Spec.Group + "/" + crd.Spec.Versions[0].Name
	bound := bindingConfig{Graph: string(encoded), HasConditions: len(compiled.Graph.Conditions) > 0}
	bound.HasObservedGeneration = gjson.GetBytes(compiled.Graph.Status, "observedGeneration").Exists()
	if len(compiled.Versions) > 0 {
		versions, versionsErr := json.Marshal(compiled.Versions)
		bound.Versions, bound.Stored, err = string(versions), apiVersion, errors.Join(err, versionsErr)
	}
	return sdk.Object{
		"apiVersion": "stagehost.dev/v1alpha1", "kind": "ProviderType",
		"metadata": sdk.ObjectMeta{Name: instanceProvider + "." + crd.Name, Annotations: map[string]string{annotationFormat: strconv.Itoa(graph.Format)}},
		"spec": sdk.Object{"binding": sdk.Object{
			"plugin": pluginName, "provider": instanceProvider, "config": bound,
			"apiVersion": apiVersion, "kind": crd.Spec.Names.Kind,
		}},
	}, err
}

// isAsVersion01 is true of a definition that has served in format 1. It notes that on the definition before the binding is replaced.
func isAsVersion01(ctx context.Context, g *definitionGroup, children []sdk.Metadata) (bool, error) {
	if value, isSet := g.Object.Annotations[annotationCompatible]; isSet {
		return value == version01, nil
	}
	isFormat1 := func(child sdk.Metadata) bool { return isBinding(child) && child.Annotations[annotationFormat] == "" }
	if !slices.ContainsFunc(children, isFormat1) {
		return false, nil
	}
	return true, annotate(ctx, g, annotationCompatible, version01)
}

func isBinding(child sdk.Metadata) bool { return child.Kind == "ProviderType" }

func bind(ctx context.Context, g *definitionGroup) error {
	var binding json.RawMessage
	if _, err := g.State.Get(keyBinding, &binding); err != nil {
		return err
	}
	children, err := g.Kube.Children(ctx)
	if err != nil {
		return err
	}
	isOld, err := isAsVersion01(ctx, g, children)
	if err != nil {
		return err
	}
	if isOld {
		binding, _ = sjson.SetBytes(binding, "spec.binding.config.asVersion01", true) // the path is valid
	}
	if err := g.Kube.Apply(ctx, &binding); err != nil {
		return err
	}
	metadata, ready := gjson.GetBytes(binding, "metadata"), conditionOf(binding, "Ready")
	switch name := metadata.Get("name").Str; {
	case !ready.Exists() && !slices.ContainsFunc(children, isBinding):
		g.RequeueAfter(crdPoll)
		return cmp.Or(g.State.Set(keyJustMade, true), sdk.Wait(reasonAwaiting, "ProviderType %s does not serve this graph yet", name))
	case ready.Get("observedGeneration").Int() != metadata.Get("generation").Int():
		return sdk.Wait(reasonAwaiting, "ProviderType %s does not serve this graph yet", name)
	case ready.Get("status").Str != "True":
		return sdk.Wait("NotServed", "ProviderType %s is not ready: %s", name, ready.Get("message").Str)
	}
	if err := noteConversions(ctx, g, gjson.GetBytes(binding, "spec.binding.config.versions").Str); err != nil {
		return err
	}
	var version string
	if isUnserved, err := g.State.Get(keyUnserved, &version); err != nil || !isUnserved {
		return err
	}
	if why := gjson.GetBytes(binding, `status.pipeline.#(stage=="convert").leftOut`).Str; why != "" {
		return sdk.Wait("NotConverted", "version %s is not served, because %s", version, why)
	}
	return sdk.Wait(reasonAwaiting, "version %s is served once the host has set the CRD's conversion; if this lasts, see the host's log", version)
}

// noteConversions comes once the binding serves. The next pass puts the note in the CRD, since the API server keeps what it
// has converted until that changes, and would base writes on it.
func noteConversions(ctx context.Context, g *definitionGroup, versions string) error {
	if versions == "" {
		return nil
	}
	digest := digestOf(json.RawMessage(versions))
	if g.Object.Annotations[annotationConversions] == digest {
		return nil
	}
	g.RequeueAfter(0)
	return cmp.Or(annotate(ctx, g, annotationConversions, digest), sdk.Wait(reasonAwaiting, "the CRD does not name the new conversions yet"))
}

// retire goes by the definition's children, not its spec, so that deleting a refused duplicate harms nothing.
func retire(ctx context.Context, g *definitionGroup) error {
	c, _, err := configOf(g)
	if err != nil {
		return err
	}
	if err := releaseRevisions(ctx, g); err != nil {
		return err
	}
	children, err := g.Kube.Children(ctx)
	if err != nil {
		return err
	}
	isBound := false
	for _, child := range children {
		isBound = isBound || isBinding(child)
		if child.Kind != "CustomResourceDefinition" || !c.AllowCRDDeletion {
			continue
		}
		gone := false
		if child.DeletionTimestamp.IsZero() {
			if gone, err = g.Kube.Delete(ctx, abi.DeleteRequest{ObjectRef: crdRef(child.Name), UID: child.UID}); err != nil {
				return err
			}
		}
		if !gone {
			g.RequeueAfter(crdPoll)
			return sdk.Wait("CRDDeleting", "CRD %s and its instances are being deleted", child.Name)
		}
	}
	if !isBound {
		return nil
	}
	return awaitInstances(ctx, g)
}

// awaitInstances only says what the wait is for. The binding itself lasts as long as they do.
func awaitInstances(ctx context.Context, g *definitionGroup) error {
	kind := gjson.GetBytes(g.Object.Spec, "schema").Map()
	request := abi.ListRequest{APIVersion: kind["group"].Str + "/" + kind["apiVersion"].Str, Kind: kind["kind"].Str, AllNamespaces: true, Limit: 1}
	var left []sdk.Metadata
	if err := g.Kube.List(ctx, request, &left); err == nil && len(left) > 0 {
		return sdk.Wait("InstancesRemain", "it goes once every %s is deleted, such as %s", request.Kind, strings.TrimPrefix(left[0].Namespace+"/"+left[0].Name, "/"))
	}
	return nil
}
