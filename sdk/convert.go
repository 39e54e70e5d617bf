package sdk

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// convertPhase is the name of a provider's one phase in the convert stage.
const convertPhase = "convert"

// Conversion leads from one version of a kind to its hub, which is of type H, and back. [Spoke] makes one.
type Conversion[H any] struct {
	apiVersion     string
	toHub, fromHub step
	warm           func()
}

// step gives an object in an apiVersion, as JSON.
type step func(object gjson.Result, apiVersion string) (string, error)

// Spoke declares a version of a kind. S and H are pointers to structs.
//
// Each function is given a new object to fill, which has the metadata already. Of that it may change the labels and
// annotations. A field that the type of from lacks, such as status.conditions, is carried over to the same place.
func Spoke[S, H any](apiVersion string, toHub func(from S, to H) error, fromHub func(from H, to S) error) Conversion[H] {
	return Conversion[H]{apiVersion: apiVersion, toHub: stepOf(toHub), fromHub: stepOf(fromHub), warm: func() {
		warmType[S]()
		warmType[H]()
	}}
}

// Spokes makes a list.
func Spokes[H any](spokes ...Conversion[H]) []Conversion[H] { return spokes }

func stepOf[From, To any](convert func(From, To) error) step {
	if t := reflect.TypeFor[To](); t.Kind() != reflect.Pointer && t.Kind() != reflect.Map {
		panic("a conversion must be given a pointer to fill, not " + t.String())
	}
	seen := map[reflect.Type]*shape{}
	fromShape, toShape := shapeOf(reflect.TypeFor[From](), seen), shapeOf(reflect.TypeFor[To](), seen)
	// The metadata comes through to, so it is that type whose gaps count.
	known := &shape{fields: map[string]*shape{}}
	if fromShape != nil {
		maps.Copy(known.fields, fromShape.fields)
	}
	delete(known.fields, "metadata")
	if toShape != nil && toShape.has("metadata") {
		known.fields["metadata"] = toShape.fields["metadata"]
	}

	return func(object gjson.Result, apiVersion string) (string, error) {
		var from From
		var to To
		if err := decodeObject(object, &from); err != nil {
			return "", err
		}
		head := fmt.Sprintf(`"apiVersion":%q,"kind":%s`, apiVersion, object.Get("kind").Raw)
		if err := json.Unmarshal([]byte(`{`+head+`,"metadata":`+cmp.Or(object.Get("metadata").Raw, "{}")+`}`), &to); err != nil {
			return "", err
		}
		if err := convert(from, to); err != nil {
			return "", err
		}
		encoded, err := json.Marshal(to)
		if err != nil {
			return "", fmt.Errorf("encoding the object: %w", err)
		}
		converted := gjson.ParseBytes(encoded)
		if fromShape != nil {
			converted = gjson.Parse(known.carry(object, converted))
		}
		result := fields{head}
		eachField(converted, func(key, value gjson.Result) {
			if key.Str != "apiVersion" && key.Str != "kind" {
				result.add(key, value.Raw)
			}
		})
		return result.String(), nil
	}
}

func (p Provider[P]) converter() handler {
	h := handler{group: groupOf(p.APIVersion), kind: p.Kind, provider: p.Name, stage: abi.StageConvert, phase: convertPhase}
	h.run = func(_ context.Context, c *call) abi.RunOutput {
		converted, err := p.convert(c.object, c.request.Get("apiVersion").Str)
		out := outputOf(err)
		out.Object = json.RawMessage(converted)
		return out
	}
	h.warm = func() {
		for _, spoke := range p.Convert {
			spoke.warm()
		}
	}
	return h
}

func (p Provider[P]) convert(object gjson.Result, wanted string) (string, error) {
	has := object.Get("apiVersion").Str
	if has == wanted {
		return object.Raw, nil
	}
	spoke := wanted
	if has != p.APIVersion {
		spoke = has
	}
	i := slices.IndexFunc(p.Convert, func(c Conversion[P]) bool { return c.apiVersion == spoke })
	switch {
	case i < 0:
		return "", Stop("UnknownVersion", "the plugin has no sdk.Spoke for %s", spoke)
	case has == p.APIVersion:
		return p.Convert[i].fromHub(object, wanted)
	}
	hub, err := p.Convert[i].toHub(object, p.APIVersion)
	if err != nil || wanted == p.APIVersion {
		return hub, err
	}
	return p.convert(gjson.Parse(hub), wanted)
}

// shape is the part of a JSON value that a Go type holds. A nil one holds all of it.
type shape struct {
	// fields is set for a struct, and each for a map or a slice.
	fields map[string]*shape
	each   *shape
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
		s.fields = map[string]*shape{}
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch inner := shapeOf(field.Type, seen); {
			case name == "" && field.Anonymous && inner != nil:
				maps.Copy(s.fields, inner.fields)
			case name != "-" && field.IsExported():
				s.fields[cmp.Or(name, field.Name)] = inner
			}
		}
		return s
	}
	seen[t] = nil
	return nil
}

// carry returns the JSON of to, with what the shape lacks of from, or "" if there is nothing.
func (s *shape) carry(from, to gjson.Result) string {
	switch {
	case s != nil && from.IsArray() && to.IsArray():
		fromItems, items := from.Array(), to.Array()
		if len(fromItems) != len(items) {
			return to.Raw
		}
		texts := make([]string, len(items))
		for i, item := range items {
			texts[i] = s.each.carry(fromItems[i], item)
		}
		return "[" + strings.Join(texts, ",") + "]"
	case s == nil || !from.IsObject() || !to.IsObject() && (to.Type != gjson.Null || s.fields == nil):
		return to.Raw
	}
	fromFields := from.Map()
	var object fields
	eachField(to, func(key, value gjson.Result) {
		object.add(key, cmp.Or(s.each, s.fields[key.Str]).carry(fromFields[key.Str], value))
		delete(fromFields, key.Str)
	})
	eachField(from, func(key, value gjson.Result) {
		switch _, isLeft := fromFields[key.Str]; {
		case !isLeft || s.fields == nil:
		case s.has(key.Str):
			object.add(key, s.fields[key.Str].carry(value, gjson.Result{}))
		default:
			object.add(key, value.Raw)
		}
	})
	if len(object) == 0 {
		return to.Raw
	}
	return object.String()
}
