package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	benchDefinition = `
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: app%[1]d}
spec:
  schema:
    apiVersion: v1alpha1
    kind: App%[1]dx
    spec: {image: string | default=nginx, replicas: integer | default=1}
    status: {available: "${deployment.status.availableReplicas}"}
  resources:
  - id: deployment
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: "${schema.metadata.name}"}
      spec:
        replicas: ${schema.spec.replicas}
        selector: {matchLabels: {app: "${schema.metadata.name}"}}
        template:
          metadata: {labels: {app: "${schema.metadata.name}"}}
          spec: {containers: [{name: app, image: "${schema.spec.image}"}]}
  - id: service
    template:
      apiVersion: v1
      kind: Service
      metadata: {name: "${deployment.metadata.name}"}
      spec: {selector: "${deployment.spec.selector.matchLabels}", ports: [{port: 80}]}`

	bundleDefinition = `
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: bundle%d}
spec:
  schema: {apiVersion: v1alpha1, kind: Bundle, spec: {value: string}}
  resources:
  - {id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}-0"}, data: {value: "${schema.spec.value}"}}}
  - {id: b, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}-1"}, data: {value: "${schema.spec.value}"}}}
  - {id: c, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}-2"}, data: {value: "${schema.spec.value}"}}}`

	bundleInstance = `{apiVersion: kro.run/v1alpha1, kind: Bundle, metadata: {name: o%d, namespace: default}, spec: {value: a value}}`

	benchCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: app%[1]dxes.kro.run}
spec:
  group: kro.run
  scope: Namespaced
  names: {kind: App%[1]dx, plural: app%[1]dxes}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {image: {type: string, default: nginx}, replicas: {type: integer, default: 1}}}
          status: {type: object, properties: {available: {type: integer}, state: {type: string}}}`
)

var definitions = schema.GroupVersionResource{Group: "kro.run", Version: "v1alpha1", Resource: "resourcegraphdefinitions"}

func (b *bench) graphs() {
	b.definitions()
	b.instances()
}

func (b *bench) definitions() {
	plugin := get(testenv.Guest{Package: "plugins/resource-graph"}.Build(b.ctx))
	for _, size := range []struct{ count, runs int }{{100, 9}, {1000, 1}} {
		var resident float64
		results := alternate(size.runs, func() time.Duration {
			w := b.newWorld(false)
			defer w.close()
			w.drop("resource-graph.wasm", plugin)
			host := w.startHost("Plugin is ready")
			// A cluster's first definition brings the CRD of the revisions, whose first creates the API server holds.
			w.createUntil(definitions, bundleDefinition, 1, "Ready")
			took := w.createUntil(definitions, benchDefinition, size.count, "Ready")
			resident = b.residentMiB(host)
			return took
		}, func() time.Duration {
			w := b.newWorld(false)
			defer w.close()
			crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
			return w.createUntil(crds, benchCRD, size.count, "Established")
		})
		line(fmt.Sprint(size.count, " definitions until Active"), "%s; the host holds %.0f MiB", results[0], resident)
		line(fmt.Sprint(size.count, " CRDs until Established"), "%s", results[1])
		target("at most 5x", results[0].over(results[1]) <= 5, "%.1fx", results[0].over(results[1]))
	}
}

// instances gives resource-graph the children that the throughput plugin has.
func (b *bench) instances() {
	plugin := get(testenv.Guest{Package: "plugins/resource-graph"}.Build(b.ctx))
	results := alternate(5, func() time.Duration {
		w := b.newWorld(false)
		defer w.close()
		w.drop("resource-graph.wasm", plugin)
		w.startHost("Plugin is ready")
		w.createUntil(definitions, bundleDefinition, 1, "Ready")
		return w.createUntil(schema.GroupVersionResource{Group: "kro.run", Version: "v1alpha1", Resource: "bundles"}, bundleInstance, objects, "Ready")
	}, func() time.Duration {
		w := b.newWorld(false)
		defer w.close()
		w.startBundleHost()
		w.fill("warm", 1)
		return w.fill("o", objects)
	})
	line("1,000 instances until Ready", "%s", results[0])
	line("the throughput plugin", "%s", results[1])
	target("at most 2x", results[0].over(results[1]) <= 2, "%.2fx", results[0].over(results[1]))
}

// createUntil returns the time from the first create until every object has a true condition.
func (w *world) createUntil(resource schema.GroupVersionResource, format string, count int, condition string) time.Duration {
	objects, pending := make([]unstructured.Unstructured, count), map[string]bool{}
	for i := range objects {
		must(yaml.Unmarshal(fmt.Appendf(nil, format, i), &objects[i].Object))
		pending[objects[i].GetName()] = true
	}
	client := get(dynamic.NewForConfig(w.cluster.Config)).Resource(resource).Namespace(objects[0].GetNamespace())
	// The API server holds the first create of a new kind.
	get(client.Create(w.ctx, &objects[0], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	from := get(client.List(w.ctx, metav1.ListOptions{Limit: 1})).GetResourceVersion()
	watch := get(watchtools.NewRetryWatcherWithContext(w.ctx, from, &cache.ListWatch{WatchFuncWithContext: client.Watch}))
	defer watch.Stop()

	began := time.Now()
	var group errgroup.Group
	group.SetLimit(creators)
	for i := range objects {
		group.Go(func() error {
			_, err := client.Create(w.ctx, &objects[i], metav1.CreateOptions{})
			return err
		})
	}
	must(group.Wait())
	for timeout := time.After(patience); len(pending) > 0; {
		select {
		case <-timeout:
			must(fmt.Errorf("%d objects are not %s", len(pending), condition))
		case event := <-watch.ResultChan():
			object, isObject := event.Object.(*unstructured.Unstructured)
			if !isObject {
				panic(failure{errors.New("the watch has ended")})
			}
			conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
			for _, each := range conditions {
				if fields, _ := each.(map[string]any); fields["type"] == condition && fields["status"] == "True" {
					delete(pending, object.GetName())
				}
			}
		}
	}
	return time.Since(began)
}
