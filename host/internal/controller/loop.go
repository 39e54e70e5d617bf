package controller

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// loop is a controller-runtime controller that is not tied to a manager, so that it can be stopped. Each key has
// a [cache.Tracker], so whatever a reconcile reads wakes it.
type loop[K comparable] struct {
	name  string
	log   logr.Logger
	queue *queue[K]

	mu      sync.Mutex
	readers map[K]*cache.Tracker
}

// outcome is what a reconcile asks of its loop.
type outcome struct {
	// after is when to come again if nothing changes, or zero for never.
	after time.Duration
	// forget ends the key's watches.
	forget bool
}

// queue can be shut down twice: a controller does it only if it was started, and then in the background.
type queue[K comparable] struct {
	priorityqueue.PriorityQueue[K]
	once sync.Once
}

func (q *queue[K]) ShutDown() { q.once.Do(q.PriorityQueue.ShutDown) }

func newLoop[K comparable](name string, log logr.Logger) *loop[K] {
	q := priorityqueue.New(name, func(o *priorityqueue.Opts[K]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[K](20*time.Millisecond, 5*time.Second)
	})
	return &loop[K]{name: name, log: log, readers: map[K]*cache.Tracker{}, queue: &queue[K]{PriorityQueue: q}}
}

func (l *loop[K]) enqueue(key K) { l.queue.Add(key) }

// enqueueLow queues work that real changes go ahead of.
func (l *loop[K]) enqueueLow(keys ...K) {
	l.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, keys...)
}

// isWatching reports whether the key's last reconcile is still woken by what it read.
func (l *loop[K]) isWatching(key K) bool { return l.readerOf(key) != nil }

func (l *loop[K]) readerOf(key K) *cache.Tracker {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.readers[key]
}

// run returns once ctx has ended and the workers have finished.
func (l *loop[K]) run(ctx context.Context, client *cache.Cache, workers int, work func(context.Context, *session.Session, K) (outcome, error)) {
	c, err := controller.NewTypedUnmanaged(l.name, controller.TypedOptions[K]{
		MaxConcurrentReconciles: workers,
		SkipNameValidation:      new(true), // names are never given back, and a type may return
		LogConstructor:          func(*K) logr.Logger { return l.log.V(2) },
		NewQueue:                func(string, workqueue.TypedRateLimiter[K]) workqueue.TypedRateLimitingInterface[K] { return l.queue },
		Reconciler: reconcile.TypedFunc[K](func(ctx context.Context, key K) (reconcile.Result, error) {
			return l.reconcile(ctx, client, key, work)
		}),
	})
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil && ctx.Err() == nil {
		l.log.Error(err, "A controller did not start", "controller", l.name)
	}
	l.mu.Lock()
	readers := l.readers
	l.readers = map[K]*cache.Tracker{}
	l.mu.Unlock()
	for _, reader := range readers {
		reader.Close()
	}
}

func (l *loop[K]) reconcile(ctx context.Context, client *cache.Cache, key K, work func(context.Context, *session.Session, K) (outcome, error)) (reconcile.Result, error) {
	if ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	l.mu.Lock()
	reader := l.readers[key]
	if reader == nil {
		reader = client.NewTracker(func() { l.enqueue(key) })
		l.readers[key] = reader
	}
	l.mu.Unlock()

	session := session.Begin(reader, kube.Host)
	result, err := func() (outcome, error) {
		defer session.End()
		return work(ctx, session, key)
	}()
	switch {
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return reconcile.Result{RequeueAfter: 20 * time.Millisecond}, nil // the cache is a moment behind
	case err != nil:
		return reconcile.Result{}, err
	case result.forget:
		l.mu.Lock()
		delete(l.readers, key)
		l.mu.Unlock()
		reader.Close()
	}
	return reconcile.Result{RequeueAfter: result.after, Priority: new(handler.LowPriority)}, nil
}
