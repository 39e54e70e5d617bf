package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

var key = plugin.KeyOf("a.io/v1", "Thing", "")

func provider(tag string, phases ...string) *plugin.Version {
	entry := abi.Provides{APIVersion: "a.io/v1", Kind: "Thing", Stages: abi.Stages{}}
	for _, name := range phases {
		entry.Stages[abi.StageNormal] = append(entry.Stages[abi.StageNormal], abi.Phase{Name: name})
	}
	return version(tag, &plugin.Description{Provides: []abi.Provides{entry}})
}

func extension(name, after string) *plugin.Version {
	entry := abi.Extends{Group: "a.io", Kind: "Thing", Stage: abi.StageNormal, Name: name, After: after}
	return version(name, &plugin.Description{Extends: []abi.Extends{entry}})
}

func version(tag string, description *plugin.Description) *plugin.Version {
	return &plugin.Version{Artifact: &plugin.Artifact{Description: description}, Key: rollout.Version{Digest: tag}}
}

func running(v *plugin.Version) *plugin.Serving {
	return &plugin.Serving{State: plugin.Running, Current: v}
}

func planOf(all map[string]*plugin.Serving, members ...v1alpha1.Member) (_ *Plan, loading bool) {
	p := New(key, nil, "p", all["p"])
	p.Resource = kube.Resource{Group: "a.io", Version: "v1", Kind: "Thing", HasStatus: true}
	p.Kinds["a.io/v1"] = Kind{Resource: p.Resource}
	return p, p.AddExtensions(all, members, func(name string) *plugin.Serving { return all[name] })
}

func phasesOf(a *Assembly) string {
	var names []string
	for _, phase := range a.Phases() {
		if phase.Unavailable {
			phase.Name += "?"
		}
		names = append(names, phase.Name)
	}
	return strings.Join(names, " ")
}

func TestExtensionsInAPlan(t *testing.T) {
	onRecord := []v1alpha1.Member{{Plugin: "x", Stage: "normal", Name: "x", After: "a"}}
	for name, c := range map[string]struct {
		extension        *plugin.Serving
		members          []v1alpha1.Member
		phases           string
		loading, refused bool
		stays            bool
	}{
		"new":                    {extension: running(extension("x", "a")), phases: "a x b", stays: true},
		"with no anchor":         {extension: running(extension("x", "gone")), phases: "a b", refused: true},
		"loading":                {extension: &plugin.Serving{State: plugin.Loading}, members: onRecord, phases: "a x? b", loading: true, stays: true},
		"whose file is gone":     {extension: &plugin.Serving{State: plugin.Absent}, members: onRecord, phases: "a x? b", stays: true},
		"that does not load":     {extension: &plugin.Serving{State: plugin.Broken}, members: onRecord, phases: "a x? b", stays: true},
		"deleted":                {members: onRecord, phases: "a b"},
		"that has left the type": {extension: running(version("x", &plugin.Description{})), members: onRecord, phases: "a b"},
	} {
		p, loading := planOf(map[string]*plugin.Serving{"p": running(provider("v1", "a", "b")), "x": c.extension}, c.members...)
		phases, refused, stays := phasesOf(p.Newest()), p.Refusals()["x"] != nil, len(p.Members()) > 0
		if phases != c.phases || loading != c.loading || refused != c.refused || stays != c.stays {
			t.Errorf("an extension %s: phases %q, loading %t, refused %t, on record %t", name, phases, loading, refused, stays)
		}
	}
}

func TestACanaryPicksItsObjects(t *testing.T) {
	serving := running(provider("v2", "new"))
	serving.Previous = provider("v1", "old")
	all, _ := planOf(map[string]*plugin.Serving{"p": new(*serving)})
	serving.Canary = labels.SelectorFromSet(labels.Set{"canary": "yes"})
	p, _ := planOf(map[string]*plugin.Serving{"p": serving})

	picked := p.ForObject(labels.Set{"canary": "yes"})
	got := []string{phasesOf(picked), phasesOf(p.ForObject(nil)), phasesOf(p.WithLastGood(picked, "p")), phasesOf(all.ForObject(nil))}
	if !slices.Equal(got, []string{"new", "old", "old", "new"}) {
		t.Errorf("got %q", got)
	}
	if p.Behaviour() == all.Behaviour() {
		t.Error("a canary is no change of behaviour")
	}
	serving.Previous = nil
	if p.WithLastGood(picked, "p") != nil {
		t.Error("there is a last good assembly with no last good module")
	}
}

func TestABindingsConfigIsMergedOverThePlugins(t *testing.T) {
	v := version("v1", &plugin.Description{Provides: []abi.Provides{{Name: "any"}}})
	v.Revision.Config = &runtime.RawExtension{Raw: []byte(`{"a":1,"b":1}`)}
	binding := &v1alpha1.Binding{APIVersion: "a.io/v1", Config: &runtime.RawExtension{Raw: []byte(`{"b":2}`)}}
	p := New(plugin.KeyOf("a.io/v1", "Thing", "any"), binding, "p", running(v)).WithoutKinds()
	p.Kinds["a.io/v1"] = Kind{Resource: kube.Resource{Kind: "Thing", HasStatus: true}}
	if a := p.Newest(); string(a.ProviderConfig) != `{"a":1,"b":2}` || !a.OwnsStatus || !slices.Equal(p.Plugins(), []string{"p"}) {
		t.Errorf("config %s, owns the status %t, plugins %q", a.ProviderConfig, a.OwnsStatus, p.Plugins())
	}
}

func TestChooseProvider(t *testing.T) {
	offers, left := running(provider("v1")), running(extension("x", ""))
	for name, c := range map[string]struct {
		incumbent *plugin.Serving
		binding   *v1alpha1.Binding
		want      string
	}{
		"the incumbent stays":      {incumbent: offers, want: "z [a]"},
		"even while it cannot run": {incumbent: &plugin.Serving{State: plugin.Absent}, want: "z [a]"},
		"not once it has left":     {incumbent: left, want: "a []"},
		"nor once it is deleted":   {want: "a []"},
		"a binding decides":        {incumbent: offers, binding: &v1alpha1.Binding{Plugin: "b"}, want: "b [a z]"},
	} {
		chosen, rivals := ChooseProvider(key, c.binding, map[string]*plugin.Serving{"a": offers, "z": c.incumbent}, "z", c.incumbent)
		if got := fmt.Sprintf("%s %v", chosen, rivals); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAStatusIsPrunedAsTheServerWould(t *testing.T) {
	definition := &kube.Object{Body: []byte(`{"spec":{"versions":[{"name":"v1","schema":{"openAPIV3Schema":{"properties":{
		"status":{"type":"object","properties":{"known":{"type":"string"}}}}}}}]}}`)}
	schema := StatusSchemaOf(definition, "v1")
	for _, want := range [][]string{{"unknown"}, nil} {
		status := map[string]any{"known": "", "unknown": ""}
		if dropped := schema.Prune(status); !slices.Equal(dropped, want) || len(status) != 1 {
			t.Errorf("%q are named and %v is left; want %q named", dropped, status, want)
		}
	}
	status := map[string]any{"unknown": ""}
	StatusSchemaOf(definition, "v2").Prune(status)
	if len(status) != 1 {
		t.Error("with no schema a field is dropped")
	}
}

func BenchmarkForObject(b *testing.B) {
	p, _ := planOf(map[string]*plugin.Serving{"p": running(provider("v1", "a")), "x": running(extension("x", "a"))})
	for b.Loop() {
		p.ForObject(nil)
	}
}
