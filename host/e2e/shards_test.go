package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func (e *env) shard(name, selector string, flags ...string) *testenv.Process {
	e.Helper()
	return e.replica("Host is running", append(flags, "--shard-name", name, "--watch-label-selector", selector, "--leader-election-namespace", e.ns, "--leader-election-lease-duration", "5m")...)
}

func inShard(name string) obj { return obj{"metadata": obj{"labels": obj{"shard": name}}} }

func passedBy(host *testenv.Process) map[string]bool {
	names := map[string]bool{}
	for line := range strings.Lines(host.Output()) {
		if _, rest, found := strings.Cut(line, `msg="Pass ended"`); found {
			_, object, _ := strings.Cut(rest, " object=")
			object, _, _ = strings.Cut(object, " ")
			names[object[strings.Index(object, "/")+1:]] = true
		}
	}
	return names
}

func TestTwoShardsSplitAThousandObjects(t *testing.T) {
	e := newEnv(t)
	e.slow = true
	e.spent = true
	const objects, moves = 1000, 20
	e.drop(e.stamped("v1"))
	requests, metrics := e.audit(), e.freeAddress()
	a, rest := e.shard("a", "shard=a", "--metrics-bind-address", metrics), e.shard("rest", "shard!=a")
	e.load(objects, func(i int) obj { return inShard([]string{"a", "b"}[i%2]) })
	before := e.children(objects, "v1")
	e.until(func() error { return unless(len(passedBy(a))+len(passedBy(rest)) >= objects, "some have had no pass") })
	inA, inRest := passedBy(a), passedBy(rest)
	for i := range objects {
		if name := fmt.Sprint("o", i); inA[name] != (i%2 == 0) || inRest[name] == inA[name] {
			t.Fatalf("%s had a pass in a: %v, and in the rest: %v", name, inA[name], inRest[name])
		}
	}
	e.gets(plugin("things"), ready, "True", "status.shards.#.name", `["a","rest"]`)
	for _, name := range []string{"a", "rest"} {
		e.has(ref{"coordination.k8s.io/v1", "Lease", e.ns, "stagehost-" + name})
	}

	// Some move once, and some there and back.
	for i := range moves {
		r := e.thing(fmt.Sprint("o", i))
		for turn := range 1 + i%3 {
			e.label(r, "shard", []string{"a", "b"}[(i+turn+1)%2])
		}
		e.rescript(r, script{"report": {status(obj{"moved": true})}})
	}
	for i := range moves {
		e.settles(e.thing(fmt.Sprint("o", i)), ready, "True", "status.moved", "true", finalizers, hostFinalizer)
	}
	if !passedBy(rest)["o0"] || !maps.Equal(e.children(objects, "v1"), before) {
		t.Error("o0 has not moved, or a child was made again")
	}
	for _, r := range requests() {
		if r.Verb == "delete" || r.ObjectRef.Resource == "things" && (r.Verb == "list" || r.Verb == "watch") && !strings.Contains(r.RequestURI, "labelSelector=shard") {
			t.Errorf("a shard sent %s", r)
		}
	}
	var stillInA int
	for _, thing := range e.list(e.thing("")) {
		stillInA += strings.Count(thing.Get("metadata.labels.shard").Str, "a")
	}
	e.until(func() error {
		_, text := e.fetch("http://" + metrics + "/metrics")
		got := gauge(text, `stagehost_objects\{outcome="continue",type="things.`+e.group+`"\}`)
		return unless(int(got) == stillInA, "shard a has %v objects, want %d", got, stillInA)
	})

	e.delete(e.configMap("o0"))
	e.gets(e.configMap("o0"))
	e.delete(e.thing("o0"))
	e.goes(e.thing("o0"), e.configMap("o0"))
	e.cli(0, "explain", "thing."+e.group+"/o1", "-n", e.ns).says("make")
}

func TestShardsAgreeOnAPluginsStatus(t *testing.T) {
	e := newEnv(t)
	things, dirs := plugin("things"), []string{e.dir, t.TempDir()}
	dropIn := func(s spec, shards ...int) {
		for _, i := range shards {
			e.dir = dirs[i]
			e.drop(s)
		}
	}
	dropIn(e.stamped("v1"), 0)
	e.shard("a", "shard=a")
	dropIn(e.stamped("v1"), 1)
	b := e.shard("b", "shard=b")
	e.gets(things, reason, "Serving", "status.shards.#.serving.version", `["v1","v1"]`)
	e.patch(things, obj{"spec": obj{"rollout": obj{"probation": "1s"}}})
	inA, inB := e.create(e.thing("in-a"), inShard("a")), e.create(e.thing("in-b"), inShard("b"))
	e.settles(inA, ready, "True")
	e.settles(inB, ready, "True")

	// Version 2 has one more child, and another CRD.
	v2, added, definition := e.stamped("v2"), e.configMap("mover-added"), crd("things."+e.group)
	v2.script["more"] = steps{apply(data(e.configMap("$NAME-added"), "v"))}
	v2.CRDs = []string{string(encode(e.definition("Thing", crdVersion("v1", true, openSchema), crdVersion("v2", false, openSchema))))}
	dropIn(v2, 0)
	e.gets(things, ready, "False", reason, "ShardsDiffer", message, "~shard b: version v1", "status.shards.#.tried", "[true,true]")
	// It has done well in a, but b has never run it, so it is nothing to fall back to.
	e.patch(things, obj{"spec": obj{"config": obj{"changed": true}}})
	e.settles(things, "status.shards.#.tried", "[true,true]", "status.wanted.version", "v2", "status.shards.0.lastGood.version", "v1")
	e.has(definition, "spec.versions.#", "2")

	mover := e.create(e.thing("mover"), inShard("a"))
	e.gets(added)
	e.label(mover, "shard", "b")
	e.gets(e.configMap("mover"), "data.k", "v1")
	e.poke(mover)
	e.has(added)
	requests := e.audit()
	e.poke(inA)
	e.poke(inB)
	if writes := only(requests(), func(r testenv.Request) bool { return r.IsWrite() && r.ObjectRef.Resource == "plugins" }); len(writes) > 0 {
		t.Errorf("shards that differ undo each other: %v", writes)
	}
	dropIn(v2, 1)
	e.gets(things, reason, "Serving", "status.lastGood.version", "v2", "status.shards.#.lastGood.version", `["v2","v2"]`)

	// It crashes only on the objects of b, and a goes back too.
	for _, r := range []ref{inB, mover} {
		e.patch(r, obj{"spec": obj{"fatal": true}})
		e.settles(r, ready, "True")
	}
	dropIn(e.stamped("v3").version("v3", script{"check": {when("object.spec.fatal", do(puppet.Panic))}, "make": {apply(data(e.configMap("$NAME"), "$TAG"))}}), 0, 1)
	e.gets(things, reason, "RolledBack", "status.shards.#.rolledBack.version", `["v3","v3"]`, serving, "v2")
	e.gets(e.configMap("in-a"), "data.k", "v2")

	e.must(b.Stop())
	e.delete(ref{"coordination.k8s.io/v1", "Lease", e.ns, "stagehost-b"})
	dropIn(e.stamped("v4"), 0)
	e.gets(things, reason, "Serving", "status.shards.#.name", `["a"]`, serving, "v4")
	e.goes(e.configMap("in-a-added"))
}

func TestOneShardsNeedOfApprovalHoldsThemAll(t *testing.T) {
	e := newEnv(t)
	things := plugin("things")
	e.probation("0s")
	e.drop(e.withField("v1", "size", when("object.spec.size", e.dozen("a"))))
	e.shard("a", "shard=a")
	e.shard("b", "shard=b")
	e.gets(things, "status.shards.#.lastGood.version", `["v1","v1"]`)
	e.settles(e.create(e.thing("small"), inShard("a")), ready, "True")
	large := inShard("b")
	large["spec"] = obj{"size": 3}
	e.settles(e.create(e.thing("large"), large), ready, "True")

	e.drop(e.withField("v2", "size"))
	e.gets(things, reason, "ApprovalNeeded", message, "~shard b: ", "status.shards.#.serving.version", `["v2","v2"]`,
		"status.shards.0."+message[len("status."):], "~shard b has not finished trying it")
	e.has(things, "status.shards.#.lastGood.version", `["v1","v1"]`)
	e.cli(0, "approve", "things").says("delete 12 of kind ConfigMap")
	e.gets(things, reason, "Serving", "status.shards.#.lastGood.version", `["v2","v2"]`)
	e.untilConfigMaps(0)
}
