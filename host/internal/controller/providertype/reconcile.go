package providertype

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// yieldTime is how long a shard lets another's version of a ProviderType's status stand.
const yieldTime = 30 * time.Second

// typeReconcile is one reconcile of one type.
type typeReconcile struct {
	options Options
	records *typed.ProviderTypes
	session *session.Session
	key     plugin.TypeKey
	plugins *pluginView
	// wake queues the type.
	wake func()

	// state is a copy, which is stored when the reconcile ends.
	state typeState
	// record is nil until the type has a ProviderType.
	record       *v1alpha1.ProviderType
	requeueAfter time.Duration
}

func (c *Controller) reconcile(ctx context.Context, sess *session.Session, key plugin.TypeKey) (loop.Result, error) {
	r := &typeReconcile{options: c.options, records: c.records, session: sess, key: key, state: c.begin(key), wake: func() { c.loop.Enqueue(key) }}
	// This comes first, so that a plugin which has loaded since is among those that serve.
	isAnyLoading := r.state.running == nil && c.isAnyLoading()
	r.plugins = &pluginView{serving: c.options.Catalog.All(), catalog: c.options.Catalog, objects: c.options.Plugins}
	r.state.involved = map[string]*health.Report{}
	r.state.starting, r.state.probing = false, false

	err := r.run(ctx, isAnyLoading)
	switch {
	case kube.IsRefusal(err) && ctx.Err() == nil:
		reason := string(cmp.Or(apierrors.ReasonForError(err), "Error"))
		for name := range r.state.involved {
			r.state.involved[name] = new(health.NotReady(reason, fmt.Sprintf("cannot serve %s: %v", key.GroupKind, err)))
		}
	case err != nil:
		r.state.awaited = nil // the plugins wait for the next try
	}
	result := loop.Result{RequeueAfter: r.requeueAfter, Forget: err == nil && r.state.running == nil && len(r.state.involved) == 0}
	if r.plugins.isUnsure {
		result.RequeueAfter = loadPoll
	}
	c.end(key, r.state, result.Forget && r.record == nil)
	return result, err
}

func (r *typeReconcile) run(ctx context.Context, isAnyLoading bool) error {
	planner := planner{
		key: r.key, plugins: r.plugins, records: r.records.All(), last: r.state.status,
		session:  r.session,
		scope:    r.options.Objects.Reconciler.Shard.Scope(),
		hasFleet: r.options.Objects.Reconciler.Fleet != nil,
		isServed: r.state.running != nil,
	}
	if err := r.findRecord(ctx, planner.records); err != nil {
		return err
	}
	provider, conflicts := planner.chooseProvider(r.record)
	r.state.involved = conflicts
	for name, serving := range r.plugins.serving {
		if serving.Extends(r.key) {
			r.state.involved[name] = nil
		}
	}
	serving := r.plugins.servingOf(provider)
	if serving != nil && serving.State == plugin.Loading {
		r.state.involved[provider] = nil
		r.state.starting = true
		r.stop()
		return nil
	}
	if entry, _ := serving.Entry(r.key, bindingOf(r.record) != nil); entry == nil {
		if err := r.idle(ctx, whyNoProvider(r.record, provider, serving)); err != nil {
			return err
		}
		return r.dropWebhooks(ctx, provider, serving)
	}

	r.state.involved[provider] = nil
	planned, err := planner.plan(ctx, r.record, provider)
	if planned.problem != nil && bindingOf(r.record) == nil {
		r.state.involved[provider] = planned.problem
	}
	if planned.problem != nil {
		return r.idle(ctx, *planned.problem)
	}
	if err != nil {
		return err
	}
	r.record = planned.record
	r.state.name = planned.name
	r.state.status.ChildKinds = planned.childKinds
	for _, extension := range planned.plan.Unavailable {
		r.state.involved[extension.Plugin] = nil
	}
	// After a restart, objects should not flap while an extension compiles. A restore loses the status, and then any
	// plugin may turn out to be one.
	if r.state.running == nil && (planned.isLoading || wasRestored(r.record) && isAnyLoading) {
		r.state.starting = true
		r.requeueAfter = loadPoll
		return nil
	}
	return r.serve(ctx, planned.plan)
}

func (r *typeReconcile) findRecord(ctx context.Context, all []*v1alpha1.ProviderType) error {
	chosen, others := chooseRecord(r.key, all, r.plugins.serving, resolverOf(ctx, r.session))
	r.record = chosen
	r.plugins.record = chosen
	for other, problem := range others {
		_, err := r.records.Edit(ctx, r.session, other, "status", func(other *v1alpha1.ProviderType) {
			problem.Set(&other.Status.Conditions, other.Generation)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// edit changes the type's ProviderType, or its subresource.
func (r *typeReconcile) edit(ctx context.Context, subresource string, change func(*v1alpha1.ProviderType)) error {
	stored, err := r.records.Edit(ctx, r.session, r.record, subresource, change)
	if err == nil {
		r.record = stored
	}
	return err
}

func whyNoProvider(record *v1alpha1.ProviderType, provider string, serving *plugin.Serving) health.Report {
	if record == nil {
		return health.Report{}
	}
	const format = "%s. Objects and their children are left alone; to drop the finalizer from those that hold it, run: stagehost release %s; " +
		"once they are gone, delete this ProviderType"
	return health.NotReady(pipeline.ReasonUnavailable, fmt.Sprintf(format, whyNotProvided(record, provider, serving), record.Name))
}

func (r *typeReconcile) stop() {
	running := r.state.running
	if running == nil {
		return
	}
	running.objects.Stop()
	r.state.status.ChildKinds = running.inventory.Entries()
	r.state.running = nil
	r.options.Log.Info("Type is no longer served", "type", running.inventory.name)
}

// idle stops serving the type, and says why.
func (r *typeReconcile) idle(ctx context.Context, why health.Report) error {
	r.stop()
	r.state.claimed = ""
	if r.record == nil {
		r.state.status = v1alpha1.ProviderTypeStatus{}
		return nil
	}
	if gone, err := r.endBinding(ctx); gone || err != nil {
		return err
	}
	status := r.record.Status
	plugins := r.plugins.records(status, nil)
	if why == r.state.idleReported && status.ObservedGeneration == r.record.Generation && slices.Equal(plugins, status.Plugins) {
		return nil
	}
	err := r.edit(ctx, "status", func(record *v1alpha1.ProviderType) {
		record.Status.ObservedGeneration = record.Generation
		record.Status.Plugins = plugins
		why.Set(&record.Status.Conditions, record.Generation)
	})
	if err == nil {
		r.state.idleReported = why
	}
	return err
}
