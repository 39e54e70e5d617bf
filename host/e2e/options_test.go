package e2e

import (
	"testing"

	"github.com/stagehost/stagehost/api/abi"
)

func TestApplyFromState(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	child := e.configMap("child")
	a := e.scripted("a", script{
		"make": {call(abi.ImportStateSet, obj{"key": "list", "value": []obj{data(child, "v")}})},
		"more": {call(abi.ImportKubeApply, obj{"objectsFrom": "list"})},
	})
	e.gets(child, "data.k", "v")
	for key, want := range map[string]string{"unset": "does not hold a list", "other/list": "no grant to read state"} {
		e.rescript(a, script{"more": {call(abi.ImportKubeApply, obj{"objectsFrom": key})}})
		e.settles(a, ready, "False", message, "~"+want)
		e.has(child)
	}
}

func TestCheckFirstWritesAllOrNothing(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	old, added, bad := e.configMap("old"), e.configMap("added"), e.configMap("bad").with(obj{"data": obj{"no spaces": "v"}})
	a := e.scripted("a", script{"make": {applyWith(obj{"checkFirst": true}, data(old, "1"))}})
	e.gets(old, "data.k", "1")
	e.rescript(a, script{"make": {applyWith(obj{"checkFirst": true}, data(old, "2"), data(added, "v"), bad)}})
	e.settles(a, message, "~nothing was written: cannot apply ConfigMap "+e.ns+"/bad")
	e.has(old, "data.k", "1")
	e.isAbsent(added)

	// What needs a Namespace of the same call cannot be tried before that exists.
	later := e.configMap("later").in(e.ns + "-new")
	e.rescript(a, script{"make": {applyWith(obj{"checkFirst": true}, data(old, "2"), data(later, "v"), namespace(later.namespace).with(nil))}})
	e.settles(a, ready, "True")
	e.has(old, "data.k", "2")
	e.has(later)
}

func TestRecreate(t *testing.T) {
	e := newEnv(t)
	p := e.provider().withoutDelete()
	e.serve(p.granted(rule("apply", "configmaps secrets"), rule("delete", "secrets")))
	frozen := func(r ref, options obj, value string) script {
		return script{"make": {applyWith(options, r.with(obj{"immutable": true, "data": obj{"k": value}}))}}
	}
	for name, tc := range map[string]struct {
		child   func(string) ref
		options obj
		refusal string
	}{
		"recreated":   {e.secret, obj{"recreate": true}, ""},
		"not-asked":   {e.secret, obj{}, "immutable"},
		"retained":    {e.secret, obj{"recreate": true, "retain": true}, "immutable"},
		"not-granted": {e.configMap, obj{"recreate": true}, "cannot be recreated"},
	} {
		child := tc.child(name)
		parent := e.scripted(name, frozen(child, tc.options, "MQ=="))
		e.settles(parent, ready, "True")
		e.rescript(parent, frozen(child, tc.options, "Mg=="))
		if tc.refusal == "" {
			e.settles(parent, ready, "True")
			e.has(child, "data.k", "Mg==")
			continue
		}
		e.settles(parent, ready, "False", message, "~"+tc.refusal)
		e.has(child, "data.k", "MQ==")
	}
}

func TestDropUnknownFields(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	service := ref{"v1", "Service", e.ns, "sloppy"}
	sloppy := service.with(obj{"typo": 1, "spec": obj{"ports": []obj{{"port": 80, "portt": 81}}}})
	a := e.scripted("a", script{"make": {apply(sloppy)}})
	e.settles(a, ready, "False", message, "~field not declared in schema")
	e.rescript(a, script{"make": {applyWith(obj{"dropUnknownFields": true}, sloppy)}})
	e.settles(a, ready, "True")
	e.has(service, "spec.ports.0.port", "80")

	e.stop()
	requests := e.audit()
	e.start()
	e.poke(a)
	if sent := objectWrites(requests()); len(sent) > 0 {
		t.Errorf("a restart wrote %v", sent)
	}
}

func TestARetainedChildThatIsNoLongerAppliedMayComeBackOrBeAdopted(t *testing.T) {
	const lifecycle = `metadata.annotations.stagehost\.dev/lifecycle`
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	child := e.configMap("child")
	retaining := script{"make": {applyWith(obj{"retain": true}, data(child, "a"))}}
	a := e.scripted("a", retaining)
	e.gets(child, lifecycle, "retained")
	e.rescript(a, script{"make": nil})
	e.gets(child, lifecycle, "left")
	e.rescript(a, retaining)
	e.gets(child, lifecycle, "retained")

	b := e.scripted("b", script{"make": {applyWith(obj{"adopt": true}, data(child, "b"))}})
	e.settles(b, reason, "Conflict")
	e.rescript(a, script{"make": nil})
	e.gets(child, lifecycle, "owned", "data.k", "b")
}
