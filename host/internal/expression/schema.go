package expression

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/stagehost/stagehost/api/abi"
)

// The formats of strings that stand for other types. All but the first count only under [abi.CELOptions.Formats].
const (
	formatDateTime = "date-time"
	formatDate     = "date"
	formatDuration = "duration"
	formatByte     = "byte"
)

// schema is the shape of a value, without validation. Nil is any value.
type schema struct {
	Type       string             `json:"type,omitempty"`
	Format     string             `json:"format,omitempty"`
	Nullable   bool               `json:"nullable,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Values     *schema            `json:"additionalProperties,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Open       bool               `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
}

var anything = &schema{Open: true}

// schemaReader makes schemas of what a request declares.
type schemaReader struct{ formats bool }

// fromOpenAPI reads decoded JSON. What it does not understand may be anything.
func (r schemaReader) fromOpenAPI(openAPI any) *schema {
	fields, _ := openAPI.(map[string]any)
	s := &schema{Open: fields["x-kubernetes-preserve-unknown-fields"] == true || fields["x-kubernetes-embedded-resource"] == true}
	s.Type, _ = fields["type"].(string)
	switch s.Type {
	case "integer", "number", "boolean":
	case "string":
		format, _ := fields["format"].(string)
		if format == formatDateTime || r.formats && slices.Contains([]string{formatDate, formatDuration, formatByte}, format) {
			s.Format = format
		}
	case "array":
		s.Items = r.fromOpenAPI(fields["items"])
	case "object":
		if properties, _ := fields["properties"].(map[string]any); len(properties) > 0 {
			s.Properties = map[string]*schema{}
			s.Open = s.Open || fields["additionalProperties"] == true
			for name, property := range properties {
				s.Properties[name] = r.fromOpenAPI(property)
			}
		} else if values, isMap := fields["additionalProperties"].(map[string]any); isMap {
			s.Values = r.fromOpenAPI(values)
		} else {
			s.Open = true
		}
	default:
		return anything
	}
	return s
}

func (r schemaReader) declared(variable abi.CELVariable) (*schema, error) {
	var openAPI any
	if len(variable.Schema) > 0 {
		if err := json.Unmarshal(variable.Schema, &openAPI); err != nil {
			return nil, fmt.Errorf("the schema of %s: %w", variable.Name, err)
		}
	}
	s := r.fromOpenAPI(openAPI)
	if variable.Kind != "" {
		if builtIn, known := scheme.Scheme.AllKnownTypes()[runtimeschema.FromAPIVersionAndKind(variable.APIVersion, variable.Kind)]; known && openAPI == nil {
			s = r.fromType(builtIn)
		} else {
			s = r.asObject(s)
		}
	}
	if len(variable.Outline) > 0 {
		s = s.within([]gjson.Result{gjson.ParseBytes(variable.Outline)})
	}
	if variable.List {
		s = &schema{Type: "array", Items: s}
	}
	return s, nil
}

// within returns the part of a schema that some values reach. A string may stand for anything.
func (s *schema) within(values []gjson.Result) *schema {
	if s == nil || slices.ContainsFunc(values, func(value gjson.Result) bool { return value.Type == gjson.String }) {
		return s
	}
	var inner []gjson.Result
	byName := map[string][]gjson.Result{}
	for _, value := range values {
		if !value.IsObject() && !value.IsArray() {
			continue
		}
		value.ForEach(func(name, field gjson.Result) bool {
			inner, byName[name.Str] = append(inner, field), append(byName[name.Str], field)
			return true
		})
	}
	part := *s
	part.Items, part.Values, part.Properties = s.Items.within(inner), s.Values.within(inner), map[string]*schema{}
	for name, fields := range byName {
		if property := s.Properties[name]; property != nil {
			part.Properties[name] = property.within(fields)
		}
	}
	return &part
}

// asObject adds what a CRD's schema leaves unsaid.
func (r schemaReader) asObject(s *schema) *schema {
	properties := map[string]*schema{}
	maps.Copy(properties, s.Properties)
	maps.Copy(properties, r.fromType(reflect.TypeFor[metav1.PartialObjectMetadata]()).Properties)
	return &schema{Type: "object", Properties: properties, Open: s.Open}
}

var reflected sync.Map

// fromType reads a Go type of the Kubernetes API.
func (r schemaReader) fromType(t reflect.Type) *schema {
	type key struct {
		schemaReader
		reflect.Type
	}
	s, known := reflected.Load(key{r, t})
	if !known {
		s, _ = reflected.LoadOrStore(key{r, t}, r.reflectOn(t, nil))
	}
	return s.(*schema)
}

func (r schemaReader) reflectOn(t reflect.Type, within []reflect.Type) *schema {
	switch {
	case slices.Contains(within, t): // it contains itself
		return anything
	case t == reflect.TypeFor[metav1.Time](), t == reflect.TypeFor[metav1.MicroTime]():
		return &schema{Type: "string", Format: formatDateTime}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()): // a quantity, an int or string, raw JSON
		return anything
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Pointer:
		return r.reflectOn(t.Elem(), within)
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return &schema{Type: "integer"}
	case reflect.Map:
		return &schema{Type: "object", Values: r.reflectOn(t.Elem(), within)}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return r.fromOpenAPI(map[string]any{"type": "string", "format": formatByte})
		}
		return &schema{Type: "array", Items: r.reflectOn(t.Elem(), within)}
	case reflect.Struct:
		s := &schema{Type: "object", Properties: map[string]*schema{}}
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" && field.Anonymous {
				maps.Copy(s.Properties, r.reflectOn(field.Type, within).Properties)
			} else if name != "" && name != "-" {
				s.Properties[name] = r.reflectOn(field.Type, within)
			}
		}
		s.Open = len(s.Properties) == 0
		return s
	}
	return anything
}

// conversions returns the part of a schema that leads to values whose type JSON does not tell, or nil.
func (s *schema) conversions() *schema {
	if s == nil || s.Type == "number" || s.Format != "" {
		return s
	}
	items, values := s.Items.conversions(), s.Values.conversions()
	var properties map[string]*schema
	for name, property := range s.Properties {
		kept := property.conversions()
		if kept == nil {
			continue
		}
		if properties == nil {
			properties = map[string]*schema{}
		}
		properties[name] = kept
	}
	if items == nil && values == nil && properties == nil {
		return nil
	}
	return &schema{Type: s.Type, Items: items, Values: values, Properties: properties}
}
