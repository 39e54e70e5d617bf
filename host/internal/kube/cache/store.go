package cache

import (
	"bytes"
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// tombstoneLife outlasts any watch event that may still be on its way.
const tombstoneLife = 5 * time.Minute

// Key names a watch.
type Key struct {
	Resource kube.Resource
	Scope    kube.Scope
	// Identity is whom the watch is made as. No other reads it.
	Identity kube.Identity
	// summary is the watch of all CRDs, which drops their schemas.
	summary bool
}

// Definitions is the watch of all CRDs. They have no bodies, and are indexed by their kinds.
var Definitions = Key{Resource: kube.CRDs, Identity: kube.Host, summary: true}

func (k Key) metadataOnly() bool {
	if k.Scope.Verbatim {
		return k.Scope.MetadataOnly
	}
	return k.Resource.IsSecret()
}

// indexValue is what an object is looked up by besides its name: its parent, or for a CRD summary its kind.
func (k Key) indexValue(o *kube.Object) string {
	switch {
	case o == nil:
		return ""
	case k.summary:
		return o.CRD.GroupKind().String()
	case o.Labels[kube.ParentKey] != "":
		return o.Labels[kube.ParentKey]
	}
	_, parent, _ := strings.Cut(o.Annotations[kube.ParentKey], " ") // of a child that has lost its labels
	return parent
}

// Change is an object that came, changed or went.
type Change struct {
	// Old is nil for a new object, and New for one that is gone.
	Old, New *kube.Object
	// Initial is set for what was there when the watch or subscription began.
	Initial bool
	// Overtaken is set if New is a version that the cache is already past. Old stays current.
	Overtaken bool
}

// Latest is New, or else Old.
func (c Change) Latest() *kube.Object {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// watch is the cache of one resource in one scope. Its reflector and the host's own requests both feed it, and
// the newer resource version wins.
type watch struct {
	key Key
	// selector is that of the key's scope.
	selector labels.Selector
	stop     context.CancelFunc
	// isRemote is set in a cluster of the fleet.
	isRemote bool

	users  int // guarded by the cache's lock, as is expiry
	expiry *time.Timer

	mu      sync.Mutex
	objects map[types.NamespacedName]entry
	index   map[string]sets.Set[types.NamespacedName]
	// fieldIndexes are by path. It is nil until someone lists by a field.
	fieldIndexes map[string]fieldIndex
	// metadata and bodies count what the objects take, until the watch is stopped.
	metadata, bodies *budget.Account
	isStopped        bool
	// version is the last that the reflector delivered.
	version string
	// tombstones are objects that the host deleted, and that the reflector may yet report as alive.
	tombstones map[types.UID]time.Time
	purgeAt    int
	// floors hold the version of each of those that the reflector had not reached. Earlier objects of the same name
	// may still be on their way.
	floors map[types.NamespacedName]floor
	// clock ticks with each change, to tell what was read before it.
	clock   uint64
	synced  bool
	err     error
	settled chan struct{} // closed once synced or err is first set

	dependents map[topic]map[*Tracker]*dependency
	handlers   map[*func(Change)]struct{}

	// interrupt makes the reflector list again.
	interrupt   context.CancelFunc
	rereadUntil time.Time

	// isDisconnected lasts from a lost connection to the next list. answeredAt is when the server was first ready since.
	isDisconnected bool
	answeredAt     time.Time
	// listClock and listTime are when the last list began.
	listClock uint64
	listTime  time.Time
}

type entry struct {
	object *kube.Object
	// aheadSince is the clock when a request of the host stored this version, until the reflector confirms it.
	aheadSince uint64
}

type floor struct {
	version string
	clock   uint64
}

func newWatch(key Key, memory *budget.Budget, stop context.CancelFunc) *watch {
	selector, _ := labels.Parse(key.Scope.Labels)
	return &watch{
		key: key, selector: selector, stop: stop, settled: make(chan struct{}),
		objects: map[types.NamespacedName]entry{}, index: map[string]sets.Set[types.NamespacedName]{},
		metadata: memory.Required(), bodies: memory.Optional(),
		tombstones: map[types.UID]time.Time{}, floors: map[types.NamespacedName]floor{},
		dependents: map[topic]map[*Tracker]*dependency{}, handlers: map[*func(Change)]struct{}{},
	}
}

// set changes the cache and tells those who care. A nil object removes the key.
func (w *watch) set(key types.NamespacedName, object *kube.Object, ahead bool) {
	old := w.objects[key].object
	w.clock++
	if before, after := w.key.indexValue(old), w.key.indexValue(object); before != after {
		w.index[before].Delete(key)
		if len(w.index[before]) == 0 {
			delete(w.index, before)
		}
		if after != "" {
			if w.index[after] == nil {
				w.index[after] = sets.Set[types.NamespacedName]{}
			}
			w.index[after].Insert(key)
		}
	}
	if ahead {
		w.put(key, entry{object, w.clock})
	} else {
		w.put(key, entry{object: object})
	}
	if w.synced {
		w.notify(Change{Old: old, New: object}, w.clock)
	}
}

// learn takes in an object that a request returned.
func (w *watch) learn(object *kube.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := object.Key()
	current, exists := w.objects[key]
	switch _, deleted := w.tombstones[object.UID]; {
	case deleted:
	case exists && current.object.ResourceVersion == object.ResourceVersion:
		if object.Body != nil && (current.object.Body == nil || object.AppliedHash != "") {
			w.put(key, entry{object, current.aheadSince})
		}
	case exists && kube.CompareVersions(object.ResourceVersion, current.object.ResourceVersion) < 0:
	case !w.selector.Matches(labels.Set(object.Labels)):
		if exists {
			w.floors[key] = floor{object.ResourceVersion, w.clock + 1}
			w.set(key, nil, true)
		}
	case w.version != "" && kube.CompareVersions(object.ResourceVersion, w.version) <= 0:
		// The reflector is past this version, so the object has since been deleted.
	default:
		w.set(key, object, true)
	}
}

func (w *watch) learnGone(key types.NamespacedName, uid types.UID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.tombstones) >= w.purgeAt {
		maps.DeleteFunc(w.tombstones, func(_ types.UID, at time.Time) bool { return time.Since(at) > tombstoneLife })
		w.purgeAt = 2*len(w.tombstones) + 64
	}
	w.tombstones[uid] = time.Now()
	if current, exists := w.objects[key]; exists && current.object.UID == uid {
		if current.aheadSince != 0 {
			w.floors[key] = floor{current.object.ResourceVersion, w.clock + 1}
		}
		w.set(key, nil, true)
	}
}

// observe takes in an object from the reflector.
func (w *watch) observe(object *kube.Object) {
	key := object.Key()
	if floor, exists := w.floors[key]; exists && kube.CompareVersions(object.ResourceVersion, floor.version) < 0 {
		return
	}
	delete(w.floors, key)
	if _, deleted := w.tombstones[object.UID]; deleted {
		return
	}
	current, exists := w.objects[key]
	order := 1
	if exists {
		order = kube.CompareVersions(object.ResourceVersion, current.object.ResourceVersion)
	}
	switch {
	case order > 0:
		w.set(key, object, false)
	case order < 0:
		// The host's write overtook this change, which is still news to whoever read before that write.
		w.notify(Change{Old: current.object, New: object, Overtaken: true}, current.aheadSince)
	case current.object.Body == nil:
		w.put(key, entry{object: object})
	default:
		w.objects[key] = entry{object: current.object}
	}
}

// Add, Update, Delete, Replace and Resync make a watch the store of a reflector.

func (w *watch) Add(object any) error { return w.Update(object) }
func (w *watch) Resync() error        { return nil }

func (w *watch) Update(updated any) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	object := updated.(*kube.Object)
	w.version = object.ResourceVersion
	w.observe(object)
	return nil
}

func (w *watch) Delete(deleted any) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	object := deleted.(*kube.Object)
	w.version = object.ResourceVersion
	delete(w.tombstones, object.UID)
	if current, exists := w.objects[object.Key()]; exists && current.object.UID == object.UID && !w.hasReturned(current, object) {
		if w.key.Scope.Verbatim {
			w.put(object.Key(), entry{object: object}) // an informer reports the state that it was deleted in
		}
		w.set(object.Key(), nil, false)
	}
	return nil
}

// hasReturned reports whether an object that left the selector is already known to be back.
func (w *watch) hasReturned(current entry, left *kube.Object) bool {
	return w.key.Scope.Labels != "" && kube.CompareVersions(current.object.ResourceVersion, left.ResourceVersion) > 0
}

func (w *watch) Replace(items []any, version string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version = version
	w.isDisconnected = false
	w.answeredAt = time.Time{}
	maps.DeleteFunc(w.tombstones, func(_ types.UID, at time.Time) bool { return at.Before(w.listTime) })
	maps.DeleteFunc(w.floors, func(_ types.NamespacedName, f floor) bool {
		return f.clock <= w.listClock || kube.CompareVersions(version, f.version) >= 0
	})
	listed := make(sets.Set[types.NamespacedName], len(items))
	for _, item := range items {
		object := item.(*kube.Object)
		listed.Insert(object.Key())
		current := w.objects[object.Key()]
		if current.aheadSince != 0 {
			// A change just before the host's own write may have fallen in the gap between two watches.
			w.wakeTrackers(Change{Old: current.object, New: object}, current.aheadSince, change{})
		}
		if current.object != nil && current.aheadSince <= w.listClock && w.differ(current.object, object) {
			w.set(object.Key(), object, false) // even if older, as after a restore of etcd
		} else {
			w.observe(object)
		}
	}
	for key, current := range w.objects {
		isNewer := current.aheadSince > w.listClock && kube.CompareVersions(current.object.ResourceVersion, version) > 0
		if !listed.Has(key) && !isNewer {
			w.set(key, nil, false)
		}
	}
	w.recover()
	return nil
}

// differ does not go by the version alone, since a restored etcd hands the same ones out again.
func (w *watch) differ(cached, listed *kube.Object) bool {
	canCompare := cached.Body != nil && !w.key.summary && !w.key.metadataOnly()
	return cached.ResourceVersion != listed.ResourceVersion ||
		cached.UID != listed.UID ||
		cached.Managers.Applied != listed.Managers.Applied ||
		!maps.Equal(cached.Labels, listed.Labels) ||
		canCompare && !bytes.Equal(cached.Body, listed.Body)
}
