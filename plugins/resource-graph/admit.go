package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

// admit refuses a wrong definition when it is applied.
func admit(ctx context.Context, g *definitionGroup) error {
	old, err := g.Old()
	if err != nil || old != nil && digestOf(old.Spec) == digestOf(g.Object.Spec) {
		return err
	}
	compiled, err := compileWith(clusterAsItMayBe{cluster{ctx, g}}, g)
	if _, reason := sdk.OutcomeOf(err); reason == reasonInvalid {
		return refusal(g.Object, err.Error())
	}
	if err != nil {
		return fmt.Errorf("it could not be checked: %s", err.Error()) // which refuses nothing
	}
	if len(compiled.Mistakes) > 0 && !g.Object.toleratesMistakes() {
		var refusals []error
		for _, mistake := range compiled.Mistakes {
			refusals = append(refusals, refusal(g.Object, mistake))
		}
		g.Warning("", "%s", toleranceAdvice)
		return errors.Join(refusals...)
	}
	for _, mistake := range firstFew(compiled.Mistakes) {
		g.Warning("", "%s", mistake)
	}
	return admitChange(ctx, g, compiled.CRD)
}

// admitChange refuses a breaking change. It only warns of a CRD that is another's, which may be about to go.
func admitChange(ctx context.Context, g *definitionGroup, crd graph.CRD) error {
	var stored json.RawMessage
	if err := g.Kube.Get(ctx, crdRef(crd.Name), &stored); sdk.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	next, err := json.Marshal(crd)
	if err != nil {
		return err
	}
	err = mayReplace(g.Object, gjson.ParseBytes(stored), gjson.ParseBytes(next))
	if _, reason := sdk.OutcomeOf(err); err != nil && reason != reasonBreaking {
		g.Warning("", "%v", err)
		return nil
	}
	return err
}

// refusal takes a message that begins with its place. In that, it gives a resource's index for its id, as clients expect.
func refusal(d *definition, message string) error {
	place, problem, _ := strings.Cut(message, ": ")
	for i, id := range gjson.GetBytes(d.Spec, "resources.#.id").Array() {
		if rest, isIts := strings.CutPrefix(place, "spec.resources["+id.Str+"]"); isIts {
			return sdk.Invalid(fmt.Sprintf("spec.resources[%d]%s", i, rest), "in resource %s: %s", id.Str, problem)
		}
	}
	return sdk.Invalid(place, "%s", problem)
}

// clusterAsItMayBe assumes nothing of the kinds that the same kubectl apply may be about to make or change.
type clusterAsItMayBe struct{ cluster }

func (c clusterAsItMayBe) Kind(apiVersion, kind string) (graph.Kind, error) {
	found, crd, err := c.lookUp(apiVersion, kind)
	mayComeLater := strings.Contains(apiVersion, ".") // the group of a CRD has a dot
	if sdk.ReasonOf(err) == abi.ReasonNoKindMatch && mayComeLater {
		c.g.Warning("", "%v, so the definition is Inactive until it does", err)
		return graph.Kind{}, nil
	}
	if gjson.GetBytes(crd, "metadata.labels."+gjson.Escape(labelDefinition)).Exists() {
		found.Schema = nil
	}
	return found, err
}
