package preview

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Inspection is what a module says of itself.
type Inspection struct {
	Name     string         `json:"name"`
	Version  string         `json:"version,omitempty"`
	Digest   string         `json:"digest"`
	Size     int64          `json:"size"`
	CRDs     []string       `json:"crds,omitempty"`
	Provides []abi.Provides `json:"provides,omitempty"`
	Extends  []abi.Extends  `json:"extends,omitempty"`
	// Permissions are ready to paste into a Plugin's spec.grants.
	Permissions v1alpha1.Grants `json:"permissions"`
	Risks       []RuleRisk      `json:"risks,omitempty"`
	// Kinds is what it may do to the kinds that it provides or extends, and does not ship.
	Kinds []plugin.KindReach `json:"kinds,omitempty"`
	// Operator is set if stagehost import has built it.
	Operator *ImportedOperator `json:"operator,omitempty"`
	// ClusterAdmin is set if any of the risks is that.
	ClusterAdmin bool `json:"clusterAdmin"`
}

// RuleRisk is a risk of one kube rule.
type RuleRisk struct {
	// Rule is its index in Permissions.Kube.
	Rule int `json:"rule"`
	grant.Risk
}

// Inspect loads a module as the host would, with no grants.
func Inspect(ctx context.Context, options Options, path string) (*Inspection, error) {
	engine := options.engine()
	defer engine.Close()
	m, err := loadPath(ctx, engine, path)
	if err != nil {
		return nil, err
	}
	found := &Inspection{
		Name: m.Name, Version: m.Version, Digest: m.Module.Digest(), Size: m.Module.Size(), Provides: m.Provides, Extends: m.Extends, Permissions: m.Asked,
	}
	found.Kinds = m.Reaches()
	if m.Operator != nil {
		found.Operator = &ImportedOperator{KeepsMemory: m.Operator.KeepsMemory, Findings: m.Operator.Findings}
	}
	found.ClusterAdmin = slices.ContainsFunc(found.Kinds, plugin.KindReach.IsClusterAdmin)
	for _, crd := range m.CRDs {
		found.CRDs = append(found.CRDs, crd.Name)
	}
	for i, rule := range m.Asked.Kube {
		for _, risk := range grant.RisksOf(rule) {
			found.Risks, found.ClusterAdmin = append(found.Risks, RuleRisk{i, risk}), found.ClusterAdmin || risk.ClusterAdmin
		}
	}
	return found, nil
}

// Describe returns what a module says of itself, and the spec in its NAME.yaml.
func Describe(ctx context.Context, options Options, path string) (_ *plugin.Description, spec v1alpha1.PluginSpec, _ error) {
	engine := options.engine()
	defer engine.Close()
	m, err := loadPath(ctx, engine, path)
	if err != nil {
		return nil, spec, err
	}
	return m.Description, m.specAmong(nil), nil
}

// Provided returns the kinds that a module, or those of a directory, provide.
func (o Options) Provided(ctx context.Context, path string) (resources []kube.Resource, _ error) {
	engine := o.engine()
	defer engine.Close()
	modules, err := loadAll(ctx, engine, path)
	for _, m := range modules {
		for _, entry := range m.Provides {
			kind := schema.FromAPIVersionAndKind(entry.APIVersion, entry.Kind)
			resource, _ := m.ResourceOf(kind.GroupKind())
			resources = append(resources, kube.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: resource.Resource})
		}
	}
	return resources, err
}
