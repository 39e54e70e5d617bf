package kube

import (
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Reader is something that is reconciled, and depends on what its last [Session] read.
type Reader struct {
	client *Client
	wake   func()

	// reading guards watches. It is never held while a watch is locked, as mu is.
	reading sync.Mutex
	watches map[watchKey]*use
	// others read other clusters, and wake the same thing.
	others map[*Client]*Reader
	// fleet is set while the reader depends on its clusters.
	fleet atomic.Pointer[Fleet]

	mu      sync.Mutex
	running bool
	pending sets.Set[change]
	own     sets.Set[change]
}

type use struct {
	watch  *watch
	topics map[topic]struct{} // nil if only the session before this one used the watch
}

// change identifies a write. A deletion has no version, and the zero value is nobody's own.
type change struct {
	uid     types.UID
	version string
}

// NewReader returns a reader that calls wake, which must not block, when something that it read has changed by
// any hand but its own. Close it to let go of its watches.
func (c *Client) NewReader(wake func()) *Reader {
	return &Reader{client: c, wake: wake, watches: map[watchKey]*use{}}
}

// Session is one pass's access to a cluster. Its methods are safe for concurrent use.
type Session struct {
	*Reader
	dryRun bool

	// The reader's mu guards these.
	journal  []Write
	heldBack map[Identity]Write

	joining sync.Mutex
	// inOthers are its sessions in other clusters, each with the name that it has for the cluster.
	inOthers map[*Session]string
}

// Begin starts a session, and forgets what the last one read. End it before beginning another.
func (r *Reader) Begin() *Session {
	r.forgetReads()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running, r.own = true, nil
	return &Session{Reader: r}
}

// BeginDryRun is [Reader.Begin] for a session whose writes the API server checks but does not store.
func (r *Reader) BeginDryRun() *Session {
	s := r.Begin()
	s.dryRun = true
	return s
}

// DryRun returns a session with the same reader, whose writes the API server checks but does not store. It needs no end.
func (s *Session) DryRun() *Session { return &Session{Reader: s.Reader, dryRun: true} }

// End finishes a session. Changes are held until now because a write's watch event can outrun its response.
func (s *Session) End() {
	s.releaseUnused()
	s.endOthers()
	s.mu.Lock()
	stale := s.othersWrote()
	s.running, s.pending = false, nil
	s.mu.Unlock()
	if stale {
		s.wake()
	}
}

// IsStale reports whether something that the session read has changed by another hand, so that another will follow.
func (s *Session) IsStale() bool {
	for other := range s.otherSessions() {
		if other.IsStale() {
			return true
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.othersWrote()
}

func (s *Session) othersWrote() bool { return !s.own.IsSuperset(s.pending) }

// Wrote reports whether the session has changed anything.
func (s *Session) Wrote() bool { return len(s.Writes()) > 0 }

// Close ends the reader's dependencies.
func (r *Reader) Close() {
	r.forgetReads()
	r.releaseUnused()
	r.closeOthers(func(*Reader) bool { return true })
}

func (r *Reader) forgetReads() {
	if fleet := r.fleet.Swap(nil); fleet != nil {
		fleet.forget(r)
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	for _, u := range r.watches {
		u.watch.forget(r, u.topics)
		u.topics = nil
	}
}

func (r *Reader) releaseUnused() {
	r.reading.Lock()
	defer r.reading.Unlock()
	for key, u := range r.watches {
		if u.topics == nil {
			r.client.release(u.watch)
			delete(r.watches, key)
		}
	}
}

func (r *Reader) changed(id change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.running && r.pending == nil:
		r.pending = sets.New(id)
	case r.running:
		r.pending.Insert(id)
	case !r.own.Has(id):
		r.wake()
	}
}

func (s *Session) claim(id change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own == nil {
		s.own = sets.Set[change]{}
	}
	s.own.Insert(id)
}
