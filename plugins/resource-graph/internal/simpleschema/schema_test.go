package simpleschema

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const types = `{"port": "integer | minimum=1 required=true", "person": {"name": "string | required=true", "age": "integer | default=1"}}`

// convert returns the schema of a spec with one field, f.
func convert(field string) (gjson.Result, error) {
	spec, _ := json.Marshal(map[string]string{"f": field})
	s, err := Convert(spec, json.RawMessage(types))
	if err != nil {
		return gjson.Result{}, err
	}
	encoded, err := json.Marshal(s)
	return gjson.ParseBytes(encoded), err
}

func TestConvert(t *testing.T) {
	for field, want := range map[string]string{
		`string | default=100`:                        `{"f":{"type":"string","default":"100"}},"default":{}`,
		`string|default="a \"b\"" required=true`:      `"default":"a \"b\""}},"required":["f"]}`,
		`string | pattern="^a\.(b|c)$" maxLength=3`:   `"pattern":"^a\\.(b|c)$","maxLength":3`,
		`float | minimum=-0.5`:                        `{"type":"number","minimum":-0.5}`,
		`integer | enum="1, 2"`:                       `"enum":[1,2]`,
		`object | default={"a": "} b"}`:               `"default":{"a":"} b"},"x-kubernetes-preserve-unknown-fields":true`,
		`[]string | uniqueItems=true minItems=0`:      `"minItems":0,"x-kubernetes-list-type":"set"`,
		`map[string] [] boolean`:                      `"additionalProperties":{"type":"array","items":{"type":"boolean"}}`,
		`[]person | listType=map listMapKey=name`:     `"required":["name"]},"x-kubernetes-list-type":"map","x-kubernetes-list-map-keys":["name"]`,
		`port | maximum=9`:                            `"minimum":1,"maximum":9}},"required":["f"]`,
		`string | immutable=true validation="a == b"`: `[{"rule":"self == oldSelf","message":"field is immutable"},{"rule":"a == b",`,
		`strin`:                             `spec.f: there is no type "strin"`,
		`map[integer]string`:                `there is no type`,
		`string | colour=red`:               `spec.f: marker colour: there is no such marker`,
		`string | required`:                 `"required" is not marker=value`,
		`string | default="a`:               `has no partner`,
		`string | minItems=1`:               `it is for type array, not string`,
		`integer | default=1.5`:             `1.5 is not JSON of type integer`,
		`string | pattern="("`:              `marker pattern: error parsing regexp`,
		`[]person | listType=map`:           `need each other`,
		strings.Repeat("[]", 17) + "string": `nested more than 16 deep`,
	} {
		got, err := convert(field)
		if err != nil {
			got.Raw = err.Error()
		}
		if !strings.Contains(got.Raw, want) {
			t.Errorf("%s: got %s, want %s", field, got.Raw, want)
		}
	}
	if _, err := Convert(nil, json.RawMessage(`{"a": {"b": "[]b"}, "b": "a"}`)); err == nil || !strings.Contains(err.Error(), "a -> b -> a") {
		t.Errorf("a type that contains itself: %v", err)
	}
}

func TestBreaks(t *testing.T) {
	for _, c := range [][3]string{
		{`string`, `string | default=a description=b required=true minLength=0`, ``},
		{`integer | minimum=1 enum="1"`, `integer | minimum=0 enum="1,2"`, ``},
		{`person`, `object`, ``},
		{`[]string`, `[]integer`, `spec.f[] changes from string to integer`},
		{`string`, `string | required=true`, `spec.f becomes required, with no default`},
		{`string | enum="a,b"`, `string | enum=a pattern=a`, `spec.f has a new pattern; spec.f allows fewer values`},
		{`integer | maximum=2`, `integer | maximum=1 minimum=0`, `spec.f has a stricter minimum; spec.f has a stricter maximum`},
		{`person`, `map[string]string`, `spec.f.age is removed; spec.f.name is removed`},
		{`object`, `map[string]string`, `spec.f no longer takes any key`},
	} {
		old, _ := convert(c[0])
		next, err := convert(c[1])
		if got := strings.Join(Breaks("spec", old, next), "; "); got != c[2] || err != nil {
			t.Errorf("%s to %s: got %q and %v, want %q", c[0], c[1], got, err, c[2])
		}
	}
}

func FuzzField(f *testing.F) {
	f.Add(`[]person | default=[{"name": "a"}] description="\\ \" b" minItems=1`)
	f.Fuzz(func(t *testing.T, field string) {
		if s, err := convert(field); err != nil && !strings.HasPrefix(err.Error(), "spec.f: ") {
			t.Errorf("%q: the error names no place: %v", field, err)
		} else if breaks := Breaks("spec", s, s); len(breaks) > 0 {
			t.Errorf("%q breaks itself: %v", field, breaks)
		}
	})
}

func TestGoingBackFromATypeChangeBreaksNothing(t *testing.T) {
	widened := gjson.Parse(`{"x-kubernetes-preserve-unknown-fields": true}`)
	if breaks := Breaks("spec.f", widened, gjson.Parse(`{"type": "string"}`)); len(breaks) > 0 {
		t.Errorf("got %q", breaks)
	}
}
