// Package plugin says what a module's description means, and what it takes to run one: a [Version] is a module with its
// config, limits and grants, and a [Serving] says which versions objects get. All are immutable once made.
//
// It calls packages hostcall, grant and sandbox, and holds no lock.
package plugin

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// Description is the checked output of stagehost_describe.
type Description struct {
	Name, Version string
	CRDs          []crd.Shipped
	Provides      []abi.Provides
	Extends       []abi.Extends
	// Reviews are the phases of both that the API server calls.
	Reviews []ReviewPhase
	// Asked is what the plugin needs granted.
	Asked v1alpha1.Grants
	// Operator is set if stagehost import has built it.
	Operator *wire.Operator
}

// TypeKey identifies a provider type.
type TypeKey struct {
	schema.GroupKind
	// Provider is the name of the provides entry.
	Provider string
}

// KeyOf returns the type of a provides entry or a binding.
func KeyOf(apiVersion, kind, provider string) TypeKey {
	return TypeKey{schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind(), provider}
}

// Entry returns the provides entry for a type or, if bound, the kindless entry with its provider's name.
func (d *Description) Entry(key TypeKey, bound bool) *abi.Provides {
	for i, entry := range d.Provides {
		if bound && entry.Kind == "" && entry.Name == key.Provider || !bound && KeyOf(entry.APIVersion, entry.Kind, entry.Name) == key {
			return &d.Provides[i]
		}
	}
	return nil
}

// ExtensionsOf returns the entries that extend a type.
func (d *Description) ExtensionsOf(key TypeKey) (entries []abi.Extends) {
	for _, entry := range d.Extends {
		if entry.Group == key.Group && entry.Kind == key.Kind && (entry.Provider == "" || entry.Provider == key.Provider) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Ships returns the plugin's CRD for a kind, or nil.
func (d *Description) Ships(kind schema.GroupKind) *crd.Shipped {
	if i := slices.IndexFunc(d.CRDs, func(shipped crd.Shipped) bool { return shipped.GroupKind == kind }); i >= 0 {
		return &d.CRDs[i]
	}
	return nil
}

// OwnsStatus reports whether the host writes the status of an entry's objects. By default it does for a kind that is
// bound, or whose CRD the plugin ships.
func (d *Description) OwnsStatus(entry *abi.Provides) bool {
	if entry.OwnsStatus != nil {
		return *entry.OwnsStatus
	}
	return entry.Kind == "" || d.Ships(KeyOf(entry.APIVersion, entry.Kind, "").GroupKind) != nil
}

// ResourceOf takes a kind's resource from the plugin's CRD, or else guesses it.
func (d *Description) ResourceOf(kind schema.GroupKind) (_ schema.GroupResource, isGuess bool) {
	if shipped := d.Ships(kind); shipped != nil {
		return schema.GroupResource{Group: kind.Group, Resource: shipped.Plural}, false
	}
	guess, _ := meta.UnsafeGuessKindToResource(kind.WithVersion("v1"))
	return guess.GroupResource(), true
}
