package sdk

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// shape is the part of a JSON value that a Go type holds. A nil one holds all of it.
type shape struct {
	// fields is set for a struct, and each for a map or a slice.
	fields map[string]*shape
	each   *shape
	// inline has the fields that are structs, and not pointers to them.
	inline map[string]bool
}

// of returns the shape of a field, of a map's value or, with no name, of an item.
func (s *shape) of(field string) *shape {
	if s == nil {
		return nil
	}
	return cmp.Or(s.each, s.fields[field])
}

func (s *shape) has(field string) bool {
	_, has := s.fields[field]
	return has
}

func shapeOf(t reflect.Type, seen map[reflect.Type]*shape) *shape {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if s, known := seen[t]; known || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return s
	}
	s := &shape{}
	seen[t] = s
	switch t.Kind() {
	case reflect.Map, reflect.Slice, reflect.Array:
		s.each = shapeOf(t.Elem(), seen)
		if s.each != nil {
			return s
		}
	case reflect.Struct:
		s.fields, s.inline = map[string]*shape{}, map[string]bool{}
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch inner := shapeOf(field.Type, seen); {
			case name == "" && field.Anonymous && inner != nil:
				maps.Copy(s.fields, inner.fields)
				maps.Copy(s.inline, inner.inline)
			case name != "-" && field.IsExported():
				s.fields[cmp.Or(name, field.Name)] = inner
				s.inline[cmp.Or(name, field.Name)] = inner != nil && field.Type.Kind() == reflect.Struct
			}
		}
		return s
	}
	seen[t] = nil
	return nil
}
