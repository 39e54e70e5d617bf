package offline

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

// write is a request that changes one object.
type write struct {
	kind        *Kind
	name        types.NamespacedName
	subresource string
	manager     string
	dryRun      bool
	body        []byte
}

var builtInTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// asIs is the conversion and defaulting of a server that does neither.
type asIs struct{ runtime.ObjectConvertor }

func (asIs) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (asIs) Default(runtime.Object) {}

func (asIs) New(gvk schema.GroupVersionKind) (runtime.Object, error) { return emptyObject(gvk), nil }

func emptyObject(gvk schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gvk)
	return object
}

func (w write) fieldManager() (*managedfields.FieldManager, error) {
	converter := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(w.kind.GroupVersionKind) {
		converter = builtInTypes()
	}
	return managedfields.NewDefaultCRDFieldManager(converter, asIs{}, asIs{}, asIs{}, w.kind.GroupVersionKind, w.kind.GroupVersion(), w.subresource, nil)
}

func decode(data []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return object, nil
}

func (c *Cluster) create(w write) (*unstructured.Unstructured, error) {
	object, err := decode(w.body)
	if err != nil {
		return nil, err
	}
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName(fmt.Sprintf("%s%05d", object.GetGenerateName(), c.version))
	}
	w.name.Name = object.GetName()
	if c.objects[key{w.kind.GroupKind(), w.name}] != nil {
		return nil, apierrors.NewAlreadyExists(w.kind.resource(), w.name.Name)
	}
	return c.commit(w, nil, object)
}

func (c *Cluster) apply(w write) (*unstructured.Unstructured, error) {
	applied, err := decode(w.body)
	if err != nil {
		return nil, err
	}
	old, merged, err := c.merge(w, applied)
	if err != nil {
		return nil, err
	}
	return c.commit(w, old, merged)
}

// merge returns the stored object, or nil, and what an apply makes of it.
func (c *Cluster) merge(w write, applied *unstructured.Unstructured) (old, _ *unstructured.Unstructured, _ error) {
	fields, err := w.fieldManager()
	if err != nil {
		return nil, nil, err
	}
	old, _ = c.get(w.kind, w.name)
	base := emptyObject(w.kind.GroupVersionKind)
	if old != nil {
		base = old.DeepCopy()
	}
	merged, err := fields.Apply(base, applied, w.manager, true)
	if err != nil {
		return nil, nil, apierrors.NewBadRequest(err.Error())
	}
	return old, merged.(*unstructured.Unstructured), nil
}

// update replaces an object by what a patch makes of it, or with no patch type by the body.
func (c *Cluster) update(w write, patchType types.PatchType) (*unstructured.Unstructured, error) {
	old, err := c.get(w.kind, w.name)
	if err != nil {
		return nil, err
	}
	data, _ := old.MarshalJSON() // it was JSON
	switch patchType {
	case types.MergePatchType:
		data, err = jsonpatch.MergePatch(data, w.body)
	case types.JSONPatchType:
		var operations jsonpatch.Patch
		operations, err = jsonpatch.DecodePatch(w.body)
		if err == nil {
			data, err = operations.Apply(data)
		}
	default:
		data = w.body
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	object, err := decode(data)
	if err != nil {
		return nil, err
	}
	if fields, err := w.fieldManager(); err == nil {
		object = fields.UpdateNoErrors(old.DeepCopy(), object, w.manager).(*unstructured.Unstructured)
	}
	return c.commit(w, old, object)
}

// commit checks and stores the result of a write. old is nil for a new object.
func (c *Cluster) commit(w write, old, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if version := object.GetResourceVersion(); old != nil && version != "" && version != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(w.kind.resource(), w.name.Name, errors.New("the object has been modified"))
	}
	object = w.confine(old, object)
	err := checkWrittenCRD(object)
	if err == nil {
		err = c.admit(w.kind, old, object, false)
	}
	if err != nil {
		return nil, apierrors.NewInvalid(w.kind.GroupKind(), w.name.Name, field.ErrorList{field.Invalid(nil, field.OmitValueType{}, err.Error())})
	}
	c.save(w, old, object)
	return object, nil
}

func (c *Cluster) save(w write, old, object *unstructured.Unstructured) {
	generation := int64(1)
	if old != nil {
		generation = old.GetGeneration()
		if !reflect.DeepEqual(intent(old), intent(object)) {
			generation++
		}
		object.SetResourceVersion(old.GetResourceVersion())
	}
	c.stamp(object, generation)
	switch {
	case w.dryRun:
	case object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0:
		c.remove(object)
	case old == nil || !reflect.DeepEqual(old, object):
		c.store(object)
	}
}

// confine keeps a write to the status, or off it, where a kind has that subresource.
func (w write) confine(old, object *unstructured.Unstructured) *unstructured.Unstructured {
	statusFrom := old
	if w.subresource == "status" {
		object, statusFrom = old.DeepCopy(), object
	}
	if w.kind.HasStatus {
		delete(object.Object, "status")
		if statusFrom != nil && statusFrom.Object["status"] != nil {
			object.Object["status"] = statusFrom.Object["status"]
		}
	}
	object.SetNamespace(w.name.Namespace)
	return object
}

// intent is what a generation counts the changes of.
func intent(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	delete(fields, "metadata")
	delete(fields, "status")
	return fields
}

func (c *Cluster) remove(object *unstructured.Unstructured) {
	delete(c.objects, keyOf(object))
	c.deletions[keyOf(object)]++
	c.deleted[object.GetUID()] = true
	c.version++
}

func (c *Cluster) delete(w write, options metav1.DeleteOptions) (*unstructured.Unstructured, error) {
	object, err := c.get(w.kind, w.name)
	switch {
	case err != nil:
		return nil, err
	case options.Preconditions != nil && options.Preconditions.UID != nil && *options.Preconditions.UID != object.GetUID():
		return nil, apierrors.NewConflict(w.kind.resource(), w.name.Name, errors.New("it has another UID"))
	case len(options.DryRun) > 0:
		return object, nil
	case options.PropagationPolicy != nil && *options.PropagationPolicy == metav1.DeletePropagationOrphan:
		c.orphan(object.GetUID())
	}
	switch {
	case len(object.GetFinalizers()) == 0:
		c.remove(object)
	case object.GetDeletionTimestamp() == nil:
		object.SetDeletionTimestamp(new(metav1.Now()))
		c.store(object)
	}
	return object, nil
}
