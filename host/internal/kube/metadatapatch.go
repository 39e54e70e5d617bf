package kube

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"
)

// Metadata are labels and annotations that an object is to have, besides any others.
type Metadata struct{ Labels, Annotations map[string]string }

// IsEmpty reports whether there are none.
func (m Metadata) IsEmpty() bool { return len(m.Labels)+len(m.Annotations) == 0 }

// patchOperation is one step of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// MetadataPatch returns nil if the object has all of it already.
func MetadataPatch(object *Object, metadata Metadata) *Patch {
	operations := metadata.operationsFor(object)
	if len(operations) == 0 {
		return nil
	}
	return new(jsonPatchOf(object, operations))
}

// operationsFor goes by the body, since a cache may have left some annotations out of the object's fields.
func (m Metadata) operationsFor(object *Object) []patchOperation {
	return append(addEntries(object.Body, "labels", m.Labels), addEntries(object.Body, "annotations", m.Annotations)...)
}

func addEntries(body []byte, field string, entries map[string]string) (operations []patchOperation) {
	if len(entries) == 0 {
		return nil
	}
	stored := gjson.GetBytes(body, "metadata."+field).Map()
	if len(stored) == 0 && body != nil { // with no body, this could replace what is stored
		return []patchOperation{{"add", "/metadata/" + field, entries}}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if value := stored[key]; !value.Exists() || value.Str != entries[key] {
			operations = append(operations, patchOperation{"add", "/metadata/" + field + "/" + pointerEscaper.Replace(key), entries[key]})
		}
	}
	return operations
}

// jsonPatchOf holds only for the object's present version.
func jsonPatchOf(object *Object, operations []patchOperation) Patch {
	data, _ := json.Marshal(operations) // API types
	return Patch{Type: types.JSONPatchType, Data: data, IfVersion: object.ResourceVersion}
}
