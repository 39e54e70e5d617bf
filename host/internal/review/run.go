package review

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/clusters"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/invoke"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/record"
)

// stepsOf returns the phases that an assembly calls for a request.
func stepsOf(request Request, assembly *plan.Assembly) []pipeline.Step {
	if request.Stage != abi.StageConvert && !assembly.Selector.Empty() {
		var old struct {
			Metadata struct{ Labels labels.Set }
		}
		wasSelected := json.Unmarshal(request.OldObject, &old) == nil && assembly.Selector.Matches(old.Metadata.Labels)
		if !wasSelected && !assembly.Selector.Matches(labels.Set(request.Object.Labels)) {
			return nil
		}
	}
	return assembly.CalledIn(request.Resource.GroupKind(), request.Stage, kube.HomeNamespace(request.Resource, request.Object.Key()))
}

// run calls the phases of one assembly.
func (r *Reviewer) run(ctx context.Context, request Request, assembly *plan.Assembly) Result {
	encoded, err := json.Marshal(request.Request)
	if err != nil {
		return Result{Answer: pipeline.Fail(reasonBadRequest, "the request cannot be read: %v", err)}
	}
	sess, release := session.Open(r.Cache, kube.Host)
	defer release()
	// No call that needs an inventory is allowed in a review.
	reads := childset.New(childset.Parent{Session: sess, Resource: request.Resource, Object: request.Object}, nil, nil)
	invoker := &invoke.Invoker{
		Type:     request.Type,
		Provider: request.Plan.Key.Provider,
		Review:   encoded,
		Player:   request.Player,
		Tracer:   r.Tracer,
		Log:      r.Log,
		Calls: &hostcall.Pass{
			Children: reads,
			Fleet:    fleet{r.Fleet, reads},
			Resource: request.Resource,
			DryRun:   request.DryRun,
			Event:    func(_, _, _ string) {}, // an Event is a write
		},
	}
	defer func() { go invoker.Close() }() // the answer need not wait for the instances to be reset
	if r.Record != nil || request.Player != nil {
		invoker.Tape = record.NewTape(request.Object.Body)
	}

	began := time.Now()
	result := Result{Tape: invoker.Tape, crashes: map[string]string{}, ran: assembly}
	result.Answer = pipeline.Review(stepsOf(request, assembly), request.Operation, request.Object.Body, func(step pipeline.Step, body []byte) pipeline.Output {
		invoker.Calls.Object = &kube.Object{PartialObjectMetadata: request.Object.PartialObjectMetadata, Body: body}
		ran := invoker.Run(ctx, invoke.Request{Step: step, Version: assembly.Versions[step.Plugin], Config: request.Plan.ConfigOf(assembly, step.Plugin)})
		result.Phases = append(result.Phases, ran.Report)
		if ran.Fault != nil && !ran.Fault.Blameless && result.crashes[step.Plugin] == "" {
			result.crashes[step.Plugin] = ran.Fault.Message
		}
		return ran.Phase.Output
	})
	if request.Stage == abi.StageConvert {
		checkConverted(request, &result)
	}
	if len(result.crashes) > 0 && r.Record != nil {
		r.Record(recording(request, result, invoker, began))
	}
	return result
}

func recording(request Request, result Result, invoker *invoke.Invoker, began time.Time) record.Entry {
	r := &record.Recording{
		Type:     request.Type,
		Spec:     v1alpha1.ProviderTypeSpec{DisabledPhases: request.Plan.Disabled, Binding: request.Plan.Binding},
		Provider: request.Plan.Key.Provider,
		Stage:    request.Stage,
		Request:  &request.Request,
		Object:   request.Object.Body,
		Began:    began,
		Verdict:  invoke.VerdictOf(result.Verdict.Outcome, result.Verdict.Reason, result.Verdict.Message),
		Plugins:  invoke.RecordedPlugins(result.ran.Versions),
	}
	r.SetKinds(request.Resource, invoker.Calls.Children.Session().Tracker().Resources())
	// A stored object may hold what a pass of any of the plugins took from a Secret.
	handlesSecrets := slices.ContainsFunc(r.Plugins, func(plugin *record.Plugin) bool { return plugin.HandlesSecrets })
	return record.Entry{
		Recording: r, Tape: invoker.Tape, Subject: string(request.Stage) + " " + request.Object.Key().String(),
		MetSecrets: handlesSecrets || invoker.Calls.MetSecrets || request.Resource.IsSecret(),
	}
}

// fleet is a [hostcall.Fleet] that is only read from.
type fleet struct {
	clusters *clusters.Fleet
	home     *childset.Set
}

func (f fleet) Reach(cluster string) (*childset.Set, error) {
	there, err := f.clusters.Reach(f.home.Session(), cluster)
	if err != nil {
		return nil, err
	}
	return f.home.In(there, "", nil), nil
}

func (f fleet) Clusters(picks func(name string) bool) ([]abi.Cluster, error) {
	return f.clusters.List(f.home.Session(), picks)
}
