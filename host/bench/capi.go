package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drone/envsubst/v2"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	coreName, coreVersion, coreNamespace = "cluster-api", "v1.12.0", "capi-system"
	providerGroup                        = "operator.cluster.x-k8s.io"
)

var corePass = regexp.MustCompile(`msg="Pass ended".* object=capi-system/cluster-api .* took=(\S+)`)

// coreRelease is Cluster API's own release, and what installs it.
type coreRelease struct {
	*bench
	metadata, components, certManager string
	plugin                            []byte
}

func (b *bench) capi() {
	dir := os.Getenv(testenv.CAPIReleases)
	if dir == "" {
		line("skipped", "%s is not set", testenv.CAPIReleases)
		return
	}
	read := func(pattern ...string) string {
		files := get(filepath.Glob(filepath.Join(append([]string{dir}, pattern...)...)))
		if len(files) != 1 {
			must(fmt.Errorf("%s should hold one %s", dir, filepath.Join(pattern...)))
		}
		return string(get(os.ReadFile(files[0])))
	}
	r := coreRelease{
		bench: b, plugin: get(testenv.Guest{Package: "plugins/capi-operator"}.Build(b.ctx)), certManager: read("crds", "cert-manager*"),
		metadata: read("releases", coreName, coreVersion, "metadata*"), components: read("releases", coreName, coreVersion, "*components*"),
	}
	r.countRequests() // which also fills the compile cache
	var unchanged runs
	results := alternate(5, func() time.Duration {
		w := r.newCoreWorld(false)
		defer w.close()
		host, cores := r.serve(w)
		took := r.install(w, cores)
		unchanged = append(unchanged, r.passes(w, host, cores, 20).median())
		return took
	}, r.direct(1), r.direct(creators))
	line(fmt.Sprintf("installing the %.1f MB core release", float64(len(r.components))/1e6), "%s", results[0])
	line("parsing and applying it directly", "%s", results[1])
	line(fmt.Sprintf("the same, %d objects at a time", creators), "%s", results[2])
	line("a pass that changes nothing", "%s", unchanged)
	target("at most 1.5x the first", results[0].over(results[1]) <= 1.5, "%.2fx", results[0].over(results[1]))
	target("at most 1.3x the second", results[0].over(results[2]) <= 1.3, "%.2fx", results[0].over(results[2]))
	target("that pass under a tenth of the install", unchanged.over(results[0]) < 0.1, "%.3fx", unchanged.over(results[0]))
}

func (r coreRelease) newCoreWorld(audit bool) *world {
	w := r.newWorld(audit)
	w.applyAll(r.certManager, 1)
	must(w.cluster.Client.Create(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: coreNamespace}}))
	// The API server holds the first create of a new kind.
	w.until(func() error {
		return w.cluster.Client.Create(w.ctx, objectOf("cert-manager.io/v1", "Issuer", "warm", map[string]any{"selfSigned": map[string]any{}}))
	})
	return w
}

func objectOf(apiVersion, kind, name string, spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": coreNamespace, "name": name}, "spec": spec,
	}}
}

// applyAll parses and applies documents, a number at a time.
func (w *world) applyAll(text string, atOnce int) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		must(err)
		group.Go(func() error {
			var object unstructured.Unstructured
			if err := yaml.Unmarshal(document, &object.Object); err != nil || object.Object == nil {
				return err
			}
			return w.cluster.Client.Apply(w.ctx, client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner("bench"), client.ForceOwnership)
		})
	}
	must(group.Wait())
}

func (r coreRelease) direct(atOnce int) func() time.Duration {
	text := get(envsubst.Eval(r.components, func(string) string { return "" }))
	return func() time.Duration {
		w := r.newCoreWorld(false)
		defer w.close()
		began := time.Now()
		w.applyAll(text, atOnce)
		return time.Since(began)
	}
}

func (r coreRelease) serve(w *world) (*testenv.Process, dynamic.ResourceInterface) {
	w.drop("capi-operator.wasm", r.plugin)
	host := w.startHost("Plugin is ready", "--verbose")
	cores := get(dynamic.NewForConfig(w.cluster.Config)).Resource(schema.GroupVersionResource{Group: providerGroup, Version: "v1alpha2", Resource: "coreproviders"}).Namespace(coreNamespace)
	get(cores.Create(w.ctx, objectOf(providerGroup+"/v1alpha2", "CoreProvider", "warm", map[string]any{}), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	configMap := testenv.ReleaseConfigMap(coreNamespace, coreVersion, r.metadata, r.components)
	configMap.Labels = map[string]string{"release-of": coreName}
	must(w.cluster.Client.Create(w.ctx, configMap))
	return host, cores
}

// install returns the time from the provider's creation until its status names the installed version.
func (r coreRelease) install(w *world, cores dynamic.ResourceInterface) time.Duration {
	watch := get(cores.Watch(w.ctx, metav1.ListOptions{TimeoutSeconds: new(int64(patience.Seconds()))}))
	defer watch.Stop()
	began := time.Now()
	get(cores.Create(w.ctx, objectOf(providerGroup+"/v1alpha2", "CoreProvider", coreName, map[string]any{
		"version": coreVersion, "fetchConfig": map[string]any{"selector": map[string]any{"matchLabels": map[string]any{"release-of": coreName}}},
	}), metav1.CreateOptions{}))
	for event := range watch.ResultChan() {
		if object, isObject := event.Object.(*unstructured.Unstructured); isObject {
			if version, _, _ := unstructured.NestedString(object.Object, "status", "installedVersion"); version != "" {
				return time.Since(began)
			}
		}
	}
	panic(failure{errors.New("the core was not installed")})
}

// passes waits for the provider to be Ready, and times passes that a new annotation starts.
func (r coreRelease) passes(w *world, host *testenv.Process, cores dynamic.ResourceInterface, count int) (times runs) {
	w.untilPrinted(host, "object=capi-system/cluster-api outcome=continue", 1)
	for range count {
		before := len(corePass.FindAllString(host.Output(), -1))
		get(cores.Patch(w.ctx, coreName, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"poke":"%d"}}}`, before), metav1.PatchOptions{}))
		w.untilPrinted(host, "object=capi-system/cluster-api outcome=", before+1)
		times = append(times, get(time.ParseDuration(corePass.FindAllStringSubmatch(host.Output(), -1)[before][1])))
	}
	return times
}

func (r coreRelease) countRequests() {
	w := r.newCoreWorld(true)
	defer w.close()
	host, cores := r.serve(w)
	audit := get(w.cluster.Audit(r.ctx))
	r.install(w, cores)
	r.passes(w, host, cores, 3)
	writes := map[string]int{}
	for _, request := range get(audit.Next(r.ctx, "stagehost")) {
		if request.IsWrite() && !slices.Contains([]string{"coreproviders", "providertypes", "plugins", "events"}, request.ObjectRef.Resource) {
			writes[fmt.Sprint(request.ObjectRef)]++
		}
	}
	most := slices.Max(slices.Collect(maps.Values(writes)))
	target("each object written once", most == 1, "%d objects, each at most %d times", len(writes), most)
	r.passes(w, host, cores, 10)
	sent := slices.DeleteFunc(get(audit.Next(r.ctx, "stagehost")), func(request testenv.Request) bool {
		return request.Stage == "ResponseComplete" && request.Verb == "watch"
	})
	target("no request in a pass that changes nothing", len(sent) == 0, "%d in 10 passes", len(sent))
}
