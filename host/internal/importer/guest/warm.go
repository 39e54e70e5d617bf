package guest

import (
	"encoding/json"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// warm does once, before the snapshot, what libraries do on their first use of a type. Otherwise each call would pay for it.
func (o *Operator) warm() {
	o.isWarming = true
	defer func() { o.isWarming = false }()
	seen := map[reflect.Type]bool{}
	for _, value := range []any{
		output{}, briefInput{}, abi.RunInput{}, abi.Response{}, abi.ObjectRef{}, abi.DiscoverResult{}, callResponse{},
		wire.Route{}, wire.Read{}, wire.ReadResult{}, wire.Request{}, wire.Response{}, wire.Event{}, wire.Metrics{},
		metav1.Status{}, metav1.DeleteOptions{}, metav1.PartialObjectMetadata{}, corev1.ObjectReference{}, admissionv1.AdmissionReview{},
	} {
		warmJSON(reflect.TypeOf(value), seen)
	}

	var permissions abi.Permissions
	_ = json.Unmarshal(o.launch.Permissions, &permissions) // it is in the description
	scheme := o.manager.GetScheme()
	for kind, goType := range scheme.AllKnownTypes() {
		object, isObject := reflect.New(goType).Interface().(client.Object)
		mapping, err := o.manager.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		isUsed := slices.ContainsFunc(o.informers, func(i *informer) bool { return i.id.kind == kind }) || o.ships(kind.GroupKind())
		isUsed = isUsed || err == nil && slices.ContainsFunc(permissions.Kube, func(rule abi.KubeRule) bool {
			return slices.Contains(rule.APIGroups, kind.Group) && slices.Contains(rule.Resources, mapping.Resource.Resource)
		})
		if !isObject || !isUsed {
			continue
		}
		warmJSON(goType, seen)
		object.SetNamespace("warm")
		object.SetName("warm")
		_ = o.manager.GetClient().Update(o.manager.ctx, object) // only its caches matter
	}
}

// warmJSON has both of the JSON libraries that Kubernetes uses study a type, and all within it.
func warmJSON(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		warmJSON(t.Elem(), seen)
	case reflect.Struct:
		value := reflect.New(t).Interface()
		_, _ = json.Marshal(value)
		_ = utiljson.Unmarshal([]byte("{}"), value)
		for i := range t.NumField() {
			if t.Field(i).IsExported() {
				warmJSON(t.Field(i).Type, seen)
			}
		}
	}
}
