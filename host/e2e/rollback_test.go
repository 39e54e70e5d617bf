package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func (e *env) probation(duration string) {
	e.settings("things", obj{"rollout": obj{"probation": duration}})
}

func TestAVersionThatDoesNotLoadIsRolledBack(t *testing.T) {
	e := newEnv(t)
	e.serve(e.tagged("v1"))
	e.serve(e.tagged("v2"))
	things := plugin("things")
	e.write("things.wasm", []byte("not wasm"))
	e.gets(things, ready, "False", reason, "RolledBack", message, "~it is not WebAssembly", "status.serving.version", "v2")
	e.getsEvent(things, "Warning RolledBack", "rolled back to version v2")
	if status := e.get(things).Get("status"); status.Get("wanted.digest").Str == status.Get("serving.digest").Str {
		t.Errorf("status %s", status)
	}

	e.kill()
	e.start()
	e.gets(e.scripted("after-restart", nil), "status.by", "v2")
	e.has(things, reason, "RolledBack")
	e.serve(e.tagged("v3"))
}

func TestAVersionThatCrashesIsRolledBackAndLosesNothing(t *testing.T) {
	e := newEnv(t)
	old, added, optional := e.configMap("a-old"), e.configMap("a-added"), e.configMap("a-optional")
	v1 := e.tagged("v1", apply(e.configMap("$NAME-old").with(nil)), when("object.spec.optional", apply(e.configMap("$NAME-optional").with(nil))))
	e.probation("1s")
	e.serve(v1)
	a, b, things := e.create(e.thing("a"), obj{"spec": obj{"optional": true}}), e.scripted("b", nil), plugin("things")
	e.settles(a, ready, "True")
	e.settles(b, ready, "True")
	oldUID := e.get(old).Get(uid).Str

	// It gets as far as where pruning would be, then crashes.
	v2 := e.provider().version("v2", script{"make": {apply(e.configMap("$NAME-added").with(nil))}, "report": {do(puppet.Panic)}})
	v2.CRDs = []string{string(encode(e.definition("Thing", crdVersion("v1", true, openSchema), crdVersion("v2", false, openSchema))))}
	e.drop(v2)
	e.gets(things, reason, "RolledBack", message, "~told to panic", "status.serving.version", "v1", "status.rolledBack.version", "v2")
	e.getsEvent(things, "Warning RolledBack", "crashes on objects")
	e.gets(a, ready, "True")
	e.gets(b, ready, "True")

	for range 2 {
		e.poke(a)
		e.untilLastPass("a", "v1:check v1:make v1:more v1:report")
		e.has(old, uid, oldUID)
		e.has(added)
		e.has(crd("things."+e.group), "spec.versions.#", "2")
		e.kill()
		e.start()
	}
	// What the object itself stops asking for is still pruned.
	e.poke(a)
	e.patch(a, obj{"spec": obj{"optional": false}})
	e.goes(optional)
	e.has(added)

	e.drop(v1)
	e.gets(things, reason, "Serving", "status.rolledBack", "")
	e.goes(added)
}

func TestRollbackCases(t *testing.T) {
	for name, c := range map[string]struct {
		objects  int
		fault    puppet.Step
		restart  bool
		rollback bool
	}{
		"the only object":          {objects: 1, fault: do(puppet.Panic), rollback: true},
		"a loop":                   {objects: 2, fault: do(puppet.Loop), rollback: true},
		"a broken limit":           {objects: 2, fault: do(puppet.Allocate), rollback: true},
		"swapped while stopped":    {objects: 2, fault: do(puppet.Panic), restart: true, rollback: true},
		"one poisoned object":      {objects: 4, fault: when("object.spec.first", do(puppet.Panic))},
		"errors that are no crash": {objects: 2, fault: do(puppet.Fail)},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.settings("things", obj{"rollout": obj{"probation": "1s"}, "limits": obj{"timeout": "2s", "memory": "32Mi"}})
			e.serve(e.tagged("v1"))
			for i := range c.objects {
				e.settles(e.create(e.thing(fmt.Sprint("o", i)), obj{"spec": obj{"first": i == 0}}), ready, "True")
			}
			if c.restart {
				e.stop()
			}
			e.drop(e.tagged("v2", c.fault))
			if c.restart {
				e.start()
			}
			if c.rollback {
				e.gets(plugin("things"), reason, "RolledBack", "status.serving.version", "v1")
				e.gets(e.thing("o0"), ready, "True", "status.by", "v1")
			} else {
				e.gets(plugin("things"), reason, "Serving", "status.lastGood.version", "v2")
				e.gets(e.thing("o0"), ready, "False", "status.by", "v2")
			}
		})
	}
}

func TestObjectsThatCrashEveryVersionCauseNoRollback(t *testing.T) {
	e := newEnv(t)
	e.probation("1s")
	e.serve(e.tagged("v1"))
	for i := range 3 {
		e.settles(e.scripted(fmt.Sprint("o", i), script{"more": {do(puppet.Panic)}}), reason, "PluginCrashed")
	}
	// With nothing but those, there is no proof either.
	e.serve(e.tagged("v2", apply(data(e.configMap("$NAME"), "$TAG"))))
	e.gets(plugin("things"), reason, "Probation", message, "~it has handled no things."+e.group, message, "~/o0: plugin things, phase more", lastGood, "v1")
	e.scripted("healthy", nil)
	e.gets(plugin("things"), reason, "Serving", lastGood, "v2")

	// The previous version is tried on each, and must store nothing.
	requests := e.audit()
	e.serve(e.tagged("v3", apply(data(e.configMap("$NAME"), "$TAG"))))
	e.gets(plugin("things"), reason, "Serving", "status.lastGood.version", "v3")
	applies := only(requests(), func(r testenv.Request) bool { return r.IsWrite() && r.ObjectRef.Resource == "configmaps" })
	if dry := only(applies, func(r testenv.Request) bool { return strings.Contains(r.RequestURI, "dryRun=All") }); len(applies) != 7 || len(dry) != 3 {
		t.Errorf("applies: %v", applies)
	}
}

func TestTheLastGoodVersionIsTriedWithWhatItsPreflightSets(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	e.serve(e.tagged("v1"))
	e.serve(e.tagged("v2"))
	for i := range 3 {
		e.settles(e.scripted(fmt.Sprint("o", i), script{
			"check": {output(obj{"setLabels": obj{"poisoned": "true"}})},
			"more":  {when("object.metadata.labels.poisoned", do(puppet.Panic))},
		}), reason, "PluginCrashed")
	}
	for i := range 3 { // a pass that begins shows that the one before has been judged
		e.untilPasses(fmt.Sprint("o", i), 4)
	}
	e.has(plugin("things"), reason, "Probation")
}

func TestAnOutageCausesNoRollback(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	review := call(abi.ImportKubeCreate, obj{"object": obj{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}})
	e.serve(e.tagged("v1", saving("failed", "error.reason", review), requeue(100)))
	for i := range 3 {
		e.settles(e.scripted(fmt.Sprint("o", i), nil), ready, "True")
	}
	// Unlike the first, this version panics when the API server is away.
	e.serve(e.tagged("v2", with(puppet.PanicOnError, review), requeue(100)))
	e.gets(e.thing("o0"), "status.by", "v2")
	e.cluster.Kill()
	for i := range 3 {
		e.untilLogged(fmt.Sprintf("object=%s/o%d outcome=retry reason=PluginCrashed", e.ns, i))
	}
	e.must(e.cluster.Restart(t.Context()))
	e.probation("0s")
	e.gets(plugin("things"), reason, "Serving", "status.lastGood.version", "v2")
	e.gets(e.scripted("after", nil), ready, "True", "status.by", "v2")
}

func TestProbationHoldsPruning(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	e.serve(e.tagged("v1", apply(e.configMap("old").with(nil))))
	a := e.scripted("a", nil)
	e.settles(a, ready, "True")
	e.serve(e.tagged("v2", apply(e.configMap("new").with(nil))))
	e.gets(a, "status.by", "v2")
	e.stop()
	e.start()
	e.poke(a)
	e.has(e.configMap("old"))
	e.has(plugin("things"), reason, "Probation")
	e.remove("things.yaml") // which leaves the default
	e.goes(e.configMap("old"))
	e.gets(plugin("things"), reason, "Serving")
}

func TestCanary(t *testing.T) {
	e := newEnv(t)
	things := plugin("things")
	e.serve(e.tagged("v1"))
	picked, other := e.create(e.thing("picked"), obj{"metadata": obj{"labels": obj{"canary": "yes"}}}), e.scripted("other", nil)
	e.gets(picked, "status.by", "v1")
	e.patch(things, obj{"spec": obj{"rollout": obj{"probation": "0s", "selector": obj{"matchLabels": obj{"canary": "yes"}}}}})

	e.drop(e.tagged("bad", do(puppet.Panic)))
	e.gets(things, reason, "RolledBack")
	e.serve(e.tagged("v2"))
	e.serve(e.tagged("v3"))
	for range 2 {
		e.gets(picked, "status.by", "v3")
		e.poke(other)
		e.has(things, reason, "Canary", "status.lastGood.version", "v1")
		e.stop()
		e.start()
	}
	for _, pass := range e.passes("other") {
		if pass != "v1:check v1:make v1:more v1:report" {
			t.Errorf("an object that was not picked ran %s", pass)
		}
	}

	e.label(other, "canary", "yes")
	e.gets(other, "status.by", "v3")
	e.label(other, "canary", nil)
	e.gets(other, "status.by", "v1")
	e.patch(things, obj{"spec": obj{"rollout": obj{"selector": nil}}})
	e.gets(other, "status.by", "v3")
	e.gets(things, reason, "Serving", "status.lastGood.version", "v3")
}
