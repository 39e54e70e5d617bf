package reconcile

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/lists"
)

// parent keeps the host's finalizer and annotations on the reconciled object.
type parent struct {
	session *session.Session
	ref     kube.Ref
	// calls holds the object as the pass last knew it.
	calls *hostcall.Pass
	// finalizer is the one to add, and finalizers are all that count as it.
	finalizer  string
	finalizers []string
	// watchOrphans is set until the pass has had its one try at the watch for --cascade=orphan.
	watchOrphans bool
	log          logr.Logger
}

func (p *parent) object() *kube.Object { return p.calls.Object }

// addFinalizer stores the finalizer, in place of any that count as it, and with it the watch for --cascade=orphan.
func (p *parent) addFinalizer(ctx context.Context) error {
	return p.addFinalizerWith(ctx, kube.Metadata{})
}

// addFinalizerWith sends metadata along, if there is anything else to send.
func (p *parent) addFinalizerWith(ctx context.Context, metadata kube.Metadata) error {
	if p.calls.DryRun || p.object().DeletionTimestamp != nil {
		return nil
	}
	watchOrphans := p.watchOrphans
	p.watchOrphans = false
	var hasFinalizer bool
	err := p.edit(ctx, func(object *kube.Object) *kube.Patch {
		isPrevious := func(f string) bool { return f != p.finalizer && slices.Contains(p.finalizers, f) }
		finalizers := lists.Union(slices.DeleteFunc(slices.Clone(object.Finalizers), isPrevious), p.finalizer)
		hasFinalizer = slices.Equal(finalizers, object.Finalizers)
		if hasFinalizer && (!watchOrphans || object.Managers.OrphanWatch == kube.Watching) {
			return nil
		}
		return new(kube.HoldPatch(object, finalizers, watchOrphans, metadata))
	})
	if hasFinalizer && kube.IsRefusal(err) { // such as by a webhook. The object is served all the same
		p.log.V(1).Info("Cannot watch an object for --cascade=orphan", "object", p.ref.Key, "cause", err.Error())
		return nil
	}
	return err
}

// storeMetadata sends whatever has not gone along with the finalizer.
func (p *parent) storeMetadata(ctx context.Context, metadata kube.Metadata) error {
	if metadata.IsEmpty() {
		return nil
	}
	return p.edit(ctx, func(object *kube.Object) *kube.Patch { return kube.MetadataPatch(object, metadata) })
}

// simulateMetadata sends nothing. A dry run has the object as it was before the real pass, so its patch would conflict.
func (p *parent) simulateMetadata(metadata kube.Metadata) error {
	patch := kube.MetadataPatch(p.object(), metadata)
	if patch == nil {
		return nil
	}
	body, err := patch.ApplyTo(p.object().Body)
	if err != nil {
		return err
	}
	patched, err := kube.ParseObject(p.ref.Resource, body)
	if err != nil {
		return err
	}
	p.setObject(patched)
	return nil
}

func (p *parent) setObject(object *kube.Object) {
	p.calls.Object = object
	p.calls.Children.SetParent(object)
}

func (p *parent) removeFinalizer(ctx context.Context) error {
	err := p.edit(ctx, func(object *kube.Object) *kube.Patch {
		if !object.HasAnyFinalizer(p.finalizers) {
			return nil
		}
		return new(kube.FinalizersPatch(object, object.FinalizersWithout(p.finalizers)))
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// words reads an annotation that holds a list.
func (p *parent) words(annotation string) []string {
	return strings.Fields(p.object().Annotations[annotation])
}

func (p *parent) editWords(ctx context.Context, annotation string, edit func([]string) []string) error {
	return p.edit(ctx, func(object *kube.Object) *kube.Patch {
		before := strings.Fields(object.Annotations[annotation])
		words := edit(slices.Clone(before))
		if slices.Equal(words, before) {
			return nil
		}
		var value *string
		if len(words) > 0 {
			value = new(strings.Join(words, " "))
		}
		data, _ := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {annotation: value}}}) // strings
		return &kube.Patch{Type: types.MergePatchType, Data: data, IfVersion: object.ResourceVersion}
	})
}

// edit sends the patch for the object, and after a conflict that for the newer object. A nil patch changes nothing.
func (p *parent) edit(ctx context.Context, patchFor func(*kube.Object) *kube.Patch) error {
	return p.session.RetryOnConflict(ctx, p.ref, p.object(), func(object *kube.Object) error {
		if !kube.SameIntent(p.object(), object) { // later phases must not see a spec that preflight has not
			return childset.ErrParentChanged
		}
		patch := patchFor(object)
		if patch == nil {
			return nil
		}
		patched, err := p.session.Patch(ctx, p.ref, *patch)
		if err != nil {
			return err
		}
		p.setObject(patched)
		return nil
	})
}
