package childset

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// ownership is an object's managedFields, as read from the API server.
type ownership struct {
	resourceVersion string
	entries         []metav1.ManagedFieldsEntry
	// fields are those of each entry.
	fields []*fieldpath.Set
}

func (a *applier) readOwnership(ctx context.Context, ref kube.Ref) (*ownership, error) {
	stored, err := a.session.Client().GetManagedFields(ctx, ref)
	if err != nil {
		return nil, err
	}
	o := &ownership{resourceVersion: stored.ResourceVersion, entries: stored.ManagedFields}
	for _, entry := range o.entries {
		fields := &fieldpath.Set{}
		if entry.FieldsV1 != nil {
			if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
				return nil, err
			}
		}
		o.fields = append(o.fields, fields)
	}
	return o, nil
}

// isOwned reports whether any manager has a field, or a field within it.
func (o *ownership) isOwned(path fieldpath.Path) bool {
	return slices.ContainsFunc(o.fields, func(fields *fieldpath.Set) bool {
		if fields.Has(path) {
			return true
		}
		for _, element := range path {
			fields = fields.WithPrefix(element)
		}
		return !fields.Empty()
	})
}

// release takes some fields, and all within them, from every manager. It returns those.
func (o *ownership) release(fields *fieldpath.Set) (*fieldpath.Set, error) {
	released := fields
	for i, owned := range o.fields {
		o.fields[i] = owned.RecursiveDifference(fields)
		released = released.Union(owned.Difference(o.fields[i]))
		encoded, err := o.fields[i].ToJSON()
		if err != nil {
			return nil, err
		}
		o.entries[i].FieldsV1 = metav1.NewFieldsV1(string(encoded))
	}
	return released, nil
}

// take gives the host's apply some fields, and all those of some managers, so that it removes the ones that it leaves
// out. It returns nil if there are none.
func (a *applier) take(ctx context.Context, ref kube.Ref, from *ownership, taken *fieldpath.Set, managers []string) (*kube.Object, error) {
	var kept []metav1.ManagedFieldsEntry
	for i, entry := range from.entries {
		own := entry.Manager == kube.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
		if entry.Subresource == "" && (own || slices.Contains(managers, entry.Manager)) {
			taken = taken.Union(from.fields[i])
		} else {
			kept = append(kept, entry)
		}
	}
	if taken.Empty() {
		return nil, nil
	}
	fields, err := taken.ToJSON()
	if err != nil {
		return nil, err
	}
	kept = append(kept, metav1.ManagedFieldsEntry{
		Manager: kube.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: ref.Resource.APIVersion(),
		Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(fields)),
	})
	patch, err := json.Marshal(map[string]map[string][]metav1.ManagedFieldsEntry{"metadata": {"managedFields": kept}})
	if err != nil {
		return nil, err
	}
	return a.session.Patch(ctx, ref, kube.Patch{Type: types.MergePatchType, Data: patch, IfVersion: from.resourceVersion})
}

// inheritFields takes the fields of earlier managers. client-go's csaupgrade does this only for those that did not apply.
func (a *applier) inheritFields(ctx context.Context, ref kube.Ref, live *kube.Object, managers []string) (*kube.Object, error) {
	stored, err := a.readOwnership(ctx, ref)
	if err != nil {
		return nil, err
	}
	stored.resourceVersion = live.ResourceVersion // the one that was found fit to adopt
	patched, err := a.take(ctx, ref, stored, &fieldpath.Set{}, managers)
	if patched == nil && err == nil {
		return live, nil
	}
	return patched, err
}
