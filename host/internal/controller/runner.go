package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// service is what a type is served with, in whatever cluster.
type service struct {
	// name is that of its ProviderType.
	name    string
	workers int
	ledger  *ledger
}

// site is the cluster that a runner's objects are in.
type site struct {
	// cluster is empty for the host's own.
	cluster string
	client  *cache.Cache
	events  *events
}

// runner is the controller of one provider type in one cluster.
type runner struct {
	*Controller
	service
	// These are its site's, and hide the host's own.
	cluster string
	client  *cache.Cache
	events  *events

	resource kube.Resource
	log      logr.Logger
	loop     *loop[types.NamespacedName]
	objects  *cache.Subscription
	// passCtx outlives the loop's, so that stopping a type or the host lets its passes finish.
	passCtx context.Context
	cancel  context.CancelFunc
	done    chan struct{}
	plan    atomic.Pointer[plan]

	mu        sync.Mutex
	behaviour string
	// sweep counts the plans that behave differently.
	sweep   uint64
	tracked map[types.NamespacedName]*tracked
	// formerParents have children, and so must run delete if they are found outside the selector.
	formerParents map[types.NamespacedName]bool
}

// tracked is what the runner remembers of an object. The runner's lock guards these fields, and only the object's
// own pass touches its memory.
type tracked struct {
	// unswept is set until it has had a pass under the last plan that behaves differently.
	unswept bool
	// observed says how each plugin that is on trial has fared on it. A pass replaces the map.
	observed map[string]rollout.Observation
	// held is as its last pass left it.
	held bool
	// orphaned is the object as seen while it was being deleted with --cascade=orphan.
	orphaned *kube.Object
	// present is whether the watch has the object, and fresh whether it came after the type was first listed.
	present, fresh bool
	last           *v1alpha1.PassReport
	memory         memory
}

func startRunner(ctx context.Context, c *Controller, s service, at site, p *plan) *runner {
	log := c.log.WithValues("type", s.name)
	if at.cluster != "" {
		log = log.WithValues("cluster", at.cluster)
	}
	r := &runner{
		Controller: c, service: s, cluster: at.cluster, client: at.client, events: at.events, resource: p.resource, log: log,
		loop:    newLoop[types.NamespacedName](s.name, log),
		passCtx: ctx, done: make(chan struct{}), behaviour: p.behaviour(), tracked: map[types.NamespacedName]*tracked{},
	}
	if r.plan.Store(p); at.cluster == "" {
		r.passCtx = c.life // the fleet disconnects as soon as the host is told to stop
	}
	ctx, r.cancel = context.WithCancel(ctx)
	r.objects = r.client.Subscribe(cache.Key{Resource: p.resource, Scope: c.options.Shard.scope(), Identity: kube.Host}, r.objectChanged)
	go func() {
		defer close(r.done)
		r.findFormerParents(ctx, p)
		r.loop.run(ctx, r.client, r.workers, r.reconcile)
		r.loop.queue.ShutDown()
	}()
	return r
}

// stop returns when the running passes have finished.
func (r *runner) stop() {
	if r == nil {
		return
	}
	r.objects.Close()
	r.cancel()
	<-r.done
	if r.cluster == "" {
		forgetMetrics(r.name)
	}
}

// findFormerParents catches the objects that left the selector while nobody was watching.
func (r *runner) findFormerParents(ctx context.Context, p *plan) {
	if p.newest().selector.Empty() {
		return
	}
	reader := r.client.NewTracker(func() {})
	defer reader.Close()
	session := session.Begin(reader, kube.Host)
	defer session.End()
	homes := sets.New[string]()
	objects, _ := r.objects.Objects(ctx) // the ProviderType reports it
	for _, object := range objects {
		homes.Insert(kube.HomeNamespace(r.resource, object.Key()))
	}
	parents, err := childset.FindParents(ctx, session, r.resource, p.key.Provider, r.ledger.places(), sets.List(homes))
	if err != nil && ctx.Err() == nil {
		r.log.Error(err, "Cannot look for the children of objects that have left the selector")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.formerParents = map[types.NamespacedName]bool{}
	for _, key := range parents {
		r.formerParents[key] = true
	}
}

func (r *runner) objectChanged(change cache.Change) {
	object := change.Latest()
	key := object.Key()
	r.mu.Lock()
	t := r.tracked[key]
	if t == nil {
		t = &tracked{}
		r.tracked[key] = t
	}
	t.present = change.New != nil
	if change.Old == nil {
		t.fresh = !change.Initial
	}
	t.unswept = t.unswept || change.Initial
	// The garbage collector takes this finalizer off again, perhaps before the object's pass.
	if object.DeletionTimestamp != nil && slices.Contains(object.Finalizers, metav1.FinalizerOrphanDependents) {
		t.orphaned = object
	}
	r.mu.Unlock()

	// A change to an object that has had its pass reaches it through its reader, unless it is the pass's own.
	switch {
	case change.Initial:
		r.loop.enqueueLow(key)
	case change.Old == nil || change.New == nil || !r.loop.isWatching(key):
		r.loop.enqueue(key)
	}
}

// setPlan swaps the plan, and if objects could fare differently gives each a pass.
func (r *runner) setPlan(p *plan) {
	behaviour := p.behaviour()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plan.Store(p)
	if behaviour == r.behaviour {
		return
	}
	r.behaviour = behaviour
	r.sweep++
	for _, t := range r.tracked {
		t.unswept = true
	}
	r.loop.enqueueLow(slices.Collect(maps.Keys(r.tracked))...)
}

// addEvidence takes in what the runner's objects say of a plugin's trial.
func (r *runner) addEvidence(evidence *rollout.TypeEvidence, pluginName string, trial rollout.TrialID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var newcomers int
	for key, t := range r.tracked {
		observation := t.observed[pluginName]
		if observation.Trial == trial {
			evidence.Add(r.resource.Kind+" "+r.subjectOf(key), observation)
		}
		if t.unswept {
			evidence.Pending++
		} else if observation.Trial != trial && t.present {
			newcomers++
		}
	}
	// Objects may never stop coming, so they are waited for only while there is no other proof.
	if evidence.Handled == 0 {
		evidence.Pending += newcomers
	}
}

func (r *runner) wakeHeld() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, t := range r.tracked {
		if t.held {
			r.loop.enqueueLow(key)
		}
	}
}

func (r *runner) reconcile(_ context.Context, session *session.Session, key types.NamespacedName) (outcome, error) {
	r.mu.Lock()
	t := r.tracked[key]
	if t == nil {
		r.mu.Unlock()
		return outcome{forget: true}, nil
	}
	p := &pass{
		runner: r, session: session, plan: r.plan.Load(), key: key, memory: &t.memory,
		orphaned: t.orphaned, fresh: t.fresh, hadChildren: r.formerParents[key], observed: t.observed,
	}
	sweep, releases := r.sweep, r.types.releases.Load()
	r.mu.Unlock()

	result, err := p.run(r.passCtx)
	observed, conclusive := p.observeTrials(r.passCtx, err)

	if p.report != nil && r.options.Observe != nil {
		r.options.Observe(*p.report)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if p.report != nil {
		t.last = p.report
	}
	t.observed = observed
	if sweep == r.sweep && conclusive {
		t.unswept = false
	}
	if err != nil {
		return result, err
	}
	t.held = p.held
	if p.held && r.types.releases.Load() != releases {
		r.loop.enqueueLow(key)
	}
	if !conclusive && t.unswept && result.after == 0 {
		result.after = time.Second
	}
	if p.released && t.orphaned == p.orphaned {
		t.orphaned = nil
	}
	gone := result.forget && !t.present && t.orphaned == nil
	if result.forget {
		t.memory = memory{}
		delete(r.formerParents, key)
	}
	if gone {
		delete(r.tracked, key)
	}
	return result, nil
}
