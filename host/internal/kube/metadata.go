package kube

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ReservedPrefix begins the labels, annotations and finalizers that only the host may set.
const ReservedPrefix = "stagehost.dev/"

// ParentKey is the label and the annotation by which a child names its parent.
const ParentKey = ReservedPrefix + "parent"

// ReservedKeys returns the labels, annotations and finalizers of an object that only the host may set.
func ReservedKeys(meta metav1.ObjectMeta) map[string]string {
	keys := map[string]string{}
	add := func(what string, values map[string]string) {
		for key, value := range values {
			if strings.HasPrefix(key, ReservedPrefix) {
				keys[what+" "+key] = value
			}
		}
	}
	add("label", meta.Labels)
	add("annotation", meta.Annotations)
	for _, finalizer := range meta.Finalizers {
		add("finalizer", map[string]string{finalizer: ""})
	}
	return keys
}

// ObjectID is what makes two objects the same parent or child. It leaves out the version and the UID.
type ObjectID struct {
	schema.GroupKind
	types.NamespacedName
}

// String is how messages name the object.
func (i ObjectID) String() string { return Describe(i.Kind, i.NamespacedName) }

// Path is the namespace and name, or the name alone.
func (i ObjectID) Path() string { return strings.TrimPrefix(i.NamespacedName.String(), "/") }

// ID is the object's group, kind, namespace and name.
func (o *Object) ID() ObjectID { return ObjectID{o.GroupVersionKind().GroupKind(), o.Key()} }

// ID is the object's group, kind, namespace and name.
func (r Ref) ID() ObjectID { return ObjectID{r.Resource.GroupKind(), r.Key} }

// InCluster is how messages say where an object is.
func InCluster(what, cluster string) string {
	if cluster == "" {
		return what
	}
	return what + " in cluster " + cluster
}

// HomeNamespace is where an object's grants hold by default: its namespace, or for a Namespace itself.
func HomeNamespace(resource Resource, key types.NamespacedName) string {
	if resource.IsNamespace() {
		return key.Name
	}
	return key.Namespace
}

// CompareKeys orders objects by namespace and name.
func CompareKeys(a, b *Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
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

// SameAsApplied reports whether two versions of an object, which may be nil, differ only in the status and in metadata that
// others own. Whoever changes a field takes it from the host's apply, so the values of the metadata need no comparing.
func SameAsApplied(a, b *Object) bool {
	if a == nil || b == nil || a.Managers.Applied == "" {
		return false
	}
	return a.UID == b.UID &&
		a.Managers.Applied == b.Managers.Applied &&
		a.DeletionTimestamp == nil && b.DeletionTimestamp == nil &&
		reflect.DeepEqual(a.OwnerReferences, b.OwnerReferences) &&
		maps.Equal(ReservedKeys(a.ObjectMeta), ReservedKeys(b.ObjectMeta)) &&
		(!b.Managers.Shared || a.Body != nil && b.Body != nil && slices.Equal(a.content(), b.content()))
}

// content returns the keys and values of all fields but the metadata and the status.
func (o *Object) content() (fields []string) {
	view(o.Body).ForEach(func(key, value gjson.Result) bool {
		if key.Str != "metadata" && key.Str != "status" {
			fields = append(fields, key.Raw, value.Raw)
		}
		return true
	})
	return fields
}

// IsHeld reports whether something keeps a deleted object from going.
func IsHeld(resource Resource, o *Object) bool {
	grace := o.DeletionGracePeriodSeconds
	return o.DeletionTimestamp != nil && (len(o.Finalizers) > 0 || grace != nil && *grace > 0 || resource.IsNamespace())
}

// HasAnyFinalizer reports whether the object has one of the finalizers.
func (o *Object) HasAnyFinalizer(finalizers []string) bool {
	return slices.ContainsFunc(o.Finalizers, func(f string) bool { return slices.Contains(finalizers, f) })
}

// FinalizersWithout returns the object's finalizers, less some.
func (o *Object) FinalizersWithout(finalizers []string) []string {
	return slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return slices.Contains(finalizers, f) })
}

// HasOwner reports whether an owner reference has the UID.
func (o *Object) HasOwner(uid types.UID) bool {
	return slices.ContainsFunc(o.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}
