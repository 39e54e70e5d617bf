package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/wasm"
)

// make test-race runs this with the race detector in the host.
func TestObjectsChangingThroughFiftySwaps(t *testing.T) {
	e := newEnv(t)
	version := func(n int) spec {
		return e.provider().version(fmt.Sprint("v", n), script{"make": {apply(data(e.configMap("$NAME"), "$TAG"))}})
	}
	e.serve(version(0))
	const objects, swaps = 6, 50
	var last [objects]int
	var done atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer done.Store(true)
	for i := range objects {
		r := e.scripted(fmt.Sprint("o", i), nil)
		e.settles(r)
	}
	writers.Go(func() {
		for n := 1; !done.Load(); n++ {
			r := e.thing(fmt.Sprint("o", n%objects))
			// Each change also renames a child, so that pruning runs all through.
			change := script{"more": {apply(data(e.configMap(fmt.Sprint("$NAME-", n/objects%3)), fmt.Sprint(n)))}}
			if err := e.tryPatch(r, obj{"spec": obj{"script": change}}); err != nil {
				t.Error(err)
				return
			}
			last[n%objects] = n
			if n%objects == 0 { // keeps pace with the host, so that the load does not starve its compiler
				_ = testenv.Until(t.Context(), time.Second, func() error {
					seen := r.empty()
					err := e.cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(seen), seen)
					observed, _, _ := unstructured.NestedInt64(seen.Object, "status", "observedGeneration")
					return errors.Join(err, unless(observed == seen.GetGeneration(), "not yet"))
				})
			}
		}
	})
	for n := 1; n <= swaps; n++ {
		e.serve(version(n))
	}
	done.Store(true)
	writers.Wait()

	for i, n := range last {
		r := e.thing(fmt.Sprint("o", i))
		e.settles(r, ready, "True")
		e.gets(e.configMap(r.name), "data.k", fmt.Sprint("v", swaps))
		e.has(e.configMap(fmt.Sprint(r.name, "-", n/objects%3)), "data.k", fmt.Sprint(n))
		for _, pass := range e.passes(r.name) {
			if tags := slices.Compact(regexp.MustCompile(`v\d+`).FindAllString(pass, -1)); len(tags) != 1 {
				t.Errorf("a pass ran %s", pass)
			}
		}
	}
	e.until(func() error { return unless(len(e.list(e.configMap(""))) == 2*objects, "children are left over") })
	if failure := regexp.MustCompile(`.*(level=ERROR|outcome=(retry|stop|wait)).*`).FindString(e.log()); failure != "" {
		t.Error(failure)
	}
}

func TestReloadsAndRemovalsLeakNothing(t *testing.T) {
	e := newEnv(t)
	e.cacheDir = t.TempDir()
	watches, metrics := e.watches(), e.metrics()
	// Each has code of its own, and 2 MiB of memory in its snapshot.
	module := func(name, kind string, n int) []byte {
		return e.tiny(name, kind, wasm.Module{
			Output: fmt.Sprintf(`{"status":{"n":%d}}`, n), Run: wasm.Seq(wasm.I32(int32(n)), wasm.Drop),
			Pages: 64, Start: wasm.Seq(wasm.I32(1<<20), wasm.I32(1), wasm.I32(2<<20), wasm.MemoryFill),
		})
	}
	e.settings("steady", obj{"rollout": obj{"probation": "0s"}})
	e.write("steady.wasm", module("steady", "Steady", 0))
	e.write("brief.wasm", module("brief", "Brief", 0))
	steady, brief := e.create(ref{e.group + "/v1", "Steady", e.ns, "s"}, nil), e.create(ref{e.group + "/v1", "Brief", e.ns, "b"}, nil)
	var n int
	churn := func(reloads, cycles int) {
		for range reloads {
			n++
			e.write("steady.wasm", module("steady", "Steady", n))
			e.gets(steady, "status.n", fmt.Sprint(n))
		}
		for range cycles {
			n++
			e.write("brief.wasm", module("brief", "Brief", n))
			e.gets(brief, "status.n", fmt.Sprint(n))
			e.gets(plugin("brief"), ready, "True")
			e.remove("brief.wasm")
			e.delete(plugin("brief"))
			e.gets(providerType("briefs."+e.group), ready, "False")
		}
		watches.become("/apis/" + e.group + "/v1/steadys")
	}
	usage := func() map[string]float64 {
		text := metrics()
		var files float64
		_ = filepath.WalkDir(e.cacheDir, func(string, fs.DirEntry, error) error { files++; return nil })
		return map[string]float64{
			"goroutines": gauge(text, "go_goroutines"), "heap": gauge(text, "go_memstats_heap_alloc_bytes"), "descriptors": gauge(text, "process_open_fds"),
			"resident": gauge(text, "process_resident_memory_bytes"), "series": float64(strings.Count(text, "\n")), "cache files": files,
		}
	}
	churn(10, 2) // fills what is bounded
	before := usage()
	churn(200, 100)
	slack := map[string]float64{"goroutines": 10, "heap": 8 << 20, "descriptors": 10, "resident": 48 << 20, "series": 10, "cache files": 10}
	if underRace() {
		slack["resident"] *= 10 // its shadow memory is never given back
	}
	e.until(func() error {
		for what, now := range usage() {
			if now > before[what]+slack[what] {
				return fmt.Errorf("%s went from %.0f to %.0f", what, before[what], now)
			}
		}
		return nil
	})
	t.Logf("before %v, after %v", before, usage())
	if strings.Contains(metrics(), "briefs.") {
		t.Error("a removed type still has metric series")
	}
}

func TestAHundredTypesAtOnce(t *testing.T) {
	e := newEnv(t)
	e.slow = true
	e.spent = true
	e.serve(e.provider())
	serving := e.scripted("serving", nil)
	e.settles(serving)
	const types = 100
	kind := func(i int) string { return fmt.Sprint("Kind", i) }
	for i := range types {
		name := strings.ToLower(kind(i))
		e.write(name+".wasm", e.tiny(name, kind(i), wasm.Module{Run: wasm.Seq(wasm.I32(int32(i)), wasm.Drop)}))
	}
	readyPlugins := func() (n int) {
		for _, p := range e.list(plugin("")) {
			if p.Get(ready).Str == "True" {
				n++
			}
		}
		return n - 1
	}
	e.patch(serving, obj{"spec": obj{"n": 1}})
	e.settles(serving, ready, "True")
	if readyPlugins() == types {
		t.Error("the type that was serving had its pass only after all the others had loaded")
	}
	e.until(func() error { return unless(readyPlugins() == types, "%d types serve", readyPlugins()) })
	for i := range types {
		e.create(ref{e.group + "/v1", kind(i), e.ns, "a"}, nil)
	}
	for i := range types {
		e.gets(ref{e.group + "/v1", kind(i), e.ns, "a"}, ready, "True")
	}
}
