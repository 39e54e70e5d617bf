package controller

import (
	"maps"
	"slices"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// hadPart reports whether a plugin may have children under a type.
func hadPart(plugins []v1alpha1.PluginRecord, pluginName string) bool {
	return slices.ContainsFunc(plugins, func(record v1alpha1.PluginRecord) bool { return record.Name == pluginName })
}

// wasDeleted reports whether a plugin is already known to have been deleted on purpose.
func (r *typeReconcile) wasDeleted(pluginName string) bool {
	if _, removed := r.plugins.removed.Load(pluginName); removed {
		return true
	}
	return r.record != nil && slices.ContainsFunc(pluginsOf(r.record), func(record v1alpha1.PluginRecord) bool {
		return record.Name == pluginName && record.Deleted
	})
}

// pluginRecords returns status.plugins as it should now be. The plan may be nil.
func (r *typeReconcile) pluginRecords(status v1alpha1.ProviderTypeStatus, p *plan) (records []v1alpha1.PluginRecord) {
	known := map[string]v1alpha1.PluginRecord{status.Plugin: {}}
	for _, member := range status.Members {
		known[member.Plugin] = v1alpha1.PluginRecord{}
	}
	if p != nil {
		for name := range p.serving {
			known[name] = v1alpha1.PluginRecord{}
		}
	}
	restored := wasRestored(r.record)
	if restored {
		status.Plugins = slices.Concat(pluginsOf(r.record), status.Plugins)
	}
	for _, record := range status.Plugins {
		known[record.Name] = record
	}
	delete(known, "")

	for _, name := range slices.Sorted(maps.Keys(known)) {
		record := known[name]
		record.Name = name
		switch obj := r.plugins.records.get(name); {
		case obj != nil:
			record.Restricted, record.Deleted = isRestricted(obj.Spec), false
		case r.servingOf(name) != nil:
		case restored && !r.wasDeleted(name):
			continue // the restore may have left it out. With no record its children are kept
		default:
			record.Deleted = true
		}
		records = append(records, record)
	}
	return records
}

// addPlugins tells the plan of the plugins that may have children under the type, whether or not they are in it.
func (r *typeReconcile) addPlugins(p *plan, stored v1alpha1.ProviderTypeStatus) {
	p.trials = map[string]rollout.TrialID{}
	if r.preview != nil {
		return
	}
	for _, record := range r.pluginRecords(stored, p) {
		if record.Deleted {
			p.deleted = append(p.deleted, record.Name)
		}
		if serving := r.serving[record.Name]; serving != nil {
			p.trials[record.Name] = serving.Trial
		}
	}
}

// isAnyLoading reports whether there may be a plugin of which it is not known yet what it extends.
func (t *providerTypes) isAnyLoading() bool {
	return t.catalog.IsScanning() || slices.ContainsFunc(t.plugins.records.all(), func(obj *v1alpha1.Plugin) bool {
		serving := t.catalog.Serving(obj.Name)
		return serving == nil || serving.State == plugin.Loading
	})
}
