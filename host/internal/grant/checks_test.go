package grant

import (
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
)

func TestARightNeedsBothTheAskingAndTheGrant(t *testing.T) {
	asked, err := FromPermissions(abi.Permissions{
		Kube: []abi.KubeRule{
			{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{Apply}},
			{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{Get}, Clusters: []string{"{namespace}/*"}},
		},
		State: []abi.StateRule{{Key: "other/k"}},
		HTTP:  []abi.HTTPRule{{Origin: "https://a.test"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	asked.Kinds = []v1alpha1.KindGrant{{Group: "*", Kind: "*", Verbs: []string{Bind}}}
	for name, c := range map[string]struct {
		isAllowed func(Set) bool
		// trusted is for a plugin that gets what it asks for, and ungranted for one that gets nothing.
		trusted, ungranted bool
	}{
		"its own state":          {func(s Set) bool { return s.State("p/k", true) == nil }, true, true},
		"reading another's":      {func(s Set) bool { return s.State("other/k", false) == nil }, true, false},
		"writing that":           {func(s Set) bool { return s.State("other/k", true) == nil }, false, false},
		"a cluster of its own":   {func(s Set) bool { return s.Cluster("ns/c", "ns") == nil }, true, false},
		"another tenant's":       {func(s Set) bool { return s.Cluster("other/c", "ns") == nil }, false, false},
		"listing clusters":       {func(s Set) bool { return s.AnyCluster() == nil }, true, false},
		"applying what it asked": {func(s Set) bool { return s.MayApply("", "secrets") }, true, false},
		"applying anything else": {func(s Set) bool { return s.MayApply("", "pods") }, false, false},
		"being bound":            {func(s Set) bool { return s.Binding("a.io", "Thing") == nil }, true, false},
		"coming by secrets":      {Set.ReachesSecrets, true, false},
		"loading":                {func(s Set) bool { return len(s.Missing()) == 0 }, true, false},
	} {
		trusted, ungranted := c.isAllowed(New("p", asked, nil)), c.isAllowed(New("p", asked, Explicit(nil)))
		if trusted != c.trusted || ungranted != c.ungranted {
			t.Errorf("%s: allowed is %t if it is trusted, and %t if it is granted nothing", name, trusted, ungranted)
		}
	}
}
