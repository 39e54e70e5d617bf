package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// server is what serves a type: a runner, or for a type of the fleet a spread.
type server interface {
	setPlan(*plan)
	// runners returns those that are running.
	runners() []*runner
	addEvidence(evidence *rollout.TypeEvidence, pluginName string, trial rollout.TrialID)
	stop()
}

func (r *runner) runners() []*runner { return []*runner{r} }

// spread serves a type in every cluster of the fleet. Each has a runner with its own queue and workers, and is set
// up by a goroutine of its own, so that none waits for another.
type spread struct {
	*Controller
	service
	// passCtx outlives cancel, so that stopping the type lets its passes finish.
	passCtx context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	plan    *plan
	outpost map[string]*outpost
	// listed is set once the fleet's clusters are known.
	listed bool
}

// outpost is a spread in one cluster. The spread's lock guards what its goroutine sets.
type outpost struct {
	wake    chan struct{}
	cancel  context.CancelFunc
	runner  *runner
	problem error
	// plan is the last that it has taken up.
	plan *plan
}

func startSpread(ctx context.Context, c *Controller, s service, p *plan) *spread {
	sp := &spread{Controller: c, service: s, passCtx: ctx, plan: p, outpost: map[string]*outpost{}}
	ctx, sp.cancel = context.WithCancel(ctx)
	sp.running.Go(func() {
		follow(ctx, c.client, make(chan struct{}, 1), func(s *session.Session) bool {
			sp.matchFleet(ctx, s)
			return true
		})
	})
	return sp
}

// follow calls step until ctx ends: when what it read changes, on a signal, and with backoff while it is not settled.
func follow(ctx context.Context, client *cache.Cache, wake chan struct{}, step func(*session.Session) (settled bool)) {
	reader := client.NewTracker(func() { signal(wake) })
	defer reader.Close()
	for retry := establishDelay; ctx.Err() == nil; {
		var again <-chan time.Time
		s := session.Begin(reader, kube.Host)
		if step(s) {
			retry = establishDelay
		} else {
			again, retry = time.After(retry), min(2*retry, time.Minute)
		}
		s.End()
		select {
		case <-ctx.Done():
		case <-wake:
		case <-again:
		}
	}
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func (sp *spread) matchFleet(ctx context.Context, s *session.Session) {
	clusters, err := sp.options.Fleet.List(s, func(string) bool { return true })
	if err != nil {
		return
	}
	sp.mu.Lock()
	defer sp.mu.Unlock()
	sp.listed = true
	gone := maps.Clone(sp.outpost)
	for _, cluster := range clusters {
		if delete(gone, cluster.Name); sp.outpost[cluster.Name] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		o := &outpost{wake: make(chan struct{}, 1), cancel: cancel}
		sp.outpost[cluster.Name] = o
		sp.running.Go(func() {
			defer sp.setRunner(o, nil)
			follow(ctx, sp.client, o.wake, func(s *session.Session) bool {
				sp.mu.Lock()
				p := sp.plan
				sp.mu.Unlock()
				err := sp.serveIn(ctx, s, cluster.Name, o, p)
				sp.settle(cluster.Name, o, p, err)
				return err == nil
			})
		})
	}
	for name, o := range gone {
		o.cancel()
		delete(sp.outpost, name)
		sp.types.loop.enqueue(sp.plan.key)
	}
}

func (sp *spread) serveIn(ctx context.Context, home *session.Session, cluster string, o *outpost, p *plan) error {
	client, err := sp.options.Fleet.Cache(home, cluster)
	if err != nil {
		sp.setRunner(o, nil)
		return nil // the fleet reports it, and its return wakes the outpost
	}
	current := o.runner
	if p, err = p.in(ctx, home.In(client), sp.options.Shard.scope()); err != nil {
		if !kube.IsOutage(err) || current != nil && current.client != client {
			sp.setRunner(o, nil)
		}
		return err
	}
	if current != nil && current.client == client && current.resource == p.resource {
		current.setPlan(p)
		return nil
	}
	sp.setRunner(o, nil)
	eventsCtx, stopEvents := context.WithCancel(ctx)
	events, err := newEvents(eventsCtx, client.Connection().Config())
	if err != nil {
		stopEvents()
		return err
	}
	r := startRunner(sp.passCtx, sp.Controller, sp.service, site{cluster, client, events}, p)
	go func() {
		<-r.done
		stopEvents()
	}()
	sp.setRunner(o, r)
	return nil
}

// in returns the plan for the session's cluster, where it installs the provider's CRD of the kind.
func (p *plan) in(ctx context.Context, s *session.Session, scope kube.Scope) (*plan, error) {
	there := &plan{
		key: p.key, provider: p.provider, finalizers: p.finalizers, disabled: p.disabled, serving: p.serving, unavailable: p.unavailable, stored: p.stored,
		trials: p.trials, deleted: p.deleted,
		kinds: map[string]servedKind{}, assemblies: map[string]*assembly{},
	}
	for _, v := range slices.Backward(p.serving[p.provider].Versions()) {
		entry := v.Entry(p.key, false)
		if entry == nil {
			continue
		}
		if crd := v.Ships(p.key.GroupKind); crd != nil {
			if err := installInFleet(ctx, s, p.serving[p.provider], v, *crd); err != nil {
				return nil, err
			}
		}
		kind, problem, err := serveKind(ctx, s, scope, p.key, entry.APIVersion, v, true)
		if problem != nil {
			err = kube.Errorf(metav1.StatusReason(problem.reason), "%s", problem.message)
		}
		if err != nil {
			return nil, err
		}
		there.kinds[entry.APIVersion], there.resource = kind, kind.resource
	}
	return there, nil
}

// installInFleet takes no approval, which is given for what the host's own cluster would lose. So a workload cluster
// keeps the fields that its objects hold.
func installInFleet(ctx context.Context, s *session.Session, serving *plugin.Serving, v *plugin.Version, shipped crd.Shipped) error {
	install, crds := installerFor(s, v.Name), []crd.Shipped{shipped}
	if v != serving.Current {
		return install.create(ctx, crds)
	}
	if err := install.widen(ctx, crds); err != nil || serving.HoldsPruning() {
		return err
	}
	evidence, err := install.check(ctx, crds, v.Provides)
	if err != nil || evidence.Settled || len(evidence.Losses) > 0 {
		return err
	}
	return install.replace(ctx, crds)
}

func (sp *spread) setRunner(o *outpost, r *runner) {
	sp.mu.Lock()
	old := o.runner
	o.runner = r
	sp.mu.Unlock()
	old.stop()
}

func (sp *spread) settle(cluster string, o *outpost, p *plan, err error) {
	if reason := apierrors.ReasonForError(err); reason == reasonEstablishing || errors.Is(err, context.Canceled) {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("in cluster %s: %w", cluster, err)
	}
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if o.plan = p; fmt.Sprint(o.problem) != fmt.Sprint(err) {
		o.problem = err
		sp.types.loop.enqueue(sp.plan.key)
	}
}

// problem says where the type cannot be served, or is empty.
func (sp *spread) problem() string {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(sp.outpost)) {
		if problem := sp.outpost[name].problem; problem != nil {
			problems = append(problems, problem)
		}
	}
	if len(problems) == 0 {
		return ""
	}
	return fmt.Sprintf("it is not served in %d of %d clusters; %v", len(problems), len(sp.outpost), problems[0])
}

func (sp *spread) setPlan(p *plan) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	sp.plan = p
	for _, o := range sp.outpost {
		signal(o.wake)
	}
}

func (sp *spread) runners() (all []*runner) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	for _, o := range sp.outpost {
		if o.runner != nil {
			all = append(all, o.runner)
		}
	}
	return all
}

func (sp *spread) addEvidence(evidence *rollout.TypeEvidence, pluginName string, trial rollout.TrialID) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if !sp.listed {
		evidence.Pending++
	}
	for name, o := range sp.outpost {
		switch {
		case o.runner == nil && o.plan != nil:
			evidence.Blocked.Add("cluster " + name + ": the type is not served there")
			evidence.Unseen.Add("cluster " + name + ": the type is not served there")
		case o.plan != sp.plan:
			evidence.Pending++
		default:
			o.runner.addEvidence(evidence, pluginName, trial)
		}
	}
}

func (sp *spread) stop() {
	sp.cancel()
	sp.running.Wait()
	forgetMetrics(sp.name)
}
