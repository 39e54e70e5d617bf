package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

const (
	// annotationSpecFrom names the file that a Plugin's spec is kept in step with.
	annotationSpecFrom = kube.ReservedPrefix + "spec-from"
	// annotationSpecDigest tells that spec from one that was edited by hand.
	annotationSpecDigest = kube.ReservedPrefix + "spec-digest"
)

var errSidecar = errors.New("cannot be used")

// createPlugin makes the Plugin of a file. If the file had one that was deleted, the new one has no wider rights.
func (c *Controller) createPlugin(ctx context.Context, sess *session.Session, name string, offer catalog.Offer) (*v1alpha1.Plugin, error) {
	obj := &v1alpha1.Plugin{ObjectMeta: metav1.ObjectMeta{Name: name}}
	var told string
	c.mu.Lock()
	deleted := c.deleted[name].DeepCopy()
	c.mu.Unlock()
	if deleted != nil {
		obj.Labels, obj.Annotations, obj.Spec = deleted.Labels, deleted.Annotations, deleted.Spec
		if obj.Spec.Source != nil { // the file takes the source's place, and is trusted no further
			obj.Spec.Source, obj.Spec.Verification, obj.Spec.Grants = nil, nil, grant.Explicit(obj.Spec.Grants)
		}
		told = "it has its earlier config and grants. To remove the plugin, remove the file first"
	} else if !c.options.Catalog.WasDeleted(name) && c.options.Types.WasRestricted(name) { // it went while no host was there to see
		obj.Spec.Grants = grant.Explicit(nil)
		if offer.File.Sidecar != nil {
			obj.Annotations = map[string]string{annotationSpecFrom: offer.File.Sidecar.Name}
		} else {
			told = "its earlier spec narrowed its rights and is not known, so it is granted nothing. Set spec.grants and spec.config again"
		}
	}
	created, err := c.options.Plugins.Create(ctx, sess, obj)
	if err == nil && told != "" {
		message := fmt.Sprintf("the Plugin was deleted while %s still holds it, so it is made again: %s", offer.File.Name, told)
		c.options.Log.Info("Made a deleted Plugin again", "plugin", name, "detail", message)
		c.options.Events.Warning(created, "PluginRecreated", message)
	}
	return created, err
}

// specDigest leaves out the approval, which is not the file's to keep in step.
func specDigest(spec v1alpha1.PluginSpec) string {
	spec.Rollout.Approved = ""
	return plugin.Fingerprint(spec)
}

// syncSpec gives a Plugin the spec of NAME.yaml, and returns it as it then is. specErr is what is wrong with that file.
func (c *Controller) syncSpec(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, offer catalog.Offer) (_ *v1alpha1.Plugin, specErr, err error) {
	name, state := obj.Name, c.stateOf(obj.Name)
	sidecar := offer.File.Sidecar
	if offer.Loading || offer.File.Name == "" || sidecar == nil && obj.Annotations[annotationSpecFrom] == "" {
		return obj, nil, nil
	}
	if sidecar != nil {
		if sidecar.Err != nil {
			return obj, fmt.Errorf("%s %w: %w", sidecar.Name, errSidecar, sidecar.Err), nil
		}
		if named := sidecar.Plugin.Name; named != "" && named != name && !strings.EqualFold(named, offer.File.Stem()) && offer.Err == nil {
			return obj, fmt.Errorf("%s %w: it is for Plugin %s, but the module calls itself %s; change metadata.name", sidecar.Name, errSidecar, named, name), nil
		}
	}

	// Shards get a new file at different times, and must not undo each other's.
	fromFile := obj.Annotations[annotationSpecDigest] == specDigest(obj.Spec) || obj.Annotations[annotationSpecFrom] == "" && len(obj.Status.Shards) > 1
	isSynced := state.hasSynced && state.synced == sidecar
	if c.options.Shard.IsSet() && isSynced && fromFile {
		return obj, nil, nil
	}
	edited, err := c.options.Plugins.Edit(ctx, sess, obj, "", func(obj *v1alpha1.Plugin) {
		if sidecar == nil {
			obj.Spec = v1alpha1.PluginSpec{}
			delete(obj.Annotations, annotationSpecFrom)
			delete(obj.Annotations, annotationSpecDigest)
			return
		}
		approved := cmp.Or(sidecar.Plugin.Spec.Rollout.Approved, obj.Spec.Rollout.Approved)
		obj.Spec = sidecar.Plugin.Spec
		obj.Spec.Rollout.Approved = approved
		obj.Labels = labels.Merge(obj.Labels, sidecar.Plugin.Labels)
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationSpecFrom, sidecar.Name)
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationSpecDigest, specDigest(obj.Spec))
	})
	switch {
	case err == nil:
		editedByHand := sidecar != nil && obj.Annotations[annotationSpecFrom] != "" && !typed.SameJSON(obj.Spec, edited.Spec)
		// If it is the file that has changed, this is the first time that it is seen.
		if editedByHand && isSynced {
			c.options.Log.Info("Undid an edit of a Plugin, whose spec comes from a file", "plugin", name, "file", sidecar.Name)
			c.options.Events.Warning(obj, "SpecOverridden", "an edit of the spec was undone, because the spec comes from "+sidecar.Name+"; edit that file")
		}
		state.synced = sidecar
		state.hasSynced = true
		return edited, nil, nil
	case sidecar != nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)):
		return obj, fmt.Errorf("%s %w: %w", sidecar.Name, errSidecar, err), nil
	}
	return obj, nil, err
}
