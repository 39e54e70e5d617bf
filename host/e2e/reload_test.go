package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// tagged is a provider that puts its version in each object's status.
func (e *env) tagged(tag string, work ...puppet.Step) spec {
	return e.provider().version(tag, script{"make": work, "report": {status(obj{"by": "$TAG"})}})
}

func TestHoweverAFileArrives(t *testing.T) {
	e := newEnv(t)
	e.start()
	e.serve(e.tagged("dropped"))
	a := e.scripted("a", nil)
	e.gets(a, "status.by", "dropped")
	path := filepath.Join(e.dir, "things.wasm")
	serves := func(tag string) {
		t.Helper()
		e.gets(a, "status.by", tag)
		e.gets(plugin("things"), ready, "True", "status.serving.version", tag)
	}

	// As cp -p does it: the same inode, size and time.
	before, err := os.Stat(path)
	e.must(err)
	e.must(os.WriteFile(path, e.module(e.tagged("copied")), 0o600))
	e.must(os.Chtimes(path, before.ModTime(), before.ModTime()))
	serves("copied")

	slow := e.module(e.tagged("slow"))
	file, err := os.Create(path)
	e.must(err)
	_, err = file.Write(slow[:len(slow)/2])
	e.must(err)
	e.gets(plugin("things"), message, "~truncated", "status.serving.version", "copied")
	e.settles(e.scripted("meanwhile", nil), "status.by", "copied")
	_, err = file.Write(slow[len(slow)/2:])
	e.must(err)
	e.must(file.Close())
	serves("slow")

	for _, name := range []string{"things.wasm~", "things.wasm.bak", ".things.wasm.swp", "#things.wasm#", ".#things.wasm", "things copy.wasm", "README.md"} {
		e.write(name, e.module(e.tagged("backup")))
	}
	e.must(os.Mkdir(filepath.Join(e.dir, "folder.wasm"), 0o700))
	e.gets(plugin("things"), message, "~ignoring things copy.wasm, since things.wasm", "status.serving.version", "slow")
	e.remove("things copy.wasm")

	e.write("Upper.WASM", e.module(e.tagged("upper")))
	e.remove("things.wasm")
	serves("upper")
	e.write("Upper.yml", []byte("\ufeff# settings\r\n---\r\napiVersion: stagehost.dev/v1alpha1\r\nkind: Plugin\r\nspec:\r\n  config: {from: yml}\r\n"))
	e.gets(plugin("things"), "status.serving.config.from", "yml", "status.file", "Upper.WASM")

	// As the kubelet does it: files are links through ..data, which is swapped.
	mount := func(tag string) {
		e.must(os.Mkdir(filepath.Join(e.dir, ".."+tag), 0o700))
		e.must(os.WriteFile(filepath.Join(e.dir, ".."+tag, "things.wasm"), e.module(e.tagged(tag)), 0o600))
		e.must(os.Symlink(".."+tag, filepath.Join(e.dir, "..data_tmp")))
		e.must(os.Rename(filepath.Join(e.dir, "..data_tmp"), filepath.Join(e.dir, "..data")))
	}
	mount("volume1")
	e.must(os.Symlink("..data/things.wasm", path))
	serves("volume1")
	mount("volume2")
	serves("volume2")
	if plugins := e.list(plugin("")); len(plugins) != 1 {
		t.Errorf("plugins: %v", plugins)
	}
}

func TestAPassFinishesOnItsVersionAndRealChangesGoFirst(t *testing.T) {
	e := newEnv(t)
	e.serve(e.tagged("v1"), "--workers", "1")
	var idle []ref
	for _, name := range strings.Fields("i1 i2 i3 i4 i5") {
		idle = append(idle, e.scripted(name, nil))
		e.settles(idle[len(idle)-1])
	}
	gate := e.configMap("gate")
	e.scripted("slow", script{"make": {with(puppet.Await, read(gate))}})
	e.untilLogged("object=" + e.ns + "/slow plugin=things phase=make")

	e.serve(e.tagged("v2"))
	e.rescript(idle[3], script{"check": {}})
	e.serve(e.tagged("v3")) // by when the host has long seen that change
	swapped := len(e.log())
	e.create(gate, nil)
	for _, r := range idle {
		e.gets(r, "status.by", "v3")
	}
	if first := e.passes("slow")[0]; first != "v1:check v1:make v1:more v1:report" {
		t.Errorf("the pass ran %s", first)
	}
	log := e.log()[swapped:]
	for _, r := range idle {
		if strings.Index(log, "/"+r.name+" ") < strings.Index(log, "/"+idle[3].name+" ") {
			t.Errorf("%s, which had not changed, went before the one that had", r)
		}
	}
}

func TestSettings(t *testing.T) {
	e := newEnv(t)
	e.settings("things", obj{"config": obj{"n": 1}})
	e.serve(e.provider().version("", script{"make": {saving("config", "config|@tostr", puppet.Step{})}}))
	a, things := e.scripted("a", nil), plugin("things")
	e.gets(a, "status.saved.config", `{"n":1}`)
	e.settings("things", obj{"config": obj{"n": 2}})
	e.gets(a, "status.saved.config", `{"n":2}`)
	e.gets(things, reason, "Probation", "status.lastGood.config.n", "1")

	// The file has the last word.
	e.patch(things, obj{"spec": obj{"config": obj{"n": 3}}})
	e.gets(things, "spec.config.n", "2")
	e.getsEvent(things, "SpecOverridden x1", "edit that file")

	const head = "apiVersion: stagehost.dev/v1alpha1\nkind: Plugin\n"
	for text, want := range map[string]string{
		head + "spec: {grant: {}}":                    `unknown field "spec.grant"`,
		head + "spec: {limits: {memory: 64MB}}":       `spec.limits.memory is "64MB"`,
		head + "spec: {limits: {timeout: 5}}":         "spec.limits.timeout is 5",
		head + "spec: [":                              "line 3",
		head + "spec: {limits: {events: 0}}":          "spec.limits.events",
		head + "metadata: {name: other}":              "change metadata.name",
		"apiVersion: " + e.group + "/v1\nkind: Thing": "must have stagehost.dev/v1alpha1 and Plugin",
	} {
		e.write("things.yaml", []byte(text))
		e.gets(things, ready, "False", message, "~things.yaml", message, "~"+want, "status.serving.config.n", "2")
	}

	e.settings("things", obj{"limits": obj{"memory": 64}})
	e.gets(things, message, "~memory limit of 64 bytes", message, "~does not load")
	e.write("thigns.yaml", []byte(head))
	e.untilLogged("file=thigns.yaml")

	e.remove("things.yaml")
	e.gets(a, "status.saved.config", `{}`)
	e.patch(things, obj{"spec": obj{"config": obj{"n": 4}}})
	e.gets(a, "status.saved.config", `{"n":4}`)

	for _, invalid := range []obj{
		{"limits": obj{"timeout": "soon"}}, {"limits": obj{"memory": "lots"}}, {"rollout": obj{"probation": "-1s"}},
		{"grants": obj{"kube": []abi.KubeRule{rule("watch", "pods")}}}, {"grants": obj{"http": []obj{{"origin": "example.com"}}}},
	} {
		if e.tryPatch(things, obj{"spec": invalid}) == nil {
			t.Errorf("the API server took %v", invalid)
		}
	}
}

func TestProviderTypeSettings(t *testing.T) {
	e := newEnv(t)
	e.start()
	e.create(e.things(), obj{"spec": obj{"workers": 1, "disabledPhases": []string{"things/more"}}})
	e.serve(e.provider())
	e.settles(e.scripted("a", nil))
	e.untilLastPass("a", "check make report")
	e.has(e.things(), `status.pipeline.#.name`, `["check","make","more","report","clean"]`, "status.pipeline.2.disabled", "true")
	e.untilLogged("workers=1")

	e.patch(e.things(), obj{"spec": obj{"workers": 3, "disabledPhases": []string{"typo"}}})
	e.gets(e.things(), reason, "UnknownPhase", message, "~typo")
	e.untilLogged("workers=3")
	e.untilLastPass("a", allPhases)
}

func TestRemovingAProviderLeavesItsObjects(t *testing.T) {
	e := newEnv(t)
	p := e.tagged("v1", apply(e.configMap("$NAME").with(nil)))
	e.serve(p)
	a, b, c := e.scripted("a", nil), e.scripted("b", nil), e.scripted("c", nil)
	for _, r := range []ref{a, b, c} {
		e.settles(r, ready, "True")
	}
	release := func(args ...string) (string, bool) {
		return command(t, append([]string{"release", "--kubeconfig", e.kubeconfig, e.things().name}, args...)...)
	}
	if output, ok := release(); ok || !strings.Contains(output, "remove the plugin first") {
		t.Error(output)
	}

	e.remove("things.wasm")
	e.gets(plugin("things"), reason, "Absent", message, "~kubectl delete plugin things")
	e.gets(e.things(), ready, "False", message, "~stagehost release "+e.things().name)
	e.delete(a)
	e.stop()
	e.start()
	e.has(a, finalizers, hostFinalizer)
	e.has(e.configMap("a"))
	e.serve(p)
	e.goes(a)
	e.untilLastPass("a", "v1:clean")

	e.remove("things.wasm")
	e.delete(plugin("things"))
	e.gets(e.things(), message, "~there is no plugin things")
	e.isAbsent(plugin("things"))
	e.delete(b)
	if output, ok := release("--dry-run"); !ok || strings.Count(output, "would be released") != 2 {
		t.Error(output)
	}
	if output, ok := release("b", "--dry-run", "-o", "json"); !ok || gjson.Get(output, "@ugly").Raw != `{"objects":["Thing `+e.ns+`/b"],"released":false}` {
		t.Error(output)
	}
	e.has(b, finalizers, hostFinalizer)
	if output, ok := release("b", "-n", e.ns); !ok || output != "Thing "+e.ns+"/b released\n" {
		t.Error(output)
	}
	e.goes(b)
	e.has(c, finalizers, hostFinalizer)
	if output, ok := release(); !ok {
		t.Error(output)
	}
	e.has(c, finalizers, "")
	e.has(e.configMap("c"))
}
