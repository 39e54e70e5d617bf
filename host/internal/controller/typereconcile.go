package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// typeReconcile is one reconcile of one type.
type typeReconcile struct {
	*providerTypes
	typeState
	session *session.Session
	key     plugin.TypeKey
	// record is nil until the type has a ProviderType.
	record  *v1alpha1.ProviderType
	serving map[string]*plugin.Serving
	// wasAnyLoading is from before serving was taken, so that a plugin which has loaded since is in that.
	wasAnyLoading bool
	result        outcome
}

func (t *providerTypes) reconcile(ctx context.Context, session *session.Session, key plugin.TypeKey) (outcome, error) {
	r := &typeReconcile{providerTypes: t, typeState: t.begin(key), session: session, key: key}
	r.wasAnyLoading = r.server == nil && t.isAnyLoading()
	r.serving = t.catalog.All()
	r.involved, r.starting = map[string]*health{}, false
	err := r.run(ctx)
	if err != nil && !kube.IsTransient(err) && ctx.Err() == nil {
		for pluginName := range r.involved {
			r.involved[pluginName] = &health{reason: string(cmp.Or(apierrors.ReasonForError(err), "Error")), message: fmt.Sprintf("cannot serve %s: %v", key.GroupKind, err)}
		}
	} else if err != nil {
		r.awaited = nil // the plugins wait for the next try
	}
	r.result.forget = err == nil && r.server == nil && len(r.involved) == 0
	t.end(key, r.typeState, r.result.forget && r.record == nil)
	return r.result, err
}

func (r *typeReconcile) run(ctx context.Context) error {
	if err := r.findRecord(ctx); err != nil {
		return err
	}
	provider := r.chooseProvider()
	for pluginName, serving := range r.serving {
		if r.extends(serving) {
			r.involved[pluginName] = nil
		}
	}
	serving := r.servingOf(provider)
	if serving != nil && serving.State == plugin.Loading {
		r.involved[provider] = nil
		r.starting = true
		r.stopRunner()
		return nil
	}

	entry, version := r.entryOf(serving)
	if entry == nil {
		return r.idle(ctx, provider, r.whyNoProvider(provider, serving), false)
	}
	r.involved[provider] = nil
	plan, problem, err := r.makePlan(ctx, provider, entry, version)
	if problem != nil {
		return r.idle(ctx, provider, *problem, true)
	}
	if err != nil || plan == nil {
		return err
	}
	return r.serve(ctx, plan)
}

func (r *typeReconcile) binding() *v1alpha1.Binding {
	if r.record == nil {
		return nil
	}
	return r.record.Spec.Binding
}

// findRecord takes the oldest binding for the type, or else the ProviderType that the host keeps.
func (r *typeReconcile) findRecord(ctx context.Context) error {
	records := slices.DeleteFunc(r.records.all(), func(record *v1alpha1.ProviderType) bool {
		key, known := keyOfRecord(record)
		return !known || key != r.key
	})
	slices.SortFunc(records, func(a, b *v1alpha1.ProviderType) int {
		rank := func(record *v1alpha1.ProviderType) int {
			switch {
			case slices.Contains(record.Finalizers, bindingFinalizer):
				return 0
			case record.Spec.Binding != nil:
				return 1
			}
			return 2
		}
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if len(records) == 0 {
		return nil
	}
	r.record = records[0]
	for _, other := range records[1:] {
		conflict := health{reason: reasonConflict, message: fmt.Sprintf("ProviderType %s already stands for this kind and provider", r.record.Name)}
		_, err := r.records.edit(ctx, r.session, other, "status", func(other *v1alpha1.ProviderType) { conflict.set(&other.Status.Conditions, other.Generation) })
		if err != nil {
			return err
		}
	}
	return nil
}

// servingOf is nil only for a plugin that is removed. One that has not been looked at yet is loading.
func (r *typeReconcile) servingOf(pluginName string) *plugin.Serving {
	if r.serving[pluginName] != nil || pluginName == "" || r.preview != nil {
		return r.serving[pluginName]
	}
	if r.plugins.records.get(pluginName) == nil {
		offer := r.catalog.Offer(pluginName, nil)
		if !offer.Loading && offer.Name() == "" || r.wasDeleted(pluginName) && offer.Name() == "" {
			return nil
		}
		r.result.after = trialPoll // if the file that is loading is another's, nothing else wakes the type
	}
	return &plugin.Serving{State: plugin.Loading}
}

func (r *typeReconcile) extends(serving *plugin.Serving) bool {
	return slices.ContainsFunc(serving.Versions(), func(v *plugin.Version) bool { return len(v.ExtensionsOf(r.key)) > 0 })
}

// entryOf returns the newest of a plugin's entries for the type.
func (r *typeReconcile) entryOf(serving *plugin.Serving) (*abi.Provides, *plugin.Version) {
	if serving != nil {
		for _, v := range serving.Versions() {
			if entry := v.Entry(r.key, r.binding() != nil); entry != nil {
				return entry, v
			}
		}
	}
	return nil, nil
}

// chooseProvider leaves the type with the plugin that has it, even while that one cannot run.
func (r *typeReconcile) chooseProvider() (provider string) {
	var offering []string
	for _, obj := range slices.Sorted(maps.Keys(r.serving)) {
		if slices.ContainsFunc(r.serving[obj].Versions(), func(v *plugin.Version) bool { return v.Entry(r.key, false) != nil }) {
			offering = append(offering, obj)
		}
	}
	provider = r.status.Plugin
	if r.record != nil {
		provider = r.record.Status.Plugin
	}
	incumbent := r.servingOf(provider)
	switch {
	case r.binding() != nil:
		provider = r.binding().Plugin
	case slices.Contains(offering, provider), incumbent != nil && incumbent.State != plugin.Running:
	case len(offering) > 0:
		provider = offering[0]
	}
	for _, obj := range offering {
		if obj != provider {
			message := fmt.Sprintf("plugin %s already provides %s; delete that Plugin, or give this plugin's provides entry a name", provider, r.key.GroupKind)
			r.involved[obj] = &health{reason: reasonConflict, message: message}
		}
	}
	return provider
}

func whyUnavailable(pluginName string, serving *plugin.Serving) string {
	switch {
	case serving == nil:
		return fmt.Sprintf("there is no plugin %s", pluginName)
	case serving.State == plugin.Loading:
		return fmt.Sprintf("plugin %s is still loading", pluginName)
	case serving.State == plugin.Absent:
		return fmt.Sprintf("the file of plugin %s is gone; put it back, or remove the plugin with: kubectl delete plugin %s", pluginName, pluginName)
	}
	return fmt.Sprintf("plugin %s does not load; see: kubectl describe plugin %s", pluginName, pluginName)
}

func (r *typeReconcile) whyNoProvider(provider string, serving *plugin.Serving) health {
	if r.record == nil {
		return health{}
	}
	why := whyUnavailable(provider, serving)
	if serving != nil && serving.State == plugin.Running {
		why = fmt.Sprintf("plugin %s no longer provides this type", provider)
		if r.binding() != nil {
			why = fmt.Sprintf("plugin %s has no kindless provides entry named %s", provider, r.key.Provider)
		}
	}
	return health{reason: pipeline.ReasonUnavailable, message: fmt.Sprintf(
		"%s. Objects and their children are left alone; to drop the finalizer from those that hold it, run: stagehost release %s; "+
			"once they are gone, delete this ProviderType", why, r.record.Name)}
}

func (r *typeReconcile) stopRunner() {
	if r.server != nil {
		r.server.stop()
		r.status.ChildKinds = r.service.ledger.kinds()
		r.server = nil
		r.log.Info("Type is no longer served", "type", r.name)
	}
}

// idle stops serving the type, and says why.
func (r *typeReconcile) idle(ctx context.Context, provider string, why health, blamePlugin bool) (err error) {
	r.stopRunner()
	if r.claimed = ""; blamePlugin && r.binding() == nil {
		r.involved[provider] = &why
	}
	if r.record == nil {
		r.status = v1alpha1.ProviderTypeStatus{}
		return nil
	}
	if gone, err := r.endBinding(ctx); gone || err != nil {
		return err
	}
	plugins := r.pluginRecords(r.record.Status, nil)
	if why == r.idleReported && r.record.Status.ObservedGeneration == r.record.Generation && slices.Equal(plugins, r.record.Status.Plugins) {
		return nil
	}
	r.record, err = r.records.edit(ctx, r.session, r.record, "status", func(record *v1alpha1.ProviderType) {
		record.Status.ObservedGeneration = record.Generation
		record.Status.Plugins = plugins
		why.set(&record.Status.Conditions, record.Generation)
	})
	if err == nil {
		r.idleReported = why
	}
	return err
}

// serve stores the plan, and only then lets passes use it.
func (r *typeReconcile) serve(ctx context.Context, plan *plan) error {
	if gone, err := r.endBinding(ctx); gone || err != nil {
		return err
	}
	if r.record == nil {
		var err error
		if r.record, err = r.records.create(ctx, r.session, &v1alpha1.ProviderType{ObjectMeta: metav1.ObjectMeta{Name: r.name}}); err != nil {
			return err
		}
	}
	if err := r.holdBinding(ctx); err != nil {
		return err
	}

	newest := plan.newest()
	for pluginName, refusal := range plan.refusals() {
		r.involved[pluginName] = &health{reason: reasonNotPlaced, message: fmt.Sprintf("it does not extend %s, because its %v", r.name, refusal)}
	}
	now := r.healthOfPlan(newest)
	members := plan.members()
	err := r.storePlan(ctx, plan, members, now)
	// A swap or a rollback that changes no member goes ahead through an outage.
	mayGoAhead := kube.IsOutage(err) && slices.Equal(members, r.record.Status.Members) && r.server != nil
	if err != nil && !mayGoAhead {
		return err
	}

	workers := cmp.Or(int(r.record.Spec.Workers), r.options.Workers)
	local, isLocal := r.server.(*runner)
	if isLocal == plan.inFleet || isLocal && local.resource != plan.resource || r.service.workers != workers || r.service.name != r.name {
		r.stopRunner()
	}
	if r.server == nil {
		r.start(ctx, plan, workers)
	} else {
		r.service.ledger.learn(r.status.ChildKinds)
		r.server.setPlan(plan)
	}
	r.idleReported = health{}
	if err != nil {
		return err
	}
	return r.backUpInventory(ctx)
}

// start makes a server, which outlives this reconcile, and ends with the loop's context.
func (r *typeReconcile) start(ctx context.Context, plan *plan, workers int) {
	r.service = service{name: r.name, workers: workers, ledger: &ledger{records: &r.records, name: r.name}}
	if r.service.ledger.learn(r.status.ChildKinds); plan.inFleet {
		r.server = startSpread(ctx, r.Controller, r.service, plan)
	} else {
		r.server = startRunner(ctx, r.Controller, r.service, site{client: r.client, events: r.events}, plan)
	}
	r.log.Info("Type is served", "type", r.name, "plugin", plan.provider, "workers", workers)
}

func (r *typeReconcile) healthOfPlan(newest *assembly) health {
	for _, stage := range pipeline.Stages {
		for _, step := range newest.pipeline.Steps[stage] {
			if step.Unavailable != "" && !step.IgnoreFailure && !step.Disabled {
				return health{reason: pipeline.ReasonUnavailable, message: fmt.Sprintf("passes wait at %s phase %s, because %s", stage, step.PhaseID, step.Unavailable)}
			}
		}
	}
	if fleet, isSpread := r.server.(*spread); isSpread && fleet.problem() != "" {
		return health{reason: reasonNotEverywhere, message: fleet.problem()}
	}
	if unknown := newest.pipeline.Unknown(r.record.Spec.DisabledPhases); len(unknown) > 0 {
		return health{reason: reasonUnknownPhase, message: "the type is served, but spec.disabledPhases names what is not in status.pipeline: " + strings.Join(unknown, ", ")}
	}
	if r.record.DeletionTimestamp != nil {
		return health{true, reasonDeleting, "the type is served until no object holds its finalizer"}
	}
	return health{true, reasonServing, ""}
}

func (r *typeReconcile) storePlan(ctx context.Context, plan *plan, members []v1alpha1.Member, now health) error {
	kinds := r.status.ChildKinds
	if r.server != nil {
		kinds = r.service.ledger.kinds()
	}
	before, generation, phases := r.record, r.record.Generation, describePipeline(plan.newest().pipeline)
	// Shards get a new version at different times, and must not undo each other's reports at full speed.
	claim := plugin.Fingerprint(r.record.UID, generation, plan.resource, plan.provider, plan.finalizers, phases, members, now.reason, now.message)
	yields := r.options.Shard.isSet() && claim == r.claimed && time.Since(r.claimedAt) < yieldTime
	stored, err := r.records.edit(ctx, r.session, r.record, "status", func(record *v1alpha1.ProviderType) {
		status := &record.Status
		if status.Kind == "" { // it has been cleared, or made again, while the type serves
			status.Plugins = r.status.Plugins
		}
		status.Plugins = r.pluginRecords(*status, plan)
		if status.ChildKinds = union(status.ChildKinds, kinds); yields {
			return
		}
		status.ObservedGeneration, status.APIVersion, status.Kind = generation, plan.resource.APIVersion(), r.key.Kind
		status.Plugin, status.Provider, status.Finalizers = plan.provider, r.key.Provider, plan.finalizers
		status.Pipeline, status.Members = phases, members
		now.set(&status.Conditions, generation)
	})
	if err == nil {
		r.record, r.status = stored, stored.Status
	}
	if yields {
		r.result.after = cmp.Or(r.result.after, yieldTime)
	} else if err == nil && stored != before {
		r.claimed, r.claimedAt = claim, time.Now()
	}
	return err
}

// union keeps the order of a, then of b.
func union[T comparable](a, b []T) []T {
	all := slices.Clone(a)
	for _, item := range b {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

func describePipeline(p *pipeline.Pipeline) (phases []v1alpha1.PipelinePhase) {
	for _, stage := range pipeline.Stages {
		for _, step := range p.Steps[stage] {
			phase := v1alpha1.PipelinePhase{Stage: string(stage), Plugin: step.Plugin, Name: step.Name, Disabled: step.Disabled, Unavailable: step.Unavailable != ""}
			if len(step.Replaces) > 0 {
				phase.Replaces = step.Replaces[0].String()
			}
			phases = append(phases, phase)
		}
	}
	return phases
}
