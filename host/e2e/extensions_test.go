package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func TestExtensionsTakeTheirPlaces(t *testing.T) {
	e := newEnv(t)
	e.drop(e.extension("zed", abi.Extends{Name: "z-after", After: "make"}, abi.Extends{Name: "last"}))
	e.start()
	e.gets(plugin("zed"), ready, "False", reason, "WaitingForProvider")
	e.serve(e.provider())
	e.serve(e.extension("abe", abi.Extends{Name: "a-after", After: "things/make"}, abi.Extends{Name: "first", Before: "make"}))
	a := e.scripted("a", script{"more": {apply(e.configMap("replaced").with(nil), data(e.configMap("taken"), "provider"))}})
	e.untilLastPass("a", "check first make a-after z-after more last report")
	e.gets(plugin("zed"), ready, "True")
	taken := e.get(e.configMap("taken")).Get(uid).Str

	e.serve(e.extension("swap", abi.Extends{Name: "instead", Replace: "more"}).version("", script{"instead": {apply(data(e.configMap("taken"), "extension"))}}))
	e.untilLastPass("a", "check first make a-after z-after instead last report")
	e.goes(e.configMap("replaced"))
	e.has(e.configMap("taken"), uid, taken, "data.k", "extension")
	e.has(e.things(), `status.pipeline.#(name=="instead").replaces`, "things/more", "status.members.#", "5")
	e.has(a, ready, "True")
}

func TestExtensionsThatCannotBePlaced(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	e.scripted("a", nil)
	e.drop(
		e.extension("lost", abi.Extends{Name: "fine"}, abi.Extends{Name: "x", After: "nowhere"}),
		e.extension("hen", abi.Extends{Name: "hen", After: "egg"}), e.extension("egg", abi.Extends{Name: "egg", After: "hen"}),
		e.extension("one", abi.Extends{Name: "one", Replace: "make"}), e.extension("two", abi.Extends{Name: "two", Replace: "make"}),
	)
	for name, want := range map[string]string{
		"lost": `anchored on "nowhere", which is not in the stage; it has things/make`, "hen": "cycle: hen/hen -> egg/egg -> hen/hen", "egg": "cycle",
		"one": "replaces things/make, and so does two/two", "two": "and so does one/one",
	} {
		e.gets(plugin(name), ready, "False", reason, "ExtensionRefused", message, "~"+want)
	}
	e.poke(e.thing("a"))
	e.untilLastPass("a", allPhases)
	e.has(e.thing("a"), ready, "True")
	e.has(plugin("things"), ready, "True")

	e.remove("two.wasm")
	e.delete(plugin("two"))
	e.untilLastPass("a", "check one more report")
}

func TestExtensionsHaveTheirOwnGrants(t *testing.T) {
	e := newEnv(t)
	set := func(key, value string) puppet.Step { return call(abi.ImportStateSet, obj{"key": key, "value": value}) }
	get := func(key string) puppet.Step { return call(abi.ImportStateGet, obj{"key": key}) }
	refused := func(key string, step puppet.Step) puppet.Step { return saving(key, "error.reason", step) }
	e.serve(e.provider().version("", script{
		"make": {set("open", "provider"), set("readable", "provider"), set("private", "provider"), apply(data(e.configMap("theirs"), "provider"))},
		"more": {saving("open", "result", get("open")), refused("providerReads", get("ext/own"))},
	}))
	ext := e.extension("ext", abi.Extends{Name: "hook", After: "make"}).version("", script{"hook": {
		set("things/open", "extension"), set("own", "extension"), saving("readable", "result", get("things/readable")), apply(e.configMap("own").with(nil)),
		refused("write", set("things/readable", "x")), refused("read", get("things/private")), refused("secret", read(e.secret("x"))),
		refused("parent", patchOf(e.thing("a"), abi.PatchMerge, obj{"spec": obj{"x": 1}})), refused("child", apply(data(e.configMap("theirs"), "extension"))),
		saving("children", "result.items.#.metadata.name", call(abi.ImportKubeChildren, obj{})),
	}})
	ext.Permissions.State = []abi.StateRule{{Key: "things/open", Write: true}, {Key: "things/readable"}}
	e.serve(ext)
	e.settles(e.scripted("a", nil), "status.saved", `{"child":"Conflict","children":["own"],"open":"extension","parent":"Forbidden",`+
		`"providerReads":"Forbidden","read":"Forbidden","readable":"provider","secret":"Forbidden","write":"Forbidden"}`)
}

func TestOnFailure(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().version("", script{
		"make": {call(abi.ImportStateSet, obj{"key": "k", "value": "provider"})}, "more": {saving("state", "result", call(abi.ImportStateGet, obj{"key": "k"}))},
	}))
	lax := e.extension("lax", abi.Extends{Name: "lax", After: "make", OnFailure: abi.FailurePolicyIgnore}).version("", script{"lax": {
		call(abi.ImportStateSet, obj{"key": "things/k", "value": "extension"}), when("object.spec.laxFails", do(puppet.Panic)), apply(e.configMap("lax").with(nil)),
	}})
	lax.Permissions.State = []abi.StateRule{{Key: "things/k", Write: true}}
	e.serve(lax)
	e.serve(e.extension("strict", abi.Extends{Name: "strict", Before: "more"}))
	a := e.scripted("a", nil)
	e.settles(a, "status.saved.state", "extension")

	e.patch(a, obj{"spec": obj{"laxFails": true}})
	e.settles(a, ready, "True", "status.saved.state", "provider")
	e.getsEvent(a, "phase lax/lax failed, and the pass went on without it", "told to panic")
	e.has(e.configMap("lax"))

	e.rescript(a, script{"strict": {do(puppet.Panic)}})
	e.settles(a, reason, "PluginCrashed", message, "~plugin strict, phase strict")
	e.untilLastPass("a", "check make lax strict report")
}

func TestAMissingExtensionIsNotTakenForNothingWanted(t *testing.T) {
	e := newEnv(t)
	e.cacheDir = t.TempDir()
	child, laxChild := e.configMap("a-ext"), e.configMap("a-lax")
	ext := e.extension("ext", abi.Extends{Name: "add", After: "make"}, abi.Extends{Stage: abi.StageDelete, Name: "undo"}).
		version("", script{"add": {apply(e.configMap("$NAME-ext").with(nil))}})
	e.serve(e.provider().withoutDelete())
	e.serve(e.extension("lax", abi.Extends{Name: "lax", Before: "make", OnFailure: abi.FailurePolicyIgnore}).
		version("", script{"lax": {apply(e.configMap("$NAME-lax").with(nil))}}))
	a, doomed := e.scripted("a", nil), e.scripted("doomed", nil)
	e.settles(a, finalizers, "")
	e.settles(doomed)

	requests := e.audit()
	e.serve(ext)
	e.gets(child)
	e.gets(doomed, finalizers, hostFinalizer)
	for _, r := range requests() {
		if r.IsWrite() && r.ObjectRef.Resource == "providertypes" {
			break
		} else if r.IsWrite() && r.ObjectRef.Namespace == e.ns {
			t.Errorf("%s came before the members were stored", r)
		}
	}
	childUID := e.get(child).Get(uid).Str

	// Still compiling, after a restart.
	e.stop()
	e.must(os.RemoveAll(filepath.Join(e.cacheDir, "compiled")))
	requests = e.audit()
	e.start()
	e.poke(a)
	if writes := objectWrites(requests()); len(writes) > 0 {
		t.Errorf("a restart wrote %v", writes)
	}

	// Absent, before and after a restart.
	e.remove("lax.wasm")
	e.untilLastPass("a", "check make add more report")
	e.remove("ext.wasm")
	e.gets(plugin("ext"), reason, "Absent", message, "~finish the removal with: kubectl delete plugin ext")
	e.gets(a, ready, "False", reason, "PluginUnavailable", message, "~ext/add")
	e.delete(doomed)
	e.stop()
	e.start()
	e.gets(doomed, message, "~delete phase ext/undo cannot run")

	// Broken, with nothing to fall back to.
	e.stop()
	e.must(os.RemoveAll(filepath.Join(e.cacheDir, "last-good")))
	e.write("ext.wasm", []byte("broken"))
	e.start()
	e.gets(a, message, "~plugin ext does not load")
	e.has(child, uid, childUID)
	e.has(laxChild)
	e.has(doomed, finalizers, hostFinalizer)

	e.serve(ext)
	e.goes(doomed)
	e.untilLastPass("doomed", "undo")
	e.gets(a, ready, "True")

	e.remove("ext.wasm")
	e.delete(plugin("ext"))
	e.goes(child)
	e.gets(e.things(), "status.members.#.plugin", `["lax"]`)
	e.has(laxChild)
}

func TestAnExtensionThatLosesItsAnchorKeepsWhatItMade(t *testing.T) {
	e := newEnv(t)
	e.probation("0s")
	e.serve(e.provider().version("v1", nil))
	e.serve(e.extension("ext", abi.Extends{Name: "add", After: "more"}, abi.Extends{Stage: abi.StageDelete, Name: "undo"}).
		version("", script{"add": {apply(e.configMap("made").with(nil))}}))
	a := e.scripted("a", nil)
	e.gets(e.configMap("made"))
	v2 := e.provider().version("v2", nil)
	v2.Provides[0].Stages[abi.StageNormal] = phases("make")
	e.serve(v2)
	e.gets(plugin("ext"), reason, "ExtensionRefused")
	e.gets(plugin("things"), reason, "Serving")
	e.poke(a)
	e.has(e.configMap("made"))
	e.delete(a)
	e.untilLastPass("a", "v2:clean undo")
}

func TestFourStagesInFourModules(t *testing.T) {
	e := newEnv(t)
	p := e.provider().version("p1", nil)
	p.Provides[0].Stages = abi.Stages{abi.StagePreflight: phases("check")}
	stage := func(stage abi.Stage, phase, tag string) spec {
		return e.extension(string(stage), abi.Extends{Stage: stage, Name: phase}).version(tag, nil)
	}
	for _, s := range []spec{p, stage(abi.StageNormal, "make", "n1"), stage(abi.StageStatus, "report", "s1"), stage(abi.StageDelete, "clean", "d1")} {
		e.serve(s)
	}
	// The cache belongs to a version, so it shows that the version is the same one.
	cached := saving("cached", "result", call(abi.ImportCacheGet, obj{"key": "k"}))
	a := e.scripted("a", script{"report": {call(abi.ImportCacheSet, obj{"key": "k", "value": "kept"})}})
	e.untilLastPass("a", "p1:check n1:make s1:report")
	versions := func() (all string) {
		for name := range strings.FieldsSeq("things status delete") {
			all += e.get(plugin(name)).Get("metadata.resourceVersion").Str + " "
		}
		return all
	}
	before := versions()

	e.settings("normal", obj{"rollout": obj{"probation": "0s"}})
	e.serve(stage(abi.StageNormal, "make", "n2"))
	e.untilLastPass("a", "p1:check n2:make s1:report")
	e.settles(e.scripted("b", script{"report": {cached}}), "status.saved.cached", "kept")
	if after := versions(); after != before {
		t.Errorf("the other Plugins went from %s to %s", before, after)
	}

	// And one is rolled back alone.
	e.gets(plugin("normal"), lastGood, "n2")
	e.drop(stage(abi.StageNormal, "make", "n3").version("n3", script{"make": {do(puppet.Panic)}}))
	e.gets(plugin("normal"), reason, "RolledBack", "status.serving.version", "n2")
	e.has(plugin("things"), ready, "True")
	e.delete(a)
	e.untilLastPass("a", "d1:clean")
}

func TestAnExtensionsConditionsGoWithIt(t *testing.T) {
	e := newEnv(t)
	sets := func(types ...string) puppet.Step {
		var conditions []obj
		for _, conditionType := range types {
			conditions = append(conditions, obj{"type": conditionType, "status": "True"})
		}
		return output(obj{"conditions": conditions})
	}
	const types = "status.conditions.#.type"
	e.serve(e.provider().version("", script{"make": {sets("Own", "Shared")}}))
	e.serve(e.extension("scanner", abi.Extends{Name: "scan"}))
	a := e.scripted("a", script{"scan": {sets("Scanned", "Shared", "Brief")}})
	e.gets(a, types, `["Own","Shared","Scanned","Brief","Ready"]`)

	e.rescript(a, script{"scan": {output(obj{"removeConditions": []string{"Brief"}})}})
	e.gets(a, types, `["Own","Shared","Scanned","Ready"]`)

	// A file that is missing may come back.
	e.remove("scanner.wasm")
	e.gets(a, reason, "PluginUnavailable", types, `["Own","Shared","Scanned","Ready"]`)
	e.stop()
	e.delete(plugin("scanner"))
	e.start()
	e.gets(a, ready, "True", types, `["Own","Shared","Ready"]`)

	// Another controller takes the type over.
	scanned := obj{"type": "Scanned", "status": "True", "reason": "Native", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}
	e.patchStatus(a, obj{"conditions": []obj{scanned}})
	e.patch(a, obj{"spec": obj{"seen": true}})
	e.settles(a, ready, "True", types, `["Scanned","Own","Shared","Ready"]`)
}
