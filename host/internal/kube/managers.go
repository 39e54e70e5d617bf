package kube

import (
	"strings"
	"unique"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Managers is what the caches keep of an object's managedFields.
type Managers struct {
	// Applied are the fields that the host's apply owns, in FieldsV1 form.
	Applied string
	// lastEditor is the manager that wrote it last, leaving out the host and writes of the status.
	lastEditor  unique.Handle[string]
	count       uint16
	OrphanWatch OrphanWatch
	// Shared is set if others own fields outside the metadata, and StringData if one of those is a Secret's stringData.
	Shared, StringData bool
}

func readManagers(entries gjson.Result) (m Managers) {
	var lastEdit string
	var served bool
	entries.ForEach(func(_, entry gjson.Result) bool {
		m.count++
		manager := entry.Get("manager").Str
		fields := entry.Get("fieldsV1")
		served = served || manager == FieldManager || manager == orphanWatcher
		switch {
		case manager == orphanWatcher && strings.Contains(fields.Raw, orphanField):
			m.OrphanWatch = Watching
		case manager == orphanWatcher:
			m.OrphanWatch = Tripped
		case manager == FieldManager && entry.Get("operation").Str == string(metav1.ManagedFieldsOperationApply):
			m.Applied = strings.Clone(fields.Raw)
			return true
		case manager != FieldManager && entry.Get("subresource").Str != "status" && entry.Get("time").Str >= lastEdit:
			lastEdit = entry.Get("time").Str
			m.lastEditor = unique.Make(manager)
		}
		fields.ForEach(func(key, _ gjson.Result) bool {
			m.Shared = m.Shared || key.Str != "f:metadata"
			m.StringData = m.StringData || key.Str == "f:stringData"
			return true
		})
		return true
	})
	if !served && m.count > 0 {
		m.OrphanWatch = NeverServed
	}
	return m
}

// DescribeEdit says who has changed a field. Whoever only removes fields leaves no name.
func (m Managers) DescribeEdit(field string) string {
	if m.lastEditor == (unique.Handle[string]{}) {
		return field + ", which someone removes"
	}
	return field + ", which " + m.lastEditor.Value() + " changes"
}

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

// FinalizersPatch replaces those of an object, if it is still at that version.
func FinalizersPatch(object *Object, finalizers []string) Patch {
	return HoldPatch(object, finalizers, false, Metadata{})
}

// HoldPatch is a [FinalizersPatch] that also stores metadata, and with watchOrphans sets up the [OrphanWatch].
func HoldPatch(object *Object, finalizers []string, watchOrphans bool, metadata Metadata) Patch {
	operations := append(metadata.operationsFor(object), patchOperation{"add", "/metadata/finalizers", append([]string{}, finalizers...)})
	entry := metav1.ManagedFieldsEntry{
		Manager:    orphanWatcher,
		Operation:  metav1.ManagedFieldsOperationApply,
		APIVersion: object.APIVersion,
		FieldsType: "FieldsV1",
		FieldsV1:   metav1.NewFieldsV1(orphanWatchFields),
	}
	switch {
	case !watchOrphans || object.Managers.OrphanWatch == Watching:
	case object.Managers.count == 0:
		operations = append(operations, patchOperation{"add", "/metadata/managedFields", []metav1.ManagedFieldsEntry{entry}})
	default: // of two entries with one name, the API server keeps the later
		operations = append(operations, patchOperation{"add", "/metadata/managedFields/-", entry})
	}
	return jsonPatchOf(object, operations)
}
