package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/testenv/wasm"
)

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func TestCompilingHasACapOnMemory(t *testing.T) {
	for name, dir := range map[string]string{"with a cache": t.TempDir(), "with none": ""} {
		e := newEngine(t, Options{CacheDir: dir, CompileMemory: 64 << 20})
		before := allocated()
		_, err := e.Load(t.Context(), wasm.CostlyToCompile(10_000).Bytes(), testLimits)
		if err == nil || !strings.Contains(err.Error(), "more than 64Mi of memory") {
			t.Errorf("%s: %v", name, err)
		}
		if spent := allocated() - before; spent > 16<<20 {
			t.Errorf("%s: the host itself allocated %d MiB", name, spent>>20)
		}
		if output := mustPass(t, load(t, e, numbered(1)), ""); string(output) != "1" {
			t.Errorf("%s: the next module gives %q", name, output)
		}
	}
}

func TestCompilingStopsWhenItIsNoLongerWanted(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			if begun, _ := filepath.Glob(filepath.Join(dir, "compiled/v1/part-*/wazero-*")); len(begun) > 0 {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}()
	// Unless it is stopped, this ends at the cap.
	_, err := newEngine(t, Options{CacheDir: dir, CompileMemory: 2 << 30}).Load(ctx, wasm.CostlyToCompile(20_000).Bytes(), testLimits)
	if left := cacheEntries(t, dir); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("%v, and the cache has %v", err, left)
	}
}

func TestCompilingWithNowhereToWrite(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	e := newEngine(t, Options{CompileMemory: 64 << 20})
	if output := mustPass(t, load(t, e, numbered(1)), ""); string(output) != "1" {
		t.Errorf("output %q", output)
	}
	if _, err := e.Load(t.Context(), wasm.CostlyToCompile(10_000).Bytes(), testLimits); err == nil || !strings.Contains(err.Error(), "--compile-memory") {
		t.Error(err)
	}
}

// Were its key another, the host would compile each module again itself, with no cap.
func TestTheHostFindsWhatItsCompilerWrote(t *testing.T) {
	dir := t.TempDir()
	facts, err := newEngine(t, Options{}).vet(numbered(1), testLimits)
	if err == nil {
		err = runCompiler(t.Context(), facts.Wasm, dir, 64<<20)
	}
	if err != nil {
		t.Fatal(err)
	}
	count := func() (files int) {
		_ = eachFile(dir, func(string, os.FileInfo) error { files++; return nil })
		return files
	}
	written := count()
	code, err := compile(t.Context(), facts.Wasm, facts.Imports, dir)
	if err != nil {
		t.Fatal(err)
	}
	code.close()
	if written == 0 || count() != written {
		t.Errorf("the compiler wrote %d files, and the host %d more", written, count()-written)
	}
}

func TestSnapshotsAndIdleInstancesCountAgainstTheCacheBudget(t *testing.T) {
	caches := budget.New(16 << 20)
	e := newEngine(t, Options{Caches: caches})
	small, large := load(t, e, numbered(1)), load(t, e, wasm.Module{Pages: 512, Output: "large"}.Bytes())
	snapshots := caches.Used()
	mustPass(t, small, "")
	if output := mustPass(t, large, ""); string(output) != "large" || large.image.snapshot != nil {
		t.Errorf("the large module gives %q, and has snapshot %v", output, large.image.snapshot)
	}
	if snapshots == 0 || caches.Used() <= snapshots || caches.Used() > 4<<20 {
		t.Errorf("snapshots take %d bytes, and with idle instances %d", snapshots, caches.Used())
	}
	e.Close()
	if caches.Used() != 0 {
		t.Errorf("%d bytes are still held", caches.Used())
	}
}

func TestStacksAndRequestsCountAgainstTheMemoryBudget(t *testing.T) {
	for name, module := range map[string]wasm.Module{
		"stack":   {Run: wasm.Call(wasm.FirstFunction), Functions: []wasm.Code{wasm.Call(wasm.FirstFunction)}},
		"request": {Run: wasm.Seq(wasm.I64(1<<20), wasm.Call(wasm.Alloc), wasm.Call(wasm.Requeue), wasm.Drop)},
	} {
		e := newEngine(t, Options{MemoryBudget: 8 << 20})
		_, err := pass(t.Context(), load(t, e, module.Bytes()), testLimits, "")
		if _, held := e.Usage(); err == nil || !strings.Contains(err.Error(), "--memory-budget") || held != 0 {
			t.Errorf("%s: %v, and %d bytes are still held", name, err, held)
		}
	}
}
