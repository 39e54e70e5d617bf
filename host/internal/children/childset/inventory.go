package childset

import (
	"context"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// AnyNamespace as the namespace of an [InventoryEntry] is the whole cluster. An empty one is the parent's own.
const AnyNamespace = "*"

// InventoryEntry is where a type keeps children of one kind.
type InventoryEntry = v1alpha1.ChildKind

// Inventory is what must be stored before a child is, so that the child can always be found and deleted.
type Inventory interface {
	// Entries returns where the type's children may be.
	Entries() []InventoryEntry
	Record(ctx context.Context, entries []InventoryEntry) error
	// AddFinalizer stores the type's finalizer on the parent.
	AddFinalizer(ctx context.Context) error
}

// ScopeOf returns the watch that covers a place, for an object whose home namespace is given.
func ScopeOf(resource kube.Resource, entry InventoryEntry, home string) kube.Scope {
	namespace := entry.Namespace
	switch namespace {
	case "":
		namespace = home
	case AnyNamespace:
		namespace = ""
	}
	switch {
	case resource.Namespaced:
		return kube.Scope{Namespace: namespace, Name: entry.Name, OnDemand: true}
	case resource.IsNamespace() && namespace != "":
		return kube.Scope{Name: namespace, OnDemand: true}
	}
	return kube.Scope{Name: entry.Name, OnDemand: true}
}
