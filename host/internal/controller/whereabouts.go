package controller

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// These say where to look for an object's children in other clusters. They do not say what to delete: only marks do.
// Without them a cluster that is down, or that forbids a kind, would hold up objects that have no need of it.
const (
	annotationClusters = kube.ReservedPrefix + "clusters"
	annotationKinds    = kube.ReservedPrefix + "cluster-kinds"
)

func wordsOf(object *kube.Object, annotation string) []string {
	return strings.Fields(object.Annotations[annotation])
}

func kindOfPlace(place childset.InventoryEntry) string {
	return schema.FromAPIVersionAndKind(place.APIVersion, place.Kind).GroupKind().String()
}

// Entries is part of [childset.Inventory].
func (a *abroad) Entries() []childset.InventoryEntry {
	kinds := wordsOf(a.object(), annotationKinds)
	return slices.DeleteFunc(slices.Clone(a.pass.Entries()), func(place childset.InventoryEntry) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, kindOfPlace(place))
	})
}

// Record is part of [childset.Inventory].
func (a *abroad) Record(ctx context.Context, places []childset.InventoryEntry) error {
	if err := a.pass.Record(ctx, places); err != nil || a.calls.DryRun {
		return err
	}
	return a.editWords(ctx, annotationKinds, func(kinds []string) []string {
		for _, place := range places {
			kinds = union(kinds, []string{kindOfPlace(place)})
		}
		return kinds
	})
}

// AddFinalizer is part of [childset.Inventory].
func (a *abroad) AddFinalizer(ctx context.Context) error {
	if err := a.pass.AddFinalizer(ctx); err != nil || a.calls.DryRun {
		return err
	}
	return a.editWords(ctx, annotationClusters, func(clusters []string) []string { return union(clusters, []string{a.cluster}) })
}

func (p *pass) editWords(ctx context.Context, annotation string, edit func([]string) []string) error {
	return p.editMetadata(ctx, func(object *kube.Object) (*kube.Object, error) {
		words := edit(wordsOf(object, annotation))
		if slices.Equal(words, wordsOf(object, annotation)) {
			return nil, nil
		}
		var value *string
		if len(words) > 0 {
			value = new(strings.Join(words, " "))
		}
		data, _ := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {annotation: value}}}) // strings
		return p.session.Patch(ctx, p.ref(), kube.Patch{Type: types.MergePatchType, Data: data, IfVersion: object.ResourceVersion})
	})
}
