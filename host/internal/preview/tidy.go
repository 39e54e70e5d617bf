package preview

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// Tidy is an object of any kind, without what differs from one run to the next.
type Tidy = map[string]any

// Tidied leaves out the metadata that a server sets, the times of conditions and, unless they are asked for, the
// host's marks and owner reference.
func Tidied(object *kube.Object, marks bool) Tidy {
	if object == nil {
		return nil
	}
	var tidy Tidy
	_ = utiljson.Unmarshal(object.Body, &tidy) // it was parsed before
	metadata, _ := tidy["metadata"].(Tidy)
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp"} {
		delete(metadata, field)
	}
	if owners, _ := metadata["ownerReferences"].([]any); !marks && object.Annotations[kube.ReservedPrefix+"lifecycle"] == "owned" {
		metadata["ownerReferences"] = slices.DeleteFunc(owners, func(owner any) bool { return owner.(Tidy)["controller"] == true })
	}
	for _, field := range []string{"labels", "annotations", "ownerReferences"} {
		values, _ := metadata[field].(Tidy)
		maps.DeleteFunc(values, func(key string, _ any) bool { return !marks && isMark(key) })
		if owners, _ := metadata[field].([]any); len(values)+len(owners) == 0 {
			delete(metadata, field)
		}
	}
	conditions, _, _ := unstructured.NestedFieldNoCopy(tidy, "status", "conditions")
	list, _ := conditions.([]any)
	for _, condition := range list {
		fields, _ := condition.(Tidy)
		delete(fields, "lastTransitionTime")
	}
	return tidy
}

func isMark(key string) bool {
	return childset.IsMark(key) || strings.HasPrefix(key, kube.ReservedPrefix+"installed")
}

// maskSecret shows which values change, as kubectl diff does, and not what they are.
func maskSecret(before, after Tidy) {
	old, _ := before["data"].(Tidy)
	now, _ := after["data"].(Tidy)
	for key, value := range old {
		old[key] = "***"
		if other, stays := now[key]; stays && other != value {
			old[key], now[key] = "*** (before)", "*** (after)"
		}
	}
	for key, value := range now {
		if value != "*** (after)" {
			now[key] = "***"
		}
	}
	for _, secret := range []Tidy{before, after} {
		delete(secret, "stringData")
		unstructured.RemoveNestedField(secret, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	}
}
