package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func TestDiffShowsEveryWriteAndStoresNone(t *testing.T) {
	e := newEnv(t)
	var gets, others atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		map[bool]*atomic.Int32{true: &gets, false: &others}[r.Method == http.MethodGet].Add(1)
	}))
	defer server.Close()
	kept, changed, pruned, added := e.configMap("$NAME-kept"), e.configMap("$NAME-changed"), e.configMap("$NAME-pruned"), e.configMap("$NAME-added")
	secret := func(value string) obj { return e.secret("$NAME").with(obj{"stringData": obj{"password": value}}) }
	p := e.provider()
	p.Permissions.HTTP = []abi.HTTPRule{{Origin: server.URL}}
	serving := p.version("v1", script{"make": {apply(data(kept, "1"), data(changed, "1"), data(pruned, "1"), secret("old-secret"))}})
	e.serve(serving)
	e.serve(e.extension("extra", abi.Extends{Name: "add"}).version("v1", script{"add": {apply(data(e.configMap("$NAME-extra"), "1"))}}))
	a, b := e.scripted("a", nil), e.create(e.thing("b"), obj{"spec": obj{"poison": true}})
	loose, doomed := e.create(e.configMap("loose"), obj{"data": obj{"k": "1"}}), e.create(e.configMap("doomed"), nil)
	e.settles(a, ready, "True")
	e.settles(b, ready, "True")
	e.stop()

	requests := e.audit()
	e.cli(0, "diff", e.saved("same.wasm", e.module(serving))).says("Objects: 2. Changes: 0. Crashes: 0.")
	elsewhere := e.configMap("inside").in(e.ns + "-new")
	p.CRDs = append(p.CRDs, string(encode(e.definition("Other"))))
	candidate := e.saved("new.wasm", e.module(p.version("v2", script{"make": {
		when("object.spec.poison", do(puppet.Panic)),
		apply(data(kept, "1"), data(changed, "2"), data(added, "1"), secret("new-secret"), namespace(elsewhere.namespace).with(nil), data(elsewhere, "1")),
		saving("readBack", "result.data.k", read(added)),
		patchOf(loose, abi.PatchMerge, obj{"data": obj{"k": "2"}}), patchOf(loose, abi.PatchMerge, obj{"data": obj{"j": "3"}}),
		call(abi.ImportKubeCreate, obj{"object": data(e.configMap("created"), "1")}), call(abi.ImportKubeDelete, doomed.request()),
		call(abi.ImportEvent, obj{"reason": "Told", "message": "hello"}), call(abi.ImportHTTPFetch, obj{"url": server.URL}),
		saving("post", "error.reason", call(abi.ImportHTTPFetch, obj{"method": "POST", "url": server.URL})),
	}})))
	found := e.cli(1, "diff", candidate, "-o", "json")
	for object, action := range map[string]string{
		"CustomResourceDefinition others." + e.group: "create", "Namespace " + elsewhere.namespace: "create", "ConfigMap " + elsewhere.namespace + "/inside": "create",
		"ConfigMap NS/a-changed": "change", "ConfigMap NS/a-added": "create", "ConfigMap NS/a-pruned": "prune", "Secret NS/a": "change", "Thing NS/a": "change",
		"ConfigMap NS/created": "create", "ConfigMap NS/doomed": "delete", "ConfigMap NS/loose": "change", "Thing NS/b": "change",
	} {
		found.gives(`changes.#(object=="`+strings.Replace(object, "NS", e.ns, 1)+`").action`, action)
	}
	found.gives("changes.#", "12", "crashes.#.name", `["b"]`, `changes.#(object%"*/loose").after.data`, `{"j":"3","k":"2"}`,
		`changes.#(object%"Thing */a").after.status.saved`, `{"post":"ServiceUnavailable","readBack":"1"}`).says("held back")
	text := e.cli(1, "diff", candidate).says("# prune ConfigMap "+e.ns+"/a-pruned, for Thing", "-  k: \"1\"\n+  k: \"2\"", "+  password: '*** (after)'", "# crash on Thing "+e.ns+"/b", "told to panic")
	if strings.Contains(found.stdout+text.stdout, "bmV3LXNlY3JldA") {
		t.Error("a Secret's value is shown")
	}

	sent := only(requests(), testenv.Request.IsWrite)
	stored := only(sent, func(r testenv.Request) bool { return !strings.Contains(r.RequestURI, "dryRun=All") })
	if len(sent) == 0 || len(stored) > 0 || gets.Load() != 2 || others.Load() > 0 {
		t.Errorf("of %d writes these were no dry run: %v; %d GET requests and %d others", len(sent), stored, gets.Load(), others.Load())
	}
	e.has(doomed)
	e.has(e.configMap("a-pruned"))

	e.cli(2, "diff", e.saved("bad.wasm", []byte("text"))).says("bad.wasm does not load")
	e.ownCache()
	e.cli(2, "diff", candidate).says("plugin extra is in the same pipeline", "--plugins")
	e.cli(1, "diff", candidate, "--plugins", e.dir, "-n", "default").says("Objects: 0. Changes: 1.")
}
