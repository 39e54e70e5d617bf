package crd

import (
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func converted(storage string, stored []string, names ...string) *apiextensionsv1.CustomResourceDefinition {
	var versions []version
	for _, name := range names {
		versions = append(versions, versionWith(name, name == storage, anything()))
	}
	definition := definitionOf(versions...)
	definition.Spec.Conversion = ConvertAt(&apiextensionsv1.WebhookClientConfig{URL: new("https://host/convert/things")})
	definition.Status.StoredVersions = stored
	return definition
}

func TestRetreat(t *testing.T) {
	others := ConvertAt(&apiextensionsv1.WebhookClientConfig{URL: new("https://other/convert")})
	onlyV1, both := Shipped{Versions: []string{"v1"}}, Shipped{Versions: []string{"v1", "v2"}, Converts: true}
	for name, c := range map[string]struct {
		stored  *apiextensionsv1.CustomResourceDefinition
		serving []Shipped
		want    string
	}{
		"on probation":              {converted("v1", []string{"v1"}, "v1", "v2"), []Shipped{both, onlyV1}, "[v1 v2] true"},
		"rolled back":               {converted("v1", []string{"v1"}, "v1", "v2"), []Shipped{onlyV1}, "[v1] false"},
		"a third rolled back":       {converted("v2", []string{"v2"}, "v1", "v2", "v3"), []Shipped{both}, "[v1 v2] true"},
		"removed":                   {converted("v2", []string{"v2"}, "v1", "v2"), nil, "[v2] false"},
		"removed in mid-migration":  {converted("v2", []string{"v1", "v2"}, "v1", "v2", "v3"), nil, "[v1 v2] true"},
		"stored in what it lacks":   {converted("v2", []string{"v2"}, "v1", "v2"), []Shipped{onlyV1}, "[v1 v2] true"},
		"back to another's webhook": {converted("v1", []string{"v1"}, "v1", "v2"), []Shipped{{Versions: both.Versions, Conversion: others}}, "[v1 v2] false"},
	} {
		spec := Retreat(c.stored, c.serving)
		if len(c.serving) > 0 && c.serving[0].Conversion != nil && spec.Conversion != others {
			t.Errorf("%s: %v", name, spec.Conversion)
		}
		if got := fmt.Sprint(VersionNames(spec), IsConvertedBy(spec, "things")); got != c.want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestCheckStored(t *testing.T) {
	for _, c := range []struct {
		stored   []string
		next     Spec
		converts bool
		want     string
	}{
		{[]string{"v1", "v2"}, converted("v1", nil, "v1", "v2").Spec, true, "<nil>"},
		{[]string{"v2"}, converted("v2", nil, "v2").Spec, false, "<nil>"},
		{[]string{"v1", "v2"}, converted("v2", nil, "v2").Spec, true, "stored as v1, which it lacks"},
		{[]string{"v2"}, converted("v1", nil, "v1", "v2").Spec, false, "no convert stage"},
	} {
		if err := CheckStored(converted("v2", c.stored, "v1", "v2"), c.next, c.converts); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v to %v: %v", c.stored, VersionNames(c.next), err)
		}
	}
}

func TestUnconverted(t *testing.T) {
	const base = `{"type":"object","properties":{"a":{"type":"string"}}}`
	for other, want := range map[string]string{
		`{"type":"object","properties":{"a":{"type":"string","description":"d","maxLength":3}}}`: "",
		`{"type":"object","properties":{"a":{"type":"integer"}}}`:                                "v2",
		`{"type":"object","properties":{"a":{"type":"string"},"b":{"type":"string"}}}`:           "v2",
	} {
		spec := definitionOf(versionWith("v1", true, parse[schema](t, base)), versionWith("v2", false, parse[schema](t, other))).Spec
		if _, got := Unconverted(spec); got != want {
			t.Errorf("%s: %q", other, got)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	const fields = `"on":{"type":"boolean"},"size":{"type":"integer","default":1},"wait":{"type":"string"},"list":{"type":"array","items":{"type":"string"}}`
	v1 := parse[schema](t, `{"type":"object","properties":{"old":{"type":"string"},`+fields+`}}`)
	v2 := parse[schema](t, `{"type":"object","properties":{`+fields+`}}`)
	stored := definitionOf(versionWith("v1", true, v1)).Spec
	next := converted("v2", nil).Spec
	next.Versions = []version{versionWith("v1", false, v1), versionWith("v2", true, v2)}
	for _, c := range []struct{ spec, becomes, want string }{
		{`{"size":2,"list":["a"]}`, `{"size":2,"list":["a"],"on":true}`, "[]"},
		{`{"on":false,"wait":"60s"}`, `{"wait":"1m0s"}`, "[]"},
		{`{"old":"the other schema lacks it"}`, `{"old":"the other schema lacks it"}`, "[spec.old]"},
		{`{"size":0}`, `{}`, "[spec.size]"},
		{`{"list":["a","b"],"wait":"1s"}`, `{"list":["a"],"wait":"2s"}`, "[spec.list spec.wait]"},
	} {
		trip, err := NewRoundTrip(stored, next, nil)
		if err != nil {
			t.Fatal(err)
		}
		err = trip.Add(thing("a", parse[any](t, c.spec)), func(object map[string]any, version string) (map[string]any, error) {
			if version == "v2" {
				object["spec"] = parse[any](t, c.becomes)
			}
			return object, nil
		}, nil)
		var lost []string
		for _, loss := range trip.Losses() {
			lost = append(lost, loss.Field)
		}
		if fmt.Sprint(lost) != c.want || err != nil {
			t.Errorf("%s: %v %v", c.spec, lost, err)
		}
	}
}

func TestALossThroughAnOldVersionCountsIfItIsNew(t *testing.T) {
	spec := converted("v2", nil, "v1", "v2").Spec
	dropping := func(field string) Converter {
		return func(object map[string]any, _ string) (map[string]any, error) {
			delete(object["spec"].(map[string]any), field)
			return object, nil
		}
	}
	for _, c := range []struct {
		serving Converter
		inUse   []string
		want    int
	}{{nil, nil, 1}, {dropping("b"), nil, 1}, {dropping("a"), nil, 0}, {dropping("a"), []string{"v1"}, 1}} {
		trip, err := NewRoundTrip(spec, spec, c.inUse)
		if err == nil {
			err = trip.Add(thing("a", map[string]any{"a": "x", "b": "y"}), dropping("a"), c.serving)
		}
		if err != nil || len(trip.Losses()) != c.want {
			t.Errorf("%+v: %v %v", c, trip.Losses(), err)
		}
	}
}
