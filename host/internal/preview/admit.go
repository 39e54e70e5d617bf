package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/invoke"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/review"
)

var admissionStages = []abi.Stage{abi.StageMutate, abi.StageValidate}

// admission does to the objects of a render's files what an API server would have the plugins do.
type admission struct {
	preview *app.Preview
	cluster *offline.Cluster
	types   []*providertype.Preview
	// namespace is for the objects that need one and have none.
	namespace string
	// admitted are the objects that a phase has seen, and notes the warnings.
	admitted []kube.Ref
	notes    []string
}

func (a *admission) admit(ctx context.Context, object fileObject) error {
	given, parsed, err := review.ParseObject(object.JSON, "")
	if err != nil {
		return err
	}
	types := slices.DeleteFunc(slices.Clone(a.types), func(t *providertype.Preview) bool {
		return t.Problem != nil || t.Key.GroupKind != given.GroupKind()
	})
	if len(types) == 0 {
		return nil
	}
	ref := kube.Ref{Resource: given, Key: parsed.Key()}
	if !types[0].Plan.Resource.Namespaced {
		ref.Key.Namespace = ""
	} else if ref.Key.Namespace == "" {
		ref.Key.Namespace = a.namespace
	}
	for _, stage := range admissionStages {
		for _, t := range types {
			if len(t.Plan.Newest().Pipeline.Called(stage)) == 0 {
				continue
			}
			if err := a.runStage(ctx, t, stage, &ref); err != nil {
				return err
			}
			a.admitted = append(a.admitted, ref)
		}
	}
	// The offline cluster holds one version, which must be the one that passes get.
	i := slices.IndexFunc(types, func(t *providertype.Preview) bool { return !t.Plan.OnlyReviews() })
	_, err = a.moveTo(ctx, types[max(i, 0)], &ref)
	return err
}

func (a *admission) runStage(ctx context.Context, t *providertype.Preview, stage abi.Stage, ref *kube.Ref) error {
	body, err := a.moveTo(ctx, t, ref)
	if err != nil {
		return err
	}
	result, err := a.preview.Admit(ctx, t, stage, body)
	switch {
	case err != nil:
		return err
	case !result.IsAllowed() && len(result.Fields) > 0:
		return refusal{result.Fields[0].Field, fmt.Errorf("%s is refused: %s", ref, result.Verdict.Message)}
	case !result.IsAllowed():
		return fmt.Errorf("%s is refused: %s", ref, result.Verdict.Message)
	}
	for _, warning := range result.Warnings {
		a.notes = append(a.notes, fmt.Sprintf("%s gets a warning: %s", ref, warning))
	}
	if len(result.Patch) == 0 {
		return nil
	}
	return a.cluster.Replace(result.Object)
}

// refusal is an error about one field.
type refusal struct {
	field string
	error
}

func fieldOf(err error) string {
	refused, _ := errors.AsType[refusal](err)
	return refused.field
}

// moveTo has an object held in the version of a type, and returns it with that version's defaults.
func (a *admission) moveTo(ctx context.Context, t *providertype.Preview, ref *kube.Ref) ([]byte, error) {
	resource := t.Plan.Resource
	if held := ref.Resource.APIVersion(); held != resource.APIVersion() {
		object, err := a.preview.GetAs(ctx, held, *ref)
		if err != nil {
			return nil, err
		}
		converted, err := a.preview.ConvertFor(ctx, t, object.Body)
		if converted != nil && err == nil {
			err = a.cluster.Replace(converted)
		}
		if err != nil {
			return nil, err
		}
	}
	ref.Resource = resource
	object, err := a.preview.Get(ctx, *ref)
	if err != nil {
		return nil, err
	}
	return object.Body, nil
}

// addAdmission says what a type's mutate and validate phases would do if the stored objects were created now.
func (d *Differences) addAdmission(ctx context.Context, v *app.Preview, t *providertype.Preview, namespace string) error {
	pipeline := t.Plan.Newest().Pipeline
	if len(pipeline.Called(abi.StageMutate))+len(pipeline.Called(abi.StageValidate)) == 0 {
		return nil
	}
	refs, err := v.Objects(ctx, t, namespace)
	for _, ref := range refs {
		object, err := v.Get(ctx, ref)
		if err != nil {
			return err
		}
		if object != nil && object.DeletionTimestamp == nil {
			if err := d.admit(ctx, v, t, ref, object); err != nil {
				return err
			}
		}
	}
	return err
}

func (d *Differences) admit(ctx context.Context, v *app.Preview, t *providertype.Preview, ref kube.Ref, object *kube.Object) error {
	body := object.Body
	for _, stage := range admissionStages {
		result, err := v.Admit(ctx, t, stage, body)
		if err != nil {
			return err
		}
		report := reportOf(t.Name, ref, result)
		if i := slices.IndexFunc(report.Phases, hasCrashed); i >= 0 {
			report.Verdict = report.Phases[i].Verdict
			d.Crashes = append(d.Crashes, report)
			return nil
		}
		if !result.IsAllowed() {
			d.Notes = append(d.Notes, fmt.Sprintf("%s would be refused if it were created now: %s", ref, result.Verdict.Message))
			return nil
		}
		body = result.Object
	}
	if !jsonpatch.Equal(body, object.Body) {
		d.Notes = append(d.Notes, fmt.Sprintf("%s would be changed by the mutate stage when it is next updated", ref))
	}
	return nil
}

// reportOf shows a review as a pass.
func reportOf(typeName string, object kube.Ref, result review.Result) v1alpha1.PassReport {
	return v1alpha1.PassReport{
		Type: typeName, APIVersion: object.Resource.APIVersion(), Kind: object.Resource.Kind,
		Namespace: object.Key.Namespace, Name: object.Key.Name, Phases: result.Phases,
		Verdict: invoke.VerdictOf(result.Verdict.Outcome, result.Verdict.Reason, result.Verdict.Message),
	}
}
