// Package providertype turns the plugins that serve into provider types: it makes each type's plan, stores it on a
// ProviderType, and only then hands it to the controller of the type's objects. It also gathers what those objects show
// of a plugin on trial. It calls packages object, plan, catalog and typed.
//
// Lock order: Controller.mu, then the locks of package object and of the stores.
package providertype

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/controller/object"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

// loadPoll is how often a type that waits for a plugin to load looks again.
const loadPoll = 200 * time.Millisecond

// Options configure a [Controller].
type Options struct {
	Catalog *catalog.Catalog
	Plugins *typed.Plugins
	// Records is filled by [Controller.Open].
	Records   *typed.ProviderTypes
	Registrar *registrar.Registrar
	// Objects is what each type is served with, and Workers its default number of those.
	Objects object.Options
	Workers int
	// WakePlugin says that a plugin's types have news for it. It must not block.
	WakePlugin func(name string)
	Log        logr.Logger
}

// Controller keeps a ProviderType and an [object.Controller] for each type that a plugin provides, and tells plugins how
// their types fare.
type Controller struct {
	options Options
	loop    *loop.Loop[plugin.TypeKey]
	records *typed.ProviderTypes

	mu     sync.Mutex
	states map[plugin.TypeKey]*typeState
}

// typeState is one type between reconciles. The controller's lock guards it.
type typeState struct {
	// awaited holds the plugins that have changed since the type was last reconciled, each with a count of changes.
	awaited map[string]int
	// name is that of its ProviderType.
	name string
	// running is nil while the type is not served.
	running *running
	// involved holds the plugins that provide or extend the type, each with its problem or nil.
	involved map[string]*health.Report
	// starting is set while the type waits for a plugin to load.
	starting bool
	// probing is set while it is not known whether the API server can call its phases.
	probing bool
	// migration is that of a CRD whose plugin has gone.
	migration *installer.Migration
	// status is as last stored, to store again if the ProviderType is deleted while the type serves.
	status v1alpha1.ProviderTypeStatus
	// idleReported is the last report of why the type does not serve. It is made once, as for an absent plugin.
	idleReported health.Report
	// claimed stands for the plan that was last stored, and claimedAt is when.
	claimed   string
	claimedAt time.Time
}

// running is the controller of a type's objects, and what it was started with.
type running struct {
	objects   object.Controller
	workers   int
	inventory *inventory
	// onlyReviews is set if the type has no passes.
	onlyReviews bool
}

// New returns a controller that does nothing until it is opened and run.
func New(options Options) *Controller {
	return &Controller{
		options: options,
		loop:    loop.New[plugin.TypeKey]("stagehost-providertypes", options.Objects.Cache, options.Log),
		records: options.Records,
		states:  map[plugin.TypeKey]*typeState{},
	}
}

// Open reads the ProviderTypes, from a watch that is in sync. A standby does that too.
func (c *Controller) Open(resource kube.Resource) {
	c.records.Open(c.options.Objects.Cache, resource, c.options.Log, func(old, current *v1alpha1.ProviderType) {
		for _, record := range []*v1alpha1.ProviderType{old, current} {
			if key, known := keyOf(record); known {
				c.loop.Enqueue(key)
			}
		}
		// A kind's webhooks name the finalizers of all its types.
		changed, known := keyOf(current)
		if known && (old == nil || !slices.Equal(old.Status.Finalizers, current.Status.Finalizers)) {
			c.wakeGuarded(func(key plugin.TypeKey) bool { return key.GroupKind == changed.GroupKind })
		}
	})
}

// WakeGuarded queues the types that have phases for the API server. It does not block.
func (c *Controller) WakeGuarded() { c.wakeGuarded(func(plugin.TypeKey) bool { return true }) }

func (c *Controller) wakeGuarded(picks func(plugin.TypeKey) bool) {
	for _, record := range c.records.All() {
		isGuarded := slices.ContainsFunc(record.Status.Pipeline, func(phase v1alpha1.PipelinePhase) bool { return pipeline.IsReview(abi.Stage(phase.Stage)) })
		if key, known := keyOf(record); known && isGuarded && picks(key) {
			c.loop.Enqueue(key)
		}
	}
}

// Run reconciles until ctx ends, and returns when the running passes have finished.
func (c *Controller) Run(ctx context.Context) {
	c.loop.Run(ctx, 8, c.reconcile)
	for _, objects := range c.objectControllers() {
		objects.Stop()
	}
}

// Close is for a controller that may not have been run.
func (c *Controller) Close() { c.loop.Close() }

func (c *Controller) objectControllers() (all []object.Controller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, state := range c.states {
		if state.running != nil {
			all = append(all, state.running.objects)
		}
	}
	return all
}

// ClusterControllers returns those of every type and cluster.
func (c *Controller) ClusterControllers() (all []*object.ClusterController) {
	for _, objects := range c.objectControllers() {
		all = append(all, objects.Clusters()...)
	}
	return all
}

func (c *Controller) state(key plugin.TypeKey) *typeState {
	if c.states[key] == nil {
		c.states[key] = &typeState{awaited: map[string]int{}}
	}
	return c.states[key]
}

// begin returns a copy of a type's state for one reconcile.
func (c *Controller) begin(key plugin.TypeKey) typeState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := *c.state(key)
	state.awaited = maps.Clone(state.awaited)
	return state
}

// end stores a reconcile's state, and wakes the plugins that it has news for.
func (c *Controller) end(key plugin.TypeKey, next typeState, unused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state(key)
	for name, seen := range next.awaited {
		state.awaited[name] -= seen
		if state.awaited[name] == 0 {
			delete(state.awaited, name)
		}
		c.options.WakePlugin(name)
	}
	sameProblem := func(a, b *health.Report) bool { return a == b || a != nil && b != nil && *a == *b }
	if state.running != next.running || state.probing != next.probing || !maps.EqualFunc(state.involved, next.involved, sameProblem) {
		for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(state.involved)), maps.Keys(next.involved)) {
			c.options.WakePlugin(name)
		}
	}
	next.awaited = state.awaited
	*state = next
	if unused && len(state.awaited) == 0 {
		delete(c.states, key)
	}
}
