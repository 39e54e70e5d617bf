// Package clusters holds a cache for each workload cluster of the fleet, and wakes the passes that depend on a cluster
// when it comes, changes or goes. It calls packages session, cache and kube.
//
// Lock order: Fleet.mu, then link.mu or the locks of a tracker.
package clusters

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// Fleet is the other clusters, as passes see them. It is safe for concurrent use. A nil one has none.
type Fleet struct {
	memory *budget.Budget
	log    logr.Logger

	mu sync.Mutex
	// known is nil until the clusters are first listed.
	known    map[string]abi.Cluster
	engaged  map[string]*engagement
	trackers map[*cache.Tracker]*fleetInterest
	// lastSeen is when each was last engaged, for a provider that lists none.
	lastSeen map[string]time.Time
	listsAll bool
	began    time.Time
}

type engagement struct {
	server string
	link   *link
	end    context.CancelFunc
	// owner is the context of the latest engagement.
	owner context.Context
	cache func() (*cache.Cache, error)
}

type fleetInterest struct {
	names map[string]bool
	lists []func(name string) bool
	// changed holds the clusters that have changed since the session first asked.
	changed map[string]bool
}

// forgetAfter is how long a cluster that a provider does not engage is waited for, if the provider lists none.
const forgetAfter = 2 * time.Minute

// NewFleet returns one with no cluster. With listsAll it is told of all that exist by [Fleet.Know]. Otherwise it
// knows only those that are or lately were engaged.
func NewFleet(listsAll bool, memory *budget.Budget, log logr.Logger) *Fleet {
	f := &Fleet{
		log: log, listsAll: listsAll, memory: memory,
		engaged: map[string]*engagement{}, trackers: map[*cache.Tracker]*fleetInterest{}, lastSeen: map[string]time.Time{},
	}
	if !listsAll {
		f.known = map[string]abi.Cluster{}
	}
	return f
}

// Know takes the clusters that exist.
func (f *Fleet) Know(clusters []abi.Cluster) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.known
	f.known = map[string]abi.Cluster{}
	for _, now := range clusters {
		was, existed := old[now.Name]
		f.known[now.Name] = now
		if !existed || was.Deleting != now.Deleting || was.Message != now.Message || !maps.Equal(was.Labels, now.Labels) {
			f.announce(now.Name)
		}
		delete(old, now.Name)
	}
	for name := range old {
		f.announce(name)
	}
	if old == nil {
		f.wakeAll()
	}
}

// Engage connects a cluster until ctx ends. To engage it again first is a rotation, which no pass notices.
func (f *Fleet) Engage(ctx context.Context, name, server string, transport http.RoundTripper) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	e := f.engaged[name]
	if e == nil || e.server != server {
		if e != nil {
			e.end()
		}
		e = f.connect(name, server)
		f.engaged[name] = e
		f.announce(name)
	}
	if !f.listsAll {
		f.known[name] = abi.Cluster{Name: name}
	}
	e.owner = ctx
	e.link.rotate(transport)
	context.AfterFunc(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.engaged[name] != e || e.owner != ctx {
			return
		}
		e.end()
		delete(f.engaged, name)
		f.announce(name)
		if !f.listsAll {
			f.lastSeen[name] = time.Now()
			time.AfterFunc(forgetAfter, func() { f.forgetIfAway(name) })
		}
	})
}

// connect makes the cache when it is first used, so that an idle cluster has no watch.
func (f *Fleet) connect(name, server string) *engagement {
	ctx, end := context.WithCancel(context.Background())
	l := &link{name: name, ctx: ctx}
	return &engagement{server: server, link: l, end: end, cache: sync.OnceValues(func() (*cache.Cache, error) {
		config := &rest.Config{Host: server, Transport: l, UserAgent: kube.FieldManager, QPS: -1}
		return cache.New(ctx, config, cache.Options{Cluster: name, UntilRotation: l.untilRotation, Budget: f.memory, Log: f.log.WithValues("cluster", name)})
	})}
}

func (f *Fleet) forgetIfAway(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.engaged[name] == nil && time.Since(f.lastSeen[name]) >= forgetAfter {
		delete(f.known, name)
		delete(f.lastSeen, name)
		f.announce(name)
	}
}

func (f *Fleet) announce(name string) {
	for tracker, interest := range f.trackers {
		if interest.names[name] || slices.ContainsFunc(interest.lists, func(picks func(string) bool) bool { return picks(name) }) {
			interest.changed[name] = true
			tracker.Invalidate()
		}
	}
}

func (f *Fleet) wakeAll() {
	for tracker := range f.trackers {
		tracker.Invalidate()
	}
}

func (f *Fleet) interestOf(s *session.Session) *fleetInterest {
	if f.began.IsZero() {
		f.began = time.Now()
	}
	tracker := s.Tracker()
	if f.trackers[tracker] == nil {
		f.trackers[tracker] = &fleetInterest{names: map[string]bool{}, changed: map[string]bool{}}
		tracker.OnReset(func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.trackers, tracker)
		})
	}
	return f.trackers[tracker]
}

var (
	errNoFleet   = kube.Errorf(metav1.StatusReasonServiceUnavailable, "this host reaches only its own cluster; stagehost run --fleet connects others")
	errNotListed = kube.Errorf(metav1.StatusReasonServiceUnavailable, "the host has not listed its fleet's clusters yet")
)

// List returns the clusters that picks does, by name. A change to any wakes the session's tracker.
func (f *Fleet) List(s *session.Session, picks func(name string) bool) (clusters []abi.Cluster, _ error) {
	if f == nil {
		return nil, errNoFleet
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	interest := f.interestOf(s)
	interest.lists = append(interest.lists, picks)
	if f.known == nil {
		return nil, errNotListed
	}
	for _, name := range slices.Sorted(maps.Keys(f.known)) {
		if picks(name) {
			clusters = append(clusters, f.describe(name))
		}
	}
	return clusters, nil
}

func (f *Fleet) describe(name string) abi.Cluster {
	cluster := f.known[name]
	cluster.Connected = f.engaged[name] != nil
	if !cluster.Connected && cluster.Reason == "" {
		cluster.Reason, cluster.Message = "Connecting", "the host is connecting to it"
	}
	return cluster
}

// Cache returns that of a cluster, or at once why there is none. The reason is [abi.ReasonNoSuchCluster] if the
// cluster is known to be gone. A change to it wakes the session's tracker.
func (f *Fleet) Cache(s *session.Session, name string) (*cache.Cache, error) {
	e, err := f.engagementOf(s, name)
	if err != nil {
		return nil, err
	}
	return e.cache()
}

// Reach is [Fleet.Cache] for a pass, which must not wait for a cluster that has just proved slow.
func (f *Fleet) Reach(s *session.Session, name string) (*session.Session, error) {
	e, err := f.engagementOf(s, name)
	if err != nil {
		return nil, err
	}
	if err := e.link.trouble(); err != nil {
		return nil, kube.Errorf(metav1.StatusReasonServiceUnavailable, "cluster %s is slow: %v", name, err)
	}
	there, err := e.cache()
	if err != nil {
		return nil, err
	}
	return s.In(there), nil
}

func (f *Fleet) engagementOf(s *session.Session, name string) (*engagement, error) {
	if f == nil {
		return nil, errNoFleet
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interestOf(s).names[name] = true
	_, exists := f.known[name]
	isEarly := !f.listsAll && time.Since(f.began) < forgetAfter
	switch {
	case f.known == nil:
		return nil, errNotListed
	case !exists && !isEarly:
		return nil, kube.Errorf(abi.ReasonNoSuchCluster, "the fleet has no cluster %s", name)
	case f.engaged[name] == nil:
		why := cmp.Or(f.describe(name).Message, "it is not engaged")
		return nil, kube.Errorf(metav1.StatusReasonServiceUnavailable, "cluster %s is not connected: %s", name, why)
	}
	return f.engaged[name], nil
}

// HasChanged reports whether a cluster may no longer be as the session was told.
func (f *Fleet) HasChanged(s *session.Session, name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.interestOf(s).changed[name]
}
