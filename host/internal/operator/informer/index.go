package informer

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// These bound what a guest can make the host keep.
const (
	maxIndexes = 32
	// maxValueBytes is for one object in one index, with perValue for each value besides its text.
	maxValueBytes = 64 << 10
	perValue      = 64
)

// Informer has the indexes of one watch. An object that changes leaves them, until the guest has given its new values.
type Informer struct {
	expiry *time.Timer

	mu       sync.Mutex
	versions map[types.NamespacedName]string
	indexes  map[string]*index
}

type index struct {
	values    map[types.NamespacedName][]string
	keys      map[string]sets.Set[types.NamespacedName]
	unindexed sets.Set[types.NamespacedName]
}

func (i *Informer) changed(change cache.Change) {
	key := change.Latest().Key()
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.versions, key)
	if change.New != nil {
		i.versions[key] = change.New.ResourceVersion
	}
	for _, x := range i.indexes {
		x.remove(key)
		if change.New != nil {
			x.unindexed.Insert(key)
		}
	}
}

func (x *index) remove(key types.NamespacedName) {
	for _, value := range x.values[key] {
		delete(x.keys[value], key)
		if len(x.keys[value]) == 0 {
			delete(x.keys, value)
		}
	}
	delete(x.values, key)
	delete(x.unindexed, key)
}

func (x *index) add(key types.NamespacedName, values []string) {
	x.remove(key)
	x.values[key] = values
	for _, value := range values {
		if x.keys[value] == nil {
			x.keys[value] = sets.New[types.NamespacedName]()
		}
		x.keys[value].Insert(key)
	}
}

// Query takes in the values that a read brings. It returns the objects that are known to have the read's value, and up to so
// many whose values are not known.
func (i *Informer) Query(read wire.Read, most int) (matching, unindexed []types.NamespacedName, more bool, _ error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	x := i.indexes[read.Index]
	if x == nil && len(i.indexes) >= maxIndexes {
		return nil, nil, false, fmt.Errorf("kind %s has more than %d indexes", read.Informer.Kind, maxIndexes)
	}
	if x == nil {
		x = &index{values: map[types.NamespacedName][]string{}, keys: map[string]sets.Set[types.NamespacedName]{}, unindexed: sets.KeySet(i.versions)}
		i.indexes[read.Index] = x
	}
	for _, indexed := range read.Indexed {
		key := types.NamespacedName(indexed.Key)
		if sizeOf(indexed.Values) > maxValueBytes {
			return nil, nil, false, fmt.Errorf("index %s has more than %d KiB of values for %s", read.Index, maxValueBytes>>10, key)
		}
		if version, exists := i.versions[key]; exists && version == indexed.ResourceVersion {
			x.add(key, indexed.Values)
		}
	}
	for key := range x.unindexed {
		if len(unindexed) == most {
			return nil, unindexed, true, nil
		}
		unindexed = append(unindexed, key)
	}
	return x.keys[read.Value].UnsortedList(), unindexed, false, nil
}

func sizeOf(values []string) (size int) {
	for _, value := range values {
		size += len(value) + perValue
	}
	return size
}
