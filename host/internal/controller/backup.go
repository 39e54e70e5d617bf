package controller

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// A restore from a backup keeps annotations, and drops the status. So these annotations repeat what the host could not
// work out again. They are read only when there is no status.
const (
	// annotationRollout holds a [rolloutBackup], on a Plugin.
	annotationRollout = kube.ReservedPrefix + "rollout"
	// annotationInventory holds an [inventoryBackup], on a ProviderType.
	annotationInventory = kube.ReservedPrefix + "inventory"
	backupFormat        = 1
	// maxRolloutBackup leaves room among a Plugin's 256 KiB of annotations for kubectl's copy of the spec.
	maxRolloutBackup = 96 << 10
)

// rolloutBackup says which version can be trusted, and which cannot.
type rolloutBackup struct {
	Format        int                `json:"format"`
	LastGood      *v1alpha1.Revision `json:"lastGood,omitempty"`
	RolledBack    *v1alpha1.Rollback `json:"rolledBack,omitempty"`
	UsedApprovals []string           `json:"usedApprovals,omitempty"`
}

// historyOf goes by the status, and by the annotation only if there is none.
func historyOf(obj *v1alpha1.Plugin, own v1alpha1.ShardStatus) catalog.History {
	history := catalog.HistoryOf(own)
	var backup rolloutBackup
	hasStatus := history.Serving != nil || history.LastGood != nil
	if hasStatus || json.Unmarshal([]byte(obj.Annotations[annotationRollout]), &backup) != nil || backup.Format != backupFormat {
		return history
	}
	return catalog.History{LastGood: backup.LastGood, RolledBack: backup.RolledBack, UsedApprovals: backup.UsedApprovals}
}

// backupOf returns the annotation for a status, or "" if there is nothing to keep.
func backupOf(status v1alpha1.PluginStatus) string {
	if status.LastGood == nil {
		return ""
	}
	backup := rolloutBackup{Format: backupFormat, LastGood: status.LastGood, RolledBack: status.RolledBack, UsedApprovals: status.UsedApprovals}
	data, _ := json.Marshal(backup) // API types
	return string(data)
}

// backUpHistory stores the annotation for a status that is about to be written.
func (p *plugins) backUpHistory(ctx context.Context, session *session.Session, obj *v1alpha1.Plugin, status v1alpha1.PluginStatus) (*v1alpha1.Plugin, error) {
	backup := backupOf(status)
	if len(backup) > maxRolloutBackup {
		backup = ""
		if !plugin.SameVersion(obj.Status.LastGood, status.LastGood) {
			p.events.send(obj.TypeMeta, obj, false, "ConfigTooLarge", "the config does not fit in an annotation, so a restore with no status would lose the last good version")
		}
	}
	if backup == obj.Annotations[annotationRollout] {
		return obj, nil
	}
	stored, err := p.records.edit(ctx, session, obj, "", func(edited *v1alpha1.Plugin) {
		if backup == "" {
			delete(edited.Annotations, annotationRollout)
		} else {
			metav1.SetMetaDataAnnotation(&edited.ObjectMeta, annotationRollout, backup)
		}
	})
	if kube.IsRefusal(err) {
		p.log.Error(err, "Cannot annotate a Plugin; a restore would lose its last good version", "plugin", obj.Name)
		return obj, nil
	}
	return stored, err
}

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

func (r *typeReconcile) backUpInventory(ctx context.Context) error {
	stored, err := r.records.edit(ctx, r.session, r.record, "", func(record *v1alpha1.ProviderType) {
		status := record.Status
		isRestricted := slices.ContainsFunc(status.Plugins, func(obj v1alpha1.PluginRecord) bool { return obj.Restricted })
		if len(status.ChildKinds) == 0 && !isRestricted && record.Annotations[annotationInventory] == "" || status.Kind == "" {
			return
		}
		backup := inventoryBackup{Format: backupFormat, UID: record.UID, Plugins: status.Plugins, Finalizers: status.Finalizers, ChildKinds: status.ChildKinds}
		data, _ := json.Marshal(backup) // API types
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, annotationInventory, string(data))
	})
	if kube.IsRefusal(err) {
		r.log.Error(err, "Cannot annotate a ProviderType; a restore would lose where its children are", "type", r.name)
		return nil
	}
	if err == nil {
		r.record = stored
	}
	return err
}
