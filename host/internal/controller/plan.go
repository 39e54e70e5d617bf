package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// plan is how a type is served at one moment. A pass keeps the plan that it began with.
type plan struct {
	key      plugin.TypeKey
	provider string
	binding  *v1alpha1.Binding
	// inFleet is set if the objects are in the clusters of the fleet. Each of those has a plan of its own.
	inFleet bool
	// resource is the one that is watched, and kinds has it and any other version in use, by apiVersion.
	resource   kube.Resource
	kinds      map[string]servedKind
	finalizers []string
	disabled   []string
	// serving holds the provider and the extensions that run.
	serving     map[string]*plugin.Serving
	unavailable []pipeline.Extension
	// stored holds the members on record, by plugin.
	stored map[string][]abi.Extends
	// trials has the last trial of each plugin that has or had a part in the type.
	trials map[string]rollout.TrialID
	// deleted are the plugins that had a part, and were deleted on purpose.
	deleted []string

	mu         sync.Mutex
	assemblies map[string]*assembly
}

type servedKind struct {
	resource kube.Resource
	status   *statusSchema
}

// assembly is a plan with one version picked for each plugin.
type assembly struct {
	servedKind
	// id differs between assemblies that could behave differently.
	id         string
	versions   map[string]*plugin.Version
	pipeline   *pipeline.Pipeline
	refused    map[string]error
	selector   labels.Selector
	finalizer  string
	ownsStatus bool
	// providerConfig has the binding's config merged over the plugin's.
	providerConfig []byte
}

func (p *plan) apiVersionOf(entry *abi.Provides) string {
	if p.binding != nil {
		return p.binding.APIVersion
	}
	return entry.APIVersion
}

// forObject returns nil if the object's version of the provider does not provide the type.
func (p *plan) forObject(objectLabels map[string]string) *assembly {
	return p.assemble(func(_ string, s *plugin.Serving) *plugin.Version { return s.For(objectLabels) })
}

// newest is the assembly that is put on record.
func (p *plan) newest() *assembly {
	return p.assemble(func(pluginName string, s *plugin.Serving) *plugin.Version {
		if pluginName == p.provider && s.Current.Entry(p.key, p.binding != nil) == nil {
			return s.Previous
		}
		return s.Current
	})
}

func (p *plan) assemble(pick func(pluginName string, s *plugin.Serving) *plugin.Version) *assembly {
	plugins := slices.Sorted(maps.Keys(p.serving))
	versions := make(map[string]*plugin.Version, len(plugins))
	var id strings.Builder
	for _, obj := range plugins {
		versions[obj] = pick(obj, p.serving[obj])
		id.WriteString(versions[obj].ID())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a, built := p.assemblies[id.String()]
	if !built {
		a = p.build(id.String(), versions)
		p.assemblies[id.String()] = a
	}
	return a
}

func (p *plan) build(id string, versions map[string]*plugin.Version) *assembly {
	provider := versions[p.provider]
	entry := provider.Entry(p.key, p.binding != nil)
	if entry == nil {
		return nil
	}
	spec := pipeline.Spec{Provider: p.provider, Stages: entry.Stages, Disabled: p.disabled, Extensions: slices.Clone(p.unavailable)}
	for pluginName, v := range versions {
		if entries := v.ExtensionsOf(p.key); len(entries) > 0 {
			spec.Extensions = append(spec.Extensions, pipeline.Extension{Plugin: pluginName, Entries: entries, HasRun: p.stored[pluginName] != nil})
		}
	}
	a := &assembly{id: id, versions: versions, finalizer: entry.Finalizer, servedKind: p.kinds[p.apiVersionOf(entry)]}
	if a.resource.Kind == "" { // the version that was replaced served another version of the kind
		a.resource = p.resource
		a.resource.Version = entry.APIVersion[strings.LastIndex(entry.APIVersion, "/")+1:]
	}
	a.pipeline, a.refused = pipeline.Resolve(spec)
	a.selector, _ = labels.Parse(string(entry.Selector)) // checked at load

	a.ownsStatus = p.binding != nil || provider.Ships(p.key.GroupKind) != nil
	if entry.OwnsStatus != nil {
		a.ownsStatus = *entry.OwnsStatus
	}
	a.ownsStatus = a.ownsStatus && a.resource.HasStatus

	a.providerConfig = configOf(provider)
	if p.binding != nil && p.binding.Config != nil {
		if both, err := jsonpatch.MergePatch(a.providerConfig, p.binding.Config.Raw); err == nil {
			a.providerConfig = both
		}
	}
	return a
}

func configOf(v *plugin.Version) []byte {
	if config := v.Revision.Config; config != nil && len(config.Raw) > 0 {
		return config.Raw
	}
	return []byte("{}")
}

// oldest is the assembly of the objects that no canary picks.
func (p *plan) oldest() *assembly {
	return p.assemble(func(_ string, s *plugin.Serving) *plugin.Version { return s.Versions()[len(s.Versions())-1] })
}

// refusals returns why extensions are left out, for any object.
func (p *plan) refusals() map[string]error {
	refused := map[string]error{}
	for _, a := range []*assembly{p.oldest(), p.newest()} {
		if a != nil {
			maps.Copy(refused, a.refused)
		}
	}
	return refused
}

// members returns what must be on record before the plan runs. An extension that is refused stays if it was there.
func (p *plan) members() (members []v1alpha1.Member) {
	entries := map[string][]abi.Extends{}
	for _, e := range p.unavailable {
		entries[e.Plugin] = e.Entries
	}
	for _, a := range []*assembly{p.oldest(), p.newest()} {
		if a == nil {
			continue
		}
		for pluginName, v := range a.versions {
			if own := v.ExtensionsOf(p.key); len(own) > 0 && (a.refused[pluginName] == nil || p.stored[pluginName] != nil) {
				entries[pluginName] = own
			}
		}
	}
	for _, obj := range slices.Sorted(maps.Keys(entries)) {
		for _, e := range entries[obj] {
			members = append(members, v1alpha1.Member{
				Plugin: obj, Stage: string(e.Stage), Name: e.Name, Before: e.Before, After: e.After, Replace: e.Replace, OnFailure: string(e.OnFailure),
			})
		}
	}
	return members
}

// behaviour differs between two plans if any object could fare differently under them.
func (p *plan) behaviour() string {
	var text strings.Builder
	for _, obj := range slices.Sorted(maps.Keys(p.serving)) {
		for _, v := range p.serving[obj].Versions() {
			text.WriteString(v.ID())
		}
		fmt.Fprintln(&text, p.serving[obj].Canary)
	}
	newest := p.newest()
	fmt.Fprintln(&text, p.trials, p.deleted)
	fmt.Fprintln(&text, p.provider, p.disabled, p.unavailable, string(newest.providerConfig), newest.status.generationOf())
	return text.String()
}
