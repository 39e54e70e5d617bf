package controller

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
)

const (
	// bindingFinalizer keeps a binding until no object needs it to be deleted.
	bindingFinalizer = kube.ReservedPrefix + "binding"
	bindingPoll      = time.Second
)

func (r *typeReconcile) holdBinding(ctx context.Context) error {
	if r.binding() == nil || r.record.DeletionTimestamp != nil {
		return nil
	}
	held, err := r.records.edit(ctx, r.session, r.record, "", func(record *v1alpha1.ProviderType) {
		record.Finalizers = union(record.Finalizers, []string{bindingFinalizer})
	})
	if err == nil {
		r.record = held
	}
	return err
}

// endBinding lets a deleted binding go once no object holds the type's finalizer, and reports whether it has.
func (r *typeReconcile) endBinding(ctx context.Context) (gone bool, err error) {
	if r.binding() == nil || r.record.DeletionTimestamp == nil {
		return false, nil
	}
	holds := func(o *kube.Object) bool { return holdsAny(o, r.record.Status.Finalizers) }
	r.result.after = bindingPoll
	if r.server != nil {
		if cached, err := r.server.runners()[0].objects.Objects(ctx); err == nil && slices.ContainsFunc(cached, holds) {
			return false, nil
		}
	} else {
		r.result.after = 5 * bindingPoll // each look is a request
	}

	isHeld := func() (bool, error) {
		resource, err := r.session.Resolve(ctx, r.binding().APIVersion, r.binding().Kind)
		var live []*kube.Object
		if err == nil {
			live, err = r.client.Connection().As(kube.Host).List(ctx, kube.Collection{Resource: resource, MetadataOnly: true})
		}
		if apierrors.ReasonForError(err) == kube.ReasonNoKindMatch {
			err = nil
		}
		return err != nil || slices.ContainsFunc(live, holds), err
	}
	if r.server != nil && r.options.Shard.isSet() { // whose cache lacks the others' objects
		if held, err := isHeld(); held {
			r.result.after = 5 * bindingPoll
			return false, err
		}
	}
	// No pass may add a finalizer after the last look.
	r.stopRunner()
	if held, err := isHeld(); held {
		return false, err
	}
	_, err = r.records.edit(ctx, r.session, r.record, "", func(record *v1alpha1.ProviderType) {
		record.Finalizers = slices.DeleteFunc(record.Finalizers, func(f string) bool { return f == bindingFinalizer })
	})
	if err == nil {
		r.result.after, r.record, r.status = 0, nil, v1alpha1.ProviderTypeStatus{}
	}
	return err == nil, err
}

func holdsAny(object *kube.Object, finalizers []string) bool {
	return slices.ContainsFunc(object.Finalizers, func(f string) bool { return slices.Contains(finalizers, f) })
}
