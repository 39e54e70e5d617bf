package sdk

import (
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
// Each function is given a new object to fill, which has the name, namespace, labels and annotations already. It may
// change the last two. The rest of the metadata stays as it is.
//
// A field that the type of from lacks, such as status.conditions, is carried over to the same place.
func Spoke[S, H any](apiVersion string, toHub func(from S, to H) error, fromHub func(from H, to S) error) Conversion[H] {
	return Conversion[H]{apiVersion: apiVersion, toHub: stepOf(toHub), fromHub: stepOf(fromHub), warm: func() {
		_, _ = stepOf(func(S, H) error { return nil })(gjson.Parse(sampleObject), apiVersion)
		_, _ = stepOf(func(H, S) error { return nil })(gjson.Parse(sampleObject), apiVersion)
	}}
}

// Spokes makes a list.
func Spokes[H any](spokes ...Conversion[H]) []Conversion[H] { return spokes }

func stepOf[From, To any](convert func(From, To) error) step {
	if t := reflect.TypeFor[To](); t.Kind() != reflect.Pointer && t.Kind() != reflect.Map {
		panic("a conversion must be given a pointer to fill, not " + t.String())
	}
	fromShape := shapeOf(reflect.TypeFor[From](), map[reflect.Type]*shape{})
	toShape := shapeOf(reflect.TypeFor[To](), map[reflect.Type]*shape{})
	canCopyHead := embedsMetadata(reflect.TypeFor[From]()) && embedsMetadata(reflect.TypeFor[To]())
	return func(object gjson.Result, apiVersion string) (string, error) {
		var from From
		if err := decodeObject(object, &from); err != nil {
			return "", err
		}
		given := splitObject(object)
		var to To
		var err error
		if canCopyHead {
			to = copyHead[To](any(from).(ownMetadata))
		} else {
			to, err = decodeHead[To](given.metadata)
		}
		if err != nil {
			return "", err
		}
		if err := convert(from, to); err != nil {
			return "", err
		}
		encoded, err := json.Marshal(to)
		if err != nil {
			return "", fmt.Errorf("encoding the object: %w", err)
		}
		converted := splitObject(gjson.ParseBytes(encoded))
		result := `{"apiVersion":"` + apiVersion + `","kind":` + given.kind.Raw + `,"metadata":` + toShape.editedMetadata(given.metadata, converted.metadata)
		if rest := fromShape.carry(given.rest, converted.rest); rest != "{}" {
			return result + "," + rest[1:], nil
		}
		return result + "}", nil
	}
}

// objectParts is an object without its apiVersion. rest is an object of the other fields, such as spec.
type objectParts struct{ kind, metadata, rest gjson.Result }

func splitObject(object gjson.Result) (parts objectParts) {
	rest := make(fields, 0, 2)
	eachField(object, func(key, value gjson.Result) {
		switch key.Str {
		case "apiVersion":
		case "kind":
			parts.kind = value
		case "metadata":
			parts.metadata = value
		default:
			rest.add(key, value.Raw)
		}
	})
	parts.rest = gjson.Parse(rest.String())
	return parts
}

// ownMetadata is an object that embeds [Metadata].
type ownMetadata interface{ objectMeta() *ObjectMeta }

// embedsMetadata is true of a pointer to a struct that begins with [Metadata], inline.
func embedsMetadata(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct || t.Elem().NumField() == 0 {
		return false
	}
	first := t.Elem().Field(0)
	name, _, _ := strings.Cut(first.Tag.Get("json"), ",")
	return first.Anonymous && name == "" && first.Type == reflect.TypeFor[Metadata]() && t.Implements(reflect.TypeFor[ownMetadata]())
}

// copyHead is [decodeHead] for two types that embed [Metadata]. It is faster.
func copyHead[To any](from ownMetadata) To {
	m, to := from.objectMeta(), reflect.New(reflect.TypeFor[To]().Elem()).Interface()
	*to.(ownMetadata).objectMeta() = ObjectMeta{Name: m.Name, Namespace: m.Namespace, Labels: maps.Clone(m.Labels), Annotations: maps.Clone(m.Annotations)}
	return to.(To)
}

// decodeHead returns a new object with the name, namespace, labels and annotations of another.
func decodeHead[To any](metadata gjson.Result) (to To, _ error) {
	var head fields
	eachField(metadata, func(key, value gjson.Result) {
		if key.Str == "name" || key.Str == "namespace" || isEditable(key) {
			head.add(key, value.Raw)
		}
	})
	err := json.Unmarshal([]byte(`{"metadata":`+head.String()+`}`), &to)
	return to, err
}

// isEditable reports whether a conversion may change a field of the metadata.
func isEditable(key gjson.Result) bool { return key.Str == "labels" || key.Str == "annotations" }

// editedMetadata returns the stored metadata with the labels and annotations of a converted object, if its shape has those.
func (s *shape) editedMetadata(stored, converted gjson.Result) string {
	holds := func(key gjson.Result) bool {
		return isEditable(key) && (s == nil || s.has("metadata") && (s.of("metadata") == nil || s.of("metadata").has(key.Str)))
	}
	metadata := make(fields, 0, 8)
	eachField(stored, func(key, value gjson.Result) {
		if !holds(key) {
			metadata.add(key, value.Raw)
		}
	})
	eachField(converted, func(key, value gjson.Result) {
		if holds(key) {
			metadata.add(key, value.Raw)
		}
	})
	return metadata.String()
}

func (p Provider[P]) converter() handler {
	if len(p.Convert) > 0 && p.ConvertWith != nil {
		panic("a provider has either Convert or ConvertWith")
	}
	h := handler{group: groupOf(p.APIVersion), kind: p.Kind, provider: p.Name, stage: abi.StageConvert, phase: convertPhase}
	h.run = func(ctx context.Context, c *call) abi.RunOutput {
		converted, err := p.convertCall(ctx, c)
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

func (p Provider[P]) convertCall(ctx context.Context, c *call) (string, error) {
	wanted := c.request.Get("apiVersion").Str
	if p.ConvertWith == nil {
		return p.convert(c.object, wanted)
	}
	g := newGroup[P](c)
	g.Request.APIVersion = wanted
	if err := decodeObject(c.object, &g.Object); err != nil {
		return "", err
	}
	converted, err := p.ConvertWith(ctx, g)
	return string(converted), err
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

// lacks reports whether an object may hold a field that the shape has no place for.
func (s *shape) lacks(object gjson.Result) (lacks bool) {
	object.ForEach(func(key, value gjson.Result) bool {
		inner := s.of(key.Str)
		lacks = s.fields != nil && !s.has(key.Str) || inner != nil && inner.lacks(value)
		return !lacks
	})
	return lacks
}

// carry returns the JSON of to, with what the shape lacks of from, or "" if there is nothing.
func (s *shape) carry(from, to gjson.Result) string {
	switch {
	case s.of("") != nil && from.IsArray() && to.IsArray():
		fromItems, items := from.Array(), to.Array()
		texts := make([]string, len(items))
		inPlace := func(i, j int) bool { return i == j && len(items) == len(fromItems) }
		for i, j := range pairUp(fromItems, items, inPlace) {
			texts[i] = items[i].Raw
			if j >= 0 {
				texts[i] = s.each.carry(fromItems[j], items[i])
			}
		}
		return "[" + strings.Join(texts, ",") + "]"
	case s == nil || !from.IsObject() || !to.IsObject() && (to.Type != gjson.Null || s.fields == nil):
		return to.Raw
	}
	if to.Exists() && !s.lacks(from) {
		return to.Raw
	}
	fromFields := from.Map()
	var object fields
	eachField(to, func(key, value gjson.Result) {
		object.add(key, s.of(key.Str).carry(fromFields[key.Str], value))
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
