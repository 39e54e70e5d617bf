package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/invoke"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// A batch is this many events, or fewer if they are large.
const (
	batchEvents = 64
	batchBytes  = 1 << 20
)

// maxBacklog is how many events may wait while the guest cannot be given any.
const maxBacklog = 20_000

// maxCrashes bounds what is remembered of them. Two roll a version back.
const maxCrashes = 100

// plainItems does what For and Owns do.
func plainItems(source wire.Source, change cache.Change) (items []wire.Item) {
	if source.OnlyNewGenerations && change.Old != nil && change.New != nil && change.Old.Generation == change.New.Generation {
		return nil
	}
	isUnchanged := change.Initial || change.Old == change.New
	add := func(namespace, name string) {
		if item := (wire.Item{Key: wire.Key{Namespace: namespace, Name: name}, LowPriority: isUnchanged}); !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	for _, object := range []*kube.Object{change.Old, change.New} {
		if object == nil {
			continue
		}
		if source.Self {
			add(object.Namespace, object.Name)
		}
		for _, reference := range object.OwnerReferences {
			kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
			for _, owner := range source.Owners {
				switch {
				case owner.Group != kind.Group || owner.Kind != kind.Kind || owner.OnlyController && !ptr.Deref(reference.Controller, false):
				case owner.Namespaced:
					add(object.Namespace, reference.Name)
				default:
					add("", reference.Name)
				}
			}
		}
	}
	return items
}

// drain routes the events that were waiting when it began. Later ones have sent their own signal.
func (c *Controller) drain(ctx context.Context) error {
	c.mu.Lock()
	events := c.pending
	c.pending = nil
	c.mu.Unlock()
	// After a crash, the batch goes one event at a time, to find the one at fault.
	var oneByOne int
	for len(events) > 0 {
		batch := batchOf(events)
		if oneByOne > 0 {
			batch = batch[:1]
			oneByOne--
		}
		routed, err := c.route(ctx, batch)
		crash, isCrash := errors.AsType[handlerCrash](err)
		switch {
		case isCrash && len(batch) > 1:
			oneByOne = len(batch)
		case isCrash:
			c.crashed(ctx, batch[0], crash)
			routed = 1
		case err != nil:
			c.putBack(events)
			return fmt.Errorf("controller %s cannot handle its events: %w", c.described.Name, err)
		}
		clear(events[:routed]) // so that their objects can be freed
		events = events[routed:]
	}
	return nil
}

// putBack gives up on a backlog that is too long. The sources are then listed again, as after a restart.
func (c *Controller) putBack(events []event) {
	c.mu.Lock()
	c.pending = slices.Concat(events, c.pending)
	isTooLong := len(c.pending) > maxBacklog
	if isTooLong {
		c.pending = nil
	}
	c.mu.Unlock()
	if isTooLong {
		c.closeSources()
	}
}

func batchOf(events []event) []event {
	var size int64
	for i, e := range events {
		size += e.Old.Size().Body + e.New.Size().Body
		if i == batchEvents || i > 0 && size > batchBytes {
			return events[:i]
		}
	}
	return events
}

func routeOf(events []event) []byte {
	var route wire.Route
	for _, e := range events {
		change := wire.Change{Informer: e.source.Informer, Initial: e.Initial}
		if e.Old != nil {
			change.Old = e.Old.Body
		}
		if e.New != nil {
			change.New = e.New.Body
		}
		route.Changes = append(route.Changes, change)
	}
	encoded, _ := json.Marshal(route) // the API server's JSON
	return encoded
}

// route returns how many of the events the guest had time for.
func (c *Controller) route(ctx context.Context, events []event) (int, error) {
	output, err := c.call(ctx, c.options.Version, wire.PhaseRoute, routeOf(events))
	if err != nil {
		return 0, err
	}
	routed := min(max(output.Routed, 1), len(events))
	c.enqueue(output.Enqueue)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.crashes) > 0 {
		for _, e := range events[:routed] {
			// A regression stands, as it does for a pass.
			if name := e.Latest().String(); c.crashes[name].Result != rollout.Regressed {
				delete(c.crashes, name)
			}
		}
	}
	return routed, nil
}

// crashed queues every object, since natively the process would start again and reconcile them all.
func (c *Controller) crashed(ctx context.Context, e event, crash handlerCrash) {
	name := e.Latest().String()
	c.options.Log.Error(crash, "A predicate or an event handler failed", "controller", c.described.Name, "object", name)
	c.options.Events.Warning(e.Latest(), "HandlerFailed", fmt.Sprintf("controller %s may miss a change of this object: %v", c.described.Name, crash))
	own := c.options.Resource
	standIn := wire.Source{
		Self:   e.source.key.Resource.GroupKind() == own.GroupKind(),
		Owners: []wire.Owner{{Group: own.Group, Kind: own.Kind, Namespaced: own.Namespaced}},
	}
	c.enqueue(plainItems(standIn, e.Change))
	for _, key := range c.options.Keys() {
		c.enqueue([]wire.Item{{Key: wire.Key(key), LowPriority: true}})
	}

	observation := rollout.Observation{Result: rollout.Unjudged, Cause: crash.Error()}
	if lastGood := c.options.LastGood(); lastGood != nil {
		observation.Result = rollout.CrashedBoth
		_, err := c.call(ctx, lastGood, wire.PhaseRoute, routeOf([]event{e}))
		if err == nil || lastGood.ControllerOf(c.options.Key) == nil {
			observation.Result = rollout.Regressed
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.crashes) < maxCrashes {
		c.crashes[name] = observation
	}
}

func (c *Controller) tend(ctx context.Context) error {
	isFirst := c.nextTend.IsZero()
	if !isFirst && (!c.options.Version.Operator.NeedsTending || time.Now().Before(c.nextTend)) {
		return nil
	}
	for more := true; more; {
		output, err := c.call(ctx, c.options.Version, wire.PhaseTend, []byte("{}"))
		if err != nil {
			return fmt.Errorf("controller %s cannot fill its indexes, or read its metrics: %w", c.described.Name, err)
		}
		more = output.More
	}
	c.nextTend = time.Now().Add(tendPeriod)
	return nil
}

// handlerCrash is a failure of the guest's own making.
type handlerCrash struct{ error }

// call runs a phase that is in no pipeline. As a preflight phase, it can read and cannot write.
func (c *Controller) call(ctx context.Context, version *plugin.Version, phase string, request []byte) (output wire.Output, _ error) {
	sess, release := session.Open(c.options.Cache, kube.Host)
	defer release()
	resource := c.options.Resource
	nobody := Absent(resource, types.NamespacedName{})
	invoker := &invoke.Invoker{
		Type:     c.options.Type,
		Provider: c.options.Key.Provider,
		Tracer:   c.options.Tracer,
		Log:      c.options.Log,
		Calls: &hostcall.Pass{
			Children:      childset.New(childset.Parent{Session: sess, Resource: resource, Object: nobody}, nil, nil),
			Resource:      resource,
			Object:        nobody,
			DryRun:        version != c.options.Version,
			Event:         func(_, _, _ string) {},
			OperatorEvent: c.options.Events.FromOperator,
		},
	}
	defer invoker.Close()
	step := pipeline.Step{PhaseID: pipeline.PhaseID{Plugin: version.Name, Name: phase}, Stage: abi.StagePreflight}
	result := invoker.Run(ctx, invoke.Request{Step: step, Version: version, Config: request, Status: &pipeline.Status{}})
	failure := errors.New(result.Phase.Message)
	switch {
	case ctx.Err() != nil:
		return output, ctx.Err()
	case invoker.Calls.Outage: // a map function that cannot read gives no keys, and no error
		return output, errors.New("the API server or a watch has failed one of its reads")
	case result.Phase.Outcome == abi.OutcomeContinue:
		err := json.Unmarshal(result.Raw, &output)
		return output, err
	case result.Fault != nil && result.Fault.Blameless:
		return output, failure
	}
	return output, handlerCrash{failure}
}

// Absent stands in for the object of a key that has none.
func Absent(resource kube.Resource, key types.NamespacedName) *kube.Object {
	object := &kube.Object{}
	object.APIVersion, object.Kind = resource.APIVersion(), resource.Kind
	object.Namespace, object.Name = key.Namespace, key.Name
	object.Body = object.MetadataJSON()
	return object
}
