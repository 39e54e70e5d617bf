package providertype

import (
	"maps"
	"slices"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// pluginView is the plugins as one reconcile of a type sees them.
type pluginView struct {
	serving map[string]*plugin.Serving
	// catalog and objects are nil in a preview, whose plugins are only those that serve.
	catalog *catalog.Catalog
	objects *typed.Plugins
	// record is the type's, or nil.
	record *v1alpha1.ProviderType
	// isUnsure is set once it has given an answer that may change with nothing to wake the type.
	isUnsure bool
}

// servingOf is nil only for a plugin that is removed. One that has not been looked at yet is loading.
func (v *pluginView) servingOf(name string) *plugin.Serving {
	if v.serving[name] != nil || name == "" || v.catalog == nil {
		return v.serving[name]
	}
	if v.objects.Get(name) == nil {
		offer := v.catalog.Offer(name, nil)
		if offer.Name() == "" && (!offer.Loading || v.wasDeleted(name)) {
			return nil
		}
		v.isUnsure = true // the file that is loading may be another's
	}
	return &plugin.Serving{State: plugin.Loading}
}

// wasDeleted reports whether a plugin is already known to have been deleted on purpose.
func (v *pluginView) wasDeleted(name string) bool {
	isDeleted := func(record v1alpha1.PluginRecord) bool { return record.Name == name && record.Deleted }
	return v.catalog.WasDeleted(name) || v.record != nil && slices.ContainsFunc(pluginsOf(v.record), isDeleted)
}

// records returns status.plugins as it should now be. inPlan holds the plugins of the plan, if there is one.
func (v *pluginView) records(status v1alpha1.ProviderTypeStatus, inPlan map[string]*plugin.Serving) (records []v1alpha1.PluginRecord) {
	known := map[string]v1alpha1.PluginRecord{status.Plugin: {}}
	for _, member := range status.Members {
		known[member.Plugin] = v1alpha1.PluginRecord{}
	}
	for name := range inPlan {
		known[name] = v1alpha1.PluginRecord{}
	}
	restored := wasRestored(v.record)
	if restored {
		status.Plugins = slices.Concat(pluginsOf(v.record), status.Plugins)
	}
	for _, record := range status.Plugins {
		known[record.Name] = record
	}
	delete(known, "")

	for _, name := range slices.Sorted(maps.Keys(known)) {
		record := known[name]
		record.Name = name
		obj := v.objects.Get(name)
		switch {
		case obj != nil:
			record.Restricted = plugin.IsRestricted(obj.Spec)
			record.Deleted = false
		case v.servingOf(name) != nil:
		case restored && !v.wasDeleted(name):
			continue // the restore may have left it out. With no record its children are kept
		default:
			record.Deleted = true
		}
		records = append(records, record)
	}
	return records
}
