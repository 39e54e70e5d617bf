package grant

import (
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
)

// Right is one verb on one resource in the reconciled object's cluster. Group and Resource may be wildcards.
type Right struct {
	Verb, Group, Resource string
	// Name is empty for any.
	Name string
	// Namespace is as in [Reach].
	Namespace string
}

// Rights returns what the plugin both asks for and is granted there. Some may imply others.
func (s Set) Rights() (rights []Right) {
	granted := rightsOf(s.granted.Kube, grantableVerbs)
	for _, asked := range rightsOf(s.asked.Kube, kubeVerbs) {
		if slices.Contains(granted, asked) {
			rights = append(rights, asked)
			continue
		}
		for _, other := range granted {
			if both, exists := overlap(asked, other); exists {
				rights = append(rights, both)
			}
		}
	}
	return rights
}

// MayApply reports whether the plugin may apply a resource anywhere.
func (s Set) MayApply(group, resource string) bool {
	allows := func(rule v1alpha1.KubeGrant) bool { return allowsAny(rule, resource+"."+group, []string{Apply}) }
	return slices.ContainsFunc(s.asked.Kube, allows) && slices.ContainsFunc(s.granted.Kube, allows)
}

// HasKind reports whether the plugin is granted a part in reconciling a kind.
func (s Set) HasKind(verb, group, kind string) bool {
	return allowsKind(s.granted.Kinds, verb, group, kind)
}

func rightsOf(rules []v1alpha1.KubeGrant, allVerbs []string) (rights []Right) {
	for _, rule := range rules {
		if len(rule.Clusters) > 0 {
			continue
		}
		if slices.Contains(rule.Verbs, wildcard) {
			rule.Verbs = allVerbs
		}
		if rule.Scope == abi.ScopeCluster {
			rule.Namespaces = []string{wildcard}
		}
		var r Right
		for _, r.Namespace = range orElse(rule.Namespaces, "") {
			for _, r.Group = range rule.APIGroups {
				for _, r.Resource = range rule.Resources {
					for _, r.Name = range orElse(rule.ResourceNames, "") {
						for _, r.Verb = range rule.Verbs {
							rights = append(rights, r)
						}
					}
				}
			}
		}
	}
	return rights
}

func overlap(a, b Right) (both Right, exists bool) {
	exists = a.Verb == b.Verb
	narrower := func(x, y string, includes func(wide, narrow string) bool) string {
		if x == y || includes(x, y) {
			return y
		}
		exists = exists && includes(y, x)
		return x
	}
	both = Right{
		Verb:  a.Verb,
		Group: narrower(a.Group, b.Group, func(wide, narrow string) bool { return coversGroup([]string{wide}, narrow) }),
		Name:  narrower(a.Name, b.Name, func(wide, _ string) bool { return wide == "" }),
		Resource: narrower(a.Resource, b.Resource, func(wide, narrow string) bool {
			_, subresource, _ := strings.Cut(narrow, "/")
			return wide == wildcard || wide == wildcard+"/"+subresource
		}),
		// The object's namespace may be one that the other names.
		Namespace: narrower(a.Namespace, b.Namespace, func(wide, narrow string) bool { return wide == wildcard || wide == "" && narrow != wildcard }),
	}
	return both, exists
}
