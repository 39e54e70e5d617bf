// Package session is one reconcile's reads and writes. Reads come from the caches and become dependencies. Writes are
// journalled, and visible to the next read at once, in a dry run too. It calls packages cache and kube.
//
// Its one lock, the journal's, is never held during another call.
package session

import (
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
)

// Session is one reconcile's access to one cluster, as one identity. Its methods are safe for concurrent use.
type Session struct {
	// origin is the tracker that the reconcile began with, and tracker its part in this cluster.
	origin, tracker *cache.Tracker
	client          kube.Client
	journal         *journal
	// cluster is empty for the one that the reconcile began in.
	cluster string
}

// Begin starts a round of a tracker. End it before beginning another.
func Begin(tracker *cache.Tracker, identity kube.Identity) *Session {
	tracker.Begin()
	return &Session{origin: tracker, tracker: tracker, client: tracker.Cache().Connection().As(identity), journal: &journal{}}
}

// Open starts a session that wakes nobody. Call release to let go of its watches.
func Open(objects *cache.Cache, identity kube.Identity) (_ *Session, release func()) {
	tracker := objects.NewTracker(func() {})
	return Begin(tracker, identity), tracker.Close
}

// End finishes the round of the session, and of all that derive from it.
func (s *Session) End() { s.tracker.End() }

// As returns the same session with another identity, for its requests and for the caches that it reads.
func (s *Session) As(identity kube.Identity) *Session { return s.derive(s.tracker, identity) }

// In returns the session's part in the cluster of another cache.
func (s *Session) In(other *cache.Cache) *Session {
	if other == s.Cache() {
		return s
	}
	there := s.derive(s.tracker.In(other), s.Identity())
	there.cluster = other.Connection().Cluster()
	return there
}

// DryRun returns a session whose writes the API server checks but does not store. It has a journal of its own.
func (s *Session) DryRun() *Session {
	return &Session{origin: s.origin, tracker: s.tracker, client: s.client.DryRun(), journal: &journal{dryRun: true}, cluster: s.cluster}
}

func (s *Session) derive(tracker *cache.Tracker, identity kube.Identity) *Session {
	client := tracker.Cache().Connection().As(identity)
	if s.IsDryRun() {
		client = client.DryRun()
	}
	return &Session{origin: s.origin, tracker: tracker, client: client, journal: s.journal, cluster: s.cluster}
}

// Identity is whom the session acts as.
func (s *Session) Identity() kube.Identity { return s.client.Identity() }

// IsDryRun reports whether the session's writes are not stored.
func (s *Session) IsDryRun() bool { return s.journal.dryRun }

// Client makes requests that no cache and no journal learns of.
func (s *Session) Client() kube.Client { return s.client }

// Cache is that of the session's cluster.
func (s *Session) Cache() *cache.Cache { return s.tracker.Cache() }

// Tracker holds what the session has read.
func (s *Session) Tracker() *cache.Tracker { return s.tracker }
