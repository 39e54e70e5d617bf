package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/children"
)

// A delete with --cascade=orphan adds the finalizer "orphan", and the garbage collector takes it off again in a moment.
// A host that was down sees neither. So the host claims that finalizer ahead of time, in a managedFields entry of its
// own. The API server strikes a field from every entry when it is removed, which leaves proof that it was there.
const (
	orphanWatcher = FieldManager + "-orphan-watch"
	orphanField   = `"v:\"` + metav1.FinalizerOrphanDependents + `\""`
	// The second field is never set. It keeps the entry, which would go with its last field.
	orphanWatchFields = `{"f:metadata":{"f:finalizers":{` + orphanField + `:{},"v:\"` + ReservedPrefix + `orphan-watch\"":{}}}}`
)

// OrphanWatch is what an object's managedFields say of a delete with --cascade=orphan.
type OrphanWatch uint8

// The states of the watch.
const (
	// Unwatched objects have no entry, and may have been served by a host that kept none.
	Unwatched OrphanWatch = iota
	// NeverServed objects have no entry, and managedFields that show no write by a host. That is how a restore leaves them.
	NeverServed
	// Watching means that there has been no such delete.
	Watching
	// Tripped means that there has.
	Tripped
)

// OrphanWatch returns the state of the object's.
func (o *Object) OrphanWatch() OrphanWatch { return o.managers.orphanWatch }

// SetFinalizers replaces those of an object, if it is still at that version. With watchOrphans it also sets up the
// [OrphanWatch], in the same request.
func (s *Session) SetFinalizers(ctx context.Context, ref Ref, object *Object, finalizers []string, watchOrphans bool) (*Object, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch := []operation{{"add", "/metadata/finalizers", append([]string{}, finalizers...)}}
	entry := metav1.ManagedFieldsEntry{
		Manager: orphanWatcher, Operation: metav1.ManagedFieldsOperationApply, APIVersion: ref.Resource.APIVersion(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(orphanWatchFields),
	}
	switch {
	case !watchOrphans || object.OrphanWatch() == Watching:
	case object.managers.count == 0:
		patch = append(patch, operation{"add", "/metadata/managedFields", []metav1.ManagedFieldsEntry{entry}})
	default: // of two entries with one name, the API server keeps the later
		patch = append(patch, operation{"add", "/metadata/managedFields/-", entry})
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return s.Patch(ctx, ref, Patch{Type: types.JSONPatchType, Data: data, IfVersion: object.ResourceVersion})
}

// LostEveryOwnerReference reports whether the parent had children with owner references, and none has one any more.
func (f *Family) LostEveryOwnerReference(found []Child) bool {
	owned := slices.DeleteFunc(slices.Clone(found), func(child Child) bool {
		return child.lifecycle() != children.Owned || f.hasOtherController(child.Object)
	})
	return len(owned) > 0 && !slices.ContainsFunc(owned, func(child Child) bool {
		return slices.ContainsFunc(child.OwnerReferences, f.namesParent)
	})
}

// Orphan takes the marks and the parent's owner reference off every child.
func (f *Family) Orphan(ctx context.Context) error {
	found, err := f.collect(ctx, f.listAll, true) // one that is missed would be collected as garbage
	if err != nil {
		return err
	}
	return f.release(ctx, found, Orphaned)
}

func (f *Family) release(ctx context.Context, found []Child, what Happening) error {
	return each(found, func(child Child) error {
		id := child.Identity()
		for attempt := 1; ; attempt++ {
			_, err := f.patchMetadata(ctx, child, f.releasePatch(child))
			if err == nil {
				f.notify(Notice{What: what, Child: id})
			}
			if apierrors.IsConflict(err) && attempt < maxAttempts { // the garbage collector is at it too
				child.Object, err = f.session.GetLive(As(ctx, child.account), child.ref)
				if child.Object != nil && f.isMember(child.Object) {
					continue
				}
			}
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("releasing %s: %w", child.ref, err)
			}
			return nil
		}
	})
}

func (f *Family) releasePatch(child Child) *metadataPatch {
	removing := func(keys []string) map[string]*string {
		removed := map[string]*string{}
		for _, key := range keys {
			removed[key] = nil
		}
		return removed
	}
	patch := &metadataPatch{Labels: removing(markLabels), Annotations: removing(markAnnotations)}
	if owners := f.patchFor(child.Object, marks{}); owners != nil {
		patch.OwnerReferences = owners.OwnerReferences
	}
	return patch
}
