// Package lease makes client-go's leader election quick without making it chatty.
//
// client-go has one period for renewing and for looking whether the Lease is free. Its default of 2 s, with jitter,
// can add 9 s to a failover, and a short one costs several requests a second. With this lock the period is short, but
// most tries cost nothing: a standby asks only when a watch says that the Lease changed, and a leader renews rarely.
package lease

import (
	"context"
	"crypto/rand"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	retryPeriod = 50 * time.Millisecond
	// pauseAfterFailure keeps an outage from being asked, and logged, at that rate.
	pauseAfterFailure = 500 * time.Millisecond
)

// Configure has a manager elect its leader by the Lease, until ctx ends.
func Configure(ctx context.Context, options *manager.Options, config *rest.Config, name types.NamespacedName, duration time.Duration) error {
	client, err := coordination.NewForConfig(config)
	if err != nil {
		return err
	}
	l := newLock(client, name, duration)
	go l.watch(ctx)
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionResourceLockInterface, options.LeaderElectionReleaseOnCancel = true, name.Name, l, true
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = &duration, new(l.deadline()), new(retryPeriod)
	return nil
}

func newLock(client coordination.LeasesGetter, name types.NamespacedName, duration time.Duration) *lock {
	hostname, _ := os.Hostname()
	return &lock{renewEvery: duration * 2 / 15, timeout: duration / 3, term: duration * 4 / 5, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, Client: client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: hostname + "_" + rand.Text()},
	}}
}

// deadline is the elector's, which takes a skipped renewal for a real one.
func (l *lock) deadline() time.Duration { return l.term - l.renewEvery }

// lock is called by one goroutine at a time. The watch is only a hint: every change is a conditional write.
type lock struct {
	resourcelock.LeaseLock
	renewEvery, timeout time.Duration
	// term is how long after a renewal the lock may keep the elector waiting. The elector tries to release a Lease that it
	// could not renew, and only then stops the leader's work, which must come before a standby's.
	term    time.Duration
	termEnd time.Time
	holder  string

	changed atomic.Bool
	// last is what Get returned at readAt.
	last              *resourcelock.LeaderElectionRecord
	raw               []byte
	readAt, renewedAt time.Time
}

func (l *lock) watch(ctx context.Context) {
	for ctx.Err() == nil {
		if w, err := l.Client.Leases(l.LeaseMeta.Namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + l.LeaseMeta.Name}); err == nil {
			for range w.ResultChan() {
				l.changed.Store(true)
			}
		}
		pause(ctx, time.Second)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (l *lock) request(ctx context.Context, send func(context.Context) error) error {
	l.last, l.renewedAt = nil, (time.Time{})
	if !l.termEnd.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, l.termEnd)
		defer cancel()
	}
	limited, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	err := send(limited)
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		pause(ctx, pauseAfterFailure)
	}
	return err
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if !l.changed.Swap(false) && l.last != nil && time.Since(l.readAt) < 2*l.renewEvery {
		return l.last, l.raw, nil
	}
	err := l.request(ctx, func(ctx context.Context) (err error) {
		l.last, l.raw, err = l.LeaseLock.Get(ctx)
		if err == nil {
			// The elector tells a renewal by these bytes, whose times are whole seconds.
			l.raw, l.readAt = strconv.AppendInt(l.raw, l.last.RenewTime.UnixMicro(), 10), time.Now()
			l.holder = l.last.HolderIdentity
		}
		return err
	})
	return l.last, l.raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Create)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity == l.Identity() && time.Since(l.renewedAt) < l.renewEvery {
		return nil
	}
	if record.HolderIdentity == "" && l.holder != l.Identity() {
		return nil // the elector would release what another has taken meanwhile
	}
	return l.write(ctx, record, l.LeaseLock.Update)
}

func (l *lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began := time.Now()
	err := l.request(ctx, func(ctx context.Context) error { return send(ctx, record) })
	if err == nil && record.HolderIdentity == l.Identity() {
		l.renewedAt, l.termEnd, l.holder = began, began.Add(l.term), l.Identity()
	}
	return err
}
