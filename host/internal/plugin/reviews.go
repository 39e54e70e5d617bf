package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// ReviewPhase is a phase of the stage mutate, validate or convert.
type ReviewPhase struct {
	// Kind is * of group * for an entry that is bound at run time.
	Kind  schema.GroupKind
	Stage abi.Stage
	abi.Phase
}

// OnlyReviews reports whether an entry has phases for the API server and none for passes, and so gets no controller.
func OnlyReviews(entry *abi.Provides) (only bool) {
	for stage, phases := range entry.Stages {
		if len(phases) > 0 && !pipeline.IsReview(stage) {
			return false
		}
		only = only || len(phases) > 0
	}
	return only
}

// RequiredVerbs returns those of mutate and validate that an entry cannot serve without.
func RequiredVerbs(entry *abi.Provides) (verbs []string) {
	for _, stage := range []abi.Stage{abi.StageMutate, abi.StageValidate} {
		if slices.ContainsFunc(entry.Stages[stage], func(phase abi.Phase) bool { return !phase.Optional }) {
			verbs = append(verbs, string(stage))
		}
	}
	return verbs
}

// CheckGuardable refuses the kinds that a host needs in order to start, and to take its webhooks away.
func CheckGuardable(kind schema.GroupKind) error {
	switch kind.Group {
	case v1alpha1.GroupVersion.Group, coordinationv1.GroupName, admissionregistrationv1.GroupName:
		return fmt.Errorf("the host never intercepts %s, since that could lock it out", kind)
	}
	return nil
}

func checkReviewOptions(stage abi.Stage, phase abi.Phase) error {
	switch {
	case phase.Operations != 0 && stage != abi.StageValidate:
		return fmt.Errorf("%s phase %s has operations, which only a validate phase may", stage, phase.Name)
	case phase.Optional && !pipeline.IsAdmission(stage):
		return fmt.Errorf("%s phase %s is optional, which only a mutate or validate phase may be", stage, phase.Name)
	case !pipeline.IsReview(stage):
	case phase.Memoize != nil:
		return fmt.Errorf("%s phase %s is memoized, which only a phase of a pass may be", stage, phase.Name)
	case phase.OnFailure == abi.FailurePolicyIgnore && stage == abi.StageConvert:
		return fmt.Errorf("convert phase %s ignores its failure, which would lose data", phase.Name)
	case phase.OnFailure != "" && phase.OnFailure != abi.FailurePolicyFail && phase.OnFailure != abi.FailurePolicyIgnore:
		return fmt.Errorf("onFailure %.80q is not fail or ignore", phase.OnFailure)
	}
	return nil
}

func (d *Description) checkReviews(entry *abi.Provides, kind schema.GroupKind) error {
	for _, stage := range pipeline.Stages {
		if !pipeline.IsReview(stage) || len(entry.Stages[stage]) == 0 {
			continue
		}
		if entry.Fleet {
			return fmt.Errorf("a type of the fleet cannot have a %s stage, since workload clusters do not call the host", stage)
		}
		for _, phase := range entry.Stages[stage] {
			// Most bound kinds have one version, and are served with no webhook.
			phase.Optional = phase.Optional || stage == abi.StageConvert && kind == anyKind
			if err := d.addReview(ReviewPhase{kind, stage, phase}); err != nil {
				return err
			}
		}
	}
	if len(entry.Stages[abi.StageConvert]) == 0 || kind == anyKind {
		return nil
	}
	shipped := d.Ships(kind)
	switch {
	case shipped == nil:
		return errors.New("it has a convert stage, so the plugin must ship the kind's CRD")
	case shipped.Converts:
		return errors.New("an earlier entry converts the same kind")
	}
	shipped.Converts = true
	shipped.Digest = sandbox.Digest([]byte(shipped.Digest + string(abi.StageConvert)))
	return nil
}

func (d *Description) addReview(phase ReviewPhase) error {
	d.Reviews = append(d.Reviews, phase)
	d.ask(string(phase.Stage), phase.Kind, phase.Optional)
	return CheckGuardable(phase.Kind)
}

// NeedsWebhooks reports whether the plugin has a phase for the API server that it cannot serve without.
func (d *Description) NeedsWebhooks() bool {
	return slices.ContainsFunc(d.Reviews, func(phase ReviewPhase) bool { return !phase.Optional })
}

// Converter returns the entry that converts a kind, if the plugin knows all the versions.
func (d *Description) Converter(kind schema.GroupKind, versions ...string) *abi.Provides {
	shipped := d.Ships(kind)
	if shipped == nil || slices.ContainsFunc(versions, func(v string) bool { return !slices.Contains(shipped.Versions, v) }) {
		return nil
	}
	for i, entry := range d.Provides {
		if len(entry.Stages[abi.StageConvert]) > 0 && KeyOf(entry.APIVersion, entry.Kind, "").GroupKind == kind {
			return &d.Provides[i]
		}
	}
	return nil
}

// WhyLeftOut says why a phase is not called, or is empty. unreachable is why the API server cannot call the host, or nil.
func (v *Version) WhyLeftOut(phase ReviewPhase, unreachable error) string {
	switch {
	case phase.Kind != anyKind && !v.Caller.Grants.HasKind(string(phase.Stage), phase.Kind.Group, phase.Kind.Kind):
		return fmt.Sprintf("spec.grants.kinds lacks the verb %s for its kind", phase.Stage)
	case phase.Optional && unreachable != nil:
		return unreachable.Error()
	}
	return ""
}

// LeftOut returns a clause for each reason for which optional phases are not called.
func (v *Version) LeftOut(unreachable error) (clauses []string) {
	var reasons []string
	phases := map[string][]string{}
	for _, phase := range v.Reviews {
		if why := v.WhyLeftOut(phase, unreachable); why != "" {
			reasons = lists.Union(reasons, why)
			phases[why] = lists.Union(phases[why], fmt.Sprintf("%s phase %s", phase.Stage, phase.Name))
		}
	}
	for _, why := range reasons {
		clauses = append(clauses, fmt.Sprintf("it serves without its optional %s, because %s", strings.Join(phases[why], " and "), why))
	}
	return clauses
}
