package object

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/operator"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// shardedProblem is a problem of the type's, since each shard would take the others' objects for ones that are gone.
const shardedProblem = "an imported operator cannot be split between shards; give it a host of its own, with no --watch-label-selector"

// imported runs an [operator.Controller] for each serving version of a type's provider that is an imported operator.
type imported struct {
	ctx context.Context
	// options lack the version.
	options   operator.Options
	isSharded bool
	stopping  sync.WaitGroup

	mu      sync.Mutex
	serving *plugin.Serving
	// running is by the ID of the version.
	running map[string]*operator.Controller
}

func (c *ClusterController) newImported(ctx context.Context, p *plan.Plan, changed func()) *imported {
	r := c.reconciler
	wake := func(key types.NamespacedName, isLowPriority bool) {
		if isLowPriority {
			c.loop.EnqueueLow(key)
		} else {
			c.loop.Enqueue(key)
		}
	}
	return &imported{ctx: ctx, isSharded: r.Shard.IsSet(), options: operator.Options{
		Type: r.Type, Key: p.Key, Resource: p.Resource,
		Wake: wake, Changed: changed, Keys: c.keys,
		Cache: c.options.Cache, Events: r.Events, Tracer: r.Tracer, Log: r.Log,
	}}
}

// setPlan comes before any pass has the plan.
func (i *imported) setPlan(p *plan.Plan) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.serving = p.Serving[p.Provider]
	next := map[string]*operator.Controller{}
	for _, version := range i.serving.Versions() {
		id := version.ID()
		if version.ControllerOf(p.Key) == nil || i.isSharded {
			continue
		}
		next[id] = i.running[id]
		delete(i.running, id)
		if next[id] == nil {
			options := i.options
			options.Version, options.LastGood = version, i.lastGood
			next[id] = operator.Start(i.ctx, options)
		}
	}
	for _, replaced := range i.running {
		i.stopping.Go(replaced.Stop)
	}
	i.running = next
}

func (i *imported) lastGood() *plugin.Version {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.serving.Previous
}

// controllerOf is nil for a version that is not imported, or no longer serves.
func (i *imported) controllerOf(version *plugin.Version) *operator.Controller {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.running[version.ID()]
}

func (i *imported) all() []*operator.Controller {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Collect(maps.Values(i.running))
}

func (i *imported) problem() (problem string) {
	for _, c := range i.all() {
		problem = max(problem, c.Problem())
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.isSharded && i.serving.Current.Operator != nil {
		return shardedProblem
	}
	return problem
}

func (i *imported) addEvidence(evidence *rollout.TypeEvidence, name string, trial rollout.TrialID) {
	i.mu.Lock()
	serving, isImported := i.serving, len(i.running) > 0
	i.mu.Unlock()
	if !isImported {
		return
	}
	if c := i.controllerOf(serving.Current); c != nil && serving.Current.Name == name && serving.Trial == trial {
		c.AddEvidence(evidence)
	}
}

func (i *imported) stop() {
	for _, c := range i.all() {
		c.Stop()
	}
	i.stopping.Wait()
}
