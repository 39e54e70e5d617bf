package rbac

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/grant"
)

func describe(r rules) (lines []string) {
	merged := r.byNamespace()
	for _, namespace := range slices.Sorted(maps.Keys(merged)) {
		for _, rule := range merged[namespace] {
			lines = append(lines, fmt.Sprint(namespace, rule.Resources, rule.ResourceNames, " ", strings.Join(rule.Verbs, ",")))
		}
	}
	return lines
}

func TestTheRulesBehindRights(t *testing.T) {
	const roles = "rbac.authorization.k8s.io"
	type rights = []grant.Right
	for name, c := range map[string]struct {
		rights      rights
		homes, want []string
	}{
		"a read needs a watch": {
			rights: rights{{Verb: grant.Get, Resource: "secrets", Namespace: "a"}},
			want:   []string{"a[secrets] [] get,list,watch"},
		},
		"the object's own namespace is each of its homes": {
			rights: rights{{Verb: grant.Patch, Resource: "pods"}},
			homes:  []string{"a", "b"},
			want:   []string{"a[pods] [] get,patch", "b[pods] [] get,patch"},
		},
		"any namespace is the cluster": {
			rights: rights{{Verb: grant.Patch, Resource: "pods", Namespace: childset.AnyNamespace}},
			homes:  []string{"a"},
			want:   []string{"[pods] [] get,patch"},
		},
		"a create cannot be held to a name": {
			rights: rights{{Verb: grant.Create, Resource: "pods", Name: "x"}},
			want:   []string{"[pods] [] create"},
		},
		"resources with the same verbs share a rule": {
			rights: rights{{Verb: grant.Create, Resource: "pods"}, {Verb: grant.Create, Resource: "secrets"}},
			want:   []string{"[pods secrets] [] create"},
		},
		"a name is not lent to another resource": {
			rights: rights{{Verb: grant.Patch, Resource: "pods", Name: "x"}, {Verb: grant.Patch, Resource: "secrets", Name: "y"}},
			want:   []string{"[pods] [x] get,patch", "[secrets] [y] get,patch"},
		},
		"writing a role needs escalate": {
			rights: rights{{Verb: grant.Create, Group: roles, Resource: "roles"}},
			want:   []string{"[roles] [] create,escalate"},
		},
		"reading one does not": {
			rights: rights{{Verb: grant.Get, Group: roles, Resource: "roles"}},
			want:   []string{"[roles] [] get,list,watch"},
		},
	} {
		r := rules{}
		for _, right := range c.rights {
			r.addRight(right, c.homes)
		}
		if got := describe(r); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
