package providertype

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// keyOf returns the type that a ProviderType, which may be nil, stands for. One that was made ahead of its plugin has none
// yet.
func keyOf(record *v1alpha1.ProviderType) (_ plugin.TypeKey, known bool) {
	if record == nil {
		return plugin.TypeKey{}, false
	}
	if b := record.Spec.Binding; b != nil {
		return plugin.KeyOf(b.APIVersion, b.Kind, b.Provider), true
	}
	return plugin.KeyOf(record.Status.APIVersion, record.Status.Kind, record.Status.Provider), record.Status.Kind != ""
}

func bindingOf(record *v1alpha1.ProviderType) *v1alpha1.Binding {
	if record == nil {
		return nil
	}
	return record.Spec.Binding
}

// chooseRecord takes the binding that serves a type, or else the oldest that could, or else the ProviderType that the
// host keeps. It also returns the others that stand for the type, each with why it is not used.
func chooseRecord(key plugin.TypeKey, all []*v1alpha1.ProviderType, serving map[string]*plugin.Serving, resolve resolver) (chosen *v1alpha1.ProviderType, others map[*v1alpha1.ProviderType]health.Report) {
	records := slices.DeleteFunc(slices.Clone(all), func(record *v1alpha1.ProviderType) bool {
		its, known := keyOf(record)
		return !known || its != key
	})
	problems := map[*v1alpha1.ProviderType]*health.Report{}
	for _, record := range records {
		if record.Spec.Binding != nil {
			problems[record] = bindingProblem(record, serving, resolve)
		}
	}
	const inUse, usable, hosts, unusable = 0, 1, 2, 3
	rank := func(record *v1alpha1.ProviderType) int {
		switch {
		case slices.Contains(record.Finalizers, bindingFinalizer):
			return inUse
		case record.Spec.Binding == nil:
			return hosts
		case problems[record] == nil:
			return usable
		}
		return unusable
	}
	slices.SortFunc(records, func(a, b *v1alpha1.ProviderType) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if len(records) > 0 && (rank(records[0]) != unusable || len(plan.Offering(key, serving)) == 0) {
		chosen, records = records[0], records[1:]
	}
	others = map[*v1alpha1.ProviderType]health.Report{}
	for _, other := range records {
		if rank(other) == unusable {
			others[other] = *problems[other]
		} else {
			others[other] = health.NotReady(health.ReasonConflict, fmt.Sprintf("ProviderType %s already stands for this kind and provider", chosen.Name))
		}
	}
	return chosen, others
}

// bindingProblem returns why a binding's plugin cannot serve it, or nil.
func bindingProblem(record *v1alpha1.ProviderType, all map[string]*plugin.Serving, resolve resolver) *health.Report {
	key, _ := keyOf(record)
	name := record.Spec.Binding.Plugin
	entry, version := all[name].Entry(key, true)
	if entry == nil {
		return new(health.NotReady(pipeline.ReasonUnavailable, whyNotProvided(record, name, all[name])))
	}
	if err := version.Caller.Grants.Binding(key.Group, key.Kind); err != nil {
		return new(health.NotReady(health.ReasonGrantsMissing, err.Error()))
	}
	if err := resolve(record.Spec.Binding.APIVersion, key.Kind); kube.IsNoKindMatch(err) && !entry.Fleet {
		return new(health.NotReady(health.ReasonKindNotServed, err.Error()))
	}
	return nil
}

// resolver returns why the cluster does not serve a kind, or nil.
type resolver func(apiVersion, kind string) error

func resolverOf(ctx context.Context, sess *session.Session) resolver {
	return func(apiVersion, kind string) error {
		_, err := sess.Resolve(ctx, apiVersion, kind)
		return err
	}
}

func whyNotProvided(record *v1alpha1.ProviderType, provider string, serving *plugin.Serving) string {
	switch {
	case serving == nil || serving.State != plugin.Running:
		return plan.WhyUnavailable(provider, serving)
	case record.Spec.Binding != nil:
		return fmt.Sprintf("plugin %s has no kindless provides entry named %s", provider, record.Spec.Binding.Provider)
	}
	return fmt.Sprintf("plugin %s no longer provides this type", provider)
}

// hadPart reports whether a plugin may have children under a type.
func hadPart(plugins []v1alpha1.PluginRecord, name string) bool {
	return slices.ContainsFunc(plugins, func(record v1alpha1.PluginRecord) bool { return record.Name == name })
}

// annotationInventory holds an [inventoryBackup]. A restore from a backup keeps annotations and drops the status, so this
// repeats what the host could not work out again. It is read only when there is no status.
const (
	annotationInventory = kube.ReservedPrefix + "inventory"
	backupFormat        = 1
)

// inventoryBackup says where a type's children are. Without it, a version that applies none would seem to drop none.
type inventoryBackup struct {
	Format int `json:"format"`
	// UID is the ProviderType's, which a restore changes.
	UID             types.UID                 `json:"uid"`
	Plugins         []v1alpha1.PluginRecord   `json:"plugins,omitempty"`
	Finalizers      []string                  `json:"finalizers,omitempty"`
	ChildKinds      []v1alpha1.ChildKind      `json:"childKinds,omitempty"`
	ConditionOwners []v1alpha1.ConditionOwner `json:"conditionOwners,omitempty"`
}

func inventoryOf(record *v1alpha1.ProviderType) (backup inventoryBackup) {
	if json.Unmarshal([]byte(record.Annotations[annotationInventory]), &backup) != nil || backup.Format != backupFormat {
		return inventoryBackup{}
	}
	return backup
}

// wasRestored reports whether a ProviderType has come from a backup, and has not been served since. One that was made
// ahead of its plugin looks the same.
func wasRestored(record *v1alpha1.ProviderType) bool {
	if record == nil {
		return false
	}
	uid := inventoryOf(record).UID
	return record.Status.Kind == "" || uid != "" && uid != record.UID
}

// pluginsOf returns those that have had a part in a type.
func pluginsOf(record *v1alpha1.ProviderType) []v1alpha1.PluginRecord {
	if record.Status.Kind == "" && len(record.Status.Plugins) == 0 {
		return inventoryOf(record).Plugins
	}
	return record.Status.Plugins
}

// setBackup brings the annotation up to date with the status.
func setBackup(record *v1alpha1.ProviderType) {
	status := record.Status
	isRestricted := slices.ContainsFunc(status.Plugins, func(p v1alpha1.PluginRecord) bool { return p.Restricted })
	isNeeded := len(status.ChildKinds)+len(status.ConditionOwners) > 0 || isRestricted || record.Annotations[annotationInventory] != ""
	if !isNeeded || status.Kind == "" {
		return
	}
	backup := inventoryBackup{
		Format: backupFormat, UID: record.UID,
		Plugins: status.Plugins, Finalizers: status.Finalizers, ChildKinds: status.ChildKinds, ConditionOwners: status.ConditionOwners,
	}
	data, _ := json.Marshal(backup) // API types
	metav1.SetMetaDataAnnotation(&record.ObjectMeta, annotationInventory, string(data))
}
