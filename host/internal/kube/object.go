package kube

import (
	"encoding/json"
	"fmt"
	"slices"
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

// ParseObject reads the JSON of an object of a resource.
func ParseObject(resource Resource, data []byte) (*Object, error) {
	return parseObject(resource, gjson.ParseBytes(data))
}

// parseObject reads an object of a resource, which may be a list item with no kind, or metadata alone.
func parseObject(resource Resource, raw gjson.Result) (*Object, error) {
	o := &Object{}
	o.APIVersion, o.Kind = resource.APIVersion(), resource.Kind
	body := make([]byte, 0, len(raw.Raw)+len(o.APIVersion)+len(o.Kind)+32)
	body = fmt.Appendf(body, `{"apiVersion":%q,"kind":%q`, o.APIVersion, o.Kind)
	var metadata []byte
	var partial bool
	raw.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "apiVersion":
		case "kind":
			partial = value.Str == "PartialObjectMetadata"
		case "metadata":
			body = append(body, `,"metadata":`...)
			start := len(body)
			body = o.appendMetadata(body, value)
			metadata = body[start:]
		default:
			body = appendField(append(body, ','), key, value)
		}
		return true
	})
	if err := json.Unmarshal(metadata, &o.ObjectMeta); err != nil {
		return nil, fmt.Errorf("reading a %s from the API server: %w", o.Kind, err)
	}
	if !partial {
		o.Body = slices.Clone(append(body, '}')) // sheds the room that managedFields took
	}
	if resource.GroupResource() == CRDs.GroupResource() {
		o.CRD = summarizeCRD(raw)
	}
	return o, nil
}

func appendField(out []byte, key, value gjson.Result) []byte {
	return append(append(append(out, key.Raw...), ':'), value.Raw...)
}

func (o *Object) appendMetadata(out []byte, metadata gjson.Result) []byte {
	out = append(out, '{')
	empty := len(out)
	metadata.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "managedFields" {
			o.Managers = readManagers(value)
			return true
		}
		if len(out) > empty {
			out = append(out, ',')
		}
		out = appendField(out, key, value)
		return true
	})
	return append(out, '}')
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
