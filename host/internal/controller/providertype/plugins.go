package providertype

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// PluginChanged queues the types that a plugin had or now has a part in. after is nil if it has been removed.
func (c *Controller) PluginChanged(name string, after *plugin.Serving) {
	keys := append(c.recordedFor(name), after.Types()...)
	mayEndHolds := after == nil || !after.OnTrial

	c.mu.Lock()
	defer c.mu.Unlock()
	for key, state := range c.states {
		if _, involved := state.involved[name]; involved || after.Extends(key) {
			keys = append(keys, key)
		}
		if mayEndHolds && state.running != nil {
			for _, objects := range state.running.objects.Clusters() {
				objects.WakeHeld()
			}
		}
	}
	for _, key := range keys {
		c.state(key).awaited[name]++
		c.loop.Enqueue(key)
	}
}

// IsOnRecord reports whether any ProviderType names a plugin.
func (c *Controller) IsOnRecord(name string) bool { return len(c.recordedFor(name)) > 0 }

func (c *Controller) recordedFor(name string) (keys []plugin.TypeKey) {
	for _, record := range c.records.All() {
		named := record.Status.Plugin == name ||
			record.Spec.Binding != nil && record.Spec.Binding.Plugin == name ||
			slices.ContainsFunc(record.Status.Members, func(m v1alpha1.Member) bool { return m.Plugin == name }) ||
			hadPart(record.Status.Plugins, name)
		if key, known := keyOf(record); known && named {
			keys = append(keys, key)
		}
	}
	return keys
}

// WasRestricted reports whether a type remembers a Plugin with narrowed rights that it has not seen deleted.
func (c *Controller) WasRestricted(name string) bool {
	return slices.ContainsFunc(c.records.All(), func(record *v1alpha1.ProviderType) bool {
		return slices.Contains(pluginsOf(record), v1alpha1.PluginRecord{Name: name, Restricted: true})
	})
}

// ProblemOf returns the first thing wrong with a plugin's types. It is not settled while any has yet to see the
// plugin's last change.
func (c *Controller) ProblemOf(name string, serving *plugin.Serving) (problem *health.Report, settled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var problems []*health.Report
	served := map[plugin.TypeKey]bool{} // to whether it has passes
	for key, state := range c.states {
		if _, involved := state.involved[name]; state.awaited[name] > 0 || involved && state.probing {
			return nil, false
		}
		if found := state.involved[name]; found != nil {
			problems = append(problems, found)
		}
		if state.running != nil {
			served[key] = !state.running.onlyReviews
		}
	}
	if len(problems) > 0 {
		return slices.MinFunc(problems, func(a, b *health.Report) int { return cmp.Compare(a.Message, b.Message) }), true
	}
	if serving.Current == nil {
		return nil, true
	}
	for _, entry := range serving.Current.Extends {
		kind := schema.GroupKind{Group: entry.Group, Kind: entry.Kind}
		if !isServed(entry, served) {
			what := strings.TrimSpace(kind.String() + " " + entry.Provider)
			return new(health.NotReady(health.ReasonWaitingForProvider, fmt.Sprintf("no plugin serves %s, which it extends", what))), true
		}
	}
	return nil, true
}

// isServed reports whether an extension has a type to be part of. Types map to whether they have passes.
func isServed(entry abi.Extends, types map[plugin.TypeKey]bool) bool {
	for key, hasPasses := range types {
		if key.Group == entry.Group && key.Kind == entry.Kind && plan.Takes(key, hasPasses, entry) {
			return true
		}
	}
	return false
}

// EvidenceOn gathers what the objects of a plugin's types say of its trial.
func (c *Controller) EvidenceOn(name string, serving *plugin.Serving) rollout.Evidence {
	if serving == nil {
		return rollout.Evidence{Unsettled: true}
	}
	evidence := rollout.Evidence{Trial: serving.Trial}
	if !serving.OnTrial {
		return evidence
	}
	isAnyLoading := c.isAnyLoading()
	problem, settled := c.ProblemOf(name, serving)
	evidence.Unsettled = !settled
	c.addTypes(&evidence, name)

	idle := c.idleTypeExtendedBy(name, evidence.Types)
	switch {
	case idle != "" && isAnyLoading:
		evidence.NotServed = idle + " waits for other plugins to load"
	case problem == nil:
	case problem.Reason == health.ReasonWaitingForProvider && idle == "" && len(evidence.Types) > 0:
		// Besides kinds that are served, it extends one that this cluster does without.
	default:
		evidence.NotServed = problem.Message
	}
	return evidence
}

func (c *Controller) addTypes(evidence *rollout.Evidence, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, state := range c.states {
		_, involved := state.involved[name]
		switch {
		case state.awaited[name] > 0:
			evidence.Unsettled = true
		case involved && state.starting:
			evidence.NotServed = key.String() + " waits for other plugins to load"
		}
		// A version that has left a type may have left children there.
		if state.running != nil && (involved || hadPart(state.status.Plugins, name)) {
			ofType := rollout.TypeEvidence{Name: state.name}
			state.running.objects.AddEvidence(&ofType, name, evidence.Trial)
			evidence.Types = append(evidence.Types, ofType)
		}
	}
	slices.SortFunc(evidence.Types, func(a, b rollout.TypeEvidence) int { return cmp.Compare(a.Name, b.Name) })
}

// idleTypeExtendedBy names another's type that is not served, and under which a plugin may have children.
func (c *Controller) idleTypeExtendedBy(name string, served []rollout.TypeEvidence) (idle string) {
	for _, record := range c.records.All() {
		isRunning := slices.ContainsFunc(served, func(evidence rollout.TypeEvidence) bool { return evidence.Name == record.Name })
		if !isRunning && record.Status.Plugin != name && hadPart(pluginsOf(record), name) {
			idle = max(idle, record.Name)
		}
	}
	return idle
}

// isAnyLoading reports whether there may be a plugin of which it is not known yet what it extends.
func (c *Controller) isAnyLoading() bool {
	return c.options.Catalog.IsScanning() || slices.ContainsFunc(c.options.Plugins.All(), func(obj *v1alpha1.Plugin) bool {
		serving := c.options.Catalog.Serving(obj.Name)
		return serving == nil || serving.State == plugin.Loading
	})
}
