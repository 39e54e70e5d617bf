package main

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func (b *bench) oneRead() {
	const count, size = 200, 500_000
	w := b.newWorld(false)
	defer w.close()
	sideBySide(count, func(i int) error {
		meta := metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("large-", i)}
		return w.cluster.Client.Create(w.ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"text": strings.Repeat("x", size)}})
	})
	host := w.startBundleHost()
	time.Sleep(4 * time.Second) // the host gives back the memory of loading
	before := b.residentMiB(host)
	w.timeOne("reader", map[string]any{"value": "some value", "reads": "large-7"})
	grown := b.residentMiB(host) - before
	line("one ConfigMap read among 100 MB of them", "from %.0f MiB", before)
	target("at most 20 MiB more", grown <= 20, "%+.0f MiB", grown)
}

func (b *bench) idle() {
	const count, rest = 50, 30 * time.Second
	w := b.newWorld(false)
	defer w.close()
	kinds := []dynamic.ResourceInterface{w.bundles}
	for n := 1; n < count; n++ {
		kinds = append(kinds, w.define(n))
	}
	for n := range count {
		w.drop(fmt.Sprintf("bundle%02d.wasm", n), b.variant(n, n))
	}
	host := w.startHost("Host is running")
	w.untilPrinted(host, "Type is served", count)
	for n, kind := range kinds {
		wait := w.awaitBuild(kind, 1, n)
		must(w.create(kind, n, fmt.Sprint("o", n)))
		wait()
	}
	busy := b.residentMiB(host)
	time.Sleep(rest)
	ours := b.residentMiB(host)
	host.Kill()

	var natives []*testenv.Process
	for range count {
		natives = append(natives, w.startNative())
	}
	time.Sleep(rest)
	var theirs float64
	for _, native := range natives {
		theirs += b.residentMiB(native)
	}
	line("50 plugins, each just used", "%.0f MiB", busy)
	line("50 plugins, idle for 30 s", "%.0f MiB", ours)
	line("50 native controllers, idle for 30 s", "%.0f MiB", theirs)
	target("at most a third just after use", busy <= theirs/3, "%.2fx", busy/theirs)
	target("at most half when idle", ours <= theirs/2, "%.2fx", ours/theirs)
}
