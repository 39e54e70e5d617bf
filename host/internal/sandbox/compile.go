package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/stagehost/stagehost/host/internal/sandbox/instrument"
)

// machineCode is a compiled module.
type machineCode struct {
	plugin *extism.CompiledPlugin
	// cache belongs to this module alone, because go-sdk leaves its modules in a shared one for good.
	cache wazero.CompilationCache
}

func (c *machineCode) close() {
	_ = c.plugin.Close(context.Background())
	_ = c.cache.Close(context.Background())
}

func (i *image) compileOrRead(ctx context.Context) error {
	e := i.module.engine
	readFrom := func(dir string) (err error) {
		i.code, err = compile(ctx, i.facts.Wasm, i.facts.Imports, dir)
		return err
	}
	read := func() error {
		i.cached = e.cache.read(i.cacheKey, readFrom)
		return nil
	}
	compileInto := func(dir string) error {
		if err := runCompiler(ctx, i.facts.Wasm, dir, e.options.CompileMemory); err != nil {
			return err
		}
		return readFrom(dir)
	}

	if err := withSlot(ctx, e.reading, read); err != nil || i.cached {
		return err
	}
	write := func() (err error) {
		// A module with the same code may have been ahead in the queue.
		i.cached = e.cache.read(i.cacheKey, readFrom)
		if !i.cached {
			i.cached, err = e.cache.write(i.cacheKey, compileInto)
		}
		return err
	}
	err := withSlot(ctx, e.compiling, write)
	for _, delay := range killedDelays {
		if !errors.Is(err, errKilled) {
			break
		}
		e.options.Log.Info("A module will be compiled again", "digest", i.module.digest, "cause", err.Error(), "delay", delay)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
		err = withSlot(ctx, e.compiling, write)
	}
	return err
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

// compile takes the machine code from dir if it is there, and otherwise puts it there, unless dir is empty.
func compile(ctx context.Context, wasm []byte, imports []instrument.Import, dir string) (_ *machineCode, err error) {
	cache := wazero.NewCompilationCache()
	if dir != "" {
		cache, err = wazero.NewCompilationCacheWithDir(dir)
		if err != nil {
			return nil, err
		}
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the compiler failed: %v", r)
		}
		if err != nil {
			_ = cache.Close(ctx)
		}
	}()

	// wazero looks at the context only when it has two workers or more.
	ctx = experimental.WithCompilationWorkers(ctx, min(max(2, runtime.GOMAXPROCS(0)/2), maxCompileWorkers))
	ctx = experimental.WithFunctionListenerFactory(ctx, experimental.FunctionListenerFactoryFunc(listenerFor))
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2).WithDebugInfoEnabled(false).WithCompilationCache(cache)
	plugin, err := extism.NewCompiledPlugin(ctx,
		extism.Manifest{Wasm: []extism.Wasm{extism.WasmData{Data: wasm}}},
		extism.PluginConfig{RuntimeConfig: config, EnableWasi: true},
		hostFunctions(imports))
	if err != nil {
		return nil, fmt.Errorf("it does not compile: %w", err)
	}
	return &machineCode{plugin: plugin, cache: cache}, nil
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
