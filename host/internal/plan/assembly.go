package plan

import (
	"maps"
	"path"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Assembly is a plan with one version picked for each plugin.
type Assembly struct {
	// ID differs between assemblies that could behave differently.
	ID   string
	Kind Kind
	// Entry is the provider's.
	Entry    *abi.Provides
	Versions map[string]*plugin.Version
	Pipeline *pipeline.Pipeline
	// Refused says why extensions are left out.
	Refused    map[string]error
	Selector   labels.Selector
	Finalizer  string
	OwnsStatus bool
	// ProviderConfig has the binding's config merged over the plugin's.
	ProviderConfig []byte
}

// ForObject returns nil if the object's version of the provider does not provide the type.
func (p *Plan) ForObject(objectLabels map[string]string) *Assembly {
	return p.assemble(func(_ string, s *plugin.Serving) *plugin.Version { return s.For(objectLabels) })
}

// Newest is the assembly that is put on record.
func (p *Plan) Newest() *Assembly {
	return p.assemble(func(name string, s *plugin.Serving) *plugin.Version {
		if name == p.Provider && p.EntryIn(s.Current) == nil {
			return s.Previous
		}
		return s.Current
	})
}

// oldest is the assembly of the objects that no canary picks.
func (p *Plan) oldest() *Assembly {
	return p.assemble(func(_ string, s *plugin.Serving) *plugin.Version { return s.Versions()[len(s.Versions())-1] })
}

// WithLastGood returns an assembly with the last good versions of some plugins. It is nil if one of those is not at
// hand, or does not provide the type.
func (p *Plan) WithLastGood(a *Assembly, plugins ...string) *Assembly {
	if slices.ContainsFunc(plugins, func(name string) bool { return p.Serving[name].Previous == nil }) {
		return nil
	}
	return p.assemble(func(name string, s *plugin.Serving) *plugin.Version {
		if slices.Contains(plugins, name) {
			return s.Previous
		}
		return a.Versions[name]
	})
}

func (p *Plan) assemble(pick func(name string, s *plugin.Serving) *plugin.Version) *Assembly {
	versions := make(map[string]*plugin.Version, len(p.Serving))
	var id strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p.Serving)) {
		versions[name] = pick(name, p.Serving[name])
		id.WriteString(versions[name].ID())
	}
	a, built := p.assemblies.Load(id.String())
	if !built {
		a, _ = p.assemblies.LoadOrStore(id.String(), p.build(id.String(), versions))
	}
	return a.(*Assembly)
}

func (p *Plan) build(id string, versions map[string]*plugin.Version) *Assembly {
	provider := versions[p.Provider]
	entry := p.EntryIn(provider)
	if entry == nil {
		return nil
	}
	spec := pipeline.Spec{Provider: p.Provider, Stages: entry.Stages, Disabled: p.Disabled, Extensions: slices.Clone(p.Unavailable)}
	spec.WhyLeftOut = func(step pipeline.Step) string { return p.whyLeftOut(step, versions[step.Plugin]) }
	for name, v := range versions {
		if entries := p.extensionsIn(v); len(entries) > 0 {
			spec.Extensions = append(spec.Extensions, pipeline.Extension{Plugin: name, Entries: entries, HasRun: p.Stored[name] != nil})
		}
	}
	a := &Assembly{ID: id, Entry: entry, Versions: versions, Finalizer: entry.Finalizer, Kind: p.Kinds[p.APIVersionOf(entry)]}
	if a.Kind.Resource.Kind == "" { // the version that was replaced served another version of the kind
		a.Kind.Resource = p.Resource
		a.Kind.Resource.Version = path.Base(entry.APIVersion)
	}
	a.Pipeline, a.Refused = pipeline.Resolve(spec)
	a.Selector, _ = labels.Parse(string(entry.Selector)) // checked at load
	a.OwnsStatus = provider.OwnsStatus(entry) && a.Kind.Resource.HasStatus

	a.ProviderConfig = provider.Config()
	if p.Binding != nil && p.Binding.Config != nil {
		if both, err := jsonpatch.MergePatch(a.ProviderConfig, p.Binding.Config.Raw); err == nil {
			a.ProviderConfig = both
		}
	}
	return a
}

// Phases is the pipeline as a ProviderType's status shows it.
func (a *Assembly) Phases() (phases []v1alpha1.PipelinePhase) {
	for _, stage := range pipeline.Stages {
		for _, step := range a.Pipeline.Steps[stage] {
			phase := v1alpha1.PipelinePhase{
				Stage: string(stage), Plugin: step.Plugin, Name: step.Name,
				Disabled: step.Disabled, Unavailable: step.Unavailable != "", LeftOut: step.LeftOut,
			}
			if len(step.Replaces) > 0 {
				phase.Replaces = step.Replaces[0].String()
			}
			phases = append(phases, phase)
		}
	}
	return phases
}

// ConfigOf returns what a plugin's phases are given.
func (p *Plan) ConfigOf(a *Assembly, name string) []byte {
	if name == p.Provider {
		return a.ProviderConfig
	}
	return a.Versions[name].Config()
}
