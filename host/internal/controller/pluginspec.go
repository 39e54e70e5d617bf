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
func (p *plugins) createPlugin(ctx context.Context, session *kube.Session, name string, offer catalog.Offer) (*v1alpha1.Plugin, error) {
	plugin := &v1alpha1.Plugin{ObjectMeta: metav1.ObjectMeta{Name: name}}
	var told string
	if last, wasDeleted := p.lastSpecs.Load(name); wasDeleted {
		deleted := last.(*v1alpha1.Plugin).DeepCopy()
		plugin.Labels, plugin.Annotations, plugin.Spec = deleted.Labels, deleted.Annotations, deleted.Spec
		if plugin.Spec.Source != nil { // the file takes the source's place, and is trusted no further
			plugin.Spec.Source, plugin.Spec.Verification, plugin.Spec.Grants = nil, nil, grant.Explicit(plugin.Spec.Grants)
		}
		told = "it has its earlier config and grants. To remove the plugin, remove the file first"
	} else if p.wasRestricted(name) {
		plugin.Spec.Grants = grant.Explicit(nil)
		if offer.File.Sidecar != nil {
			plugin.Annotations = map[string]string{annotationSpecFrom: offer.File.Sidecar.Name}
		} else {
			told = "its earlier spec narrowed its rights and is not known, so it is granted nothing. Set spec.grants and spec.config again"
		}
	}
	created, err := p.records.create(ctx, session, plugin)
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
	return catalog.Fingerprint(spec)
}

// syncSpec creates the Plugin object if need be, and gives it the spec of NAME.yaml. specErr is what is wrong with
// that file.
func (p *plugins) syncSpec(ctx context.Context, session *kube.Session, name string, plugin *v1alpha1.Plugin, offer catalog.Offer) (_ *v1alpha1.Plugin, specErr, err error) {
	if plugin == nil {
		if plugin, err = p.createPlugin(ctx, session, name, offer); err != nil {
			return nil, nil, err
		}
	}
	sidecar := offer.File.Sidecar
	if offer.Loading || offer.File.Name == "" || sidecar == nil && plugin.Annotations[annotationSpecFrom] == "" {
		return plugin, nil, nil
	}
	if sidecar != nil {
		if sidecar.Err != nil {
			return plugin, fmt.Errorf("%s %w: %w", sidecar.Name, errSidecar, sidecar.Err), nil
		}
		if named := sidecar.Plugin.Name; named != "" && named != name && !strings.EqualFold(named, offer.File.Stem()) && offer.Err == nil {
			return plugin, fmt.Errorf("%s %w: it is for Plugin %s, but the module calls itself %s; change metadata.name", sidecar.Name, errSidecar, named, name), nil
		}
	}

	// Shards get a new file at different times, and must not undo each other's.
	fromFile := plugin.Annotations[annotationSpecDigest] == specDigest(plugin.Spec) || plugin.Annotations[annotationSpecFrom] == "" && len(plugin.Status.Shards) > 1
	if last, hasSynced := p.synced.Load(name); p.options.Shard.isSet() && hasSynced && last == sidecar && fromFile {
		return plugin, nil, nil
	}
	edited, err := p.records.edit(ctx, session, plugin, "", func(plugin *v1alpha1.Plugin) {
		if sidecar == nil {
			plugin.Spec = v1alpha1.PluginSpec{}
			delete(plugin.Annotations, annotationSpecFrom)
			delete(plugin.Annotations, annotationSpecDigest)
			return
		}
		approved := cmp.Or(sidecar.Plugin.Spec.Rollout.Approved, plugin.Spec.Rollout.Approved)
		plugin.Spec = sidecar.Plugin.Spec
		plugin.Spec.Rollout.Approved = approved
		plugin.Labels = merged(plugin.Labels, sidecar.Plugin.Labels)
		metav1.SetMetaDataAnnotation(&plugin.ObjectMeta, annotationSpecFrom, sidecar.Name)
		metav1.SetMetaDataAnnotation(&plugin.ObjectMeta, annotationSpecDigest, specDigest(plugin.Spec))
	})
	switch {
	case err == nil:
		editedByHand := sidecar != nil && plugin.Annotations[annotationSpecFrom] != "" && !sameJSON(plugin.Spec, edited.Spec)
		// If it is the file that has changed, this is the first time that it is seen.
		if last, _ := p.synced.Swap(name, sidecar); editedByHand && last == sidecar {
			p.log.Info("Undid an edit of a Plugin, whose spec comes from a file", "plugin", name, "file", sidecar.Name)
			p.events.send(plugin.TypeMeta, plugin, false, "SpecOverridden", "an edit of the spec was undone, because the spec comes from "+sidecar.Name+"; edit that file")
		}
		return edited, nil, nil
	case sidecar != nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)):
		return plugin, fmt.Errorf("%s %w: %w", sidecar.Name, errSidecar, err), nil
	}
	return plugin, nil, err
}
