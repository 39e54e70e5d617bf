package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	group    = "bench.stagehost.dev"
	creators = 8
	patience = 10 * time.Minute
)

// world is a new cluster with the Bundle kind, and a plugin directory.
type world struct {
	*bench
	cluster *testenv.Cluster
	plugins string
	// workers is how many each controller is started with.
	workers int
	bundles dynamic.ResourceInterface
	running []*testenv.Process
}

func (b *bench) newWorld(audit bool) *world {
	dir := get(os.MkdirTemp(b.dir, "world-"))
	w := &world{bench: b, cluster: get(testenv.StartCluster(b.ctx, filepath.Join(dir, "cluster"), audit)), plugins: filepath.Join(dir, "plugins"), workers: fewWorkers}
	must(os.Mkdir(w.plugins, 0o700))
	w.bundles = w.define(0)
	return w
}

func (w *world) close() {
	for _, process := range w.running {
		process.Kill()
	}
	w.cluster.Kill()
	_ = os.RemoveAll(filepath.Dir(w.plugins))
}

func (w *world) until(check func() error) { must(testenv.Until(w.ctx, patience, check)) }

// define installs the kind of the nth plugin.
func (w *world) define(n int) dynamic.ResourceInterface {
	kind := fmt.Sprintf("Bundle%02d", n)
	plural := strings.ToLower(kind) + "s"
	type props = apiextensionsv1.JSONSchemaProps
	text, number := props{Type: "string"}, props{Type: "integer"}
	object := func(properties map[string]props) props { return props{Type: "object", Properties: properties} }
	condition := object(map[string]props{"type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": text, "observedGeneration": number})
	must(w.cluster.Client.Create(w.ctx, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: new(object(map[string]props{
					"spec": object(map[string]props{"value": text, "children": number, "reads": text}),
					"status": object(map[string]props{
						"build": text, "observedGeneration": number,
						"conditions": {Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &condition}},
					}),
				}))},
			}},
		},
	}))
	objects := get(dynamic.NewForConfig(w.cluster.Config)).Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}).Namespace("default")
	w.until(func() error {
		_, err := objects.List(w.ctx, metav1.ListOptions{})
		return err
	})
	return objects
}

// variant returns the bundle plugin for the nth kind, with code that only the same build number shares.
func (b *bench) variant(n, build int) []byte {
	constant := []byte{0x42, 0x80, 0xda, 0xfb, 0xea, 0xee, 0xab, 0xbb, 0x2f} // i64.const 0x5eed5eed5eed00
	if bytes.Count(b.bundle, constant) != 1 {
		must(errors.New("the build number is not in the bundle plugin's code"))
	}
	wasm := bytes.Clone(b.bundle)
	wasm[bytes.Index(wasm, constant)+1] |= byte(build)
	return bytes.ReplaceAll(wasm, []byte("undle00"), fmt.Appendf(nil, "undle%02d", n))
}

func (w *world) drop(name string, content []byte) {
	must(os.WriteFile(filepath.Join(w.plugins, name), content, 0o600))
}

func (w *world) start(ready, binary string, args ...string) *testenv.Process {
	process := get(testenv.Start(binary, append(args, "--kubeconfig", w.cluster.Kubeconfig, "--workers", strconv.Itoa(w.workers))...))
	w.running = append(w.running, process)
	w.untilPrinted(process, ready, 1)
	return process
}

func (w *world) untilPrinted(process *testenv.Process, text string, times int) {
	w.until(func() error {
		if process.Exited() {
			must(errors.New(process.Output()))
		}
		if strings.Count(process.Output(), text) < times {
			return fmt.Errorf("%q is not in: %s", text, process.Output())
		}
		return nil
	})
}

func (w *world) startHost(ready string, args ...string) *testenv.Process {
	return w.startHostAt(w.host, ready, args...)
}

func (w *world) startHostAt(program, ready string, args ...string) *testenv.Process {
	return w.start(ready, program, append([]string{"run", "--plugins", w.plugins, "--cache-dir", filepath.Join(w.dir, "cache")}, args...)...)
}

func (w *world) startBundleHost(args ...string) *testenv.Process {
	w.drop("bundle00.wasm", w.bundle)
	return w.startHost("Type is served", args...)
}

func (w *world) startNative(args ...string) *testenv.Process {
	return w.start("Controller is running", w.native, args...)
}

// awaitBuild returns a function that waits until a number of objects have had their status written by a build.
func (w *world) awaitBuild(objects dynamic.ResourceInterface, count, build int) (wait func()) {
	from := get(objects.List(w.ctx, metav1.ListOptions{Limit: 1})).GetResourceVersion()
	watch := get(watchtools.NewRetryWatcherWithContext(w.ctx, from, &cache.ListWatch{WatchFuncWithContext: objects.Watch}))
	done := make(chan struct{})
	go func() {
		defer close(done)
		seen := map[string]bool{}
		for event := range watch.ResultChan() {
			if object, isObject := event.Object.(*unstructured.Unstructured); isObject {
				if got, _, _ := unstructured.NestedString(object.Object, "status", "build"); got == strconv.Itoa(build) {
					seen[object.GetName()] = true
				}
			}
			if len(seen) == count {
				return
			}
		}
	}()
	return func() {
		defer watch.Stop()
		select {
		case <-done:
			must(w.ctx.Err())
		case <-time.After(patience):
			must(errors.New("the objects were not reconciled"))
		}
	}
}

func (w *world) create(objects dynamic.ResourceInterface, n int, name string) error {
	return w.createWith(objects, n, name, map[string]any{"value": "some value"})
}

func (w *world) createWith(objects dynamic.ResourceInterface, n int, name string, spec map[string]any) error {
	_, err := objects.Create(w.ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": group + "/v1", "kind": fmt.Sprintf("Bundle%02d", n), "metadata": map[string]any{"name": name}, "spec": spec,
	}}, metav1.CreateOptions{})
	return err
}

// fill creates Bundles, and returns the time from the first create until all are done.
func (w *world) fill(prefix string, count int) time.Duration {
	wait := w.awaitBuild(w.bundles, count, 0)
	began := time.Now()
	sideBySide(count, func(i int) error { return w.create(w.bundles, 0, fmt.Sprint(prefix, i)) })
	wait()
	return time.Since(began)
}

// sideBySide sends requests as several users would.
func sideBySide(count int, send func(i int) error) {
	var group errgroup.Group
	group.SetLimit(creators)
	for i := range count {
		group.Go(func() error { return send(i) })
	}
	must(group.Wait())
}

// timeOne creates one Bundle, and returns the time until it is done.
func (w *world) timeOne(name string, spec map[string]any) time.Duration {
	wait := w.awaitBuild(w.bundles, 1, 0)
	began := time.Now()
	must(w.createWith(w.bundles, 0, name, spec))
	wait()
	return time.Since(began)
}
