package plan

import (
	"errors"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

func reviewing(tag string, stages abi.Stages, granted v1alpha1.KindGrant, versions ...string) *plugin.Version {
	v := version(tag, &plugin.Description{
		Name: "p", Version: tag,
		Provides: []abi.Provides{{APIVersion: "a.io/v1", Kind: "Thing", Stages: stages}},
		CRDs:     []crd.Shipped{{GroupKind: key.GroupKind, Versions: versions}},
	})
	granted.Group, granted.Kind = "*", "*"
	v.Caller = &hostcall.Plugin{Grants: grant.New("p", v1alpha1.Grants{Kinds: []v1alpha1.KindGrant{granted}}, nil)}
	return v
}

var allVerbs = v1alpha1.KindGrant{Verbs: []string{"*"}}

func TestWhichAdmissionPhasesAreCalled(t *testing.T) {
	stages := abi.Stages{abi.StageValidate: {{Name: "must"}, {Name: "may", Optional: true}}}
	for name, c := range map[string]struct {
		granted     v1alpha1.KindGrant
		unreachable error
		namespace   string
		want        []string
	}{
		"all":                  {granted: allVerbs, want: []string{"must", "may"}},
		"unreachable":          {granted: allVerbs, unreachable: errors.New("no"), want: []string{"must"}},
		"not granted":          {granted: v1alpha1.KindGrant{Verbs: []string{"mutate"}}},
		"kube-system":          {granted: allVerbs, namespace: "kube-system"},
		"kube-system by grant": {granted: v1alpha1.KindGrant{Verbs: []string{"*"}, KubeSystem: true}, namespace: "kube-system", want: []string{"must", "may"}},
	} {
		p, _ := planOf(map[string]*plugin.Serving{"p": running(reviewing("a", stages, c.granted)), "x": running(extension("x", "gone"))})
		p.Unreachable = c.unreachable
		var got []string
		for _, step := range p.Newest().CalledIn(key.GroupKind, abi.StageValidate, c.namespace) {
			got = append(got, step.Name)
		}
		if !slices.Equal(got, c.want) || !p.OnlyReviews() || len(p.Refusals()) > 0 {
			t.Errorf("%s: %v, with refusals %v", name, got, p.Refusals())
		}
	}
}

func TestWhichVersionConverts(t *testing.T) {
	converts := abi.Stages{abi.StageConvert: {{Name: "convert"}}}
	serving := &plugin.Serving{
		State: plugin.Running, Canary: labels.Set{"canary": "yes"}.AsSelector(),
		Current: reviewing("new", converts, allVerbs, "v2", "v3"), Previous: reviewing("old", converts, allVerbs, "v1", "v2"),
	}
	for _, c := range []struct{ canary, from, to, want string }{
		{"yes", "v2", "v3", "new"}, {"no", "v2", "v3", "new"}, {"yes", "v1", "v2", "old"},
		{"yes", "v2", "v2", "new"}, {"no", "v2", "v2", "old"}, {"yes", "v1", "v3", ""},
	} {
		var got string
		if p := Converting(key.GroupKind, serving, c.from, c.to); p != nil {
			got = p.ForConversion(map[string]string{"canary": c.canary}, c.from, c.to).Versions["p"].Version
		}
		if got != c.want {
			t.Errorf("%+v: %q", c, got)
		}
	}
}

func TestOperationsAreStoredWhole(t *testing.T) {
	for operations := range 2 * abi.OnDelete {
		if got := parseOperations(formatOperations(operations)); got != operations {
			t.Errorf("%v became %v", operations.List(), got.List())
		}
	}
}
