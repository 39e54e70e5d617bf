package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

// apply returns a node's objects as stored.
func (w *walk) apply(node *graph.Node) ([]json.RawMessage, error) {
	combinations, err := w.expand(node.ForEach)
	if err != nil {
		return nil, fmt.Errorf("forEach: %w", err)
	}
	objects := make([]json.RawMessage, len(combinations))
	for i, locals := range combinations {
		object, err := w.render("template", node.Template, locals, w.asVersion01)
		if err == nil {
			err = w.claim(node, object)
		}
		if err == nil {
			object, err = w.withMarks(object, node, i, len(combinations))
		}
		if err != nil {
			return nil, err
		}
		objects[i] = object
	}
	if len(objects) == 0 {
		return nil, nil
	}
	if err := w.applyOrAdopt(objects); err != nil {
		if !w.readBack(objects) {
			return nil, err
		}
		w.noteObstacle(node, err)
	}
	w.noteMembers(objects)
	return objects, nil
}

// applyOrAdopt replaces the objects with what is stored. It looks at whose they are only if they may be another's.
func (w *walk) applyOrAdopt(objects []json.RawMessage) error {
	pointers := make([]any, len(objects))
	for i := range objects {
		pointers[i] = &objects[i]
	}
	// As in kro, there is no owner reference, which would let Kubernetes delete the resources in any order.
	options := abi.ApplyOptions{Retain: new(false), OwnerReference: new(false)}
	if !w.g.Object.isKros() {
		if err := w.g.Kube.ApplyWith(w.ctx, options, pointers...); !hasConflict(err) {
			return err
		}
	}
	for _, object := range objects {
		if err := w.checkNotAnothers(w.refOf(object)); err != nil {
			return err
		}
	}
	options.Adopt, options.PreviousManagers = true, []string{"kro.run/applyset"}
	err := w.g.Kube.ApplyWith(w.ctx, options, pointers...)
	if err == nil && !w.g.Object.isKros() {
		w.g.RequeueAfter(0) // a pass in which an apply has failed prunes nothing
	}
	return err
}

func hasConflict(err error) bool {
	failed, isFailure := errors.AsType[*abi.Error](err)
	return isFailure && slices.ContainsFunc(failed.Failures, func(f abi.ApplyFailure) bool { return f.Reason == abi.ReasonConflict })
}

// readBack replaces objects that could not be applied with the instance's own as they are stored, if each is there. So an
// update that is refused takes nothing from the status, or from the resources that follow.
func (w *walk) readBack(objects []json.RawMessage) bool {
	for i, object := range objects {
		var stored json.RawMessage
		err := w.g.Kube.Get(w.ctx, w.refOf(object), &stored)
		if err != nil || gjson.GetBytes(stored, "metadata.labels."+gjson.Escape(labelInstanceID)).Str != w.g.Object.UID {
			return false
		}
		objects[i] = stored
	}
	return true
}

func (w *walk) refOf(object json.RawMessage) abi.ObjectRef {
	fields := gjson.GetManyBytes(object, "apiVersion", "kind", "metadata.namespace", "metadata.name")
	return abi.ObjectRef{APIVersion: fields[0].Str, Kind: fields[1].Str, Namespace: cmp.Or(fields[2].Str, w.g.Object.Namespace), Name: fields[3].Str}
}

// expand returns every combination of the dimensions' items. With no dimensions that is one, which is empty.
func (w *walk) expand(dimensions []graph.Dimension) ([][]abi.CELVariable, error) {
	combinations := [][]abi.CELVariable{nil}
	for _, dimension := range dimensions {
		list, schema, err := w.evalOne(dimension.List, nil)
		if err != nil {
			return nil, err
		}
		items := list.Array()
		if !list.IsArray() {
			return nil, sdk.Stop(reasonUnresolved, "${%s} is not a list", dimension.List)
		}
		if most := w.config.MaxCollectionSize; len(combinations)*len(items) > most {
			return nil, sdk.Stop(reasonUnresolved, "it makes more than %d objects, which is the plugin's maxCollectionSize", most)
		}
		itemSchema := json.RawMessage(schema.Get("items").Raw)
		var longer [][]abi.CELVariable
		for _, combination := range combinations {
			for _, item := range items {
				longer = append(longer, append(slices.Clone(combination), abi.CELVariable{Name: dimension.Name, Value: json.RawMessage(item.Raw), Schema: itemSchema}))
			}
		}
		combinations = longer
	}
	return combinations, nil
}

// claim refuses a second template for an object, since the two would undo each other for ever.
func (w *walk) claim(node *graph.Node, object json.RawMessage) error {
	ref, self := w.refOf(object), w.g.Ref()
	switch other, taken := w.claimed[ref]; {
	case ref == self:
		return sdk.Stop(reasonUnresolved, "%s %s is the instance itself", ref.Kind, ref.Name)
	case taken && other == node.ID:
		return sdk.Stop(reasonUnresolved, "two items make %s %s; use the iterators in its name", ref.Kind, ref.Name)
	case taken:
		return sdk.Stop(reasonUnresolved, "resource %s makes %s %s too", other, ref.Kind, ref.Name)
	}
	w.claimed[ref] = node.ID
	return nil
}

// read returns what an external node refers to.
func (w *walk) read(node *graph.Node) (objects []json.RawMessage, _ error) {
	rendered, err := w.render("externalRef", node.Template, nil, true)
	if err != nil {
		return nil, err
	}
	var ref graph.ExternalRef
	if err := json.Unmarshal(rendered, &ref); err != nil {
		return nil, sdk.Stop(reasonUnresolved, "externalRef: %w", err)
	}
	selector, err := graph.ParseSelector(ref.Metadata.Selector)
	if err != nil {
		return nil, sdk.Stop(reasonUnresolved, "externalRef.metadata.selector: %w", err)
	}
	if err := w.checkLabelsHaveValues(node); err != nil {
		return nil, err
	}
	namespace := ref.Metadata.Namespace
	if node.Collection {
		request := abi.ListRequest{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: namespace, AllNamespaces: namespace == "", LabelSelector: selector}
		err = w.g.Kube.List(w.ctx, request, &objects)
		return objects, err
	}
	objects = make([]json.RawMessage, 1)
	err = w.g.Kube.Get(w.ctx, abi.ObjectRef{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: namespace, Name: ref.Metadata.Name}, &objects[0])
	if sdk.IsNotFound(err) {
		return nil, sdk.Wait(reasonNotReady, "%s %s does not exist yet", ref.Kind, ref.Metadata.Name)
	}
	return objects, err
}

// checkLabelsHaveValues waits for a label that is null, without which a selector would pick more. One that is omit() is meant to.
func (w *walk) checkLabelsHaveValues(node *graph.Node) error {
	const path = "metadata.selector.matchLabels"
	written := gjson.GetBytes(node.Template, path)
	if !written.IsObject() {
		return nil
	}
	labels, err := w.render("externalRef."+path, json.RawMessage(written.Raw), nil, false)
	gjson.ParseBytes(labels).ForEach(func(key, value gjson.Result) bool {
		if value.Type == gjson.Null {
			err = sdk.Wait(reasonNotReady, "externalRef.%s.%s has no value", path, key.Str)
		}
		return err == nil
	})
	return err
}
