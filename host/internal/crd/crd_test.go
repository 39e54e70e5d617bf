package crd

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = utiljson.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// versionWith has a root that holds only spec.
func versionWith(name string, storage bool, spec schema) version {
	v := version{Name: name, Served: true, Storage: storage}
	setSchema(&v, &schema{Type: "object", Properties: map[string]schema{"spec": spec}})
	return v
}

func definitionOf(versions ...version) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{Spec: Spec{
		Group: "example.com", Scope: apiextensionsv1.NamespaceScoped, Versions: versions,
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Thing", Plural: "things"},
	}}
	crd.Name, crd.Status.StoredVersions = "things.example.com", []string{StorageVersion(crd.Spec)}
	return crd
}

func thing(name string, spec any) map[string]any {
	return map[string]any{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": map[string]any{"namespace": "ns", "name": name}, "spec": spec}
}

func lossesOf(t *testing.T, stored *apiextensionsv1.CustomResourceDefinition, next Spec, objects ...map[string]any) []Loss {
	t.Helper()
	var all []string
	for _, v := range next.Versions {
		all = append(all, v.Name)
	}
	check, err := NewCheck(stored, next, all)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		check.Add(object)
	}
	return check.Losses()
}

func TestWideningASchema(t *testing.T) {
	const open = "x-kubernetes-preserve-unknown-fields: true"
	for name, c := range map[string]struct{ old, next, want string }{
		"a field is renamed": {
			`{type: object, required: [a], properties: {a: {type: string}}}`, `{type: object, required: [b], properties: {b: {type: string}}}`,
			`{type: object, properties: {a: {type: string}, b: {type: string}}}`,
		},
		"limits change":     {`{type: integer, minimum: 1, maximum: 5}`, `{type: integer, minimum: 2, maximum: 9}`, `{type: integer, minimum: 1, maximum: 9}`},
		"a limit is new":    {`{type: string}`, `{type: string, pattern: a, maxLength: 3, description: new}`, `{type: string, description: new}`},
		"values change":     {`{type: string, enum: [a, b]}`, `{type: string, enum: [c]}`, `{type: string, enum: [c, a, b]}`},
		"a default changes": {`{type: integer, default: 1}`, `{type: integer, default: 2}`, `{type: integer, default: 1}`},
		"the type changes":  {`{type: string}`, `{type: array, items: {type: string}}`, `{` + open + `}`},
		"a rule is new": {
			`{type: integer, x-kubernetes-validations: [{rule: self > 0}]}`, `{type: integer, x-kubernetes-validations: [{rule: self > 0}, {rule: self < 5}]}`,
			`{type: integer, x-kubernetes-validations: [{rule: self > 0}]}`,
		},
		"a rule reads what loses its type": {
			`{type: object, x-kubernetes-validations: [{rule: has(self.a)}], properties: {a: {type: string}}}`,
			`{type: object, x-kubernetes-validations: [{rule: has(self.a)}], properties: {a: {type: integer}}}`,
			`{type: object, properties: {a: {` + open + `}}}`,
		},
		"an open object is closed": {
			`{type: object, ` + open + `}`, `{type: object, properties: {a: {type: integer, default: 1}}}`,
			`{type: object, ` + open + `, properties: {a: {default: 1, nullable: true, ` + open + `}}}`,
		},
		"a map becomes a struct": {`{type: object, additionalProperties: {type: string}}`, `{type: object, properties: {a: {type: string}}}`, `{` + open + `}`},
	} {
		got, _ := widenSchema(parse[schema](t, c.old), parse[schema](t, c.next), false)
		if diff := cmp.Diff(parse[schema](t, c.want), got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestVersionsOnlyWidenAndThenNarrow(t *testing.T) {
	size, replicas := parse[schema](t, `{type: object, properties: {size: {type: integer}}}`), parse[schema](t, `{type: object, properties: {replicas: {type: integer}}}`)
	stored, next := definitionOf(versionWith("v1", true, size), versionWith("v1beta1", false, size)), definitionOf(versionWith("v2", true, replicas)).Spec
	describe := func(spec Spec) (text string) {
		for _, v := range spec.Versions {
			text += fmt.Sprintf("%s %v %d; ", v.Name, v.Storage, len(schemaOf(&v).Properties["spec"].Properties))
		}
		return text
	}
	if got, want := describe(Widen(stored.Spec, next)), "v2 false 2; v1 true 2; v1beta1 false 2; "; got != want {
		t.Errorf("widened to %q, want %q", got, want)
	}
	if got, want := describe(Narrow(stored, next)), "v2 true 1; v1 false 1; "; got != want {
		t.Errorf("narrowed to %q, want %q", got, want)
	}
	both := parse[schema](t, `{type: object, properties: {size: {type: integer}, replicas: {type: integer, default: 1}}}`)
	if only := definitionOf(versionWith("v1", true, size)).Spec; !OnlyAdds(only, definitionOf(versionWith("v1", true, both)).Spec) || OnlyAdds(only, next) {
		t.Error("a new field does not count as an addition, or a new storage version does")
	}
}

func TestWhatNarrowingWouldLose(t *testing.T) {
	stored := definitionOf(versionWith("v1", true, parse[schema](t, `{type: object, x-kubernetes-preserve-unknown-fields: true}`)))
	objects := []map[string]any{
		thing("b", parse[any](t, `{size: 3, ports: [{name: secret-value}, {name: secret-value}]}`)),
		thing("a", parse[any](t, `{size: 9}`)),
	}
	const ports = `ports: {type: array, items: {type: object, properties: {name: {type: string}}}}`
	for name, c := range map[string]struct{ next, want string }{
		"nothing":           {`properties: {size: {type: integer}, ` + ports + `}`, "[]"},
		"a field":           {`properties: {` + ports + `}`, "[drop spec.size from 2 objects, such as ns/a]"},
		"a field in a list": {`properties: {size: {type: integer}, ports: {type: array, items: {type: object}}}`, "[drop spec.ports[*].name from 1 object, ns/b]"},
		"a limit": {
			`properties: {size: {type: integer, maximum: 5}, ` + ports + `}`, "[leave spec.size invalid in 1 object, ns/a (should be less than or equal to 5)]",
		},
		"a required field":     {`required: [ports], properties: {size: {type: integer}, ` + ports + `}`, "[leave spec.ports invalid in 1 object, ns/a (Required value)]"},
		"one with its default": {`required: [tier], properties: {tier: {type: string, default: x}, size: {type: integer}, ` + ports + `}`, "[]"},
		"a rule": {
			`x-kubernetes-validations: [{rule: self.size < 5, message: too big}], properties: {size: {type: integer}, ` + ports + `}`,
			"[leave spec invalid in 1 object, ns/a (too big)]",
		},
		"a format, which must not show the value": {
			`properties: {size: {type: integer}, ports: {type: array, items: {type: object, properties: {name: {type: string, format: ipv4}}}}}`,
			"[leave spec.ports[*].name invalid in 1 object, ns/b (Invalid value)]",
		},
	} {
		next := definitionOf(versionWith("v1", true, parse[schema](t, `{type: object, `+c.next+`}`))).Spec
		losses := lossesOf(t, stored, next, objects...)
		if got := fmt.Sprint(losses); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		if left := lossesOf(t, stored, Keep(stored.Spec, next, losses), objects...); len(left) > 0 {
			t.Errorf("%s: the CRD that is to keep that would still %s", name, left)
		}
	}
}

func TestWhatWasInvalidAlreadyIsNoLoss(t *testing.T) {
	limited := func(most int) version {
		return versionWith("v1", true, parse[schema](t, fmt.Sprintf(`{type: object, properties: {size: {type: integer, maximum: %d}}}`, most)))
	}
	if losses := lossesOf(t, definitionOf(limited(5)), definitionOf(limited(4)).Spec, thing("a", parse[any](t, `{size: 9}`))); len(losses) > 0 {
		t.Error(losses)
	}
}
