package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func TestPausedObjectGetsOnlyItsCondition(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	const paused = `status.conditions.#(type=="Paused").status`
	a := e.create(e.thing("a"), obj{
		"metadata": obj{"annotations": obj{"stagehost.dev/paused": "true"}},
		"spec":     obj{"script": script{"make": {apply(data(e.configMap("child"), "1"))}}},
	})
	e.gets(a, paused, "True", "status.conditions.#", "1", "status.observedGeneration", "", finalizers, "")
	if strings.Contains(e.log(), `msg="ran`) {
		t.Error("a phase ran")
	}

	e.annotate(a, "stagehost.dev/paused", nil)
	e.gets(a, ready, "True", paused, "")

	e.annotate(a, "stagehost.dev/paused", "true")
	e.delete(a)
	e.gets(a, paused, "True")
	e.settles(e.scripted("barrier", nil))
	e.has(a, finalizers, hostFinalizer)
	e.has(e.configMap("child"))
	e.annotate(a, "stagehost.dev/paused", "false")
	e.goes(a, e.configMap("child"))
}

func TestStagesRunInOrder(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	a := e.scripted("a", script{"clean": {end(abi.OutcomeWait)}})
	e.settles(a, ready, "True", reason, "Reconciled", finalizers, hostFinalizer)
	e.untilLastPass("a", allPhases)

	// Preflight never blocks a delete.
	e.rescript(a, script{"check": {end(abi.OutcomeStop)}})
	e.settles(a, reason, "Told")
	e.delete(a)
	e.untilLastPass("a", "clean report")
	e.gets(a, ready, "False", message, "told to wait", finalizers, hostFinalizer)

	e.rescript(a, script{"clean": {}})
	e.goes(a)
	e.untilLastPass("a", "clean")
}

func TestStagesLimitWrites(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	target, self := e.create(e.configMap("target"), nil), e.thing("a")
	refused := func(key string, step puppet.Step) puppet.Step { return saving(key, "error.reason", step) }
	e.scripted("a", script{
		"check": {
			refused("apply", apply(data(e.configMap("x"), "1"))),
			refused("create", call(abi.ImportKubeCreate, obj{"object": data(e.configMap("x"), "1")})),
			refused("patch", patchOf(self, abi.PatchMerge, obj{"spec": obj{"x": 1}})),
			refused("delete", call(abi.ImportKubeDelete, target.request())),
		},
		"report": {refused("statusApply", apply(data(e.configMap("x"), "1"))), patchOf(target, abi.PatchMerge, obj{"data": obj{"k": "patched"}})},
	})
	e.settles(self, "status.saved.@values", `["Forbidden","Forbidden","Forbidden","Forbidden","Forbidden"]`)
	e.has(target, "data.k", "patched")
	e.isAbsent(e.configMap("x"))
}

func TestFinalizerWaitsForPreflight(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	a := e.scripted("a", script{"check": {end(abi.OutcomeWait)}})
	e.settles(a, ready, "False", finalizers, "")
	// It is stored before the first normal phase runs.
	e.rescript(a, script{"check": {}, "make": {saving("seen", "object.metadata.finalizers", puppet.Step{})}})
	e.settles(a, "status.saved.seen", hostFinalizer)
}

// isNotOfStatus leaves out a pass's last write, which a test may see before the audit log has it.
func isNotOfStatus(r testenv.Request) bool { return r.ObjectRef.Subresource != "status" }

func TestPreflightStoresMetadataWithTheFinalizer(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	e.settles(e.scripted("warm", nil))
	marking := output(obj{"setLabels": obj{"example.com/tier": "web"}, "setAnnotations": obj{"note": "kept"}})
	const labels = "metadata.labels"

	requests := e.audit()
	a := e.create(e.thing("a"), obj{
		"metadata": obj{"annotations": obj{"own": "kept"}},
		"spec":     obj{"script": script{"check": {marking}, "make": {saving("seen", "object."+labels, puppet.Step{})}}},
	})
	e.settles(a, finalizers, hostFinalizer, "status.saved.seen", `{"example.com/tier":"web"}`, "metadata.annotations", `{"note":"kept","own":"kept"}`)
	if writes := only(objectWrites(requests()), isNotOfStatus); len(writes) != 1 {
		t.Errorf("the finalizer and the metadata took writes %v", writes)
	}
	e.patch(a, obj{"metadata": obj{"labels": obj{"example.com/tier": "db", "own": "kept"}}})
	e.gets(a, labels, `{"example.com/tier":"web","own":"kept"}`)

	for name, c := range map[string]struct {
		script script
		want   string
	}{
		"waiting":  {script{"check": {output(obj{"outcome": "wait", "message": "not yet", "setLabels": obj{"a": "b"}})}}, "not yet"},
		"late":     {script{"make": {marking}}, "~only the provider's preflight phases"},
		"reserved": {script{"check": {output(obj{"setLabels": obj{"stagehost.dev/shard": "1"}})}}, "~begins with stagehost.dev/"},
		"null":     {script{"check": {output(obj{"setLabels": obj{"a": nil}})}}, "~is null"},
		"invalid":  {script{"check": {output(obj{"setLabels": obj{"a": "not valid"}})}}, `~metadata.labels: Invalid value: "not valid"`},
	} {
		e.gets(e.scripted(name, c.script), ready, "False", message, c.want, labels, "")
	}
}

func TestFinalizerOnlyWhereOwnerReferencesFallShort(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	other := e.namespace(e.ns + "-other")
	role := ref{"rbac.authorization.k8s.io/v1", "ClusterRole", "", e.ns}
	for _, c := range []struct {
		name       string
		options    obj
		child      ref
		finalizers string
		owners     string
	}{
		{"local", obj{}, e.configMap("local"), "", "1"},
		{"elsewhere", obj{}, e.configMap("elsewhere").in(other), hostFinalizer, ""},
		{"cluster", obj{}, role, hostFinalizer, ""},
		{"unowned", obj{"ownerReference": false}, e.configMap("unowned"), hostFinalizer, ""},
	} {
		requests := e.audit()
		parent := e.scripted(c.name, script{"make": {applyWith(c.options, c.child.with(nil))}})
		e.settles(parent, ready, "True", finalizers, c.finalizers)
		e.has(c.child, "metadata.ownerReferences.#", c.owners)
		if first := objectWrites(requests())[0]; (first.ObjectRef.Resource == "things") != (c.finalizers != "") {
			t.Errorf("%s: the first write is %s", c.name, first)
		}
		e.delete(parent)
		e.goes(parent)
		if c.finalizers != "" {
			e.isAbsent(c.child)
		}
		e.goes(c.child)
	}
	e.settles(e.scripted("labelled", script{"check": {output(obj{"setLabels": obj{"a": "b"}})}}), "metadata.labels.a", "b", finalizers, "")
}

func TestFinalizerStaysUntilChildrenAreGone(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child := e.configMap("child")
	a := e.scripted("a", script{"make": {apply(child.with(nil))}})
	e.settles(a, ready, "True")
	e.patch(child, obj{"metadata": obj{"finalizers": []string{"example.com/hold"}}})
	e.delete(a)
	e.gets(a, reason, "Deleting", message, "~ConfigMap "+e.ns+"/child", finalizers, hostFinalizer)
	e.patch(child, obj{"metadata": obj{"finalizers": nil}})
	e.goes(a)
}

func TestPreviousFinalizers(t *testing.T) {
	e := newEnv(t)
	p := e.provider()
	p.Provides[0].Finalizer, p.Provides[0].PreviousFinalizers = "example.com/new", []string{"example.com/old"}
	e.createJSON(encode(e.definition("Thing")))
	old := obj{"metadata": obj{"finalizers": []string{"example.com/old", "example.com/other"}}}
	live, deleting := e.create(e.thing("live"), old), e.create(e.thing("deleting"), old)
	e.delete(deleting)
	e.serve(p)
	e.gets(live, finalizers, `["example.com/other","example.com/new"]`)
	e.gets(deleting, finalizers, `["example.com/other"]`)
	e.untilLastPass("deleting", "clean")
}

func TestOutcomes(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	const stalled = `status.conditions.#(type=="Stalled").status`
	previous := steps{saving("previous", "previous", puppet.Step{})}
	for _, c := range []struct {
		outcome abi.Outcome
		phases  string
		want    []string
	}{
		{abi.OutcomeContinue, allPhases, []string{ready, "True", stalled, "", "status.saved.previous", `{"outcome":"continue"}`}},
		{abi.OutcomeWait, "check make report", []string{ready, "False", reason, "Told", message, "told to wait", stalled, "",
			"status.saved.previous", `{"message":"told to wait","outcome":"wait","phase":"make","reason":"Told"}`}},
		{abi.OutcomeRetry, "check make report", []string{ready, "False", message, "told to retry", stalled, ""}},
		{abi.OutcomeStop, "check make report", []string{ready, "False", message, "told to stop", stalled, "True"}},
		{abi.OutcomeSkip, "check make", []string{"status", ""}},
	} {
		r := e.scripted(string(c.outcome), script{"make": {end(c.outcome)}, "report": previous})
		e.untilLastPass(r.name, c.phases)
		e.has(r, c.want...)
	}

	// Only retry comes again by itself soon.
	e.untilPasses("retry", len(e.passes("retry"))+2)
	for _, name := range []string{"continue", "wait", "stop", "skip"} {
		if passes := e.passes(name); len(passes) != 1 && name != "wait" || len(passes) > 2 {
			t.Errorf("%s had passes %q", name, passes)
		}
	}
	e.rescript(e.thing("stop"), script{"make": {}})
	e.settles(e.thing("stop"), ready, "True", stalled, "")

	e.scripted("handsoff", script{"check": {end(abi.OutcomeSkip)}})
	e.untilLastPass("handsoff", "check")
	e.has(e.thing("handsoff"), finalizers, "", "status", "")

	failing := e.scripted("failing", script{"make": {do(puppet.Fail)}})
	e.settles(failing, reason, "PhaseFailed", message, "plugin things, phase make: told to fail")

	// And wait does after 30 s.
	e.slow = true
	e.untilPasses("wait", 2)
}

func TestRequeue(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	e.scripted("replaced", script{"make": {requeue(3_600_000), end(abi.OutcomeRetry)}})
	e.scripted("forward", script{"check": {requeue(20)}, "make": {end(abi.OutcomeStop)}})
	e.scripted("not-later", script{"check": {requeue(3_600_000)}, "make": {end(abi.OutcomeRetry)}})
	e.scripted("at-once", script{"make": {requeue(0)}})
	for _, name := range []string{"forward", "not-later", "at-once"} {
		e.untilPasses(name, 5)
	}
	if passes := e.passes("replaced"); len(passes) != 1 {
		t.Errorf("a requeue did not replace the backoff: passes %q", passes)
	}
}

func TestPruningNeedsACompletePass(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	kept, dropped := e.configMap("kept"), e.configMap("dropped")
	a := e.scripted("a", script{"make": {apply(kept.with(nil))}, "more": {apply(dropped.with(nil))}})
	e.settles(a, ready, "True")

	for _, c := range []script{
		{"more": {end(abi.OutcomeWait)}},
		{"more": {end(abi.OutcomeRetry)}},
		{"more": {end(abi.OutcomeStop)}},
		{"more": {end(abi.OutcomeSkip)}},
		{"more": {do(puppet.Panic)}},
		{"more": {}, "check": {end(abi.OutcomeWait)}},
		// The phase goes on after an apply has failed.
		{"check": {}, "more": {saving("failed", "error.reason", apply(e.configMap("Bad Name").with(nil)))}},
	} {
		e.rescript(a, c)
		e.poke(a)
		e.has(dropped)
	}
	e.has(a, ready, "True", "status.saved.failed", "Invalid")

	e.patch(e.things(), obj{"spec": obj{"disabledPhases": []string{"more"}}})
	e.untilLastPass("a", "check make report")
	e.rescript(a, script{"more": {}})
	e.poke(a)
	e.has(dropped)

	e.patch(e.things(), obj{"spec": obj{"disabledPhases": nil}})
	e.goes(dropped)
	e.has(kept)
}

func TestStatusIsWrittenOnce(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	e.settles(e.scripted("warm", nil))
	requests := e.audit()
	a := e.scripted("a", script{
		"check": {status(obj{"first": 1, "gone": true, "nested": obj{"a": 1}})},
		"make": {output(obj{"status": obj{"gone": nil, "nested": obj{"b": 2.0}}, "conditions": []obj{
			{"type": "Odd", "status": "true", "reason": "not a valid reason!", "message": strings.Repeat("é", 20000)},
		}})},
		"more":   {do(puppet.Panic)},
		"report": {saving("sawEarlier", "object.status.nested", puppet.Step{}), saving("managed", "object.metadata.managedFields.#", puppet.Step{})},
	})
	const odd = `status.conditions.#(type=="Odd").`
	e.settles(a, "status.first", "1", "status.gone", "", "status.saved", `{"sawEarlier":{"a":1,"b":2}}`, reason, "PluginCrashed",
		odd+"status", "True", odd+"reason", "NotAValidReason", odd+"observedGeneration", "1", odd+"lastTransitionTime", "~Z")
	if length := len(e.get(a).Get(odd + "message").Str); length > 32768 {
		t.Errorf("the message has %d bytes", length)
	}
	e.untilPasses("a", 4)
	if writes := objectWrites(requests()); len(writes) != 1 {
		t.Errorf("four passes with one result made writes %v", writes)
	}

	own := e.scripted("own", script{"report": {output(obj{"conditions": []obj{{"type": "Ready", "status": "False", "reason": "Mine"}}})}})
	e.settles(own, ready, "False", reason, "Mine")
}

func TestStatusSurvivesAConflict(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	gate := e.configMap("gate")
	unfinished := with(puppet.Await, read(gate))
	once := status(obj{"operation": "op-1"})
	unfinished.Unless, once.Unless = "object.spec.changed", "object.spec.changed"
	a := e.scripted("a", script{"make": {once}, "more": {unfinished}})
	e.untilLogged("phase=more")
	e.patch(a, obj{"spec": obj{"changed": true}})
	e.create(gate, nil)
	e.settles(a, ready, "True", "status.operation", "op-1")
}

func TestRefusedStatusLeavesConditions(t *testing.T) {
	e := newEnv(t)
	p := e.provider().withoutDelete()
	p.CRDs = []string{string(encode(e.definition("Thing", crdVersion("v1", true, obj{"type": "object", "properties": obj{
		"spec": openSchema,
		"status": obj{"type": "object", "properties": obj{
			"count": obj{"type": "integer"}, "observedGeneration": obj{"type": "integer"},
			"conditions": obj{"type": "array", "items": openSchema},
		}},
	}}))))}
	e.serve(p)
	a := e.scripted("a", script{"make": {output(obj{"status": obj{"count": "many"}, "conditions": []obj{{"type": "Mine", "status": "True"}}})}})
	e.settles(a, reason, "StatusRejected", message, "~status.count", "status.count", "", `status.conditions.#(type=="Mine").status`, "True")

	// A field that the schema has no place for is no reason to write.
	e.rescript(a, script{"make": {status(obj{"count": 1, "unknown": true})}})
	e.settles(a, ready, "True", "status.count", "1")
	requests := e.audit()
	e.poke(a)
	if writes := objectWrites(requests()); len(writes) > 0 {
		t.Errorf("writes %v", writes)
	}
	e.untilLogged("has no place for some fields")
}

func TestStatusOfAForeignKindGoesToEvents(t *testing.T) {
	e := newEnv(t)
	e.createJSON(encode(e.definition("Thing")))
	p := e.provider()
	p.CRDs = nil
	e.serve(p)
	a := e.scripted("a", script{"make": {status(obj{"x": 1})}, "more": {end(abi.OutcomeWait)}})
	e.getsEvent(a, "Normal Told x1: told to wait")
	e.poke(a)
	e.rescript(a, script{"more": {}})
	e.getsEvent(a, "Reconciled")
	if diff := cmp.Diff([]string{"Normal Told x1: told to wait", "Normal Reconciled x1: all phases continued"}, e.events(a)); diff != "" {
		t.Error(diff)
	}
	e.has(a, "status", "")
}

func TestWritesWakeOthersButNotTheWriter(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child, self := e.configMap("child"), e.thing("writer")
	reader := e.scripted("reader", script{"make": {saving("value", "result.data.k", read(child))}})
	e.settles(reader)
	e.scripted("writer", script{"make": {
		saving("before", "error.reason", read(child)), apply(data(child, "1")),
		patchOf(self, abi.PatchMerge, obj{"metadata": obj{"annotations": obj{"kept": "yes"}}}),
	}, "more": {saving("annotation", "object.metadata.annotations.kept", puppet.Step{})}})
	e.gets(reader, "status.saved.value", "1")
	e.settles(self, "status.saved", `{"annotation":"yes","before":"NotFound"}`)
	e.settles(e.scripted("barrier", script{"make": {read(child)}}), ready, "True")
	if passes := e.passes("writer"); len(passes) != 1 {
		t.Errorf("its own writes woke it: passes %q", passes)
	}

	// A change to its own generation does.
	respec := e.scripted("respec", script{"make": {patchOf(e.thing("respec"), abi.PatchMerge, obj{"spec": obj{"defaulted": true}})}})
	e.gets(respec, "metadata.generation", "2", "status.observedGeneration", "2")
}

func TestPassesReadTheirOwnWrites(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	var sequence steps
	var want []string
	for _, r := range []ref{e.configMap("x"), e.secret("x")} {
		for i := range 12 {
			note := func(key, path, value string, step puppet.Step) {
				key = fmt.Sprint(r.kind, key, i)
				sequence, want = append(sequence, saving(key, path, step)), append(want, "status.saved."+key, value)
			}
			labelled := func(value string) obj { return obj{"metadata": obj{"labels": obj{"v": value}}} }
			sequence = append(sequence, call(abi.ImportKubeCreate, obj{"object": r.with(labelled("created"))}))
			note("created", "result.metadata.labels.v", "created", read(r))
			sequence = append(sequence, patchOf(r, abi.PatchMerge, labelled("patched")))
			note("listed", "result.items.#", "1", call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": r.kind, "labelSelector": "v=patched"}))
			sequence = append(sequence, call(abi.ImportKubeDelete, r.request()))
			note("deleted", "error.reason", "NotFound", read(r))
		}
	}
	a := e.scripted("a", script{"make": sequence})
	e.settles(a, ready, "True")
	e.has(a, want...)
}

func TestAPassThatChangesNothingSendsNoRequest(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	e.create(e.secret("input"), obj{"stringData": obj{"k": "v"}})
	workload := ref{"apps/v1", "Deployment", e.ns, "app"}
	labels := obj{"app": "x"}
	a := e.scripted("a", script{
		"make": {
			apply(
				data(e.configMap("plain"), "1"), data(e.configMap("far").in(e.namespace(e.ns+"-far")), "1"),
				e.secret("made").with(obj{"stringData": obj{"k": "v"}}),
				// The server respells, drops and adds to much of this.
				workload.with(obj{"metadata": obj{"creationTimestamp": nil, "annotations": obj{}}, "status": obj{}, "spec": obj{
					"strategy": obj{}, "paused": false, "selector": obj{"matchLabels": labels},
					"template": obj{"metadata": obj{"labels": labels, "creationTimestamp": nil}, "spec": obj{"volumes": []obj{}, "containers": []obj{{
						"name": "c", "image": "x", "args": []string{}, "ports": []obj{{"containerPort": 80}},
						"resources": obj{"limits": obj{"cpu": 0.5, "memory": "1024Mi"}},
						"env":       []obj{{"name": "EMPTY", "value": ""}, {"name": "REF", "valueFrom": obj{"fieldRef": obj{"fieldPath": "metadata.name"}}}},
					}}}},
				}}),
				ref{"v1", "Service", e.ns, "app"}.with(obj{"spec": obj{"selector": labels, "ports": []obj{{"port": 80}}}}),
				ref{"rbac.authorization.k8s.io/v1", "ClusterRole", e.ns, e.ns}.with(obj{"rules": []obj{}}),
			),
			patchOf(e.thing("a"), abi.PatchMerge, obj{"metadata": obj{"labels": obj{"same": "always"}}}),
		},
		"report": {
			read(e.secret("input")), saving("missing", "error.reason", read(e.secret("missing"))),
			saving("noKind", "error.reason", read(ref{"nowhere.test/v1", "Nothing", "", "x"})),
			call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": "Secret"}), call(abi.ImportKubeChildren, obj{}),
			saving("replicas", "result.status.readyReplicas", read(workload)),
		},
	})
	e.settles(a, ready, "True", "status.saved", `{"missing":"NotFound","noKind":"NoKindMatch","replicas":1}`)
	e.getsEvent(plugin("things"), "Serving")
	e.poke(a)
	requests := e.audit()
	e.poke(a)
	if sent := requests(); len(sent) > 0 {
		t.Errorf("passes that changed nothing sent %v", sent)
	}

	// After a restart the host must fill its caches, and no more.
	e.stop()
	e.start()
	e.poke(a)
	if sent := only(requests(), func(r testenv.Request) bool {
		return r.IsWrite() || r.Verb == "get" && r.ObjectRef.Namespace != "" && r.ObjectRef.Resource != "secrets"
	}); len(sent) > 0 {
		t.Errorf("after a restart the host sent %v", sent)
	}
}

func TestWaitingObjectsHoldNoWorker(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete(), "--workers", "1")
	// Had the one worker waited with any of them, it would not have got to the next for an hour.
	for i := range 200 {
		e.scripted(fmt.Sprint("w", i), script{"make": {requeue(3_600_000), end(abi.OutcomeWait)}})
	}
	e.until(func() error {
		return unless(strings.Count(e.log(), "outcome=wait") >= 200, "not all objects are waiting")
	})
	before := len(e.log())
	e.settles(e.scripted("ready", nil), ready, "True")
	if since := e.log()[before:]; strings.Contains(since, "outcome=wait") {
		t.Errorf("waiting objects had passes before the ready one:\n%s", since)
	}
}

func TestSelector(t *testing.T) {
	e := newEnv(t)
	p := e.provider()
	p.Provides[0].Selector = "mine=yes"
	e.serve(p.version("", script{"make": {apply(e.configMap("$NAME").with(nil))}}))
	mine := obj{"metadata": obj{"labels": obj{"mine": "yes"}}}
	other, a := e.create(e.thing("other"), nil), e.create(e.thing("a"), mine)
	e.settles(a, finalizers, hostFinalizer)
	e.has(other, "status", "", finalizers, "")

	e.label(a, "mine", nil)
	e.gets(a, finalizers, "")
	e.untilLastPass("a", "clean")
	e.isAbsent(e.configMap("a"))
	e.label(a, "mine", "yes")
	e.gets(e.configMap("a"))

	// With no finalizer to mark it, and while the host is down.
	e.stop()
	e.serve(p.withoutDelete().version("2", script{"make": {apply(e.configMap("$NAME").with(nil))}}))
	b := e.create(e.thing("b"), mine)
	e.settles(b, finalizers, "")
	e.stop()
	e.label(b, "mine", nil)
	e.start()
	e.goes(e.configMap("b"))
}

func TestNamedProvidersShareAKind(t *testing.T) {
	e := newEnv(t)
	for _, name := range []string{"red", "blue"} {
		p := e.provider().version(name, script{"make": {apply(e.configMap("$NAME-$TAG").with(nil))}})
		p.Name, p.Provides[0].Name, p.Provides[0].OwnsStatus = name, name, new(name == "red")
		e.serve(p)
		e.gets(providerType(name+".things."+e.group), "status.plugin", name, ready, "True")
	}
	a := e.scripted("a", script{"report": {saving("provider", "provider", puppet.Step{})}})
	e.gets(a, finalizers+".#", "2", "status.saved.provider", "red")
	e.gets(e.configMap("a-blue"))
	e.poke(a)
	e.has(e.configMap("a-red"))
	e.has(e.configMap("a-blue"))
	if got := e.get(a).Get(finalizers + ".@tostr").Str; !strings.Contains(got, "stagehost.dev/finalizer-red") {
		t.Errorf("finalizers %s", got)
	}

	rival := e.provider()
	rival.Name, rival.Provides[0].Name = "a-rival", "red"
	e.drop(rival)
	e.gets(plugin("a-rival"), reason, "Conflict", message, "~plugin red already provides")
	e.delete(a)
	e.goes(a, e.configMap("a-red"), e.configMap("a-blue"))
}

func TestClusterScopedAndBuiltInParents(t *testing.T) {
	e := newEnv(t)
	p := e.provider().withoutDelete().granted(rule("apply", "configmaps"))
	p.CRDs, p.Provides[0].APIVersion, p.Provides[0].Kind, p.Provides[0].Selector = nil, "v1", "Namespace", abi.Selector("for="+e.ns)
	// A Namespace's own namespace is itself.
	e.serve(p.version("", script{"make": {apply(e.configMap("welcome").in("").with(nil))}}))
	name := e.namespace(e.ns+"-new", "for", e.ns)
	e.gets(e.configMap("welcome").in(name), "metadata.ownerReferences.0.name", name)
	// Events are sent in order, so one for the first Namespace would come before this one.
	e.serve(p.version("v2", script{"make": {when("object.metadata.labels.wait", end(abi.OutcomeWait)), apply(e.configMap("welcome").in("").with(nil))}}))
	e.getsEvent(namespace(e.namespace(e.ns+"-waits", "for", e.ns, "wait", "true")), "Told")
	if events := e.events(namespace(name)); len(events) > 0 {
		t.Errorf("a Namespace with nothing wrong has Events %q", events)
	}
	e.cli(0, "rbac", e.saved("p.wasm", e.module(p))).says("namespaces").doesNotSay("namespaces/status")
	e.has(namespace(name), finalizers, "", "status.conditions", "")
	e.has(providerType("namespaces"), ready, "True")
}

func TestFreshMemoryForEachPass(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider(), "--workers", "1")
	var randoms []string
	for i := range 3 {
		r := e.scripted(fmt.Sprint("a", i), script{"more": {do(puppet.Churn), do(puppet.Remember)}})
		e.settles(r, "status.saved.phases", "3", "status.saved.var", "")
		randoms = append(randoms, e.get(r).Get("status.saved.random").Str)
	}
	if slices.Sort(randoms); len(slices.Compact(randoms)) != 3 {
		t.Errorf("crypto/rand repeats: %q", randoms)
	}
}

func TestAStatusTooLargeToStoreIsRejected(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	a := e.create(e.thing("a"), obj{"spec": obj{"text": strings.Repeat("x", 850_000), "script": script{"make": {{Save: "text", Path: "object.spec.text"}}}}})
	e.until(func() error {
		conditions := e.get(a).Get("status.conditions").Raw
		return unless(strings.Contains(conditions, "StatusRejected") && strings.Contains(conditions, "too large"), "its conditions are %s", conditions)
	})
	e.delete(a)
	e.goes(a)
}
