package plugin

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

const (
	// annotationRollout holds a [rolloutBackup]. A restore from a backup keeps annotations and drops the status, so this
	// repeats what the host could not work out again. It is read only when there is no status.
	annotationRollout = kube.ReservedPrefix + "rollout"
	backupFormat      = 1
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
func (c *Controller) backUpHistory(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, status v1alpha1.PluginStatus) (*v1alpha1.Plugin, error) {
	backup := backupOf(status)
	if len(backup) > maxRolloutBackup {
		backup = ""
		if !plugin.SameVersion(obj.Status.LastGood, status.LastGood) {
			c.options.Events.Warning(obj, "ConfigTooLarge", "the config does not fit in an annotation, so a restore with no status would lose the last good version")
		}
	}
	if backup == obj.Annotations[annotationRollout] {
		return obj, nil
	}
	stored, err := c.options.Plugins.Edit(ctx, sess, obj, "", func(edited *v1alpha1.Plugin) {
		if backup == "" {
			delete(edited.Annotations, annotationRollout)
		} else {
			metav1.SetMetaDataAnnotation(&edited.ObjectMeta, annotationRollout, backup)
		}
	})
	if kube.IsRefusal(err) {
		c.options.Log.Error(err, "Cannot annotate a Plugin; a restore would lose its last good version", "plugin", obj.Name)
		return obj, nil
	}
	return stored, err
}
