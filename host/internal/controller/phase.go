package controller

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/internal/memo"
)

// hostCallTime is how long a phase may spend in host calls, besides its time limit and one HTTP request.
const hostCallTime = time.Minute

var faultReasons = map[sandbox.FaultKind]string{
	sandbox.Crashed: pipeline.ReasonCrashed, sandbox.TimedOut: pipeline.ReasonTimeout, sandbox.LimitExceeded: pipeline.ReasonLimitExceeded,
}

var countedReasons = []string{
	abi.ReasonNotFound, abi.ReasonNoKindMatch, abi.ReasonNoSuchCluster, abi.ReasonAlreadyExists, abi.ReasonConflict, abi.ReasonForbidden,
	abi.ReasonInvalid, abi.ReasonBadRequest, "ServiceUnavailable", "Timeout", "TooManyRequests", "InternalError",
}

var errSlowCalls = &sandbox.Fault{
	Kind:    sandbox.TimedOut,
	Message: "spent too long waiting for its host calls; make fewer in one pass, or raise spec.limits.timeout on its Plugin",
}

// guestHost is the host as one phase sees it.
type guestHost struct {
	*hostcall.Phase
	pass *pass
	step pipeline.Step
	// object is the one to give the guest, and output is as the guest wrote it.
	object, output []byte
	memoized       bool
}

func (h *guestHost) Call(ctx context.Context, name string, request []byte) ([]byte, error) {
	ctx, span := h.pass.tracer.Start(ctx, name)
	defer span.End()
	began := time.Now()
	response, err := h.pass.player.Call(name, request, func() ([]byte, error) { return h.Phase.Call(ctx, name, request) })
	h.pass.tape.Call(name, request, response)
	callTime.WithLabelValues(h.pass.name, h.step.Plugin, name).Observe(time.Since(began).Seconds())
	if bytes.HasPrefix(response, []byte(`{"error"`)) {
		reason := gjson.GetBytes(response, "error.reason").Str
		if span.SetStatus(codes.Error, reason); !slices.Contains(countedReasons, reason) {
			reason = "Other" // a webhook or a workload cluster can give any
		}
		callFailures.WithLabelValues(h.pass.name, h.step.Plugin, name, reason).Inc()
	}
	return response, err
}

func (h *guestHost) Log(level sandbox.LogLevel, message string) {
	if h.pass.calls.DryRun {
		return // it would tell of things that are not happening
	}
	h.pass.tape.Log(message)
	level.Write(h.pass.log.WithValues("object", h.pass.key, "plugin", h.step.Plugin, "phase", h.step.Name), message)
}

// RunPhase runs a phase in its plugin's instance, which lasts for the pass.
func (p *pass) RunPhase(ctx context.Context, step pipeline.Step, status *pipeline.Status, previous *abi.Previous) pipeline.PhaseResult {
	version := p.assembly.versions[step.Plugin]
	calls := p.calls.Begin(version.Caller, step.Stage, step.Name)
	ctx, span := p.tracer.Start(ctx, "phase "+step.Name)
	defer span.End()
	began := time.Now()
	host := &guestHost{Phase: calls, pass: p, step: step, object: p.player.Begin(step.Stage, step.Plugin, step.Name, p.object().Body)}
	p.tape.Begin(step.Stage, step.Plugin, step.Name, host.object)
	output, err := p.call(ctx, version, host, status, previous)
	p.family.SetParent(p.object())
	result := pipeline.PhaseResult{Output: output, Requeue: calls.Requeue, ApplyFailed: calls.ApplyFailed, Discard: calls.DiscardState}

	fault, isFault := errors.AsType[*sandbox.Fault](err)
	hostPanic, isHostPanic := errors.AsType[*sandbox.HostPanic](err)
	var blamed *sandbox.Fault
	switch {
	case isHostPanic:
		p.log.Error(err, "The host panicked in a host call", "object", p.key, "stack", string(hostPanic.Stack))
		message := fmt.Sprintf("phase %s was cut short: %v", step.PhaseID, err)
		result.Output, result.Requeue = pipeline.Output{Outcome: abi.OutcomeRetry, Reason: pipeline.ReasonHostPanicked, Message: message}, nil
	case isFault:
		message := fmt.Sprintf("plugin %s, phase %s: %v", step.Plugin, step.Name, err)
		result.Output, result.Requeue = pipeline.Output{Outcome: abi.OutcomeRetry, Reason: faultReasons[fault.Kind], Message: message}, nil
		faultCount.WithLabelValues(p.name, step.Plugin, faultReasons[fault.Kind]).Inc()
		blamed = &sandbox.Fault{Kind: fault.Kind, Blameless: fault.Blameless, Message: message}
	case err != nil:
		result.Output = pipeline.Output{Outcome: abi.OutcomeRetry, Message: fmt.Sprintf("plugin %s, phase %s: %v", step.Plugin, step.Name, err)}
	}
	p.faults[step.Plugin] = cmp.Or(p.faults[step.Plugin], blamed)

	report := v1alpha1.PhaseReport{
		Stage: string(step.Stage), Plugin: step.Plugin, Name: step.Name, Memoized: host.memoized,
		Verdict: reportOf(result.Outcome, result.Reason, result.Message), Took: metav1.Duration{Duration: time.Since(began)},
	}
	p.phases = append(p.phases, report)
	phaseCount.WithLabelValues(p.name, step.Plugin, report.Stage, step.Name, report.Verdict.Outcome).Inc()
	phaseTime.WithLabelValues(p.name, step.Plugin, report.Stage, step.Name).Observe(report.Took.Seconds())
	if setVerdict(span, report.Verdict); span.IsRecording() {
		span.SetAttributes(attribute.String("stagehost.plugin", step.Plugin), attribute.String("stagehost.stage", report.Stage), attribute.Bool("stagehost.memoized", host.memoized))
	}
	p.tape.End(report, host.output)
	p.player.End(p.tape)
	return result
}

func (p *pass) call(ctx context.Context, version *plugin.Version, host *guestHost, status *pipeline.Status, previous *abi.Previous) (pipeline.Output, error) {
	step := host.step
	input, err := p.input(version, host, status, previous)
	if err != nil {
		return pipeline.Output{}, err
	}
	var memoKey string
	if step.Memoize != nil {
		memoKey = fmt.Sprintln(p.name, p.cluster, p.object().UID, step.Stage, step.Name)
		ctx, cancel := withCallLimit(ctx, version)
		defer cancel()
		if host.output, host.memoized = host.Replay(ctx, memoKey, input, p.tape.Call); host.memoized {
			return pipeline.ParseOutput(host.output)
		}
	}
	if host.output, err = p.runGuest(ctx, version, host, input); err != nil {
		return pipeline.Output{}, err
	}
	output, err := pipeline.ParseOutput(host.output)
	if err != nil {
		return output, &sandbox.Fault{Kind: sandbox.Crashed, Message: "gave bad output: " + err.Error()}
	}
	if output.Outcome != abi.OutcomeRetry {
		host.Remember(memoKey, host.output)
	}
	return output, nil
}

func withCallLimit(ctx context.Context, version *plugin.Version) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, version.Limits.Timeout+version.Caller.Limits.HTTPTimeout+hostCallTime, errSlowCalls)
}

func (p *pass) runGuest(ctx context.Context, version *plugin.Version, host *guestHost, input []byte) (output []byte, err error) {
	obj := host.step.Plugin
	if p.player.WasMemoized() {
		obj += " memoized" // it left nothing in the memory of the other phases
	}
	instance := p.instances[obj]
	if instance == nil {
		if instance, err = version.Module.Instance(ctx, version.Limits); err != nil {
			return nil, err
		}
		p.instances[obj] = instance
	}
	ctx, cancel := withCallLimit(ctx, version)
	defer cancel()
	p.player.Cue(instance)
	output, err = instance.Run(ctx, input, host)
	p.tape.Ran(instance)
	if instance.Broken() {
		instance.Close()
		delete(p.instances, obj) // the status stage gets a new one
	}
	return output, err
}

// input is [abi.RunInput], put together by hand so that the object is not parsed again for each phase.
func (p *pass) input(version *plugin.Version, host *guestHost, status *pipeline.Status, previous *abi.Previous) ([]byte, error) {
	step, object, config := host.step, &kube.Object{Body: host.object}, configOf(version)
	if step.Plugin == p.plan.provider {
		config = p.assembly.providerConfig
	}
	body := object.Body
	input := make([]byte, 0, len(body)+len(config)+512)
	// These names hold only characters that Go and JSON quote alike.
	input = fmt.Appendf(input, `{"provider":%q,"stage":%q,"phase":%q,"cluster":%s,"config":%s,`, p.plan.key.Provider, step.Stage, step.Name, gjson.AppendJSONString(nil, p.calls.Cluster), config)
	if previous != nil {
		encoded, err := json.Marshal(previous)
		if err != nil {
			return nil, err
		}
		input = fmt.Appendf(input, `"previous":%s,`, encoded)
	}
	input = append(input, `"object":`...)
	if !status.IsEmpty() {
		pending, err := json.Marshal(status.Over(storedStatus(object), p.stamp))
		if err != nil {
			return nil, err
		}
		body = object.WithStatus(pending)
	}
	if step.Memoize != nil {
		body = memo.Narrow(body, step.Memoize.Fields)
	}
	return append(append(input, body...), '}'), nil
}
