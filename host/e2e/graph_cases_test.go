package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/source"
)

// kroCases names a directory of kro's own tests and examples. CONTRIBUTING.md describes it.
const kroCases = "STAGEHOST_KRO_CASES"

func TestKroCases(t *testing.T) {
	t.Parallel()
	dir := os.Getenv(kroCases)
	if dir == "" {
		t.Skip(kroCases + " is not set")
	}
	cases, _ := filepath.Glob(filepath.Join(dir, "cases", "*", "chainsaw-test.yaml"))
	examples, _ := filepath.Glob(filepath.Join(dir, "examples", "*"))
	if len(cases) == 0 || len(examples) == 0 {
		t.Fatalf("%s needs cases and examples", dir)
	}
	for _, crds := range []string{"own CRD", "kro's CRD"} {
		t.Run(crds, func(t *testing.T) {
			e := newEnv(t)
			if crds != "own CRD" {
				e.createAll(e.file(dir, "kro.run_resourcegraphdefinitions.yaml"))
			}
			e.serveGraphs()
			for i, file := range cases {
				t.Log("playing", file)
				e.playChainsaw(file, e.namespace(fmt.Sprint(e.ns, "-case", i)))
			}
			for _, example := range examples {
				t.Log("playing", example)
				e.playExample(example)
			}
		})
	}
}

// documentsIn gives those with no namespace one, which for a cluster-scoped kind the client ignores.
func (e *env) documentsIn(file, namespace string) (parsed []gjson.Result) {
	e.Helper()
	documents, err := source.Documents([]byte(e.file(file)))
	e.must(err)
	for _, document := range documents {
		if namespace != "" && !gjson.GetBytes(document, "metadata.namespace").Exists() {
			document, err = sjson.SetBytes(document, "metadata.namespace", namespace)
			e.must(err)
		}
		parsed = append(parsed, gjson.ParseBytes(document))
	}
	return parsed
}

func (e *env) playChainsaw(file, namespace string) {
	e.Helper()
	for _, step := range e.documentsIn(file, "")[0].Get("spec.steps.#.try|@flatten").Array() {
		if target := step.Get("delete.ref"); target.Exists() {
			r := ref{target.Get("apiVersion").Str, target.Get("kind").Str, namespace, target.Get("name").Str}
			e.must(client.IgnoreNotFound(e.cluster.Client.Delete(e.Context(), r.empty())))
			e.goes(r)
			continue
		}
		name := step.Get("*.file").Str
		if name == "" {
			e.Fatalf("%s has a step that this test cannot play: %s", file, step)
		}
		for _, document := range e.documentsIn(filepath.Join(filepath.Dir(file), name), namespace) {
			ignored := []string{".metadata.generation", ".metadata.namespace"}
			if name == "deployment-update-assert.yaml" {
				ignored = append(ignored, ".spec.replicas") // a real cluster's autoscaler sets it
			}
			matches := func() error { return covers("", document, e.get(refTo(document)), ignored) }
			switch {
			case step.Get("apply").Exists():
				e.applyJSON([]byte(document.Raw))
			case step.Get("assert").Exists():
				e.until(matches)
			default:
				e.until(func() error { return unless(matches() != nil, "%s matches", name) })
			}
		}
	}
}

// covers checks that each field that is wanted has its value.
func covers(path string, want, got gjson.Result, ignored []string) error {
	switch {
	case slices.Contains(ignored, path), strings.HasSuffix(path, ".message"), strings.HasSuffix(path, ".description") && want.Type == gjson.String:
	case want.IsObject():
		for key, value := range want.Map() {
			field := got.Get(gjson.Escape(key))
			if key == "(conditions[?type == 'Ready'])" {
				field = got.Get(`conditions.#(type=="Ready")#`)
			}
			if err := covers(path+"."+key, value, field, ignored); err != nil {
				return err
			}
		}
	case want.IsArray():
		for i, item := range want.Array() {
			selector := fmt.Sprint(i)
			if strings.HasSuffix(path, ".conditions") {
				selector = fmt.Sprintf("#(type==%s)", item.Get("type").Raw)
			} else if len(want.Array()) != len(got.Array()) {
				return fmt.Errorf("%s is %s, want %s", path, got.Raw, want.Raw)
			}
			if err := covers(fmt.Sprintf("%s[%d]", path, i), item, got.Get(selector), ignored); err != nil {
				return err
			}
		}
	case want.Value() != got.Value():
		return fmt.Errorf("%s is %s, want %s", path, got.Raw, want.Raw)
	}
	return nil
}

// playExample deletes its instances again, since two examples may make the same objects.
func (e *env) playExample(dir string) {
	e.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	var definitions []ref
	var instances []gjson.Result
	for _, file := range files {
		for _, document := range e.documentsIn(file, "default") {
			if document.Get("kind").Str == "ResourceGraphDefinition" {
				definitions = append(definitions, e.applyJSON([]byte(document.Raw)))
			} else {
				instances = append(instances, document)
			}
		}
	}
	for _, definition := range definitions {
		e.gets(definition, state, "Active")
	}
	for _, document := range instances {
		instance := e.applyJSON([]byte(document.Raw))
		e.gets(instance, state, "ACTIVE")
		for _, nested := range definitions {
			kind := e.get(nested).Get("spec.schema.kind").Str
			for _, each := range e.list(ref{apiVersion: instance.apiVersion, kind: kind}) {
				e.gets(refTo(each), state, "ACTIVE")
			}
		}
		if len(definitions) == 1 { // the nested one makes a Namespace, which this cluster would never finish deleting
			e.delete(instance)
			e.goes(instance)
		}
	}
}
