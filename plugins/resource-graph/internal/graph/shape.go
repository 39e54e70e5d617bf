package graph

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// shape is an OpenAPI schema. It is read only as far as it is needed, since that of a built-in kind is large.
type shape struct{ schema gjson.Result }

// typeName is empty if it may be of any type.
func (s shape) typeName() string { return s.schema.Get("type").Str }
func (s shape) isBytes() bool {
	return s.typeName() == "string" && s.schema.Get("format").Str == "byte"
}
func (s shape) hasBytes() bool { return strings.Contains(s.schema.Raw, `"format":"byte"`) }
func (s shape) items() shape   { return shape{s.schema.Get("items")} }

// objectShape is a shape of type object, read one level deep.
type objectShape struct {
	properties gjson.Result
	values     gjson.Result
	isOpen     bool
}

func (s shape) object() objectShape {
	fields := s.schema.Map()
	return objectShape{fields["properties"], fields["additionalProperties"], fields["x-kubernetes-preserve-unknown-fields"].Bool()}
}

// field returns the shape of one, and whether there may be such a field.
func (o objectShape) field(name string) (_ shape, isAllowed bool) {
	if property := o.properties.Get(gjson.Escape(name)); property.Exists() {
		return shape{property}, true
	}
	return shape{o.values}, o.isOpen || o.values.Exists()
}

// misfit says why a value of one shape cannot stand where another is wanted, or is empty. It may lack fields.
func misfit(has, wanted shape) string {
	hasType, wantedType := has.typeName(), wanted.typeName()
	switch {
	case has.isBytes() && !wanted.isBytes():
		return isBytes
	case hasType == "" || wantedType == "" || hasType == "integer" && wantedType == "number":
		return ""
	case hasType != wantedType:
		return fmt.Sprintf("is of type %s, and must be of type %s", hasType, wantedType)
	case hasType == "array":
		return within("has an item that", misfit(has.items(), wanted.items()))
	case hasType == "object":
		return objectMisfit(has.object(), wanted.object())
	}
	return ""
}

const isBytes = "is bytes, and would come out as base64"

func objectMisfit(has, wanted objectShape) (problem string) {
	if wanted.isOpen {
		return ""
	}
	if has.values.Exists() && wanted.values.Exists() {
		return within("has a value that", misfit(shape{has.values}, shape{wanted.values}))
	}
	has.properties.ForEach(func(name, property gjson.Result) bool {
		if field, isAllowed := wanted.field(name.Str); isAllowed {
			problem = within("has a field "+name.Str+" that", misfit(shape{property}, field))
		} else {
			problem = "has a field " + name.Str + ", for which there is no place"
		}
		return problem == ""
	})
	return problem
}

func within(where, problem string) string {
	if problem == "" {
		return ""
	}
	return where + " " + problem
}

// shapeOfLiteral looks no deeper than the value itself.
func shapeOfLiteral(value gjson.Result) shape {
	name := "string"
	switch {
	case value.Type == gjson.Null:
		return shape{}
	case value.IsBool():
		name = "boolean"
	case value.Type == gjson.Number && value.Num == float64(value.Int()):
		name = "integer"
	case value.Type == gjson.Number:
		name = "number"
	case value.IsArray():
		name = "array"
	case value.IsObject():
		name = "object"
	}
	return shape{gjson.Parse(`{"type":"` + name + `"}`)}
}
