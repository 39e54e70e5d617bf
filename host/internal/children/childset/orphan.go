package childset

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// LostEveryOwnerReference reports whether the parent had children with owner references, and none has one any more.
func (s *Set) LostEveryOwnerReference(found []Child) bool {
	owned := slices.DeleteFunc(slices.Clone(found), func(child Child) bool {
		return child.lifecycle() != children.Owned || s.hasOtherController(child.Object)
	})
	return len(owned) > 0 && !slices.ContainsFunc(owned, func(child Child) bool {
		return slices.ContainsFunc(child.OwnerReferences, s.namesParent)
	})
}

// Orphan takes the marks and the parent's owner reference off every child.
func (s *Set) Orphan(ctx context.Context) error {
	found, err := s.collect(ctx, s.listAll, true) // one that is missed would be collected as garbage
	if err != nil {
		return err
	}
	return s.release(ctx, found, Orphaned)
}

func (s *Set) release(ctx context.Context, found []Child, what NoticeType) error {
	return each(found, func(child Child) error {
		err := s.session.As(child.identity).RetryOnConflict(ctx, child.ref, child.Object, func(live *kube.Object) error { // with the garbage collector
			if live == nil || live != child.Object && !s.isMember(live) {
				return nil
			}
			current := child
			current.Object = live
			_, err := patchMetadata(ctx, s.session, current, s.releasePatch(current))
			if err == nil {
				s.notify(Notice{What: what, Child: child.ID()})
			}
			return err
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("releasing %s: %w", child.ref, err)
		}
		return nil
	})
}

func (s *Set) releasePatch(child Child) *metadataPatch {
	removing := func(keys []string) map[string]*string {
		removed := map[string]*string{}
		for _, key := range keys {
			removed[key] = nil
		}
		return removed
	}
	patch := &metadataPatch{Labels: removing(markLabels), Annotations: removing(markAnnotations)}
	if owners := s.patchFor(child.Object, marks{}); owners != nil {
		patch.OwnerReferences = owners.OwnerReferences
	}
	return patch
}
