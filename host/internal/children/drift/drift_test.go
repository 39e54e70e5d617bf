package drift

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func decode(t testing.TB, text string) (content map[string]any) {
	t.Helper()
	if err := utiljson.Unmarshal([]byte(text), &content); err != nil {
		t.Fatal(err)
	}
	return content
}

const (
	ports      = `{"spec":{"ports":[{"port":8080000,"name":"web"}]}}`
	ownedPorts = `{"f:spec":{"f:ports":{"k:{\"port\":8080000,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{}}}}}`
)

func TestDriftGoesByOwnership(t *testing.T) {
	for name, c := range map[string]struct{ applied, owned, stored, want string }{
		"owned, and respelled":       {`{"spec":{"cpu":"1000m"}}`, `{"f:spec":{"f:cpu":{}}}`, `{"spec":{"cpu":"1"}}`, ""},
		"a field was taken":          {`{"data":{"a":"1","b":"2"}}`, `{"f:data":{"f:a":{}}}`, `{}`, "data.b"},
		"a label was taken":          {`{"metadata":{"name":"n","labels":{"a":"1","b":"2"}}}`, `{"f:metadata":{"f:labels":{"f:b":{}}}}`, `{}`, "metadata.labels.a"},
		"every field was taken":      {`{"data":{"a":"1"}}`, `{"f:data":{}}`, `{"data":{"a":"2"}}`, "data.a"},
		"an atomic map":              {`{"selector":{"a":"1","n":0,"list":[1]}}`, `{"f:selector":{}}`, `{"selector":{"a":"1","list":[1]}}`, ""},
		"a number became a quantity": {`{"limits":{"memory":1000}}`, `{"f:limits":{}}`, `{"limits":{"memory":"1k"}}`, ""},
		"a key with a default":       {ports, ownedPorts, `{}`, ""},
		"a list item was removed":    {`{"spec":{"ports":[{"port":81}]}}`, ownedPorts, `{}`, "spec.ports"},
		"a field of an item":         {`{"spec":{"ports":[{"port":8080000,"target":1}]}}`, ownedPorts, `{}`, "spec.ports"},
		"an atomic map in an item":   {`{"l":[{"k":1,"m":{"a":"1"}}]}`, `{"f:l":{"k:{\"k\":1}":{"f:k":{},"f:m":{}}}}`, `{"l":[{"k":2},{"k":1,"m":{"a":"1"}}]}`, ""},
		"a set":                      {`{"set":["a"]}`, `{"f:set":{"v:\"a\"":{},"v:\"b\"":{}}}`, `{}`, ""},
		"a value left the set":       {`{"set":["c"]}`, `{"f:set":{"v:\"a\"":{}}}`, `{}`, "set"},
		"nothing to own":             {`{"spec":{"a":1,"empty":[],"null":null,"deep":{"args":[]}}}`, `{"f:spec":{"f:a":{}}}`, `{}`, ""},
		"no managed fields":          {`{"kind":"A"}`, ``, `{}`, "metadata.managedFields"},
		"unreadable managed fields":  {`{"a":1}`, `{"f:a":`, `{}`, "a"},
	} {
		if got := Field(decode(t, c.applied), c.owned, []byte(c.stored)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestIgnoredFieldsStayAsStored(t *testing.T) {
	const containers = `{"c":[{"name":"a","image":"new"},{"name":"b","image":"new"}]}`
	for name, c := range map[string]struct{ path, applied, owned, stored, want string }{
		"another's is left out": {"spec.replicas", `{"spec":{"replicas":1,"a":1}}`, `{"f:spec":{"f:a":{}}}`, `{"spec":{"replicas":5}}`, `{"spec":{"a":1}}`},
		"the host's is kept":    {"spec.replicas", `{}`, `{"f:spec":{"f:replicas":{}}}`, `{"spec":{"replicas":5}}`, `{"spec":{"replicas":5}}`},
		"a JSON pointer":        {"/metadata/labels/a.io~1b", `{"metadata":{"labels":{"a.io/b":"1"}}}`, ``, `{}`, `{}`},
		"items go by name": {
			"c[*].image", containers, `{"f:c":{}}`, `{"c":[{"name":"b","image":"old"}]}`, `{"c":[{"name":"a","image":"new"},{"name":"b","image":"old"}]}`,
		},
		"a whole item": {"l[1]", `{"l":[1,2]}`, `{"f:l":{}}`, `{"l":[8,9]}`, `{"l":[1,9]}`},
	} {
		paths, err := ParsePaths([]string{c.path})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(decode(t, c.want), WithStored(decode(t, c.applied), paths, decode(t, c.stored), c.owned)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func FuzzParsePaths(f *testing.F) {
	for _, path := range []string{"", "/", "kind", "metadata", "metadata.name", "a..b", "a[b]", "a[0].b", "/metadata/labels/a"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, text string) {
		paths, err := ParsePaths([]string{text})
		if err != nil {
			return
		}
		const object = `{"apiVersion":"v1","kind":"A","metadata":{"name":"n"}}`
		if got := WithStored(decode(t, object), paths, nil, ""); !cmp.Equal(got, decode(t, object)) {
			t.Errorf("ignoring %q leaves %v", text, got)
		}
	})
}

func TestUnknownFieldsAreTakenOut(t *testing.T) {
	refusal := errors.New(`failed to create typed patch object: errors:
  .spec.c[name="a"].bad: field not declared in schema
  .spec.a.io/x: field not declared in schema`)
	content := decode(t, `{"spec":{"c":[{"name":"a","bad":1}],"a.io/x":1,"good":1}}`)
	got, changed := Without(content, UnknownFields(refusal))
	if diff := cmp.Diff(decode(t, `{"spec":{"c":[{"name":"a"}],"good":1}}`), got); diff != "" || !changed {
		t.Errorf("changed is %t: %s", changed, diff)
	}
	if _, changed := Without(got, UnknownFields(refusal)); changed {
		t.Error("fields that are not there count as taken out")
	}
}

func BenchmarkField(b *testing.B) {
	content := decode(b, ports)
	for b.Loop() {
		if Field(content, ownedPorts, nil) != "" {
			b.Fatal("it has drifted")
		}
	}
}
