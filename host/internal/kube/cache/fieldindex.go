package cache

import (
	"iter"
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// maxFieldIndexes bounds the work of each change to a watch. A list by any further field looks at every object.
const maxFieldIndexes = 16

// unknown is the value at any path of an object with no body. It is not valid UTF-8, as a real one is.
const unknown = "\xff"

// fieldIndex has the objects by their values at one path.
type fieldIndex map[string]sets.Set[types.NamespacedName]

func valuesOf(o *kube.Object, path string) []string {
	switch {
	case o == nil:
		return nil
	case o.Body == nil:
		return []string{unknown}
	}
	return o.ValuesAt(path)
}

// update takes nil for an object that has come or gone.
func (x fieldIndex) update(path string, before, after *kube.Object) {
	for _, value := range valuesOf(before, path) {
		delete(x[value], before.Key())
		if len(x[value]) == 0 {
			delete(x, value)
		}
	}
	for _, value := range valuesOf(after, path) {
		if x[value] == nil {
			x[value] = sets.New[types.NamespacedName]()
		}
		x[value].Insert(after.Key())
	}
}

// candidates returns the keys of all objects that a selector may pick. The first list by a field makes its index, and
// from then on the watch wants every body.
func (w *watch) candidates(selector kube.FieldSelector) iter.Seq[types.NamespacedName] {
	if len(selector) > 0 && w.fieldIndexes == nil {
		w.fieldIndexes = map[string]fieldIndex{}
	}
	term, found := selector.Equality()
	index := w.fieldIndexes[term.Field]
	if !found || index == nil && len(w.fieldIndexes) >= maxFieldIndexes {
		return maps.Keys(w.objects)
	}
	if index == nil {
		index = fieldIndex{}
		for _, current := range w.objects {
			index.update(term.Field, nil, current.object)
		}
		w.fieldIndexes[term.Field] = index
	}
	return maps.Keys(index[term.Value].Union(index[unknown]))
}
