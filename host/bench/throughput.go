package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	objects                 = 1000
	fewWorkers, manyWorkers = 4, 8
)

// side is one controller's runs of the throughput benchmark.
type side struct {
	name  string
	start func(*world) *testenv.Process
	// cpu is the controller's own while the objects are created, and serverCPU that of the API server and etcd.
	create, cpu, serverCPU, change runs
	// residentMiB is the controller's memory at the end of the last run.
	residentMiB float64
}

func (s *side) run(b *bench, workers int) {
	w := b.newWorld(false)
	defer w.close()
	w.workers = workers
	process := s.start(w)
	w.fill("warm", 1) // the API server holds the first create of a new kind
	cpu, serverCPU := b.cpuWhenQuiet(process), b.cpuSoFar(w.cluster.Process)
	s.create = append(s.create, w.fill("o", objects))
	s.cpu = append(s.cpu, b.cpuWhenQuiet(process)-cpu)
	s.serverCPU = append(s.serverCPU, b.cpuSoFar(w.cluster.Process)-serverCPU)
	s.residentMiB = b.residentMiB(process)
	if workers == manyWorkers {
		s.change = append(s.change, w.changeAll("o", objects))
	}
}

func (b *bench) throughput() {
	b.countRequests() // which also fills the compile cache
	for _, workers := range []int{fewWorkers, manyWorkers} {
		ours := &side{name: "Stagehost", start: func(w *world) *testenv.Process { return w.startBundleHost() }}
		creates := &side{name: "native, CreateOrUpdate", start: func(w *world) *testenv.Process { return w.startNative() }}
		applies := &side{name: "native, server-side apply", start: func(w *world) *testenv.Process { return w.startNative("--apply") }}
		sides := []*side{ours, creates, applies}
		for range 3 {
			for _, s := range sides {
				s.run(b, workers)
			}
		}
		for _, s := range sides {
			line(fmt.Sprintf("%d workers: %s", workers, s.name), "%s; CPU %s; the cluster's CPU %s", s.create, s.cpu, s.serverCPU)
		}
		faster := creates
		if applies.create.median() < creates.create.median() {
			faster = applies
		}
		slower, costlier := ours.create.over(faster.create), ours.cpu.over(faster.cpu)
		line("against the faster native", "%.2fx; CPU %.2fx; the cluster's CPU %.2fx", slower, costlier, ours.serverCPU.over(faster.serverCPU))
		if workers == fewWorkers {
			target("at most 0.95x", slower <= 0.95, "%.2fx", slower)
			continue
		}
		target("at most 1.1x", slower <= 1.1, "%.2fx", slower)
		target("at most 1.3x the CPU", costlier <= 1.3, "%.2fx", costlier)
		for _, s := range sides {
			line("changing every spec: "+s.name, "%s", s.change)
		}
		slower = max(ours.change.over(creates.change), ours.change.over(applies.change))
		target("at most 1.1x the faster native", slower <= 1.1, "%.2fx", slower)
	}
}

// changeAll gives Bundles another value, and returns the time from the first patch until all their children have it.
func (w *world) changeAll(prefix string, count int) time.Duration {
	const value = "another value"
	configMaps := get(kubernetes.NewForConfig(w.cluster.Config)).CoreV1().ConfigMaps("default")
	from := get(configMaps.List(w.ctx, metav1.ListOptions{Limit: 1})).ResourceVersion
	watch := get(watchtools.NewRetryWatcherWithContext(w.ctx, from, &cache.ListWatch{WatchFuncWithContext: configMaps.Watch}))
	defer watch.Stop()
	var watching sync.WaitGroup
	watching.Go(func() {
		changed := sets.New[string]()
		for event := range watch.ResultChan() {
			if child, isChild := event.Object.(*corev1.ConfigMap); isChild && child.Data["value"] == value {
				changed.Insert(child.Name)
			}
			if len(changed) == 3*count {
				return
			}
		}
	})
	began := time.Now()
	sideBySide(count, func(i int) error {
		_, err := w.bundles.Patch(w.ctx, fmt.Sprint(prefix, i), types.MergePatchType, []byte(`{"spec":{"value":"`+value+`"}}`), metav1.PatchOptions{})
		return err
	})
	watching.Wait()
	must(w.ctx.Err())
	return time.Since(began)
}

// countRequests is a run of its own, since the audit log slows the API server.
func (b *bench) countRequests() {
	w := b.newWorld(true)
	defer w.close()
	host := w.startBundleHost()
	w.fill("warm", 1)
	audit := get(w.cluster.Audit(b.ctx))
	count := func() (writes, reads int) {
		for _, request := range get(audit.Next(b.ctx, "stagehost")) {
			switch {
			case !slices.Contains([]string{"bundle00s", "configmaps"}, request.ObjectRef.Resource) || request.Verb == "watch":
			case request.IsWrite():
				writes++
			default:
				reads++
			}
		}
		return writes, reads
	}
	w.fill("o", objects)
	must(host.Stop())
	writes, reads := count()
	target("4 writes and 0 reads per object", writes == 4*objects && reads == 0, "%.3f and %.3f", float64(writes)/objects, float64(reads)/objects)

	w.untilPrinted(w.startBundleHost("--verbose"), "Pass ended", objects+1)
	writes, _ = count()
	target("0 writes after a restart", writes == 0, "%d", writes)
}

func (b *bench) scale() {
	memory := map[int][]float64{}
	side := func(count int) func() time.Duration {
		return func() time.Duration {
			w := b.newWorld(false)
			defer w.close()
			host := w.startBundleHost()
			w.fill("warm", 1)
			time.Sleep(4 * time.Second) // the host gives back the memory of loading
			idle := b.residentMiB(host)
			took := w.fill("o", count)
			memory[count] = append(memory[count], (b.residentMiB(host)-idle)*1024/float64(count))
			return took / time.Duration(count)
		}
	}
	results := alternate(3, side(objects), side(10*objects))
	median := func(count int) float64 { return slices.Sorted(slices.Values(memory[count]))[len(memory[count])/2] }
	line("per object, of 1,000", "%s; %.1f KiB above idle", results[0], median(objects))
	line("per object, of 10,000", "%s; %.1f KiB above idle", results[1], median(10*objects))
	slower, larger := results[1].over(results[0]), median(10*objects)/median(objects)
	target("time and memory at most 1.2x", max(slower, larger) <= 1.2, "%.2fx and %.2fx", slower, larger)
}
