package offline

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

// Kind is a kind as it is served.
type Kind struct {
	schema.GroupVersionKind
	Plural                string
	Namespaced, HasStatus bool

	// schema is set for a kind that a CRD defines.
	schema *customSchema
}

func (k *Kind) resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}
}

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// BuiltInKinds reads them off client-go's typed clients, the only place outside a server that has their plurals and scopes.
var BuiltInKinds = sync.OnceValue(func() []Kind {
	kinds := []Kind{
		{GroupVersionKind: crdKind, Plural: "customresourcedefinitions", HasStatus: true},
		{GroupVersionKind: schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}, Plural: "apiservices", HasStatus: true},
	}
	for group := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for getter := range group.Type.Out(0).Methods() {
			if getter.Type.NumOut() != 1 || getter.Type.Out(0).Kind() != reflect.Interface {
				continue
			}
			client := getter.Type.Out(0)
			update, isStored := client.MethodByName("Update")
			if !isStored {
				continue
			}
			_, hasStatus := client.MethodByName("UpdateStatus")
			if versions, _, err := scheme.Scheme.ObjectKinds(reflect.New(update.Type.Out(0).Elem()).Interface().(runtime.Object)); err == nil {
				kinds = append(kinds, Kind{GroupVersionKind: versions[0], Plural: strings.ToLower(getter.Name), Namespaced: getter.Type.NumIn() == 1, HasStatus: hasStatus})
			}
		}
	}
	return kinds
})

// kindFor makes up a kind of which nothing is known, but not one that looks like a slip in a known group.
func (c *Cluster) kindFor(gvk schema.GroupVersionKind) (*Kind, error) {
	if kind := c.kinds[gvk]; kind != nil {
		return kind, nil
	}
	var served []string
	for other := range c.kinds {
		if (other.Group == gvk.Group || gvk.Group == "") && strings.EqualFold(other.Kind, gvk.Kind) {
			served = append(served, fmt.Sprintf("%s of %s", other.Kind, other.GroupVersion()))
		}
	}
	slices.Sort(served)
	if len(served) > 0 {
		return nil, fmt.Errorf("there is no kind %s in %s; there is %s", gvk.Kind, gvk.GroupVersion(), strings.Join(served, ", and "))
	}
	if gvk.Group == "" || scheme.Scheme.IsGroupRegistered(gvk.Group) || len(content.IsDNS1123Label(strings.ToLower(gvk.Kind))) > 0 {
		return nil, fmt.Errorf("there is no kind %q in %q", gvk.Kind, gvk.GroupVersion())
	}
	c.guessed = append(c.guessed, gvk.Kind+" of "+gvk.GroupVersion().String())
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	c.kinds[gvk] = &Kind{GroupVersionKind: gvk, Plural: plural.Resource, Namespaced: true, HasStatus: true}
	return c.kinds[gvk], nil
}
