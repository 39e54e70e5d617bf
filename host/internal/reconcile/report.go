package reconcile

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/invoke"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/record"
)

const (
	annotationRecord = kube.ReservedPrefix + "record"
	// maxReportedItems bounds what the host keeps of every object's last pass.
	maxReportedItems = 100
)

// summarize returns the report of a pass that has ended.
func (p *pass) summarize(verdict pipeline.Verdict, requeue time.Duration) *v1alpha1.PassReport {
	var writes []string
	for _, write := range p.request.Session.Writes() {
		writes = append(writes, string(write.Verb)+" "+kube.InCluster(write.Ref.String(), write.Cluster))
	}
	return &v1alpha1.PassReport{
		Type: p.reconciler.Type, Cluster: p.reconciler.Cluster,
		APIVersion: p.began.APIVersion, Kind: p.began.Kind, Namespace: p.began.Namespace, Name: p.began.Name, Generation: p.began.Generation,
		Began:   metav1.NewMicroTime(p.invoker.Stamp.Now),
		Took:    metav1.Duration{Duration: time.Since(p.started)},
		Requeue: metav1.Duration{Duration: requeue},
		Verdict: invoke.VerdictOf(verdict.Outcome, verdict.Reason, verdict.Message),
		Phases:  p.phases,
		Writes:  Abridge(slices.Compact(writes)),
	}
}

// Abridge cuts a list to what a report holds.
func Abridge(items []string) []string {
	if more := len(items) - maxReportedItems; more > 0 {
		return append(slices.Clone(items[:maxReportedItems]), fmt.Sprint("and ", more, " more"))
	}
	return items
}

// keepRecording keeps a pass that is asked for, or that failed in a new way.
func (p *pass) keepRecording(result pipeline.Result, verdict v1alpha1.Verdict) {
	store, state := p.reconciler.Recordings, p.request.State
	if store == nil {
		return
	}
	state.metSecrets = state.metSecrets || p.invoker.Calls.MetSecrets || p.reconciler.Resource.IsSecret()
	var failure string
	for _, verdict := range append(result.Ignored, result.Verdict) {
		if p.hasSatOut && verdict.Phase == importedPhase(p.request.Plan) {
			return // the failure is that of an earlier pass
		}
		if verdict.Outcome == abi.OutcomeRetry || verdict.Outcome == abi.OutcomeStop {
			failure += fmt.Sprintln(p.began.Generation, p.assembly.ID, verdict.Phase, verdict.Reason)
		}
	}
	isNews := failure != "" && failure != state.recorded
	if isNews || p.began.Annotations[annotationRecord] == "true" {
		isKept := store.Keep(p.recording(verdict))
		if !isKept {
			return
		}
	}
	state.recorded = failure
}

func (p *pass) recording(verdict v1alpha1.Verdict) record.Entry {
	r := &record.Recording{
		Type:     p.reconciler.Type,
		Spec:     v1alpha1.ProviderTypeSpec{DisabledPhases: p.request.Plan.Disabled, Binding: p.request.Plan.Binding},
		Provider: p.request.Plan.Key.Provider,
		Cluster:  p.reconciler.Cluster,
		Object:   p.began.Body,
		Began:    p.invoker.Stamp.Now,
		Verdict:  verdict,
	}
	r.SetKinds(p.assembly.Kind.Resource, p.request.Session.Tracker().Resources())
	r.Plugins = invoke.RecordedPlugins(p.assembly.Versions)
	handlesSecrets := slices.ContainsFunc(r.Plugins, func(plugin *record.Plugin) bool { return plugin.HandlesSecrets })
	// Its passes before this host's are unknown, and so is what others' passes have left in kept memory.
	imported := p.assembly.Versions[p.request.Plan.Provider].Operator
	metSecrets := p.request.State.metSecrets || handlesSecrets && (!p.request.IsNew || imported != nil && imported.KeepsMemory)
	return record.Entry{Recording: r, Tape: p.invoker.Tape, Subject: p.reconciler.Subject(p.request.Key), MetSecrets: metSecrets}
}
