// Package plan says which phases of which plugin versions serve a type. It is pure: it makes no request, and calls only
// packages plugin and pipeline.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

const maxImportedWorkers = 64

// Plan is how a type is served at one moment. A pass keeps the plan that it began with. Once it is in use it must not be
// changed, and is safe for concurrent use.
type Plan struct {
	Key plugin.TypeKey
	// Provider is the name of the plugin that provides the type.
	Provider string
	Binding  *v1alpha1.Binding
	// InFleet is set if the objects are in the clusters of the fleet. Each of those has a plan of its own.
	InFleet bool
	// Resource is the one that is watched, and Kinds has it and any other version in use, by apiVersion.
	Resource   kube.Resource
	Kinds      map[string]Kind
	Finalizers []string
	Disabled   []string
	// Serving holds the provider and the extensions that run.
	Serving     map[string]*plugin.Serving
	Unavailable []pipeline.Extension
	// Stored holds the members on record, by plugin.
	Stored map[string][]abi.Extends
	// Trials has the last trial of each plugin that has or had a part in the type.
	Trials map[string]rollout.TrialID
	// Deleted are the plugins that had a part, and were deleted on purpose.
	Deleted []string
	// Unreachable says why the API server cannot call the host, if it cannot.
	Unreachable error

	// assemblies holds an *Assembly by its ID.
	assemblies *sync.Map
}

// Kind is one version of a kind, as a cluster serves it.
type Kind struct {
	Resource kube.Resource
	Status   *StatusSchema
}

// New returns a plan that has a provider, and no kind and no extension yet.
func New(key plugin.TypeKey, binding *v1alpha1.Binding, provider string, serving *plugin.Serving) *Plan {
	return &Plan{
		Key:        key,
		Provider:   provider,
		Binding:    binding,
		Kinds:      map[string]Kind{},
		Serving:    map[string]*plugin.Serving{provider: serving},
		Stored:     map[string][]abi.Extends{},
		Trials:     map[string]rollout.TrialID{},
		assemblies: &sync.Map{},
	}
}

// WithoutKinds returns a copy for another cluster.
func (p *Plan) WithoutKinds() *Plan {
	there := *p
	there.InFleet = false
	there.Kinds = map[string]Kind{}
	there.assemblies = &sync.Map{}
	return &there
}

// EntryIn returns a version's provides entry for the type, or nil.
func (p *Plan) EntryIn(v *plugin.Version) *abi.Provides { return v.Entry(p.Key, p.Binding != nil) }

// IsImported reports whether any version of the provider that serves has an imported controller for the type.
func (p *Plan) IsImported() bool { return p.ImportedWorkers() > 0 }

// ImportedWorkers is the fewest reconciles at once that those ask for, or zero. An operator may count on there being only one.
func (p *Plan) ImportedWorkers() (workers int) {
	for _, v := range p.Serving[p.Provider].Versions() {
		if c := v.ControllerOf(p.Key); c != nil {
			workers = min(cmp.Or(workers, maxImportedWorkers), c.Workers)
		}
	}
	return workers
}

// APIVersionOf is the version of the kind that an entry is given.
func (p *Plan) APIVersionOf(entry *abi.Provides) string {
	if p.Binding != nil {
		return p.Binding.APIVersion
	}
	return entry.APIVersion
}

// Plugins returns those that have a part in the type, or are on record as its extensions. A nil plan has none.
func (p *Plan) Plugins() []string {
	if p == nil {
		return nil
	}
	return lists.Union(slices.Sorted(maps.Keys(p.Serving)), slices.Sorted(maps.Keys(p.Stored))...)
}

// AddExtensions adds those that run, and holds the places of the members on record that cannot. servingOf is nil only for
// a plugin that is removed. It reports whether any of the members is still loading.
func (p *Plan) AddExtensions(all map[string]*plugin.Serving, members []v1alpha1.Member, servingOf func(name string) *plugin.Serving) (loading bool) {
	for _, m := range members {
		p.Stored[m.Plugin] = append(p.Stored[m.Plugin], abi.Extends{
			Stage: abi.Stage(m.Stage), Name: m.Name, Before: m.Before, After: m.After, Replace: m.Replace, OnFailure: abi.FailurePolicy(m.OnFailure),
			Operations: parseOperations(m.Operations), Optional: m.Optional,
		})
	}
	for name, serving := range all {
		if slices.ContainsFunc(serving.Versions(), func(v *plugin.Version) bool { return len(p.extensionsIn(v)) > 0 }) {
			p.Serving[name] = serving
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Stored)) {
		serving := servingOf(name)
		if serving == nil || serving.State == plugin.Running {
			continue
		}
		loading = loading || serving.State == plugin.Loading
		p.Unavailable = append(p.Unavailable, pipeline.Extension{
			Plugin: name, Entries: p.Stored[name], Unavailable: WhyUnavailable(name, serving), HasRun: true,
		})
	}
	return loading
}

// Refusals returns why extensions are left out, for any object.
func (p *Plan) Refusals() map[string]error {
	refused := map[string]error{}
	for _, a := range []*Assembly{p.oldest(), p.Newest()} {
		if a != nil {
			maps.Copy(refused, a.Refused)
		}
	}
	return refused
}

// Members returns what must be on record before the plan runs. An extension that is refused stays if it was there.
func (p *Plan) Members() (members []v1alpha1.Member) {
	entries := map[string][]abi.Extends{}
	for _, e := range p.Unavailable {
		entries[e.Plugin] = e.Entries
	}
	for _, a := range []*Assembly{p.oldest(), p.Newest()} {
		if a == nil {
			continue
		}
		for name, v := range a.Versions {
			if own := p.extensionsIn(v); len(own) > 0 && (a.Refused[name] == nil || p.Stored[name] != nil) {
				entries[name] = own
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		for _, e := range entries[name] {
			members = append(members, v1alpha1.Member{
				Plugin: name, Stage: string(e.Stage), Name: e.Name, Before: e.Before, After: e.After, Replace: e.Replace, OnFailure: string(e.OnFailure),
				Operations: formatOperations(e.Operations), Optional: e.Optional,
			})
		}
	}
	return members
}

// Behaviour differs between two plans if any object could fare differently under them.
func (p *Plan) Behaviour() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p.Serving)) {
		for _, v := range p.Serving[name].Versions() {
			text.WriteString(v.ID())
		}
		fmt.Fprintln(&text, p.Serving[name].Canary)
	}
	newest := p.Newest()
	fmt.Fprintln(&text, p.Trials, p.Deleted)
	fmt.Fprintln(&text, p.Provider, p.Disabled, p.Unavailable, string(newest.ProviderConfig), newest.Kind.Status.generationOf())
	return text.String()
}

// ChooseProvider leaves a type with the plugin that has it, even while that one cannot run. It also returns the other
// plugins that offer the type.
func ChooseProvider(key plugin.TypeKey, binding *v1alpha1.Binding, all map[string]*plugin.Serving, incumbent string, itsState *plugin.Serving) (provider string, rivals []string) {
	offering := Offering(key, all)
	provider = incumbent
	switch {
	case binding != nil:
		provider = binding.Plugin
	case slices.Contains(offering, incumbent), itsState != nil && itsState.State != plugin.Running:
	case len(offering) > 0:
		provider = offering[0]
	}
	return provider, slices.DeleteFunc(offering, func(name string) bool { return name == provider })
}

// Offering returns the plugins that provide a type with no binding, by name.
func Offering(key plugin.TypeKey, all map[string]*plugin.Serving) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		entry, _ := all[name].Entry(key, false)
		return entry == nil
	})
}

// WhyUnavailable says why a plugin does not run, with the cure.
func WhyUnavailable(name string, serving *plugin.Serving) string {
	switch {
	case serving == nil:
		return fmt.Sprintf("there is no plugin %s", name)
	case serving.State == plugin.Loading:
		return fmt.Sprintf("plugin %s is still loading", name)
	case serving.State == plugin.Absent:
		return fmt.Sprintf("the file of plugin %s is gone, or now holds another plugin; put it back, or remove the plugin with: kubectl delete plugin %s", name, name)
	}
	return fmt.Sprintf("plugin %s does not load; see: kubectl describe plugin %s", name, name)
}
