// Package review answers one question of the API server's about one object: it runs the stage mutate, validate or
// convert, and has the last good versions answer for one on probation that crashes. It calls packages invoke and plan.
//
// It holds no lock.
package review

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/clusters"
	"github.com/stagehost/stagehost/host/internal/invoke"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/record"
)

// Reviewer is safe for concurrent use.
type Reviewer struct {
	Cache *cache.Cache
	// Fleet is nil if the host reaches only its own cluster.
	Fleet *clusters.Fleet
	// Record, if set, is offered each review in which a phase crashed.
	Record func(record.Entry)
	// Regressed, if set, is told of a version on probation that crashed where the last good one did not.
	Regressed func(ctx context.Context, v *plugin.Version, cause string)
	Tracer    trace.Tracer
	Log       logr.Logger
}

// Request is one object, and what is asked about it.
type Request struct {
	// Type is the name of the ProviderType.
	Type  string
	Plan  *plan.Plan
	Stage abi.Stage
	abi.Request
	// Resource has the object's version. On DELETE, Object is the stored one.
	Resource kube.Resource
	Object   *kube.Object
	// Player is nil unless it is a replay.
	Player *record.Player
}

// Result is how a review went.
type Result struct {
	pipeline.Answer
	Phases []v1alpha1.PhaseReport
	// Tape is set for a replay.
	Tape *record.Tape
	// crashes holds the first of each plugin's, and ran the versions that had them.
	crashes map[string]string
	ran     *plan.Assembly
}

// Review runs the stage.
func (r *Reviewer) Review(ctx context.Context, request Request) Result {
	ctx, span := r.Tracer.Start(ctx, string(request.Stage)+" "+request.Type)
	defer span.End()
	began := time.Now()
	result := r.review(ctx, request)

	verdict := invoke.VerdictOf(result.Verdict.Outcome, result.Verdict.Reason, result.Verdict.Message)
	metrics.Reviews.WithLabelValues(request.Type, string(request.Stage), verdict.Outcome).Inc()
	metrics.ReviewSeconds.WithLabelValues(request.Type, string(request.Stage)).Observe(time.Since(began).Seconds())
	metrics.SetVerdict(span, verdict)
	if span.IsRecording() {
		span.SetAttributes(
			attribute.String("stagehost.type", request.Type),
			attribute.String("stagehost.operation", string(request.Operation)),
			attribute.String("k8s.namespace.name", request.Object.Namespace),
			attribute.String("stagehost.object", request.Object.Name),
		)
	}
	return result
}

func (r *Reviewer) review(ctx context.Context, request Request) Result {
	assembly := request.Plan.ForObject(request.Object.Labels)
	if request.Stage == abi.StageConvert {
		assembly = request.Plan.ForConversion(request.Object.Labels, request.versions()...)
		if assembly == nil {
			return Result{Answer: cannotConvert(request)}
		}
	}
	if assembly == nil {
		return Result{Answer: pipeline.Allow(request.Object.Body)}
	}
	result := r.runInItsVersion(ctx, request, assembly)
	if request.Stage == abi.StageConvert && result.IsAllowed() {
		r.blameForNewLoss(ctx, request, &result)
	}
	return r.fallBack(ctx, request, result)
}

// fallBack has the last good versions answer for those on probation that crashed.
func (r *Reviewer) fallBack(ctx context.Context, request Request, result Result) Result {
	var unproven []string
	for name := range result.crashes {
		if serving := request.Plan.Serving[name]; serving.Previous != nil && result.ran.Versions[name] != serving.Previous {
			unproven = append(unproven, name)
		}
	}
	if len(unproven) == 0 {
		return result
	}
	slices.Sort(unproven)
	var second Result
	switch lastGood := request.Plan.WithLastGood(result.ran, unproven...); {
	case request.Stage == abi.StageConvert && !request.Plan.Converts(lastGood, request.versions()...):
		second.Answer = result.Answer // nothing needed this conversion before, so the crash is the new version's
	case lastGood == nil:
		second.Answer = pipeline.Allow(request.Object.Body)
	default:
		second = r.runInItsVersion(ctx, request, lastGood)
	}
	for _, name := range unproven {
		if second.crashes[name] == "" && ctx.Err() == nil && r.Regressed != nil {
			r.Regressed(ctx, result.ran.Versions[name], fmt.Sprintf("%s of %s: %s", request.Stage, request.Object, result.crashes[name]))
		}
	}
	return second
}
