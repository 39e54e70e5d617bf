package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/stagehost/stagehost/api/abi"
)

// WaitDelay is how long an object waits if nothing changes.
const WaitDelay = 30 * time.Second

// The reasons of verdicts that no phase chose.
const (
	ReasonReconciled    = "Reconciled"
	ReasonCrashed       = "PluginCrashed"
	ReasonTimeout       = "PluginTimeout"
	ReasonLimitExceeded = "PluginLimitExceeded"
	ReasonUnavailable   = "PluginUnavailable"
	ReasonHostPanicked  = "HostPanicked"
)

// World is what a pass acts on. Each method but RunPhase returns a nil verdict if all went well.
type World interface {
	// RunPhase gives the phase the object with status applied to it.
	RunPhase(ctx context.Context, step Step, status *Status, previous *abi.Previous) PhaseResult
	// Admit follows a passed preflight: it stores the finalizer if one is due, and what that stage has set on the object.
	Admit(ctx context.Context, labels, annotations map[string]string) *Verdict
	// Prune deletes the children that the pass did not apply, except those of the phases that keep picks.
	Prune(ctx context.Context, keep func(PhaseID) bool) *Verdict
	// Finish follows the delete phases: it deletes the children, and drops the finalizer once they are gone.
	Finish(ctx context.Context) *Verdict
}

// PhaseResult is how one phase went.
type PhaseResult struct {
	Output
	// Requeue is the soonest requeue that the phase asked for, or nil.
	Requeue     *time.Duration
	ApplyFailed bool
	// Discard undoes the phase's state changes. It may be nil.
	Discard func()
}

// Verdict is an outcome with its cause.
type Verdict struct {
	Outcome abi.Outcome
	// Phase is zero if the host itself gave the verdict.
	Phase   PhaseID
	Reason  string
	Message string
}

// Next says when the next pass is due if nothing changes: at the sooner of the two, or with neither never.
type Next struct {
	Backoff bool
	// After of zero means at once, rate-limited.
	After *time.Duration
}

func (n *Next) within(delay *time.Duration) {
	if delay != nil && (n.After == nil || *delay < *n.After) {
		n.After = delay
	}
}

// Result is how a pass went.
type Result struct {
	// Verdict is that of the first phase that did not continue.
	Verdict Verdict
	Status  *Status
	Next    Next
	// Skipped and Stopped are set if any phase ended so.
	Skipped, Stopped bool
	// Finished is set once deletion is complete.
	Finished bool
	// Ignored lists the failures that onFailure let pass.
	Ignored []Verdict
	// StaleConditions are types to take off the object, unless a phase has set them. The caller fills them in.
	StaleConditions []string
}

type pass struct {
	*Pipeline
	world World
	Result
	kept map[PhaseID]bool
	// labels and annotations are those that preflight has set.
	labels, annotations map[string]string
}

func (p *Pipeline) begin(world World) *pass {
	return &pass{
		Pipeline: p, world: world, kept: map[PhaseID]bool{},
		labels: map[string]string{}, annotations: map[string]string{},
		Result: Result{Verdict: Verdict{Outcome: abi.OutcomeContinue, Reason: ReasonReconciled}, Status: &Status{}},
	}
}

// Reconcile runs a pass for a live object.
func (p *Pipeline) Reconcile(ctx context.Context, world World) Result {
	r := p.begin(world)
	_ = r.stage(ctx, abi.StagePreflight) && r.host(world.Admit(ctx, r.labels, r.annotations)) &&
		r.stage(ctx, abi.StageNormal) && r.host(world.Prune(ctx, r.keeps))
	r.report(ctx)
	return r.Result
}

// Delete runs a pass for an object that is being deleted, or has left the type's selector.
func (p *Pipeline) Delete(ctx context.Context, world World) Result {
	r := p.begin(world)
	r.Finished = r.stage(ctx, abi.StageDelete) && r.host(world.Finish(ctx))
	if !r.Finished {
		r.report(ctx)
	}
	return r.Result
}

func (r *pass) report(ctx context.Context) {
	if !r.Skipped {
		r.stage(ctx, abi.StageStatus)
	}
}

func (r *pass) keeps(id PhaseID) bool {
	if id.Plugin == "" { // a child that has lost its labels may be any phase's
		return len(r.kept)+len(r.sidelined) > 0
	}
	return r.kept[id] || r.sidelined[id.Plugin]
}

func (r *pass) keep(step Step) {
	r.kept[step.PhaseID] = true
	for _, replaced := range step.Replaces {
		r.kept[replaced] = true
	}
}

// stage reports whether every phase continued.
func (r *pass) stage(ctx context.Context, stage abi.Stage) bool {
	var previous *abi.Previous
	if v := r.Verdict; stage == abi.StageStatus && v.Outcome == abi.OutcomeContinue {
		previous = &abi.Previous{Outcome: v.Outcome}
	} else if stage == abi.StageStatus {
		previous = &abi.Previous{Outcome: v.Outcome, Phase: v.Phase.Name, Reason: v.Reason, Message: v.Message}
	}
	for _, step := range r.Steps[stage] {
		switch {
		case step.Disabled, step.Unavailable != "" && step.IgnoreFailure:
			r.keep(step)
		case step.Unavailable != "":
			message := fmt.Sprintf("%s phase %s cannot run: %s", stage, step.PhaseID, step.Unavailable)
			r.end(Verdict{abi.OutcomeWait, step.PhaseID, ReasonUnavailable, message}, nil)
			return false
		case !r.phase(ctx, step, previous):
			return false
		}
	}
	return true
}

func (r *pass) phase(ctx context.Context, step Step, previous *abi.Previous) bool {
	result := r.world.RunPhase(ctx, step, r.Status, previous)
	failed := result.Outcome == abi.OutcomeRetry || result.Outcome == abi.OutcomeStop
	ignored := failed && step.IgnoreFailure
	r.Status.add(step.Plugin, result.Output, ignored)
	if result.ApplyFailed || ignored {
		r.keep(step)
	}
	if result.Outcome == abi.OutcomeContinue {
		maps.Copy(r.labels, result.labels)
		maps.Copy(r.annotations, result.annotations)
		r.Next.within(result.Requeue)
		return true
	}

	verdict := Verdict{result.Outcome, step.PhaseID, cmp.Or(result.Reason, defaultReasons[result.Outcome]),
		cmp.Or(result.Message, fmt.Sprintf("phase %s ended with %s", step.PhaseID, result.Outcome))}
	if !ignored {
		r.end(verdict, result.Requeue)
		return false
	}
	if result.Discard != nil {
		result.Discard()
	}
	r.Ignored = append(r.Ignored, verdict)
	r.schedule(verdict.Outcome, result.Requeue)
	return true
}

var defaultReasons = map[abi.Outcome]string{
	abi.OutcomeWait: "Waiting", abi.OutcomeRetry: "PhaseFailed", abi.OutcomeStop: "Stopped", abi.OutcomeSkip: "Skipped",
}

func (r *pass) host(verdict *Verdict) bool {
	if verdict != nil {
		r.end(*verdict, nil)
	}
	return verdict == nil
}

func (r *pass) end(verdict Verdict, requeue *time.Duration) {
	first := r.Verdict.Outcome == abi.OutcomeContinue
	if first {
		r.Verdict = verdict
	}
	r.Skipped = r.Skipped || verdict.Outcome == abi.OutcomeSkip
	r.Stopped = r.Stopped || verdict.Outcome == abi.OutcomeStop
	// A status phase that finds a failed object not ready does not make it poll.
	if first || verdict.Outcome != abi.OutcomeWait || requeue != nil {
		r.schedule(verdict.Outcome, requeue)
	}
}

func (r *pass) schedule(outcome abi.Outcome, requeue *time.Duration) {
	switch {
	case requeue != nil:
		r.Next.within(requeue)
	case outcome == abi.OutcomeWait:
		r.Next.within(new(WaitDelay))
	case outcome == abi.OutcomeRetry:
		r.Next.Backoff = true
	}
}
