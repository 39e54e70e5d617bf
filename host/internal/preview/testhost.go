package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr/funcr"
	strictjson "sigs.k8s.io/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/internal/testwire"
)

// maxTestRounds leaves room for a plugin that takes one step in each pass.
const maxTestRounds = 50

// testHost serves one sdktest.Cluster. The plugin under test runs in the test's process.
type testHost struct {
	ctx     context.Context
	options Options
	peer    *testwire.Peer
	cluster *offline.Cluster
	preview *app.Preview
	// known are the objects that the last round of passes found.
	known []subject

	// running is the phase that the test runs, if it runs one. panicked is the first panic since the test last asked.
	running  *testPhase
	panicked error

	// The log is written by other goroutines too, and passed on when it is the host's turn.
	mu     sync.Mutex
	logged []string
}

type testPhase struct {
	ctx  context.Context
	host sandbox.Host
	// fault would have ended a guest.
	fault error
}

// ServeTest answers an sdktest.Cluster until it has gone.
func ServeTest(ctx context.Context, options Options, in io.Reader, out io.Writer) error {
	h := &testHost{ctx: ctx, options: options, cluster: offline.New()}
	h.options.Log = funcr.New(h.log, funcr.Options{LogInfoLevel: new("")})
	handlers := map[string]testwire.Handler{
		testwire.OpStart:     testwire.Handle(h.start),
		testwire.OpApply:     testwire.Handle(h.apply),
		testwire.OpSetStatus: testwire.Handle(h.setStatus),
		testwire.OpDelete:    testwire.Handle(h.delete),
		testwire.OpGet:       testwire.Handle(h.get),
		testwire.OpList:      testwire.Handle(h.list),
		testwire.OpSettle:    testwire.Handle(h.settle),
		testwire.OpMetrics:   func(json.RawMessage) (any, error) { return metrics.OfPlugins.Values(), nil },
	}
	for op, handler := range handlers {
		handlers[op] = h.reporting(handler)
	}
	handlers[testwire.OpCall] = testwire.Handle(h.call)
	handlers[testwire.OpLog] = testwire.Handle(h.logOfPhase)
	h.peer = testwire.NewPeer(in, out, handlers)
	return h.peer.Serve()
}

func (h *testHost) log(_, line string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.logged = append(h.logged, line)
}

// reporting passes the log on, and fails a request during which a phase panicked.
func (h *testHost) reporting(handler testwire.Handler) testwire.Handler {
	return func(request json.RawMessage) (any, error) {
		h.panicked = nil
		result, err := handler(request)
		h.mu.Lock()
		lines := h.logged
		h.logged = nil
		h.mu.Unlock()
		for _, line := range lines {
			_ = h.peer.Ask(testwire.OpPrint, line, nil) // the answer finds a test that has gone
		}
		return result, cmp.Or(h.panicked, err)
	}
}

func (h *testHost) start(request testwire.Start) (any, error) {
	if request.Version != testwire.Version {
		return nil, fmt.Errorf("this stagehost speaks version %d to sdktest, and not %d; use one as new as the SDK", testwire.Version, request.Version)
	}
	modules, err := h.load(request)
	if err != nil {
		return nil, err
	}
	if err := addCRDs(h.cluster, modules, nil); err != nil {
		return nil, err
	}
	h.preview, err = app.NewPreview(h.ctx, h.cluster.Config(), false, h.options.Log)
	if err != nil {
		return nil, err
	}
	h.preview.Network, err = h.network(request.ConnectTo)
	for _, m := range modules {
		err = errors.Join(err, h.preview.Serve(m.Artifact, m.specAmong(nil)))
	}
	return nil, err
}

func (h *testHost) load(request testwire.Start) ([]module, error) {
	tested := module{spec: &v1alpha1.PluginSpec{}}
	unknown, err := strictjson.UnmarshalStrict(request.Spec, tested.spec)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, fmt.Errorf("the options do not fit a Plugin's spec: %w", err)
	}
	tested.Artifact, err = plugin.NewNative(request.Description, h.run)
	if err != nil {
		return nil, fmt.Errorf("the plugin does not load: %w", err)
	}
	modules := []module{tested}
	engine := h.options.engine()
	for _, path := range request.Plugins {
		m, err := loadPath(h.ctx, engine, path)
		if err != nil {
			return nil, err
		}
		if find(modules, m.Name) != nil {
			return nil, fmt.Errorf("%s calls itself %s, as another of the plugins does", path, m.Name)
		}
		modules = append(modules, m)
	}
	return modules, nil
}

// network reaches only the test, and the servers that it names.
func (h *testHost) network(connectTo map[string]string) (plugin.Network, error) {
	errUnknown := errors.New("an sdktest.Cluster dials only what is in Options.ConnectTo")
	dialer, err := egress.NewDialer(connectTo)
	named := map[string]bool{}
	for _, address := range connectTo {
		named[strings.Replace(address, "localhost:", "127.0.0.1:", 1)] = true
	}
	dialer.Resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
		if host != "localhost" {
			return nil, errUnknown
		}
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	dialer.Connect = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !named[address] {
			return nil, errUnknown
		}
		return egress.Dialer{}.DialUnchecked(ctx, network, address)
	}
	standIn := func(name string, request any) (result json.RawMessage, err error) {
		err = h.peer.Ask(name, request, &result)
		return result, err
	}
	return plugin.Network{Dialer: dialer, StandIn: standIn}, err
}

// run is a [plugin.Native].
func (h *testHost) run(ctx context.Context, input []byte, host sandbox.Host) ([]byte, error) {
	phase := &testPhase{ctx: ctx, host: host}
	h.running = phase
	defer func() { h.running = nil }()
	var result testwire.RunResult
	err := h.peer.Ask(testwire.OpRun, json.RawMessage(input), &result)
	if result.Panic != "" {
		h.panicked = cmp.Or(h.panicked, errors.New("a phase panicked: "+result.Panic))
		err = &sandbox.Fault{Kind: sandbox.Crashed, Message: "panicked"}
	}
	return result.Output, cmp.Or(phase.fault, err)
}

func (h *testHost) call(call testwire.Call) (response []byte, _ error) {
	phase := h.running
	if phase.fault == nil {
		response, phase.fault = phase.host.Call(phase.ctx, call.Import, call.Request)
	}
	return response, phase.fault
}

func (h *testHost) logOfPhase(message string) (any, error) {
	h.running.host.Log(sandbox.LogInfo, message)
	return nil, nil
}

// withTypes gives the preview new caches for one step, since the offline cluster sends no watch events.
func (h *testHost) withTypes(do func(ctx context.Context, types []*providertype.Preview) error) error {
	ctx, cancel := context.WithCancel(h.ctx)
	defer cancel()
	if err := h.preview.Reconnect(ctx, h.cluster.Config()); err != nil {
		return err
	}
	types, err := h.preview.Types(ctx)
	if err != nil {
		return err
	}
	return do(ctx, types)
}

func (h *testHost) settle(any) ([]testwire.Pass, error) {
	passes := map[subject]testwire.Pass{}
	for round, writes := 1, -1; writes != h.cluster.Writes() && h.panicked == nil; round++ {
		if round > maxTestRounds {
			return nil, fmt.Errorf("the objects still change after %d passes each; does a phase write the time, or something random?", maxTestRounds)
		}
		writes = h.cluster.Writes()
		h.cluster.CollectGarbage()
		err := h.withTypes(func(ctx context.Context, types []*providertype.Preview) error { return h.runRound(ctx, types, passes) })
		if err != nil {
			return nil, err
		}
	}
	var sorted []testwire.Pass
	for _, s := range slices.SortedFunc(maps.Keys(passes), func(a, b subject) int {
		return cmp.Or(byName(a.Ref, b.Ref), cmp.Compare(a.providerType, b.providerType))
	}) {
		sorted = append(sorted, passes[s])
	}
	return sorted, nil
}

// runRound gives each object a pass, and also each that has gone since the last round.
func (h *testHost) runRound(ctx context.Context, types []*providertype.Preview, passes map[subject]testwire.Pass) error {
	if err := whyNotServed(types); err != nil {
		return err
	}
	var found []subject
	err := eachPass(ctx, h.preview, types, "", func(s subject, pass *app.PreviewPass) error {
		found = append(found, s)
		passes[s] = testwire.Pass{
			Object:  abi.ObjectRef{APIVersion: pass.APIVersion, Kind: pass.Kind, Namespace: pass.Namespace, Name: pass.Name},
			Outcome: abi.Outcome(pass.Outcome), Reason: pass.Reason, Message: pass.Message, RequeueAfterMillis: pass.Requeue.Milliseconds(),
		}
		return nil
	})
	for _, t := range types {
		for _, s := range h.known {
			if s.providerType == t.Name && !slices.Contains(found, s) && err == nil {
				_, err = h.preview.Pass(ctx, t, s.Ref, nil)
			}
		}
	}
	h.known = found
	return err
}

// whyNotServed keeps a test from passing because nothing ran.
func whyNotServed(types []*providertype.Preview) error {
	if len(types) == 0 {
		return errors.New("the plugins provide no type; an extension needs its provider in Options.Plugins")
	}
	if refused := refusals(types); len(refused) > 0 {
		return errors.New(refused[0])
	}
	for _, t := range types {
		if t.Problem != nil {
			return fmt.Errorf("%s cannot be served: %w", t.Key, t.Problem)
		}
	}
	return nil
}
