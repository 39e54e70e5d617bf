package cache

import (
	"context"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// A watch knows every object of its scope, but need not hold it whole. It keeps a body while that is wanted and there
// is room for it, and whoever reads one that is missing fetches it. A watch with no room even for the metadata fails.

// sweepPeriod is how long a body may outlast its last reader.
const sweepPeriod = 30 * time.Second

// put is the one place that changes which objects are cached. An entry with no object removes the key.
func (w *watch) put(key types.NamespacedName, e entry) {
	if w.isStopped {
		return
	}
	old := w.objects[key].object
	if e.object != nil && !w.key.Scope.Verbatim {
		freed := old.Size().Body
		hasRoom := e.object.Size().Body-freed <= max(w.bodies.Room(), 0)
		if e.object.Body == nil || !hasRoom || freed == 0 && !w.isWanted(e.object) {
			e.object = w.slim(e.object)
		}
	}
	for path, index := range w.fieldIndexes {
		index.update(path, old, e.object)
	}
	w.count(old, -1)
	w.count(e.object, 1)
	if e.object == nil {
		delete(w.objects, key)
	} else {
		w.objects[key] = e
	}
}

// sizeOf counts a body that cannot be dropped with the metadata.
func (w *watch) sizeOf(o *kube.Object) kube.Size {
	size := o.Size()
	if w.key.Scope.Verbatim {
		return kube.Size{Metadata: size.Metadata + size.Body}
	}
	return size
}

func (w *watch) count(o *kube.Object, sign int64) {
	size := w.sizeOf(o)
	w.metadata.Add(sign * size.Metadata)
	w.bodies.Add(sign * size.Body)
}

// checkBudget is strictest with a workload cluster, which may send anything, and then with a watch that is new. One that
// serves already must not fail for those.
func (w *watch) checkBudget(metadata int64, isNew bool) error {
	most := w.metadata.Ceiling()
	switch {
	case w.isRemote:
		most = max(w.metadata.Share()/4, budget.Floor)
	case isNew:
		most = w.metadata.Share()
	}
	if metadata > most && w.key.Scope.Verbatim {
		return kube.OverBudget("the objects", most, "narrow the operator's cache")
	}
	if metadata > most {
		return kube.OverBudget("their names and labels", most, "narrow the grant to a namespace or a name")
	}
	return nil
}

// isWanted reports whether a read would return an object, or the host look at it as a child.
func (w *watch) isWanted(o *kube.Object) bool {
	if !w.key.Scope.OnDemand || w.fieldIndexes != nil || w.key.indexValue(o) != "" {
		return true
	}
	change := Change{New: o}
	for _, t := range w.topicsOf(change) {
		for _, d := range w.dependents[t] {
			if d.picks(change) {
				return true
			}
		}
	}
	return false
}

// wantsBody is for the reflector. Readers forget what they have read while they run, so a body that is cached is replaced.
func (w *watch) wantsBody(o *kube.Object) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	cached := w.objects[o.Key()].object
	return !w.key.summary && (cached != nil && cached.Body != nil || w.isWanted(o))
}

// slim returns an object with no body, nor the copy of that which kubectl leaves in an annotation. If only plugins
// would read it, it has no annotations but the host's.
func (w *watch) slim(o *kube.Object) *kube.Object {
	onlyReserved := w.key.Scope.OnDemand && w.key.indexValue(o) == ""
	isDropped := func(key, _ string) bool {
		return key == corev1.LastAppliedConfigAnnotation || onlyReserved && !strings.HasPrefix(key, kube.ReservedPrefix)
	}
	slim := o.WithoutBody()
	slim.Annotations = maps.Clone(o.Annotations)
	maps.DeleteFunc(slim.Annotations, isDropped)
	if len(slim.Annotations) == 0 {
		slim.Annotations = nil
	}
	return slim
}

// collect lists the objects as the cache would keep them, and gives up once they could not fit. Meanwhile whatever they
// take beyond what the watch holds counts against the budget, since many watches may be listing at once.
func (w *watch) collect(ctx context.Context, client kube.Client, of kube.Collection) (objects []*kube.Object, version string, err error) {
	w.mu.Lock()
	isNew := !w.synced
	w.mu.Unlock()
	metadata, bodies := w.metadata.Replacement(), w.bodies.Replacement()
	defer metadata.End()
	defer bodies.End()
	var listed int64
	version, err = client.Each(ctx, of, func(o *kube.Object) error {
		if !w.key.Scope.Verbatim && (o.Body == nil || !bodies.Fits(o.Size().Body)) {
			o = w.slim(o)
		}
		size := w.sizeOf(o)
		metadata.Add(size.Metadata)
		bodies.Add(size.Body)
		objects = append(objects, o)
		listed += size.Metadata
		return w.checkBudget(listed, isNew) // and not what it replaces, or a watch that was once too large would stay so
	})
	return objects, version, err
}

// tidyUntil drops the bodies that nobody reads any more, and at the end gives the watch's memory back to the budget.
func (w *watch) tidyUntil(ctx context.Context) {
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.sweep()
		case <-ctx.Done():
			w.settleAccounts()
			return
		}
	}
}

func (w *watch) sweep() {
	if !w.key.Scope.OnDemand {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, current := range w.objects {
		if current.object.Body != nil && !w.isWanted(current.object) {
			w.put(key, entry{current.object.WithoutBody(), current.aheadSince})
		}
	}
}

func (w *watch) settleAccounts() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isStopped = true
	for _, current := range w.objects {
		w.count(current.object, -1)
	}
}

// RoomForBodies is how many more bytes of them a watch that this round has read could keep.
func (t *Tracker) RoomForBodies(key Key) (room, share int64) {
	t.reading.Lock()
	defer t.reading.Unlock()
	bodies := t.watches[key].watch.bodies
	return bodies.Room(), bodies.Share()
}
