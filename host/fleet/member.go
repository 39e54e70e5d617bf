package fleet

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

const (
	probeInterval = 10 * time.Second
	// firstRetry doubles up to probeInterval. It is also the least time between two probes.
	firstRetry = 250 * time.Millisecond
	// handOverTime bounds the wait for components to take a new connection.
	handOverTime = 5 * time.Second
)

// member is one cluster. It has a goroutine of its own, so that no cluster waits for another.
type member struct {
	fleet *Fleet
	log   logr.Logger
	ctx   context.Context
	stop  context.CancelFunc
	// rotated says that the kubeconfig has changed, and suspect that a request has failed or hangs.
	rotated, suspect loop.Signal

	// The fleet's lock guards these. Only the member's goroutine sets current.
	entry   entry
	digest  [sha256.Size]byte
	status  Status
	current *connection
	// fresh ends when the entry's kubeconfig is replaced.
	fresh   context.Context
	outdate context.CancelFunc

	// lastGood is what worked last, to reconnect with while the present kubeconfig does not.
	lastGood *endpoint
	// inUse is what was being watched when a rotation was last tried. The new kubeconfig must be able to list it, for
	// as long as the last good one is accepted.
	inUse        []string
	refusedSince time.Time
}

func (f *Fleet) newMember(ctx context.Context, name multicluster.ClusterName) *member {
	m := &member{
		fleet: f, log: f.log.WithValues("cluster", name), rotated: loop.NewSignal(), suspect: loop.NewSignal(),
		status: Status{Name: name, Reason: reasonConnecting, Message: "the host is connecting to it"},
	}
	m.ctx, m.stop = context.WithCancel(ctx)
	m.fresh, m.outdate = context.WithCancel(m.ctx)
	return m
}

// tell needs the fleet's lock, and reports whether the status has changed.
func (m *member) tell(e entry) (changed bool) {
	digest := sha256.Sum256(e.kubeconfig)
	if digest != m.digest || e.absent != nil && (m.entry.absent == nil || *e.absent != *m.entry.absent) {
		m.outdate()
		m.fresh, m.outdate = context.WithCancel(m.ctx)
		m.rotated.Send()
	}
	changed = !maps.Equal(m.status.Labels, e.labels) || m.status.Deleting != e.deleting
	m.entry, m.digest, m.status.Labels, m.status.Deleting = e, digest, e.labels, e.deleting
	return changed
}

func backoffUpTo(most time.Duration) wait.DelayFunc {
	return wait.Backoff{Duration: firstRetry, Factor: 2, Steps: math.MaxInt, Cap: most}.DelayFunc()
}

func (m *member) run() {
	defer func() { m.replace(nil, nil) }()
	var probed time.Time
	var due <-chan time.Time
	retryDelay := backoffUpTo(probeInterval)
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.rotated:
			retryDelay = backoffUpTo(probeInterval)
		case <-m.suspect:
			if m.current == nil {
				continue
			}
			time.Sleep(firstRetry - time.Since(probed))
			probed = m.checkHealth()
		case <-due:
			probed = m.checkHealth()
		}
		if m.connect() {
			retryDelay = backoffUpTo(probeInterval)
			due = time.After(probeInterval)
		} else {
			due = time.After(retryDelay())
		}
	}
}

// checkHealth drops a connection that fails two probes in a row. It returns when it began.
func (m *member) checkHealth() (began time.Time) {
	began = time.Now()
	if m.current == nil {
		return began
	}
	err := m.current.probe()
	if err != nil {
		err = m.current.probe()
	}
	if err == nil {
		go m.fleet.addIndexes(m.current)
	} else if m.ctx.Err() == nil {
		m.replace(nil, &problem{reasonUnreachable, err.Error()})
	}
	return began
}

// connect moves to the present kubeconfig if that works, and reports whether there is nothing left to try.
func (m *member) connect() (settled bool) {
	m.fleet.mu.Lock()
	e, fresh := m.entry, m.fresh
	m.fleet.mu.Unlock()
	trouble, settled := e.absent, true
	if trouble == nil {
		wanted, err := parseKubeconfig(e.kubeconfig, m.fleet.options.AllowInsecure)
		if err == nil && m.lastGood != nil && *m.lastGood == *wanted {
			m.inUse = nil // the rotation was taken back
		}
		switch {
		case err != nil:
			trouble = &problem{reasonBadKubeconfig, "its kubeconfig is refused: " + err.Error()}
		case m.current == nil || *m.current.endpoint != *wanted: // a change of spelling needs no new connection
			if m.current != nil {
				m.inUse = slices.Compact(slices.Sorted(slices.Values(append(m.inUse, m.current.transport.watched()...))))
			}
			c, err := m.dial(fresh, wanted, m.inUse)
			if err == nil {
				m.inUse, m.refusedSince = nil, time.Time{}
				m.replace(c, nil)
				return true
			}
			if fresh.Err() != nil {
				return false
			}
			trouble, settled = (&problem{reasonUnreachable, err.Error()}), false
			if m.lastGood != nil && *m.lastGood == *wanted {
				m.report(trouble)
				return false
			}
		}
	}
	if m.current == nil && m.lastGood != nil {
		c, err := m.dial(fresh, m.lastGood, nil)
		if err != nil && fresh.Err() != nil {
			return false
		}
		m.noteRefusal(errors.Is(err, errCredentials))
		if err == nil {
			m.replace(c, trouble)
			return settled
		}
		settled = false
	}
	m.report(trouble)
	return settled
}

// noteRefusal gives up on the last good kubeconfig once it has been refused for a while. A server that is starting
// refuses everybody for a moment.
func (m *member) noteRefusal(refused bool) {
	switch {
	case !refused:
		m.refusedSince = time.Time{}
	case m.refusedSince.IsZero():
		m.refusedSince = time.Now()
	case time.Since(m.refusedSince) >= probeInterval:
		m.lastGood, m.inUse, m.refusedSince = nil, nil, time.Time{}
		m.rotated.Send() // nothing holds the present one back now
	}
}

// replace engages a connection, or none, and only then ends the one before.
func (m *member) replace(c *connection, trouble *problem) {
	f, old := m.fleet, m.current
	var engaging []<-chan struct{}
	f.mu.Lock()
	m.current = c
	if c != nil {
		for a := range f.awares {
			engaging = append(engaging, c.engage(a))
		}
	}
	f.mu.Unlock()
	if c != nil {
		m.lastGood = c.endpoint
		engaging = append(engaging, inBackground(func() { f.addIndexes(c) })) // those that came while it was dialled
		m.log.Info("Cluster is connected", "server", c.endpoint.server, "rotated", old != nil)
	}
	m.report(trouble)
	if old != nil {
		await(m.ctx, handOverTime, engaging...)
		old.close(c != nil)
	}
}

func (m *member) report(trouble *problem) {
	if m.ctx.Err() != nil {
		return
	}
	var now problem
	if trouble != nil {
		now = problem{trouble.reason, pipeline.Shorten(trouble.message, 800)}
	}
	if trouble != nil && m.current != nil {
		now = problem{"RotationRefused", "it stays connected with its earlier kubeconfig, because " + now.message}
	}
	f := m.fleet
	f.mu.Lock()
	was, object := m.status, m.entry.object
	// Errors name local ports, and a message that changes with each would wake every plugin that lists clusters.
	isNews := was.Connected != (m.current != nil) || was.Reason != now.reason || localPort.ReplaceAllString(was.Message, "") != localPort.ReplaceAllString(now.message, "")
	if isNews {
		m.status.Connected, m.status.Reason, m.status.Message = m.current != nil, now.reason, now.message
		f.announce()
	}
	f.mu.Unlock()
	if isNews && trouble != nil && trouble.reason != reasonNotReady {
		m.log.Info("Cluster has a problem", "reason", now.reason, "detail", now.message)
		f.events.Event(&object, corev1.EventTypeWarning, now.reason, now.message)
	}
}

var localPort = regexp.MustCompile(`:\d+->`)
