package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unique"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// managers is what the caches keep of an object's managedFields, besides the fields of the host's own apply.
type managers struct {
	// lastEditor is the manager that wrote it last, leaving out the host and writes of the status.
	lastEditor  unique.Handle[string]
	count       uint16
	orphanWatch OrphanWatch
	// stringData is set if someone has applied that field of a Secret.
	stringData bool
}

func (o *Object) readManagers(entries gjson.Result) {
	var lastEdit string
	var served bool
	entries.ForEach(func(_, entry gjson.Result) bool {
		o.managers.count++
		manager, fields := entry.Get("manager").Str, entry.Get("fieldsV1")
		served = served || manager == FieldManager || manager == orphanWatcher
		switch {
		case manager == orphanWatcher && strings.Contains(fields.Raw, orphanField):
			o.managers.orphanWatch = Watching
		case manager == orphanWatcher:
			o.managers.orphanWatch = Tripped
		case manager == FieldManager && entry.Get("operation").Str == string(metav1.ManagedFieldsOperationApply):
			o.owned = strings.Clone(fields.Raw)
			return true
		case manager != FieldManager && entry.Get("subresource").Str != "status" && entry.Get("time").Str >= lastEdit:
			lastEdit = entry.Get("time").Str
			o.managers.lastEditor = unique.Make(manager)
		}
		fields.ForEach(func(key, _ gjson.Result) bool {
			o.shared = o.shared || key.Str != "f:metadata"
			o.managers.stringData = o.managers.stringData || key.Str == "f:stringData"
			return true
		})
		return true
	})
	if !served && o.managers.count > 0 {
		o.managers.orphanWatch = NeverServed
	}
}

// describeEdit says who has changed a field. Whoever only removes fields leaves no name.
func (m managers) describeEdit(field string) string {
	if m.lastEditor == (unique.Handle[string]{}) {
		return field + ", which someone removes"
	}
	return field + ", which " + m.lastEditor.Value() + " changes"
}

// ownership is an object's managedFields, as read from the API server.
type ownership struct {
	resourceVersion string
	entries         []metav1.ManagedFieldsEntry
	// fields are those of each entry.
	fields []*fieldpath.Set
}

func (f *Family) readOwnership(ctx context.Context, ref Ref) (*ownership, error) {
	body, err := send(ctx, f.session.client.request(http.MethodGet, ref.Resource, ref.Key).SetHeader("Accept", acceptMetadata))
	if err != nil {
		return nil, err
	}
	var stored metav1.PartialObjectMetadata
	if err := json.Unmarshal(body, &stored); err != nil {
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

// take gives the host's apply some fields, and all those of some managers, so that it removes the ones that it leaves
// out. It returns nil if there are none.
func (f *Family) take(ctx context.Context, ref Ref, from *ownership, taken *fieldpath.Set, managers []string) (*Object, error) {
	var kept []metav1.ManagedFieldsEntry
	for i, entry := range from.entries {
		own := entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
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
		Manager: FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: ref.Resource.APIVersion(),
		Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(fields)),
	})
	patch, err := json.Marshal(map[string]map[string][]metav1.ManagedFieldsEntry{"metadata": {"managedFields": kept}})
	if err != nil {
		return nil, err
	}
	return f.session.Patch(ctx, ref, Patch{Type: types.MergePatchType, Data: patch, IfVersion: from.resourceVersion})
}

// inheritFields takes the fields of earlier managers. client-go's csaupgrade does this only for those that did not apply.
func (f *Family) inheritFields(ctx context.Context, ref Ref, live *Object, managers []string) (*Object, error) {
	stored, err := f.readOwnership(ctx, ref)
	if err != nil {
		return nil, err
	}
	stored.resourceVersion = live.ResourceVersion // the one that was found fit to adopt
	patched, err := f.take(ctx, ref, stored, &fieldpath.Set{}, managers)
	if patched == nil && err == nil {
		return live, nil
	}
	return patched, err
}
