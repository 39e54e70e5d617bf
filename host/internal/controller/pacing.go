package controller

import (
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

const (
	firstBackoff, maxBackoff = 50 * time.Millisecond, 5 * time.Minute
	// A requeue "at once" slows to one a second if it goes on.
	firstAtOnce, maxAtOnce = 5 * time.Millisecond, time.Second

	// With no change to its spec, an object may write its status statusBurst times, and repair its children in
	// repairBurst passes. It then gets one pass per churnInterval.
	statusBurst   = 20
	repairBurst   = 10
	churnInterval = time.Second
)

// memory is what one pass of an object leaves for the next.
type memory struct {
	uid        types.UID
	generation int64
	assembly   string
	// selected is set once the object has been inside the type's selector.
	selected bool
	// foreground is set once it has been seen being deleted with --cascade=foreground.
	foreground bool

	failures, atOnce int
	statusChurn      churn
	repairChurn      churn
	lastWrite        statusWrite
	// lastOutcome and lastIgnored are as last reported, and empty before the first pass.
	lastOutcome, lastIgnored string
	// lastNotices holds the standing notices as last reported.
	lastNotices map[childset.NoticeType]string
	// recorded is the last failure that was recorded.
	recorded string
	// metSecrets is set once a pass may have left something derived from a secret in the object or its children.
	metSecrets bool

	// applied holds the children that the assembly with the id appliedBy has applied, while pruning is held.
	applied   sets.Set[kube.ObjectID]
	appliedBy string
}

// observe starts afresh for a new object, and gives a changed spec or new code a clean record.
func (m *memory) observe(object *kube.Object, assembly string) {
	if m.uid != object.UID {
		*m = memory{uid: object.UID}
	}
	if m.generation != object.Generation || m.assembly != assembly {
		m.generation, m.assembly, m.failures = object.Generation, assembly, 0
		m.statusChurn, m.repairChurn = churn{burst: statusBurst}, churn{burst: repairBurst}
	}
}

// wait returns how long a pass must be put off for.
func (m *memory) wait(now time.Time) time.Duration {
	return max(m.statusChurn.wait(now), m.repairChurn.wait(now))
}

// delay returns how long until the next pass, or zero for never.
func (m *memory) delay(next pipeline.Next) (delay time.Duration) {
	doubled := func(count *int, counts bool, first, most time.Duration) time.Duration {
		if !counts {
			*count = 0
			return 0
		}
		*count++
		return min(first<<min(*count-1, 20), most)
	}
	backoff := doubled(&m.failures, next.Backoff, firstBackoff, maxBackoff)
	delay = doubled(&m.atOnce, next.After != nil && *next.After == 0, firstAtOnce, maxAtOnce)
	if next.After != nil {
		delay = max(delay, *next.After)
	}
	if backoff > 0 && (delay == 0 || backoff < delay) {
		delay = backoff + rand.N(backoff/10) // so that objects which failed together do not come back together
	}
	return delay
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
