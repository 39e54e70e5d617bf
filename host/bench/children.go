package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// wide is one object with 50 children.
func (b *bench) wide() {
	side := func(start func(*world) *testenv.Process) (run func() time.Duration, done func()) {
		w := b.newWorld(false)
		start(w)
		w.fill("warm", 20)
		var made int
		return func() time.Duration {
			made++
			time.Sleep(300 * time.Millisecond) // for what follows the other side's turn
			return w.timeOne(fmt.Sprint("wide", made), map[string]any{"value": "some value", "children": int64(50)})
		}, w.close
	}
	ours, closeOurs := side(func(w *world) *testenv.Process { return w.startBundleHost() })
	defer closeOurs()
	theirs, closeTheirs := side(func(w *world) *testenv.Process { return w.startNative() })
	defer closeTheirs()
	results := alternate(15, ours, theirs)
	line("one object with 50 children", "%s", results[0])
	line("native, CreateOrUpdate in a loop", "%s", results[1])
	target("at most 0.6x", results[0].over(results[1]) <= 0.6, "%.2fx", results[0].over(results[1]))
}

// largeFamily is one object with 2,000 children, under one host.
type largeFamily struct {
	*world
	host  *testenv.Process
	edits int
}

func (b *bench) newLargeFamily(program string) *largeFamily {
	f := &largeFamily{world: b.newWorld(false)}
	f.drop("bundle00.wasm", b.bundle)
	f.host = f.startHostAt(program, "Type is served", "--verbose")
	f.timeOne("large", map[string]any{"value": "some value", "children": int64(2000)})
	f.unchangedPass() // which is not timed
	return f
}

// unchangedPass returns the host's processor time for each of ten.
func (f *largeFamily) unchangedPass() time.Duration {
	const passes = 10
	return f.cpuOf(f.host, func() {
		for range passes {
			f.edits++
			before := strings.Count(f.host.Output(), "Pass ended")
			get(f.bundles.Patch(f.ctx, "large", types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"poke":"%d"}}}`, f.edits), metav1.PatchOptions{}))
			f.untilPrinted(f.host, "Pass ended", before+1)
		}
	}) / passes
}

// labelEdits returns the host's processor time for 200 of them, at 20 a second.
func (f *largeFamily) labelEdits() time.Duration {
	return f.cpuOf(f.host, func() {
		for i := range 200 {
			f.edits++
			child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("large-", i)}}
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"edit":"%d"}}}`, f.edits)
			must(f.cluster.Client.Patch(f.ctx, child, client.RawPatch(types.MergePatchType, patch)))
			time.Sleep(50 * time.Millisecond)
		}
	})
}

func (b *bench) family() {
	release, err := testenv.BuildRelease(b.ctx, testenv.FirstRelease)
	if errors.Is(err, testenv.ErrNoHistory) {
		line("skipped", "%v", err)
		return
	}
	must(err)
	ours, released := b.newLargeFamily(b.host), b.newLargeFamily(release.Host)
	defer ours.close()
	defer released.close()
	compare := func(what string, results []runs) {
		line(what, "%s; in %s %s", results[0], testenv.FirstRelease, results[1])
		target("at most a fifth", results[0].over(results[1]) <= 0.2, "%.2fx", results[0].over(results[1]))
	}
	compare("CPU of a no-change pass of 2,000 children", alternate(5, ours.unchangedPass, released.unchangedPass))
	compare("CPU of 200 label edits among them", alternate(3, ours.labelEdits, released.labelEdits))
}
