package cache

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// A watch reads objects by the schema that it began under. After a CRD changes it drops the new fields until the API
// server ends it, and no event follows to mend those objects. Nor does one bring the new defaults.

// The API server takes up a new schema a moment late, so a list may be under the old one and the watch after it
// under the new. A list made after the watch opened is at least as new as that, and a watch under the old one ends.

// rereadPeriod is how long after a change of its CRD a watch reads its objects again each time it opens.
const rereadPeriod = time.Minute

func (c *Cache) definitionChanged(change Change) {
	crd := change.Latest().CRD
	c.discovery.ForgetGroup(crd.Group)
	if change.Old == nil || change.New == nil || change.Overtaken || change.Old.Generation == change.New.Generation {
		return
	}
	go func() { // this runs under the lock of the CRDs' watch
		var watches []*watch
		c.mu.RLock()
		for _, inNamespace := range c.watches[schema.GroupResource{Group: crd.Group, Resource: crd.Plural}] {
			for _, w := range inNamespace {
				watches = append(watches, w)
			}
		}
		c.mu.RUnlock()
		for _, w := range watches {
			w.schemaChanged()
		}
	}()
}

func (w *watch) schemaChanged() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rereadUntil = time.Now().Add(rereadPeriod)
	if w.interrupt != nil {
		w.interrupt()
	}
}

func (w *watch) setInterrupt(interrupt context.CancelFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.interrupt = interrupt
}

func (w *watch) mustReread() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Now().Before(w.rereadUntil)
}

// reread takes in the listed objects at the versions that are cached, and wakes all who may have read less of them.
func (w *watch) reread(objects []*kube.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, object := range objects {
		if current := w.objects[object.Key()]; current.object != nil && current.object.ResourceVersion == object.ResourceVersion {
			w.put(object.Key(), entry{object, current.aheadSince})
		}
	}
	w.wakeAll()
}
