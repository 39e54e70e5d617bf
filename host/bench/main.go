// Command bench measures Stagehost against the targets in docs/performance.md. Name benchmarks to run only those.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

type benchmark struct {
	name string
	run  func(*bench)
}

var benchmarks = []benchmark{
	{"reset", (*bench).reset}, {"compute", (*bench).compute}, {"pass", (*bench).pass}, {"reload", (*bench).reload},
	{"throughput", (*bench).throughput}, {"scale", (*bench).scale}, {"idle", (*bench).idle}, {"capi", (*bench).capi},
	{"dev", (*bench).dev}, {"fleet", (*bench).fleet}, {"graphs", (*bench).graphs}, {"failover", (*bench).failover},
	{"webhooks", (*bench).webhooks}, {"postgres", (*bench).postgres},
	{"wide", (*bench).wide}, {"family", (*bench).family}, {"one-read", (*bench).oneRead}, {"imported", (*bench).imported},
}

// bench is what the benchmarks share.
type bench struct {
	ctx           context.Context
	dir           string
	host, native  string
	bundle, stock []byte
}

// failure ends the run. A benchmark has no use for an error but to stop.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(names []string) (err error) {
	defer func() {
		if r := recover(); r != nil {
			f, isFailure := r.(failure)
			if !isFailure {
				panic(r)
			}
			err = f.error
		}
	}()
	for _, name := range names {
		if !slices.ContainsFunc(benchmarks, func(b benchmark) bool { return b.name == name }) {
			return fmt.Errorf("there is no benchmark %q; see docs/performance.md", name)
		}
	}
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := &bench{ctx: ctx, dir: get(os.MkdirTemp("", "stagehost-bench-"))}
	defer func() { _ = os.RemoveAll(b.dir) }()
	b.host, b.native = filepath.Join(b.dir, "stagehost"), filepath.Join(b.dir, "native")
	must(testenv.BuildProgram(ctx, "host/cmd/stagehost", b.host))
	must(testenv.BuildProgram(ctx, "host/bench/native", b.native))
	b.bundle = get(testenv.Guest{Package: "host/bench/guest/bundle"}.Build(ctx))
	b.stock = get(testenv.Guest{Package: "host/bench/guest/stock"}.Build(ctx))

	fmt.Printf("%s %s/%s, %d cores. Figures are medians, with the range of the runs.\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, each := range benchmarks {
		if len(names) == 0 || slices.Contains(names, each.name) {
			fmt.Printf("\n%s\n", strings.ToUpper(each.name))
			each.run(b)
		}
	}
	return nil
}

// runs are the times of one side of a comparison.
type runs []time.Duration

func (r runs) median() time.Duration { return slices.Sorted(slices.Values(r))[len(r)/2] }

func (r runs) over(other runs) float64 { return float64(r.median()) / float64(other.median()) }

func (r runs) String() string {
	round := func(d time.Duration) time.Duration {
		unit := time.Duration(1)
		for d/unit >= 1000 {
			unit *= 10
		}
		return d.Round(unit)
	}
	return fmt.Sprintf("%s (%s to %s)", round(r.median()), round(slices.Min(r)), round(slices.Max(r)))
}

func line(what string, format string, args ...any) {
	fmt.Printf("  %-46s %s\n", what, fmt.Sprintf(format, args...))
}

func target(what string, met bool, format string, args ...any) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	line(what, "%s: %s", fmt.Sprintf(format, args...), verdict)
}
