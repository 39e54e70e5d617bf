package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// informer has the code that belongs to one of the host's watches.
type informer struct {
	wire.Informer
	operator     *Operator
	id           informerID
	isNamespaced bool
	transform    toolscache.TransformFunc
	resync       time.Duration
	indexes      map[string]client.IndexerFunc
	handlers     []eventHandler
}

type eventHandler struct {
	controller *controller
	handler    toolscache.ResourceEventHandler
}

func (i *informer) decode(data []byte) (client.Object, error) {
	object := reflect.New(i.id.goType.Elem()).Interface().(client.Object)
	if err := utiljson.Unmarshal(data, object); err != nil {
		return nil, fmt.Errorf("a %s does not fit its Go type: %w", i.Kind, err)
	}
	if i.transform == nil {
		return object, nil
	}
	transformed, err := i.transform(object)
	if err != nil {
		return nil, err
	}
	transformed.(client.Object).GetObjectKind().SetGroupVersionKind(i.id.kind)
	return transformed.(client.Object), nil
}

func (i *informer) decodeAll(items []json.RawMessage) (objects []client.Object, _ error) {
	for _, item := range items {
		object, err := i.decode(item)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func (i *informer) read(request wire.Read) (result wire.ReadResult, _ error) {
	if !i.operator.isServing {
		i.operator.find(wire.FindingStartUp, "kind %s is read from the cache", i.Kind)
		return result, &cache.ErrCacheNotStarted{}
	}
	request.Informer = i.Informer
	if !i.isNamespaced {
		request.Namespace = ""
	}
	data, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	data = i.operator.platform.Call(wire.ImportRead, data)
	if item, isPlain := between(data, `{"result":{"items":[`, `],"unindexed":[],"more":false}}`); isPlain && request.Name != "" {
		if len(item) > 0 {
			result.Items = []json.RawMessage{item}
		}
		return result, nil
	}
	err = decodeResponse(data, &result)
	return result, asStatusError(err)
}

// list may give more objects than an index picks: those whose values the host did not have yet.
func (i *informer) list(request wire.Read) ([]client.Object, error) {
	for {
		result, err := i.read(request)
		if err != nil {
			return nil, err
		}
		unindexed, err := i.index(request.Index, result.Unindexed)
		if err != nil {
			return nil, err
		}
		if !result.More {
			objects, err := i.decodeAll(result.Items)
			return append(objects, unindexed...), err
		}
	}
}

// index tells the host the values of some objects, and returns those objects.
func (i *informer) index(name string, items []json.RawMessage) ([]client.Object, error) {
	objects, err := i.decodeAll(items)
	if len(objects) == 0 {
		return nil, err
	}
	request := wire.Read{Index: name, OnlyIndex: true}
	for _, object := range objects {
		request.Indexed = append(request.Indexed, wire.Indexed{
			Key:             wire.Key{Namespace: object.GetNamespace(), Name: object.GetName()},
			ResourceVersion: object.GetResourceVersion(),
			Values:          i.indexes[name](object),
		})
	}
	_, err = i.read(request)
	return objects, err
}

func (i *informer) fillIndex(name string, deadline time.Time) (more bool, _ error) {
	for time.Now().Before(deadline) {
		result, err := i.read(wire.Read{Index: name, OnlyIndex: true})
		if err == nil {
			_, err = i.index(name, result.Unindexed)
		}
		if err != nil || !result.More {
			return false, err
		}
	}
	return true, nil
}

func (i *informer) deliver(to *controller, change wire.Change) error {
	if !slices.ContainsFunc(i.handlers, func(h eventHandler) bool { return h.controller == to }) {
		return nil
	}
	old, oldErr := i.decodeForEvent(change.Old)
	current, currentErr := i.decodeForEvent(change.New)
	if err := errors.Join(oldErr, currentErr); err != nil {
		return err
	}
	for _, h := range i.handlers {
		switch {
		case h.controller != to:
		case old == nil:
			h.handler.OnAdd(current, change.Initial)
		case current == nil:
			h.handler.OnDelete(old)
		default:
			h.handler.OnUpdate(old, current)
		}
	}
	return nil
}

// decodeForEvent leaves a typed object with no kind, as client-go does.
func (i *informer) decodeForEvent(data []byte) (client.Object, error) {
	if data == nil {
		return nil, nil
	}
	object, err := i.decode(data)
	if _, isUnstructured := object.(runtime.Unstructured); err == nil && !isUnstructured && !i.MetadataOnly {
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
	return object, err
}

// describeHandler adds to a source what the host can do in a handler's place.
func (o *Operator) describeHandler(source *wire.Source, h eventHandler) {
	handler := h.handler
	if !strings.HasPrefix(nameOf(handler), controllerRuntime+"pkg/internal/source.EventHandler[") {
		source.NeedsGuest = true
		return
	}
	fields := reflect.ValueOf(handler)
	inner := field(fields, "handler")
	predicates := field(fields, "predicates")
	onlyNew := predicates.Len() == 1 && isGenerationChanged(predicates.Index(0).Elem())
	isFirst := !source.Self && len(source.Owners) == 0
	if predicates.Len() > 0 && !onlyNew || !isFirst && onlyNew != source.OnlyNewGenerations {
		source.NeedsGuest = true
	}
	source.OnlyNewGenerations = onlyNew
	switch {
	case enqueuesItself(inner):
		source.Self = true
	case strings.HasPrefix(nameOf(inner.Interface()), controllerRuntime+"pkg/handler.stagehostOwner["):
		o.describeOwner(source, field(inner, "owner"), h.controller.kind.GroupKind())
	default:
		source.NeedsGuest = true
	}
}

func isGenerationChanged(predicate reflect.Value) bool {
	return strings.HasPrefix(nameOf(predicate.Interface()), controllerRuntime+"pkg/predicate.TypedGenerationChangedPredicate[") && predicate.IsZero()
}

func (o *Operator) describeOwner(source *wire.Source, handler reflect.Value, own schema.GroupKind) {
	kind := field(handler, "groupKind").Interface().(schema.GroupKind)
	i := slices.IndexFunc(o.launch.Kinds, func(k wire.Kind) bool { return k.Group == kind.Group && k.Kind == kind.Kind })
	if i < 0 && kind != own { // only the cluster knows its scope
		source.NeedsGuest = true
		return
	}
	source.Owners = append(source.Owners, wire.Owner{
		Group:          kind.Group,
		Kind:           kind.Kind,
		Namespaced:     i >= 0 && o.launch.Kinds[i].Namespaced,
		OnlyController: field(handler, "isController").Bool(),
	})
}

// informerHandle is an informer as controller-runtime sees it. It embeds the interface, which differs between versions.
type informerHandle struct {
	cache.Informer
	informer *informer
}

type registration struct {
	toolscache.ResourceEventHandlerRegistration
}

func (registration) HasSynced() bool { return true }

func (h informerHandle) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i, o := h.informer, h.informer.operator
	switch {
	case o.isServing:
		o.lateWatches = append(o.lateWatches, i.Kind)
	case o.starting == nil:
		o.find(wire.FindingSource, "kind %s has an event handler that belongs to no controller", i.Kind)
	default:
		i.handlers = append(i.handlers, eventHandler{o.starting, handler})
	}
	return registration{}, nil
}

func (h informerHandle) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, _ time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return h.AddEventHandler(handler)
}

func (h informerHandle) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, _ toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return h.AddEventHandler(handler)
}

func (informerHandle) AddIndexers(toolscache.Indexers) error {
	return errors.New("an imported operator can add an index only with IndexField")
}

func (informerHandle) RemoveEventHandler(toolscache.ResourceEventHandlerRegistration) error {
	return nil
}
func (informerHandle) HasSynced() bool { return true }
func (informerHandle) IsStopped() bool { return false }
