package object

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/events"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

var memberBackoff = wait.Backoff{Duration: installer.EstablishDelay, Factor: 2, Steps: math.MaxInt, Cap: time.Minute}

// multiClusterController serves a type in every cluster of the fleet. Each has a [ClusterController], and is set up by a
// goroutine of its own, so that none waits for another.
type multiClusterController struct {
	options Options
	served  Type
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	plan    *plan.Plan
	members map[string]*member
	// listed is set once the fleet's clusters are known.
	listed bool
}

// member is one cluster of the fleet. The lock of the multiClusterController guards what its goroutine sets.
type member struct {
	name       string
	wake       loop.Signal
	cancel     context.CancelFunc
	controller *ClusterController
	problem    error
	// plan is the last that it has taken up.
	plan *plan.Plan
}

func startMultiCluster(ctx context.Context, options Options, t Type, p *plan.Plan) *multiClusterController {
	options.Life = ctx // the fleet disconnects as soon as the host is told to stop, so there is no drain
	c := &multiClusterController{options: options, served: t, plan: p, members: map[string]*member{}}
	ctx, c.cancel = context.WithCancel(ctx)
	c.running.Go(func() {
		loop.Follow(ctx, options.Cache, loop.NewSignal(), memberBackoff, func(home *session.Session) bool {
			c.matchFleet(ctx, home)
			return true
		})
	})
	return c
}

func (c *multiClusterController) matchFleet(ctx context.Context, home *session.Session) {
	fleet, err := c.options.Reconciler.Fleet.List(home, func(string) bool { return true })
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = true
	gone := maps.Clone(c.members)
	for _, cluster := range fleet {
		delete(gone, cluster.Name)
		if c.members[cluster.Name] == nil {
			c.members[cluster.Name] = c.startMember(ctx, cluster.Name)
		}
	}
	for name, m := range gone {
		m.cancel()
		delete(c.members, name)
		c.served.Changed()
	}
}

func (c *multiClusterController) startMember(ctx context.Context, name string) *member {
	ctx, cancel := context.WithCancel(ctx)
	m := &member{name: name, wake: loop.NewSignal(), cancel: cancel}
	c.running.Go(func() {
		defer c.setController(m, nil)
		loop.Follow(ctx, c.options.Cache, m.wake, memberBackoff, func(home *session.Session) bool {
			c.mu.Lock()
			p := c.plan
			c.mu.Unlock()
			err := c.serveIn(ctx, home, m, p)
			c.settle(m, p, err)
			return err == nil
		})
	})
	return m
}

func (c *multiClusterController) serveIn(ctx context.Context, home *session.Session, m *member, p *plan.Plan) error {
	there, err := c.options.Reconciler.Fleet.Cache(home, m.name)
	if err != nil {
		c.setController(m, nil)
		return nil // the fleet reports it, and its return wakes the member
	}
	isConnected := m.controller != nil && m.controller.options.Cache == there
	p, err = planIn(ctx, home.In(there), c.options.Reconciler.Shard.Scope(), p)
	if err == nil && isConnected && m.controller.CanTake(p) {
		m.controller.SetPlan(p)
		return nil
	}
	if !kube.IsOutage(err) || !isConnected {
		c.setController(m, nil)
	}
	if err != nil {
		return err
	}

	options := c.options
	options.Cache = there
	options.Reconciler.Cluster = m.name
	options.Reconciler.Log = options.Reconciler.Log.WithValues("cluster", m.name)
	eventsCtx, stopEvents := context.WithCancel(ctx)
	options.Reconciler.Events, err = events.NewRecorder(eventsCtx, there.Connection().Config())
	if err != nil {
		stopEvents()
		return err
	}
	started := startCluster(options.Life, options, c.served, p)
	go func() {
		<-started.done
		stopEvents()
	}()
	c.setController(m, started)
	return nil
}

// planIn returns the plan for the session's cluster, where it installs the provider's CRD of the kind.
func planIn(ctx context.Context, sess *session.Session, scope kube.Scope, p *plan.Plan) (*plan.Plan, error) {
	there := p.WithoutKinds()
	serving := p.Serving[p.Provider]
	for _, v := range slices.Backward(serving.Versions()) {
		entry := v.Entry(p.Key, false)
		if entry == nil {
			continue
		}
		if shipped := v.Ships(p.Key.GroupKind); shipped != nil {
			if err := installInFleet(ctx, sess, serving, v, *shipped); err != nil {
				return nil, err
			}
		}
		kind, problem, err := ResolveKind(ctx, sess, scope, p.Key, entry.APIVersion, v, true)
		if problem != nil {
			err = kube.Errorf(metav1.StatusReason(problem.Reason), "%s", problem.Message)
		}
		if err != nil {
			return nil, err
		}
		there.Kinds[entry.APIVersion] = kind
		there.Resource = kind.Resource
	}
	return there, nil
}

// installInFleet takes no approval, which is given for what the host's own cluster would lose. So a workload cluster
// keeps the fields that its objects hold.
func installInFleet(ctx context.Context, sess *session.Session, serving *plugin.Serving, v *plugin.Version, shipped crd.Shipped) error {
	install := installer.ForPlugin(sess, v.Name)
	crds := []crd.Shipped{shipped}
	if v != serving.Current {
		return install.Create(ctx, crds)
	}
	if err := install.Widen(ctx, crds); err != nil || serving.HoldsPruning() {
		return err
	}
	evidence, err := install.Check(ctx, crds, v.Provides)
	if err != nil || evidence.Settled || len(evidence.Losses) > 0 {
		return err
	}
	return install.Replace(ctx, crds)
}

func (c *multiClusterController) setController(m *member, next *ClusterController) {
	c.mu.Lock()
	old := m.controller
	m.controller = next
	c.mu.Unlock()
	if old != nil {
		old.Stop()
	}
}

func (c *multiClusterController) settle(m *member, p *plan.Plan, err error) {
	var problem error
	if err != nil && apierrors.ReasonForError(err) != health.ReasonEstablishing && !errors.Is(err, context.Canceled) {
		problem = fmt.Errorf("in cluster %s: %w", m.name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.plan = p
	if fmt.Sprint(m.problem) != fmt.Sprint(problem) {
		m.problem = problem
		c.served.Changed()
	}
}

func (c *multiClusterController) CanTake(p *plan.Plan) bool { return p.InFleet }

func (c *multiClusterController) Problem() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(c.members)) {
		if problem := c.members[name].problem; problem != nil {
			problems = append(problems, problem)
		}
	}
	if len(problems) == 0 {
		return ""
	}
	return fmt.Sprintf("it is not served in %d of %d clusters; %v", len(problems), len(c.members), problems[0])
}

func (c *multiClusterController) SetPlan(p *plan.Plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plan = p
	for _, m := range c.members {
		m.wake.Send()
	}
}

func (c *multiClusterController) Clusters() (all []*ClusterController) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if m.controller != nil {
			all = append(all, m.controller)
		}
	}
	return all
}

func (c *multiClusterController) AddEvidence(evidence *rollout.TypeEvidence, plugin string, trial rollout.TrialID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.listed {
		evidence.Pending++
	}
	for name, m := range c.members {
		switch {
		case m.controller == nil && m.plan != nil:
			evidence.Blocked.Add("cluster " + name + ": the type is not served there")
			evidence.Unseen.Add("cluster " + name + ": the type is not served there")
		case m.plan != c.plan:
			evidence.Pending++
		default:
			m.controller.AddEvidence(evidence, plugin, trial)
		}
	}
}

func (c *multiClusterController) Stop() {
	c.cancel()
	c.running.Wait()
	metrics.ForgetType(c.served.Name)
}
