package kube

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Object is one version of an object. It is shared, and must not be changed.
type Object struct {
	metav1.PartialObjectMetadata
	// Body is the object as JSON, without managedFields. It is nil if only the metadata is known.
	Body []byte
	// CRD is set for a CustomResourceDefinition.
	CRD *CRD

	Managers Managers
	// AppliedHash is that of the apply that this version was the answer to, if it was one.
	AppliedHash string
}

// DeepCopyObject makes an Object fit client-go's reflector.
func (o *Object) DeepCopyObject() runtime.Object { return new(*o) }

// Key is the object's namespace and name.
func (o *Object) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// String is how messages name the object.
func (o *Object) String() string { return Describe(o.Kind, o.Key()) }

// Describe is how messages name an object.
func Describe(kind string, key types.NamespacedName) string {
	return kind + " " + strings.TrimPrefix(key.String(), "/")
}

// Decode reads the body into a Go value.
func (o *Object) Decode(into any) error { return json.Unmarshal(o.Body, into) }

// MetadataJSON is the object with nothing but its type and metadata.
func (o *Object) MetadataJSON() []byte {
	data, _ := json.Marshal(o.PartialObjectMetadata) // cannot fail
	return data
}

// Status returns the decoded status, or nil if there is none.
func (o *Object) Status() (status map[string]any) {
	_ = utiljson.Unmarshal([]byte(gjson.GetBytes(o.Body, "status").Raw), &status)
	return status
}

// WithStatus returns the body with another status.
func (o *Object) WithStatus(status []byte) []byte {
	body := append(make([]byte, 0, len(o.Body)+len(status)+16), '{')
	gjson.ParseBytes(o.Body).ForEach(func(key, value gjson.Result) bool {
		if key.Str != "status" {
			body = append(appendField(body, key, value), ',')
		}
		return true
	})
	return append(append(append(body, `"status":`...), status...), '}')
}

// WithoutBody returns the metadata alone.
func (o *Object) WithoutBody() *Object {
	stripped := *o
	stripped.Body = nil
	return &stripped
}

// Size is about how many bytes an object takes in a cache.
type Size struct {
	// Body includes the annotations of an object that has one, since they may hold a copy of it.
	Metadata, Body int64
}

// Size is zero for nil.
func (o *Object) Size() Size {
	if o == nil {
		return Size{}
	}
	const perObject, perEntry = 768, 64
	sizeOf := func(values map[string]string) (size int) {
		for key, value := range values {
			size += perEntry + len(key) + len(value)
		}
		return size
	}
	metadata := perObject + len(o.Name) + len(o.GenerateName) + len(o.Namespace) + len(o.UID) + len(o.ResourceVersion)
	metadata += sizeOf(o.Labels) + len(o.Managers.Applied)
	for _, owner := range o.OwnerReferences {
		metadata += 2*perEntry + len(owner.APIVersion) + len(owner.Kind) + len(owner.Name) + len(owner.UID)
	}
	for _, finalizer := range o.Finalizers {
		metadata += perEntry + len(finalizer)
	}
	if o.Body == nil {
		return Size{Metadata: int64(metadata + sizeOf(o.Annotations))}
	}
	return Size{Metadata: int64(metadata), Body: int64(len(o.Body) + sizeOf(o.Annotations))}
}

func appendField(out []byte, key, value gjson.Result) []byte {
	return append(append(append(out, key.Raw...), ':'), value.Raw...)
}

// CompareVersions orders two resource versions of one resource. A server with opaque versions gives no order,
// and then the first counts as the newer.
func CompareVersions(a, b string) int {
	if a == b {
		return 0
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return 1
	}
	return order
}
