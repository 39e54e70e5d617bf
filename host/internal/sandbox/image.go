package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/sandbox/instrument"
)

const compileTimeout = 5 * time.Minute

// image is a module in memory: its machine code, and its state after start-up.
type image struct {
	module   *Module
	facts    *instrument.Module
	cacheKey string
	cached   bool
	plugin   *extism.CompiledPlugin
	// code belongs to this image alone, because go-sdk leaves its modules in a shared cache for good.
	code        wazero.CompilationCache
	description []byte
	startMemory int64
	snapshot    *snapshot // nil if each instance starts up by itself
}

type snapshot struct {
	memory  memorySnapshot
	pages   uint32
	globals []uint64
	vars    map[string][]byte
	startUp Readings
}

func (m *Module) load(ctx context.Context, wasm []byte) (*image, error) {
	facts, err := m.engine.vet(wasm, m.startLimits)
	if err != nil {
		return nil, err
	}
	image := &image{module: m, facts: facts, cacheKey: strings.TrimPrefix(Digest(facts.Wasm), "sha256:")}
	if err := image.compileOrRead(ctx); err != nil {
		return nil, err
	}
	facts.Wasm = nil
	if err := image.takeSnapshot(ctx); err != nil {
		image.close()
		// Its code is kept like a retired module's, so that failed loads do not pile up on disk.
		m.engine.cache.use(image.cacheKey)
		m.engine.cache.release(image.cacheKey)
		return nil, err
	}
	return image, nil
}

func (i *image) compileOrRead(ctx context.Context) error {
	e := i.module.engine
	compileIn := func(dir string) error { return i.compile(ctx, dir) }
	read := func() error {
		i.cached = e.cache.read(i.cacheKey, compileIn)
		return nil
	}
	if err := withSlot(ctx, e.reading, read); err != nil || i.cached {
		return err
	}
	return withSlot(ctx, e.compiling, func() (err error) {
		// A module with the same code may have been ahead in the queue.
		i.cached = e.cache.read(i.cacheKey, compileIn)
		if !i.cached {
			i.cached, err = e.cache.write(i.cacheKey, compileIn)
		}
		return err
	})
}

func withSlot(ctx context.Context, slots chan struct{}, work func() error) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// compile keeps machine code in dir, or in memory only if dir is empty.
func (i *image) compile(ctx context.Context, dir string) (err error) {
	code := wazero.NewCompilationCache()
	if dir != "" {
		code, err = wazero.NewCompilationCacheWithDir(dir)
		if err != nil {
			return err
		}
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the compiler failed: %v", r)
		}
		if err != nil {
			_ = code.Close(ctx)
		}
	}()

	ctx, cancel := context.WithTimeout(ctx, compileTimeout)
	defer cancel()
	// wazero looks at the context only when it has two workers or more.
	ctx = experimental.WithCompilationWorkers(ctx, max(2, runtime.GOMAXPROCS(0)/2))
	ctx = experimental.WithFunctionListenerFactory(ctx, experimental.FunctionListenerFactoryFunc(listenerFor))
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2).WithDebugInfoEnabled(false).WithCompilationCache(code)
	i.plugin, err = extism.NewCompiledPlugin(ctx,
		extism.Manifest{Wasm: []extism.Wasm{extism.WasmData{Data: i.facts.Wasm}}},
		extism.PluginConfig{RuntimeConfig: config, EnableWasi: true},
		hostFunctions(i.facts.Imports))
	if err != nil {
		return fmt.Errorf("it does not compile: %w", err)
	}
	i.code = code
	return nil
}

// listenerFor is how the host gets at what go-sdk keeps to itself: the guest's instance, and its WASI calls.
func listenerFor(def api.FunctionDefinition) experimental.FunctionListener {
	switch {
	case def.GoFunction() == nil && slices.Contains(def.ExportNames(), instrument.Attach):
		return experimental.FunctionListenerFunc(attach)
	case def.GoFunction() != nil:
		return wasiListener(def)
	}
	return nil
}

func (i *image) takeSnapshot(ctx context.Context) error {
	instance, description, err := i.started(ctx, i.module.startLimits)
	if err != nil {
		return err
	}
	defer instance.destroy()
	i.description, i.startMemory = description, instance.visibleSize()
	if !i.facts.Rewindable || i.module.engine.options.Reset == ResetByNewInstance {
		return nil
	}
	s := &snapshot{pages: instance.pages, vars: maps.Clone(instance.vars), startUp: instance.startUp}
	for _, global := range instance.globals {
		s.globals = append(s.globals, global.Get())
	}
	s.memory, err = instance.memory.snapshot()
	if err != nil {
		return fmt.Errorf("taking a snapshot of its memory: %w", err)
	}
	i.snapshot, i.facts.Data = s, nil
	return nil
}

// started returns an instance that has run the module's start-up and stagehost_describe, and the description.
func (i *image) started(ctx context.Context, limits Limits) (_ *Instance, description []byte, err error) {
	instance, err := i.instantiate(ctx, limits)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		instance.releaseBudget()
		if err != nil {
			instance.destroy()
		}
	}()
	if err := instance.open(ctx, limits); err != nil {
		return nil, nil, err
	}
	for _, segment := range i.facts.Data {
		instance.guest.Memory().Write(segment.Offset, segment.Data)
	}
	instance.Play(i.module.engine.options.StartUp)
	host := startupHost{i.module.engine.options.Log.WithValues("digest", i.module.digest)}
	if _, err := instance.call(ctx, instrument.Start, nil, host); err != nil {
		return nil, nil, fmt.Errorf("its start-up %w", err)
	}
	if i.description != nil && i.module.engine.options.Reset == ResetByNewInstance {
		return instance, nil, nil // as a host with no snapshots would
	}
	instance.limits.Output = max(limits.Output, limits.ModuleSize) // a description carries whole CRDs
	description, err = instance.call(ctx, instrument.GuestPrefix+abi.ExportDescribe, nil, host)
	if err != nil {
		if reported := (*ReportedError)(nil); errors.As(err, &reported) {
			return nil, nil, fmt.Errorf("%s failed: %w", abi.ExportDescribe, err)
		}
		return nil, nil, fmt.Errorf("%s %w", abi.ExportDescribe, err)
	}
	instance.startUp = instance.TakeReadings()
	return instance, description, nil
}

// restored returns a new instance in the state after start-up.
func (i *image) restored(ctx context.Context, limits Limits) (*Instance, error) {
	if i.snapshot == nil {
		instance, _, err := i.started(ctx, limits)
		return instance, err
	}
	instance, err := i.instantiate(ctx, limits)
	if err != nil {
		return nil, err
	}
	if _, grown := instance.guest.Memory().Grow(i.snapshot.pages - instance.pages); !grown {
		err = errors.New("the system has no memory for an instance")
	} else {
		err = instance.rewind()
	}
	if err != nil {
		instance.destroy()
		return nil, err
	}
	return instance, nil
}

func (i *image) close() {
	_ = i.plugin.Close(context.Background())
	_ = i.code.Close(context.Background())
	if i.snapshot != nil {
		i.snapshot.memory.close()
	}
}
