package childset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// Prune carries out what package children decides for those that this pass did not apply. circumstances says what the
// pass knows about each. A kind that cannot be listed gets a notice, and does not keep the others from being pruned.
func (s *Set) Prune(ctx context.Context, circumstances func(Child) children.Pass) error {
	found, err := s.unappliedChildren(ctx)
	if err != nil {
		s.notify(Notice{What: ListFailed, Detail: err.Error()})
	}
	passes := make([]children.Pass, len(found))
	var pluginMissing bool
	for i, child := range found {
		passes[i] = circumstances(child)
		if passes[i].PluginMissing && !child.IsKept() {
			pluginMissing = true
			s.notify(Notice{What: PluginMissing, Child: child.ID(), Detail: child.Author().Plugin})
		}
	}

	s.unwanted = map[kube.ObjectID]children.Decision{}
	byAction := map[children.Action][]Child{}
	for i, child := range found {
		pass := passes[i]
		pass.PluginMissing = pass.PluginMissing || pluginMissing
		pass.ReadByName = s.read.Has(child.ID())
		decision := s.decide(ctx, child.ID(), nil, s.describeStored(child), pass)
		s.unwanted[child.ID()] = decision
		byAction[decision.Action] = append(byAction[decision.Action], child)
		if decision.Reason == children.NotProven && !child.IsKept() {
			s.notify(Notice{What: PruneHeld, Child: child.ID()})
		}
	}

	pruned := byAction[children.Prune]
	wasRead := slices.ContainsFunc(pruned, func(child Child) bool { return s.session.As(child.identity).AlreadyRead(ctx, child.ref) != nil })
	_, err = s.delete(ctx, pruned, Pruned)
	if err == nil && wasRead && !s.session.IsDryRun() {
		s.session.Tracker().Invalidate() // the phases went by an object that is now gone
	}
	leaving := each(byAction[children.Leave], func(child Child) error { return s.leave(ctx, child) })
	return errors.Join(err, leaving, s.release(ctx, byAction[children.Release], Taken))
}

// IsApplied reports whether this pass has applied a child, or tried to.
func (s *Set) IsApplied(child Child) bool {
	_, applied := s.applied[child.ID()]
	_, appliedElsewhere := s.shared.remoteUIDs.Load(child.UID)
	return applied || appliedElsewhere
}

// DecisionOn returns what pruning decided for a child that was not applied, if the pass got that far.
func (s *Set) DecisionOn(child Child) (decision children.Decision, decided bool) {
	decision, decided = s.unwanted[child.ID()]
	return decision, decided
}

// leave marks a retained child as one that its parent no longer wants.
func (s *Set) leave(ctx context.Context, child Child) error {
	_, err := patchMetadata(ctx, s.session, child, &metadataPatch{Annotations: map[string]*string{annotationLifecycle: new(string(children.Left))}})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		s.followConflict(ctx, child)
		return nil
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("marking %s as no longer applied: %w", child, err)
}

// IsEmpty reports whether no child is left that the host would have to delete. It asks the API server only if the
// caches say so.
func (s *Set) IsEmpty(ctx context.Context) bool {
	if len(s.applied) > 0 {
		return false
	}
	for _, find := range []func(context.Context) ([]Child, error){s.Children, s.LiveChildren} {
		if found, err := find(ctx); err != nil || len(slices.DeleteFunc(found, Child.IsKept)) > 0 {
			return false
		}
	}
	return true
}

// DeleteAll deletes the children that go with their parent, and returns those that are not gone yet.
func (s *Set) DeleteAll(ctx context.Context) (remaining []Child, err error) {
	_, _ = s.WatchedChildren(ctx) // to be woken as they go
	found, listErr := s.LiveChildren(ctx)
	byAction := map[children.Action][]Child{}
	for _, child := range found {
		action := s.decide(ctx, child.ID(), nil, s.describeStored(child), children.Pass{ParentGoes: true}).Action
		byAction[action] = append(byAction[action], child)
	}
	remaining, err = s.delete(ctx, byAction[children.Prune], DeletedWithParent)
	return remaining, errors.Join(listErr, err, s.release(ctx, byAction[children.Release], Taken))
}

func (s *Set) delete(ctx context.Context, unwanted []Child, what NoticeType) (remaining []Child, err error) {
	if len(unwanted) == 0 {
		return nil, nil
	}
	if err := s.confirmParent(ctx); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = each(unwanted, func(child Child) error {
		gone, err := s.deleteOne(ctx, child, what)
		if !gone {
			mu.Lock()
			defer mu.Unlock()
			remaining = append(remaining, child)
		}
		return err
	})
	slices.SortFunc(remaining, func(a, b Child) int { return kube.CompareKeys(a.Object, b.Object) })
	return remaining, err
}

func (s *Set) deleteOne(ctx context.Context, child Child, what NoticeType) (gone bool, _ error) {
	if child.DeletionTimestamp != nil {
		return false, nil
	}
	// The version guards against a child that has just been released or retained.
	preconditions := metav1.Preconditions{UID: &child.UID, ResourceVersion: &child.ResourceVersion}
	gone, err := s.session.As(child.identity).Delete(ctx, child.ref, preconditions, metav1.DeletePropagationBackground)
	switch {
	case apierrors.IsConflict(err):
		s.followConflict(ctx, child)
		return false, nil
	case err != nil:
		return false, fmt.Errorf("deleting %s: %w", child, err)
	}
	s.notify(Notice{What: what, Child: child.ID()})
	return gone, nil
}

// confirmParent checks with the API server that the parent still asks for what the pass took it to.
func (s *Set) confirmParent(ctx context.Context) error {
	live, err := s.parent.Session.GetLive(ctx, s.parent.ref())
	if err == nil && (!kube.SameIntent(s.parent.Object, live) || !slices.Equal(live.Finalizers, s.parent.Object.Finalizers)) {
		return ErrParentChanged
	}
	return err
}

// CheckDelete returns why a phase may not delete an object now.
func (s *Set) CheckDelete(ctx context.Context, identity kube.Identity, ref kube.Ref) error {
	if !s.plugins.IsUnproven() {
		return nil
	}
	caller := s.session.As(identity)
	live, err := caller.Metadata(ctx, ref)
	if err != nil {
		return err
	}
	if live == nil { // the cache may be behind
		live, err = caller.GetLive(ctx, ref)
	}
	if live == nil || live.DeletionTimestamp != nil {
		return err
	}
	return s.holdUnlessLastGoodDeletes(ctx, ref)
}

// CheckOperatorDelete is [Set.CheckDelete] for an imported operator, which need not be able to watch what it deletes.
func (s *Set) CheckOperatorDelete(ctx context.Context, identity kube.Identity, request kube.Request) error {
	if !s.plugins.IsUnproven() {
		return nil
	}
	if request.Ref.Key.Name != "" {
		live, err := s.session.As(identity).Client().Get(ctx, request.Ref)
		if err == nil && (live == nil || live.DeletionTimestamp != nil) {
			return nil
		}
	}
	return s.holdUnlessLastGoodDeletes(ctx, request.DeletedRef())
}

func (s *Set) holdUnlessLastGoodDeletes(ctx context.Context, ref kube.Ref) error {
	if s.plugins.LastGoodDeletes(ctx, s.cluster, ref.ID()) {
		return nil
	}
	s.notify(Notice{What: DeleteHeld, Child: ref.ID()})
	return kube.Errorf(metav1.StatusReasonConflict, "the last good version would not delete %s, so this one may only once it has been promoted", ref)
}
