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
