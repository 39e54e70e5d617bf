package e2e

import (
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"k8s.io/client-go/util/cert"

	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

var importsOthers = flag.Bool("import", false, "download other people's operators, and compare them natively and imported")

func newImportEnv(t *testing.T) *env {
	if !*importsOthers {
		t.Skip("make test-import runs this")
	}
	e := newEnv(t)
	e.slow, e.spent = true, true
	return e
}

// publicOperator is somebody else's, in a directory of the test's.
type publicOperator struct {
	*env
	name, dir, main string
	// crds and webhooks are paths within dir.
	crds, webhooks    string
	importFlags       []string
	args, environment []string
	// nativeArgs are added for the native process. PORT and CERTS in them stand for those of its webhook server.
	nativeArgs []string
	// listensIn is the file that has the native process listen on every interface. That build gets loopback in its place.
	listensIn string
	program   string

	// scenario plays in a namespace, and waits until the operator is done. It returns the objects that the operator has had a hand in.
	scenario func(namespace string) []ref
	// converted are the CRDs that must be handed to the host.
	converted []string
	// random are the paths whose values differ from run to run.
	random []string
}

// runWithGo runs a script with the caller's home, where Go has its caches.
func (e *env) runWithGo(dir, script string) string {
	e.Helper()
	cmd := exec.CommandContext(e.Context(), "bash", "-euo", "pipefail", "-c", script)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr = dir, &complaints
	output, err := cmd.Output()
	e.must(unless(err == nil, "%s\n%v\n%s%s", script, err, output, &complaints))
	return string(output)
}

// download returns a copy of a module from the Go proxy.
func (e *env) download(module string) string {
	e.Helper()
	dir := filepath.Join(e.TempDir(), "source")
	from := gjson.Get(e.runWithGo(e.TempDir(), "go mod download -json "+module), "Dir").Str
	e.must(os.CopyFS(dir, os.DirFS(from)))
	return dir
}

// objectsIn reads the objects of some kinds from a file, or from a directory's.
func (e *env) objectsIn(path string, kinds *regexp.Regexp) (objects []gjson.Result) {
	e.Helper()
	files, _ := filepath.Glob(filepath.Join(path, "*.yaml"))
	if files == nil {
		files = []string{path}
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		e.must(err)
		documents, err := source.Documents(text)
		e.must(err)
		for _, document := range documents {
			if object := gjson.ParseBytes(document); kinds.MatchString(object.Get("kind").Str) {
				objects = append(objects, object)
			}
		}
	}
	return objects
}

var isCRD = regexp.MustCompile(`^CustomResourceDefinition$`)

func (e *env) installCRDs(path string) {
	for _, definition := range e.objectsIn(path, isCRD) {
		e.createJSON([]byte(definition.Raw))
		e.gets(crd(definition.Get("metadata.name").Str), `status.conditions.#(type=="Established").status`, "True")
	}
}

func (o publicOperator) imported(moreFlags ...string) []byte {
	o.Helper()
	flags := append([]string{"--name", o.name}, o.importFlags...)
	for _, entry := range o.environment {
		flags = append(flags, "--env", entry)
	}
	before := o.runWithGo(o.dir, "find . -type f -exec cksum {} + | sort | cksum")
	out, module := o.runImport(o.dir, slices.Concat(flags, moreFlags, []string{"--"}, o.args)...)
	if module == nil {
		o.Fatal(out.stdout)
	}
	if after := o.runWithGo(o.dir, "find . -type f -exec cksum {} + | sort | cksum"); after != before {
		o.Error("the import has changed the operator's directory")
	}
	o.Logf("%d bytes\n%s", len(module), out.stdout)
	return module
}

func (o publicOperator) buildNative() (binary string) {
	o.Helper()
	original := filepath.Join(o.dir, o.listensIn)
	text, err := os.ReadFile(original)
	o.must(err)
	onLoopback := strings.NewReplacer(`"0.0.0.0:`, `"127.0.0.1:`, " webhook.Options{", ` webhook.Options{Host: "127.0.0.1",`, "\twebhook.Options{", `webhook.Options{Host: "127.0.0.1",`)
	edited := onLoopback.Replace(string(text))
	if edited == string(text) {
		o.Fatalf("%s does not say where to listen", o.listensIn)
	}
	overlay := o.saved("overlay.json", encode(obj{"Replace": obj{original: o.saved("edited.go", []byte(edited))}}))
	binary = filepath.Join(o.TempDir(), o.program)
	o.must(testenv.GoBuild(o.Context(), o.dir, nil, "-overlay", overlay, "-o", binary, "./"+o.main))
	return binary
}

// startNative registers the operator's webhooks too. stop takes them away again.
func (o publicOperator) startNative(binary string) (_ *testenv.Process, stop func()) {
	o.Helper()
	address, certs := o.freeAddress(), o.TempDir()
	_, port, _ := net.SplitHostPort(address)
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	o.must(err)
	o.must(os.WriteFile(filepath.Join(certs, "tls.crt"), certificate, 0o600))
	o.must(os.WriteFile(filepath.Join(certs, "tls.key"), key, 0o600))

	cmd := exec.CommandContext(o.Context(), binary, o.args...)
	for _, arg := range o.nativeArgs {
		cmd.Args = append(cmd.Args, strings.NewReplacer("PORT", port, "CERTS", certs).Replace(arg))
	}
	cmd.Env = append(append(os.Environ(), o.environment...), "KUBECONFIG="+o.kubeconfig)
	native, err := testenv.StartCommand(cmd)
	o.must(err)
	o.Cleanup(native.Kill)
	o.until(func() error {
		if native.Exited() {
			o.Fatal(native.Output())
		}
		return unless(strings.Contains(native.Output(), "Starting workers") && strings.Contains(native.Output(), "Serving webhook server"), "%s", native.Output())
	})

	var configurations []ref
	for _, configuration := range o.objectsIn(filepath.Join(o.dir, o.webhooks), regexp.MustCompile(`WebhookConfiguration$`)) {
		text := configuration.Raw
		for i, hook := range configuration.Get("webhooks").Array() {
			at := obj{"url": "https://" + address + hook.Get("clientConfig.service.path").Str, "caBundle": certificate}
			text, err = sjson.Set(text, fmt.Sprintf("webhooks.%d.clientConfig", i), at)
			o.must(err)
		}
		o.createJSON([]byte(text))
		configurations = append(configurations, ref{"admissionregistration.k8s.io/v1", configuration.Get("kind").Str, "", configuration.Get("metadata.name").Str})
	}
	return native, func() {
		for _, configuration := range configurations {
			o.delete(configuration)
		}
		o.must(native.Stop())
	}
}

var timesAndIDs = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|"resourceVersion":"\d+"`)

// comparable returns objects without what differs from run to run. Their field managers stay.
func (o publicOperator) comparable(namespace string, refs []ref) (objects []any) {
	for _, r := range refs {
		o.has(r)
		text := o.get(r).Raw
		for _, path := range o.random {
			if gjson.Get(text, path).Exists() && r.kind == "Secret" {
				text, _ = sjson.Set(text, path, "random")
			}
		}
		text = timesAndIDs.ReplaceAllStringFunc(strings.ReplaceAll(text, namespace, "NAMESPACE"), func(match string) string {
			if strings.HasPrefix(match, `"`) {
				return `"resourceVersion":""`
			}
			return ""
		})
		// Entries of managedFields are in the order of their times, which are in whole seconds.
		managers := map[string]any{}
		for _, entry := range gjson.Get(text, "metadata.managedFields").Array() {
			managers[entry.Get("[manager,operation,subresource]").Raw] = entry.Get("fieldsV1").Value()
		}
		text, _ = sjson.Set(text, "metadata.managedFields", managers)
		objects = append(objects, gjson.Parse(text).Value())
	}
	return objects
}

func (o publicOperator) versionsOf(refs []ref) map[ref]string {
	versions := map[ref]string{}
	for _, r := range refs {
		versions[r] = o.get(r).Get("metadata.resourceVersion").Str
	}
	return versions
}

// compare plays the scenario natively, imported, and natively again. Each takes over what the earlier ones have left.
func (o publicOperator) compare() {
	binary, module := o.buildNative(), o.imported()
	o.installCRDs(filepath.Join(o.dir, o.crds))
	native, stop := o.startNative(binary)
	first := o.scenario(o.namespace("first"))
	want := o.comparable("first", first)
	o.Logf("the native process holds %s", residentMemory(native))
	stop()

	versions := o.versionsOf(first)
	isUnchanged := func(by string) {
		if now := o.versionsOf(slices.Collect(maps.Keys(versions))); !maps.Equal(now, versions) {
			o.Errorf("%s has changed objects that it took over: %s", by, cmp.Diff(fmt.Sprint(versions), fmt.Sprint(now)))
		}
	}
	o.write(o.name+".wasm", module)
	o.start()
	for _, name := range o.converted {
		o.annotate(crd(name), "stagehost.dev/installed-by", "plugin/"+o.name)
	}
	o.gets(plugin(o.name), ready, "True", "status.lastGood.digest", "~sha256:")
	second := o.scenario(o.namespace("second"))
	if diff := cmp.Diff(want, o.comparable("second", second)); diff != "" {
		o.Errorf("natively (-) and imported (+):\n%s", diff)
	}
	isUnchanged("the plugin")
	o.Logf("the host holds %s", residentMemory(o.host))

	// Going back, as the guide says.
	maps.Copy(versions, o.versionsOf(second))
	o.remove(o.name + ".wasm")
	o.delete(plugin(o.name))
	o.goes(plugin(o.name))
	o.until(func() error {
		left := slices.Concat(o.list(mutating("")), o.list(validating("")))
		return unless(len(left) == 0, "the host has left %d webhook configurations", len(left))
	})
	o.stop()
	for _, definition := range o.objectsIn(filepath.Join(o.dir, o.crds), isCRD) {
		o.patch(crd(definition.Get("metadata.name").Str), obj{"spec": obj{
			"versions": definition.Get("spec.versions").Value(), "conversion": obj{"strategy": "None", "webhook": nil},
		}})
	}
	_, stop = o.startNative(binary)
	o.scenario(o.namespace("third"))
	isUnchanged("the native process")
	stop()
}

func residentMemory(process *testenv.Process) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID())) // there is none off Linux
	return regexp.MustCompile(`VmRSS:\s*\d+ kB`).FindString(string(status))
}
