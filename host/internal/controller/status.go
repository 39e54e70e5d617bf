package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/kube"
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

func storedStatus(object *kube.Object) (status map[string]any) {
	_ = utiljson.Unmarshal([]byte(gjson.GetBytes(object.Body, "status").Raw), &status) // nil if there is none
	return status
}

// reportResult tells the object how its pass went: in its status, or else in an Event.
func (p *pass) reportResult(ctx context.Context, result *pipeline.Result) {
	p.reportIgnored(result.Ignored)
	if !p.overtaken {
		p.reportOutcome(result.Verdict)
	}
	if !p.assembly.ownsStatus {
		return
	}
	settled, err := p.writeStatus(ctx, func(stored map[string]any) map[string]any { return result.Final(stored, p.stamp) })
	result.Next.Backoff = result.Next.Backoff || !settled
	if refusal := err; kube.IsRefusal(refusal) {
		for _, fromPhases := range []bool{true, false} {
			_, err = p.writeStatus(ctx, func(stored map[string]any) map[string]any {
				return result.Rejected(stored, p.stamp, refusal.Error(), fromPhases)
			})
			if !kube.IsRefusal(err) {
				break
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		p.log.Error(err, "Cannot write status", "object", p.key)
		if !kube.IsTransient(err) {
			p.events.send(p.object().TypeMeta, p.object(), false, pipeline.ReasonRejected, "the host cannot write the status: "+err.Error())
		}
	}
}

func (p *pass) reportPaused(ctx context.Context) error {
	message := "annotation " + annotationPaused + " is set"
	verdict := pipeline.Verdict{Outcome: abi.OutcomeWait, Reason: pipeline.ConditionPaused, Message: message}
	p.reportOutcome(verdict)
	defer p.summarize(verdict, 0)
	if !p.assembly.ownsStatus {
		return nil
	}
	_, err := p.writeStatus(ctx, func(stored map[string]any) map[string]any { return pipeline.Paused(stored, p.stamp, message) })
	return err
}

// writeStatus is the one place that writes a reconciled object's status. It is settled once another try would
// change nothing.
func (p *pass) writeStatus(ctx context.Context, build func(stored map[string]any) map[string]any) (settled bool, err error) {
	const attempts = 5
	for object, attempt := p.object(), 1; ; attempt++ {
		stored := storedStatus(object)
		status := build(stored)
		p.assembly.status.prune(status, p.log)
		field := pipeline.Difference(stored, status)
		if field == "" {
			return true, nil
		}
		data, err := json.Marshal(status)
		if err != nil {
			return false, err
		}
		last, sent := &p.memory.lastWrite, sandbox.Digest(data)
		if last.sent != sent || last.storedAt != object.ResourceVersion {
			*last = statusWrite{sent: sent}
		} else if last.tries > 1 {
			return true, nil
		}

		written, err := p.session.UpdateStatus(ctx, p.ref(), object, data)
		switch {
		case err == nil:
			p.countChurn(field)
			last.storedAt, last.tries = written.ResourceVersion, last.tries+1
			return last.tries > 1 || pipeline.Difference(status, storedStatus(written)) == "", nil
		case apierrors.IsNotFound(err):
			return true, nil
		case !apierrors.IsConflict(err) || attempt == attempts:
			return false, err
		}
		if object, err = p.session.GetLive(ctx, p.ref()); object == nil || object.UID != p.object().UID || !p.options.Shard.has(object) {
			return err == nil, err
		}
	}
}

func (p *pass) countChurn(field string) {
	if p.memory.statusChurn.spend(time.Now()) {
		message := fmt.Sprintf("%s changes on every pass, so passes are slowed to one in %s; keep times and counters out of the status", field, churnInterval)
		p.log.Info("An object's status keeps changing", "object", p.key, "field", field)
		p.events.send(p.object().TypeMeta, p.object(), false, reasonChurn, message)
	}
}

// reportOutcome logs a new failure, and for a type with no status of the host's sends an Event for any new outcome.
func (p *pass) reportOutcome(verdict pipeline.Verdict) {
	current, last := string(verdict.Outcome)+" "+verdict.Reason, p.memory.lastOutcome
	if p.memory.lastOutcome = current; current == last {
		return
	}
	failed := verdict.Outcome == abi.OutcomeRetry || verdict.Outcome == abi.OutcomeStop
	if failed {
		p.log.Error(errors.New(verdict.Message), "Pass failed", "object", p.key, "reason", verdict.Reason)
	}
	// After a restart, an object that is as it should be has no news.
	quiet := last == "" && !p.fresh && !(len(p.session.Writes()) > 0) && verdict.Outcome == abi.OutcomeContinue
	if !p.assembly.ownsStatus && !quiet && verdict.Outcome != abi.OutcomeSkip {
		p.events.send(p.object().TypeMeta, p.object(), !failed, verdict.Reason, cmp.Or(verdict.Message, "all phases continued"))
	}
}

func (p *pass) reportIgnored(failures []pipeline.Verdict) {
	var current string
	for _, failure := range failures {
		current += failure.Phase.String() + " " + failure.Reason + "\n"
	}
	if current == p.memory.lastIgnored {
		return
	}
	p.memory.lastIgnored = current
	for _, failure := range failures {
		message := fmt.Sprintf("phase %s failed, and the pass went on without it: %s", failure.Phase, failure.Message)
		p.log.Error(errors.New(failure.Message), "Ignoring a failed phase", "object", p.key, "phase", failure.Phase.String())
		p.events.send(p.object().TypeMeta, p.object(), false, failure.Reason, message)
	}
}
