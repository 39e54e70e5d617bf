package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

// TestCAPIRealReleases compares what the plugin installs from real releases with what cluster-api-operator did.
func TestCAPIRealReleases(t *testing.T) {
	t.Parallel()
	dir := os.Getenv(testenv.CAPIReleases)
	if dir == "" {
		t.Skip(testenv.CAPIReleases + " is not set")
	}
	cases, _ := filepath.Glob(filepath.Join(dir, "cases", "*", "case.json"))
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", dir)
	}
	for _, file := range cases {
		for crds, pattern := range map[string]string{"own CRDs": "cert-manager*", "upstream CRDs": "*"} {
			t.Run(filepath.Base(filepath.Dir(file))+" with "+crds, func(t *testing.T) {
				e := newEnv(t)
				e.slow = true
				files, _ := filepath.Glob(filepath.Join(dir, "crds", pattern))
				for _, file := range files {
					e.createAll(e.file(file))
				}
				e.serveCAPI()
				e.playCase(dir, gjson.Parse(e.file(file)), gjson.Parse(e.file(filepath.Dir(file), "expected.json")))
			})
		}
	}
}

func (e *env) file(path ...string) string {
	e.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	e.must(err)
	return string(data)
}

func (e *env) createAll(text string) {
	e.Helper()
	documents, err := source.Documents([]byte(text))
	e.must(err)
	for _, document := range documents {
		e.createJSON(document)
	}
}

func refTo(object gjson.Result) ref {
	return ref{object.Get("apiVersion").Str, object.Get("kind").Str, object.Get("metadata.namespace").Str, object.Get("metadata.name").Str}
}

func (e *env) playCase(dir string, scenario, expected gjson.Result) {
	for _, release := range scenario.Get("releases").Array() {
		in, data := release.Get("namespace").Str, filepath.Join(dir, "releases", release.Get("data").Str)
		if !e.get(namespace(in)).Exists() {
			e.namespace(in)
		}
		configMap := testenv.ReleaseConfigMap(in, release.Get("configMap").Str, e.file(data, "metadata.yaml"), e.file(data, "components.yaml"))
		e.must(json.Unmarshal([]byte(release.Get("labels").Raw), &configMap.Labels))
		e.must(e.cluster.Client.Create(e.Context(), configMap))
	}
	var providers []ref
	for _, object := range scenario.Get("objects").Array() {
		if e.createJSON([]byte(object.Raw)); refTo(object).apiVersion == capiVersion {
			providers = append(providers, refTo(object))
		}
	}
	for _, p := range providers {
		e.settles(p, ready, "True")
	}
	for _, object := range scenario.Get("then").Array() {
		e.patch(refTo(object), obj{"spec": object.Get("spec").Value()})
		e.settles(refTo(object), ready, "True")
	}

	for _, want := range expected.Get("providers").Array() {
		p := ref{capiVersion, want.Get("kind").Str, want.Get("namespace").Str, want.Get("name").Str}
		for _, field := range []string{"status.contract", "status.installedVersion", "status.conditions.#"} {
			e.has(p, field, want.Get(field).String())
		}
		for _, c := range want.Get("status.conditions").Array() {
			e.has(p, condition(c.Get("type").Str, "status"), c.Get("status").Str, condition(c.Get("type").Str, "reason"), c.Get("reason").Str)
		}
	}
	want, got := map[string]obj{}, map[string]obj{}
	for _, object := range expected.Get("objects").Array() {
		want[fmt.Sprint(refTo(object), " in ", refTo(object).namespace)] = essentials(object.Value().(obj))
	}
	for _, object := range e.labelled() {
		got[fmt.Sprint(refTo(object), " in ", refTo(object).namespace)] = essentials(object.Value().(obj))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		e.Errorf("-expected +installed:\n%.8000s", diff)
	}

	requests := e.audit()
	for _, p := range providers {
		e.poke(p)
	}
	if sent := only(requests(), isObjectRequest); len(sent) > 0 {
		e.Errorf("passes that changed nothing sent %v", sent)
	}
	e.stop()
	before := len(e.passes(providers[0].name))
	e.start()
	e.untilPasses(providers[0].name, before+1)
	for _, p := range providers {
		e.poke(p)
	}
	if sent := objectWrites(requests()); len(sent) > 0 {
		e.Errorf("a restart wrote %v", sent)
	}
}

func isObjectRequest(r testenv.Request) bool {
	return r.ObjectRef.Resource != "plugins" && r.ObjectRef.Resource != "providertypes" && r.ObjectRef.Resource != "events"
}

// labelled returns every object in the cluster that bears a provider's label.
func (e *env) labelled() (objects []gjson.Result) {
	e.Helper()
	groups, _ := discovery.ServerPreferredResources(e.cluster.Clientset.Discovery())
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, groups) {
		for _, resource := range group.APIResources {
			// No conversion webhook runs, and no release holds objects of Cluster API's own kinds.
			if strings.Contains(group.GroupVersion, "cluster.x-k8s.io") || resource.Kind == "ComponentStatus" {
				continue
			}
			list := &unstructured.UnstructuredList{Object: obj{"apiVersion": group.GroupVersion, "kind": resource.Kind + "List"}}
			e.must(e.cluster.Client.List(e.Context(), list, client.HasLabels{providerLabel}))
			objects = append(objects, gjson.ParseBytes(encode(list.Items)).Array()...)
		}
	}
	return objects
}

// essentials leaves out what the cluster assigns, and stands a hash in for each schema.
func essentials(object obj) obj {
	metadata := object["metadata"].(obj)
	for _, field := range []string{"labels", "annotations"} {
		values, _ := metadata[field].(obj)
		maps.DeleteFunc(values, func(key string, _ any) bool { return strings.HasPrefix(key, "stagehost.dev/") })
		if len(values) > 0 {
			object[field] = values
		}
	}
	delete(object, "metadata")
	delete(object, "status")
	if object["aggregationRule"] != nil {
		delete(object, "rules")
	}
	for _, field := range []string{"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"} {
		unstructured.RemoveNestedField(object, "spec", field)
	}
	unstructured.RemoveNestedField(object, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	webhooks, _ := object["webhooks"].([]any)
	for _, webhook := range webhooks {
		unstructured.RemoveNestedField(webhook.(obj), "clientConfig", "caBundle")
	}
	spec, _ := object["spec"].(obj)
	versions, _ := spec["versions"].([]any)
	for _, version := range versions {
		if schema, isWhole := version.(obj)["schema"].(obj); isWhole && schema["openAPIV3Schema"] != nil {
			version.(obj)["schema"] = schemaHash(schema)
		}
	}
	return object
}

func schemaHash(schema obj) any {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(schema)
	var ascii []byte
	for _, unit := range utf16.Encode([]rune(strings.TrimSpace(text.String()))) {
		if unit < 0x80 {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(ascii))
}
