package operator

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// maxDelay keeps a duration from overflowing.
const maxDelay = 10 * 365 * 24 * time.Hour

// Queue says when a controller wants each key reconciled, as its own work queue would. An object may get a pass for other reasons,
// such as an extension's, and the controller then sits that out. It is safe for concurrent use.
type Queue struct {
	backoffMillis []int64

	mu      sync.Mutex
	entries map[types.NamespacedName]entry
}

// entry is the zero value for a key that is at rest.
type entry struct {
	// due is zero if no reconcile is wanted.
	due      time.Time
	failures int
	// failed is how the last reconcile ended, if not well.
	failed *pipeline.Output
}

func newQueue(c *wire.Controller) *Queue {
	return &Queue{backoffMillis: c.BackoffMillis, entries: map[types.NamespacedName]entry{}}
}

func (q *Queue) store(key types.NamespacedName, e entry) {
	if e == (entry{}) {
		delete(q.entries, key)
	} else {
		q.entries[key] = e
	}
}

// add keeps the sooner of two times.
func (q *Queue) add(item wire.Item, now time.Time) {
	key := types.NamespacedName(item.Key)
	q.mu.Lock()
	defer q.mu.Unlock()
	e, millis := q.entries[key], item.AfterMillis
	if item.RateLimited {
		millis = q.backoffMillis[min(e.failures, len(q.backoffMillis)-1)]
		e.failures++
	}
	if due := now.Add(time.Duration(min(max(millis, 0), maxDelay.Milliseconds())) * time.Millisecond); e.due.IsZero() || due.Before(e.due) {
		e.due = due
	}
	q.store(key, e)
}

// Wait returns how long it is until a key is due, which is zero once it is.
func (q *Queue) Wait(key types.NamespacedName, now time.Time) (_ time.Duration, isQueued bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	due := q.entries[key].due
	return max(due.Sub(now), 0), !due.IsZero()
}

// Take takes a key off the queue if it is due. If not, it returns how the last reconcile ended.
func (q *Queue) Take(key types.NamespacedName, now time.Time) (isDue bool, last pipeline.Output) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[key]
	if !e.due.IsZero() && !e.due.After(now) {
		e.due = time.Time{}
		q.store(key, e)
		return true, last
	}
	if e.failed != nil {
		return false, *e.failed
	}
	return false, pipeline.Output{Outcome: abi.OutcomeContinue}
}

// Done takes in the end of a reconcile, and the items that the controller has added for the same key.
func (q *Queue) Done(key types.NamespacedName, ended pipeline.Output, added []wire.Item, now time.Time) {
	added = slices.DeleteFunc(added, func(item wire.Item) bool { return item.Key != wire.Key(key) })
	// One that has crashed, or has not run at all, has not put its key back.
	if ended.Outcome == abi.OutcomeRetry && len(added) == 0 {
		added = append(added, wire.Item{Key: wire.Key(key), RateLimited: true})
	}
	q.mu.Lock()
	e := q.entries[key]
	e.failed = nil
	if ended.Outcome != abi.OutcomeContinue {
		e.failed = &pipeline.Output{Outcome: ended.Outcome, Reason: ended.Reason, Message: ended.Message}
	}
	if !slices.ContainsFunc(added, func(item wire.Item) bool { return item.RateLimited }) {
		e.failures = 0
	}
	q.store(key, e)
	q.mu.Unlock()
	for _, item := range added {
		q.add(item, now)
	}
}

// Forget is for the key of an object that is gone. It keeps one that has been queued meanwhile, if anything will take that.
func (q *Queue) Forget(key types.NamespacedName, willBeTaken bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.entries[key].due.IsZero() || !willBeTaken {
		delete(q.entries, key)
	}
}

func (q *Queue) keys() []types.NamespacedName {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.entries))
}
