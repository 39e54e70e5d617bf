// Package invoke runs one phase: it borrows an instance, builds the input, answers the guest's calls through package
// hostcall, and says whose fault a failure is. An [Invoker] belongs to one pass, and holds no lock.
package invoke

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// hostCallTime is how long a phase may spend in host calls, besides its time limit and the longest that it may wait for a server.
const hostCallTime = time.Minute

// maxReviewPhaseTime leaves the last good version time to answer before the API server gives up.
const maxReviewPhaseTime = 10 * time.Second

var faultReasons = map[sandbox.FaultKind]string{
	sandbox.Crashed: pipeline.ReasonCrashed, sandbox.TimedOut: pipeline.ReasonTimeout, sandbox.LimitExceeded: pipeline.ReasonLimitExceeded,
}

var errSlowCalls = &sandbox.Fault{
	Kind:    sandbox.TimedOut,
	Message: "spent too long waiting for its host calls; make fewer in one pass, or raise spec.limits.timeout on its Plugin",
}

// Invoker runs the phases of one pass. Each plugin has one instance, which lasts until [Invoker.Close].
type Invoker struct {
	// Type is the name of the ProviderType, and Provider that of the provides entry.
	Type, Provider string
	// Calls has the reconciled object too.
	Calls *hostcall.Pass
	Stamp pipeline.Stamp
	// Review is the API server's request as JSON. It is nil in a pass.
	Review []byte
	// Tape is nil if the pass cannot be recorded, and Player unless it is a replay.
	Tape   *record.Tape
	Player *record.Player
	Tracer trace.Tracer
	Log    logr.Logger

	instances map[string]*sandbox.Instance
}

// Request is one phase to run.
type Request struct {
	Step    pipeline.Step
	Version *plugin.Version
	Config  []byte
	// Status is what earlier phases have set.
	Status   *pipeline.Status
	Previous *abi.Previous
}

// Result is how a phase ended.
type Result struct {
	Phase  pipeline.PhaseResult
	Report v1alpha1.PhaseReport
	// Raw is the output as the guest wrote it.
	Raw []byte
	// Fault is set if the guest crashed, timed out or broke a limit.
	Fault *sandbox.Fault
}

// Run runs a phase. A failure of any kind is an outcome of retry.
func (i *Invoker) Run(ctx context.Context, request Request) Result {
	step := request.Step
	ctx, span := i.Tracer.Start(ctx, "phase "+step.Name)
	defer span.End()
	began := time.Now()
	host := &guestHost{invoker: i, step: step, calls: i.Calls.Begin(request.Version.Caller, step.Stage, step.Name)}
	object := i.Player.Begin(step.Stage, step.Plugin, step.Name, i.Calls.Object.Body)
	i.Tape.Begin(step.Stage, step.Plugin, step.Name, object)

	run, err := i.call(ctx, request, host, object)
	result := Result{Raw: run.raw, Phase: pipeline.PhaseResult{
		Output: run.output, Requeue: host.calls.Requeue, ApplyFailed: host.calls.ApplyFailed, Discard: host.calls.DiscardState,
	}}
	if err != nil {
		result.Phase.Output, result.Fault = explain(step, err)
	}
	if hostPanic, isHostPanic := errors.AsType[*sandbox.HostPanic](err); isHostPanic {
		i.Log.Error(err, "The host panicked in a host call", "object", i.Calls.Object.Key(), "stack", string(hostPanic.Stack))
		result.Phase.Requeue = nil
	}
	if result.Fault != nil {
		metrics.Faults.WithLabelValues(i.Type, step.Plugin, result.Phase.Reason).Inc()
		result.Phase.Requeue = nil
	}

	result.Report = v1alpha1.PhaseReport{
		Stage: string(step.Stage), Plugin: step.Plugin, Name: step.Name, Memoized: run.isMemoized,
		Verdict: VerdictOf(result.Phase.Outcome, result.Phase.Reason, result.Phase.Message),
		Took:    metav1.Duration{Duration: time.Since(began)},
	}
	i.observe(span, result.Report)
	i.Tape.End(result.Report, run.raw)
	i.Player.End(i.Tape)
	return result
}

// Close ends the plugins' connections, and gives their instances back.
func (i *Invoker) Close() {
	i.Calls.Close()
	for _, instance := range i.instances {
		instance.Close()
	}
	clear(i.instances)
}

// RecordedPlugins returns what a recording holds of the versions that ran.
func RecordedPlugins(versions map[string]*plugin.Version) (plugins []*record.Plugin) {
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		v := versions[name]
		plugins = append(plugins, &record.Plugin{
			Name: name, Revision: v.Revision, Grants: v.Granted, Module: v.Module.Bytes, HandlesSecrets: v.Caller.Grants.ReachesSecrets(),
		})
	}
	return plugins
}

// VerdictOf bounds what the host keeps of an ending.
func VerdictOf(outcome abi.Outcome, reason, message string) v1alpha1.Verdict {
	return v1alpha1.Verdict{Outcome: string(outcome), Reason: pipeline.Shorten(reason, 128), Message: pipeline.Shorten(message, 1024)}
}

// explain says whose fault it is that a phase gave no output.
func explain(step pipeline.Step, err error) (_ pipeline.Output, guests *sandbox.Fault) {
	output := pipeline.Output{Outcome: abi.OutcomeRetry, Message: fmt.Sprintf("plugin %s, phase %s: %v", step.Plugin, step.Name, err)}
	if _, isHostPanic := errors.AsType[*sandbox.HostPanic](err); isHostPanic {
		output.Reason = pipeline.ReasonHostPanicked
		output.Message = fmt.Sprintf("phase %s was cut short: %v", step.PhaseID, err)
		return output, nil
	}
	fault, isFault := errors.AsType[*sandbox.Fault](err)
	if !isFault {
		return output, nil
	}
	output.Reason = faultReasons[fault.Kind]
	if fault.Kind == sandbox.TimedOut && pipeline.IsReview(step.Stage) { // the sandbox's advice is for a pass
		what, _, _ := strings.Cut(output.Message, ";")
		output.Message = fmt.Sprintf("%s; the API server waits for it, so no limit can be above %s", what, maxReviewPhaseTime)
	}
	return output, &sandbox.Fault{Kind: fault.Kind, Blameless: fault.Blameless, Message: output.Message}
}

func (i *Invoker) observe(span trace.Span, report v1alpha1.PhaseReport) {
	metrics.Phases.WithLabelValues(i.Type, report.Plugin, report.Stage, report.Name, report.Outcome).Inc()
	metrics.PhaseSeconds.WithLabelValues(i.Type, report.Plugin, report.Stage, report.Name).Observe(report.Took.Seconds())
	metrics.SetVerdict(span, report.Verdict)
	if span.IsRecording() {
		span.SetAttributes(
			attribute.String("stagehost.plugin", report.Plugin),
			attribute.String("stagehost.stage", report.Stage),
			attribute.Bool("stagehost.memoized", report.Memoized),
		)
	}
}

// run is what a phase gave.
type run struct {
	// raw is as the guest wrote it.
	raw        []byte
	output     pipeline.Output
	isMemoized bool
}

func (i *Invoker) call(ctx context.Context, request Request, host *guestHost, object []byte) (r run, _ error) {
	input, err := i.input(request, object)
	if err != nil {
		return r, err
	}
	var memoKey string
	if step := request.Step; step.Memoize != nil {
		memoKey = fmt.Sprintln(i.Type, i.Calls.Cluster, i.Calls.Object.UID, step.Stage, step.Name)
		ctx, cancel := withCallLimit(ctx, request.Version)
		defer cancel()
		r.raw, r.isMemoized = host.calls.Replay(ctx, memoKey, input, i.Tape.Call)
	}
	if !r.isMemoized {
		r.raw, err = i.runGuest(ctx, request.Version, host, input)
		if err != nil {
			return r, err
		}
	}
	if i.Review != nil {
		r.output, err = pipeline.ParseReviewOutput(request.Step.Stage, r.raw, object)
	} else {
		r.output, err = pipeline.ParseOutput(r.raw)
	}
	if err == nil {
		err = r.output.CheckMetadata(request.Step.Stage, request.Step.Plugin == i.Calls.Provider)
	}
	if err != nil {
		return r, &sandbox.Fault{Kind: sandbox.Crashed, Message: "gave bad output: " + err.Error()}
	}
	if r.output.Outcome != abi.OutcomeRetry {
		host.calls.Remember(memoKey, r.raw)
	}
	return r, nil
}

func withCallLimit(ctx context.Context, version *plugin.Version) (context.Context, context.CancelFunc) {
	calls := version.Caller.Limits
	longestWait := max(calls.HTTPTimeout, calls.TCP.Time, calls.ExecTimeout)
	return context.WithTimeoutCause(ctx, version.Limits.Timeout+longestWait+hostCallTime, errSlowCalls)
}

func (i *Invoker) limitsOf(version *plugin.Version) sandbox.Limits {
	limits := version.Limits
	if i.Review != nil {
		limits.IsUrgent = true
		limits.Timeout = min(limits.Timeout, maxReviewPhaseTime)
		limits.Output += 2 * int64(len(i.Calls.Object.Body)) // the output may hold all of it
	}
	return limits
}

func (i *Invoker) runGuest(ctx context.Context, version *plugin.Version, host *guestHost, input []byte) (output []byte, err error) {
	if version.Native != nil {
		ctx, cancel := withCallLimit(ctx, version)
		defer cancel()
		return version.Native(ctx, input, host)
	}
	name := host.step.Plugin
	if i.Player.WasMemoized() {
		name += " memoized" // it left nothing in the memory of the other phases
	}
	instance := i.instances[name]
	if instance == nil {
		instance, err = i.borrow(ctx, version)
		if err != nil {
			return nil, err
		}
		if i.instances == nil {
			i.instances = map[string]*sandbox.Instance{}
		}
		i.instances[name] = instance
	}
	ctx, cancel := withCallLimit(ctx, version)
	defer cancel()
	i.Player.Cue(instance)
	output, err = instance.Run(ctx, input, host)
	i.Tape.Ran(instance)
	if instance.Broken() {
		instance.Close()
		delete(i.instances, name) // the status stage gets a new one
	}
	return output, err
}

// borrow gives a review no kept memory, since the pass that holds that may be waiting for the review.
func (i *Invoker) borrow(ctx context.Context, version *plugin.Version) (*sandbox.Instance, error) {
	if version.Operator != nil && version.Operator.KeepsMemory && i.Review == nil && !i.Calls.DryRun && i.Player == nil {
		return version.Module.KeptInstance(ctx, i.limitsOf(version))
	}
	return version.Module.Instance(ctx, i.limitsOf(version))
}
