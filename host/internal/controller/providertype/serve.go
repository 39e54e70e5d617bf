package providertype

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/controller/object"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// serve stores the plan, and only then lets passes use it.
func (r *typeReconcile) serve(ctx context.Context, next *plan.Plan) error {
	if gone, err := r.endBinding(ctx); gone || err != nil {
		return err
	}
	if hasReviews(next) {
		reach := r.options.Registrar.Reach()
		next.Unreachable, r.state.probing = reach.Err, !reach.IsKnown
	}
	if r.record == nil {
		created, err := r.records.Create(ctx, r.session, &v1alpha1.ProviderType{ObjectMeta: metav1.ObjectMeta{Name: r.state.name}})
		if err != nil {
			return err
		}
		r.record = created
	}
	if err := r.holdBinding(ctx); err != nil {
		return err
	}
	for name, refusal := range next.Refusals() {
		message := fmt.Sprintf("it does not extend %s, because its %v", r.state.name, refusal)
		r.state.involved[name] = new(health.NotReady(health.ReasonNotPlaced, message))
	}

	// The stored plan is what says that there is a webhook to delete, so one goes before that is stored and comes after.
	err := r.unregister(ctx, next)
	if err == nil {
		err = r.storePlan(ctx, next)
	}
	// A swap or a rollback that changes no member goes ahead through an outage.
	mayGoAhead := kube.IsOutage(err) && r.state.running != nil && slices.Equal(next.Members(), r.record.Status.Members)
	if err != nil && !mayGoAhead {
		return err
	}
	r.handOver(ctx, next)
	r.state.idleReported = health.Report{}
	if problem := r.state.running.objects.Problem(); problem != "" && next.IsImported() {
		r.state.involved[next.Provider] = new(health.NotReady(health.ReasonCannotWatch, problem))
	}
	if err != nil {
		return err
	}

	err = r.edit(ctx, "", setBackup)
	if kube.IsRefusal(err) {
		r.options.Log.Error(err, "Cannot annotate a ProviderType; a restore would lose where its children are", "type", r.state.name)
	} else if err != nil {
		return err
	}
	return r.register(ctx, next)
}

// handOver gives the plan to the controller of the objects. That outlives this reconcile, and ends with the loop's context.
func (r *typeReconcile) handOver(ctx context.Context, next *plan.Plan) {
	workers := cmp.Or(int(r.record.Spec.Workers), next.ImportedWorkers(), r.options.Workers)
	if now := r.state.running; now != nil && now.onlyReviews == next.OnlyReviews() && now.objects.CanTake(next) && now.workers == workers && now.inventory.name == r.state.name {
		now.inventory.learn(r.state.status.ChildKinds)
		now.objects.SetPlan(next)
		return
	}
	kinds := &inventory{name: r.state.name, records: r.records, plugins: r.options.Plugins, cache: r.options.Objects.Cache}
	kinds.learn(r.state.status.ChildKinds)
	r.stop()
	kinds.learn(r.state.status.ChildKinds) // those that the last passes have added
	served := object.Type{Name: r.state.name, Workers: workers, Inventory: kinds, Changed: r.wake}
	r.state.running = &running{objects: object.Start(ctx, r.options.Objects, served, next), workers: workers, inventory: kinds, onlyReviews: next.OnlyReviews()}
	r.options.Log.Info("Type is served", "type", r.state.name, "plugin", next.Provider, "workers", workers)
}

// healthOf is that of a type that is served. notServedIn is the problem of the controller of its objects.
func healthOf(record *v1alpha1.ProviderType, phases *pipeline.Pipeline, notServedIn string) health.Report {
	for _, stage := range pipeline.Stages {
		for _, step := range phases.Steps[stage] {
			if step.Unavailable != "" && !step.IgnoreFailure && !step.Disabled && step.LeftOut == "" {
				effect := "passes wait"
				if pipeline.IsReview(stage) {
					effect = "requests fail"
				}
				message := fmt.Sprintf("%s at %s phase %s, because %s", effect, stage, step.PhaseID, step.Unavailable)
				return health.NotReady(pipeline.ReasonUnavailable, message)
			}
		}
	}
	unknown := phases.Unknown(record.Spec.DisabledPhases)
	switch {
	case notServedIn != "":
		return health.NotReady(health.ReasonNotEverywhere, notServedIn)
	case len(unknown) > 0:
		const message = "the type is served, but spec.disabledPhases names what is not in status.pipeline: "
		return health.NotReady(health.ReasonUnknownPhase, message+strings.Join(unknown, ", "))
	case record.DeletionTimestamp != nil:
		return health.Ready(health.ReasonDeleting, "the type is served until no object holds its finalizer")
	}
	return health.Ready(health.ReasonServing, "")
}

func (r *typeReconcile) storePlan(ctx context.Context, next *plan.Plan) error {
	kinds := r.state.status.ChildKinds
	var notServedIn string
	if running := r.state.running; running != nil {
		kinds = running.inventory.Entries()
		notServedIn = running.objects.Problem()
	}
	before := r.record
	newest := next.Newest()
	ready := healthOf(before, newest.Pipeline, notServedIn)
	if ready.Reason == health.ReasonNotEverywhere && !next.InFleet {
		ready.Reason = health.ReasonCannotWatch
	}
	phases, members := newest.Phases(), next.Members()

	// Shards get a new version at different times, and must not undo each other's reports at full speed.
	claim := plugin.Fingerprint(before.UID, before.Generation, next.Resource, next.Provider, next.Finalizers, phases, members, ready)
	yields := r.options.Objects.Reconciler.Shard.IsSet() && claim == r.state.claimed && time.Since(r.state.claimedAt) < yieldTime
	if yields {
		r.requeueAfter = cmp.Or(r.requeueAfter, yieldTime)
	}
	r.plugins.record = before
	err := r.edit(ctx, "status", func(record *v1alpha1.ProviderType) {
		status := &record.Status
		if status.Kind == "" { // it has been cleared, or made again, while the type serves
			status.Plugins = r.state.status.Plugins
			status.ConditionOwners = lists.Union(r.state.status.ConditionOwners, inventoryOf(record).ConditionOwners...)
		}
		status.Plugins = r.plugins.records(*status, next.Serving)
		status.ChildKinds = lists.Union(status.ChildKinds, kinds...)
		if yields {
			return
		}
		status.ObservedGeneration = before.Generation
		status.APIVersion = next.Resource.APIVersion()
		status.Kind = r.key.Kind
		status.Plugin = next.Provider
		status.Provider = r.key.Provider
		status.Finalizers = next.Finalizers
		status.Pipeline = phases
		status.Members = members
		ready.Set(&status.Conditions, before.Generation)
	})
	if err != nil {
		return err
	}
	r.state.status = r.record.Status
	if !yields && r.record != before {
		r.state.claimed = claim
		r.state.claimedAt = time.Now()
	}
	return nil
}
