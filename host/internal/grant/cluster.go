package grant

import (
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

// coversCluster also takes a pattern for the name, and then reports whether the rule covers all that it could be.
func coversCluster(rule v1alpha1.KubeGrant, name, tenant string) bool {
	return slices.ContainsFunc(rule.Clusters, func(pattern string) bool {
		if tenant == "" && strings.Contains(pattern, namespaceVariable) {
			return false
		}
		return matches(strings.Split(strings.ReplaceAll(pattern, namespaceVariable, tenant), wildcard), name)
	})
}

// matches reports whether a text is the parts in order, with anything between them.
func matches(parts []string, text string) bool {
	text, found := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 || !found {
		return found && text == ""
	}
	last := len(parts) - 1
	for _, part := range parts[1:last] {
		_, text, found = strings.Cut(text, part)
		if !found {
			return false
		}
	}
	return strings.HasSuffix(text, parts[last])
}

// Cluster checks that some rule holds in a cluster. Of any other the plugin learns nothing, not even that it exists.
func (s Set) Cluster(name, tenant string) error {
	if s.Reaches(name, tenant) {
		return nil
	}
	holds := func(rule v1alpha1.KubeGrant) bool { return coversCluster(rule, name, tenant) }
	return s.deny("reach cluster "+name, slices.ContainsFunc(s.asked.Kube, holds), "kube", map[string][]string{"clusters": {name}})
}

// Reaches is [Set.Cluster] for a list.
func (s Set) Reaches(name, tenant string) bool {
	holds := func(rule v1alpha1.KubeGrant) bool { return coversCluster(rule, name, tenant) }
	return slices.ContainsFunc(s.asked.Kube, holds) && slices.ContainsFunc(s.granted.Kube, holds)
}

// AnyCluster checks that some rule holds in other clusters at all.
func (s Set) AnyCluster() error {
	isRemote := func(rule v1alpha1.KubeGrant) bool { return len(rule.Clusters) > 0 }
	asked := slices.ContainsFunc(s.asked.Kube, isRemote)
	if asked && slices.ContainsFunc(s.granted.Kube, isRemote) {
		return nil
	}
	return s.deny("reach other clusters", asked, "kube", map[string][]string{"clusters": {namespaceVariable + "/*"}})
}
