package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// The passes of these tests end with continue, which sets no timer.

func TestEveryReadBecomesAWatch(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	secret, later := e.secret("input"), ref{e.group + "/v1", "Later", e.ns, "x"}
	a := e.scripted("a", script{"make": {
		saving("secret", "[error.reason,result.data.k].0", read(secret)),
		saving("listed", "result.items.#.metadata.name", call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "pick=me"})),
		saving("later", "[error.reason,result.kind].0", read(later)),
	}})
	e.settles(a, ready, "True", "status.saved", `{"later":"NoKindMatch","listed":[],"secret":"NotFound"}`)

	e.create(secret, obj{"data": obj{"k": "MQ=="}})
	e.gets(a, "status.saved.secret", "MQ==")
	e.patch(secret, obj{"data": obj{"k": "Mg=="}})
	e.gets(a, "status.saved.secret", "Mg==")
	e.delete(secret)
	e.gets(a, "status.saved.secret", "NotFound")

	passes := len(e.passes("a"))
	picked := e.create(e.configMap("picked"), nil)
	e.create(e.configMap("elsewhere").in(e.namespace(e.ns+"-far")), obj{"metadata": obj{"labels": obj{"pick": "me"}}})
	e.label(picked, "pick", "me")
	e.gets(a, "status.saved.listed", `["picked"]`)
	e.label(picked, "pick", nil)
	e.gets(a, "status.saved.listed", `[]`)
	if got := len(e.passes("a")) - passes; got > 3 { // the pass before may have been logged late
		t.Errorf("%d passes for two changes to the list", got)
	}

	e.createJSON(encode(e.definition("Later")))
	e.gets(a, "status.saved.later", "NotFound")
	e.create(later, nil)
	e.gets(a, "status.saved.later", "Later")
	requests := e.audit()
	e.delete(crd("laters." + e.group))
	e.gets(a, "status.saved.later", "NoKindMatch")
	isDiscovery := func(r testenv.Request) bool { return strings.Split(r.RequestURI, "?")[0] == "/apis/"+later.apiVersion }
	if asked := only(requests(), isDiscovery); len(asked) > 0 {
		t.Errorf("the host sent %v, whose answer may still have the kind", asked)
	}

	// The same kind comes back with the other scope.
	definition := e.definition("Later")
	definition["spec"].(obj)["scope"] = "Cluster"
	e.goes(crd("laters." + e.group))
	e.createJSON(encode(definition))
	e.rescript(a, script{"more": {saving("discovered", "result", call(abi.ImportKubeDiscover, later.request()))}})
	e.gets(a, "status.saved.discovered", `{"namespaced":false,"resource":"laters"}`, "status.saved.later", "NotFound")
}

func TestListPages(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	for _, name := range []string{"e", "d", "c", "b", "a"} {
		e.create(e.secret(name), obj{"data": obj{"k": "MQ=="}})
	}
	page := func(key string, limit int, token string) puppet.Step {
		return saving(key, "[result.items.#.metadata.name,result.continue,result.items.0.data.k]",
			call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": "Secret", "limit": limit, "continue": token}))
	}
	a := e.scripted("a", script{"make": {page("first", 4, ""), page("last", 4, e.ns+"/d")}})
	e.settles(a, "status.saved.first", `[["a","b","c","d"],"`+e.ns+`/d","MQ=="]`, "status.saved.last", `[["e"],"MQ=="]`)
}

func TestDeleteWakesWhenTheObjectGoes(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	held := e.create(e.configMap("held"), obj{"metadata": obj{"finalizers": []string{"example.com/hold"}}})
	wrongUID := held.request()
	wrongUID["uid"] = "another"
	a := e.scripted("a", script{"make": {
		saving("wrongUID", "error.reason", call(abi.ImportKubeDelete, wrongUID)), saving("gone", "result.gone", call(abi.ImportKubeDelete, held.request())),
	}})
	e.settles(a, "status.saved", `{"gone":false,"wrongUID":"Conflict"}`)
	e.patch(held, obj{"metadata": obj{"finalizers": nil}})
	e.gets(a, "status.saved.gone", "true")
}

// watchLog follows which of the host's watches are open.
type watchLog struct {
	*env
	reader *testenv.AuditReader
	open   map[string]string
}

func (e *env) watches() *watchLog {
	reader, err := e.cluster.Audit(e.Context())
	e.must(err)
	return &watchLog{e, reader, map[string]string{}}
}

// now returns the open watches, but for those of the host's own needs, as paths with their field selectors.
func (w *watchLog) now() (paths []string) {
	requests, err := w.reader.Next(w.Context(), "stagehost")
	w.must(err)
	for _, r := range only(requests, func(r testenv.Request) bool { return r.Verb == "watch" }) {
		path, _, _ := strings.Cut(r.RequestURI, "?")
		if w.open[r.AuditID] = strings.TrimSuffix(path+"#"+r.ObjectRef.Name, "#"); r.Stage == "ResponseComplete" {
			delete(w.open, r.AuditID)
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Values(w.open)), func(path string) bool {
		return strings.Contains(path, "stagehost.dev") || strings.HasSuffix(path, "customresourcedefinitions")
	})
}

func (w *watchLog) become(want ...string) {
	w.Helper()
	w.until(func() error {
		got := w.now()
		return unless(slices.Equal(got, want), "open watches (-want +got):\n%s", cmp.Diff(want, got))
	})
}

func TestWatchesStayWithinGrantsAndEnd(t *testing.T) {
	e := newEnv(t)
	listed := e.namespace(e.ns + "-listed")
	named, inListed := rule("get", "services"), rule("get", "configmaps")
	named.ResourceNames, inListed.Namespaces = []string{"one"}, []string{listed}
	watches := e.watches()
	e.serve(e.provider().withoutDelete().granted(rule("get", "secrets"), named, inListed))
	secret := e.create(e.secret("input"), obj{"data": obj{"k": "MQ=="}})
	e.create(e.secret("unread"), nil)
	requests := e.audit()
	reads := script{"make": {
		read(secret), saving("a", "error.reason", read(ref{"v1", "Service", e.ns, "one"})), saving("b", "error.reason", read(e.configMap("x").in(listed))),
	}}
	a, b := e.scripted("a", reads), e.scripted("b", reads)
	e.settles(a, ready, "True")
	e.settles(b, ready, "True")
	things, secrets := "/apis/"+e.group+"/v1/things", "/api/v1/namespaces/"+e.ns+"/secrets"
	watches.become("/api/v1/namespaces/"+listed+"/configmaps", secrets, "/api/v1/namespaces/"+e.ns+"/services#one", things)

	// The watch carries no bodies, so a Secret is fetched, and once for each version.
	secretGets := func() string {
		return fmt.Sprint(only(requests(), func(r testenv.Request) bool { return r.Verb == "get" && r.ObjectRef.Resource == "secrets" }))
	}
	if got := secretGets(); !strings.Contains(got, "/input") || strings.Contains(got, "unread") {
		t.Errorf("Secrets fetched: %s", got)
	}
	e.poke(a)
	if got := secretGets(); got != "[]" {
		t.Errorf("Secrets fetched again: %s", got)
	}

	e.delete(a)
	e.rescript(b, script{"make": {read(secret)}})
	watches.become(secrets, things)
	e.remove("things.wasm")
	watches.become()
}

func TestStateAndCache(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider(), "--workers", "1")
	get := func(name, key string) puppet.Step { return saving(key, "[result]|@tostr", call(name, obj{"key": key})) }
	writer := e.scripted("writer", script{
		"check":  {call(abi.ImportStateSet, obj{"key": "state", "value": obj{"n": 1}}), call(abi.ImportCacheSet, obj{"key": "cache", "value": "token"})},
		"report": {get(abi.ImportStateGet, "things/state"), call(abi.ImportEvent, obj{"type": "Warning", "reason": "Noted", "message": "from a phase"})},
	})
	e.settles(writer, "status.saved.things/state", `[{"n":1}]`)
	e.getsEvent(writer, "Warning Noted", "from a phase")

	reads := obj{"spec": obj{"script": script{"make": {get(abi.ImportStateGet, "state"), get(abi.ImportCacheGet, "cache")}}}}
	e.settles(e.create(e.thing("near"), reads), "status.saved.state", "[null]", "status.saved.cache", `["token"]`)
	e.settles(e.create(e.thing("far").in(e.namespace(e.ns+"-far")), reads), "status.saved.cache", "[null]")
}

// The pass reads, is held while someone changes what it read, and then makes a write that changes nothing.
func TestAWriteThatChangesNothingHidesNobodysChange(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	list := func(name string) puppet.Step {
		return call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "for=" + name})
	}
	input := func(name string, finalizers ...string) ref {
		return e.create(e.configMap(name), obj{"data": obj{"k": "old"}, "metadata": obj{"labels": obj{"for": name}, "finalizers": finalizers}})
	}
	listed, deleted := input("listed"), input("deleted", "example.com/hold")
	e.delete(deleted)
	scaled := e.create(e.deployment("scaled"), obj{"metadata": obj{"annotations": obj{"k": "old"}}, "spec": obj{
		"replicas": 0, "selector": obj{"matchLabels": obj{"a": "b"}},
		"template": obj{"metadata": obj{"labels": obj{"a": "b"}}, "spec": obj{"containers": []obj{{"name": "c", "image": "i"}}}},
	}})
	e.gets(scaled, "status.observedGeneration", "1")
	scale := scaled.request()
	scale["subresource"], scale["patch"] = "scale", obj{"spec": obj{"replicas": 0}}

	for _, c := range []struct {
		object      ref
		read, write puppet.Step
		change      obj
	}{
		{listed, saving("k", "result.items.0.data.k", list("listed")), patchOf(listed, abi.PatchMerge, obj{"data": obj{"absent": nil}}), obj{"data": obj{"k": "new"}}},
		{deleted, saving("k", "result.data.k", read(deleted)), call(abi.ImportKubeDelete, deleted.request()), obj{"data": obj{"k": "new"}}},
		{scaled, saving("k", "result.metadata.labels.k", read(scaled)), call(abi.ImportKubePatch, scale), obj{"metadata": obj{"labels": obj{"k": "new"}}}},
	} {
		// A patch, unlike a read, leaves no dependency on the gate.
		gate := e.secret("gate-" + c.object.name)
		arrived := e.secret("arrived-" + c.object.name)
		thing := e.scripted(c.object.name, script{"make": {
			c.read,
			saving("arrived", "none", call(abi.ImportKubeCreate, obj{"object": arrived.with(nil)})),
			with(puppet.Await, patchOf(gate, abi.PatchMerge, obj{})),
			c.write,
		}})
		e.gets(arrived)
		e.patch(c.object, c.change)
		e.create(gate, nil)
		e.gets(thing, "status.saved.k", "new")
	}
	e.patch(deleted, obj{"metadata": obj{"finalizers": nil}})
}

func TestAListByFieldWakesOnlyForWhatItPicks(t *testing.T) {
	e := newEnv(t)
	for name, owner := range map[string]string{"one": "a", "two": "b"} {
		e.create(e.configMap(name), obj{"data": obj{"owner": owner}})
		e.create(e.secret(name), obj{"type": "test/" + owner})
	}
	list := func(key, kind, selector string) puppet.Step {
		return saving(key, "result.items.#.metadata.name", call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": kind, "fieldSelector": selector}))
	}
	e.serve(e.provider().version("v1", nil))
	a := e.scripted("a", script{"make": {
		list("maps", "ConfigMap", "data.owner=a"),
		list("secrets", "Secret", "type=test/b,metadata.name!=one"),
		saving("bad", "error.message", call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": "ConfigMap", "fieldSelector": "a[0]=b"})),
	}})
	e.settles(a, "status.saved.maps", `["one"]`, "status.saved.secrets", `["two"]`, "status.saved.bad", "~is not a path")

	before := len(e.untilPasses("a", 1)) // a pass is logged after its status is written
	e.label(e.configMap("two"), "k", "v")
	e.patch(e.configMap("two"), obj{"data": obj{"other": "x"}})
	e.patch(e.configMap("two"), obj{"data": obj{"owner": "a"}})
	e.gets(a, "status.saved.maps", `["one","two"]`)
	if passes := len(e.untilPasses("a", before+1)) - before; passes != 1 {
		t.Errorf("three changes, of which one matters, gave %d passes", passes)
	}
	e.patch(e.configMap("one"), obj{"data": obj{"owner": nil}})
	e.gets(a, "status.saved.maps", `["two"]`)
}
