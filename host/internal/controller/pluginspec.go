package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

const (
	// annotationSpecFrom names the file that a Plugin's spec is kept in step with.
	annotationSpecFrom = kube.ReservedPrefix + "spec-from"
	// annotationSpecDigest tells that spec from one that was edited by hand.
	annotationSpecDigest = kube.ReservedPrefix + "spec-digest"
)

var errSidecar = errors.New("cannot be used")

// isRestricted reports whether a spec gives fewer rights than a file in the plugin directory has by default.
func isRestricted(spec v1alpha1.PluginSpec) bool {
	return spec.Grants != nil || spec.Source != nil || spec.ServiceAccount.Name != ""
}

// createPlugin makes the Plugin of a file. If the file had one that was deleted, the new one has no wider rights.
func (p *plugins) createPlugin(ctx context.Context, session *session.Session, name string, offer catalog.Offer) (*v1alpha1.Plugin, error) {
	obj := &v1alpha1.Plugin{ObjectMeta: metav1.ObjectMeta{Name: name}}
	var told string
	if last, wasDeleted := p.lastSpecs.Load(name); wasDeleted {
		deleted := last.(*v1alpha1.Plugin).DeepCopy()
		obj.Labels, obj.Annotations, obj.Spec = deleted.Labels, deleted.Annotations, deleted.Spec
		if obj.Spec.Source != nil { // the file takes the source's place, and is trusted no further
			obj.Spec.Source, obj.Spec.Verification, obj.Spec.Grants = nil, nil, grant.Explicit(obj.Spec.Grants)
		}
		told = "it has its earlier config and grants. To remove the plugin, remove the file first"
	} else if p.wasRestricted(name) {
		obj.Spec.Grants = grant.Explicit(nil)
		if offer.File.Sidecar != nil {
			obj.Annotations = map[string]string{annotationSpecFrom: offer.File.Sidecar.Name}
		} else {
			told = "its earlier spec narrowed its rights and is not known, so it is granted nothing. Set spec.grants and spec.config again"
		}
	}
	created, err := p.records.create(ctx, session, obj)
	if err == nil && told != "" {
		message := fmt.Sprintf("the Plugin was deleted while %s still holds it, so it is made again: %s", offer.File.Name, told)
		p.log.Info("Made a deleted Plugin again", "plugin", name, "detail", message)
		p.events.send(created.TypeMeta, created, false, "PluginRecreated", message)
	}
	return created, err
}

// wasRestricted reports whether a type remembers a Plugin with narrowed rights, which went while no host was there to see.
func (p *plugins) wasRestricted(name string) bool {
	if _, removed := p.removed.Load(name); removed {
		return false
	}
	return slices.ContainsFunc(p.types.records.all(), func(record *v1alpha1.ProviderType) bool {
		return slices.Contains(pluginsOf(record), v1alpha1.PluginRecord{Name: name, Restricted: true})
	})
}

// specDigest leaves out the approval, which is not the file's to keep in step.
func specDigest(spec v1alpha1.PluginSpec) string {
	spec.Rollout.Approved = ""
	return plugin.Fingerprint(spec)
}

// syncSpec creates the Plugin object if need be, and gives it the spec of NAME.yaml. specErr is what is wrong with
// that file.
func (p *plugins) syncSpec(ctx context.Context, session *session.Session, name string, obj *v1alpha1.Plugin, offer catalog.Offer) (_ *v1alpha1.Plugin, specErr, err error) {
	if obj == nil {
		if obj, err = p.createPlugin(ctx, session, name, offer); err != nil {
			return nil, nil, err
		}
	}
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
	if last, hasSynced := p.synced.Load(name); p.options.Shard.isSet() && hasSynced && last == sidecar && fromFile {
		return obj, nil, nil
	}
	edited, err := p.records.edit(ctx, session, obj, "", func(obj *v1alpha1.Plugin) {
		if sidecar == nil {
			obj.Spec = v1alpha1.PluginSpec{}
			delete(obj.Annotations, annotationSpecFrom)
			delete(obj.Annotations, annotationSpecDigest)
			return
		}
		approved := cmp.Or(sidecar.Plugin.Spec.Rollout.Approved, obj.Spec.Rollout.Approved)
		obj.Spec = sidecar.Plugin.Spec
		obj.Spec.Rollout.Approved = approved
		obj.Labels = merged(obj.Labels, sidecar.Plugin.Labels)
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationSpecFrom, sidecar.Name)
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationSpecDigest, specDigest(obj.Spec))
	})
	switch {
	case err == nil:
		editedByHand := sidecar != nil && obj.Annotations[annotationSpecFrom] != "" && !sameJSON(obj.Spec, edited.Spec)
		// If it is the file that has changed, this is the first time that it is seen.
		if last, _ := p.synced.Swap(name, sidecar); editedByHand && last == sidecar {
			p.log.Info("Undid an edit of a Plugin, whose spec comes from a file", "plugin", name, "file", sidecar.Name)
			p.events.send(obj.TypeMeta, obj, false, "SpecOverridden", "an edit of the spec was undone, because the spec comes from "+sidecar.Name+"; edit that file")
		}
		return edited, nil, nil
	case sidecar != nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)):
		return obj, fmt.Errorf("%s %w: %w", sidecar.Name, errSidecar, err), nil
	}
	return obj, nil, err
}
