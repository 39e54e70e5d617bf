package object

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/reconcile"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// ClusterController is the controller of one type in one cluster.
type ClusterController struct {
	options    Options
	reconciler *reconcile.Reconciler
	loop       *loop.Loop[types.NamespacedName]
	objects    *cache.Subscription
	imported   *imported
	cancel     context.CancelFunc
	done       chan struct{}

	mu        sync.Mutex
	plan      *plan.Plan
	behaviour string
	// sweeps counts the plans that behave differently, and releases the calls to WakeHeld.
	sweeps, releases uint64
	tracked          map[types.NamespacedName]*tracked
	// formerParents have children, and so must run delete if they are found outside the selector.
	formerParents sets.Set[types.NamespacedName]
}

// tracked is what the controller remembers of an object. The controller's lock guards these fields, and only the object's
// own pass touches its state.
type tracked struct {
	// unswept is set until it has had a pass under the last plan that behaves differently.
	unswept bool
	// present is whether the watch has the object.
	present bool
	// The rest are as in [reconcile.Request] and [reconcile.Result].
	isNew, isHeld bool
	observed      map[string]rollout.Observation
	orphaned      *kube.Object
	last          *v1alpha1.PassReport
	state         reconcile.ObjectState
}

func startCluster(ctx context.Context, options Options, t Type, p *plan.Plan) *ClusterController {
	reconciler := options.Reconciler
	reconciler.Resource = p.Resource
	c := &ClusterController{
		options:    options,
		reconciler: &reconciler,
		loop:       loop.New[types.NamespacedName](reconciler.Type, options.Cache, reconciler.Log),
		done:       make(chan struct{}),
		plan:       p,
		behaviour:  p.Behaviour(),
		tracked:    map[types.NamespacedName]*tracked{},
	}
	ctx, c.cancel = context.WithCancel(ctx)
	c.imported = c.newImported(ctx, p, t.Changed)
	c.imported.setPlan(p)
	c.objects = options.Cache.Subscribe(cache.Key{Resource: p.Resource, Scope: reconciler.Shard.Scope(), Identity: kube.Host}, c.objectChanged)
	go func() {
		defer close(c.done)
		c.findFormerParents(ctx, p)
		c.loop.Run(ctx, t.Workers, c.reconcile)
	}()
	return c
}

// Stop is part of [Controller].
func (c *ClusterController) Stop() {
	c.objects.Close()
	c.cancel()
	<-c.done
	c.imported.stop()
	metrics.OfPlugins.ForgetObjects(c.reconciler.Type, c.reconciler.Cluster)
	if c.reconciler.Cluster == "" {
		metrics.ForgetType(c.reconciler.Type)
	}
}

// Clusters is part of [Controller].
func (c *ClusterController) Clusters() []*ClusterController { return []*ClusterController{c} }

// Problem is part of [Controller].
func (c *ClusterController) Problem() string { return c.imported.problem() }

// CanTake is part of [Controller].
func (c *ClusterController) CanTake(p *plan.Plan) bool {
	return !p.InFleet && p.Resource == c.reconciler.Resource
}

// SetPlan is part of [Controller].
func (c *ClusterController) SetPlan(p *plan.Plan) {
	behaviour := p.Behaviour()
	c.imported.setPlan(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plan = p
	if behaviour == c.behaviour {
		return
	}
	c.behaviour = behaviour
	c.sweeps++
	for _, t := range c.tracked {
		t.unswept = true
	}
	c.loop.EnqueueLow(slices.Collect(maps.Keys(c.tracked))...)
}

// AddEvidence is part of [Controller].
func (c *ClusterController) AddEvidence(evidence *rollout.TypeEvidence, plugin string, trial rollout.TrialID) {
	c.imported.addEvidence(evidence, plugin, trial)
	c.mu.Lock()
	defer c.mu.Unlock()
	var newcomers int
	for key, t := range c.tracked {
		observation := t.observed[plugin]
		if observation.Trial == trial {
			evidence.Add(c.reconciler.Resource.Kind+" "+c.reconciler.Subject(key), observation)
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

// WakeHeld gives a pass to the objects that wait for a version to be proven, or a plugin to be loaded.
func (c *ClusterController) WakeHeld() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.releases++
	for key, t := range c.tracked {
		if t.isHeld {
			c.loop.EnqueueLow(key)
		}
	}
}

// Objects returns those that are cached.
func (c *ClusterController) Objects(ctx context.Context) ([]*kube.Object, error) {
	return c.objects.Objects(ctx)
}

// CountOutcomes adds the objects to counts, by type and by the outcome of their last pass.
func (c *ClusterController) CountOutcomes(counts map[[2]string]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.tracked {
		if t.last != nil {
			counts[[2]string{c.reconciler.Type, t.last.Outcome}]++
		}
	}
}

// findFormerParents catches the objects that left the selector while nobody was watching.
func (c *ClusterController) findFormerParents(ctx context.Context, p *plan.Plan) {
	if p.Newest().Selector.Empty() {
		return
	}
	host, release := session.Open(c.options.Cache, kube.Host)
	defer release()
	homes := sets.New[string]()
	objects, _ := c.Objects(ctx) // the ProviderType reports it
	for _, object := range objects {
		homes.Insert(kube.HomeNamespace(p.Resource, object.Key()))
	}
	parents, err := childset.FindParents(ctx, host, p.Resource, p.Key.Provider, c.reconciler.Inventory.Entries(), sets.List(homes))
	if err != nil && ctx.Err() == nil {
		c.reconciler.Log.Error(err, "Cannot look for the children of objects that have left the selector")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.formerParents = sets.New(parents...)
}

func (c *ClusterController) objectChanged(change cache.Change) {
	object := change.Latest()
	key := object.Key()
	c.mu.Lock()
	t := c.tracked[key]
	if t == nil {
		t = &tracked{}
		c.tracked[key] = t
	}
	t.present = change.New != nil
	if change.Old == nil {
		t.isNew = !change.Initial
	}
	t.unswept = t.unswept || change.Initial
	// The garbage collector takes this finalizer off again, perhaps before the object's pass.
	if object.DeletionTimestamp != nil && slices.Contains(object.Finalizers, metav1.FinalizerOrphanDependents) {
		t.orphaned = object
	}
	c.mu.Unlock()

	// A change to an object that has had its pass reaches it through its tracker, unless it is the pass's own.
	switch {
	case change.Initial:
		c.loop.EnqueueLow(key)
	case change.Old == nil || change.New == nil || c.loop.TrackerOf(key) == nil:
		c.loop.Enqueue(key)
	}
}

func (c *ClusterController) reconcile(_ context.Context, sess *session.Session, key types.NamespacedName) (loop.Result, error) {
	c.mu.Lock()
	t := c.tracked[key]
	isImported := c.plan.IsImported()
	if t == nil && isImported { // its keys need name no object
		t = &tracked{}
		c.tracked[key] = t
	}
	if t == nil {
		c.mu.Unlock()
		return loop.Result{Forget: true}, nil
	}
	request := reconcile.Request{
		Key: key, Plan: c.plan, Session: sess, State: &t.state,
		Orphaned: t.orphaned, IsNew: t.isNew, HadChildren: c.formerParents.Has(key), Observed: t.observed,
	}
	if isImported {
		request.Imported = c.imported.controllerOf
	}
	sweeps, releases := c.sweeps, c.releases
	c.mu.Unlock()

	// That context outlives the loop's, so that stopping a type or the host lets its passes finish.
	result, err := c.reconciler.Reconcile(c.options.Life, request)
	if result.Report != nil && c.options.Observe != nil {
		c.options.Observe(*result.Report)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	t.last = cmp.Or(result.Report, t.last)
	t.observed = result.Observed
	if sweeps == c.sweeps && result.IsConclusive {
		t.unswept = false
	}
	if err != nil {
		return loop.Result{}, err
	}
	t.isHeld = result.IsHeld
	if result.IsHeld && releases != c.releases {
		c.loop.EnqueueLow(key)
	}
	if !result.IsConclusive && t.unswept && result.RequeueAfter == 0 {
		result.RequeueAfter = time.Second
	}
	if result.Released && t.orphaned == request.Orphaned {
		t.orphaned = nil
	}
	if result.Forget {
		t.state = reconcile.ObjectState{}
		c.formerParents.Delete(key)
	}
	if result.Forget && !t.present && t.orphaned == nil {
		delete(c.tracked, key)
	}
	return loop.Result{RequeueAfter: result.RequeueAfter, Forget: result.Forget}, nil
}

// keys returns those of the objects that exist.
func (c *ClusterController) keys() (keys []types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, t := range c.tracked {
		if t.present {
			keys = append(keys, key)
		}
	}
	return keys
}
