package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

const reasonChurn = "StatusChurn"

// statusWrite remembers a status that the API server stored otherwise than it was sent, so that it is not sent
// for ever. It takes two tries, because a CRD's new schema reaches the API server's handler a moment late.
type statusWrite struct {
	sent, storedAt string
	tries          int
}

// reportResult tells the object how its pass went: in its status, or else in an Event. It is settled once another try
// would change nothing.
func (p *pass) reportResult(ctx context.Context, result *pipeline.Result) (settled bool) {
	p.reportIgnored(result.Ignored)
	if !p.isOvertaken {
		p.reportOutcome(result.Verdict)
	}
	if !p.assembly.OwnsStatus {
		return true
	}
	state := p.request.State
	stale := p.staleConditions(ctx, result.Status)
	result.StaleConditions = sets.List(stale.Difference(state.removedConditions))
	stamp := p.invoker.Stamp
	settled, refusal := p.writeStatus(ctx, func(stored map[string]any) map[string]any { return result.Final(stored, stamp) })
	if settled && refusal == nil {
		state.removedConditions = stale
	}
	err := refusal
	for _, fromPhases := range []bool{true, false} {
		if !kube.IsRefusal(err) {
			break
		}
		_, err = p.writeStatus(ctx, func(stored map[string]any) map[string]any {
			return result.Rejected(stored, stamp, refusal.Error(), fromPhases)
		})
	}
	if err != nil && ctx.Err() == nil {
		p.reconciler.Log.Error(err, "Cannot write status", "object", p.request.Key)
	}
	if kube.IsRefusal(err) {
		p.reconciler.Events.Warning(p.parent.object(), pipeline.ReasonRejected, "the host cannot write the status: "+err.Error())
	}
	return settled
}

func (p *pass) reportPaused(ctx context.Context) (Result, error) {
	message := "annotation " + annotationPaused + " is set"
	verdict := pipeline.Verdict{Outcome: abi.OutcomeWait, Reason: pipeline.ConditionPaused, Message: message}
	p.reportOutcome(verdict)
	if !p.assembly.OwnsStatus {
		return p.hold(verdict, true), nil
	}
	settled, err := p.writeStatus(ctx, func(stored map[string]any) map[string]any { return pipeline.Paused(stored, p.invoker.Stamp, message) })
	return p.hold(verdict, settled), err
}

// writeStatus is the one place that writes a reconciled object's status.
func (p *pass) writeStatus(ctx context.Context, build func(stored map[string]any) map[string]any) (settled bool, err error) {
	known := p.parent.object()
	err = p.request.Session.RetryOnConflict(ctx, p.parent.ref, known, func(object *kube.Object) (err error) {
		if object == nil || object.UID != known.UID || object != known && !p.reconciler.Shard.Has(object) {
			settled = true
			return nil
		}
		settled, err = p.writeStatusOf(ctx, object, build)
		return err
	})
	return settled, err
}

func (p *pass) writeStatusOf(ctx context.Context, object *kube.Object, build func(stored map[string]any) map[string]any) (settled bool, _ error) {
	stored := object.Status()
	status := build(stored)
	if dropped := p.assembly.Kind.Status.Prune(status); len(dropped) > 0 {
		p.reconciler.Log.Info("The CRD's status has no place for some fields, so they are not stored; add them to its schema", "fields", dropped)
	}
	field := pipeline.Difference(stored, status)
	if field == "" {
		return true, nil
	}
	data, err := json.Marshal(status)
	if err != nil {
		return false, err
	}
	last := &p.request.State.lastWrite
	if sent := sandbox.Digest(data); last.sent != sent || last.storedAt != object.ResourceVersion {
		*last = statusWrite{sent: sent}
	}
	if last.tries > 1 {
		return true, nil
	}

	written, err := p.request.Session.UpdateStatus(ctx, p.parent.ref, object, data)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	p.countChurn(field)
	last.storedAt = written.ResourceVersion
	last.tries++
	return last.tries > 1 || pipeline.Difference(status, written.Status()) == "", nil
}

func (p *pass) countChurn(field string) {
	ranDry := p.request.State.statusChurn.spend(time.Now())
	if ranDry {
		const format = "%s changes on every pass, so passes are slowed to one in %s; keep times and counters out of the status"
		p.reconciler.Log.Info("An object's status keeps changing", "object", p.request.Key, "field", field)
		p.reconciler.Events.Warning(p.parent.object(), reasonChurn, fmt.Sprintf(format, field, churnInterval))
	}
}

// reportOutcome logs a new failure, and for a type with no status of the host's sends an Event for a new outcome.
func (p *pass) reportOutcome(verdict pipeline.Verdict) {
	// An imported controller logs its own errors, and sends its own Events.
	if p.turn.queue != nil && verdict.Reason == wire.ReasonFailed {
		verdict = pipeline.Verdict{Outcome: abi.OutcomeContinue, Reason: pipeline.ReasonReconciled}
	}
	last := p.request.State.lastOutcome
	current := string(verdict.Outcome) + " " + verdict.Reason
	if current == last {
		return
	}
	p.request.State.lastOutcome = current
	failed := verdict.Outcome == abi.OutcomeRetry || verdict.Outcome == abi.OutcomeStop
	if failed {
		p.reconciler.Log.Error(errors.New(verdict.Message), "Pass failed", "object", p.request.Key, "reason", verdict.Reason)
	}
	// The object is someone else's, so that all is well is news only after the host has said otherwise.
	quiet := verdict.Outcome == abi.OutcomeContinue && (last == "" || strings.HasPrefix(last, string(abi.OutcomeSkip)))
	message := cmp.Or(verdict.Message, "all phases continued")
	switch {
	case p.assembly.OwnsStatus, quiet, verdict.Outcome == abi.OutcomeSkip:
	case failed:
		p.reconciler.Events.Warning(p.parent.object(), verdict.Reason, message)
	default:
		p.reconciler.Events.Normal(p.parent.object(), verdict.Reason, message)
	}
}

func (p *pass) reportIgnored(failures []pipeline.Verdict) {
	var current string
	for _, failure := range failures {
		current += failure.Phase.String() + " " + failure.Reason + "\n"
	}
	if current == p.request.State.lastIgnored {
		return
	}
	p.request.State.lastIgnored = current
	for _, failure := range failures {
		message := fmt.Sprintf("phase %s failed, and the pass went on without it: %s", failure.Phase, failure.Message)
		p.reconciler.Log.Error(errors.New(failure.Message), "Ignoring a failed phase", "object", p.request.Key, "phase", failure.Phase.String())
		p.reconciler.Events.Warning(p.parent.object(), failure.Reason, message)
	}
}
