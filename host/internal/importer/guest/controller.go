package guest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	goruntime "runtime"
	"strings"
	"time"
	"unsafe"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

const (
	// workTime is how long a call goes on taking more events, or indexing. The host calls again for the rest.
	workTime = time.Second
	// maxEnqueued keeps an output within the host's default limit.
	maxEnqueued = 2000
	// lateWatchPoll stands in for a watch that a reconcile has begun.
	lateWatchPoll = 10 * time.Second
	// backoffSteps is enough for controller-runtime's default to reach its cap.
	backoffSteps = 24
)

// controller is one of controller-runtime's own, on a queue that the host feeds.
type controller struct {
	wire.Controller
	runnable   manager.Runnable
	kind       schema.GroupVersionKind
	reconciler reconcile.Reconciler
	queue      *queue
	// err is that of the last reconcile.
	err          error
	hasLateWatch bool
}

// field reads a struct's field through any pointers and interfaces, whether or not it is exported.
func field(of reflect.Value, name string) reflect.Value {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Interface {
		of = of.Elem()
	}
	found := of.FieldByName(name)
	return reflect.NewAt(found.Type(), unsafe.Pointer(found.UnsafeAddr())).Elem()
}

func (o *Operator) addController(runnable manager.Runnable) {
	fields := reflect.ValueOf(runnable)
	c := &controller{runnable: runnable, queue: newQueue()}
	c.Name = field(fields, "Name").String()
	c.Workers = int(field(fields, "MaxConcurrentReconciles").Int())
	var hasPlainKeys bool
	c.reconciler, hasPlainKeys = field(fields, "Do").Interface().(reconcile.Reconciler)
	if !hasPlainKeys {
		o.find(wire.FindingRunnable, "controller %s has keys of its own type, and only one for reconcile.Request can run", c.Name)
		return
	}
	limiter := field(fields, "RateLimiter").Interface().(workqueue.TypedRateLimiter[reconcile.Request])
	c.BackoffMillis = delaysOf(limiter)
	if c.BackoffMillis[backoffSteps-1] == 0 { // it limits only all keys together, which the host does not
		c.BackoffMillis = delaysOf(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	}

	field(fields, "MaxConcurrentReconciles").SetInt(1)
	field(fields, "Do").Set(reflect.ValueOf(reconcile.Func(func(ctx context.Context, request reconcile.Request) (result reconcile.Result, _ error) {
		result, c.err = c.reconciler.Reconcile(ctx, request)
		return result, c.err
	})))
	newQueue := func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		return c.queue
	}
	field(fields, "NewQueue").Set(reflect.ValueOf(newQueue))
	o.controllers = append(o.controllers, c)
}

func delaysOf(limiter workqueue.TypedRateLimiter[reconcile.Request]) (millis []int64) {
	for range backoffSteps {
		millis = append(millis, limiter.When(reconcile.Request{}).Milliseconds())
	}
	limiter.Forget(reconcile.Request{})
	return millis
}

// start runs a controller until its worker waits for a key.
func (o *Operator) start(c *controller) error {
	if err := o.readSources(c); err != nil {
		return fmt.Errorf("controller %s: %w", c.Name, err)
	}
	o.starting = c
	defer func() { o.starting = nil }()
	failed := make(chan error, 1)
	go func() { failed <- c.runnable.Start(o.manager.ctx) }()
	select {
	case <-c.queue.waiting:
	case err := <-failed:
		return fmt.Errorf("controller %s did not start: %w", c.Name, err)
	case <-time.After(startTimeout / 2):
		return fmt.Errorf("controller %s did not start, since one of its sources is not ready; the log says why", c.Name)
	}
	o.settle()
	if len(c.queue.take()) > 0 {
		o.find(wire.FindingSource, "controller %s queues keys as it starts", c.Name)
	}
	return nil
}

// readSources finds the controller's kind: that of For, or of a watch that does the same, or else of its first watch.
func (o *Operator) readSources(c *controller) error {
	var first schema.GroupVersionKind
	sources := field(reflect.ValueOf(c.runnable), "startWatches")
	for i := range sources.Len() {
		source := sources.Index(i)
		if name := nameOf(source.Interface()); !strings.HasPrefix(name, controllerRuntime+"pkg/internal/source.Kind[") {
			name, _, _ = strings.Cut(strings.TrimPrefix(name, controllerRuntime+"pkg/"), "[")
			o.find(wire.FindingSource, "controller %s has a source %s", c.Name, name)
			continue
		}
		kind, err := apiutil.GVKForObject(field(source, "Type").Interface().(runtime.Object), o.manager.GetScheme())
		if err != nil {
			return err
		}
		if first.Empty() {
			first = kind
		}
		if c.kind.Empty() && enqueuesItself(field(source, "Handler")) {
			c.kind = kind
		}
	}
	if c.kind.Empty() {
		c.kind = first
	}
	return nil
}

func enqueuesItself(handler reflect.Value) bool {
	return strings.HasPrefix(nameOf(handler.Interface()), controllerRuntime+"pkg/handler.TypedEnqueueRequestForObject[")
}

func (o *Operator) controllerOf(kind schema.GroupKind, provider string) *controller {
	for _, c := range o.controllers {
		if c.kind.GroupKind() == kind && c.Provider == provider {
			return c
		}
	}
	return nil
}

// identity is as much of an object as names it.
type identity struct {
	metav1.TypeMeta
	Metadata struct{ Namespace, Name string }
}

func (o *Operator) reconcile(c *controller, key wire.Key) (out output) {
	o.lateWatches = nil
	goroutines := goruntime.NumGoroutine()
	c.queue.keys <- reconcile.Request{NamespacedName: types.NamespacedName(key)}
	<-c.queue.waiting
	o.settle()
	if goruntime.NumGoroutine() > goroutines && !o.launch.KeepsMemory {
		o.logLostGoroutines()
	}
	out.Enqueue = c.queue.take()
	if len(o.lateWatches) > 0 {
		o.manager.log.Info("A reconcile has begun a watch, which an imported operator cannot do, so it is repeated instead", "kinds", o.lateWatches, "after", lateWatchPoll)
	}
	if len(o.lateWatches) > 0 || c.hasLateWatch {
		c.hasLateWatch = true // with kept memory, no later reconcile begins it again
		out.Enqueue = append(out.Enqueue, wire.Item{Key: key, AfterMillis: lateWatchPoll.Milliseconds(), LowPriority: true})
	}
	if c.err == nil {
		return out
	}
	out.Outcome, out.Reason, out.Message = abi.OutcomeRetry, wire.ReasonFailed, c.err.Error()
	if errors.Is(c.err, reconcile.TerminalError(nil)) {
		out.Outcome = abi.OutcomeStop
	}
	return out
}

// route gives events to the controller's predicates and handlers.
func (o *Operator) route(c *controller, route wire.Route) (out output, _ error) {
	began := time.Now()
	for _, change := range route.Changes {
		for _, i := range o.informers {
			if i.Informer != change.Informer {
				continue
			}
			if err := i.deliver(c, change); err != nil {
				return out, err
			}
		}
		out.Routed++
		if time.Since(began) > workTime || len(c.queue.added) > maxEnqueued {
			break
		}
	}
	o.settle()
	out.Enqueue = c.queue.take()
	return out, nil
}

// tend keeps the indexes short of work, so that no reconcile runs out of time over them.
func (o *Operator) tend() (out output, _ error) {
	deadline := time.Now().Add(workTime)
	for _, i := range o.informers {
		for name := range i.indexes {
			more, err := i.fillIndex(name, deadline)
			if err != nil {
				return out, err
			}
			out.More = out.More || more
		}
	}
	if !out.More {
		o.scrape()
	}
	return out, nil
}
