package reconcile

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

const (
	// With no change to its spec, an object may write its status statusBurst times, and repair its children in
	// repairBurst passes. It then gets one pass per churnInterval.
	statusBurst   = 20
	repairBurst   = 10
	churnInterval = time.Second
)

var (
	// The jitter keeps objects that failed together from coming back together.
	failureBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: 5 * time.Minute}
	// A requeue "at once" slows to one a second if it goes on.
	atOnceBackoff = wait.Backoff{Duration: 5 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: time.Second}
)

// ObjectState is what one pass of an object leaves for the next. The zero value is that of an object with no pass yet.
type ObjectState struct {
	uid        types.UID
	generation int64
	assembly   string
	// wasSelected is set once the object has been inside the type's selector.
	wasSelected bool
	// sawForeground is set once it has been seen being deleted with --cascade=foreground.
	sawForeground bool

	// failures and atOnce give the next delay of each sort. They are nil while there is none in a row.
	failures, atOnce wait.DelayFunc
	statusChurn      churn
	repairChurn      churn
	lastWrite        statusWrite
	// lastOutcome and lastIgnored are as last reported, and empty before the first pass.
	lastOutcome, lastIgnored string
	// lastNotices holds the standing notices as last reported.
	lastNotices map[childset.NoticeType]string
	// removedConditions are the types, left by former extensions, that have been removed once. One that is set again
	// is another controller's.
	removedConditions sets.Set[string]
	// recorded is the last failure that was recorded.
	recorded string
	// metSecrets is set once a pass may have left something derived from a secret in the object or its children.
	metSecrets bool

	settled childset.Settled
	// applied holds the children that the assembly with the id appliedBy has applied, while pruning is held.
	applied   sets.Set[kube.ObjectID]
	appliedBy string
}

// observe starts afresh for a new object, and gives a changed spec or new code a clean record.
func (s *ObjectState) observe(object *kube.Object, assembly string) {
	if s.uid != object.UID {
		*s = ObjectState{uid: object.UID}
	}
	if s.generation != object.Generation || s.assembly != assembly {
		s.generation = object.Generation
		s.assembly = assembly
		s.failures = nil
		s.statusChurn = churn{burst: statusBurst}
		s.repairChurn = churn{burst: repairBurst}
	}
}

// wait returns how long a pass must be put off for.
func (s *ObjectState) wait(now time.Time) time.Duration {
	return max(s.statusChurn.wait(now), s.repairChurn.wait(now))
}

// delay returns how long until the next pass, or zero for never.
func (s *ObjectState) delay(next pipeline.Next) (delay time.Duration) {
	backoff := nextDelay(&s.failures, failureBackoff, next.Backoff)
	delay = nextDelay(&s.atOnce, atOnceBackoff, next.After != nil && *next.After == 0)
	if next.After != nil {
		delay = max(delay, *next.After)
	}
	if backoff > 0 && (delay == 0 || backoff < delay) {
		return backoff
	}
	return delay
}

// nextDelay goes on with a run of delays, or ends it.
func nextDelay(run *wait.DelayFunc, backoff wait.Backoff, goesOn bool) time.Duration {
	if !goesOn {
		*run = nil
		return 0
	}
	if *run == nil {
		*run = backoff.DelayFunc()
	}
	return (*run)()
}

// churn is a token bucket on writes. A pass that finds it empty is put off, never dropped.
type churn struct {
	burst int
	// full is when the bucket will be full again.
	full     time.Time
	reported bool
}

func (c *churn) wait(now time.Time) time.Duration {
	return max(c.full.Add(-time.Duration(c.burst-1)*churnInterval).Sub(now), 0)
}

// spend takes a token, and reports whether the bucket has just run dry for the first time since it was full.
func (c *churn) spend(now time.Time) (ranDry bool) {
	if c.full.Before(now) {
		*c = churn{burst: c.burst, full: now}
	}
	c.full = c.full.Add(churnInterval)
	ranDry = c.wait(now) > 0 && !c.reported
	c.reported = c.reported || ranDry
	return ranDry
}
