package main

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stagehost/stagehost/plugins/resource-graph/internal/applyset"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

// Instances and their resources have the labels and annotations that kro gives them, since people select by those.

const (
	annotationOrder = "internal.kro.run/apply-order"
	labelInstanceID = "kro.run/instance-id"
	// ourTooling follows kro's name and version in the ApplySet's tooling, so that kro can take an instance back.
	ourTooling = "+stagehost"
	newTooling = "kro/" + kroVersion + ourTooling
)

func (i *instance) applySetID() string { return applyset.ID(i.APIVersion, i.Kind, i.Namespace, i.Name) }

// labelsOf keeps the version of a kro that has had the instance, so that a takeover changes no resource.
func labelsOf(i *instance, g *graph.Graph) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, g.Labels)
	labels[labelVersion] = cmp.Or(i.Labels[labelVersion], kroVersion)
	labels[applyset.LabelID] = i.applySetID()
	return labels
}

func (w *walk) instanceLabels() map[string]string {
	if !w.isUnmarked {
		return w.labels
	}
	labels := maps.Clone(w.labels)
	delete(labels, labelVersion)
	delete(labels, applyset.LabelID)
	return labels
}

// forExpressions returns the instance with no status, with its labels, and with the tooling as kro has it. So a resource that copies
// those is not written twice, nor changed by a takeover.
func (i *instance) forExpressions(labels map[string]string) (json.RawMessage, error) {
	whole, _ := sjson.DeleteBytes(i.whole, "status") // the path is valid
	if tooling, isOurs := strings.CutSuffix(i.Annotations[applyset.AnnotationTooling], ourTooling); isOurs {
		whole, _ = sjson.SetBytes(whole, "metadata.annotations."+gjson.Escape(applyset.AnnotationTooling), tooling) // the path is valid
	}
	if hasAll(i.Labels, labels) {
		return whole, nil
	}
	return withEntries(whole, "metadata.labels", labels)
}

// withMarks labels the object of a node, which in a collection is one of count.
func (w *walk) withMarks(object json.RawMessage, node *graph.Node, index, count int) (json.RawMessage, error) {
	i := w.g.Object
	group, version, _ := strings.Cut(i.APIVersion, "/")
	labels := map[string]string{
		labelOwned:                     "true",
		labelVersion:                   w.labels[labelVersion],
		labelInstanceID:                i.UID,
		applyset.LabelPartOf:           w.labels[applyset.LabelID],
		"app.kubernetes.io/managed-by": "kro",
		"kro.run/node-id":              labelValue(node.ID),
		"kro.run/instance-name":        labelValue(i.Name),
		"kro.run/instance-group":       labelValue(group),
		"kro.run/instance-version":     version,
		"kro.run/instance-kind":        i.Kind,
	}
	if i.Namespace != "" {
		labels["kro.run/instance-namespace"] = i.Namespace
	}
	if node.Collection {
		labels["kro.run/collection-index"], labels["kro.run/collection-size"] = strconv.Itoa(index), strconv.Itoa(count)
	}
	object, err := withEntries(object, "metadata.labels", labels)
	if err != nil {
		return nil, err
	}
	return withEntries(object, "metadata.annotations", map[string]string{annotationOrder: strconv.Itoa(node.Wave)})
}

func withEntries(object json.RawMessage, path string, entries map[string]string) (json.RawMessage, error) {
	merged := map[string]string{}
	for key, value := range gjson.GetBytes(object, path).Map() {
		if value.Type != gjson.String && value.Type != gjson.Null {
			return nil, sdk.Stop(reasonUnresolved, "template.%s.%s is not a string", path, key)
		}
		merged[key] = value.Str
	}
	maps.Copy(merged, entries)
	return sjson.SetRawBytes(object, path, encodeEntries(merged))
}

// encodeEntries spares encoding/json, since it runs twice for each resource in each pass.
func encodeEntries(entries map[string]string) json.RawMessage {
	encoded := append(make([]byte, 0, 64*len(entries)), '{')
	for i, key := range slices.Sorted(maps.Keys(entries)) {
		if i > 0 {
			encoded = append(encoded, ',')
		}
		encoded = append(gjson.AppendJSONString(encoded, key), ':')
		encoded = gjson.AppendJSONString(encoded, entries[key])
	}
	return append(encoded, '}')
}

// noteMembers adds applied objects of one kind to the inventory.
func (w *walk) noteMembers(objects []json.RawMessage) {
	for i, object := range objects {
		if i == 0 {
			w.members.GroupKinds = append(w.members.GroupKinds, groupKindOf(object))
		}
		w.applied[gjson.GetBytes(object, "metadata.uid").Str] = true
		if namespace := gjson.GetBytes(object, "metadata.namespace").Str; namespace != "" && namespace != w.g.Object.Namespace {
			w.members.Namespaces = append(w.members.Namespaces, namespace)
		}
	}
}

func groupKindOf(object json.RawMessage) string {
	return applyset.GroupKind(gjson.GetBytes(object, "apiVersion").Str, gjson.GetBytes(object, "kind").Str)
}

// markAhead has the host store a new instance's marks along with its finalizer. It guesses that the inventory will hold the kinds
// that no condition leaves out, and where that is so [walk.markInstance] has nothing to write.
func markAhead(_ context.Context, g *instanceGroup) error {
	i := g.Object
	if slices.Contains(i.Finalizers, finalizer) || i.Annotations[applyset.AnnotationTooling] != "" || i.suspension() != "" {
		return nil
	}
	_, bound, _ := configOf(g) // resolve reports what is wrong with these
	stored, _ := graphOf(bound)
	if stored == nil || isBoundAsVersion01(stored, bound) {
		return nil
	}
	guess := applyset.Inventory{Tooling: newTooling}
	for _, node := range stored.Nodes {
		if !node.External && len(node.IncludeWhen) == 0 {
			guess.GroupKinds = append(guess.GroupKinds, groupKindOf(node.Template))
		}
	}
	labels := labelsOf(i, stored)
	for key, value := range labels {
		g.SetLabel(key, value)
	}
	for key, value := range guess.Annotations(labels[applyset.LabelID]) {
		g.SetAnnotation(key, value)
	}
	return g.State.Set(keyGuessed, true)
}

// markInstance comes after the walk, so that one write does. Unless the walk was complete, the inventory only grows.
func (w *walk) markInstance(isComplete bool) error {
	i, inventory := w.g.Object, w.members
	old := applyset.Read(i.Annotations)
	inventory.Tooling = cmp.Or(old.Tooling, newTooling)
	if isComplete && i.isKros() {
		inventory.Tooling += ourTooling
	}
	if !isComplete && !w.isGuessed() {
		inventory.GroupKinds = append(inventory.GroupKinds, old.GroupKinds...)
		inventory.Namespaces = append(inventory.Namespaces, old.Namespaces...)
	}
	marks := sdk.ObjectMeta{Labels: w.instanceLabels()}
	if !w.isUnmarked {
		marks.Annotations = inventory.Annotations(w.labels[applyset.LabelID])
	}
	if hasAll(i.Labels, marks.Labels) && hasAll(i.Annotations, marks.Annotations) {
		return nil
	}
	if err := w.g.Kube.MergePatch(w.ctx, w.g.Ref(), sdk.Object{"metadata": marks}); err != nil {
		return sdk.Retry(reasonUnmarked, "%w", err)
	}
	return nil
}

func (w *walk) isGuessed() bool {
	isSet, _ := w.g.State.Get(keyGuessed, nil) // in doubt the inventory only grows
	return isSet
}

func hasAll(entries, wanted map[string]string) bool {
	for key, value := range wanted {
		if stored, exists := entries[key]; !exists || stored != value {
			return false
		}
	}
	return true
}
