package importer

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	role = `
kind: ClusterRole
apiVersion: rbac.authorization.k8s.io/v1
metadata: {name: r}
rules:
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch, update, bind]}
- {nonResourceURLs: [/metrics], verbs: [get]}
`
	program = "package main\nfunc main() {}\n"
)

func writeProject(t *testing.T, files map[string]string) Options {
	options := Options{Dir: t.TempDir(), CacheDir: t.TempDir(), Note: t.Logf}
	for name, text := range files {
		path := filepath.Join(options.Dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return options
}

func TestWhatCannotBeImportedIsNamed(t *testing.T) {
	goMod := func(version string) string {
		return "module example.com/op\nrequire " + controllerRuntime + " " + version + "\n"
	}
	for want, files := range map[string]map[string]string{
		"has no go.mod":                   {"main.go": program},
		"has no main package":             {"go.mod": goMod("v0.25.0")},
		"pick one of cmd/a, cmd/b":        {"go.mod": goMod("v0.25.0"), "cmd/a/main.go": program, "cmd/b/main.go": program},
		"run make manifests":              {"go.mod": goMod("v0.25.0"), "main.go": program},
		"render it first":                 {"go.mod": goMod("v0.25.0"), "main.go": program, "config/rbac/role.yaml": "{{- if .Values.x }}\na: b"},
		"Role r has no namespace":         {"go.mod": goMod("v0.25.0"), "main.go": program, "config/rbac/role.yaml": strings.Replace(role, "ClusterRole", "Role", 1)},
		"uses controller-runtime v0.22.4": {"go.mod": goMod("v0.22.4"), "main.go": program, "config/rbac/role.yaml": role},
		"uses controller-runtime v0.26.0": {"go.mod": goMod("v0.26.0"), "main.go": program, "config/rbac/role.yaml": role},
		"does not require":                {"go.mod": "module example.com/op\n", "main.go": program, "config/rbac/role.yaml": role},
	} {
		if _, err := Build(t.Context(), writeProject(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestManifestsBecomeGrantsAndWebhooks(t *testing.T) {
	const hooks = `
kind: MutatingWebhookConfiguration
apiVersion: admissionregistration.k8s.io/v1
metadata: {name: m}
webhooks:
- name: m.test
  failurePolicy: Ignore
  clientConfig: {service: {path: /m}}
  objectSelector: {matchLabels: {a: b}}
  namespaceSelector: {matchLabels: {c: d}}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE, DELETE]}
`
	const wantRules = `[{"apiGroups":["apps"],"resources":["deployments"],"verbs":["list","update"],"scope":"cluster"}]`
	const wantHooks = `[{"Name":"m.test","Path":"/m","IsMutating":true,"Group":"","Version":"v1","Resource":"pods","Operations":["CREATE","UPDATE"],` +
		`"IgnoresFailure":true,"Selector":"a=b","Unsupported":["namespaceSelector","operation DELETE"]}]`
	asSaved := func(text string) string { return "\ufeff---\r\n" + strings.ReplaceAll(text, "\n", "\r\n") + "---\r\n" }
	for _, save := range []func(string) string{strings.Clone, asSaved} {
		c, err := readConfig(writeProject(t, map[string]string{"config/rbac/role.yaml": save(role), "config/webhook/manifests.yaml": save(hooks)}))
		if err != nil {
			t.Fatal(err)
		}
		rules, _ := json.Marshal(c.rules)
		webhooks, _ := json.Marshal(c.webhooks)
		if diff := cmp.Diff([]string{wantRules, wantHooks}, []string{string(rules), string(webhooks)}); diff != "" {
			t.Error(diff)
		}
	}
}

func TestStateIsFoundInWhatAReconcileCanReach(t *testing.T) {
	const source = `package p
var total int
var seen sync.Map
var client Client
type Reconciler struct { pending map[string]int; cache *cache; name string }
type cache struct{ last string }
type scope struct{ done bool }
func (r *Reconciler) SetupWithManager() { r.name = "set up once"; client = nil }
func (c *cache) put(name string) { c.last = name }
func (s *scope) finish() { s.done = true }
func count() { total++ }
func (r *Reconciler) Reconcile(ctx Context, request Request) (ctrl.Result, error) {
	delete(r.pending, request.Name)
	r.cache.put(request.Name)
	seen.Store(1, 2)
	count()
	new(scope).finish()
	client.Get()
	for _, total := range r.pending { total = 0 }
	notify()
	fanOut()
	return ctrl.Result{}, nil
}
func notify() { go func() { <-time.After(1) }() }
func fanOut() { go work(); group.Wait() }`
	dir := writeProject(t, map[string]string{"p.go": source}).Dir
	findings, err := findState([][]string{{filepath.Join(dir, "p.go")}}, dir)
	var got []string
	for _, finding := range findings {
		got = append(got, finding.What)
	}
	want := []string{"p.go:13 changes r.pending", "p.go:15 changes seen", "p.go:9 changes c.last", "p.go:11 changes total",
		"p.go:24 starts one in a reconcile, and notify does not wait for it"}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

const library = `package p

import (
	"errors"
	"example.com/log/v2"
	"fmt"
)

func (t *T[K]) Get() (fmt.Stringer, error) {
	log.Print()
	return nil, errors.New("no")
}

func Other() error { return errors.New("no") }
`

func TestAnEditKeepsLinesAndDropsUnusedImports(t *testing.T) {
	edited, found, err := editFunctions([]byte(library), func(function string) *edit {
		if function == "T.Get" {
			return &edit{body: "return hook().(RESULT), nil"}
		}
		return nil
	})
	want := strings.NewReplacer(`"example.com/log/v2"`, `_ "unsafe"`, "\n\tlog.Print()\n\treturn nil, errors.New(\"no\")\n", "return hook().(fmt.Stringer), nil\n\n\n").Replace(library)
	if diff := cmp.Diff(want, string(edited)); diff != "" || !found || err != nil {
		t.Error(diff, found, err)
	}
}

func TestAnEditThatDoesNotFitIsAnError(t *testing.T) {
	p := &goPackage{ImportPath: "example.com/p", Dir: writeProject(t, map[string]string{"p.go": library}).Dir, GoFiles: []string{"p.go"}}
	for _, e := range []edit{{function: "Missing", body: "return"}, {function: "Other", swap: [2]string{"absent", ""}}} {
		if err := (overlay{}).apply(p, e); err == nil || !strings.Contains(err.Error(), "cannot be imported") {
			t.Errorf("%+v gives %v", e, err)
		}
	}
}
