package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

// The plugin makes this CRD itself. One that it shipped would need a grant that a narrowed Plugin lacks.
//
//go:embed revisions.yaml
var revisionCRD []byte

const (
	revisionAPIVersion = "internal.kro.run/v1alpha1"
	revisionKind       = "GraphRevision"
	labelHash          = "kro.run/graph-revision-hash"
	// keyRevision holds a message about the definition's history.
	keyRevision = "revision"
)

// revision is a spec that has served. It is a record for people: instances go by their binding.
type revision struct {
	sdk.Metadata
	Spec struct {
		Revision int64 `json:"revision"`
		Snapshot struct {
			Name       string          `json:"name"`
			Generation int64           `json:"generation"`
			Spec       json.RawMessage `json:"spec"`
		} `json:"snapshot"`
	} `json:"spec"`
	Status revisionStatus `json:"status"`
}

type revisionStatus struct {
	TopologicalOrder []string         `json:"topologicalOrder,omitempty"`
	Resources        []resourceStatus `json:"resources,omitempty"`
	Conditions       []sdk.Condition  `json:"conditions,omitempty"`
}

func (r *revision) ref() abi.ObjectRef {
	return abi.ObjectRef{APIVersion: revisionAPIVersion, Kind: revisionKind, Name: r.Name}
}

func revise(ctx context.Context, g *definitionGroup) error {
	err := keepHistory(ctx, g)
	if sdk.ReasonOf(err) == abi.ReasonNoKindMatch {
		g.RequeueAfter(crdPoll)
		err = cmp.Or(createRevisionCRD(ctx, g), sdk.Wait(reasonAwaiting, "the CRD of %s is not established yet", revisionKind))
	}
	if sdk.ReasonOf(err) == abi.ReasonForbidden {
		return g.State.Set(keyRevision, "no GraphRevision is kept: "+err.Error())
	}
	if err != nil {
		return err
	}
	return g.State.Set(keyRevision, revisionServes(g.Object.Status.LastIssuedRevision))
}

func revisionServes(number int64) string { return fmt.Sprintf("revision %d serves", number) }

func createRevisionCRD(ctx context.Context, g *definitionGroup) error {
	documents, err := g.Codec.DecodeYAML(revisionCRD)
	if err != nil {
		return err
	}
	if err := g.Kube.Create(ctx, documents[0]); err != nil && sdk.ReasonOf(err) != abi.ReasonAlreadyExists {
		return err
	}
	return nil
}

// prepareRevisions makes their CRD ahead of need, since the API server holds each create of a new kind for two seconds.
func prepareRevisions(ctx context.Context, g *definitionGroup) {
	if _, err := g.Kube.Discover(ctx, revisionAPIVersion, revisionKind); sdk.ReasonOf(err) == abi.ReasonNoKindMatch {
		_ = createRevisionCRD(ctx, g) // revise tries again, and reports
	}
}

// revisionsOf returns them with the latest last.
func revisionsOf(ctx context.Context, g *definitionGroup) (all []*revision, _ error) {
	err := g.Kube.List(ctx, abi.ListRequest{APIVersion: revisionAPIVersion, Kind: revisionKind, FieldSelector: "spec.snapshot.name=" + g.Object.Name}, &all)
	slices.SortFunc(all, func(a, b *revision) int { return cmp.Compare(a.Spec.Revision, b.Spec.Revision) })
	return all, err
}

func keepHistory(ctx context.Context, g *definitionGroup) error {
	c, _, err := configOf(g)
	if err != nil {
		return err
	}
	all, err := revisionsOf(ctx, g)
	if err != nil {
		return err
	}
	if err := takeOverRevisions(ctx, g, all); err != nil {
		return err
	}
	d, digest, isIssued := g.Object, digestOf(g.Object.Spec), false
	if len(all) > 0 {
		latest := all[len(all)-1]
		d.Status.LastIssuedRevision = max(d.Status.LastIssuedRevision, latest.Spec.Revision)
		isIssued = latest.Labels[labelHash] == digest || digestOf(latest.Spec.Snapshot.Spec) == digest // kro has another hash
	}
	if !isIssued {
		next := newRevision(d, digest)
		if err := g.Kube.Create(ctx, next); err != nil {
			return err
		}
		all, d.Status.LastIssuedRevision = append(all, next), next.Spec.Revision
	}
	if latest := all[len(all)-1]; len(latest.Status.Conditions) == 0 { // kro's CRD takes no status at creation
		patch, _ := json.Marshal(sdk.Object{"status": verifiedStatus(d)}) // plain structs
		if err := g.Kube.Patch(ctx, abi.PatchRequest{ObjectRef: latest.ref(), Subresource: "status", Patch: patch}, nil); err != nil {
			return err
		}
	}
	for _, old := range all[:max(len(all)-c.MaxGraphRevisions, 0)] {
		if _, err := g.Kube.Delete(ctx, abi.DeleteRequest{ObjectRef: old.ref(), UID: old.UID}); err != nil {
			return err
		}
	}
	return nil
}

func newRevision(d *definition, digest string) *revision {
	next := &revision{Status: verifiedStatus(d)}
	next.APIVersion, next.Kind = revisionAPIVersion, revisionKind
	next.Spec.Revision = d.Status.LastIssuedRevision + 1
	next.Spec.Snapshot.Name, next.Spec.Snapshot.Generation, next.Spec.Snapshot.Spec = d.Name, d.Generation, d.Spec
	next.Name = fmt.Sprintf("%s-r%05d", d.Name, next.Spec.Revision)
	if len(next.Name) > 253 {
		next.Name = fmt.Sprintf("%s-r%05d", strings.ReplaceAll(labelValue(d.Name), ".", "-"), next.Spec.Revision)
	}
	next.Labels = map[string]string{
		labelOwned: "true", labelVersion: kroVersion, labelHash: digest,
		labelDefinition: labelValue(d.Name), "internal." + labelDefinition: labelValue(d.Name),
	}
	next.OwnerReferences = []sdk.OwnerReference{d.asOwner()}
	return next
}

func (d *definition) asOwner() sdk.OwnerReference {
	return sdk.OwnerReference{APIVersion: d.APIVersion, Kind: d.Kind, Name: d.Name, UID: d.UID, Controller: true}
}

func verifiedStatus(d *definition) revisionStatus {
	now := time.Now().UTC().Truncate(time.Second)
	return revisionStatus{TopologicalOrder: d.Status.TopologicalOrder, Resources: d.Status.Resources, Conditions: []sdk.Condition{
		{Type: "GraphVerified", Status: "True", Reason: "Verified", ObservedGeneration: 1, LastTransitionTime: now},
		{Type: conditionReady, Status: "True", Reason: conditionReady, ObservedGeneration: 1, LastTransitionTime: now},
	}}
}

// takeOverRevisions adopts those of an earlier definition of the name, and removes kro's finalizer, which nothing else would.
func takeOverRevisions(ctx context.Context, g *definitionGroup, all []*revision) error {
	for _, r := range all {
		metadata := sdk.Object{}
		if slices.Contains(r.Finalizers, finalizer) {
			metadata["finalizers"] = slices.DeleteFunc(r.Finalizers, func(f string) bool { return f == finalizer })
		}
		if owner, _ := r.Owner("kro.run", g.Object.Kind); owner.UID != g.Object.UID && g.Object.DeletionTimestamp.IsZero() {
			others := slices.DeleteFunc(r.OwnerReferences, func(other sdk.OwnerReference) bool { return other == owner })
			metadata["ownerReferences"] = append(others, g.Object.asOwner())
		}
		if len(metadata) == 0 {
			continue
		}
		metadata["resourceVersion"] = r.ResourceVersion
		if err := g.Kube.MergePatch(ctx, r.ref(), sdk.Object{"metadata": metadata}); err != nil && !sdk.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// releaseRevisions lets the garbage collector take them with their definition.
func releaseRevisions(ctx context.Context, g *definitionGroup) error {
	all, err := revisionsOf(ctx, g)
	if err == nil {
		err = takeOverRevisions(ctx, g, all)
	}
	if reason := sdk.ReasonOf(err); reason == abi.ReasonNoKindMatch || reason == abi.ReasonForbidden {
		return nil
	}
	return err
}
