// Package crd works out how a CustomResourceDefinition can change with no harm to its objects. Its functions are pure,
// and it calls no other package of the host.
package crd

import (
	"cmp"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Spec is that of a CustomResourceDefinition.
type Spec = apiextensionsv1.CustomResourceDefinitionSpec

type version = apiextensionsv1.CustomResourceDefinitionVersion

// Widen returns a spec that has next's additions and all that stored has: its fields, its versions and its storage
// version. It accepts every object that either accepts, and prunes no field that either keeps.
func Widen(stored, next Spec) Spec {
	stored = *stored.DeepCopy()
	wide := *next.DeepCopy()
	wide.Names.ShortNames = union(wide.Names.ShortNames, stored.Names.ShortNames)
	wide.Names.Categories = union(wide.Names.Categories, stored.Names.Categories)
	if hasWebhook(stored) && !hasWebhook(next) {
		wide.Conversion = stored.Conversion
	}
	for i := range wide.Versions {
		wide.Versions[i].Storage = false
	}
	for _, old := range stored.Versions {
		if same := find(wide.Versions, old.Name); same != nil {
			widenVersion(same, old)
		} else {
			wide.Versions = append(wide.Versions, old)
		}
	}

	// With no webhook all versions are one object under several names, and a write through one that lacks a field
	// erases it. So unless the change leaves all the schemas as they are, each version gets room for all.
	if !hasWebhook(wide) && !sameSchemas(stored, next) {
		all := schemaOf(find(wide.Versions, StorageVersion(wide)))
		for _, v := range wide.Versions {
			all = widenRoot(all, schemaOf(&v))
		}
		for i := range wide.Versions {
			setSchema(&wide.Versions[i], widenRoot(all, schemaOf(&wide.Versions[i])))
		}
	}
	for i := range wide.Versions {
		v := &wide.Versions[i]
		v.SelectableFields = slices.DeleteFunc(v.SelectableFields, func(field apiextensionsv1.SelectableField) bool {
			return !hasType(schemaOf(v), field.JSONPath) // the API server would refuse it
		})
	}
	return wide
}

// widenRoot leaves a missing schema for the API server to refuse.
func widenRoot(old, next *schema) *schema {
	if old == nil || next == nil {
		return next
	}
	wide, _ := widenSchema(*old, *next, true)
	return &wide
}

func widenVersion(next *version, old version) {
	next.Served = next.Served || old.Served
	next.Storage = old.Storage
	next.SelectableFields = union(next.SelectableFields, old.SelectableFields)
	if old.Subresources != nil {
		next.Subresources = cmp.Or(next.Subresources, &apiextensionsv1.CustomResourceSubresources{})
		next.Subresources.Status = cmp.Or(next.Subresources.Status, old.Subresources.Status)
		next.Subresources.Scale = cmp.Or(next.Subresources.Scale, old.Subresources.Scale)
	}
	setSchema(next, widenRoot(schemaOf(&old), schemaOf(next)))
}

// Narrow returns next, with those of stored's versions that it must not drop: the ones in which objects are stored.
func Narrow(stored *apiextensionsv1.CustomResourceDefinition, next Spec) Spec {
	narrow := *next.DeepCopy()
	for _, old := range stored.Spec.Versions {
		if slices.Contains(stored.Status.StoredVersions, old.Name) && find(narrow.Versions, old.Name) == nil {
			old.Storage = false
			narrow.Versions = append(narrow.Versions, *old.DeepCopy())
		}
	}
	return narrow
}

// OnlyAdds reports whether next has all that stored has, so that no object needs to be looked at.
func OnlyAdds(stored, next Spec) bool {
	wide := Widen(stored, next)
	return hasWebhook(wide) == hasWebhook(next) && equality.Semantic.DeepEqual(wide.Versions, next.Versions) &&
		equality.Semantic.DeepEqual(wide.Names, next.Names)
}

// StorageVersion returns the name of the version in which objects are written.
func StorageVersion(spec Spec) string {
	for _, v := range spec.Versions {
		if v.Storage {
			return v.Name
		}
	}
	return ""
}

func hasWebhook(spec Spec) bool {
	return spec.Conversion != nil && spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

func sameSchemas(a, b Spec) bool {
	return len(a.Versions) == len(b.Versions) && !slices.ContainsFunc(a.Versions, func(v version) bool {
		return !equality.Semantic.DeepEqual(schemaOf(&v), schemaOf(find(b.Versions, v.Name)))
	})
}

func find(versions []version, name string) *version {
	for i := range versions {
		if versions[i].Name == name {
			return &versions[i]
		}
	}
	return nil
}

func schemaOf(v *version) *schema {
	if v == nil || v.Schema == nil {
		return nil
	}
	return v.Schema.OpenAPIV3Schema
}

func setSchema(v *version, s *schema) {
	if s != nil {
		v.Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: s}
	}
}

// union keeps the order of a, and then of b.
func union[T any](a, b []T) []T {
	all := slices.Clone(a)
	for _, item := range b {
		if !contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// intersection keeps the order of a.
func intersection[T any](a, b []T) (both []T) {
	for _, item := range a {
		if contains(b, item) {
			both = append(both, item)
		}
	}
	return both
}

func contains[T any](items []T, item T) bool {
	return slices.ContainsFunc(items, func(other T) bool { return equality.Semantic.DeepEqual(item, other) })
}
