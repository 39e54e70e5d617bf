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

// fieldIndex has the objects by their values at one path.
type fieldIndex map[string]sets.Set[types.NamespacedName]

// update takes nil for an object that has come or gone.
func (x fieldIndex) update(path string, before, after *kube.Object) {
	if before != nil {
		for _, value := range before.ValuesAt(path) {
			delete(x[value], before.Key())
			if len(x[value]) == 0 {
				delete(x, value)
			}
		}
	}
	if after != nil {
		for _, value := range after.ValuesAt(path) {
			if x[value] == nil {
				x[value] = sets.New[types.NamespacedName]()
			}
			x[value].Insert(after.Key())
		}
	}
}

// candidates returns the keys of all objects that a selector may pick. The first list by a field makes its index.
func (w *watch) candidates(selector kube.FieldSelector) iter.Seq[types.NamespacedName] {
	term, found := selector.Equality()
	index := w.fieldIndexes[term.Field]
	if !found || w.key.summary || w.key.metadataOnly() || index == nil && len(w.fieldIndexes) >= maxFieldIndexes {
		return maps.Keys(w.objects)
	}
	if index == nil {
		index = fieldIndex{}
		for _, current := range w.objects {
			index.update(term.Field, nil, current.object)
		}
		w.fieldIndexes[term.Field] = index
	}
	return maps.Keys(index[term.Value])
}
