package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/simpleschema"
	"github.com/stagehost/stagehost/sdk"
)

const (
	crdPoll              = 500 * time.Millisecond
	annotationAllowBreak = "kro.run/allow-breaking-changes"
	// annotationApproved names the one edit of the schema that may lose what instances hold.
	annotationApproved = "resource-graph.stagehost.dev/approved"
	// lossPoll is how often the instances are looked at while the CRD has room for more than the definition.
	lossPoll = 30 * time.Second
)

func conditionOf(object json.RawMessage, conditionType string) gjson.Result {
	return gjson.GetBytes(object, `status.conditions.#(type=="`+conditionType+`")`)
}

// install applies the CRD, and does not stay for it to be established.
func install(ctx context.Context, g *definitionGroup) error {
	var crd, stored json.RawMessage
	if _, err := g.State.Get(keyCRD, &crd); err != nil {
		return err
	}
	name := gjson.GetBytes(crd, "metadata.name").Str
	if err := g.Kube.Get(ctx, crdRef(name), &stored); err == nil {
		if err := mayReplace(g, gjson.ParseBytes(stored), gjson.ParseBytes(crd)); err != nil {
			return err
		}
	} else if !sdk.IsNotFound(err) {
		return err
	}
	isMended := clashIsMended(stored, crd)
	if isMended {
		crd, _ = sjson.SetBytes(crd, "spec.names.categories.-1", "renamed") // the path is valid
	}
	// With the generation in it, an approval does not come back to life when an old schema does.
	approval := fmt.Sprint(annotationOf(crd, graph.SchemaDigest), "-", g.Object.Generation)
	options := abi.ApplyOptions{Adopt: stored != nil, KeepStoredFields: new(g.Object.Annotations[annotationApproved] != approval)}
	if err := g.Kube.ApplyWith(ctx, options, &crd); sdk.ReasonOf(err) == abi.ReasonInvalid {
		return sdk.Stop("InvalidCRD", "%w", err)
	} else if err != nil {
		return err
	}
	if names := conditionOf(crd, "NamesAccepted"); names.Get("status").Str == "False" && !isMended {
		return sdk.Stop("NameClash", "spec.schema: another CRD has one of the names of %s: %s", name, names.Get("message").Str)
	}
	if conditionOf(crd, "Established").Get("status").Str != "True" || isMended {
		g.RequeueAfter(crdPoll)
		return sdk.Wait("NotEstablished", "CRD %s is not established yet", name)
	}
	return noteLosses(g, name, approval, annotationOf(crd, abi.AnnotationWouldLose))
}

func annotationOf(object json.RawMessage, key string) string {
	return gjson.GetBytes(object, "metadata.annotations."+gjson.Escape(key)).Str
}

// noteLosses leaves word for the status stage if the CRD has been kept wide for what users wrote. A status is the
// graph's own work, and needs only the time to be written anew.
func noteLosses(g *definitionGroup, crd, approval, wouldLose string) error {
	if wouldLose == "" {
		return nil
	}
	g.RequeueAfter(lossPoll)
	losses := slices.DeleteFunc(strings.Split(wouldLose, "\n"), func(loss string) bool {
		return strings.HasPrefix(loss, "drop status.") || strings.HasPrefix(loss, "leave status.")
	})
	if len(losses) == 0 {
		return nil
	}
	const format = "the new graph serves, but its schema would %s, so CRD %s still has room for that. " +
		"Change those instances, or to let it happen run: kubectl annotate rgd %s --overwrite %s=%s"
	return g.State.Set(keyApproval, fmt.Sprintf(format, strings.Join(losses, "; "), crd, g.Object.Name, annotationApproved, approval))
}

// clashIsMended reports whether the name that clashed has been dropped. The API server does not look again at a CRD
// whose names are those that it accepted, so one of them must differ for a moment.
func clashIsMended(stored, next json.RawMessage) bool {
	const names = `.[kind,listKind,plural,singular,shortNames]|@ugly`
	return conditionOf(stored, "NamesAccepted").Get("status").Str == "False" &&
		gjson.GetBytes(stored, "status.acceptedNames"+names).Raw == gjson.GetBytes(next, "spec.names"+names).Raw
}

func mayReplace(g *definitionGroup, stored, next gjson.Result) error {
	metadata := stored.Get("metadata")
	name, labels := metadata.Get("name").Str, metadata.Get("labels").Map()
	switch owner := labels[labelDefinition].Str; {
	case owner == "" || labels[labelOwned].Str != "true":
		return sdk.Stop("ForeignCRD", "spec.schema.kind: CRD %s exists, and no ResourceGraphDefinition made it", name)
	case owner != labelValue(g.Object.Name):
		return sdk.Stop("ForeignCRD", "spec.schema.kind: CRD %s belongs to ResourceGraphDefinition %s, by its label %s", name, owner, labelDefinition)
	case metadata.Get("deletionTimestamp").Exists():
		return sdk.Wait("CRDDeleting", "CRD %s is being deleted, and will be made again", name)
	}
	digest := "metadata.annotations." + gjson.Escape(graph.SchemaDigest)
	if stored.Get(digest).Str == next.Get(digest).Str || g.Object.Annotations[annotationAllowBreak] == "true" {
		return nil
	}
	const spec = "spec.versions.0.schema.openAPIV3Schema.properties.spec"
	if breaks := simpleschema.Breaks("spec.schema.spec", stored.Get(spec), next.Get(spec)); len(breaks) > 0 {
		return sdk.Stop("BreakingChange", `%s. To change CRD %s all the same, set annotation %s to "true"`, strings.Join(breaks, "; "), name, annotationAllowBreak)
	}
	return nil
}

// bindingOf holds the graph, so that instances go on with the last good one whatever becomes of the definition.
func bindingOf(compiled *graph.Compiled) (sdk.Object, error) {
	encoded, err := json.Marshal(compiled.Graph)
	crd := compiled.CRD
	return sdk.Object{
		"apiVersion": "stagehost.dev/v1alpha1", "kind": "ProviderType",
		"metadata": sdk.ObjectMeta{Name: instanceProvider + "." + crd.Name},
		"spec": sdk.Object{"binding": sdk.Object{
			"plugin": pluginName, "provider": instanceProvider, "config": config{Graph: string(encoded)},
			"apiVersion": crd.Spec.Group + "/" + crd.Spec.Versions[0].Name, "kind": crd.Spec.Names.Kind,
		}},
	}, err
}

func bind(ctx context.Context, g *definitionGroup) error {
	var binding json.RawMessage
	if _, err := g.State.Get(keyBinding, &binding); err != nil {
		return err
	}
	if err := g.Kube.Apply(ctx, &binding); err != nil {
		return err
	}
	metadata, ready := gjson.GetBytes(binding, "metadata"), conditionOf(binding, "Ready")
	switch name := metadata.Get("name").Str; {
	case ready.Get("observedGeneration").Int() != metadata.Get("generation").Int():
		return sdk.Wait("NotServed", "ProviderType %s does not serve this graph yet", name)
	case ready.Get("status").Str != "True":
		return sdk.Wait("NotServed", "ProviderType %s is not ready: %s", name, ready.Get("message").Str)
	}
	return nil
}

// retire goes by the definition's children, not its spec, so that deleting a refused duplicate harms nothing.
func retire(ctx context.Context, g *definitionGroup) error {
	var c config
	if err := g.Config(&c); err != nil {
		return err
	}
	children, err := g.Kube.Children(ctx)
	if err != nil {
		return err
	}
	isBound := false
	for _, child := range children {
		isBound = isBound || child.Kind == "ProviderType"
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
