// Package offline is an API server in memory, for running passes with no cluster.
//
// It stores objects, applies server-side, checks names and labels, and prunes, defaults and validates by the schemas and CEL
// rules of CRDs. It has no defaults for built-in kinds and no controllers, and sends no watch events: its one client
// learns of its own writes from their answers.
package offline

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Cluster is safe for concurrent use.
type Cluster struct {
	mu      sync.Mutex
	kinds   map[schema.GroupVersionKind]*Kind
	objects map[key]*unstructured.Unstructured
	version int
	guessed []string
	// deletions give an object that comes back another UID, though UIDs are the same in every run.
	deletions map[key]int
	deleted   map[types.UID]bool
}

// key leaves out the API version: every version of a kind serves the same fields.
type key struct {
	schema.GroupKind
	types.NamespacedName
}

func keyOf(object *unstructured.Unstructured) key {
	return key{object.GroupVersionKind().GroupKind(), types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}}
}

// New returns a cluster with the built-in kinds and no object.
func New() *Cluster {
	c := &Cluster{kinds: map[schema.GroupVersionKind]*Kind{}, objects: map[key]*unstructured.Unstructured{}, deletions: map[key]int{}, deleted: map[types.UID]bool{}}
	for _, kind := range BuiltInKinds() {
		c.Serve(kind)
	}
	return c
}

// Config connects to the cluster, with no socket.
func (c *Cluster) Config() *rest.Config {
	return &rest.Config{Host: "http://offline.invalid", Transport: transport{c}, QPS: -1}
}

// Serve adds a kind that has no schema, unless it is served already.
func (c *Cluster) Serve(kind Kind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kinds[kind.GroupVersionKind] == nil {
		c.kinds[kind.GroupVersionKind] = &kind
	}
}

// Serves reports whether a kind is served, in any version.
func (c *Cluster) Serves(kind schema.GroupKind) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(c.kinds)), func(served schema.GroupVersionKind) bool { return served.GroupKind() == kind })
}

// Add stores an object as if it had always been there, status and all. One of an unknown kind makes that kind
// served. One that needs a namespace and has none goes into the given one.
func (c *Cluster) Add(data []byte, namespace string) error { return c.add(data, namespace, false) }

// Replace is [Cluster.Add] for an object that is there already, perhaps in another version.
func (c *Cluster) Replace(data []byte) error { return c.add(data, "", true) }

func (c *Cluster) add(data []byte, namespace string, replace bool) error {
	object, err := decode(data)
	if err == nil {
		data, _ = object.MarshalJSON() // which spells 2.0 as it will be stored
		object, err = decode(data)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	kind, err := c.kindFor(object.GroupVersionKind())
	if err != nil {
		return err
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
	if !kind.Namespaced {
		object.SetNamespace("")
	}
	if c.objects[keyOf(object)] != nil && !replace {
		return fmt.Errorf("%s %s is there twice", kind.Kind, object.GetName())
	}
	if err := c.admit(kind, nil, object, true); err != nil {
		return err
	}
	c.stamp(object, max(object.GetGeneration(), 1))
	c.store(object)
	return nil
}

// Writes counts those that have changed something.
func (c *Cluster) Writes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.version
}

// Guessed returns the kinds that [Cluster.Add] has made served.
func (c *Cluster) Guessed() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.guessed)
}

// stamp gives a new object what it lacks of the metadata that a server sets.
func (c *Cluster) stamp(object *unstructured.Unstructured, generation int64) {
	if object.GetUID() == "" {
		sum := sha256.Sum256(fmt.Append(nil, keyOf(object).GroupKind, keyOf(object).NamespacedName, c.deletions[keyOf(object)]))
		object.SetUID(types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])))
	}
	if created := object.GetCreationTimestamp(); created.IsZero() {
		object.SetCreationTimestamp(metav1.Now())
	}
	object.SetGeneration(generation)
}

func (c *Cluster) store(object *unstructured.Unstructured) {
	c.version++
	object.SetResourceVersion(strconv.Itoa(c.version))
	c.objects[keyOf(object)] = object
}

func (c *Cluster) get(kind *Kind, name types.NamespacedName) (*unstructured.Unstructured, error) {
	object := c.objects[key{kind.GroupKind(), name}]
	if object == nil {
		return nil, apierrors.NewNotFound(kind.resource(), name.Name)
	}
	object = object.DeepCopy()
	object.SetGroupVersionKind(kind.GroupVersionKind)
	return object, nil
}

func (c *Cluster) list(kind *Kind, namespace string) (objects []*unstructured.Unstructured) {
	for _, k := range slices.SortedFunc(maps.Keys(c.objects), func(a, b key) int { return cmp.Compare(a.NamespacedName.String(), b.NamespacedName.String()) }) {
		if k.GroupKind == kind.GroupKind() && cmp.Or(namespace, k.Namespace) == k.Namespace {
			objects = append(objects, c.objects[k])
		}
	}
	return objects
}
