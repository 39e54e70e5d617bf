package guest

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// queue gives a controller's worker the host's keys, and gathers what is added for the host.
type queue struct {
	keys chan reconcile.Request
	// waiting is sent on each time that the worker is ready for a key.
	waiting chan struct{}
	added   []wire.Item
	isAdded map[wire.Item]bool
}

var _ priorityqueue.PriorityQueue[reconcile.Request] = (*queue)(nil)

func newQueue() *queue {
	return &queue{keys: make(chan reconcile.Request), waiting: make(chan struct{}), isAdded: map[wire.Item]bool{}}
}

func (q *queue) take() (added []wire.Item) {
	added, q.added = q.added, nil
	clear(q.isAdded)
	return added
}

func (q *queue) AddWithOpts(options priorityqueue.AddOpts, requests ...reconcile.Request) {
	for _, request := range requests {
		item := wire.Item{
			Key:         wire.Key(request.NamespacedName),
			RateLimited: options.RateLimited,
			LowPriority: options.Priority != nil && *options.Priority < 0,
		}
		if options.After > 0 {
			item.AfterMillis = options.After.Milliseconds() + 1 // never early
		}
		if !q.isAdded[item] {
			q.isAdded[item] = true
			q.added = append(q.added, item)
		}
	}
}

func (q *queue) Add(request reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, request) }

func (q *queue) AddAfter(request reconcile.Request, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, request)
}

func (q *queue) AddRateLimited(request reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, request)
}

func (q *queue) GetWithPriority() (_ reconcile.Request, priority int, isShutDown bool) {
	q.waiting <- struct{}{}
	return <-q.keys, 0, false
}

func (q *queue) Get() (_ reconcile.Request, isShutDown bool) {
	request, _, _ := q.GetWithPriority()
	return request, false
}

func (*queue) Done(reconcile.Request)            {}
func (*queue) Forget(reconcile.Request)          {}
func (*queue) NumRequeues(reconcile.Request) int { return 0 }
func (*queue) Len() int                          { return 0 }
func (*queue) ShutDown()                         {}
func (*queue) ShutDownWithDrain()                {}
func (*queue) ShuttingDown() bool                { return false }
