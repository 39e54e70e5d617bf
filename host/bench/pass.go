package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/project"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

// pass runs the host in this process, which is the only way to give it a new instance for each pass.
func (b *bench) pass() {
	const count = 300
	w := b.newWorld(false)
	defer w.close()
	host := w.startBundleHost()
	w.fill("o", count)
	must(host.Stop())

	var sweeps int
	side := func(module []byte, mode sandbox.ResetMode) func() time.Duration {
		return func() time.Duration {
			w.drop("bundle00.wasm", module)
			ctx, cancel := context.WithCancel(b.ctx)
			var running sync.WaitGroup
			defer running.Wait()
			defer cancel()
			c := app.New(app.Options{
				Config: w.cluster.Config, Directory: get(source.NewDirectory(w.plugins, logr.Discard())), Workers: 1,
				Sandbox: sandbox.Options{CacheDir: w.dir + "/cache", Reset: mode},
			})
			running.Go(func() { _ = c.Load(ctx) })
			running.Go(func() { _ = c.Run(ctx) })
			before := w.passTime(count)
			// A change of config gives every object a pass, with warm caches and nothing to do.
			sweeps++
			w.drop("bundle00.yaml", fmt.Appendf(nil, `{"apiVersion":"stagehost.dev/v1alpha1","kind":"Plugin","spec":{"config":{"n":%d}}}`, sweeps))
			return (w.passTime(2*count) - before) / count
		}
	}
	sides := []func() time.Duration{side(b.bundle, sandbox.ResetDirtyPages), side(b.bundle, sandbox.ResetByNewInstance)}
	others := b.otherBundles()
	for _, other := range others {
		sides = append(sides, side(other.module, sandbox.ResetDirtyPages))
	}
	results := alternate(5, sides...)
	line("a pass that changes nothing", "%s", results[0])
	line("the same with a new instance", "%s", results[1])
	ratio := results[1].over(results[0])
	target("at least 5x faster", ratio >= 5, "%.1fx", ratio)
	for i, other := range others {
		times, size := results[2+i], len(other.module)/1000
		line(fmt.Sprint("the first in ", other.language), "%s", times)
		target(fmt.Sprintf("at most %.1fx", other.maxRatio), times.over(results[0]) <= other.maxRatio, "%.2fx", times.over(results[0]))
		target(fmt.Sprint("under ", other.maxKB, " KB"), size < other.maxKB, "%d KB", size)
	}
}

// otherBundle is the bundle plugin in another language than Go, with its targets.
type otherBundle struct {
	language project.Language
	maxRatio float64
	maxKB    int
	module   []byte
}

func (b *bench) otherBundles() (built []otherBundle) {
	for _, other := range []otherBundle{{language: project.TypeScript, maxRatio: 1.5, maxKB: 1500}, {language: project.Rust, maxRatio: 0.6, maxKB: 400}} {
		if b.canBuild(other.language) {
			other.module = get(testenv.Guest{Package: "host/bench/guest/bundle-" + string(other.language)}.Build(b.ctx))
			built = append(built, other)
		}
	}
	return built
}

func (b *bench) canBuild(language project.Language) bool {
	err := testenv.CheckLanguage(b.ctx, language)
	if err != nil {
		line(fmt.Sprint("skipped for ", language), "%v", err)
	}
	return err == nil
}

// passTime waits for a number of passes, and returns the time that they took together.
func (w *world) passTime(passes uint64) (total time.Duration) {
	w.until(func() error {
		for _, family := range get(metrics.Registry.Gather()) {
			for _, metric := range family.GetMetric() {
				if family.GetName() != "controller_runtime_reconcile_time_seconds" || metric.GetLabel()[0].GetValue() != "bundle00s."+group {
					continue
				}
				if count := metric.GetHistogram().GetSampleCount(); count > passes {
					must(fmt.Errorf("%d passes ran, not %d", count, passes))
				} else if count == passes {
					total = time.Duration(metric.GetHistogram().GetSampleSum() * float64(time.Second))
					return nil
				}
			}
		}
		return errors.New("the passes did not finish")
	})
	return total
}

func (b *bench) reload() {
	w := b.newWorld(false)
	defer w.close()
	w.startBundleHost()
	w.fill("o", 1)
	swap := func(build int) time.Duration {
		wait, wasm := w.awaitBuild(w.bundles, 1, build), b.variant(0, build)
		began := time.Now()
		w.drop("bundle00.wasm", wasm)
		wait()
		return time.Since(began)
	}
	// Builds from 64 are used by no other benchmark, so they are not in the cache.
	const rounds, first = 5, 64
	var compile, cold, warm runs
	for build := first; build < first+rounds; build++ {
		engine := app.NewEngine(sandbox.Options{})
		began := time.Now()
		get(engine.Load(b.ctx, b.variant(0, build), defaultLimits))
		compile = append(compile, time.Since(began))
		engine.Close()
		cold = append(cold, swap(build))
	}
	for build := first; build < first+rounds; build++ {
		warm = append(warm, swap(build))
	}
	line(fmt.Sprintf("compiling the %.1f MB module", float64(len(b.bundle))/1e6), "%s", compile)
	line("file written to new code serving", "%s", cold)
	line("the same, compiled before", "%s", warm)
	extra := (cold.median() - compile.median()).Round(time.Millisecond)
	target("at most the compile time plus 300 ms", extra <= 300*time.Millisecond, "plus %s", extra)
	target("under 500 ms if compiled before", warm.median() < 500*time.Millisecond, "%s", warm.median().Round(time.Millisecond))
}
