package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/children"
)

// Prune carries out what package children decides for those that this pass did not apply. circumstances says what the
// pass knows about each. A kind that cannot be listed gets a notice, and does not keep the others from being pruned.
func (f *Family) Prune(ctx context.Context, circumstances func(Child) children.Pass) error {
	found, err := f.Children(ctx)
	if err != nil {
		f.notify(Notice{What: ListFailed, Detail: err.Error()})
	}
	found = slices.DeleteFunc(found, f.IsApplied)
	passes := make([]children.Pass, len(found))
	var pluginMissing bool
	for i, child := range found {
		passes[i] = circumstances(child)
		if passes[i].PluginMissing && !child.IsKept() {
			pluginMissing = true
			f.notify(Notice{What: PluginMissing, Child: child.Identity(), Detail: child.Author().Plugin})
		}
	}

	f.unwanted = map[Identity]children.Decision{}
	byAction := map[children.Action][]Child{}
	for i, child := range found {
		pass := passes[i]
		pass.PluginMissing = pass.PluginMissing || pluginMissing
		pass.ReadByName = f.read.Has(child.Identity())
		decision := f.decide(ctx, child.Identity(), nil, f.describeStored(child), pass)
		f.unwanted[child.Identity()] = decision
		byAction[decision.Action] = append(byAction[decision.Action], child)
		if decision.Reason == children.NotProven && !child.IsKept() {
			f.notify(Notice{What: PruneHeld, Child: child.Identity()})
		}
	}

	pruned := byAction[children.Prune]
	wasRead := slices.ContainsFunc(pruned, func(child Child) bool { return f.session.alreadyRead(As(ctx, child.account), child.ref) != nil })
	_, err = f.delete(ctx, pruned, Pruned)
	if err == nil && wasRead && !f.session.dryRun {
		f.session.wake() // the phases went by an object that is now gone
	}
	leaving := each(byAction[children.Leave], func(child Child) error { return f.leave(ctx, child) })
	return errors.Join(err, leaving, f.release(ctx, byAction[children.Release], Taken))
}

// IsApplied reports whether this pass has applied a child, or tried to.
func (f *Family) IsApplied(child Child) bool {
	_, applied := f.applied[child.Identity()]
	_, appliedElsewhere := f.wanted.Load(child.UID)
	return applied || appliedElsewhere
}

// DecisionOn returns what pruning decided for a child that was not applied, if the pass got that far.
func (f *Family) DecisionOn(child Child) (decision children.Decision, decided bool) {
	decision, decided = f.unwanted[child.Identity()]
	return decision, decided
}

// leave marks a retained child as one that its parent no longer wants.
func (f *Family) leave(ctx context.Context, child Child) error {
	_, err := f.patchMetadata(ctx, child, &metadataPatch{Annotations: map[string]*string{annotationLifecycle: new(string(children.Left))}})
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) { // the change wakes the parent
		return nil
	}
	return fmt.Errorf("marking %s as no longer applied: %w", child, err)
}

// IsEmpty reports whether no child is left that the host would have to delete. It asks the API server only if the
// caches say so.
func (f *Family) IsEmpty(ctx context.Context) bool {
	if len(f.applied) > 0 {
		return false
	}
	for _, find := range []func(context.Context) ([]Child, error){f.Children, f.LiveChildren} {
		if found, err := find(ctx); err != nil || len(slices.DeleteFunc(found, Child.IsKept)) > 0 {
			return false
		}
	}
	return true
}

// DeleteAll deletes the children that go with their parent, and returns those that are not gone yet.
func (f *Family) DeleteAll(ctx context.Context) (remaining []Child, err error) {
	_, _ = f.Children(ctx) // to be woken as they go
	found, listErr := f.LiveChildren(ctx)
	byAction := map[children.Action][]Child{}
	for _, child := range found {
		action := f.decide(ctx, child.Identity(), nil, f.describeStored(child), children.Pass{ParentGoes: true}).Action
		byAction[action] = append(byAction[action], child)
	}
	remaining, err = f.delete(ctx, byAction[children.Prune], DeletedWithParent)
	return remaining, errors.Join(listErr, err, f.release(ctx, byAction[children.Release], Taken))
}

func (f *Family) delete(ctx context.Context, doomed []Child, what Happening) (remaining []Child, err error) {
	if len(doomed) == 0 {
		return nil, nil
	}
	if err := f.confirmParent(ctx); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = each(doomed, func(child Child) error {
		gone, err := f.deleteOne(ctx, child, what)
		if !gone {
			mu.Lock()
			defer mu.Unlock()
			remaining = append(remaining, child)
		}
		return err
	})
	slices.SortFunc(remaining, func(a, b Child) int { return byKey(a.Object, b.Object) })
	return remaining, err
}

func (f *Family) deleteOne(ctx context.Context, child Child, what Happening) (gone bool, _ error) {
	if child.DeletionTimestamp != nil {
		return false, nil
	}
	// The version guards against a child that has just been released or retained.
	preconditions := metav1.Preconditions{UID: &child.UID, ResourceVersion: &child.ResourceVersion}
	gone, err := f.session.Delete(As(ctx, child.account), child.ref, preconditions, metav1.DeletePropagationBackground)
	switch {
	case apierrors.IsConflict(err): // the change wakes the parent
		return false, nil
	case err != nil:
		return false, fmt.Errorf("deleting %s: %w", child, err)
	}
	f.notify(Notice{What: what, Child: child.Identity()})
	return gone, nil
}

// confirmParent checks with the API server that the parent still asks for what the pass took it to.
func (f *Family) confirmParent(ctx context.Context) error {
	live, err := f.home.GetLive(AsHost(ctx), Ref{Resource: f.resource, Key: f.parent.Key()})
	if err == nil && (!SameIntent(f.parent, live) || !slices.Equal(live.Finalizers, f.parent.Finalizers)) {
		return ErrParentChanged
	}
	return err
}

// SameIntent reports whether an object, which may be nil, differs from an earlier version in no more than its
// status and finalizers. For a kind with no generation, any change counts.
func SameIntent(earlier, now *Object) bool {
	if now == nil || now.UID != earlier.UID {
		return false
	}
	return now.ResourceVersion == earlier.ResourceVersion ||
		now.Generation > 0 && now.Generation == earlier.Generation && maps.Equal(now.Labels, earlier.Labels) && maps.Equal(now.Annotations, earlier.Annotations)
}
