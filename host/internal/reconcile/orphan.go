package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

const annotationDeletionPolicy = kube.ReservedPrefix + "deletion-policy"

// deletionPolicy is what becomes of the children of an object that goes. The first two are values of the annotation.
type deletionPolicy string

const (
	policyDelete  deletionPolicy = "delete"
	policyOrphan  deletionPolicy = "orphan"
	policyUnknown deletionPolicy = "unknown"
)

func annotatedPolicy(object *kube.Object) deletionPolicy {
	return deletionPolicy(object.Annotations[annotationDeletionPolicy])
}

// mayWantOrphans takes a mistyped value for a wish to keep the children.
func mayWantOrphans(object *kube.Object) bool {
	policy := annotatedPolicy(object)
	return policy != "" && policy != policyDelete
}

// policyOf says orphan only if that was asked for, by the annotation or with --cascade=orphan. It is unknown if only the
// children can tell. sawOrphan and sawForeground are whether the object has been seen with those finalizers.
func policyOf(object *kube.Object, sawOrphan, sawForeground bool) deletionPolicy {
	watch := object.Managers.OrphanWatch
	switch {
	case annotatedPolicy(object) == policyOrphan:
		return policyOrphan
	case object.DeletionTimestamp != nil && (sawOrphan || watch == kube.Tripped):
		return policyOrphan
	case mayWantOrphans(object):
		return policyUnknown
	case object.DeletionTimestamp == nil:
		return policyDelete
	case watch != kube.Unwatched || annotatedPolicy(object) == policyDelete:
		return policyDelete
	case sawForeground: // that too takes the owner reference off a child, if it has another owner
		return policyDelete
	}
	return policyUnknown
}

func (p *pass) deletionPolicy(ctx context.Context) (deletionPolicy, error) {
	object, state, orphaned := p.parent.object(), p.request.State, p.request.Orphaned
	sawOrphan := slices.Contains(object.Finalizers, metav1.FinalizerOrphanDependents) || orphaned != nil && orphaned.UID == object.UID
	state.sawForeground = state.sawForeground || slices.Contains(object.Finalizers, metav1.FinalizerDeleteDependents)
	if policy := policyOf(object, sawOrphan, state.sawForeground); policy != policyUnknown || mayWantOrphans(object) {
		return policy, nil
	}
	found, err := p.children.LiveChildren(ctx)
	if p.children.LostEveryOwnerReference(found) {
		return policyUnknown, nil
	}
	if kube.IsRefusal(err) {
		p.reconciler.Events.Warning(object, "DeleteFailed", err.Error())
	}
	return policyDelete, err
}

// holdForOrphans does not wait for preflight, since the children that are to be kept exist already.
func (p *pass) holdForOrphans(ctx context.Context) error {
	if slices.Contains(p.parent.object().Finalizers, p.assembly.Finalizer) {
		// This is for its watch. A webhook that is down must not hold the pass up, so the next one tries again.
		if err := p.parent.addFinalizer(ctx); errors.Is(err, cache.ErrRefilling) {
			return err
		}
		return nil
	}
	if !mayWantOrphans(p.parent.object()) {
		return nil
	}
	if found, err := p.children.Children(ctx); len(found) == 0 && err == nil {
		return nil
	}
	return p.parent.addFinalizer(ctx)
}

// askForPolicy holds an object whose annotation is mistyped, or that was deleted before this host could watch it for
// --cascade=orphan and looks as if it may have been.
func (p *pass) askForPolicy(ctx context.Context) Result {
	why := "its children have lost their owner references, and the host cannot tell whether that was by --cascade=orphan"
	if object := p.parent.object(); mayWantOrphans(object) {
		why = fmt.Sprintf("%.40q does not say what becomes of its children", annotatedPolicy(object))
	}
	message := fmt.Sprintf("%s; set annotation %s to %s to keep them, or to %s to go on", why, annotationDeletionPolicy, policyOrphan, policyDelete)
	verdict := pipeline.Verdict{Outcome: abi.OutcomeWait, Reason: "DeletionPolicyNeeded", Message: message}
	settled := p.reportResult(ctx, &pipeline.Result{Verdict: verdict, Status: &pipeline.Status{}})
	return p.hold(verdict, settled)
}

// orphan releases the children in place of the delete stage.
func (p *pass) orphan(ctx context.Context) error {
	if object := p.parent.object(); annotatedPolicy(object) != policyOrphan { // what was only seen must outlast the host
		data := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, object.UID, annotationDeletionPolicy, policyOrphan)
		annotated, err := p.request.Session.Patch(ctx, p.parent.ref, kube.Patch{Type: types.MergePatchType, Data: data})
		if err != nil {
			return err
		}
		p.parent.calls.Object = annotated
	}
	if err := p.children.Orphan(ctx); err != nil {
		return err
	}
	if err := p.remote.orphan(ctx); err != nil {
		p.reconciler.Log.Error(err, "Some orphaned children keep their marks", "object", p.request.Key)
	}
	return p.parent.removeFinalizer(ctx)
}

// releaseIfGone takes the marks off the children of an object that was orphaned with no finalizer to wait for
// the host, so that a later object of the same name does not take them for its own.
func (r *Reconciler) releaseIfGone(ctx context.Context, request Request, current *kube.Object) (released bool, _ error) {
	orphaned := request.Orphaned
	if orphaned == nil || current != nil && current.UID == orphaned.UID && current.HasAnyFinalizer(request.Plan.Finalizers) {
		return false, nil
	}
	owner := childset.Parent{Session: request.Session, Resource: r.Resource, Object: orphaned, Provider: request.Plan.Key.Provider}
	set := childset.New(owner, localInventory{stored: r.Inventory}, &versions{})
	err := set.Orphan(ctx)
	r.tell(orphaned, request.State, set.Notices())
	return err == nil, err
}
