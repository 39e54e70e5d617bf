// Package fleet keeps connections to workload clusters, whose kubeconfigs are in Secrets. A [Fleet] is a
// multicluster-runtime provider, for package host or for any multicluster manager.
//
//	f, err := fleet.New(fleet.Options{Source: fleet.ClusterAPI})
//	if err != nil { ... }
//	if err := f.SetupWithManager(mgr); err != nil { ... }
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/stagehost/stagehost/host/internal/loop"
)

// Source is where a fleet finds its clusters. Each is named <namespace>/<name>.
type Source string

// The sources.
const (
	// ClusterAPI takes each Cluster whose control plane is up, from Secret <name>-kubeconfig.
	ClusterAPI Source = "cluster-api"
	// Secrets takes each Secret that is labelled sigs.k8s.io/multicluster-runtime-kubeconfig=true.
	Secrets Source = "secrets"
)

// Options configure a [Fleet]. Only Source is required.
type Options struct {
	Source Source
	// AllowInsecure accepts kubeconfigs that skip TLS checks, or use no TLS.
	AllowInsecure bool
	// ClusterOptions apply to each cluster. Its scheme defaults to the manager's. Its HTTP client is the fleet's own.
	ClusterOptions []cluster.Option
}

// Fleet is safe for concurrent use.
type Fleet struct {
	options Options
	// These are set by SetupWithManager.
	manager manager.Manager
	log     logr.Logger
	// events is set before the first member starts.
	events record.EventRecorder

	// mu is never held during a request. It guards the members' state too.
	mu       sync.Mutex
	listed   bool
	members  map[multicluster.ClusterName]*member
	indexes  []*index
	awares   map[*aware]struct{}
	watchers map[loop.Signal]struct{}
}

var (
	_ multicluster.Provider         = (*Fleet)(nil)
	_ multicluster.ProviderRunnable = (*Fleet)(nil)
)

// New checks the options, and starts nothing.
func New(options Options) (*Fleet, error) {
	if options.Source != ClusterAPI && options.Source != Secrets {
		return nil, fmt.Errorf("the fleet's source is %q, and must be %s or %s", options.Source, ClusterAPI, Secrets)
	}
	return &Fleet{options: options, members: map[multicluster.ClusterName]*member{}, awares: map[*aware]struct{}{}, watchers: map[loop.Signal]struct{}{}}, nil
}

// SetupWithManager makes the fleet run while the manager of the management cluster is the leader. Call it once.
func (f *Fleet) SetupWithManager(mgr manager.Manager) error {
	if f.manager != nil {
		return errors.New("the fleet is already set up with a manager")
	}
	f.manager, f.log = mgr, mgr.GetLogger().WithName("fleet")
	return mgr.Add(manager.RunnableFunc(f.run))
}

// Get returns a cluster that is connected. The error is [multicluster.ErrClusterNotFound] only if the fleet has no
// such cluster, so that work for one that is merely down is tried again.
func (f *Fleet) Get(_ context.Context, name multicluster.ClusterName) (cluster.Cluster, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch m := f.members[name]; {
	case m == nil && f.listed:
		return nil, fmt.Errorf("%s: %w", name, multicluster.ErrClusterNotFound)
	case m == nil:
		return nil, fmt.Errorf("cluster %s is not connected: the fleet has not listed its clusters yet", name)
	case m.current == nil:
		return nil, fmt.Errorf("cluster %s is not connected: %s", name, m.status.Message)
	default:
		return m.current.cluster, nil
	}
}

type index struct {
	object  client.Object
	field   string
	extract client.IndexerFunc
}

// IndexField adds an index to present and future clusters. It waits a few seconds at most. A cluster that is slow,
// or does not have the kind yet, gets the index later.
func (f *Fleet) IndexField(ctx context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	f.mu.Lock()
	isRepeat := slices.ContainsFunc(f.indexes, func(i *index) bool {
		return i.field == field && reflect.TypeOf(i.object) == reflect.TypeOf(object) && i.object.GetObjectKind().GroupVersionKind() == object.GetObjectKind().GroupVersionKind()
	})
	if !isRepeat {
		f.indexes = append(f.indexes, &index{object, field, extract})
	}
	connections := f.connections()
	f.mu.Unlock()
	if isRepeat {
		return fmt.Errorf("%T already has an index on %s", object, field)
	}
	var indexing []<-chan struct{}
	for _, c := range connections {
		indexing = append(indexing, inBackground(func() { f.addIndexes(c) }))
	}
	await(ctx, handOverTime, indexing...)
	return ctx.Err()
}

// addIndexes adds those that the connection lacks. One that fails is tried again at the next call.
func (f *Fleet) addIndexes(c *connection) {
	f.mu.Lock()
	indexes := f.indexes
	f.mu.Unlock()
	for _, i := range indexes {
		if _, claimed := c.indexed.LoadOrStore(i, nil); claimed {
			continue
		}
		if err := c.cluster.GetFieldIndexer().IndexField(c.ctx, i.object, i.field, i.extract); err != nil {
			c.indexed.Delete(i)
			c.log.V(1).Info("Cannot add an index yet", "field", i.field, "cause", err.Error())
		}
	}
}

func (f *Fleet) connections() (all []*connection) {
	for _, m := range f.members {
		if m.current != nil {
			all = append(all, m.current)
		}
	}
	return all
}

type aware struct {
	multicluster.Aware
	ctx context.Context
}

// Start engages present and future clusters with a component, until ctx ends. It may be called for several.
//
// After a rotation a cluster is engaged again under its name, and only then does the earlier engagement's context
// end. An Engage that fails is tried again. One that fails or blocks affects no other cluster or component.
func (f *Fleet) Start(ctx context.Context, component multicluster.Aware) error {
	a := &aware{component, ctx}
	f.mu.Lock()
	f.awares[a] = struct{}{}
	for _, c := range f.connections() {
		c.engage(a)
	}
	f.mu.Unlock()
	<-ctx.Done()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.awares, a)
	return nil
}

// Status is how a cluster stands.
type Status struct {
	Name multicluster.ClusterName
	// Labels are those of its Cluster or Secret. They must not be changed.
	Labels map[string]string
	// Connected is set while it is engaged.
	Connected bool
	// Deleting is set while its Cluster or Secret is being deleted.
	Deleting bool
	// Reason and Message say why it is not connected, or why it is with an earlier kubeconfig.
	Reason, Message string
}

// Watch reports all the clusters, connected or not, once they are first listed and after each change, until ctx ends.
// Changes during a report are merged into the next.
func (f *Fleet) Watch(ctx context.Context, report func([]Status)) {
	changed := loop.NewSignal()
	changed.Send()
	f.mu.Lock()
	f.watchers[changed] = struct{}{}
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.watchers, changed)
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		if all, listed := f.statuses(); listed && ctx.Err() == nil {
			report(all)
		}
	}
}

func (f *Fleet) statuses() (all []Status, listed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for m := range maps.Values(f.members) {
		all = append(all, m.status)
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return all, f.listed
}

// announce needs the lock.
func (f *Fleet) announce() {
	for watcher := range f.watchers {
		watcher.Send()
	}
}

func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

// await returns when all are done, or the time is up, or ctx ends.
func await(ctx context.Context, limit time.Duration, all ...<-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, done := range all {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
