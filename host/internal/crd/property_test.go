package crd

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
)

type generator struct{ *rand.Rand }

func (g generator) chance(oneIn int) bool { return g.IntN(oneIn) == 0 }

func raw(text string) *apiextensionsv1.JSON { return &apiextensionsv1.JSON{Raw: []byte(text)} }

func (g generator) schema(depth int) schema {
	switch g.IntN(4 + 4*min(depth, 1)) {
	case 0:
		s := schema{Type: "string", Nullable: g.chance(5)}
		if g.chance(2) {
			s.Enum = []apiextensionsv1.JSON{*raw(`"x"`), *raw([]string{`"y"`, `"z"`}[g.IntN(2)])}
		}
		if g.chance(3) {
			s.Default = raw(`"x"`)
		}
		return s
	case 1:
		return schema{Type: "integer", Minimum: new(float64(g.IntN(3))), Maximum: new(float64(3 + g.IntN(3)))}
	case 2:
		return schema{XIntOrString: true}
	case 3:
		return anything()
	case 4:
		s := schema{Type: "array", MaxItems: new(int64(2 + g.IntN(2))), Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(g.schema(depth - 1))}}
		if items := s.Items.Schema; items.Type == "object" && items.AdditionalProperties == nil && g.chance(2) {
			setProperty(items, "key", schema{Type: "integer", Minimum: new(0.0), Maximum: new(1e9)})
			items.Required = append(items.Required, "key")
			s.XListType, s.XListMapKeys = new("map"), []string{"key"}
		}
		return s
	case 5:
		return schema{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(g.schema(depth - 1))}}
	}
	return g.object(depth)
}

func (g generator) object(depth int) schema {
	s := schema{Type: "object"}
	for _, name := range []string{"a", "b", "c"} {
		if g.chance(3) {
			continue
		}
		setProperty(&s, name, g.schema(depth-1))
		if g.chance(3) {
			s.Required = append(s.Required, name)
		}
	}
	if g.chance(6) {
		s.XPreserveUnknownFields = new(true)
	}
	return s
}

// edited changes a schema here and there, as a new version would.
func (g generator) edited(s schema, depth int) schema {
	if g.chance(4) {
		return g.schema(depth)
	}
	s = *s.DeepCopy()
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if name != "key" {
			s.Properties[name] = g.edited(s.Properties[name], depth-1)
		}
	}
	if items := itemsOf(s); items != nil && s.XListType == nil {
		*items = g.edited(*items, depth-1)
	}
	return s
}

// value returns one that a schema accepts and keeps.
func (g generator) value(s schema) any {
	switch {
	case s.Type == "string" && len(s.Enum) > 0:
		return string(s.Enum[g.IntN(2)].Raw[1:2])
	case s.Type == "string" || s.XIntOrString:
		return "text"
	case s.Type == "integer":
		return int64(*s.Minimum) + g.Int64N(int64(*s.Maximum-*s.Minimum)+1)
	case s.Type == "array":
		return []any{g.value(*itemsOf(s)), g.value(*itemsOf(s))}
	case valuesOf(s) != nil:
		return map[string]any{"a": g.value(*valuesOf(s)), "other": g.value(*valuesOf(s))}
	}
	fields := map[string]any{}
	for _, name := range []string{"a", "b", "c", "key"} {
		if property, isDeclared := s.Properties[name]; isDeclared && (slices.Contains(s.Required, name) || !g.chance(3)) {
			fields[name] = g.value(property)
		} else if !isDeclared && preservesUnknown(s) {
			fields[name] = map[string]any{"deep": []any{map[string]any{"deeper": true}}}
		}
	}
	return fields
}

// refusal is what the API server would say to the CRD.
func refusal(t *testing.T, spec Spec) error {
	external := definitionOf(spec.DeepCopy().Versions...)
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(external)
	var internal apiextensions.CustomResourceDefinition
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(external, &internal, nil); err != nil {
		return err
	}
	return validation.ValidateCustomResourceDefinition(t.Context(), &internal).ToAggregate()
}

// survives reports whether a write through each version leaves an object whole.
func survives(t *testing.T, object map[string]any, versions ...version) bool {
	return !slices.ContainsFunc(versions, func(v version) bool {
		judge, err := newValidator(schemaOf(&v))
		if err != nil {
			t.Fatal(err)
		}
		kept := runtime.DeepCopyJSON(object)
		pruning.Prune(kept, judge.structural, true)
		return !equality.Semantic.DeepEqual(kept, object)
	})
}

func isValid(t *testing.T, object map[string]any, v *version) bool {
	judge, err := newValidator(schemaOf(v))
	if err != nil {
		t.Fatal(err)
	}
	return len(judge.validate(object)) == 0
}

// Each history is a run of versions that are never promoted, with an object made under each.
func TestAWidenedCRDKeepsEveryObjectOfEveryVersion(t *testing.T) {
	var lossy int
	for seed := range uint64(150) {
		g := generator{rand.New(rand.NewPCG(seed, 14))}
		spec := g.object(3)
		stored := definitionOf(versionWith("v1", true, spec))
		objects := map[string][]map[string]any{"v1": {thing("first", g.value(spec))}}
		for range 3 {
			spec = g.edited(spec, 3)
			name := []string{"v1", "v1", "v2"}[g.IntN(3)]
			next := definitionOf(versionWith(name, true, spec)).Spec
			wide := Widen(stored.Spec, next)
			objects[name] = append(objects[name], thing("later", g.value(spec)))
			fail := func(problem any) {
				t.Helper()
				text, _ := json.Marshal(map[string]any{"stored": stored.Spec.Versions, "next": next.Versions, "wide": wide.Versions, "objects": objects})
				t.Fatalf("seed %d: %v\n%s", seed, problem, text)
			}

			if err := refusal(t, wide); err != nil {
				fail(err)
			}
			if StorageVersion(wide) != "v1" || !equality.Semantic.DeepEqual(Widen(wide, next), wide) {
				fail("the storage version has moved, or widening again changes it")
			}
			for madeIn, all := range objects {
				for _, object := range all {
					if !survives(t, object, wide.Versions...) || !isValid(t, object, find(wide.Versions, madeIn)) {
						fail("an object of version " + madeIn + " is pruned or refused")
					}
				}
			}

			// The check finds a dropped field just where the API server would drop one.
			for _, object := range objects["v1"] {
				losses := lossesOf(t, stored, next, object)
				drops := slices.ContainsFunc(losses, func(loss Loss) bool { return loss.Invalid == "" })
				if drops == survives(t, object, next.Versions...) || OnlyAdds(stored.Spec, next) && drops && survives(t, object, stored.Spec.Versions...) {
					fail(losses)
				}
				if kept := Keep(stored.Spec, next, losses); drops && survives(t, object, stored.Spec.Versions...) && !survives(t, object, kept.Versions...) {
					fail("the CRD that is to keep the object's fields drops one")
				}
				if drops {
					lossy++
				}
			}
			stored.Spec = wide
		}
	}
	if lossy < 50 {
		t.Errorf("only %d changes would lose a field", lossy)
	}
}
