// Package cache keeps the watches of one cluster, and knows who has read what from them. The host's own writes reach a
// watch's store ahead of their events, and the newer resource version wins. It calls packages kube and budget.
//
// Lock order: Tracker.reading, Cache.mu, watch.mu, Tracker.mu. Handlers and wake functions run under watch.mu.
package cache

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// linger is how long a watch outlives its last user, so that objects that come and go do not cause lists.
const linger = 5 * time.Second

// Cache is the watches of one cluster. It is safe for concurrent use.
type Cache struct {
	ctx        context.Context
	connection *kube.Connection
	discovery  *kube.Discovery
	options    Options

	mu      sync.RWMutex
	watches map[schema.GroupResource]map[string]map[Key]*watch // by resource, then namespace
}

// Options configure a [Cache].
type Options struct {
	// Cluster is as for [kube.Connect].
	Cluster string
	// UntilRotation, if set, ends a watch's request when the cluster's credentials are replaced.
	UntilRotation func(context.Context) (context.Context, context.CancelFunc)
	// Budget may be nil.
	Budget *budget.Budget
	Log    logr.Logger
}

// New returns a cache whose watches end with ctx.
func New(ctx context.Context, config *rest.Config, options Options) (*Cache, error) {
	connection, err := kube.Connect(config, options.Cluster, options.Budget)
	if err != nil {
		return nil, err
	}
	if options.UntilRotation == nil {
		options.UntilRotation = context.WithCancel
	}
	c := &Cache{
		ctx:        ctx,
		connection: connection,
		discovery:  kube.NewDiscovery(ctx, connection),
		options:    options,
		watches:    map[schema.GroupResource]map[string]map[Key]*watch{},
	}
	c.acquire(Definitions).subscribe(c.definitionChanged)
	return c, nil
}

// Connection is the one that the cache is filled through.
func (c *Cache) Connection() *kube.Connection { return c.connection }

// Discovery is kept in step with the cluster's CRDs.
func (c *Cache) Discovery() *kube.Discovery { return c.discovery }

// acquire returns the running watch for a key, which lasts until each acquire has had its release.
func (c *Cache) acquire(key Key) *watch {
	c.mu.Lock()
	defer c.mu.Unlock()
	resource := key.Resource.GroupResource()
	if c.watches[resource] == nil {
		c.watches[resource] = map[string]map[Key]*watch{}
	}
	if c.watches[resource][key.Scope.Namespace] == nil {
		c.watches[resource][key.Scope.Namespace] = map[Key]*watch{}
	}
	w := c.watches[resource][key.Scope.Namespace][key]
	if w == nil {
		ctx, cancel := context.WithCancel(c.ctx)
		w = newWatch(key, c.budgetFor(key), cancel)
		w.isRemote = c.options.Cluster != ""
		c.watches[resource][key.Scope.Namespace][key] = w
		go c.feed(ctx, w)
		go w.tidyUntil(ctx)
	}
	w.users++
	return w
}

// budgetFor leaves out the host's watches of its own kinds and of its cluster's CRDs, without which nothing is served.
func (c *Cache) budgetFor(key Key) *budget.Budget {
	isOwn := key.summary || key.Resource.Group+"/" == kube.ReservedPrefix && !key.Scope.OnDemand && !key.Scope.Verbatim
	if isOwn && c.options.Cluster == "" {
		return nil
	}
	return c.options.Budget
}

func (c *Cache) release(w *watch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.users--
	if w.users > 0 {
		return
	}
	if w.expiry == nil {
		w.expiry = time.AfterFunc(linger, func() { c.stopIfUnused(w) })
	} else {
		w.expiry.Reset(linger)
	}
}

func (c *Cache) stopIfUnused(w *watch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	resource, namespace := w.key.Resource.GroupResource(), w.key.Scope.Namespace
	if w.users > 0 || c.watches[resource][namespace][w.key] != w {
		return
	}
	w.stop()
	delete(c.watches[resource][namespace], w.key)
	if len(c.watches[resource][namespace]) == 0 {
		delete(c.watches[resource], namespace)
	}
	if len(c.watches[resource]) == 0 {
		delete(c.watches, resource)
	}
}

// covering returns the watches, of any version, that would see an object.
func (c *Cache) covering(resource kube.Resource, key types.NamespacedName) []*watch {
	c.mu.RLock()
	defer c.mu.RUnlock()
	namespaces := []string{"", key.Namespace}
	if key.Namespace == "" {
		namespaces = namespaces[:1]
	}
	var found []*watch
	for _, namespace := range namespaces {
		for _, w := range c.watches[resource.GroupResource()][namespace] {
			if !w.key.Scope.Verbatim && (w.key.Scope.Name == "" || w.key.Scope.Name == key.Name) {
				found = append(found, w)
			}
		}
	}
	return found
}

// Store tells the caches what the API server answered, ahead of their watches.
func (c *Cache) Store(resource kube.Resource, object *kube.Object) {
	for _, w := range c.covering(resource, object.Key()) {
		if w.key.Resource.Version == resource.Version {
			w.learn(object)
		} else {
			w.learn(object.WithoutBody())
		}
	}
}

// Remove tells the caches that the host has deleted an object.
func (c *Cache) Remove(resource kube.Resource, key types.NamespacedName, uid types.UID) {
	for _, w := range c.covering(resource, key) {
		w.learnGone(key, uid)
	}
}

// Subscription holds a watch open.
type Subscription struct {
	cache  *Cache
	watch  *watch
	cancel func()
}

// Subscribe reports every object of a watch, then every change, including those of the host's own making.
// The handler runs under the cache's lock, so it must be quick and must not call this package.
func (c *Cache) Subscribe(key Key, handler func(Change)) *Subscription {
	w := c.acquire(key)
	return &Subscription{cache: c, watch: w, cancel: w.subscribe(handler)}
}

// Objects waits until the cache is filled, and returns what it holds.
func (s *Subscription) Objects(ctx context.Context) ([]*kube.Object, error) {
	return s.watch.read(ctx, nil, Interest{})
}

// MayBeUndone reports whether the watch has yet to be refilled after a lost connection.
func (s *Subscription) MayBeUndone() bool {
	s.watch.mu.Lock()
	defer s.watch.mu.Unlock()
	return s.watch.mayBeUndone()
}

// Close ends the subscription. Call it once.
func (s *Subscription) Close() {
	s.cancel()
	s.cache.release(s.watch)
}
