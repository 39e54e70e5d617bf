package crd

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

type schema = apiextensionsv1.JSONSchemaProps

// anything is the schema that accepts and keeps every value.
func anything() schema { return schema{XPreserveUnknownFields: new(true), Nullable: true} }

func preservesUnknown(s schema) bool {
	return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields ||
		s.AdditionalProperties != nil && s.AdditionalProperties.Schema == nil && s.AdditionalProperties.Allows
}

func valuesOf(s schema) *schema {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}

func itemsOf(s schema) *schema {
	if s.Items == nil {
		return nil
	}
	return s.Items.Schema
}

// isObjectMeta reports whether a property is one that the API server has its own schema for.
func isObjectMeta(name string) bool {
	return name == "apiVersion" || name == "kind" || name == "metadata"
}

// widenSchema returns a schema that accepts and keeps what either does. Descriptions are next's. lostType is set if
// some value in it no longer has a type, so that CEL rules above it may no longer compile.
func widenSchema(old, next schema, isRoot bool) (wide schema, lostType bool) {
	if equality.Semantic.DeepEqual(old, next) {
		return next, false
	}
	wide = schema{
		Description: next.Description, Title: next.Title, Example: next.Example, ExternalDocs: next.ExternalDocs,
		Nullable: old.Nullable || next.Nullable,
		// A default is written into objects, so a rollback could not take a new one back.
		Default: cmp.Or(old.Default, next.Default),
	}
	isMap := valuesOf(old) != nil || valuesOf(next) != nil
	isStruct := len(old.Properties) > 0 || len(next.Properties) > 0
	sameType := old.Type == next.Type && old.XIntOrString == next.XIntOrString
	if !sameType || isMap && (isStruct || preservesUnknown(old) || preservesUnknown(next)) {
		return untyped(wide, old, next), true
	}

	wide.Type, wide.XIntOrString = next.Type, next.XIntOrString
	wide.XEmbeddedResource = old.XEmbeddedResource && next.XEmbeddedResource
	if preservesUnknown(old) || preservesUnknown(next) || old.XEmbeddedResource != next.XEmbeddedResource {
		wide.XPreserveUnknownFields = new(true)
	}
	widenLimits(&wide, old, next)
	lostType = widenProperties(&wide, old, next, isRoot)
	if values, lost := widenInner(valuesOf(old), valuesOf(next)); values != nil {
		wide.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: values}
		lostType = lostType || lost
	}
	if items, lost := widenInner(itemsOf(old), itemsOf(next)); items != nil {
		wide.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: items}
		lostType = lostType || lost
		keepListType(&wide, old, lost)
	}
	if wide.Type == "object" {
		wide.XMapType = old.XMapType
	}
	if !lostType {
		wide.XValidations = intersection(next.XValidations, old.XValidations)
	}
	return wide, lostType
}

// untyped is for a value whose type changes. It keeps only the defaults of the fields.
func untyped(wide, old, next schema) schema {
	wide.XPreserveUnknownFields = new(true)
	for _, side := range []schema{next, old} {
		for name, property := range side.Properties {
			if isObjectMeta(name) {
				continue
			}
			open := untyped(schema{Default: property.Default, Nullable: true}, wide.Properties[name], property)
			open.Default = cmp.Or(open.Default, wide.Properties[name].Default)
			if open.Default != nil || len(open.Properties) > 0 {
				setProperty(&wide, name, open)
			}
		}
	}
	return wide
}

func setProperty(s *schema, name string, property schema) {
	if s.Properties == nil {
		s.Properties = map[string]schema{}
	}
	s.Properties[name] = property
}

func widenProperties(wide *schema, old, next schema, isRoot bool) (lostType bool) {
	wide.Required = intersection(next.Required, old.Required)
	for _, name := range union(slices.Collect(maps.Keys(next.Properties)), slices.Collect(maps.Keys(old.Properties))) {
		was, wasDeclared := old.Properties[name]
		is, isDeclared := next.Properties[name]
		isFixed := isObjectMeta(name) && (isRoot || wide.XEmbeddedResource)
		switch {
		case wasDeclared && isDeclared:
		case isFixed && name == "metadata":
			// Limits on the name that only one side has do not hold.
			setProperty(wide, name, schema{Type: "object"})
			continue
		case isDeclared && preservesUnknown(old) && !isFixed:
			was = anything()
		case wasDeclared && preservesUnknown(next) && !isFixed:
			is = anything()
		case isDeclared:
			was = is
		default:
			is = was
		}
		property, lost := widenSchema(was, is, false)
		setProperty(wide, name, property)
		lostType = lostType || lost
	}
	return lostType
}

// widenInner is for the items of a list or the values of a map, which either side may lack.
func widenInner(old, next *schema) (_ *schema, lostType bool) {
	if old == nil || next == nil {
		return cmp.Or(next, old), false
	}
	wide, lostType := widenSchema(*old, *next, false)
	return &wide, lostType
}

// keepListType keeps the old one, since it says who owns which item, wherever the items still qualify for it.
func keepListType(wide *schema, old schema, lostType bool) {
	items := wide.Items.Schema
	if old.XListType == nil {
		return
	}
	if *old.XListType != "atomic" && (items.Type == "" && !items.XIntOrString || items.Nullable) {
		return
	}
	for _, name := range old.XListMapKeys {
		key := items.Properties[name]
		isAlwaysSet := key.Default != nil || slices.Contains(items.Required, name)
		if !isAlwaysSet || key.Nullable || lostType && key.Type == "" {
			return
		}
	}
	wide.XListType, wide.XListMapKeys = old.XListType, old.XListMapKeys
}

// widenLimits takes the looser of each pair of limits.
func widenLimits(wide *schema, old, next schema) {
	wide.Minimum, wide.Maximum = lower(old.Minimum, next.Minimum), higher(old.Maximum, next.Maximum)
	wide.ExclusiveMinimum = old.ExclusiveMinimum && next.ExclusiveMinimum
	wide.ExclusiveMaximum = old.ExclusiveMaximum && next.ExclusiveMaximum
	wide.MinLength, wide.MaxLength = lower(old.MinLength, next.MinLength), higher(old.MaxLength, next.MaxLength)
	wide.MinItems, wide.MaxItems = lower(old.MinItems, next.MinItems), higher(old.MaxItems, next.MaxItems)
	wide.MinProperties = lower(old.MinProperties, next.MinProperties)
	wide.MaxProperties = higher(old.MaxProperties, next.MaxProperties)
	if len(old.Enum) > 0 && len(next.Enum) > 0 {
		wide.Enum = union(next.Enum, old.Enum)
	}
	wide.Format = ifSame(old.Format, next.Format)
	wide.Pattern = ifSame(old.Pattern, next.Pattern)
	wide.MultipleOf = ifSame(old.MultipleOf, next.MultipleOf)
	wide.AllOf = ifSame(old.AllOf, next.AllOf)
	wide.AnyOf = ifSame(old.AnyOf, next.AnyOf)
	wide.OneOf = ifSame(old.OneOf, next.OneOf)
	wide.Not = ifSame(old.Not, next.Not)
}

func lower[T cmp.Ordered](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(min(*a, *b))
}

func higher[T cmp.Ordered](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(max(*a, *b))
}

func ifSame[T any](a, b T) (same T) {
	if equality.Semantic.DeepEqual(a, b) {
		return a
	}
	return same
}

// hasType reports whether the field at a path such as .spec.color is declared with a type.
func hasType(s *schema, path string) bool {
	if s == nil {
		return false
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "."), ".") {
		if values := valuesOf(*s); values != nil {
			s = values
			continue
		}
		s = new(s.Properties[name])
	}
	return s.Type != ""
}
