package childset

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

var (
	saysImmutable = regexp.MustCompile(`is immutable|may not change once set`)
	// blamesTheOldOne matches the refusals of a create that end once the object of the same name is gone.
	blamesTheOldOne = regexp.MustCompile(`already allocated|exceeded quota|already marked as default`)
)

// isImmutable reports whether a write may have been refused only because the object exists. The API server has no reason
// of its own for that, and built-in kinds word it in dozens of ways, so for them [applier.checkCreate] settles it. A
// custom kind's rule may be there to refuse such as a downgrade, and must say that the field is immutable.
func isImmutable(err error, resource kube.Resource, isRepair bool) bool {
	// What another manager has left in a built-in object may clash with a new value in any way. That is no reason to
	// delete what the plugin has not changed, or others' keys.
	holdsKeys := resource.IsSecret() || resource.Group == "" && resource.Kind == "ConfigMap"
	anyCause := resource.CRD == "" && !isRepair && !holdsKeys
	causes := causesOf(err)
	return len(causes) > 0 && !slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool {
		isOwnField := cause.Field != "" && !strings.HasPrefix(cause.Field, "metadata.")
		isRefused := anyCause || cause.Type == metav1.CauseTypeForbidden || cause.Type == metav1.CauseTypeFieldValueInvalid
		// What stands in the way of an update is never the object itself, as it may be of a create.
		isClash := blamesTheOldOne.MatchString(cause.Message)
		return !isOwnField || !isRefused || isClash || resource.CRD != "" && !saysImmutable.MatchString(cause.Message)
	})
}

// recreate deletes a child that cannot be changed into the item, and creates the item.
func (a *applier) recreate(ctx context.Context, item *Item, live *kube.Object, stored children.Stored, refusal error) (*kube.Object, error) {
	stored.Immutable = true
	stored.EphemeralClaims = hasEphemeralVolume(live.Body)
	siblings, _ := a.set.Children(ctx) // Prune reports a kind that cannot be read
	stored.OwnsChildren = slices.ContainsFunc(siblings, func(sibling Child) bool { return sibling.HasOwner(live.UID) })
	decision := a.set.decide(ctx, item.Ref.ID(), &item.wanted, stored, children.Pass{})
	switch {
	case decision.Reason == children.HoldsData:
		return nil, fmt.Errorf("%w; and it is not recreated, since it is retained or data would go with it", refusal)
	case decision.Action != children.Recreate && !decision.Held:
		return nil, refusal
	}
	if err := a.checkCreate(ctx, item); err != nil {
		return nil, err
	}
	switch {
	case item.DeleteErr != nil:
		return nil, fmt.Errorf("%w; and it cannot be recreated: %s", refusal, item.DeleteErr.Error())
	case decision.Action != children.Recreate:
		a.notify(Notice{What: DeleteHeld, Child: item.Ref.ID()})
		return nil, kube.Errorf(metav1.StatusReasonConflict, "%v; it is recreated once the new version of its plugin has been promoted", refusal)
	case a.session.IsDryRun():
		return a.simulateApply(session.Recreated, item, applyBody{content: item.manifest.Object, marks: a.set.marksFor(item, decision)})
	}

	gone := false
	if live.DeletionTimestamp == nil {
		if err := a.set.confirmParent(ctx); err != nil {
			return nil, err
		}
		propagation := metav1.DeletePropagationBackground
		if decision.OrphanDependents {
			propagation = metav1.DeletePropagationOrphan
		}
		var err error
		gone, err = a.session.Delete(ctx, item.Ref, metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}, propagation)
		if err != nil {
			return nil, err
		}
		a.notify(Notice{What: Replaced, Child: item.Ref.ID()})
	}
	if !gone {
		return nil, kube.Errorf(metav1.StatusReasonConflict, "it is being deleted, to be created again with a new value in an immutable field")
	}
	return a.create(ctx, item, decision)
}

// checkCreate returns why the item could not be created if its name were free. The API server validates and admits an
// object before it looks at the name.
func (a *applier) checkCreate(ctx context.Context, item *Item) error {
	body, err := withMarks(item.manifest.Object, marks{}, item.applied, nil, metav1.ObjectMeta{})
	if err != nil {
		return err
	}
	_, err = a.session.DryRun().Create(ctx, item.Ref.Resource, item.Ref.Key.Namespace, body)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	refusals := []string{err.Error()}
	if causes := causesOf(err); len(causes) > 0 {
		refusals = nil
		for _, cause := range causes {
			refusals = append(refusals, cause.Message)
		}
	}
	if slices.ContainsFunc(refusals, func(text string) bool { return !blamesTheOldOne.MatchString(text) }) {
		return err
	}
	return nil
}

// hasEphemeralVolume reports whether an object is or makes a Pod that owns a claim.
func hasEphemeralVolume(body []byte) bool {
	return slices.ContainsFunc([]string{"spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"}, func(podSpec string) bool {
		return gjson.GetBytes(body, podSpec+".volumes.#.ephemeral|#").Int() > 0
	})
}
