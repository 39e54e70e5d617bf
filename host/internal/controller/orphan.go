package controller

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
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

func (p *pass) annotatedPolicy() deletionPolicy {
	return deletionPolicy(p.object().Annotations[annotationDeletionPolicy])
}

func (p *pass) wantsOrphans() bool { return p.annotatedPolicy() == policyOrphan }

// holdForOrphans does not wait for preflight, since the children that are to be kept exist already.
func (p *pass) holdForOrphans(ctx context.Context) error {
	if slices.Contains(p.object().Finalizers, p.assembly.finalizer) {
		_ = p.AddFinalizer(ctx) // for its watch, which the next pass tries again
		return nil
	}
	if !p.wantsOrphans() {
		return nil
	}
	if children, _ := p.family.Children(ctx); len(children) == 0 {
		return nil
	}
	return p.AddFinalizer(ctx)
}

// deletionPolicy says orphan only if that was asked for, by the annotation or with --cascade=orphan.
func (p *pass) deletionPolicy(ctx context.Context) (deletionPolicy, error) {
	object := p.object()
	sawOrphanFinalizer := slices.Contains(object.Finalizers, metav1.FinalizerOrphanDependents) || p.orphaned != nil && p.orphaned.UID == object.UID
	// Foreground deletion too takes the owner reference off a child, if it has another owner.
	p.memory.foreground = p.memory.foreground || slices.Contains(object.Finalizers, metav1.FinalizerDeleteDependents)
	switch {
	case p.wantsOrphans():
		return policyOrphan, nil
	case object.DeletionTimestamp == nil:
		return policyDelete, nil
	case sawOrphanFinalizer || object.Managers.OrphanWatch == kube.Tripped:
		return policyOrphan, nil
	case object.Managers.OrphanWatch != kube.Unwatched || p.memory.foreground || p.annotatedPolicy() == policyDelete:
		return policyDelete, nil
	}

	children, err := p.family.LiveChildren(ctx)
	if p.family.LostEveryOwnerReference(children) {
		return policyUnknown, nil
	}
	if kube.IsRefusal(err) {
		p.events.send(object.TypeMeta, object, false, "DeleteFailed", err.Error())
	}
	return policyDelete, err
}

// askForPolicy holds an object that was deleted before this host could watch it for --cascade=orphan, and looks as if it
// may have been.
func (p *pass) askForPolicy(ctx context.Context) error {
	message := fmt.Sprintf("its children have lost their owner references, and the host cannot tell whether that was by --cascade=orphan; "+
		"set annotation %s to %s to keep them, or to %s to go on", annotationDeletionPolicy, policyOrphan, policyDelete)
	result := pipeline.Result{Verdict: pipeline.Verdict{Outcome: abi.OutcomeWait, Reason: "DeletionPolicyNeeded", Message: message}, Status: &pipeline.Status{}}
	p.reportResult(ctx, &result)
	p.summarize(result.Verdict, 0)
	return nil
}

// orphan releases the children in place of the delete stage.
func (p *pass) orphan(ctx context.Context) error {
	if !p.wantsOrphans() { // what was only seen must outlast the host
		data := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, p.object().UID, annotationDeletionPolicy, policyOrphan)
		annotated, err := p.session.Patch(ctx, p.ref(), kube.Patch{Type: types.MergePatchType, Data: data})
		if err != nil {
			return err
		}
		p.calls.Object = annotated
	}
	if err := p.family.Orphan(ctx); err != nil {
		return err
	}
	p.releaseAbroad(ctx)
	p.released = true
	return p.dropFinalizer(ctx)
}

// releaseIfGone takes the marks off the children of an object that was orphaned with no finalizer to wait for
// the host, so that a later object of the same name does not take them for its own.
func (p *pass) releaseIfGone(ctx context.Context, current *kube.Object) error {
	if p.orphaned == nil || current != nil && current.UID == p.orphaned.UID && holdsAny(current, p.plan.finalizers) {
		return nil
	}
	family := childset.New(childset.Parent{Session: p.session, Resource: p.resource, Object: p.orphaned, Provider: p.plan.key.Provider}, p, p)
	err := family.Orphan(ctx)
	p.released = err == nil
	p.tell(p.orphaned, family.Notices())
	return err
}
