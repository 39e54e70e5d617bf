package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/sys"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/sandbox/instrument"
)

const (
	pageSize       = 64 << 10
	tableEntrySize = 8
	// maxKeptGrowth is how far past the snapshot an instance may grow and still be used again.
	maxKeptGrowth = 32 << 20
	// maxKeptStack is how deep a call may go and leave its stack to the next.
	maxKeptStack = 256 << 10
	// requestCopies is about how many times its size a request takes once the host has parsed it.
	requestCopies = 8

	runExport = instrument.GuestPrefix + abi.ExportRun
)

// Host answers a guest during one call.
type Host interface {
	// Call answers an import. An error ends the guest's call at once; make it a [Fault] to say why.
	Call(ctx context.Context, name string, request []byte) ([]byte, error)
	Log(level LogLevel, message string)
}

// ReportedError is a failure that the guest reported itself, with Extism's error or a return code.
type ReportedError struct{ Message string }

func (e *ReportedError) Error() string { return e.Message }

// Instance is a module's memory for one pass. It is not safe for concurrent use.
type Instance struct {
	image   *image
	plugin  *extism.Plugin
	guest   api.Module
	globals []api.MutableGlobal
	// run is stagehost_run with the stack that wazero has made for it. It is nil until it is needed.
	run     api.Function
	kernel  linearMemory
	memory  linearMemory
	spoiled bool // holds state that rewind cannot undo
	isKept  bool

	limits Limits
	// pages is the memory size that the guest sees. wazero's own can only grow, so it may be larger.
	pages        uint32
	tableEntries int64
	vars         map[string][]byte
	varBytes     int64
	logged       int64
	charged      int64
	// stack is the deepest that the call stack was seen to be in this pass.
	stack   int64
	senses  senses
	startUp Readings

	// What follows belongs to the running call.
	host           Host
	done           <-chan struct{}
	deadline       time.Time
	fault          error
	blocks         arena
	input, output  block
	errorText      string
	stdout, stderr bytes.Buffer
}

type instanceKey struct{}

func instanceOf(ctx context.Context) *Instance { return ctx.Value(instanceKey{}).(*Instance) }

func attach(ctx context.Context, guest api.Module, _ api.FunctionDefinition, _ []uint64, _ experimental.StackIterator) {
	instanceOf(ctx).guest = guest
}

func (i *image) instantiate(ctx context.Context, limits Limits) (_ *Instance, err error) {
	in := &Instance{image: i, limits: limits, pages: i.facts.MemoryPages, tableEntries: int64(i.facts.TableEntries)}
	defer func() {
		if r := recover(); r != nil { // wazero panics if an allocator refuses the initial size
			err = fmt.Errorf("the system has no memory for an instance: %v", r)
		}
		if err != nil {
			in.destroy()
		}
	}()

	// go-sdk instantiates Extism's kernel, then the guest.
	mode := i.module.engine.options.Reset
	allocator := experimental.MemoryAllocatorFunc(func(initial, most uint64) experimental.LinearMemory {
		if in.kernel == nil {
			in.kernel = newLinearMemory(mode, initial) // nothing reaches the kernel that could grow it
			return in.kernel
		}
		in.memory = newLinearMemory(mode, most)
		return in.memory
	})
	random := randomness{&in.senses, cmp.Or(i.module.engine.options.Random, rand.Reader)}
	config := wazero.NewModuleConfig().
		WithArgs("plugin"). // klog panics without a program name
		WithWalltime(in.senses.walltime, 1).WithNanotime(in.senses.nanotime, 1).WithNanosleep(in.sleep).WithRandSource(random).
		WithStdout(stream{in, &in.stdout}).WithStderr(stream{in, &in.stderr})
	ctx = context.WithValue(ctx, instanceKey{}, in)
	in.plugin, err = i.code.plugin.Instance(experimental.WithMemoryAllocator(ctx, allocator), extism.PluginInstanceConfig{ModuleConfig: config})
	if err != nil {
		return nil, fmt.Errorf("it does not link: %w", err)
	}
	if _, _, err := in.plugin.CallWithContext(ctx, instrument.Attach, nil); err != nil {
		return nil, err
	}
	for _, name := range i.facts.Globals {
		in.globals = append(in.globals, in.guest.ExportedGlobal(name).(api.MutableGlobal))
	}
	return in, nil
}

func (in *Instance) open(ctx context.Context, limits Limits) error {
	in.limits, in.logged, in.stack = limits, 0, 0
	if in.visibleSize() > limits.Memory {
		return OverLimit("memory", Size(limits.Memory))
	}
	m, size := in.image.module, in.heldSize()
	if !m.engine.budget.admit(ctx, &m.account, size, limits.IsUrgent) {
		return m.engine.budget.exhausted()
	}
	in.charged = size
	return nil
}

// Run calls stagehost_run. The error is a [Fault], a [ReportedError], a [HostPanic], or the context's.
func (in *Instance) Run(ctx context.Context, input []byte, host Host) ([]byte, error) {
	return in.call(ctx, runExport, input, host)
}

// Broken reports whether a call was cut short, after which the instance can only be closed.
func (in *Instance) Broken() bool { return in.fault != nil }

func (in *Instance) call(ctx context.Context, export string, input []byte, host Host) ([]byte, error) {
	if in.fault != nil {
		return nil, in.fault
	}
	in.host, in.done, in.deadline = host, ctx.Done(), time.Now().Add(in.limits.Timeout)
	in.output, in.errorText = block{}, ""
	defer func() {
		in.flushStreams()
		in.blocks.reset()
		in.host, in.done = nil, nil
	}()
	in.fault = in.reserve(in.blocks.growthFor(uint64(len(input))))
	if in.fault != nil {
		return nil, in.fault
	}
	in.input = in.blocks.store(input)

	code, err := in.callExport(context.WithValue(ctx, instanceKey{}, in), export)
	var exit *sys.ExitError
	switch {
	case errors.Is(in.fault, errInterrupted):
		in.fault = context.Cause(ctx)
	case in.fault != nil:
	case errors.As(err, &exit) || err == nil && in.guest.IsClosed():
		in.fault = in.crashed(fmt.Sprint("exited with code ", code))
	case err != nil:
		in.fault = in.trapped(err)
	case in.errorText != "":
		return nil, &ReportedError{in.errorText}
	case code != 0:
		return nil, &ReportedError{fmt.Sprint("returned code ", int32(code), " with no error message")}
	default:
		return bytes.Clone(in.blocks.span(in.output.offset, in.output.length)), nil
	}
	return nil, in.fault
}

// callExport goes past go-sdk for a phase, since that makes several stacks for each call.
func (in *Instance) callExport(ctx context.Context, export string) (code uint32, err error) {
	if export != runExport {
		code, _, err = in.plugin.CallWithContext(ctx, export, nil)
		return code, err
	}
	if in.run == nil {
		in.run = in.guest.ExportedFunction(export)
	}
	results, err := in.run.Call(context.WithValue(ctx, extism.PluginCtxKey("plugin"), in.plugin)) // its host functions look for that
	if exit, hasExited := errors.AsType[*sys.ExitError](err); hasExited {
		return exit.ExitCode(), err
	}
	if len(results) > 0 {
		code = api.DecodeU32(results[0])
	}
	return code, err
}

// abort ends the running call from inside a host function. wazero recovers the panic.
func (in *Instance) abort(fault error) {
	in.fault = fault
	panic(fault)
}

// Close ends the pass. The instance must not be used again.
func (in *Instance) Close() {
	m, s := in.image.module, in.image.snapshot
	in.releaseBudget()
	if in.isKept {
		m.keep(in)
		return
	}
	reusable := s != nil && in.fault == nil && !in.spoiled && in.heldSize() <= int64(s.pages)*pageSize+maxKeptGrowth
	if reusable && in.rewind() == nil && m.engine.idleInstances.Take(in.heldSize()) {
		m.giveBack(in)
		return
	}
	in.destroy()
	m.giveBack(nil)
}

func (in *Instance) rewind() error {
	s := in.image.snapshot
	for i, global := range in.globals {
		global.Set(s.globals[i])
	}
	in.senses, in.startUp = senses{}, s.startUp
	in.pages, in.vars, in.varBytes = s.pages, maps.Clone(s.vars), 0
	for name, value := range in.vars {
		in.varBytes += varSize(name, value)
	}
	return in.memory.restore(s.memory)
}

func (in *Instance) destroy() {
	if in.plugin != nil {
		_ = in.plugin.Close(context.Background())
	}
	for _, memory := range []linearMemory{in.kernel, in.memory} {
		if memory != nil {
			memory.release()
		}
	}
}
