package childset

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/drift"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// serverFields are the metadata that an object which was read and applied again should not carry back.
var serverFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	"managedFields", "selfLink",
}

// Manifest is an object that a plugin wants written.
type Manifest struct{ unstructured.Unstructured }

// ParseManifest reads a manifest. Decisions are taken on the parsed form, and that is what is sent, so that a
// repeated or oddly cased key cannot mean one thing here and another to the API server.
func ParseManifest(data []byte) (*Manifest, error) {
	m := &Manifest{}
	if err := utiljson.Unmarshal(data, &m.Object); err != nil || m.Object == nil {
		return nil, kube.Errorf(metav1.StatusReasonBadRequest, "an object must be a JSON object, not %.40s", data)
	}
	if m.Object["metadata"] == nil {
		m.Object["metadata"] = map[string]any{} // a review has none
	}
	metadata, isObject := m.Object["metadata"].(map[string]any)
	if !isObject {
		return nil, kube.Errorf(metav1.StatusReasonBadRequest, "the metadata of a %s must be an object", m.GetKind())
	}
	for _, field := range serverFields {
		delete(metadata, field)
	}
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil })
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedStringMap(metadata, field); err != nil {
			return nil, kube.Errorf(metav1.StatusReasonBadRequest, "metadata.%s of %s %q must map strings to strings", field, m.GetKind(), m.GetName())
		}
	}
	if _, _, err := unstructured.NestedStringSlice(metadata, "finalizers"); err != nil {
		return nil, kube.Errorf(metav1.StatusReasonBadRequest, "metadata.finalizers of %s %q must list strings", m.GetKind(), m.GetName())
	}
	return m, nil
}

// Name is the manifest's kind, namespace and name.
func (m *Manifest) Name() abi.ObjectRef {
	return abi.ObjectRef{APIVersion: m.GetAPIVersion(), Kind: m.GetKind(), Namespace: m.GetNamespace(), Name: m.GetName()}
}

// RefuseReserved fails if the manifest sets what only the host may.
func (m *Manifest) RefuseReserved() error {
	reserved := kube.ReservedKeys(metav1.ObjectMeta{Labels: m.GetLabels(), Annotations: m.GetAnnotations(), Finalizers: m.GetFinalizers()})
	if len(reserved) == 0 {
		return nil
	}
	return kube.Errorf(metav1.StatusReasonForbidden, "%s is the host's to set; leave out keys that begin with %s",
		slices.Min(slices.Collect(maps.Keys(reserved))), kube.ReservedPrefix)
}

// normalize leaves only what the API server will record as applied. It takes a reference to the parent out of the
// manifest and into the item, since the host repairs that one itself.
func (s *Set) normalize(item *Item) error {
	m, ref := item.Manifest(), item.Ref
	var hasHostsOwner bool
	if m.GetLabels()[labelParent] == s.id { // a child that was read and is applied again
		hasHostsOwner = m.GetAnnotations()[annotationLifecycle] == string(children.Owned)
		for _, key := range markLabels {
			unstructured.RemoveNestedField(m.Object, "metadata", "labels", key)
		}
		for _, key := range markAnnotations {
			unstructured.RemoveNestedField(m.Object, "metadata", "annotations", key)
		}
	}
	if owners := m.GetOwnerReferences(); len(owners) > 0 {
		if i := slices.IndexFunc(owners, s.namesParent); i >= 0 && !hasHostsOwner {
			item.owner = new(owners[i])
			item.owner.UID = s.parent.Object.UID // a stale one would have the garbage collector take the child
		}
		m.SetOwnerReferences(slices.DeleteFunc(owners, s.namesParent))
	}
	metadata := m.Object["metadata"].(map[string]any)
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return drift.IsEmpty(value) })
	m.SetNamespace(ref.Key.Namespace)
	if ref.Resource.HasStatus {
		delete(m.Object, "status")
	}
	if ref.Resource.IsSecret() {
		if err := foldStringData(m); err != nil {
			return err
		}
	}
	return m.RefuseReserved()
}

// foldStringData moves stringData into data. The API server would track ownership of the one and store the other.
func foldStringData(m *Manifest) error {
	texts, _, err := unstructured.NestedNullCoercingStringMap(m.Object, "stringData")
	if err != nil {
		return kube.Errorf(metav1.StatusReasonBadRequest, "stringData must map strings to strings")
	}
	delete(m.Object, "stringData")
	if len(texts) > 0 && m.Object["data"] == nil {
		m.Object["data"] = map[string]any{}
	}
	for key, text := range texts {
		if unstructured.SetNestedField(m.Object, base64.StdEncoding.EncodeToString([]byte(text)), "data", key) != nil {
			return kube.Errorf(metav1.StatusReasonBadRequest, "data must map strings to strings")
		}
	}
	return nil
}

// withMarks returns the body of an apply.
func withMarks(content map[string]any, m marks, applied string, dropped []string, precondition metav1.ObjectMeta) ([]byte, error) {
	u := unstructured.Unstructured{Object: maps.Clone(content)}
	u.Object["metadata"] = runtime.DeepCopyJSONValue(content["metadata"])
	merged := func(base, added map[string]string) map[string]string {
		all := make(map[string]string, len(base)+len(added)+1)
		maps.Copy(all, base)
		for key, value := range added {
			if value != "" {
				all[key] = value
			}
		}
		return all
	}
	annotations := merged(u.GetAnnotations(), m.annotations)
	annotations[annotationApplied] = applied
	if len(dropped) > 0 {
		annotations[annotationDropped] = strings.Join(dropped, " ")
	}
	u.SetAnnotations(annotations)
	u.SetLabels(merged(u.GetLabels(), m.labels))
	if m.owner != nil {
		u.SetOwnerReferences(append(u.GetOwnerReferences(), *m.owner))
	}
	u.SetResourceVersion(precondition.ResourceVersion)
	if precondition.UID != "" {
		u.SetUID(precondition.UID)
	}
	return json.Marshal(u.Object)
}

// storedSecret rebuilds a Secret that is known to match from what was applied, which spares a request.
func storedSecret(live *kube.Object, content map[string]any) (*kube.Object, error) {
	whole := maps.Clone(content)
	whole["metadata"] = live.ObjectMeta
	if secretType, _ := whole["type"].(string); secretType == "" {
		whole["type"] = "Opaque"
	}
	rebuilt := *live
	var err error
	rebuilt.Body, err = json.Marshal(whole)
	return &rebuilt, err
}
