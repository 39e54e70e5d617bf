package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

var defaultLimits = get(plugin.ResolveLimits(v1alpha1.Limits{})).Sandbox

type noHost struct{}

func (noHost) Log(sandbox.LogLevel, string) {}

func (noHost) Call(context.Context, string, []byte) ([]byte, error) {
	return nil, errors.New("unexpected host call")
}

// alternate takes turns, so that a slow spell of the machine hits every side.
func alternate(rounds int, sides ...func() time.Duration) []runs {
	results := make([]runs, len(sides))
	for range rounds {
		for i, side := range sides {
			results[i] = append(results[i], side())
		}
	}
	return results
}

// repeated returns the mean time of work over half a second.
func repeated(work func()) func() time.Duration {
	return func() time.Duration {
		work()
		began, n := time.Now(), 0
		for ; time.Since(began) < 500*time.Millisecond; n++ {
			work()
		}
		return time.Since(began) / time.Duration(n)
	}
}

// sandboxed returns a function that runs the stock guest with fresh memory, and one to call when done.
func (b *bench) sandboxed(mode sandbox.ResetMode) (run func(input []byte), done func()) {
	engine := app.NewEngine(sandbox.Options{Reset: mode})
	module := get(engine.Load(b.ctx, b.stock, defaultLimits))
	return func(input []byte) {
		instance := get(module.Instance(b.ctx, defaultLimits))
		get(instance.Run(b.ctx, input, noHost{}))
		instance.Close()
	}, engine.Close
}

// plain is the stock guest in go-sdk, with no deadline check.
func (b *bench) plain() *extism.CompiledPlugin {
	return get(extism.NewCompiledPlugin(b.ctx, extism.Manifest{Wasm: []extism.Wasm{extism.WasmData{Data: b.stock}}}, extism.PluginConfig{EnableWasi: true}, nil))
}

func (b *bench) plainInstance(compiled *extism.CompiledPlugin) *extism.Plugin {
	return get(compiled.Instance(b.ctx, extism.PluginInstanceConfig{ModuleConfig: wazero.NewModuleConfig().WithSysWalltime().WithSysNanotime()}))
}

func (b *bench) callPlain(plugin *extism.Plugin, input []byte) {
	_, _, err := plugin.CallWithContext(b.ctx, abi.ExportRun, input)
	must(err)
}

func (b *bench) reset() {
	input := []byte(`{"work":"","name":"an-object","replicas":3}`)
	dirty, closeDirty := b.sandboxed(sandbox.ResetDirtyPages)
	defer closeDirty()
	copied, closeCopied := b.sandboxed(sandbox.ResetByCopy)
	defer closeCopied()
	compiled := b.plain()
	defer func() { _ = compiled.Close(b.ctx) }()

	results := alternate(5, repeated(func() { dirty(input) }), repeated(func() { copied(input) }), repeated(func() {
		plugin := b.plainInstance(compiled)
		b.callPlain(plugin, input)
		must(plugin.Close(b.ctx))
	}))
	line("fresh memory, typed decode and encode", "%s", results[0])
	line("the same with the portable reset", "%s", results[1])
	line("the same with a new Extism instance", "%s", results[2])
	ratio := results[2].over(results[0])
	target("at least 30x faster", ratio >= 30, "%.0fx", ratio)
}

func (b *bench) compute() {
	engine := sandbox.NewEngine(sandbox.Options{})
	defer engine.Close()
	// Both sides keep one instance, so that the deadline check is all that differs.
	checked := get(get(engine.Load(b.ctx, b.stock, defaultLimits)).Instance(b.ctx, defaultLimits))
	defer checked.Close()
	compiled := b.plain()
	defer func() { _ = compiled.Close(b.ctx) }()
	unchecked := b.plainInstance(compiled)

	var worst float64
	for _, work := range []string{"json", "sort", "sha256", "regexp"} {
		input := fmt.Appendf(nil, `{"work":%q}`, work)
		results := alternate(9, repeated(func() { get(checked.Run(b.ctx, input, noHost{})) }), repeated(func() { b.callPlain(unchecked, input) }))
		line(work+", with the check and without", "%s, %s: %.2fx", results[0], results[1], results[0].over(results[1]))
		worst = max(worst, results[0].over(results[1]))
	}
	target("at most 1.3x", worst <= 1.3, "%.2fx at worst", worst)
}
