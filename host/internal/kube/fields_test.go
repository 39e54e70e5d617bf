package kube

import (
	"slices"
	"testing"
)

var selected = &Object{Body: []byte(`{"metadata":{"name":"a"},"spec":{"n":3,"on":true,"none":null,"tags":["x","y"],"empty":[],
	"volumes":[{"secret":{"name":"s1"}},{"configMap":{}},{"secret":{"name":"s2"}}]}}`)}

func TestFieldSelectors(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "metadata.name=a": true, "metadata.name==b": false, "metadata.name!=a": false,
		"spec.n=3,spec.on=true": true, "spec.n=3,spec.on=false": false,
		"spec.missing=": true, "spec.none=": true, "spec.empty=": true, "spec.n.deeper=": true, "spec.missing!=x": true,
		"spec.tags=y": true, "spec.tags!=y": false, "spec.volumes.secret.name=s2": true, "spec.volumes.secret.name=": false,
	} {
		if selector, err := ParseFieldSelector(text); err != nil || selector.Matches(selected) != want {
			t.Errorf("%q: want %t, error %v", text, want, err)
		}
	}
	for _, text := range []string{"spec.n", ".spec.n=3", "spec.tags[0]=x", "spec.*=x", "spec.n = 3", "metadata.labels.a.io/b=x"} {
		if _, err := ParseFieldSelector(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

// An index holds an object under its values, so a selector may pick it only by one of those.
func FuzzFieldSelector(f *testing.F) {
	f.Add("spec.tags=y,spec.n!=4")
	f.Fuzz(func(t *testing.T, text string) {
		selector, err := ParseFieldSelector(text)
		term, found := selector.Equality()
		if err == nil && found && selector.Matches(selected) && !slices.Contains(selected.ValuesAt(term.Field), term.Value) {
			t.Errorf("%q picks what its index lacks", text)
		}
	})
}
