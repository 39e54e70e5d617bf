// Package guest runs inside an imported operator. It stands in for controller-runtime's manager and cache, runs the operator's
// main until that starts the manager, and then answers the host's calls with the operator's own controllers and webhooks.
//
// stagehost import copies it into each build, where glue.go.txt joins it to the edited libraries. So it may import only what
// controller-runtime does, and must compile with each supported version of that.
//
// A module has one thread, and a goroutine runs until it blocks. So nothing here is locked.
package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

const (
	// startTimeout is within the host's default limit on a call.
	startTimeout = 8 * time.Second
	// garbageRoom is how much a call may allocate before the collector runs. Most need less, and their memory is thrown away.
	garbageRoom = 24 << 20
)

// Platform is what only the edited libraries and the sandbox can do.
type Platform struct {
	// Call calls one of the host's imports.
	Call func(name string, request []byte) []byte
	// Reseed gives new seeds to the runtime, and to the generators that start-up has made.
	Reseed func()
	// EndStartUp stops all timers, and the noting of generators.
	EndStartUp func()
	// IsIdle reports whether all other goroutines are blocked.
	IsIdle  func() bool
	Metrics MetricHooks
}

// Operator is the state of the one program in a module.
type Operator struct {
	platform Platform
	launch   wire.Launch

	manager *operatorManager
	// started is closed when main starts the manager, and isServing set once the description is made.
	started   chan struct{}
	isServing bool
	// isWarming has requests answered with their own bodies.
	isWarming bool

	controllers []*controller
	// starting is the controller whose sources are being started.
	starting  *controller
	informers []*informer
	// lateWatches are the kinds that this call has begun to watch.
	lateWatches []string
	// guessed are the kinds that start-up has asked about, and that nothing is known of.
	guessed []schema.GroupVersionKind
	// startUpGoroutines are as [ownGoroutines] gives them.
	startUpGoroutines []string
	// hooks are the webhooks, by phase.
	hooks    map[hookID]wire.Webhook
	findings []wire.Finding
	metrics  ownMetrics
}

// New returns an operator whose main has not run.
func New(platform Platform) *Operator {
	return &Operator{platform: platform, started: make(chan struct{}), hooks: map[hookID]wire.Webhook{}}
}

func (o *Operator) find(findingType wire.FindingType, format string, args ...any) {
	finding := wire.Finding{Type: findingType, What: fmt.Sprintf(format, args...)}
	if !o.isServing && !slices.Contains(o.findings, finding) {
		o.findings = append(o.findings, finding)
	}
}

// Describe is stagehost_describe. launch is a [wire.Launch].
func (o *Operator) Describe(launch string, main func()) ([]byte, error) {
	if err := json.Unmarshal([]byte(launch), &o.launch); err != nil {
		return nil, err
	}
	os.Stderr = os.Stdout // the host takes standard error for warnings, and loggers put everything there
	utilruntime.PanicHandlers = []func(context.Context, any){crash}
	debug.SetGCPercent(400)
	if err := o.runMain(main); err != nil {
		return nil, err
	}
	o.findGoroutines()
	description, err := o.describe()
	if err != nil {
		return nil, err
	}
	o.warm()
	o.launch.CRDs = nil
	o.isServing = true
	o.platform.EndStartUp()
	leaveRoomForGarbage()
	return description, nil
}

func (o *Operator) runMain(main func()) error {
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		main()
	}()
	select {
	case <-o.started:
	case <-returned:
		return errors.New("the operator's main returned before it started a manager; give it the arguments that it needs after --")
	case <-time.After(startTimeout):
		return fmt.Errorf("the operator's main has not started a manager after %s; it may be waiting for a cluster, a file or a server", startTimeout)
	}
	// Set-up that waits for the election or for the caches may add more controllers.
	o.settle()
	for i := 0; i < len(o.controllers); i++ {
		if err := o.start(o.controllers[i]); err != nil {
			return err
		}
	}
	return nil
}

// settle lets the other goroutines run until they block. One that only yields is left to itself.
func (o *Operator) settle() {
	for turn := 0; turn < 10_000 && !o.platform.IsIdle(); turn++ {
		runtime.Gosched()
	}
}

func leaveRoomForGarbage() {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	debug.SetGCPercent(max(100, int(100*garbageRoom/stats.HeapAlloc)))
}

// crash ends the call at a panic that controller-runtime would recover from, so that it counts against a version on trial.
func crash(_ context.Context, value any) {
	stack := debug.Stack()
	if origin := bytes.LastIndex(stack, []byte("\npanic(")); origin >= 0 {
		stack = stack[origin+1:]
	}
	print(fmt.Sprintf("panic: %v\n\ngoroutine 1 [running]:\n%s", value, stack)) // to the real standard error
	os.Exit(2)
}

// output is that of any phase.
type output struct {
	abi.RunOutput
	wire.Output
}

// briefInput is as much of an [abi.RunInput] as a controller needs. JSON is slow in wasm, so it is read only once.
type briefInput struct {
	Provider, Phase string
	Stage           abi.Stage
	Object          identity
	Config          wire.Route
}

// Run is stagehost_run.
func (o *Operator) Run(data []byte) ([]byte, error) {
	o.platform.Reseed()
	out, err := o.run(data)
	if err != nil {
		return nil, err
	}
	o.settle()
	o.sendMetrics()
	return json.Marshal(out)
}

func (o *Operator) run(data []byte) (output, error) {
	var input briefInput
	err := json.Unmarshal(data, &input)
	if mismatch := (*json.UnmarshalTypeError)(nil); err != nil && !errors.As(err, &mismatch) { // a Plugin may have any config
		return output{}, err
	}
	object := input.Object
	switch {
	case input.Stage == abi.StageConvert || input.Stage == abi.StageMutate || input.Stage == abi.StageValidate:
		return o.review(data, object)
	case input.Phase == wire.PhaseTend:
		return o.tend()
	}
	c := o.controllerOf(object.GroupVersionKind().GroupKind(), input.Provider)
	switch {
	case c == nil:
		return output{}, fmt.Errorf("the operator has no controller for kind %s", object.Kind)
	case input.Phase == wire.PhaseRoute:
		return o.route(c, input.Config)
	}
	return o.reconcile(c, wire.Key{Namespace: object.Metadata.Namespace, Name: object.Metadata.Name}), nil
}

// callResponse is an [abi.Response] that is decoded in one go.
type callResponse struct {
	Result any        `json:"result"`
	Error  *abi.Error `json:"error"`
}

// call returns an [abi.Error] if the host refuses. result may be nil.
func (o *Operator) call(name string, request, result any) error {
	data, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return decodeResponse(o.platform.Call(name, data), result)
}

// between returns what is within a prefix and a suffix. The commonest answers are taken apart with it, and not decoded.
func between(data []byte, prefix, suffix string) (within []byte, found bool) {
	within, hasPrefix := bytes.CutPrefix(data, []byte(prefix))
	within, hasSuffix := bytes.CutSuffix(within, []byte(suffix))
	return within, hasPrefix && hasSuffix
}

func decodeResponse(data []byte, result any) error {
	response := callResponse{Result: result}
	if err := json.Unmarshal(data, &response); err != nil {
		return err
	}
	if response.Error != nil {
		return response.Error
	}
	return nil
}
