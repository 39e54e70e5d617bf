package sandbox

import (
	"context"
	"sync"
	"time"
)

// admissionWait is how long a pass waits for room to start in. It is finite because a pass that holds one
// instance may be waiting for another.
const admissionWait = 5 * time.Second

// runningMemory shares memory between the instances in use. No module may hold more than is left free, so n greedy
// modules leave 1/(n+1) of it to the rest.
type runningMemory struct {
	total int64

	mu    sync.Mutex
	used  int64
	freed chan struct{} // closed and cleared on release, if anyone waits
}

// account is one module's share. The budget's lock guards it.
type account struct{ used int64 }

func (b *runningMemory) take(a *account, n int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.takeLocked(a, n)
}

func (b *runningMemory) takeLocked(a *account, n int64) bool {
	if a.used+n > b.total-b.used-n {
		return false
	}
	a.used += n
	b.used += n
	return true
}

// admit takes an instance's starting size. Once half the budget is gone, each module runs one instance at a time,
// which leaves running passes room to grow. An urgent one is not held to that.
func (b *runningMemory) admit(ctx context.Context, a *account, n int64, isUrgent bool) bool {
	var timeout <-chan time.Time
	for {
		b.mu.Lock()
		if (isUrgent || a.used == 0 || b.used < b.total/2) && b.takeLocked(a, n) {
			b.mu.Unlock()
			return true
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()

		if timeout == nil {
			timeout = time.After(admissionWait)
		}
		select {
		case <-freed:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (b *runningMemory) release(a *account, n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	a.used -= n
	b.used -= n
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func (b *runningMemory) exhausted() *Fault {
	return &Fault{
		Kind: LimitExceeded, Blameless: true,
		Message: "found no room in its share of the host's memory budget of " + Size(b.total) + "; use less, or raise --memory-budget",
	}
}
