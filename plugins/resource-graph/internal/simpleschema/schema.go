// Package simpleschema turns kro's short notation for a schema into OpenAPI.
package simpleschema

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxNesting = 16
	// maxFields stops types that each use the next one twice.
	maxFields = 10_000
)

// Schema is the part of OpenAPI that the notation can say.
type Schema struct {
	Type        string             `json:"type"`
	Description string             `json:"description,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Values      *Schema            `json:"additionalProperties,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     json.Number        `json:"minimum,omitempty"`
	Maximum     json.Number        `json:"maximum,omitempty"`
	MinLength   json.Number        `json:"minLength,omitempty"`
	MaxLength   json.Number        `json:"maxLength,omitempty"`
	MinItems    json.Number        `json:"minItems,omitempty"`
	MaxItems    json.Number        `json:"maxItems,omitempty"`
	Open        bool               `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
	ListType    string             `json:"x-kubernetes-list-type,omitempty"`
	ListMapKeys []string           `json:"x-kubernetes-list-map-keys,omitempty"`
	Validations []Validation       `json:"x-kubernetes-validations,omitempty"`

	isRequired bool
}

// Validation is a CEL rule.
type Validation struct {
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// Convert returns the schema of spec. An error begins with the path of the field, from spec or types.
func Convert(spec, types json.RawMessage) (*Schema, error) {
	c := &converter{types: gjson.ParseBytes(types)}
	var err error
	c.types.ForEach(func(name, _ gjson.Result) bool { // an unused type is checked too
		if isBuiltIn(name.Str) {
			err = fmt.Errorf("types.%s: that is a built-in type", name.Str)
		} else {
			_, err = c.typeOf("types", name.Str, 0)
		}
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	return c.object("spec", gjson.ParseBytes(spec))
}

type converter struct {
	types gjson.Result
	// expanding are the custom types that the present field lies in.
	expanding []string
	fields    int
}

func isBuiltIn(name string) bool {
	return slices.Contains([]string{"string", "integer", "boolean", "float", "object"}, name)
}

func (c *converter) field(path string, value gjson.Result) (*Schema, error) {
	if c.fields++; c.fields > maxFields {
		return nil, fmt.Errorf("%s: the schema has more than %d fields once its types are expanded", path, maxFields)
	}
	if value.IsObject() {
		return c.object(path, value)
	}
	if value.Type != gjson.String {
		return nil, fmt.Errorf(`%s: %s is not a type such as "string | default=a", or a map of fields; a list type needs quotes`, path, value.Raw)
	}
	name, markers, _ := strings.Cut(value.Str, "|")
	s, err := c.typeOf(path, strings.TrimSpace(name), 0)
	if err != nil {
		return nil, err
	}
	if err := s.mark(markers); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func (c *converter) object(path string, fields gjson.Result) (_ *Schema, err error) {
	s, hasDefault := &Schema{Type: "object", Properties: map[string]*Schema{}}, false
	if fields.IsObject() {
		fields.ForEach(func(name, value gjson.Result) bool {
			var property *Schema
			if property, err = c.field(path+"."+name.Str, value); err != nil {
				return false
			}
			if s.Properties[name.Str] = property; property.isRequired {
				s.Required = append(s.Required, name.Str)
			}
			hasDefault = hasDefault || property.Default != nil
			return true
		})
	}
	if slices.Sort(s.Required); hasDefault && len(s.Required) == 0 {
		s.Default = json.RawMessage("{}") // or the defaults within would not apply
	}
	return s, err
}

func (c *converter) typeOf(path, name string, depth int) (*Schema, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("%s: the type is nested more than %d deep", path, maxNesting)
	}
	if item, isList := strings.CutPrefix(name, "[]"); isList {
		items, err := c.typeOf(path, strings.TrimSpace(item), depth+1)
		return &Schema{Type: "array", Items: items}, err
	}
	if value, isMap := strings.CutPrefix(name, "map[string]"); isMap {
		values, err := c.typeOf(path, strings.TrimSpace(value), depth+1)
		return &Schema{Type: "object", Values: values}, err
	}
	custom := c.types.Get(gjson.Escape(name))
	switch {
	case name == "float":
		return &Schema{Type: "number"}, nil
	case isBuiltIn(name):
		return &Schema{Type: name, Open: name == "object"}, nil
	case !custom.Exists():
		return nil, fmt.Errorf("%s: there is no type %q; use string, integer, float, boolean, object, []T, map[string]T or a name from types", path, name)
	case slices.Contains(c.expanding, name):
		return nil, fmt.Errorf("%s: type %s contains itself: %s -> %s", path, name, strings.Join(c.expanding, " -> "), name)
	}
	c.expanding = append(c.expanding, name)
	defer func() { c.expanding = c.expanding[:len(c.expanding)-1] }()
	return c.field("types."+name, custom)
}
