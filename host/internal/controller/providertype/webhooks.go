package providertype

import (
	"cmp"
	"context"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

func hasReviews(p *plan.Plan) bool {
	for _, serving := range p.Serving {
		if slices.ContainsFunc(serving.Versions(), func(v *plugin.Version) bool { return len(v.Reviews) > 0 }) {
			return true
		}
	}
	return false
}

// registers is false in all shards but one.
func (r *typeReconcile) registers(provider string) bool {
	obj := r.options.Plugins.Get(provider)
	return obj == nil || r.options.Objects.Reconciler.Shard.Registers(obj.Status)
}

func (r *typeReconcile) register(ctx context.Context, next *plan.Plan) error {
	if r.state.probing {
		r.requeueAfter = loadPoll // a new type's record may not be known yet when the answer comes
	}
	if !hasReviews(next) || r.state.probing {
		return nil
	}
	if r.options.Objects.Reconciler.Shard.IsSet() {
		r.requeueAfter = cmp.Or(r.requeueAfter, yieldTime) // the shard that registers may go
	}
	if !r.registers(next.Provider) {
		return nil
	}
	if err := r.offerConversion(ctx, next); err != nil {
		return err
	}
	var finalizers []string
	for _, record := range r.records.All() {
		if key, _ := keyOf(record); key.GroupKind == r.key.GroupKind {
			finalizers = lists.Union(finalizers, record.Status.Finalizers...)
		}
	}
	return r.options.Registrar.Register(ctx, r.session, r.state.name, next, finalizers)
}

// unregister deletes the webhooks that a plan has no use for, or with nil all.
func (r *typeReconcile) unregister(ctx context.Context, next *plan.Plan) error {
	if next != nil && !r.registers(next.Provider) {
		return nil
	}
	return r.options.Registrar.Unregister(ctx, r.session, r.record, next)
}

// dropWebhooks is for a type that its provider has left. While that only cannot run, requests must go on being refused.
func (r *typeReconcile) dropWebhooks(ctx context.Context, provider string, serving *plugin.Serving) error {
	if r.record == nil || serving != nil && (serving.State != plugin.Running || !r.registers(provider)) {
		return nil
	}
	if err := r.unregister(ctx, nil); err != nil {
		return err
	}
	if r.record.Spec.Binding != nil {
		return r.withdrawConversion(ctx)
	}
	converted := slices.ContainsFunc(r.record.Status.Pipeline, func(phase v1alpha1.PipelinePhase) bool { return phase.Stage == string(abi.StageConvert) })
	if !converted || serving != nil && plan.Converting(r.key.GroupKind, serving) != nil {
		return nil
	}
	resource, err := r.session.ResolveAnyVersion(ctx, r.record.Status.APIVersion, r.key.Kind)
	if kube.IsNoKindMatch(err) {
		return nil
	}
	install, name := installer.ForPlugin(r.session, provider), resource.GroupResource().String()
	if err == nil {
		err = install.Retreat(ctx, name, nil)
	}
	if err == nil {
		r.state.migration = cmp.Or(r.state.migration, &installer.Migration{})
		r.requeueAfter = install.Migrate(ctx, name, false, r.state.migration)
	}
	return err
}
