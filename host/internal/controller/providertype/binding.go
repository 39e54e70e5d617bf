package providertype

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
)

const (
	// bindingFinalizer keeps a binding until no object needs it to be deleted.
	bindingFinalizer = kube.ReservedPrefix + "binding"
	bindingPoll      = time.Second
)

func (r *typeReconcile) holdBinding(ctx context.Context) error {
	if bindingOf(r.record) == nil || r.record.DeletionTimestamp != nil {
		return nil
	}
	return r.edit(ctx, "", func(record *v1alpha1.ProviderType) {
		record.Finalizers = lists.Union(record.Finalizers, bindingFinalizer)
	})
}

// endBinding lets a deleted binding go once no object holds the type's finalizer, and reports whether it has.
func (r *typeReconcile) endBinding(ctx context.Context) (gone bool, err error) {
	if bindingOf(r.record) == nil || r.record.DeletionTimestamp == nil {
		return false, nil
	}
	r.requeueAfter = 5 * bindingPoll // each look is a request
	if running := r.state.running; running != nil {
		for _, objects := range running.objects.Clusters() {
			if cached, _ := objects.Objects(ctx); r.holdsFinalizer(cached) {
				r.requeueAfter = bindingPoll
				return false, nil
			}
		}
		if r.options.Objects.Reconciler.Shard.IsSet() { // whose cache lacks the others' objects
			if isNeeded, err := r.isBindingNeeded(ctx); isNeeded {
				return false, err
			}
		}
		r.requeueAfter = bindingPoll
	}
	// No pass may add a finalizer after the last look.
	r.stop()
	if isNeeded, err := r.isBindingNeeded(ctx); isNeeded {
		return false, err
	}
	if err := errors.Join(r.unregister(ctx, nil), r.withdrawConversion(ctx)); err != nil {
		return false, err
	}
	err = r.edit(ctx, "", func(record *v1alpha1.ProviderType) {
		record.Finalizers = slices.DeleteFunc(record.Finalizers, func(f string) bool { return f == bindingFinalizer })
	})
	if err != nil {
		return false, err
	}
	r.requeueAfter = 0
	r.record = nil
	r.state.status = v1alpha1.ProviderTypeStatus{}
	return true, nil
}

// isBindingNeeded asks the API server, and errs on the side of yes.
func (r *typeReconcile) isBindingNeeded(ctx context.Context) (bool, error) {
	resource, err := r.session.Resolve(ctx, r.record.Spec.Binding.APIVersion, r.record.Spec.Binding.Kind)
	if err != nil {
		if kube.IsNoKindMatch(err) {
			return false, nil
		}
		return true, err
	}
	live, err := r.session.Client().List(ctx, kube.Collection{Resource: resource, MetadataOnly: true})
	return err != nil || r.holdsFinalizer(live), err
}

func (r *typeReconcile) holdsFinalizer(objects []*kube.Object) bool {
	return slices.ContainsFunc(objects, func(o *kube.Object) bool { return o.HasAnyFinalizer(r.record.Status.Finalizers) })
}
