package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
	"github.com/stagehost/stagehost/host/internal/testenv/wasm"
)

var (
	testLimits = Limits{ModuleSize: 64 << 20, Memory: 96 << 20, Stack: 8 << 20, Output: 1 << 20, Logs: 64 << 10, Timeout: time.Minute}
	imports    = puppetImports()
	resetModes = map[string]ResetMode{"dirty pages": ResetDirtyPages, "copy": ResetByCopy, "new instance": ResetByNewInstance}
)

// puppetImports does without package hostcall, which would bring in all of Kubernetes.
func puppetImports() (names []string) {
	source, _ := os.ReadFile("../testenv/puppet/guest/imports.go")
	for line := range strings.Lines(string(source)) {
		if name, isImport := strings.CutPrefix(line, "//go:wasmimport extism:host/user "); isImport {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}

func newEngine(t testing.TB, options Options) *Engine {
	options.Imports = imports
	e := NewEngine(options)
	t.Cleanup(e.Close)
	return e
}

func load(t *testing.T, e *Engine, wasm []byte) *Module {
	t.Helper()
	m, err := e.Load(t.Context(), wasm, testLimits)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func pass(ctx context.Context, m *Module, limits Limits, input string) ([]byte, error) {
	in, err := m.Instance(ctx, limits)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return in.Run(ctx, []byte(input), startupHost{})
}

func mustPass(t *testing.T, m *Module, input string) []byte {
	t.Helper()
	output, err := pass(t.Context(), m, testLimits, input)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func TestAttacks(t *testing.T) {
	kinds := map[string]FaultKind{"PluginCrashed": Crashed, "PluginTimeout": TimedOut, "PluginLimitExceeded": LimitExceeded}
	e := newEngine(t, Options{})
	for _, attack := range wasm.Attacks() {
		limits := testLimits
		if kinds[attack.Reason] == TimedOut {
			limits.Timeout = 100 * time.Millisecond
		}
		_, err := pass(t.Context(), load(t, e, attack.Module.Bytes()), limits, "")
		if fault, ok := errors.AsType[*Fault](err); !ok || fault.Kind != kinds[attack.Reason] || !strings.Contains(fault.Message, attack.Message) {
			t.Errorf("%s: %v", attack.Name, err)
		}
	}
	if _, held := e.Usage(); held != 0 {
		t.Errorf("%d bytes of the budget are still held", held)
	}
}

// Without a way back to Go, the first collection would wait for these guests until their time limit.
func TestSpinningGuestsLetTheCollectorRunAndCanBeCancelled(t *testing.T) {
	m := load(t, newEngine(t, Options{}), wasm.Module{Run: wasm.Forever()}.Bytes())
	ctx, cancel := context.WithCancel(t.Context())
	var started, ended sync.WaitGroup
	for range 2 * runtime.GOMAXPROCS(0) {
		started.Add(1)
		ended.Go(func() {
			started.Done()
			if _, err := pass(ctx, m, testLimits, ""); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
	}
	started.Wait()
	for range 5 {
		runtime.GC()
	}
	cancel()
	ended.Wait()
}

func TestNothingSurvivesAPass(t *testing.T) {
	// Each traps if it finds the trace that it then leaves.
	taint := func(check, leave wasm.Code) wasm.Code { return wasm.Seq(check, wasm.If(wasm.Trap), leave) }
	word := func(at, want int32) wasm.Code {
		return taint(wasm.Seq(wasm.I32(at), wasm.Load, wasm.I32(want), wasm.Sub), wasm.Seq(wasm.I32(at), wasm.I32(-1), wasm.Store))
	}
	const grown = 100 << 16
	grow := wasm.Seq(wasm.I32(200), wasm.MemoryGrow, wasm.Drop)
	modules := map[string]wasm.Module{
		"zero page":      {Run: word(5<<16, 0)},
		"start-up's own": {Start: wasm.Seq(wasm.I32(64), wasm.I32(7), wasm.Store), Run: word(64, 7)},
		"grown memory":   {Run: wasm.Seq(grow, word(grown, 0))},
		"many pages":     {Run: wasm.Seq(grow, word(grown, 0), wasm.I32(20<<16), wasm.I32(1), wasm.I32(100<<16), wasm.MemoryFill)},
		"memory size":    {Run: taint(wasm.Seq(wasm.MemorySize, wasm.I32(16), wasm.Sub), grow)},
		"global":         {Run: taint(wasm.GlobalGet, wasm.Seq(wasm.I32(1), wasm.GlobalSet))},
		"table":          {Run: taint(wasm.Seq(wasm.I32(0), wasm.TableGet, wasm.IsNull, wasm.IsZero), wasm.Seq(wasm.I32(0), wasm.Ref(), wasm.TableSet))},
		"descriptor":     {Run: taint(wasm.Seq(wasm.I32(1), wasm.Call(wasm.FDClose)), nil)},
		"block": {Run: wasm.Seq(wasm.I64(8), wasm.Call(wasm.Alloc), wasm.LocalSet,
			taint(wasm.Seq(wasm.LocalGet, wasm.Call(wasm.LoadU64), wasm.Code{0x50}, wasm.IsZero), wasm.Seq(wasm.LocalGet, wasm.I64(1), wasm.Call(wasm.StoreU64))))},
	}
	for modeName, mode := range resetModes {
		e := newEngine(t, Options{Reset: mode})
		for name, module := range modules {
			m := load(t, e, module.Bytes())
			for i := range 4 {
				if _, err := pass(t.Context(), m, testLimits, ""); err != nil {
					t.Errorf("%s, by %s: pass %d: %v", name, modeName, i, err)
				}
			}
		}
	}
}

// buildPuppet does without package testenv, whose Kubernetes packages would take minutes to build for fuzzing.
func buildPuppet(t *testing.T) ([]byte, error) {
	if testing.Short() {
		t.Skip("it builds a module")
	}
	file := filepath.Join(t.TempDir(), "guest.wasm")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildmode=c-shared", "-o", file, "../testenv/puppet/guest")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return os.ReadFile(file)
}

func TestGoGuestStartsAfreshAndDoesNotGrow(t *testing.T) {
	guest, err := buildPuppet(t)
	if err == nil {
		guest, err = puppet.Dress(guest, puppet.Persona{Description: []byte("{}"), Script: puppet.Script{
			"small": {{Do: puppet.Remember}}, "large": {{Do: puppet.Churn}, {Do: puppet.Remember}},
		}})
	}
	if err != nil {
		t.Fatal(err)
	}
	cache := t.TempDir()
	for mode, passes := range map[ResetMode]int{ResetDirtyPages: 10_000, ResetByCopy: 50} {
		m := load(t, newEngine(t, Options{Reset: mode, CacheDir: cache}), guest)
		randoms := map[string]bool{}
		var first *Instance
		var size int64
		for i := range passes {
			input := `{"phase":"small"}`
			if i%25 == 0 {
				input = `{"phase":"large"}`
			}
			saved := gjson.GetBytes(mustPass(t, m, input), "status.saved")
			if saved.Get("phases").Int() != 1 || saved.Get("var").Str != "" {
				t.Fatalf("pass %d saw %s", i, saved)
			}
			if randoms[saved.Get("random").Str] = true; i == 0 {
				first, size = m.idle[0], m.idle[0].heldSize()
			}
		}
		if len(randoms) != passes || len(m.idle) != 1 || m.idle[0] != first || first.heldSize() > size+1<<20 {
			t.Errorf("%d passes had %d random numbers, and memory went from %d to %d", passes, len(randoms), size, m.idle[0].heldSize())
		}
	}
}

func numbered(n int) []byte {
	return wasm.Module{Output: fmt.Sprint(n), Run: wasm.Seq(wasm.I32(int32(n)), wasm.Drop)}.Bytes()
}

func cacheEntries(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := filepath.Glob(filepath.Join(dir, "compiled", "v1", "*"))
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func TestCacheHealsDamage(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"emptied":   func([]byte) []byte { return nil },
		"cut short": func(data []byte) []byte { return data[:len(data)/2] },
		"flipped":   func(data []byte) []byte { data[24] ^= 0x7f; return data }, // among the offsets, which wazero does not check
	} {
		dir := t.TempDir()
		load(t, newEngine(t, Options{CacheDir: dir}), numbered(1))
		entry := cacheEntries(t, dir)[0]
		err := eachFile(entry, func(path string, _ fs.FileInfo) error {
			data, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, damage(data), 0o600))
		})
		if output := mustPass(t, load(t, newEngine(t, Options{CacheDir: dir}), numbered(1)), ""); err != nil || string(output) != "1" {
			t.Errorf("%s: output %q, %v", name, output, err)
		}
		stored, _ := os.ReadFile(filepath.Join(entry, checksumFile))
		if sum, err := checksum(entry); err != nil || !bytes.Equal(sum, stored) {
			t.Errorf("%s: the entry was not written again: %v", name, err)
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	small, roomy := t.TempDir(), t.TempDir()
	bySize, byCount := newEngine(t, Options{CacheDir: small, CacheSize: 1}), newEngine(t, Options{CacheDir: roomy})
	for n := range 2 * keptRetired {
		load(t, bySize, numbered(n))
		load(t, byCount, numbered(n)).Retire()
	}
	if a, b := len(cacheEntries(t, small)), len(cacheEntries(t, roomy)); a != 1 || b != keptRetired {
		t.Errorf("%d and %d entries", a, b)
	}
}

func TestUnusableCacheDirectory(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if output := mustPass(t, load(t, newEngine(t, Options{CacheDir: file}), numbered(1)), ""); string(output) != "1" {
		t.Errorf("output %q", output)
	}
}

func TestIdleModulesUnloadAndComeBack(t *testing.T) {
	dir := t.TempDir()
	e := newEngine(t, Options{CacheDir: dir, IdleAfter: time.Millisecond})
	var modules []*Module
	for n := range residentModules + 3 {
		modules = append(modules, load(t, e, numbered(n)))
	}
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		if loaded, _ := e.Usage(); loaded == residentModules {
			break
		} else if time.Since(start) > time.Minute {
			t.Fatalf("%d modules are loaded", loaded)
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	var passes sync.WaitGroup
	for n, m := range modules {
		for range 4 {
			passes.Go(func() {
				for range 20 {
					if output, err := pass(t.Context(), m, testLimits, ""); string(output) != fmt.Sprint(n) {
						t.Errorf("module %d: %q, %v", n, output, err)
					}
				}
			})
		}
	}
	passes.Wait()
}

func TestGreedyModulesLeaveRoom(t *testing.T) {
	b := &runningMemory{total: 1000}
	for range 3 {
		for greedy := (&account{}); b.take(greedy, 10); {
			continue
		}
	}
	if modest := (&account{}); b.used > b.total || !b.admit(t.Context(), modest, 50, false) {
		t.Errorf("%d of %d is used", b.used, b.total)
	}
}

func FuzzLoad(f *testing.F) {
	for _, attack := range wasm.Attacks() {
		if module := attack.Module.Bytes(); len(module) < 2000 {
			f.Add(module)
		}
	}
	e := newEngine(f, Options{})
	limits := testLimits
	limits.Timeout, limits.Memory = 10*time.Millisecond, 8<<20
	f.Fuzz(func(t *testing.T, module []byte) {
		m, err := e.Load(t.Context(), module, limits)
		if err == nil {
			_, err = pass(t.Context(), m, limits, "{}")
			m.Retire()
			m.rest()
		}
		// wazero turns a panic of the host's into an error.
		if err != nil && strings.Contains(err.Error(), "runtime error") {
			t.Error(err)
		}
		if _, held := e.Usage(); held != 0 {
			t.Errorf("%d bytes of the budget are still held", held)
		}
	})
}
