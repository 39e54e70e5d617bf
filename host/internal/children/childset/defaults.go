package childset

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// A value that the API server filled in is nobody's field, so an apply does not remove it. It can then stand in the way
// of a new value, as a Deployment's spec.strategy.rollingUpdate does of strategy Recreate.

var plainFieldPath = regexp.MustCompile(`^\w+(\.\w+)+$`)

// causesOf returns what the API server found invalid in a write, if that is why it failed.
func causesOf(err error) []metav1.StatusCause {
	refusal, fromServer := errors.AsType[*apierrors.StatusError](err)
	if !fromServer || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return nil
	}
	return refusal.ErrStatus.Details.Causes
}

// conflictingDefaults returns the fields that an apply was refused for, if content sets none of them.
func conflictingDefaults(err error, content map[string]any) (paths []fieldpath.Path) {
	for _, cause := range causesOf(err) {
		isUnwanted := cause.Type == metav1.CauseTypeForbidden || cause.Type == metav1.CauseTypeFieldValueInvalid
		if !isUnwanted || !plainFieldPath.MatchString(cause.Field) || saysImmutable.MatchString(cause.Message) {
			return nil
		}
		names := strings.Split(cause.Field, ".")
		if value, _, _ := unstructured.NestedFieldNoCopy(content, names...); value != nil || names[0] == "metadata" {
			return nil
		}
		var path fieldpath.Path
		for _, name := range names {
			path = append(path, fieldpath.PathElement{FieldName: &name})
		}
		paths = append(paths, path)
	}
	return paths
}

// sendOverDefaults makes the fields the host's and applies again, which removes them in the same write as sets the new
// value. If any is someone's field, the refusal stands.
func (a *applier) sendOverDefaults(ctx context.Context, item *Item, body applyBody, paths []fieldpath.Path, refusal error) (*kube.Object, error) {
	stored, err := a.readOwnership(ctx, item.Ref)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if stored.isOwned(path) {
			return nil, refusal
		}
	}
	return a.sendOver(ctx, item, body, stored, fieldpath.NewSet(paths...))
}

// dropsConversionWebhook reports whether a CRD was refused only for what is left of a webhook that it no longer has, such as
// the certificate that an injector put there. A CRD cannot be recreated.
func dropsConversionWebhook(err error, resource kube.Resource, content map[string]any) bool {
	causes := causesOf(err)
	webhook, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "conversion", "webhook")
	isElsewhere := func(cause metav1.StatusCause) bool { return !strings.HasPrefix(cause.Field, "spec.conversion") }
	return resource.GroupKind() == kube.CRDs.GroupKind() && webhook == nil && len(causes) > 0 && !slices.ContainsFunc(causes, isElsewhere)
}

// sendOverWebhook takes a CRD's conversion from all managers, and applies again.
func (a *applier) sendOverWebhook(ctx context.Context, item *Item, body applyBody) (*kube.Object, error) {
	stored, err := a.readOwnership(ctx, item.Ref)
	if err != nil {
		return nil, err
	}
	taken, err := stored.release(fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "conversion")))
	if err != nil {
		return nil, err
	}
	return a.sendOver(ctx, item, body, stored, taken)
}

func (a *applier) sendOver(ctx context.Context, item *Item, body applyBody, stored *ownership, taken *fieldpath.Set) (*kube.Object, error) {
	if a.session.IsDryRun() {
		return a.simulateApply(session.Changed, item, body)
	}
	if body.precondition.ResourceVersion != "" {
		stored.resourceVersion = body.precondition.ResourceVersion
	}
	patched, err := a.take(ctx, item.Ref, stored, taken, nil)
	if err != nil {
		return nil, err
	}
	body.precondition.ResourceVersion = patched.ResourceVersion
	return a.send(ctx, item, body)
}

// simulateApply is for a dry run in which the API server could judge the apply only after another write.
func (a *applier) simulateApply(verb session.Verb, item *Item, body applyBody) (*kube.Object, error) {
	data, err := withMarks(body.content, body.marks, item.applied, nil, metav1.ObjectMeta{})
	if err != nil {
		return nil, err
	}
	return a.session.SimulateWrite(verb, item.Ref, data)
}
