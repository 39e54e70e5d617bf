package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	pluginGroup = "plugin." + group
	nativeGroup = "native." + group
)

var sides = [2]string{pluginGroup, nativeGroup}

// webhooks compares a plugin's mutate, validate and convert with a controller-runtime webhook's.
func (b *bench) webhooks() {
	const objects, rounds = 1000, 3
	admit := get(testenv.Guest{Package: "host/bench/guest/admit"}.Build(b.ctx))
	var creates, lists [2]runs
	// Both sides meet the same load on the same API server. Only the host bears it too.
	for range 3 {
		w := b.newWorld(false)
		w.drop("admit.wasm", admit)
		w.untilPrinted(w.startBundleHost(), "Plugin is ready", 2)
		w.startNativeWebhook()
		for _, apiGroup := range sides {
			w.until(func() error { return w.checkWidgetHooks(apiGroup) })
		}
		for side, times := range w.createUnderLoad(objects) {
			creates[side] = append(creates[side], times...)
		}
		filled := w.restartCaches()
		for range rounds {
			for side, apiGroup := range sides {
				lists[side] = append(lists[side], w.listConverted(apiGroup, objects, filled))
			}
		}
		w.close()
	}
	line("create, plugin", "%s, 99th percentile %s, of %d", creates[0], creates[0].percentile99(), len(creates[0]))
	line("create, controller-runtime", "%s, 99th percentile %s, of %d", creates[1], creates[1].percentile99(), len(creates[1]))
	median, tail := creates[0].over(creates[1]), float64(creates[0].percentile99())/float64(creates[1].percentile99())
	target("median, at most 1.25x", median <= 1.25, "%.2fx", median)
	target("99th percentile, at most 1.5x", tail <= 1.5, "%.2fx", tail)
	line("list of 1,000 that need converting, plugin", "%s", lists[0])
	line("the same, controller-runtime", "%s", lists[1])
	target("list, at most 2x", lists[0].over(lists[1]) <= 2, "%.2fx", lists[0].over(lists[1]))
}

func (r runs) percentile99() time.Duration {
	return slices.Sorted(slices.Values(r))[len(r)*99/100].Round(10 * time.Microsecond)
}

func (w *world) widgets(apiGroup, version string) dynamic.ResourceInterface {
	resource := schema.GroupVersionResource{Group: apiGroup, Version: version, Resource: "widgets"}
	return get(dynamic.NewForConfig(w.cluster.Config)).Resource(resource).Namespace("default")
}

func newWidget(apiGroup, name, value string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiGroup + "/v1", "kind": "Widget", "metadata": map[string]any{"name": name}, "spec": map[string]any{"value": value},
	}}
}

func (w *world) checkWidgetHooks(apiGroup string) error {
	widgets, dryRun := w.widgets(apiGroup, "v1"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	created, err := widgets.Create(w.ctx, newWidget(apiGroup, "trial", "some value"), dryRun)
	if err != nil {
		return err
	}
	_, err = widgets.Create(w.ctx, newWidget(apiGroup, "trial", ""), dryRun)
	if size, _, _ := unstructured.NestedInt64(created.Object, "spec", "size"); size != 3 || err == nil {
		return errors.New("the webhooks are not called")
	}
	return nil
}

// createUnderLoad creates Widgets one at a time, of each side in turn. It times those that it creates while as many Bundles
// are being reconciled.
func (w *world) createUnderLoad(count int) (times [2]runs) {
	var isDone atomic.Bool
	filled := make(chan any, 1)
	go func() {
		defer func() { filled <- recover() }()
		defer isDone.Store(true)
		w.fill("load", count)
	}()
	widgets := [2]dynamic.ResourceInterface{w.widgets(sides[0], "v1"), w.widgets(sides[1], "v1")}
	for i := 0; i < count || !isDone.Load(); i++ {
		for side, apiGroup := range sides {
			began := time.Now()
			get(widgets[side].Create(w.ctx, newWidget(apiGroup, fmt.Sprint("w", i), "some value"), metav1.CreateOptions{}))
			if !isDone.Load() {
				times[side] = append(times[side], time.Since(began))
			}
		}
	}
	if failed := <-filled; failed != nil {
		panic(failed)
	}
	return times
}

// restartCaches has the API server fill its caches of Widgets anew, and returns a resource version from before that.
func (w *world) restartCaches() (resourceVersion string) {
	resourceVersion = get(w.widgets(nativeGroup, "v1").List(w.ctx, metav1.ListOptions{Limit: 1})).GetResourceVersion()
	for _, apiGroup := range sides {
		var definition apiextensionsv1.CustomResourceDefinition
		must(w.cluster.Client.Get(w.ctx, client.ObjectKey{Name: "widgets." + apiGroup}, &definition))
		definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["anew"] = apiextensionsv1.JSONSchemaProps{Type: "boolean", Default: &apiextensionsv1.JSON{Raw: []byte("true")}}
		must(w.cluster.Client.Update(w.ctx, &definition))
		w.until(func() error { // a watch is refused until the cache is full
			list, err := w.widgets(apiGroup, "v1").List(w.ctx, metav1.ListOptions{Limit: 1})
			if err != nil || list.Items[0].Object["anew"] == nil {
				return errors.Join(err, errors.New("the change of the CRD is not in effect"))
			}
			watch, err := w.widgets(apiGroup, "v2").Watch(w.ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
			if err == nil {
				watch.Stop()
			}
			return err
		})
	}
	return resourceVersion
}

// listConverted lists at a resource version from before the API server's cache, which holds objects already converted.
func (w *world) listConverted(apiGroup string, count int, resourceVersion string) time.Duration {
	widgets := w.widgets(apiGroup, "v2")
	began := time.Now()
	list := get(widgets.List(w.ctx, metav1.ListOptions{Limit: int64(count), ResourceVersion: resourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}))
	took := time.Since(began)
	if text, _, _ := unstructured.NestedString(list.Items[0].Object, "spec", "text"); len(list.Items) != count || text == "" {
		must(errors.New("the objects were not converted"))
	}
	return took
}

func (w *world) startNativeWebhook() {
	address := get(testenv.FreeAddress(w.ctx))
	ip, port, err := net.SplitHostPort(address)
	must(err)
	certificate, key, err := cert.GenerateSelfSignedCertKey(ip, nil, nil)
	must(err)
	must(errors.Join(os.WriteFile(filepath.Join(w.plugins, "tls.crt"), certificate, 0o600), os.WriteFile(filepath.Join(w.plugins, "tls.key"), key, 0o600)))
	w.startNative("--webhook-port", port, "--webhook-cert-dir", w.plugins)

	var definition apiextensionsv1.CustomResourceDefinition
	text := get(os.ReadFile(filepath.Join(testenv.Root(), "host", "bench", "guest", "admit", "crd.yaml")))
	must(yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), pluginGroup, nativeGroup)), &definition))
	definition.Spec.Conversion = crd.ConvertAt(&apiextensionsv1.WebhookClientConfig{URL: new("https://" + address + "/convert"), CABundle: certificate})
	must(w.cluster.Client.Create(w.ctx, &definition))

	for kind, verb := range map[string]string{"MutatingWebhookConfiguration": "mutate", "ValidatingWebhookConfiguration": "validate"} {
		path := fmt.Sprintf("/%s-%s-v1-widget", verb, strings.ReplaceAll(nativeGroup, ".", "-"))
		configuration := &unstructured.Unstructured{Object: map[string]any{"webhooks": []admissionregistrationv1.ValidatingWebhook{{
			Name:                    nativeGroup,
			ClientConfig:            admissionregistrationv1.WebhookClientConfig{URL: new("https://" + address + path), CABundle: certificate},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{nativeGroup}, APIVersions: []string{"v1"}, Resources: []string{"widgets"}},
			}},
		}}}}
		configuration.SetGroupVersionKind(admissionregistrationv1.SchemeGroupVersion.WithKind(kind))
		configuration.SetName("native")
		must(w.cluster.Client.Create(w.ctx, configuration))
	}
}
