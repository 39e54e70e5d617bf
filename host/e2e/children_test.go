package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func deployment(r ref, replicas int, image string) obj {
	labels := obj{"app": r.name}
	return r.with(obj{"spec": obj{"replicas": replicas, "selector": obj{"matchLabels": labels}, "template": obj{
		"metadata": obj{"labels": labels}, "spec": obj{"containers": []obj{{"name": "main", "image": image}}},
	}}})
}

func (e *env) deployment(name string) ref { return ref{"apps/v1", "Deployment", e.ns, name} }

const image = "spec.template.spec.containers.0.image"

func TestDriftIsRepaired(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	config, secret, app, custom := e.configMap("c"), e.secret("s"), e.deployment("d"), e.thing("custom")
	a := e.scripted("a", script{"make": {apply(
		data(config, "1"), secret.with(obj{"stringData": obj{"k": "1"}}), deployment(app, 1, "good"),
		custom.with(obj{"spec": obj{"nested": obj{"only": "1"}}}),
	)}})
	e.settles(a, ready, "True")
	e.has(config, `metadata.managedFields.#(manager=="stagehost").operation`, "Apply",
		`metadata.labels.stagehost\.dev/plugin`, "things", `metadata.annotations.stagehost\.dev/phase`, "make",
		"metadata.ownerReferences.0.uid", e.get(a).Get(uid).Str)

	e.patch(config, obj{"data": obj{"k": "changed", "theirs": "kept"}})
	e.gets(config, "data", `{"k":"1","theirs":"kept"}`)
	e.patch(config, obj{"data": nil})
	e.gets(config, "data.k", "1")
	e.patch(config, obj{"metadata": obj{"labels": nil, "annotations": nil}})
	e.gets(config, parentMark, "~v1-")
	e.patch(config, obj{"metadata": obj{"ownerReferences": nil}})
	e.gets(config, "metadata.ownerReferences.#", "1")
	e.patch(secret, obj{"stringData": obj{"k": "changed"}})
	e.gets(secret, "data.k", "MQ==")
	e.patch(custom, obj{"spec": obj{"nested": obj{"only": "changed"}}})
	e.gets(custom, "spec.nested.only", "1")
	e.must(e.cluster.Client.Patch(t.Context(), app.empty(), client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"bad"}]`))))
	e.gets(app, image, "good")

	e.delete(config)
	e.gets(config, "data.k", "1")

	e.stop()
	e.patch(secret, obj{"stringData": obj{"k": "changed"}})
	e.start()
	e.gets(secret, "data.k", "MQ==")

	e.rescript(a, script{"make": {apply(config.with(obj{"dta": obj{"k": "2"}}))}})
	e.settles(a, ready, "False", message, "~.dta: field not declared in schema")

	// A field that is no longer applied goes.
	e.rescript(a, script{"make": {apply(config.with(obj{"data": obj{"other": "1"}}))}})
	e.gets(config, "data", `{"other":"1"}`)
}

func TestChildKindsAreRecordedFirstAndOutliveTheHost(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	far, role := e.secret("far").in(e.namespace(e.ns+"-far")), ref{"rbac.authorization.k8s.io/v1", "ClusterRole", "", e.ns}
	requests := e.audit()
	a := e.scripted("a", script{"make": {apply(far.with(nil), role.with(nil))}})
	e.settles(a, ready, "True")
	e.has(e.things(), "status.childKinds.#.kind", `["Secret","ClusterRole"]`)
	writes := only(requests(), testenv.Request.IsWrite)
	first := func(resource string) int {
		return slices.IndexFunc(writes, func(r testenv.Request) bool { return r.ObjectRef.Resource == resource })
	}
	if first("providertypes") < 0 || first("providertypes") > first("secrets") {
		t.Errorf("the kind was not recorded before its first use: %v", writes)
	}
	if parent := e.get(a); strings.Contains(parent.Get("status").Raw+parent.Get("metadata.annotations").Raw, "far") {
		t.Errorf("the parent names its children: %s", parent.Raw)
	}

	// The record is all that leads a new host to them, and it comes back if it is deleted.
	e.delete(e.things())
	e.gets(e.things(), "status.childKinds.#", "2")
	e.stop()
	e.rescript(a, script{"make": {}})
	e.start()
	e.goes(far, role)
}

func TestMarksCannotBeForged(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child, copied, plain := e.configMap("child"), e.configMap("copied"), e.create(e.configMap("plain"), nil)
	marked := obj{"metadata": obj{"labels": obj{"stagehost.dev/parent": "x"}}}
	refused := func(key string, step puppet.Step) puppet.Step { return saving(key, "error.reason", step) }
	a := e.scripted("a", script{"make": {apply(child.with(nil))}, "more": {
		refused("apply", apply(e.configMap("x").with(marked))),
		refused("create", call(abi.ImportKubeCreate, obj{"object": e.configMap("x").with(marked)})),
		refused("merge", patchOf(plain, abi.PatchMerge, marked)),
		refused("wipe", patchOf(child, abi.PatchMerge, obj{"metadata": obj{"annotations": nil}})),
		refused("json", patchOf(child, abi.PatchJSON, []obj{{"op": "remove", "path": "/metadata/labels/stagehost.dev~1parent"}})),
		refused("own", patchOf(e.thing("a"), abi.PatchMerge, obj{"metadata": obj{"finalizers": nil}})),
	}})
	e.settles(a, "status.saved.@values", `["Forbidden","Forbidden","Forbidden","Forbidden","Forbidden","Forbidden"]`)

	// Someone copies a child, marks and all. The copy is theirs.
	metadata := e.get(child).Get("metadata")
	e.create(copied, obj{"metadata": obj{"labels": metadata.Get("labels").Value(), "annotations": metadata.Get("annotations").Value()}})
	e.rescript(a, script{"make": {}, "more": {}})
	e.goes(child)
	e.delete(a)
	e.goes(a)
	e.has(copied)
}

func TestRestoredParentKeepsItsChildren(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	child, waiting := e.configMap("child"), e.configMap("not-reached")
	restored := script{"make": {apply(data(child, "1"))}, "more": {apply(waiting.with(nil))}}
	a := e.scripted("a", restored)
	e.settles(a, ready, "True")
	childUID := e.get(child).Get(uid).Str

	e.stop()
	e.delete(a, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	e.goes(a)
	// A second owner keeps the garbage collector from taking the child for its stale one.
	keeper := e.create(e.configMap("keeper"), nil)
	e.patch(child, obj{"metadata": obj{"ownerReferences": []obj{
		{"apiVersion": a.apiVersion, "kind": a.kind, "name": a.name, "uid": "earlier", "controller": true},
		{"apiVersion": "v1", "kind": "ConfigMap", "name": keeper.name, "uid": e.get(keeper).Get(uid).Str},
	}}})
	restored["more"] = steps{end(abi.OutcomeWait)}
	e.scripted("a", restored)
	e.start()
	for _, r := range []ref{child, waiting} {
		e.gets(r, `metadata.ownerReferences.#(kind=="Thing")#.uid`, `["`+e.get(a).Get(uid).Str+`"]`)
	}
	e.has(child, uid, childUID)
}

func TestConflictsAndAdoption(t *testing.T) {
	e := newEnv(t)
	p := e.provider().granted(rule("apply", "configmaps secrets"), rule("adopt", "configmaps"))
	e.serve(p)
	existing, secret := e.configMap("existing"), e.create(e.secret("existing"), nil)
	old := existing.empty()
	old.Object["data"] = obj{"k": "theirs", "dropped": "x"}
	e.must(e.cluster.Client.Create(t.Context(), old, client.FieldOwner("old-operator")))
	e.patch(existing, obj{"data": obj{"byHand": "kept"}})

	a := e.scripted("a", script{"make": {apply(data(existing, "ours"), data(e.configMap("fine"), "1"))}})
	e.settles(a, reason, "Conflict", message, "~ConfigMap "+e.ns+"/existing: it exists and is not a child")
	e.has(existing, "data.k", "theirs", parentMark, "")
	e.has(e.configMap("fine"))

	e.rescript(a, script{"make": {applyWith(obj{"adopt": true}, secret.with(nil))}})
	e.settles(a, reason, "Forbidden", message, "~no grant to adopt secrets")

	e.rescript(a, script{"make": {applyWith(obj{"adopt": true, "previousManagers": []string{"old-operator"}}, data(existing, "ours"))}})
	e.settles(a, ready, "True")
	e.has(existing, "data", `{"byHand":"kept","k":"ours"}`, "metadata.ownerReferences.0.name", "a")

	controlled := e.create(e.configMap("controlled"), obj{"metadata": obj{"ownerReferences": []obj{
		{"apiVersion": "v1", "kind": "Secret", "name": secret.name, "uid": e.get(secret).Get(uid).Str, "controller": true},
	}}})
	b := e.scripted("b", script{"make": {saving("failures", "error.failures.#.message", applyWith(obj{"adopt": true}, data(existing, "b"), data(controlled, "b")))}})
	e.settles(b, "status.saved.failures.0", "~child of Thing "+e.ns+"/a", "status.saved.failures.1", "~controlled by Secret existing")
	e.has(existing, "data.k", "ours")
}

func TestRacingParentsNeverShareAChild(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete(), "--workers", "8")
	gate, contested := e.configMap("gate"), e.configMap("contested")
	for i := range 8 {
		e.scripted(fmt.Sprint("racer", i), script{"make": {with(puppet.Await, read(gate)), saving("lost", "error.reason", apply(data(contested, "$NAME")))}})
	}
	e.until(func() error { return unless(strings.Count(e.log(), "phase=make") >= 8, "not all are at the gate") })
	e.create(gate, nil)
	var winners []string
	for i := range 8 {
		r := e.thing(fmt.Sprint("racer", i))
		if e.settles(r); e.get(r).Get("status.saved.lost").Str == "" {
			winners = append(winners, r.name)
		}
	}
	if len(winners) != 1 {
		t.Fatalf("winners %q", winners)
	}
	e.has(contested, "data.k", winners[0], "metadata.ownerReferences.#.name", `["`+winners[0]+`"]`)
}

func TestRetain(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	kept, space, brief, definition := e.configMap("kept"), namespace(e.ns+"-kept"), namespace(e.ns+"-brief"), crd("others."+e.group)
	inside := e.configMap("inside").in(space.name)
	a := e.scripted("a", script{"make": {apply(kept.with(nil))}})
	e.settles(a, ready, "True")
	e.rescript(a, script{"make": {
		applyWith(obj{"retain": true}, kept.with(nil)), apply(inside.with(nil), space.with(nil), e.definition("Other")),
		applyWith(obj{"retain": false}, brief.with(nil)),
	}})
	e.settles(a, ready, "True")
	e.has(kept, "metadata.ownerReferences", "")

	e.rescript(a, script{"make": {}})
	e.goes(inside, brief)
	e.delete(a)
	e.goes(a)
	for _, r := range []ref{kept, space, definition} {
		e.has(r, "metadata.deletionTimestamp", "")
	}

	// What has outlived its parent is nobody's child.
	b := e.scripted("b", script{"make": {applyWith(obj{"adopt": true}, kept.with(nil))}})
	e.settles(b, ready, "True")
}

func TestCreateOnly(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	password := e.secret("password")
	generate := saving("value", "result.objects.0.data.k", applyWith(obj{"createOnly": true}, password.with(obj{"stringData": obj{"k": "$NOW"}})))
	a := e.scripted("a", script{"make": {generate}})
	e.settles(a, ready, "True")
	first := e.get(password)
	e.stop()
	e.start()
	e.poke(a)
	e.has(password, "metadata.resourceVersion", first.Get("metadata.resourceVersion").Str)
	e.has(a, "status.saved.value", first.Get("data.k").Str)

	e.patch(password, obj{"data": obj{"k": "bWluZQ=="}})
	e.gets(a, "status.saved.value", "bWluZQ==")
	e.rescript(a, script{"make": {}})
	e.goes(password)
}

func TestIgnoreFields(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	scaled, untouched := e.deployment("scaled"), e.deployment("untouched")
	version := func(replicas int, image string) script {
		return script{"make": {
			applyWith(obj{"ignoreFields": []string{"spec.replicas"}}, deployment(scaled, replicas, image)),
			applyWith(obj{"ignoreFields": []string{"/spec/replicas"}}, deployment(untouched, replicas, image)),
		}}
	}
	a := e.scripted("a", version(3, "v1"))
	e.settles(a, ready, "True")
	e.has(scaled, "spec.replicas", "3")
	e.patch(scaled, obj{"spec": obj{"replicas": 7}})
	e.rescript(a, version(4, "v2"))
	e.settles(a, ready, "True")
	e.has(scaled, "spec.replicas", "7", image, "v2")
	e.has(untouched, "spec.replicas", "3", image, "v2")

	e.rescript(a, script{"make": {applyWith(obj{"ignoreFields": []string{"metadata.name"}}, deployment(scaled, 1, "v3"))}})
	e.settles(a, reason, "BadRequest", message, "~ignoreFields")
	e.has(untouched)
}

func TestPruningChecksTheLiveParent(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child, gate := e.configMap("child"), e.configMap("gate")
	wanted := script{"make": {apply(child.with(nil))}}
	a := e.scripted("a", wanted)
	e.settles(a, ready, "True")
	childUID := e.get(child).Get(uid).Str

	// The pass that would prune is held while the user changes their mind.
	e.rescript(a, script{"make": {call(abi.ImportKubeCreate, obj{"object": e.configMap("arrived").with(nil)}), with(puppet.Await, read(gate))}})
	e.gets(e.configMap("arrived"))
	e.rescript(a, wanted)
	e.create(gate, nil)
	e.settles(a, ready, "True")
	e.has(child, uid, childUID)

	requests := e.audit()
	e.rescript(a, script{"make": {}})
	e.goes(child)
	e.settles(a)
	var order []string
	for _, r := range requests() {
		order = append(order, r.Verb+" "+r.ObjectRef.Resource)
	}
	if got := strings.Join(order, ", "); !strings.Contains(got, "get things, delete configmaps") {
		t.Errorf("requests: %s", got)
	}
}

func TestAParentThatVanishesStartsNoCleanUp(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	far := e.configMap("far").in(e.namespace(e.ns + "-far"))
	a := e.scripted("a", script{"make": {apply(far.with(nil))}, "clean": {end(abi.OutcomeStop)}})
	e.settles(a, ready, "True")
	e.delete(a)
	e.gets(a, reason, "Told")
	e.patch(a, obj{"metadata": obj{"finalizers": nil}})
	e.goes(a)
	e.settles(e.scripted("barrier", nil))
	e.has(far)
}

func TestOrphaning(t *testing.T) {
	orphan := client.PropagationPolicy(metav1.DeletePropagationOrphan)
	for name, c := range map[string]struct {
		deletePhases, far bool
		remove            func(*env, ref)
	}{
		"cascade":                   {true, true, func(e *env, r ref) { e.delete(r, orphan) }},
		"cascade with no finalizer": {false, false, func(e *env, r ref) { e.delete(r, orphan) }},
		"cascade while host is down": {true, true, func(e *env, r ref) {
			e.stop()
			e.delete(r, orphan)
			e.gets(r, finalizers, hostFinalizer)
			e.start()
		}},
		"annotation": {false, false, func(e *env, r ref) {
			e.annotate(r, "stagehost.dev/deletion-policy", "orphan")
			e.gets(r, finalizers, hostFinalizer)
			e.delete(r)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			p, children := e.provider(), []ref{e.configMap("near")}
			if !c.deletePhases {
				p = p.withoutDelete()
			}
			if c.far {
				children = append(children, e.configMap("far").in(e.namespace(e.ns+"-far")))
			}
			e.serve(p)
			var applies steps
			for _, child := range children {
				applies = append(applies, apply(data(child, "1")))
			}
			a := e.scripted("a", script{"make": applies})
			e.settles(a, ready, "True")
			c.remove(e, a)
			e.goes(a)
			for _, child := range children {
				e.gets(child, "metadata.labels", "", "metadata.annotations", "", "metadata.ownerReferences", "", "data.k", "1")
			}
			if strings.Contains(e.log(), "phase=clean") {
				t.Error("a delete phase ran")
			}
		})
	}
}

func TestKillInMidPassAndMidDelete(t *testing.T) {
	e := newEnv(t)
	far := e.namespace(e.ns + "-far")
	passGate, deleteGate := e.secret("pass-gate"), e.secret("delete-gate")
	var first, second []obj
	for i := range 5 {
		first = append(first, e.configMap(fmt.Sprint("$NAME-near", i)).with(nil), e.configMap(fmt.Sprint("$NAME-far", i)).in(far).with(nil))
		second = append(second, e.configMap(fmt.Sprint("$NAME-late", i)).in(far).with(nil))
	}
	e.serve(e.provider().version("", script{
		"make": {apply(first...)}, "more": {with(puppet.Await, read(passGate)), apply(second...)}, "clean": {with(puppet.Await, read(deleteGate))},
	}))
	const parents = 20
	children := func() map[string]string {
		uids := map[string]string{}
		for _, child := range append(e.list(e.configMap("")), e.list(e.configMap("").in(far))...) {
			uids[child.Get("metadata.name").Str] = child.Get(uid).Str
		}
		return uids
	}
	untilChildren := func(holds func(int) bool) {
		t.Helper()
		e.until(func() error { return unless(holds(len(children())), "there are %d children", len(children())) })
	}
	for i := range parents {
		e.scripted(fmt.Sprint("p", i), nil)
	}

	// Once held between two phases, and once in full flow.
	untilChildren(func(n int) bool { return n >= 10 })
	e.kill()
	e.create(passGate, nil)
	e.start()
	untilChildren(func(n int) bool { return n >= 100 })
	e.kill()
	before := children()
	e.start()
	for i := range parents {
		e.settles(e.thing(fmt.Sprint("p", i)), ready, "True")
	}
	after := children()
	if len(after) != 15*parents {
		t.Errorf("%d children, want %d", len(after), 15*parents)
	}
	for name, uid := range before {
		if after[name] != uid {
			t.Errorf("child %s was lost or made again", name)
		}
	}

	e.must(e.cluster.Client.DeleteAllOf(t.Context(), e.thing("").empty(), client.InNamespace(e.ns)))
	e.untilLogged("phase=clean")
	e.kill()
	if len(children()) != len(after) {
		t.Error("children went before the delete phases had finished")
	}
	e.create(deleteGate, nil)
	e.start()
	untilChildren(func(n int) bool { return n < len(after) })
	e.kill()
	e.start()
	e.until(func() error { return unless(len(e.list(e.thing(""))) == 0, "parents remain") })
	if left := children(); len(left) > 0 {
		t.Errorf("orphans: %v", left)
	}
}
