package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// specSchema is that of a Thing whose spec has only the given fields.
func specSchema(fields obj) obj {
	return obj{"type": "object", "properties": obj{"spec": obj{"type": "object", "properties": fields}, "status": openSchema}}
}

// withField has a CRD whose spec has one number, and reports that number in the status.
func (e *env) withField(tag, field string, work ...puppet.Step) spec {
	p := e.tagged(tag, append(steps{{Save: "value", Path: "object.spec." + field}}, work...)...)
	p.CRDs = []string{string(encode(e.definition("Thing", crdVersion("v1", true, specSchema(obj{field: obj{"type": "integer"}})))))}
	return p
}

const specFields = "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties|@keys"

// allKeepTheirSize writes each object first, since the API server prunes a field for good only then.
func (e *env) allKeepTheirSize(things []ref) {
	e.Helper()
	for _, thing := range things {
		e.label(thing, "written", fmt.Sprint(len(e.log())))
		e.has(thing, "spec.size", "3")
	}
}

func TestACrashingVersionThatRenamesAFieldLosesNone(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"for all", "as a canary", "in a new API version"} {
		t.Run(how, func(t *testing.T) {
			e := newEnv(t)
			v1, v2 := e.withField("v1", "size"), e.withField("v2", "replicas", do(puppet.Panic))
			things := e.proven(v1, 10, obj{"spec": obj{"size": 3}})
			switch how {
			case "as a canary":
				e.label(things[0], "canary", "yes")
				e.patch(plugin("things"), obj{"spec": obj{"rollout": obj{"selector": obj{"matchLabels": obj{"canary": "yes"}}}}})
			case "in a new API version":
				v2.CRDs[0], v2.Provides[0].APIVersion = strings.Replace(v2.CRDs[0], `"name":"v1"`, `"name":"v2"`, 1), e.group+"/v2"
			}
			e.drop(v2)
			e.gets(plugin("things"), reason, "RolledBack")
			for _, thing := range things {
				e.gets(thing, ready, "True", "status.saved.value", "3")
			}
			e.allKeepTheirSize(things)

			e.serve(v1)
			e.gets(crd("things."+e.group), specFields, `["size"]`, "spec.versions.#", "1")
			e.allKeepTheirSize(things)
		})
	}
}

func TestDroppingAFieldThatObjectsHoldNeedsApproval(t *testing.T) {
	e := newEnv(t)
	e.probation("0s")
	v1, v2, definition, p := e.withField("v1", "size"), e.withField("v2", "replicas"), crd("things."+e.group), plugin("things")
	things := e.proven(v1, 3, obj{"spec": obj{"size": 3}})
	loss := "change CRD things." + e.group + ", and so drop spec.size from 3 objects, such as " + e.ns + "/o0"
	e.cli(1, "approve", "things").says("waits for no approval")
	e.cli(1, "approve", "other").says("there is no Plugin other")
	e.cli(1, "diff", e.saved("v2.wasm", e.module(v2))).says("# needs approval: " + loss)

	e.drop(v2)
	e.gets(p, ready, "False", reason, "ApprovalNeeded", message, "~"+loss, message, "~stagehost approve things", serving, "v2", lastGood, "v1")
	e.gets(things[0], "status.by", "v2")
	e.patch(things[0], obj{"spec": obj{"replicas": 5}})
	e.allKeepTheirSize(things)

	// The old file loses nothing either, though an object now holds the new field.
	e.serve(v1)
	e.gets(p, reason, "Serving", message, "~drop spec.replicas from 1 object")
	e.has(things[0], "spec", `{"replicas":5,"size":3}`)

	e.drop(v2)
	e.gets(p, reason, "ApprovalNeeded")
	e.kill()
	e.start()
	e.cli(0, "approve", "things", "--dry-run").says(loss)
	e.cli(0, "approve", "things", "--dry-run", "-o", "json").says(`"approved": false`, `"digest": "sha256:`, `"`+loss)
	e.has(p, "spec.rollout.approved", "")
	e.allKeepTheirSize(things)
	e.cli(0, "approve", "things").says(loss, "Approved.")
	e.gets(definition, specFields, `["replicas"]`)
	e.gets(p, reason, "Serving", lastGood, "v2", "status.awaitingApproval", "")
	e.getsEvent(p, "CRDNarrowed", loss)

	// A limit that an object breaks waits too, until the object is mended.
	v3 := e.withField("v3", "replicas")
	v3.CRDs[0] = strings.Replace(v3.CRDs[0], `"type":"integer"`, `"type":"integer","maximum":4`, 1)
	e.drop(v3)
	e.gets(p, reason, "ApprovalNeeded", message, "~leave spec.replicas invalid in 1 object")
	e.patch(things[0], obj{"spec": obj{"replicas": 4}})
	e.gets(p, reason, "Serving", lastGood, "v3")
	e.gets(definition, "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.replicas.maximum", "4")
}

func (e *env) dozen(prefix string) puppet.Step {
	var objects []obj
	for i := range 12 {
		objects = append(objects, e.configMap(fmt.Sprint("$NAME-", prefix, i)).with(nil))
	}
	return apply(objects...)
}

func (e *env) untilConfigMaps(count int) {
	e.Helper()
	e.until(func() error {
		now := len(e.list(e.configMap("")))
		return unless(now == count, "there are %d ConfigMaps, want %d", now, count)
	})
}

func TestPruningMostChildrenNeedsApproval(t *testing.T) {
	e := newEnv(t)
	metrics, p := e.metrics(), plugin("things")
	e.probation("0s")
	things := e.proven(e.tagged("v1", e.dozen("a")), 10, nil)

	// To give each child another name leaves as many as there were.
	renaming := e.tagged("renaming", e.dozen("b"))
	e.cli(1, "diff", e.saved("new.wasm", e.module(renaming)), "-o", "json").gives("needsApproval", "[]")
	e.serve(renaming)
	e.gets(p, reason, "Serving", lastGood, "renaming")
	e.untilConfigMaps(120)
	e.getsEvent(things[0], "Normal Pruned", "deleted ConfigMap "+e.ns+"/o0-a0, ", "and 2 more")
	e.untilLogged(`msg="Children are removed"`)
	e.until(func() error {
		got := gauge(metrics(), `stagehost_children_removed_total\{action="prune",type="things.`+e.group+`"\}`)
		return unless(got == 120, "%v prunes are counted", got)
	})

	// One that never gets as far as pruning might drop them all later.
	e.serve(e.tagged("waiting", end(abi.OutcomeWait)))
	e.gets(p, reason, "Probation", message, "~it may yet drop 120 of 120 children", message, "~told to wait")

	empty, loss := e.tagged("empty"), "delete 120 of kind ConfigMap, such as "+e.ns+"/o0-b0"
	e.cli(1, "diff", e.saved("new.wasm", e.module(empty))).says("# needs approval: " + loss)
	e.drop(empty)
	e.gets(p, ready, "False", reason, "ApprovalNeeded", message, "~"+loss, serving, "empty", lastGood, "renaming")
	e.kill()
	e.restore(p, e.things())
	e.start()
	e.gets(p, reason, "ApprovalNeeded", message, "~"+loss, lastGood, "renaming")
	e.poke(things[0])
	e.untilConfigMaps(120)
}

func TestAnApprovalCountsOnce(t *testing.T) {
	e := newEnv(t)
	p := plugin("things")
	configure := func(work ...puppet.Step) {
		e.settings("things", obj{"rollout": obj{"probation": "0s"}, "config": obj{"script": script{"make": work}}})
	}
	configure(e.dozen("a"))
	e.proven(e.tagged("v1"), 1, nil)
	for _, prefix := range []string{"b", "c"} {
		configure(requeue(1e6), saving(prefix, "stage", puppet.Step{}))
		e.gets(p, reason, "ApprovalNeeded")
		e.untilConfigMaps(12)
		e.cli(0, "approve", "things").says("delete 12 of kind ConfigMap")
		e.untilConfigMaps(0)
		e.gets(p, "status.usedApprovals", "~sha256:")
		configure(e.dozen(prefix))
		e.untilConfigMaps(12)
		e.gets(p, reason, "Serving", "status.lastGood.config", "~$NAME-"+prefix)
	}

	e.settings("things", obj{"rollout": obj{"probation": "0s", "maxPrunePercent": 100}})
	e.untilConfigMaps(0)
}

func TestARenamedPluginSaysThatItsCRDIsAnothers(t *testing.T) {
	e := newEnv(t)
	e.proven(e.withField("v1", "size"), 1, obj{"spec": obj{}})
	renamed, definition := e.withField("v2", "replicas"), crd("things."+e.group)
	renamed.Name = "renamed"
	e.remove("things.wasm")
	e.delete(plugin("things"))
	e.drop(renamed)
	e.gets(plugin("renamed"), ready, "False", reason, "CRDNotUpdated", message,
		"~kubectl annotate crd "+definition.name+" --overwrite stagehost.dev/installed-by=plugin/renamed")
	e.has(definition, specFields, `["size"]`)
	e.annotate(definition, "stagehost.dev/installed-by", "plugin/renamed")
	e.gets(definition, specFields, `["replicas"]`)
	e.gets(plugin("renamed"), reason, "Serving")
}

// This follows the steps in docs/running.md.
func TestARenamedPluginTakesOverTheChildren(t *testing.T) {
	e := newEnv(t)
	child := e.configMap("child")
	a := e.proven(e.tagged("v1", apply(data(child, "1"))), 1, nil)[0]
	uid := e.get(child).Get("metadata.uid").Str
	renamed := e.tagged("v2", apply(data(child, "2")))
	renamed.Name = "renamed"
	e.write("things.wasm", e.module(renamed))
	e.gets(plugin("things"), reason, "Absent")
	e.delete(plugin("things"))
	e.gets(plugin("renamed"), reason, "Serving")
	e.gets(a, ready, "True", "status.by", "v2")
	e.has(child, "data.k", "2", "metadata.uid", uid)
}

// This is the advice of docs/guides/passwords.md.
func TestAnImmutablePasswordOutlastsAVersionWithoutCreateOnly(t *testing.T) {
	e := newEnv(t)
	e.probation("0s")
	secret := ref{"v1", "Secret", e.ns, "password"}
	holding := func(value string) obj { return secret.with(obj{"immutable": true, "data": obj{"k": value}}) }
	a := e.proven(e.tagged("v1", applyWith(obj{"createOnly": true, "retain": true}, holding("b2xk"))), 1, nil)[0]
	e.drop(e.tagged("v2", applyWith(obj{"retain": true}, holding("bmV3"))))
	e.gets(plugin("things"), lastGood, "v2")
	e.gets(a, ready, "False", message, "~immutable")
	e.has(secret, "data.k", "b2xk")
}

func TestACRDThatIsAChildIsProtectedToo(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	applying := func(tag, field string) spec {
		return e.tagged(tag, apply(e.definition("Other", crdVersion("v1", true, specSchema(obj{field: obj{"type": "integer"}})))))
	}
	a, definition := e.proven(applying("v1", "size"), 1, nil)[0], crd("others."+e.group)
	other := e.create(ref{e.group + "/v1", "Other", e.ns, "a"}, obj{"spec": obj{"size": 3}})
	e.serve(applying("v2", "replicas"))
	e.gets(a, "status.by", "v2")
	e.has(definition, specFields, `["replicas","size"]`)
	e.allKeepTheirSize([]ref{other})
	e.probation("0s")
	e.getsEvent(a, "Warning ApprovalNeeded", "drop spec.size from 1 object")
	e.allKeepTheirSize([]ref{other})
	e.annotate(definition, "stagehost.dev/widened", nil)
	e.gets(definition, specFields, `["replicas"]`)
}

func TestAGraphKeepsTheFieldsThatItsInstancesHold(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	notes, definition := e.define("notes", simpleGraph("Note", "size: integer", "old")), crd("notes.kro.run")
	note := e.instance("Note", "n", obj{"size": 3})
	e.gets(e.configMap("n"), "data.v", "old")

	e.annotate(notes, "kro.run/allow-breaking-changes", "true")
	e.define("notes", simpleGraph("Note", "replicas: integer", "new"))
	e.gets(e.configMap("n"), "data.v", "new")
	e.settles(notes, state, "Active", ready, "False", reason, "ApprovalNeeded", message, "~drop spec.size from 1 object, "+e.ns+"/n")
	e.allKeepTheirSize([]ref{note})

	_, annotation, _ := strings.Cut(e.get(notes).Get(message).Str, "--overwrite ")
	key, value, _ := strings.Cut(annotation, "=")
	e.annotate(notes, key, value)
	e.gets(definition, specFields, `["replicas"]`, `metadata.annotations.stagehost\.dev/would-lose`, "")
	e.gets(notes, ready, "True")
}

func TestAnExtensionThatLeavesATypeNeedsApprovalAfterARestoreToo(t *testing.T) {
	e := newEnv(t)
	a, ext := e.proven(e.tagged("v1"), 1, nil)[0], plugin("ext")
	e.settings("ext", obj{"rollout": obj{"probation": "1s"}})
	e.serve(e.extension("ext", abi.Extends{Name: "add"}).version("v1", script{"add": {e.dozen("a")}}))
	e.gets(ext, lastGood, "v1")
	e.untilConfigMaps(12)

	v2 := e.provider().version("v2", nil)
	v2.Name, v2.Provides[0].Kind, v2.CRDs = "ext", "Other", []string{string(encode(e.definition("Other")))}
	e.drop(v2)
	e.gets(ext, reason, "ApprovalNeeded", message, "~delete 12 of kind ConfigMap")
	e.kill()
	e.restore(ext, plugin("things"), e.things())
	e.start()
	e.gets(ext, reason, "ApprovalNeeded", lastGood, "v1")
	e.poke(a)
	e.untilConfigMaps(12)
}

func TestPausingMostObjectsDoesNotGetPastApproval(t *testing.T) {
	e := newEnv(t)
	e.probation("0s")
	things := e.proven(e.tagged("v1", apply(e.configMap("$NAME").with(nil))), 12, nil)
	for _, thing := range things[2:] {
		e.annotate(thing, "stagehost.dev/paused", "true")
		e.gets(thing, `status.conditions.#(type=="Paused").status`, "True")
	}
	e.drop(e.tagged("v2"))
	e.gets(plugin("things"), reason, "ApprovalNeeded", message, "~delete 2 of kind ConfigMap", message, "~up to 10 children of paused objects")
	e.untilConfigMaps(12)
}

func TestAnApprovalShowsTheDeletionsThatComeWithIt(t *testing.T) {
	e := newEnv(t)
	e.probation("0s")
	e.proven(e.withField("v1", "size", apply(e.configMap("$NAME").with(nil))), 2, obj{"spec": obj{"size": 3}})
	e.drop(e.withField("v2", "replicas", apply(e.configMap("$NAME-new").with(nil))))
	e.gets(plugin("things"), reason, "ApprovalNeeded")
	e.cli(0, "approve", "things", "--dry-run").says("drop spec.size from 2 objects", "delete 2 of kind ConfigMap")
}
