package childset

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// Repair gives children back the label that names their parent, and points their owner references at its present UID,
// as after a restore. The only error is [ErrParentChanged]: a child that cannot be repaired affects only itself.
func (s *Set) Repair(ctx context.Context, found []Child) error {
	var inDoubt []Child
	for _, child := range found {
		if !s.isPlainlyIntact(child) {
			inDoubt = append(inDoubt, child)
		}
	}
	return each(inDoubt, func(child Child) error {
		if child.DeletionTimestamp != nil || s.hasOtherController(child.Object) && child.lifecycle() == children.Owned {
			return nil
		}
		var err error
		want := marks{labels: map[string]string{labelParent: s.id}}
		switch {
		case child.lifecycle() == children.Owned:
			want.owner = s.controllerRef()
			_, err = s.mend(ctx, s.session, child, want)
		case child.Labels[labelParent] != s.id:
			_, err = patchMetadata(ctx, s.session, child, &metadataPatch{Labels: map[string]*string{labelParent: &s.id}})
		}
		switch {
		case errors.Is(err, ErrParentChanged):
			return err
		case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
			s.followConflict(ctx, child)
		case err != nil:
			s.notify(Notice{What: RepairFailed, Child: child.ID(), Detail: err.Error()})
		}
		return nil
	})
}

// isPlainlyIntact is true of nearly every child in nearly every pass, and is quick to tell.
func (s *Set) isPlainlyIntact(child Child) bool {
	owners := child.OwnerReferences
	isOwned := len(owners) == 1 && s.namesParent(owners[0]) && s.ownedByParent(child.Object)
	return child.Labels[labelParent] == s.id && (isOwned || child.lifecycle() != children.Owned)
}

// mend gives a child the marks without touching the rest of it.
func (s *Set) mend(ctx context.Context, through *session.Session, child Child, want marks) (*kube.Object, error) {
	patch := s.patchFor(child.Object, want)
	if patch == nil {
		return child.Object, nil
	}
	if err := s.mayOwn(ctx, child.Object, want); err != nil {
		return nil, err
	}
	return patchMetadata(ctx, through, child, patch)
}

// mayOwn guards against putting back an owner reference that --cascade=orphan has just removed.
func (s *Set) mayOwn(ctx context.Context, child *kube.Object, want marks) error {
	if want.owner == nil || s.ownedByParent(child) {
		return nil
	}
	live, err := s.parent.Session.Client().Get(ctx, s.parent.ref())
	if err == nil && (live == nil || live.UID != s.parent.Object.UID || live.DeletionTimestamp != nil) {
		return ErrParentChanged
	}
	return err
}

func patchMetadata(ctx context.Context, through *session.Session, child Child, patch *metadataPatch) (*kube.Object, error) {
	data, err := json.Marshal(map[string]*metadataPatch{"metadata": patch})
	if err != nil {
		return nil, err
	}
	return through.As(child.identity).Patch(ctx, child.ref, kube.Patch{Type: types.MergePatchType, Data: data, IfVersion: child.ResourceVersion})
}
