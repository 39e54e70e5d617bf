package main

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

// The state keys of a definition's pass.
const (
	keyCRD     = "crd"
	keyBinding = "binding"
	// keyApproval is set to a message if one is needed.
	keyApproval = "approval"
)

type definition struct {
	sdk.Metadata
	Spec   json.RawMessage  `json:"spec"`
	Status definitionStatus `json:"status"`
}

type definitionStatus struct {
	State            string           `json:"state,omitempty"`
	TopologicalOrder []string         `json:"topologicalOrder"`
	Resources        []resourceStatus `json:"resources"`
	Conditions       []sdk.Condition  `json:"conditions,omitempty"`
}

type resourceStatus struct {
	ID           string           `json:"id"`
	Dependencies []resourceStatus `json:"dependencies,omitempty"`
}

type definitionGroup = sdk.Group[*definition]

func crdRef(name string) abi.ObjectRef {
	return abi.ObjectRef{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: name}
}

// cluster is the [graph.Host] of a pass.
type cluster struct {
	sdk.CEL
	ctx  context.Context
	kube sdk.Kube
}

func (c cluster) Schema(apiVersion, kind string) (json.RawMessage, error) {
	found, err := c.kube.Discover(c.ctx, apiVersion, kind)
	group, version, _ := strings.Cut(apiVersion, "/")
	if err != nil || !strings.Contains(group, ".") {
		return nil, err
	}
	var crd json.RawMessage
	if err := c.kube.Get(c.ctx, crdRef(found.Resource+"."+group), &crd); err != nil && !sdk.IsNotFound(err) {
		return nil, err
	}
	return json.RawMessage(gjson.GetBytes(crd, `spec.versions.#(name=="`+version+`").schema.openAPIV3Schema`).Raw), nil
}

func compile(ctx context.Context, g *definitionGroup) error {
	labels := map[string]string{labelOwned: "true", labelDefinition: labelValue(g.Object.Name), "kro.run/resource-graph-definition-id": g.Object.UID}
	compiled, err := graph.Compile(cluster{g.CEL, ctx, g.Kube}, g.Object.Spec, labels)
	switch reason := sdk.ReasonOf(err); {
	case err == nil:
	case reason == "" || reason == abi.ReasonNoKindMatch || reason == abi.ReasonBadRequest: // a kind's arrival brings a pass
		return sdk.Stop("InvalidResourceGraph", "%w", err)
	default:
		return err
	}
	if compiled.Overridden {
		g.Warning("StateOverridden", "spec.schema.status.state is not projected, since an instance has a state of its own; give it another name")
	}
	status := &g.Object.Status
	status.TopologicalOrder, status.Resources = []string{}, []resourceStatus{}
	for _, node := range compiled.Graph.Nodes {
		status.TopologicalOrder = append(status.TopologicalOrder, node.ID)
		resource := resourceStatus{ID: node.ID}
		for _, id := range node.Dependencies {
			resource.Dependencies = append(resource.Dependencies, resourceStatus{ID: id})
		}
		if len(resource.Dependencies) > 0 {
			status.Resources = append(status.Resources, resource)
		}
	}
	binding, err := bindingOf(compiled)
	return cmp.Or(err, g.State.Set(keyCRD, compiled.CRD), g.State.Set(keyBinding, binding))
}

// stepConditions are in the order of their phases.
var stepConditions = []struct{ phase, condition, done, failed string }{
	{"compile", "GraphAccepted", "Valid", "InvalidResourceGraph"},
	{"compile", "GraphRevisionsResolved", "Resolved", "Failed"},
	{"install", "KindReady", "Ready", "Failed"},
	{"bind", "ControllerReady", "Running", "FailedToStart"},
}

func reportDefinition(_ context.Context, g *definitionGroup) error {
	status, ended := &g.Object.Status, g.Previous
	if status.State = "Inactive"; ended.Outcome == abi.OutcomeContinue {
		status.State = "Active"
	}
	// After an extension's phase or the host's own step has failed, there is no telling which of ours ran.
	passed := status.State == "Active" || slices.Contains([]string{"compile", "install", "bind"}, ended.Phase)
	for _, step := range stepConditions {
		switch {
		case status.State != "Active" && step.phase == ended.Phase:
			passed = false
			g.SetCondition(step.condition, false, step.failed, ended.Message)
		case passed:
			g.SetCondition(step.condition, true, step.done, "")
		case !slices.ContainsFunc(status.Conditions, func(c sdk.Condition) bool { return c.Type == step.condition }):
			g.SetConditionUnknown(step.condition, "AwaitingReconciliation", "")
		}
	}
	var approval string
	isNeeded, err := g.State.Get(keyApproval, &approval)
	if isNeeded && status.State == "Active" {
		g.SetCondition("Ready", false, "ApprovalNeeded", approval)
	}
	return err
}
