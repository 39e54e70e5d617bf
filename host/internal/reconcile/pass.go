package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/invoke"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

const annotationPaused = kube.ReservedPrefix + "paused"

// pass is one run of the pipeline on one object. It is that object's [pipeline.World].
type pass struct {
	reconciler *Reconciler
	request    Request
	assembly   *plan.Assembly
	// began is the object as the pass found it.
	began     *kube.Object
	isLeaving bool
	started   time.Time
	// turn and isAlone are for an imported controller.
	turn    importedTurn
	isAlone bool

	parent   *parent
	children *childset.Set
	remote   *remoteChildren
	versions *versions
	invoker  *invoke.Invoker

	// The pipeline's calls set the rest.
	phases []v1alpha1.PhaseReport
	// faults holds an entry for each plugin that ran: its first fault, or nil.
	faults map[string]*sandbox.Fault
	// hasSatOut is set if the pipeline came to an imported controller that was not due.
	hasSatOut bool
	// isOvertaken is set if the object changed in a way that the pass cannot go on from.
	isOvertaken bool
	// unseen says why a cluster or a kind could not be looked at to be pruned, if one could not.
	unseen string
}

func newPass(r *Reconciler, request Request, assembly *plan.Assembly, object *kube.Object, isLeaving bool) *pass {
	p := &pass{
		reconciler: r, request: request, assembly: assembly,
		began: object, isLeaving: isLeaving, started: time.Now(),
		faults: map[string]*sandbox.Fault{},
	}
	resource := assembly.Kind.Resource
	calls := &hostcall.Pass{
		Type:       r.Type,
		Cluster:    cmp.Or(r.Cluster, request.Player.Cluster()),
		Resource:   resource,
		Object:     object,
		Provider:   request.Plan.Provider,
		GetOnly:    r.IsPreview,
		Superseded: func(author childset.Author) bool { return assembly.Pipeline.Supersedes(phaseOf(author)) },
		Event:      func(eventType, reason, message string) { r.Events.FromPlugin(object, eventType, reason, message) },

		OperatorEvent: r.Events.FromOperator,
	}
	p.parent = &parent{
		session:      request.Session,
		ref:          r.ref(resource, request.Key),
		calls:        calls,
		finalizer:    assembly.Finalizer,
		finalizers:   request.Plan.Finalizers,
		watchOrphans: !r.IsPreview,
		log:          r.Log,
	}
	p.versions = &versions{now: r.Plugins, plan: request.Plan, assembly: assembly, dryRun: p.dryRun}
	local := localInventory{stored: r.Inventory, parent: p.parent}
	owner := childset.Parent{Session: request.Session, Resource: resource, Object: object, Provider: request.Plan.Key.Provider}
	p.children = childset.New(owner, local, p.versions)
	p.children.Recall(request.State.settled)
	p.remote = &remoteChildren{fleet: r.Fleet, home: p.children, homeCluster: r.Cluster, inventory: local, stopping: r.Stopping}
	calls.Children = p.children
	calls.Fleet = p.remote

	p.invoker = &invoke.Invoker{
		Type:     r.Type,
		Provider: request.Plan.Key.Provider,
		Calls:    calls,
		Stamp:    pipeline.Stamp{Generation: object.Generation, Now: p.started},
		Player:   request.Player,
		Tracer:   r.Tracer,
		Log:      r.Log,
	}
	if request.Player != nil {
		p.invoker.Stamp.Now = request.Player.Began()
	}
	return p
}

func phaseOf(author childset.Author) pipeline.PhaseID {
	return pipeline.PhaseID{Plugin: author.Plugin, Name: author.Phase}
}

func isPaused(object *kube.Object) bool { return object.Annotations[annotationPaused] == "true" }

func (p *pass) isPaused() bool { return isPaused(p.began) }

// run gives the pass its span and its metrics, and a context that it can abandon.
func (p *pass) run(ctx context.Context) (Result, error) {
	r, key := p.reconciler, p.request.Key
	ctx, span := r.Tracer.Start(ctx, "pass "+r.Type)
	defer span.End()
	if span.IsRecording() {
		span.SetAttributes(
			attribute.String("stagehost.type", r.Type),
			attribute.String("stagehost.cluster", r.Cluster),
			attribute.String("k8s.namespace.name", key.Namespace),
			attribute.String("stagehost.object", key.Name),
		)
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	p.remote.abandon = abandon
	defer p.remote.close()

	result, err := p.reconcile(ctx)
	result.IsHeld = p.reportNotices()
	result.Children = p.children
	result.HeldBack = p.invoker.Calls.HeldBack
	if report := result.Report; report != nil {
		metrics.Passes.WithLabelValues(r.Type, report.Outcome).Inc()
		metrics.PassSeconds.WithLabelValues(r.Type).Observe(report.Took.Seconds())
		metrics.SetVerdict(span, report.Verdict)
	}
	return result, err
}

func (p *pass) reconcile(ctx context.Context) (Result, error) {
	if p.isPaused() {
		return p.reportPaused(ctx)
	}
	if p.isAlone {
		return p.runAlone(ctx)
	}
	if !p.isLeaving {
		if err := p.holdForOrphans(ctx); err != nil {
			return Result{}, err
		}
		return p.runStages(ctx)
	}
	policy, err := p.deletionPolicy(ctx)
	switch {
	case err != nil:
		return Result{}, err
	case policy == policyOrphan:
		return Result{Forget: true, Released: true}, p.orphan(ctx)
	case policy == policyUnknown:
		return p.askForPolicy(ctx), nil
	}
	return p.runStages(ctx)
}

// hold ends a pass that runs no phase. Nothing else would bring another if its status could not be written.
func (p *pass) hold(verdict pipeline.Verdict, settled bool) Result {
	delay := p.request.State.delay(pipeline.Next{Backoff: !settled})
	return Result{RequeueAfter: delay, Report: p.summarize(verdict, delay)}
}

func (p *pass) beginTape() {
	if p.reconciler.Recordings != nil || p.request.Player != nil {
		p.invoker.Tape = record.NewTape(p.began.Body)
	}
}

func (p *pass) runStages(ctx context.Context) (Result, error) {
	p.beginTape()
	ran := p.runPipeline(ctx, p)
	if ctx.Err() != nil {
		return Result{}, ctx.Err()
	}
	p.rememberApplied()
	p.request.State.settled = p.children.Settled()
	result := Result{Forget: ran.Finished, Tape: p.invoker.Tape}
	if !ran.Finished {
		settled := p.reportResult(ctx, &ran)
		ran.Next.Backoff = ran.Next.Backoff || !settled
		result.RequeueAfter = p.delayAfter(ran.Next)
	}
	result.Report = p.summarize(ran.Verdict, result.RequeueAfter)
	p.keepRecording(ran, result.Report.Verdict)
	p.logEnd(result.Report)
	return result, nil
}

func (p *pass) logEnd(report *v1alpha1.PassReport) {
	p.reconciler.Log.V(1).Info("Pass ended", "object", p.request.Key, "outcome", report.Outcome, "reason", report.Reason, "took", report.Took.Duration)
}

func (p *pass) runPipeline(ctx context.Context, world pipeline.World) pipeline.Result {
	defer p.invoker.Close()
	if p.isAlone {
		return p.assembly.Pipeline.Only(abi.StageNormal, importedPhase(p.request.Plan)).Reconcile(ctx, aloneWorld{dryWorld{world}})
	}
	if p.isLeaving {
		return p.assembly.Pipeline.Delete(ctx, world)
	}
	return p.assembly.Pipeline.Reconcile(ctx, world)
}

func (p *pass) delayAfter(next pipeline.Next) time.Duration {
	if p.unseen != "" && next.After == nil { // a slow cluster sends no word when it recovers
		next.After = new(pipeline.WaitDelay)
	}
	if generation := p.parent.object().Generation; p.isOvertaken || generation != p.began.Generation {
		// The pass's own change to the spec is no reason to forgive its failures, or to run at full speed.
		p.request.State.generation = generation
		next.After = new(time.Duration(0))
	}
	return p.request.State.delay(next)
}

// RunPhase is part of [pipeline.World].
func (p *pass) RunPhase(ctx context.Context, step pipeline.Step, status *pipeline.Status, previous *abi.Previous) pipeline.PhaseResult {
	request := invoke.Request{
		Step: step, Version: p.assembly.Versions[step.Plugin], Config: p.request.Plan.ConfigOf(p.assembly, step.Plugin),
		Status: status, Previous: previous,
	}
	if p.turn.queue != nil && step.PhaseID == importedPhase(p.request.Plan) {
		return p.runImported(ctx, request)
	}
	return p.invoke(ctx, request).Phase
}

func (p *pass) invoke(ctx context.Context, request invoke.Request) invoke.Result {
	step := request.Step
	result := p.invoker.Run(ctx, request)
	p.children.SetParent(p.parent.object())
	p.faults[step.Plugin] = cmp.Or(p.faults[step.Plugin], result.Fault)
	p.phases = append(p.phases, result.Report)
	return result
}

// Admit is part of [pipeline.World].
func (p *pass) Admit(ctx context.Context, labels, annotations map[string]string) *pipeline.Verdict {
	metadata := kube.Metadata{Labels: labels, Annotations: annotations}
	if p.versions.isDryRun {
		return p.verdictOn(p.parent.simulateMetadata(metadata), "MetadataFailed")
	}
	found, _ := p.children.Children(ctx) // Prune reports a kind that cannot be read
	object := p.parent.object()
	// Owner references would delete the children that are to be orphaned, and do not cover all others.
	needsFinalizer := p.assembly.Pipeline.HasDeletePhases() ||
		object.HasAnyFinalizer(p.request.Plan.Finalizers) ||
		mayWantOrphans(object) ||
		slices.ContainsFunc(found, childset.Child.NeedsFinalizer)
	if needsFinalizer {
		err := p.parent.addFinalizerWith(ctx, metadata)
		if err != nil && !metadata.IsEmpty() {
			return p.verdictOn(fmt.Errorf("storing labels, annotations and finalizer %s: %w", p.assembly.Finalizer, err), "MetadataFailed")
		}
		if err != nil {
			return p.verdictOn(fmt.Errorf("storing finalizer %s: %w", p.assembly.Finalizer, err), "FinalizerFailed")
		}
	}
	if err := p.parent.storeMetadata(ctx, metadata); err != nil {
		return p.verdictOn(fmt.Errorf("storing labels and annotations: %w", err), "MetadataFailed")
	}
	return p.verdictOn(p.children.Repair(ctx, found), "RepairFailed")
}

// Finish is part of [pipeline.World].
func (p *pass) Finish(ctx context.Context) *pipeline.Verdict {
	const named = 5
	remaining, err := p.children.DeleteAll(ctx)
	names, remoteErr := p.remote.deleteAll(ctx)
	if err := errors.Join(err, remoteErr); err != nil {
		return p.verdictOn(err, "DeleteFailed")
	}
	for _, child := range remaining {
		names = append(names, child.String())
	}
	if len(names) == 0 {
		return p.verdictOn(p.parent.removeFinalizer(ctx), "FinalizerFailed")
	}
	if len(names) > named {
		names = append(names[:named], "others")
	}
	message := "waiting for children to go: " + strings.Join(names, ", ")
	return &pipeline.Verdict{Outcome: abi.OutcomeWait, Reason: health.ReasonDeleting, Message: message}
}

// verdictOn turns the failure of a step of the host's own into a verdict.
func (p *pass) verdictOn(err error, reason string) *pipeline.Verdict {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, childset.ErrParentChanged):
		p.isOvertaken = true
		return &pipeline.Verdict{Outcome: abi.OutcomeSkip}
	}
	return &pipeline.Verdict{Outcome: abi.OutcomeRetry, Reason: reason, Message: err.Error()}
}
