package offline

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
)

// These are for someone other than the cluster's one client, who must make new caches to see what they change. Objects
// come as JSON in the version that they are held in.

// Name is an object's. Its namespace is ignored for a kind that has none.
type Name struct {
	schema.GroupVersionKind
	types.NamespacedName
}

// Admission runs the stage mutate or validate, and may read the cluster. old is nil for a new object.
type Admission func(stage abi.Stage, old, object []byte) ([]byte, error)

func (c *Cluster) writeTo(name Name, manager string) (write, error) {
	kind, err := c.kindFor(name.GroupVersionKind)
	if err == nil && !kind.Namespaced {
		name.Namespace = ""
	}
	return write{kind: kind, name: name.NamespacedName, manager: manager}, err
}

// prepare reads an object that is to be applied. One that has been read back may be applied again.
func (c *Cluster) prepare(data []byte, namespace string) (write, *unstructured.Unstructured, error) {
	object, err := decode(data)
	if err != nil {
		return write{}, nil, err
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
	w, err := c.writeTo(Name{object.GroupVersionKind(), keyOf(object).NamespacedName}, "")
	object.SetNamespace(w.name.Namespace)
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	return w, object, err
}

// Default checks an object by the schema of its own version, and returns it with the defaults of that.
func (c *Cluster) Default(data []byte, namespace string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, object, err := c.prepare(data, namespace)
	if err == nil {
		err = c.admit(w.kind, nil, object, true)
	}
	if err != nil {
		return nil, err
	}
	return object.MarshalJSON()
}

// Apply is a forced server-side apply, with admission where a server has it. A new object keeps its status.
func (c *Cluster) Apply(data []byte, namespace, manager string, admission Admission) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, applied, err := c.prepare(data, namespace)
	if err != nil {
		return err
	}
	w.manager = manager
	old, object, err := c.merge(w, applied)
	if err != nil {
		return err
	}
	if old != nil {
		object = w.confine(old, object)
	}
	if err := w.kind.normalize(object, true); err != nil {
		return err
	}
	object, err = c.review(admission, abi.StageMutate, old, object)
	if err != nil {
		return err
	}
	if err := c.admit(w.kind, old, object, false); err != nil {
		return err
	}
	if _, err := c.review(admission, abi.StageValidate, old, object); err != nil {
		return err
	}
	c.save(w, old, object)
	return nil
}

// review lets go of the lock meanwhile.
func (c *Cluster) review(admission Admission, stage abi.Stage, old, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	c.mu.Unlock()
	defer c.mu.Lock()
	data, err := admission(stage, encode(old), encode(object))
	if err != nil {
		return nil, err
	}
	reviewed, err := decode(data)
	if err == nil {
		reviewed.SetManagedFields(object.GetManagedFields())
	}
	return reviewed, err
}

// encode leaves out managedFields. It is nil for no object.
func encode(object *unstructured.Unstructured) []byte {
	if object == nil {
		return nil
	}
	object = object.DeepCopy()
	object.SetManagedFields(nil)
	data, _ := object.MarshalJSON() // it was JSON
	return data
}

// held finds an object, and a write to it in the version that it has.
func (c *Cluster) held(name Name, manager string) (write, *unstructured.Unstructured, error) {
	w, err := c.writeTo(name, manager)
	if err != nil {
		return w, nil, err
	}
	if stored := c.objects[key{name.GroupKind(), w.name}]; stored != nil {
		w.kind = c.kinds[stored.GroupVersionKind()]
	}
	object, err := c.get(w.kind, w.name)
	return w, object, err
}

// Get returns an object.
func (c *Cluster) Get(name Name) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, object, err := c.held(name, "")
	return encode(object), err
}

// List returns those of a kind.
func (c *Cluster) List(gvk schema.GroupVersionKind) (objects [][]byte, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kind, err := c.kindFor(gvk)
	if err != nil {
		return nil, err
	}
	for _, object := range c.list(kind, "") {
		objects = append(objects, encode(object))
	}
	return objects, nil
}

// PatchStatus takes a merge patch.
func (c *Cluster) PatchStatus(name Name, patch []byte, manager string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, _, err := c.held(name, manager)
	if err != nil {
		return err
	}
	w.body = patch
	if w.kind.HasStatus {
		w.subresource = "status"
	}
	_, err = c.update(w, types.MergePatchType)
	return err
}

// Delete deletes an object, or has it wait for its finalizers.
func (c *Cluster) Delete(name Name) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, _, err := c.held(name, "")
	if err == nil {
		_, err = c.delete(w, metav1.DeleteOptions{})
	}
	return err
}

// CollectGarbage deletes the objects whose owners have all been deleted. Call it again for what those own.
func (c *Cluster) CollectGarbage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	isAlive := func(owner metav1.OwnerReference) bool { return !c.deleted[owner.UID] }
	for k, object := range c.objects {
		if owners := object.GetOwnerReferences(); len(owners) > 0 && !slices.ContainsFunc(owners, isAlive) {
			_, _ = c.delete(write{kind: c.kinds[object.GroupVersionKind()], name: k.NamespacedName}, metav1.DeleteOptions{}) // it is there
		}
	}
}

// orphan takes an owner's references off what it owns.
func (c *Cluster) orphan(owner types.UID) {
	for _, object := range c.objects {
		owners := object.GetOwnerReferences()
		others := slices.DeleteFunc(slices.Clone(owners), func(o metav1.OwnerReference) bool { return o.UID == owner })
		if len(others) < len(owners) {
			object = object.DeepCopy()
			object.SetOwnerReferences(others)
			c.store(object)
		}
	}
}
