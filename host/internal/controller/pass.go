package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

const annotationPaused = kube.ReservedPrefix + "paused"

// pass is one reconcile of one object. It is the [pipeline.World] and the [childset.Inventory] of that object.
type pass struct {
	*runner
	session *session.Session
	plan    *plan
	key     types.NamespacedName
	memory  *memory
	// orphaned, fresh, hadChildren and observed are what the runner knew when the pass began.
	orphaned           *kube.Object
	fresh, hadChildren bool
	observed           map[string]rollout.Observation

	assembly  *assembly
	began     *kube.Object
	family    *childset.Set
	abroad    map[string]*abroad
	calls     hostcall.Pass // holds the object
	stamp     pipeline.Stamp
	started   time.Time
	instances map[string]*sandbox.Instance
	// faults holds an entry for each plugin that ran: its first fault, or nil.
	faults map[string]*sandbox.Fault
	// overtaken is set if the object changed in a way that the pass cannot go on from.
	overtaken bool
	// unseen says why a cluster or a kind could not be looked at to be pruned, if one could not.
	unseen string
	// leaving is set if the object gets the delete stage, and leftOut if a new selector would give it that.
	leaving, leftOut bool
	// triedOrphanWatch keeps that to one try in a pass.
	triedOrphanWatch bool
	// lastGoodDeletions makes the dry run behind [pass.LastGoodDeletes], once.
	lastGoodDeletions lastGoodDeletions
	// abandon ends the pass with nothing reported. unwatchStop is set once the host's stopping would do that.
	abandon     context.CancelFunc
	unwatchStop func() bool

	phases []v1alpha1.PhaseReport
	// tape is nil if the pass cannot be recorded, and player unless it is a replay.
	tape   *record.Tape
	player *record.Player

	// What follows is for the runner.
	report *v1alpha1.PassReport
	// held is set if more is to be done once a version is proven, or a plugin is loaded.
	held     bool
	released bool
	// putOff is set if the pass has not taken place, and another is on its way.
	putOff bool
}

func (p *pass) run(ctx context.Context) (outcome, error) {
	object, err := p.session.Metadata(ctx, kube.Ref{Resource: p.resource, Key: p.key, Scope: p.options.Shard.scope()})
	if err != nil {
		p.putOff = true
		return outcome{}, nil // the ProviderType reports it, and the watch's recovery wakes the object
	}
	if err := p.releaseIfGone(ctx, object); err != nil {
		return outcome{}, err
	}
	if object == nil {
		return outcome{forget: true}, nil
	}
	if p.assembly = p.plan.forObject(object.Labels); p.assembly == nil {
		return outcome{forget: true}, nil
	}
	p.memory.observe(object, p.assembly.id)
	selected, holds := p.assembly.selector.Matches(labels.Set(object.Labels)), holdsAny(object, p.plan.finalizers)
	switch {
	case object.DeletionTimestamp != nil && !holds, !selected && !p.wasServed(object):
		return outcome{forget: true}, nil
	case !selected && object.DeletionTimestamp == nil && p.mayBeSelectedAgain(object):
		p.held, p.leftOut = true, true
		p.open(object)
		return outcome{}, nil
	case object.DeletionTimestamp == nil && p.memory.wait(time.Now()) > 0:
		p.putOff = true
		return outcome{after: max(p.memory.wait(time.Now()), time.Millisecond)}, nil
	}
	p.memory.selected = p.memory.selected || selected

	whole, err := p.session.Get(ctx, p.ref())
	if err != nil || whole == nil {
		return outcome{}, err
	}
	if whole.ResourceVersion != object.ResourceVersion {
		p.putOff = true
		return outcome{after: time.Millisecond}, nil // what was decided above may no longer hold
	}
	p.open(whole)
	ctx, end := p.begin(ctx)
	defer end()
	if p.isPaused() {
		return outcome{}, p.reportPaused(ctx)
	}
	p.leaving = whole.DeletionTimestamp != nil || !selected
	return p.reconcile(ctx)
}

func (p *pass) isPaused() bool { return p.began.Annotations[annotationPaused] == "true" }

// wasServed reports whether an object outside the selector has been inside it. A previous finalizer is no sign of
// that: the controller that is being replaced may still serve the object.
func (p *pass) wasServed(object *kube.Object) bool {
	return p.memory.selected || p.hadChildren || slices.ContainsFunc(object.Finalizers, func(f string) bool {
		return f == p.assembly.finalizer || strings.HasPrefix(f, kube.ReservedPrefix) && slices.Contains(p.plan.finalizers, f)
	})
}

// begin gives the pass its span, and a context that it can abandon.
func (p *pass) begin(ctx context.Context) (_ context.Context, end func()) {
	ctx, span := p.tracer.Start(ctx, "pass "+p.name)
	if span.IsRecording() {
		span.SetAttributes(attribute.String("stagehost.type", p.name), attribute.String("stagehost.cluster", p.cluster),
			attribute.String("k8s.namespace.name", p.key.Namespace), attribute.String("stagehost.object", p.key.Name))
	}
	ctx, p.abandon = context.WithCancel(ctx)
	return ctx, func() {
		if p.report != nil {
			passCount.WithLabelValues(p.name, p.report.Verdict.Outcome).Inc()
			passTime.WithLabelValues(p.name).Observe(p.report.Took.Seconds())
			setVerdict(span, p.report.Verdict)
		}
		if span.End(); p.unwatchStop != nil {
			p.unwatchStop()
		}
		p.abandon()
	}
}

// setVerdict leaves out the message, which may hold what a plugin read.
func setVerdict(span trace.Span, verdict v1alpha1.Verdict) {
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("stagehost.outcome", verdict.Outcome), attribute.String("stagehost.reason", verdict.Reason))
	if outcome := abi.Outcome(verdict.Outcome); outcome == abi.OutcomeRetry || outcome == abi.OutcomeStop {
		span.SetStatus(codes.Error, verdict.Reason)
	}
}

func (p *pass) open(object *kube.Object) {
	p.family = childset.New(childset.Parent{Session: p.session, Resource: p.assembly.resource, Object: object, Provider: p.plan.key.Provider}, p, p)
	p.began, p.stamp = object, pipeline.Stamp{Generation: object.Generation, Now: time.Now()}
	p.abroad = map[string]*abroad{}
	p.started = p.stamp.Now
	if p.player != nil {
		p.stamp.Now = p.player.Began()
	}
	p.instances, p.faults = map[string]*sandbox.Instance{}, map[string]*sandbox.Fault{}
	p.calls = hostcall.Pass{
		Children: p.family, Fleet: p, Cluster: cmp.Or(p.cluster, p.player.Cluster()), Resource: p.assembly.resource, Object: object, Provider: p.plan.provider,
		GetOnly:    p.preview != nil,
		Superseded: func(author childset.Author) bool { return p.assembly.pipeline.Supersedes(phaseOf(author)) },
		Event: func(eventType, reason, message string) {
			sendEvent(p.events.plugins, object.TypeMeta, object, eventType, reason, message)
		},
	}
}

func phaseOf(author childset.Author) pipeline.PhaseID {
	return pipeline.PhaseID{Plugin: author.Plugin, Name: author.Phase}
}

func (p *pass) object() *kube.Object { return p.calls.Object }

func (p *pass) ref() kube.Ref {
	return kube.Ref{Resource: p.assembly.resource, Key: p.key, Scope: p.options.Shard.scope()}
}

func (p *pass) reconcile(ctx context.Context) (outcome, error) {
	defer p.reportNotices()
	if p.leaving {
		policy, err := p.deletionPolicy(ctx)
		switch {
		case err != nil:
			return outcome{}, err
		case policy == policyOrphan:
			return outcome{forget: true}, p.orphan(ctx)
		case policy == policyUnknown:
			return outcome{}, p.askForPolicy(ctx)
		}
	} else if err := p.holdForOrphans(ctx); err != nil {
		return outcome{}, err
	}
	if p.options.Recordings != nil || p.player != nil {
		p.tape = record.NewTape(p.began.Body)
	}
	result := runPipeline(ctx, p, p)
	if ctx.Err() != nil {
		return outcome{}, ctx.Err()
	}
	p.rememberApplied()
	if !result.Finished {
		p.reportResult(ctx, &result)
	}
	next := outcome{forget: true}
	if !result.Finished {
		next = outcome{after: p.delayAfter(result)}
	}
	p.summarize(result.Verdict, next.after)
	p.keepRecording(result)
	p.log.V(1).Info("Pass ended", "object", p.key, "outcome", result.Verdict.Outcome, "reason", result.Verdict.Reason, "took", p.report.Took.Duration)
	return next, nil
}

func (p *pass) delayAfter(result pipeline.Result) time.Duration {
	if p.unseen != "" && result.Next.After == nil { // a slow cluster sends no word when it recovers
		result.Next.After = new(pipeline.WaitDelay)
	}
	if p.overtaken || p.object().Generation != p.began.Generation {
		// The pass's own change to the spec is no reason to forgive its failures, or to run at full speed.
		p.memory.generation = p.object().Generation
		result.Next.After = new(time.Duration(0))
	}
	return p.memory.delay(result.Next)
}

func runPipeline(ctx context.Context, p *pass, world pipeline.World) pipeline.Result {
	defer func() {
		for _, instance := range p.instances {
			instance.Close()
		}
	}()
	if p.leaving {
		return p.assembly.pipeline.Delete(ctx, world)
	}
	return p.assembly.pipeline.Reconcile(ctx, world)
}

// verdictOn turns the failure of a step of the host's own into a verdict.
func (p *pass) verdictOn(err error, reason string) *pipeline.Verdict {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, childset.ErrParentChanged):
		p.overtaken = true
		return &pipeline.Verdict{Outcome: abi.OutcomeSkip}
	}
	return &pipeline.Verdict{Outcome: abi.OutcomeRetry, Reason: reason, Message: err.Error()}
}
