package main

import (
	"cmp"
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
	reasonBreaking       = "BreakingChange"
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
		if err := mayReplace(g.Object, gjson.ParseBytes(stored), gjson.ParseBytes(crd)); err != nil {
			return err
		}
	} else if !sdk.IsNotFound(err) {
		return err
	}
	if stored == nil {
		prepareRevisions(ctx, g)
	}
	crd, err := holdBackVersions(g, stored, crd)
	if err != nil {
		return err
	}
	if digest := g.Object.Annotations[annotationConversions]; digest != "" && gjson.GetBytes(crd, "spec.versions.1").Exists() {
		crd, _ = sjson.SetBytes(crd, "spec.versions.1.schema.openAPIV3Schema.description", "Its conversions are "+digest+".") // the path is valid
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
		return cmp.Or(g.State.Set(keyJustMade, stored == nil), sdk.Wait("NotEstablished", "CRD %s is not established yet", name))
	}
	return noteLosses(g, name, approval, annotationOf(crd, abi.AnnotationWouldLose))
}

// holdBackVersions serves no version but the stored one until the host has said where it converts them. Until then, a write in
// another would lose fields.
func holdBackVersions(g *definitionGroup, stored, crd json.RawMessage) (_ json.RawMessage, err error) {
	if gjson.GetBytes(stored, "spec.conversion.strategy").Str == "Webhook" {
		return crd, nil
	}
	for i, version := range gjson.GetBytes(crd, "spec.versions").Array() {
		if version.Get("served").Bool() && !version.Get("storage").Bool() {
			crd, _ = sjson.SetBytes(crd, fmt.Sprintf("spec.versions.%d.served", i), false) // the path is valid
			err = cmp.Or(err, g.State.Set(keyUnserved, version.Get("name").Str))
		}
	}
	return crd, err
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

func mayReplace(d *definition, stored, next gjson.Result) error {
	metadata := stored.Get("metadata")
	name, labels := metadata.Get("name").Str, metadata.Get("labels").Map()
	switch owner := labels[labelDefinition].Str; {
	case owner == "" || labels[labelOwned].Str != "true":
		return sdk.Stop("ForeignCRD", "spec.schema.kind: CRD %s exists, and no ResourceGraphDefinition made it", name)
	case owner != labelValue(d.Name):
		return sdk.Stop("ForeignCRD", "spec.schema.kind: CRD %s belongs to ResourceGraphDefinition %s, by its label %s", name, owner, labelDefinition)
	case metadata.Get("deletionTimestamp").Exists():
		return sdk.Wait("CRDDeleting", "CRD %s is being deleted, and will be made again", name)
	}
	digest := "metadata.annotations." + gjson.Escape(graph.SchemaDigest)
	if stored.Get(digest).Str == next.Get(digest).Str || d.Annotations[annotationAllowBreak] == "true" {
		return nil
	}
	if breaks := breaksOf(stored, next); len(breaks) > 0 {
		return sdk.Stop(reasonBreaking, `%s. To change CRD %s all the same, set annotation %s to "true"`, strings.Join(breaks, "; "), name, annotationAllowBreak)
	}
	return nil
}

func breaksOf(stored, next gjson.Result) (breaks []string) {
	const spec = "schema.openAPIV3Schema.properties.spec"
	breaks = simpleschema.Breaks("spec.schema.spec", stored.Get("spec.versions.0."+spec), next.Get("spec.versions.0."+spec))
	for _, old := range stored.Get("spec.versions.#(storage==false)#").Array() {
		name := old.Get("name").Str
		if kept := next.Get(`spec.versions.#(name=="` + name + `")`); kept.Exists() {
			breaks = append(breaks, simpleschema.Breaks("spec.schema.versions["+name+"].spec", old.Get(spec), kept.Get(spec))...)
		} else {
			breaks = append(breaks, "version "+name+" is removed, though server-side apply needs each that an instance was written in; give it served: false")
		}
	}
	return breaks
}
