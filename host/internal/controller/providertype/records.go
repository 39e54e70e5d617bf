package providertype

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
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

// chooseRecord takes the oldest binding for a type, or else the ProviderType that the host keeps. It also returns the
// others that stand for the type.
func chooseRecord(key plugin.TypeKey, all []*v1alpha1.ProviderType) (chosen *v1alpha1.ProviderType, others []*v1alpha1.ProviderType) {
	records := slices.DeleteFunc(slices.Clone(all), func(record *v1alpha1.ProviderType) bool {
		its, known := keyOf(record)
		return !known || its != key
	})
	if len(records) == 0 {
		return nil, nil
	}
	rank := func(record *v1alpha1.ProviderType) int {
		switch {
		case slices.Contains(record.Finalizers, bindingFinalizer):
			return 0
		case record.Spec.Binding != nil:
			return 1
		}
		return 2
	}
	slices.SortFunc(records, func(a, b *v1alpha1.ProviderType) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return records[0], records[1:]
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
	UID        types.UID               `json:"uid"`
	Plugins    []v1alpha1.PluginRecord `json:"plugins,omitempty"`
	Finalizers []string                `json:"finalizers,omitempty"`
	ChildKinds []v1alpha1.ChildKind    `json:"childKinds,omitempty"`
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
	isNeeded := len(status.ChildKinds) > 0 || isRestricted || record.Annotations[annotationInventory] != ""
	if !isNeeded || status.Kind == "" {
		return
	}
	backup := inventoryBackup{Format: backupFormat, UID: record.UID, Plugins: status.Plugins, Finalizers: status.Finalizers, ChildKinds: status.ChildKinds}
	data, _ := json.Marshal(backup) // API types
	metav1.SetMetaDataAnnotation(&record.ObjectMeta, annotationInventory, string(data))
}
