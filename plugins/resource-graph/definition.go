package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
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
	// keyMistakes holds those of [graph.Compiled], if there are any.
	keyMistakes = "mistakes"
	// keyUnserved names a version that waits for the host to convert it.
	keyUnserved = "unserved"
	// keyApproval is set to a message if one is needed.
	keyApproval = "approval"
	// keyJustMade is set if the pass waits for a CRD or a binding that it has itself created.
	keyJustMade = "justMade"
)

const (
	reasonInvalid = "InvalidResourceGraph"
	// annotationTolerate lets a definition serve with mistakes: always if it is "true", or while it is the digest of the spec.
	annotationTolerate = "resource-graph.stagehost.dev/tolerate"
)

type definition struct {
	sdk.Metadata
	Spec   json.RawMessage  `json:"spec"`
	Status definitionStatus `json:"status"`
}

// UnmarshalJSON takes the spec past encoding/json, since each phase is given it and few read it.
func (d *definition) UnmarshalJSON(data []byte) error {
	fields := gjson.ParseBytes(data).Map()
	d.APIVersion, d.Kind = fields["apiVersion"].Str, fields["kind"].Str
	d.Spec = json.RawMessage(fields["spec"].Raw)
	if status := fields["status"]; status.Exists() {
		if err := json.Unmarshal([]byte(status.Raw), &d.Status); err != nil {
			return err
		}
	}
	return json.Unmarshal([]byte(fields["metadata"].Raw), &d.ObjectMeta)
}

type definitionStatus struct {
	State              string           `json:"state,omitempty"`
	ObservedGeneration int64            `json:"observedGeneration,omitempty"`
	LastIssuedRevision int64            `json:"lastIssuedRevision,omitempty"`
	TopologicalOrder   []string         `json:"topologicalOrder"`
	Resources          []resourceStatus `json:"resources"`
	Conditions         []sdk.Condition  `json:"conditions,omitempty"`
}

type resourceStatus struct {
	ID           string           `json:"id"`
	Dependencies []resourceStatus `json:"dependencies,omitempty"`
}

type definitionGroup = sdk.Group[*definition]

// digestOf does not depend on the order of a spec's keys.
func digestOf(spec json.RawMessage) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(gjson.GetBytes(spec, `@pretty:{"sortKeys":true}|@ugly`).Raw)))
}

func crdRef(name string) abi.ObjectRef {
	return abi.ObjectRef{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: name}
}

// cluster is the [graph.Host] of a pass.
type cluster struct {
	ctx context.Context
	g   *definitionGroup
}

func (c cluster) Check(options abi.CELOptions, expressions []string, variables ...abi.CELVariable) (abi.CELChecked, error) {
	return c.g.CEL.With(options).Check(expressions, variables...)
}

func (c cluster) Kind(apiVersion, kind string) (graph.Kind, error) {
	found, _, err := c.lookUp(apiVersion, kind)
	return found, err
}

// lookUp also returns the kind's CRD, if it has one.
func (c cluster) lookUp(apiVersion, kind string) (_ graph.Kind, crd json.RawMessage, _ error) {
	served, err := c.g.Kube.Discover(c.ctx, apiVersion, kind)
	found := graph.Kind{IsNamespaced: served.Namespaced, IsClusterScoped: !served.Namespaced}
	group, version, _ := strings.Cut(apiVersion, "/")
	if err != nil || !strings.Contains(group, ".") {
		return found, nil, err
	}
	if err := c.g.Kube.Get(c.ctx, crdRef(served.Resource+"."+group), &crd); err != nil && !sdk.IsNotFound(err) {
		return found, nil, err
	}
	found.Schema = json.RawMessage(gjson.GetBytes(crd, `spec.versions.#(name=="`+version+`").schema.openAPIV3Schema`).Raw)
	return found, crd, nil
}

// compileWith ends in Stop if the definition is at fault.
func compileWith(host graph.Host, g *definitionGroup) (*graph.Compiled, error) {
	c, _, err := configOf(g)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{
		labelOwned: "true", labelVersion: kroVersion,
		labelDefinition: labelValue(g.Object.Name), "kro.run/resource-graph-definition-id": g.Object.UID,
	}
	compiled, err := graph.Compile(host, g.Object.Spec, graph.Options{Labels: labels, MaxDimensions: c.MaxCollectionDimensions})
	switch reason := sdk.ReasonOf(err); {
	case err == nil:
	case reason == "" || reason == abi.ReasonNoKindMatch || reason == abi.ReasonBadRequest: // a kind's arrival brings a pass
		return nil, sdk.Stop(reasonInvalid, "%w", err)
	default:
		return nil, err
	}
	for _, warning := range firstFew(compiled.Warnings) {
		g.Warning("DoubtfulResourceGraph", "%s", warning)
	}
	return compiled, nil
}

// firstFew shortens a list of messages.
func firstFew(messages []string) []string {
	const named = 3
	if more := len(messages) - named; more > 0 {
		return append(messages[:named:named], fmt.Sprint("and ", more, " more"))
	}
	return messages
}

func summary(messages []string) string { return strings.Join(firstFew(messages), "; ") }

func compile(ctx context.Context, g *definitionGroup) error {
	compiled, err := compileWith(cluster{ctx, g}, g)
	if err != nil {
		return err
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
	return cmp.Or(err, g.State.Set(keyCRD, compiled.CRD), g.State.Set(keyBinding, binding), g.State.Set(keyMistakes, compiled.Mistakes))
}

func (d *definition) toleratesMistakes() bool {
	value := d.Annotations[annotationTolerate]
	return value == "true" || value == digestOf(d.Spec)
}

const toleranceAdvice = `if that is no mistake, set annotation ` + annotationTolerate + ` to "true"`

// accept refuses a spec with mistakes, unless that very spec has been accepted before. It then says so in an annotation,
// which a restore brings back.
func accept(ctx context.Context, g *definitionGroup) error {
	var mistakes []string
	if _, err := g.State.Get(keyMistakes, &mistakes); err != nil || len(mistakes) == 0 {
		return err
	}
	d := g.Object
	wasAccepted := slices.ContainsFunc(d.Status.Conditions, func(c sdk.Condition) bool {
		return c.Type == conditionAccepted && c.Status == "True" && c.ObservedGeneration == d.Generation
	})
	if !wasAccepted && !d.toleratesMistakes() {
		return sdk.Stop(reasonInvalid, "%s; %s", summary(mistakes), toleranceAdvice)
	}
	g.Warning("MistakeTolerated", "%s", summary(mistakes))
	if d.toleratesMistakes() {
		return nil
	}
	return annotate(ctx, g, annotationTolerate, digestOf(d.Spec))
}

func annotate(ctx context.Context, g *definitionGroup, key, value string) error {
	return g.Kube.MergePatch(ctx, g.Ref(), sdk.Object{"metadata": sdk.ObjectMeta{Annotations: map[string]string{key: value}}})
}
