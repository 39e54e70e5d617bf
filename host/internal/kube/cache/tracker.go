package cache

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// Tracker holds what one reconcile has read, and wakes its owner when any of that is changed by another hand. It goes
// through rounds: [Tracker.Begin], reads and writes, [Tracker.End].
type Tracker struct {
	cache *Cache
	wake  func()

	// reading comes before the lock of a watch, and mu after it.
	reading sync.Mutex
	watches map[Key]*use
	// remote are the trackers in other clusters. They wake the same owner.
	remote  map[*Cache]*remoteUse
	onReset []func()
	// mayBeUndone is set once the round has read a cache that has yet to be refilled.
	mayBeUndone atomic.Bool

	mu      sync.Mutex
	running bool
	// pending are the changes during the round, and own those that the round has made.
	pending, own sets.Set[change]
}

type use struct {
	watch  *watch
	topics map[topic]struct{} // nil if only the round before this one used the watch
}

type remoteUse struct {
	tracker *Tracker
	isUsed  bool // in this round
}

// change identifies a write. A deletion has no version, and the zero value is nobody's own.
type change struct {
	uid     types.UID
	version string
}

// NewTracker returns a tracker that calls wake, which must not block. Close it to let go of its watches.
func (c *Cache) NewTracker(wake func()) *Tracker {
	return &Tracker{cache: c, wake: wake, watches: map[Key]*use{}}
}

// Cache is the one that the tracker reads.
func (t *Tracker) Cache() *Cache { return t.cache }

// Begin starts a round, and forgets what the last one read.
func (t *Tracker) Begin() {
	t.mayBeUndone.Store(false)
	t.forgetReads()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = true
	t.own = nil
}

// End finishes a round. Changes are held until now because a write's watch event can outrun its response.
func (t *Tracker) End() {
	t.releaseUnused()
	for _, remote := range t.remotes() {
		remote.End()
	}
	t.mu.Lock()
	isStale := !t.own.IsSuperset(t.pending)
	t.running = false
	t.pending = nil
	t.mu.Unlock()
	if isStale {
		t.wake()
	}
}

// Close ends the tracker's dependencies.
func (t *Tracker) Close() {
	t.forgetReads()
	t.releaseUnused()
}

// Read answers from the cache, sorted by namespace and name. The owner is woken when the answer would change, even if
// the answer was an error.
func (t *Tracker) Read(ctx context.Context, key Key, want Interest) ([]*kube.Object, error) {
	t.reading.Lock()
	u := t.watches[key]
	if u == nil {
		u = &use{watch: t.cache.acquire(key)}
		t.watches[key] = u
	}
	if u.topics == nil {
		u.topics = map[topic]struct{}{}
	}
	if !want.Passive {
		u.topics[want.topic()] = struct{}{}
	}
	t.reading.Unlock()
	return u.watch.read(ctx, t, want)
}

// WatchOf returns the watch through which this round has read an object by name.
func (t *Tracker) WatchOf(identity kube.Identity, ref kube.Ref) (_ Key, found bool) {
	t.reading.Lock()
	defer t.reading.Unlock()
	for key, u := range t.watches {
		_, wasRead := u.topics[topic{key: ref.Key}]
		if wasRead && key.Resource == ref.Resource && key.Identity == identity {
			return key, true
		}
	}
	return Key{}, false
}

// Known returns the metadata of a cached object, if this round has read it in any way: by name, in a list or as a child.
func (t *Tracker) Known(ref kube.Ref) *kube.Object {
	t.reading.Lock()
	defer t.reading.Unlock()
	for key, u := range t.watches {
		if key.Resource.GroupResource() != ref.Resource.GroupResource() {
			continue
		}
		if object := u.watch.readBy(t, ref.Key); object != nil {
			return object.WithoutBody()
		}
	}
	return nil
}

// In returns the tracker's part in another cluster, whose round ends with this one.
func (t *Tracker) In(other *Cache) *Tracker {
	if other == t.cache {
		return t
	}
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.remote == nil {
		t.remote = map[*Cache]*remoteUse{}
	}
	u := t.remote[other]
	if u == nil {
		u = &remoteUse{tracker: other.NewTracker(t.wake)}
		t.remote[other] = u
	}
	if !u.isUsed {
		u.isUsed = true
		u.tracker.Begin()
	}
	return u.tracker
}

// OnReset has forget called once the tracker no longer depends on what this round has read.
func (t *Tracker) OnReset(forget func()) {
	t.reading.Lock()
	defer t.reading.Unlock()
	t.onReset = append(t.onReset, forget)
}

// Claim notes a write of this round, so that it wakes nobody. The version of a deletion is empty.
func (t *Tracker) Claim(uid types.UID, resourceVersion string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.own == nil {
		t.own = sets.Set[change]{}
	}
	t.own.Insert(change{uid, resourceVersion})
}

// CheckWrite returns [ErrRefilling] if the round has read what a restore of etcd may have undone.
func (t *Tracker) CheckWrite() error {
	if t.mayBeUndone.Load() {
		return ErrRefilling
	}
	return nil
}

// RefuseWrites is for a round that acts on what may be undone, though it has not read that itself.
func (t *Tracker) RefuseWrites() { t.mayBeUndone.Store(true) }

// Invalidate asks for another round.
func (t *Tracker) Invalidate() { t.changed(change{}) }

// IsStale reports whether something that this round read has changed by another hand, so that another will follow.
func (t *Tracker) IsStale() bool {
	if slices.ContainsFunc(t.remotes(), (*Tracker).IsStale) {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.own.IsSuperset(t.pending)
}

func (t *Tracker) changed(id change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.running && t.pending == nil:
		t.pending = sets.New(id)
	case t.running:
		t.pending.Insert(id)
	case !t.own.Has(id):
		t.wake()
	}
}

// remotes returns the trackers of the other clusters that this round has used.
func (t *Tracker) remotes() (trackers []*Tracker) {
	t.reading.Lock()
	defer t.reading.Unlock()
	for _, u := range t.remote {
		if u.isUsed {
			trackers = append(trackers, u.tracker)
		}
	}
	return trackers
}

func (t *Tracker) forgetReads() {
	t.reading.Lock()
	onReset := t.onReset
	t.onReset = nil
	for _, u := range t.watches {
		u.watch.forget(t, u.topics)
		u.topics = nil
	}
	for _, u := range t.remote {
		u.isUsed = false
	}
	t.reading.Unlock()
	for _, forget := range onReset {
		forget()
	}
}

func (t *Tracker) releaseUnused() {
	t.reading.Lock()
	defer t.reading.Unlock()
	for key, u := range t.watches {
		if u.topics == nil {
			t.cache.release(u.watch)
			delete(t.watches, key)
		}
	}
	for other, u := range t.remote {
		if !u.isUsed {
			u.tracker.Close()
			delete(t.remote, other)
		}
	}
}
