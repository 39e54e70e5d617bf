// Package operator decides which keys an imported controller reconciles, and when. It watches the controller's sources, has the
// guest's predicates and handlers turn events into keys, and keeps the queue. The reconciles themselves are passes like any
// other. It calls packages invoke, informer and loop.
//
// Lock order: a watch's lock, Controller.mu. A queue's lock is never held with another.
package operator

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stagehost/stagehost/host/internal/events"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/operator/informer"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

const (
	// tendPeriod is how stale the metrics of an operator's own collectors may be.
	tendPeriod = 30 * time.Second
	// startPatience leaves time for a CRD or a role that is applied together with a new version.
	startPatience = time.Minute
)

var stepBackoff = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 10 * time.Second}

// Options configure a [Controller].
type Options struct {
	// Type is the name of the ProviderType.
	Type     string
	Key      plugin.TypeKey
	Resource kube.Resource
	Version  *plugin.Version
	// LastGood returns the version that a crash is compared with, or nil.
	LastGood func() *plugin.Version
	// Wake asks for a pass, and Changed says that [Controller.Problem] has a new answer. Neither may block.
	Wake    func(key types.NamespacedName, isLowPriority bool)
	Changed func()
	// Keys returns those of the kind's objects.
	Keys func() []types.NamespacedName

	Cache  *cache.Cache
	Events *events.Recorder
	Tracer trace.Tracer
	Log    logr.Logger
}

// Controller is one version of one imported controller. Starting it is like starting the operator: each object is a create.
type Controller struct {
	Queue *Queue

	options   Options
	described *wire.Controller
	wake      loop.Signal
	cancel    context.CancelFunc
	done      chan struct{}
	began     time.Time
	// These belong to its goroutine.
	sources  []*source
	nextTend time.Time

	mu      sync.Mutex
	pending []event
	isReady bool
	problem string
	// failedStart is set once it is known to be this version's fault that it is not ready.
	failedStart string
	// crashes has the objects whose last event crashed a handler.
	crashes map[string]rollout.Observation
}

// source is one of the controller's, with its watch.
type source struct {
	wire.Source
	key          cache.Key
	subscription *cache.Subscription
	nextResync   time.Time
}

type event struct {
	source *source
	cache.Change
}

// Start needs a version that has an imported controller for the type.
func Start(ctx context.Context, options Options) *Controller {
	c := &Controller{options: options, described: options.Version.ControllerOf(options.Key), wake: loop.NewSignal(), done: make(chan struct{})}
	c.began = time.Now()
	c.Queue = newQueue(c.described)
	c.crashes = map[string]rollout.Observation{}
	for _, described := range c.described.Sources {
		described.Owners = slices.Clone(described.Owners)
		for i, owner := range described.Owners {
			if own := options.Resource; owner.Group == own.Group && owner.Kind == own.Kind {
				described.Owners[i].Namespaced = own.Namespaced
			}
		}
		c.sources = append(c.sources, &source{Source: described})
	}
	ctx, c.cancel = context.WithCancel(ctx)
	go c.run(ctx)
	return c
}

// Stop returns once no call of the guest's is running.
func (c *Controller) Stop() {
	c.cancel()
	<-c.done
}

// IsReady reports whether all sources have been listed, and their objects have been through the handlers.
func (c *Controller) IsReady() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isReady
}

// Problem says why the controller misses events, or is empty.
func (c *Controller) Problem() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.problem
}

// AddEvidence takes in how the handlers have fared.
func (c *Controller) AddEvidence(evidence *rollout.TypeEvidence) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isReady {
		evidence.Pending++
		evidence.FailedStart = c.failedStart
	}
	for object, crash := range c.crashes {
		evidence.Add(object, crash)
	}
}

func (c *Controller) run(ctx context.Context) {
	defer close(c.done)
	timer := time.AfterFunc(time.Until(c.nextDeadline()), c.wake.Send)
	loop.Follow(ctx, c.options.Cache, c.wake, stepBackoff, func(sess *session.Session) (settled bool) {
		err := c.step(ctx, sess.As(c.options.Version.Caller.Identity))
		timer.Reset(time.Until(c.nextDeadline()))
		c.setProblem(ctx, err)
		return err == nil
	})
	timer.Stop()
	c.closeSources()
}

func (c *Controller) closeSources() {
	for _, s := range c.sources {
		s.close()
	}
}

func (c *Controller) step(ctx context.Context, sess *session.Session) error {
	// As natively, a source that fails holds up the start, and later only its own events.
	if !c.IsReady() {
		if err := checkSources(ctx, sess, c.options.Version, c.described); err != nil {
			c.judgeFailedStart(ctx, sess, err)
			return err
		}
	}
	var unwatched error
	for _, s := range c.sources {
		if err := c.watch(ctx, sess, s); err != nil && unwatched == nil {
			unwatched = cannotWatch(c.described, s.Source, err)
		}
	}
	tendErr := c.tend(ctx)
	if err := c.drain(ctx); err != nil {
		return err
	}
	c.becomeReady()
	return cmp.Or(unwatched, tendErr)
}

func cannotWatch(controller *wire.Controller, source wire.Source, err error) error {
	return fmt.Errorf("controller %s cannot watch kind %s: %w", controller.Name, source.Informer.Kind, err)
}

// checkSources waits until the watches of a version's controller are filled.
func checkSources(ctx context.Context, sess *session.Session, version *plugin.Version, controller *wire.Controller) error {
	sess = sess.As(version.Caller.Identity)
	for _, source := range controller.Sources {
		key, err := informer.KeyOf(ctx, sess, version.Caller.Grants, source.Informer)
		if err == nil {
			_, err = sess.Tracker().Read(ctx, key, cache.Nothing)
		}
		if err != nil {
			return cannotWatch(controller, source, err)
		}
	}
	return nil
}

// judgeFailedStart blames a version that has long been unable to start, if the last good one could.
func (c *Controller) judgeFailedStart(ctx context.Context, sess *session.Session, err error) {
	lastGood := c.options.LastGood()
	if lastGood == nil || lastGood == c.options.Version || kube.IsOutage(err) || time.Since(c.began) < startPatience {
		return
	}
	if earlier := lastGood.ControllerOf(c.options.Key); earlier != nil && checkSources(ctx, sess, lastGood, earlier) == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failedStart = err.Error()
	}
}

// watch keeps a source subscribed. The session's tracker wakes the controller if it fails or recovers.
func (c *Controller) watch(ctx context.Context, sess *session.Session, s *source) error {
	key, err := informer.KeyOf(ctx, sess, c.options.Version.Caller.Grants, s.Informer)
	if err != nil {
		return err
	}
	if s.subscription == nil || key != s.key {
		s.close()
		s.key = key
		s.subscription = sess.Cache().Subscribe(key, func(change cache.Change) { c.receive(event{s, change}) })
		s.scheduleResync()
	}
	if _, err := sess.Tracker().Read(ctx, key, cache.Nothing); err != nil {
		return err
	}
	if s.nextResync.IsZero() || time.Now().Before(s.nextResync) {
		return nil
	}
	s.scheduleResync()
	objects, err := s.subscription.Objects(ctx)
	for _, object := range objects {
		c.receive(event{s, cache.Change{Old: object, New: object}})
	}
	return err
}

func (s *source) scheduleResync() {
	if s.ResyncMillis > 0 {
		period := time.Duration(min(s.ResyncMillis, maxDelay.Milliseconds())) * time.Millisecond
		s.nextResync = time.Now().Add(wait.Jitter(max(period, time.Second), 0.1))
	}
}

func (s *source) close() {
	if s.subscription != nil {
		s.subscription.Close()
		s.subscription = nil
	}
}

// nextDeadline leaves out one that has passed, since that is of a step which failed, and has its own backoff.
func (c *Controller) nextDeadline() time.Time {
	deadline := time.Now().Add(time.Hour)
	times := []time.Time{c.nextTend}
	for _, s := range c.sources {
		times = append(times, s.nextResync)
	}
	for _, t := range times {
		if t.After(time.Now()) && t.Before(deadline) {
			deadline = t
		}
	}
	return deadline
}

// receive runs under a watch's lock.
func (c *Controller) receive(e event) {
	if !e.source.NeedsGuest {
		c.enqueue(plainItems(e.source.Source, e.Change))
		return
	}
	c.mu.Lock()
	c.pending = append(c.pending, e)
	c.mu.Unlock()
	c.wake.Send()
}

func (c *Controller) enqueue(items []wire.Item) {
	for _, item := range items {
		c.Queue.add(item, time.Now())
		c.options.Wake(types.NamespacedName(item.Key), item.LowPriority)
	}
}

func (c *Controller) becomeReady() {
	c.mu.Lock()
	wasReady := c.isReady
	c.isReady = true
	c.mu.Unlock()
	if wasReady {
		return
	}
	c.options.Log.Info("Imported controller is running", "controller", c.described.Name, "version", c.options.Version.String())
	for _, key := range append(c.Queue.keys(), c.options.Keys()...) {
		c.options.Wake(key, true)
	}
}

func (c *Controller) setProblem(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	c.mu.Lock()
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	isNews := problem != c.problem
	c.problem = problem
	c.mu.Unlock()
	if isNews {
		c.options.Changed()
	}
}
