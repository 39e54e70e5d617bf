package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func (e *env) examplePlugins(names ...string) {
	e.Helper()
	for _, name := range names {
		e.write(name+".wasm", guest(e.T, testenv.Guest{Package: "examples/" + name}))
	}
}

func TestRenderAgreesWithTheCluster(t *testing.T) {
	e := newEnv(t)
	input := e.configMap("input").with(obj{"data": obj{"k": "from the world"}})
	thing := e.thing("a").with(obj{"spec": obj{"script": script{
		"make": {saving("input", "result.data.k", read(e.configMap("input"))), apply(data(e.configMap("child"), "v"), e.thing("nested").with(nil))},
		"more": {saving("again", "none", call(abi.ImportKubeCreate, obj{"object": e.secret("made").with(obj{"stringData": obj{"k": "v"}})}))},
	}}})
	e.serve(e.provider())
	e.createJSON(encode(input))
	e.createJSON(encode(thing))
	e.gets(e.thing("nested"), ready, "True")

	rendered := e.cli(0, "render", "--plugins", e.dir, "-o", "json", e.saved("world.json", encode([]obj{thing, input})))
	rendered.gives("items.#.metadata.name", `["a","child","made","nested"]`, "items.0.status.saved.input", "from the world")
	for _, item := range gjson.Get(rendered.stdout, "items").Array() {
		const compared = "[data,spec,metadata.finalizers,status.saved.input,status.conditions.#.[type,status,reason]]"
		if diff := cmp.Diff(e.get(refTo(item)).Get(compared).Value(), item.Get(compared).Value()); diff != "" {
			t.Errorf("%s: -cluster +rendered:\n%s", refTo(item), diff)
		}
	}
}

func TestRenderAsksForAMissingCRD(t *testing.T) {
	e := newOfflineEnv(t)
	e.write("things.wasm", e.module(e.provider()))
	thing := e.thing("a").with(obj{"spec": obj{"script": script{"make": {with(puppet.PanicOnError, apply(ref{"other.test/v1", "Unknown", e.ns, "x"}.with(nil)))}}}})
	e.cli(1, "render", "--plugins", e.dir, e.saved("in.json", encode(thing))).says("add that kind's CRD")
}

const website = `apiVersion: examples.stagehost.dev/v1
kind: Website
metadata:
  name: hello
spec:
  html: hi
`

func TestRenderTakesFilesAsPeopleSaveThem(t *testing.T) {
	e := newOfflineEnv(t)
	e.examplePlugins("website")
	render := func(code int, text string, flags ...string) printed {
		t.Helper()
		return e.cli(code, append([]string{"render", "--plugins", e.dir, e.saved("in.yaml", []byte(text))}, flags...)...)
	}
	want := render(0, website).says("image: nginx:1.27-alpine", "kind: Service", "url: http://hello.default.svc", "wait RollingOut")
	asJSON, err := yaml.YAMLToJSON([]byte(website))
	e.must(err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(website)
	e.must(err)
	const other = `{"apiVersion": "other.test/v1", "kind": "Unknown", "metadata": {"name": "x", "annotations": {"a": "\/\ud83d\ude00"}}}`
	for name, text := range map[string]string{
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll("---\n# a comment\n---\n"+website+"---\n", "\n", "\r\n"),
		"UTF-16":       utf16, "JSON": string(asJSON), "CR": strings.ReplaceAll("# a comment\n"+website, "\n", "\r"), "1.0": website + "  replicas: 1.0\n",
		"JSON stream": other + "\n" + string(asJSON), "its own output": render(0, website, "--marks").stdout,
		"kubectl get": "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: \"\"}\nitems:\n- " + strings.ReplaceAll(strings.Replace(website, "  name: hello",
			"  name: hello\n  namespace: default\n  uid: \"1\"\n  resourceVersion: \"812\"\n  creationTimestamp: \"2026-01-01T00:00:00Z\"", 1)+"status: {gone: 1}", "\n", "\n  "),
	} {
		if diff := cmp.Diff(want.stdout, render(0, text).stdout); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}

	const before = "# first\n---\n"
	for text, mistake := range map[string]string{
		before + website + "  replicas: two\n":                                 "in.yaml: line 9: spec.replicas must be of type integer",
		before + website + "  replica: 2\n":                                    "in.yaml: line 9: a Website has no field spec.replica",
		before + website + "  html: again\n":                                   `in.yaml: line 9: key "html" already set`,
		before + website + " misplaced: 1\n":                                   "in.yaml: line 8: did not find expected key",
		before + strings.Replace(website, "  name: hello", "  nam: hello", 1):  "in.yaml: line 5: an object needs metadata.name",
		before + strings.Replace(website, "kind: Website", "kind: WebSite", 1): "in.yaml: line 3: there is no kind WebSite",
		before + strings.Replace(website, "  html: hi", "  image: nginx", 1):   "in.yaml: line 7: spec.html is required",
		"{apiVersion: v1, kind: Secrett, metadata: {name: a}}":                 `in.yaml: line 1: there is no kind "Secrett"`,
		website + "---\n" + website:                                            "in.yaml: line 8: Website hello is there twice",
		"[\n\n" + strings.Replace(string(asJSON), `"hi"`, "1", 1) + "]":        "in.yaml: line 3: spec.html must be of type string",
		other: "the files hold no object that the plugins reconcile; they serve Website",
	} {
		render(2, text).says(mistake)
	}
	render(2, strings.Replace(website, "name: hello", "name: 1st", 1)).says("in.yaml: line 4: Website default/1st is refused: metadata.name")

	// People name an object's file as they do the module.
	beside, module := filepath.Join(e.dir, "website.yaml"), filepath.Join(e.dir, "website.wasm")
	e.must(os.WriteFile(beside, []byte(website), 0o600))
	e.cli(0, "render", "--plugins", module, beside)
	e.must(os.WriteFile(beside, []byte("{apiVersion: stagehost.dev/v1alpha1, kind: Plugn, metadata: {name: website}}"), 0o600))
	e.cli(1, "inspect", module).says(`kind "Plugn"`)
	e.cli(1, "inspect", e.dir).says("name a .wasm file")
}

func TestRenderGivesTheSameRandomNumbersInEveryRun(t *testing.T) {
	e := newOfflineEnv(t)
	e.drop(e.provider().version("v1", script{"make": {{Unless: "object.status.saved", Do: puppet.Remember}}}))
	files := []string{e.saved("a.yaml", encode(e.thing("a").with(nil))), e.saved("b.yaml", encode(e.thing("b").with(nil)))}
	render := func() string {
		return e.cli(0, append([]string{"render", "--plugins", e.dir, "-o", "json"}, files...)...).says("do not apply a password").stdout
	}
	first := render()
	if saved := gjson.Get(first, "@dig:saved").Array(); len(saved) != 2 || saved[0].Raw == saved[1].Raw {
		t.Errorf("two objects should get different numbers:\n%s", first)
	}
	if second := render(); second != first {
		t.Errorf("%s\nand then\n%s", first, second)
	}
}

func TestRenderNamesCommonMistakes(t *testing.T) {
	e := newOfflineEnv(t)
	e.drop(e.provider())
	const head = "apiVersion: offline.test/v1\nkind: Thing\nmetadata:\n"
	for text, want := range map[string]string{
		head + "\tname: a\n":                  "line 4 is indented with a tab",
		"```yaml\n" + head + "  name: a\n```": "line 1 is a Markdown fence",
		head + "  name: My_Thing\n":           `line 4: metadata.name: Invalid value: "My_Thing"`,
	} {
		e.cli(2, "render", "--plugins", e.dir, e.saved("a.yaml", []byte(text))).says(want)
	}
}

func TestNewLooksUpWhatItExtends(t *testing.T) {
	e := newEnv(t)
	p := e.provider().version("v1", nil)
	p.CRDs = []string{string(encode(e.definition("IPAMThing", crdVersion("v1alpha2", true, openSchema))))}
	p.Provides[0].APIVersion, p.Provides[0].Kind = e.group+"/v1alpha2", "IPAMThing"
	extend := func(flags ...string) printed {
		return e.cli(0, append([]string{"new", filepath.Join(t.TempDir(), "more"), "--extends", "ipamthings." + e.group}, flags...)...)
	}
	extend().says("kind Ipamthing of "+e.group+"/v1.", "That is a guess")
	found := "kind IPAMThing of " + e.group + "/v1alpha2."
	extend("--plugins", e.saved("p.wasm", e.module(p))).says(found).doesNotSay("guess")
	e.serve(p)
	e.until(func() error {
		return unless(strings.Contains(extend().stdout, found), "the kind is not found in the cluster")
	})
}
