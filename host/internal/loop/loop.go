// Package loop is the work queue and the workers of every controller of the host. It calls packages session and cache.
//
// Its lock is never held during another package's call that can block.
package loop

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// Loop is a controller-runtime controller that is not tied to a manager, so that it can be stopped. Each key has
// a [cache.Tracker], so whatever a reconcile reads wakes it.
type Loop[K comparable] struct {
	name  string
	cache *cache.Cache
	log   logr.Logger
	queue *queue[K]

	mu       sync.Mutex
	trackers map[K]*cache.Tracker
}

// Func reconciles one key. The session is the host's.
type Func[K comparable] func(ctx context.Context, sess *session.Session, key K) (Result, error)

// Result is what a reconcile asks of its loop.
type Result struct {
	// RequeueAfter is when to come again if nothing changes, or zero for never.
	RequeueAfter time.Duration
	// Forget ends the key's watches.
	Forget bool
}

// queue can be shut down twice: a controller does it only if it was started, and then in the background.
type queue[K comparable] struct {
	priorityqueue.PriorityQueue[K]
	once sync.Once
}

func (q *queue[K]) ShutDown() { q.once.Do(q.PriorityQueue.ShutDown) }

// New returns a loop that queues keys until it is run. Call [Loop.Run] or [Loop.Close].
func New[K comparable](name string, objects *cache.Cache, log logr.Logger) *Loop[K] {
	q := priorityqueue.New(name, func(o *priorityqueue.Opts[K]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[K](20*time.Millisecond, 5*time.Second)
	})
	return &Loop[K]{name: name, cache: objects, log: log, queue: &queue[K]{PriorityQueue: q}, trackers: map[K]*cache.Tracker{}}
}

// Enqueue does not block.
func (l *Loop[K]) Enqueue(key K) { l.queue.Add(key) }

// EnqueueLow queues work that real changes go ahead of.
func (l *Loop[K]) EnqueueLow(keys ...K) {
	l.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, keys...)
}

// TrackerOf returns what the key's last reconcile read, or nil if that no longer wakes it.
func (l *Loop[K]) TrackerOf(key K) *cache.Tracker {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.trackers[key]
}

// Run returns once ctx has ended and the workers have finished.
func (l *Loop[K]) Run(ctx context.Context, workers int, work Func[K]) {
	defer l.Close()
	c, err := ctrlcontroller.NewTypedUnmanaged(l.name, ctrlcontroller.TypedOptions[K]{
		MaxConcurrentReconciles: workers,
		SkipNameValidation:      new(true), // names are never given back, and a type may return
		LogConstructor:          func(*K) logr.Logger { return l.log.V(2) },
		NewQueue:                func(string, workqueue.TypedRateLimiter[K]) workqueue.TypedRateLimitingInterface[K] { return l.queue },
		Reconciler: ctrlreconcile.TypedFunc[K](func(ctx context.Context, key K) (ctrlreconcile.Result, error) {
			return l.reconcile(ctx, key, work)
		}),
	})
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil && ctx.Err() == nil {
		l.log.Error(err, "A controller did not start", "controller", l.name)
	}
}

// Close lets go of the queue and the watches. It may be called again.
func (l *Loop[K]) Close() {
	l.queue.ShutDown()
	l.mu.Lock()
	trackers := l.trackers
	l.trackers = map[K]*cache.Tracker{}
	l.mu.Unlock()
	for _, tracker := range trackers {
		tracker.Close()
	}
}

func (l *Loop[K]) reconcile(ctx context.Context, key K, work Func[K]) (ctrlreconcile.Result, error) {
	if ctx.Err() != nil {
		return ctrlreconcile.Result{}, nil
	}
	l.mu.Lock()
	tracker := l.trackers[key]
	if tracker == nil {
		tracker = l.cache.NewTracker(func() { l.Enqueue(key) })
		l.trackers[key] = tracker
	}
	l.mu.Unlock()

	result, err := func() (Result, error) {
		sess := session.Begin(tracker, kube.Host)
		defer sess.End()
		return work(ctx, sess, key)
	}()
	switch {
	case ctx.Err() != nil:
		return ctrlreconcile.Result{}, nil
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return ctrlreconcile.Result{RequeueAfter: 20 * time.Millisecond}, nil // the cache is a moment behind
	case err != nil:
		return ctrlreconcile.Result{}, err
	case result.Forget:
		l.mu.Lock()
		delete(l.trackers, key)
		l.mu.Unlock()
		tracker.Close()
	}
	return ctrlreconcile.Result{RequeueAfter: result.RequeueAfter, Priority: new(handler.LowPriority)}, nil
}

// Signal wakes [Follow]. Signals that come while one is waiting count as that one.
type Signal chan struct{}

// NewSignal returns one that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send does not block.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Follow is a loop of one key. It calls step until ctx ends: when what that read changes, on a signal, and with backoff
// while it is not settled.
func Follow(ctx context.Context, objects *cache.Cache, wake Signal, backoff wait.Backoff, step func(*session.Session) (settled bool)) {
	tracker := objects.NewTracker(wake.Send)
	defer tracker.Close()
	delay := backoff.DelayFunc()
	for ctx.Err() == nil {
		sess := session.Begin(tracker, kube.Host)
		settled := step(sess)
		sess.End()
		var again <-chan time.Time
		if settled {
			delay = backoff.DelayFunc()
		} else {
			again = time.After(delay())
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-again:
		}
	}
}
