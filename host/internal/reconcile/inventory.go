package reconcile

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
)

// These say where to look for an object's children in other clusters. They do not say what to delete: only marks do.
// Without them a cluster that is down, or that forbids a kind, would hold up objects that have no need of it.
const (
	annotationClusters = kube.ReservedPrefix + "clusters"
	annotationKinds    = kube.ReservedPrefix + "cluster-kinds"
)

// localInventory is the [childset.Inventory] of the parent's own cluster.
type localInventory struct {
	stored Inventory
	parent *parent
}

func (i localInventory) Entries() []childset.InventoryEntry { return i.stored.Entries() }

func (i localInventory) Record(ctx context.Context, entries []childset.InventoryEntry) error {
	if i.parent.calls.DryRun {
		return nil
	}
	return i.stored.Record(ctx, entries)
}

func (i localInventory) AddFinalizer(ctx context.Context) error { return i.parent.addFinalizer(ctx) }

// remoteInventory is the [childset.Inventory] of another cluster. It narrows the type's by the parent's annotations.
type remoteInventory struct {
	local   localInventory
	cluster string
}

func kindOf(entry childset.InventoryEntry) string {
	return schema.FromAPIVersionAndKind(entry.APIVersion, entry.Kind).GroupKind().String()
}

func (i remoteInventory) Entries() []childset.InventoryEntry {
	kinds := i.local.parent.words(annotationKinds)
	return slices.DeleteFunc(slices.Clone(i.local.Entries()), func(entry childset.InventoryEntry) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, kindOf(entry))
	})
}

func (i remoteInventory) Record(ctx context.Context, entries []childset.InventoryEntry) error {
	if err := i.local.Record(ctx, entries); err != nil || i.local.parent.calls.DryRun {
		return err
	}
	return i.local.parent.editWords(ctx, annotationKinds, func(kinds []string) []string {
		for _, entry := range entries {
			kinds = lists.Union(kinds, kindOf(entry))
		}
		return kinds
	})
}

func (i remoteInventory) AddFinalizer(ctx context.Context) error {
	if err := i.local.AddFinalizer(ctx); err != nil || i.local.parent.calls.DryRun {
		return err
	}
	return i.local.parent.editWords(ctx, annotationClusters, func(names []string) []string { return lists.Union(names, i.cluster) })
}
