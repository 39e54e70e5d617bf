package plugin

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// KindReach is what providing or extending a kind lets a plugin do, with no kube rule.
type KindReach struct {
	// Kind is "*" for any that the plugin is bound to.
	Kind string `json:"kind"`
	// Verbs hold for every object of the kind, in all namespaces.
	Verbs []string `json:"verbs"`
	// OnlyOnWrite is set if it has them by mutate, validate or convert alone.
	OnlyOnWrite bool         `json:"onlyOnWrite,omitempty"`
	Risks       []grant.Risk `json:"risks,omitempty"`
}

// Reaches leaves out the kinds whose CRDs the plugin ships. A selector narrows nothing, since the next version may drop it.
func (d *Description) Reaches() (all []KindReach) {
	for _, asked := range d.Asked.Kinds {
		kind := schema.GroupKind{Group: asked.Group, Kind: asked.Kind}
		if d.Ships(kind) != nil {
			continue
		}
		reach := KindReach{Kind: kind.String(), Verbs: []string{grant.Get}}
		has := func(verb string) bool { return slices.Contains(asked.Verbs, verb) }
		if has(grant.Provide) || has(grant.Bind) || has(string(abi.StageMutate)) || has(string(abi.StageConvert)) {
			reach.Verbs = append(reach.Verbs, grant.Patch)
		}
		reach.OnlyOnWrite = !slices.ContainsFunc(asked.Verbs, func(verb string) bool { return verb != grant.Operate && !pipeline.IsReview(abi.Stage(verb)) })
		resource, _ := d.ResourceOf(kind)
		if kind.Kind == "*" {
			reach.Kind = "*"
			resource.Resource = "*"
		}
		// Which kinds it is bound to is an administrator's choice, unless it may write bindings itself.
		if kind.Kind != "*" || slices.ContainsFunc(d.Asked.Kube, grant.WritesBindings) {
			rule := v1alpha1.KubeGrant{APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: reach.Verbs, Scope: abi.ScopeCluster}
			reach.Risks = grant.RisksOf(rule)
		}
		all = append(all, reach)
	}
	return all
}

// IsClusterAdmin reports whether any of the risks is that.
func (r KindReach) IsClusterAdmin() bool {
	return slices.ContainsFunc(r.Risks, func(risk grant.Risk) bool { return risk.ClusterAdmin })
}
