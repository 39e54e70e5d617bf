package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/wasm"
)

func TestAModuleThatIsCostlyToCompileIsRefused(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider(), "--compile-memory", "256Mi")
	e.write("costly.wasm", wasm.CostlyToCompile(10_000).Bytes())
	e.gets(plugin("costly"), ready, "False")
	if status := e.get(plugin("costly")).Get("status").Raw; !strings.Contains(status, "more than 256Mi of memory") {
		t.Errorf("its status is %s", status)
	}
	e.settles(e.scripted("a", nil), ready, "True")
}

func TestPastTheCacheBudgetOnlyTheOneWhoAsksFails(t *testing.T) {
	e := newEnv(t)
	for i := range 24 {
		e.create(e.configMap(fmt.Sprint("large-", i)), obj{"data": obj{"k": strings.Repeat("x", 400_000)}, "metadata": obj{"labels": obj{"n": fmt.Sprint(i % 2)}}})
	}
	e.serve(e.provider(), "--cache-budget", "32Mi") // of which one watch may have 8Mi of bodies
	list := func(selector string) script {
		return script{"make": {saving("got", "[error.reason,result.items.#].0", call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": selector}))}}
	}
	greedy := e.scripted("greedy", list("n"))
	e.settles(greedy, "status.saved.got", "OverBudget")
	e.delete(greedy)
	e.settles(e.scripted("modest", list("n=0")), "status.saved.got", "12")

	// These are more than there is room for, and are read from the API server instead.
	each := script{"make": {apply(data(e.configMap("child"), "1"))}}
	for i := range 24 {
		each["make"] = append(each["make"], saving(fmt.Sprint("k", i), "result.kind", read(e.configMap(fmt.Sprint("large-", i)))))
	}
	each["make"] = append(each["make"], patchOf(e.configMap("large-23"), abi.PatchJSON, []obj{{"op": "add", "path": "/data/more", "value": "x"}}))
	e.settles(e.scripted("each", each), ready, "True", "status.saved.k1", "ConfigMap", "status.saved.k23", "ConfigMap")
	e.patch(e.configMap("child"), obj{"data": obj{"k": "edited"}})
	e.gets(e.configMap("child"), "data.k", "1")
}

func TestAWatchWithNoRoomForItsMetadataFailsAlone(t *testing.T) {
	e := newEnv(t)
	crowded := e.namespace(e.ns + "-crowded")
	many := obj{}
	for i := range 4000 {
		many[fmt.Sprint("label-", i)] = "x"
	}
	for i := range 16 {
		e.create(e.configMap(fmt.Sprint("many-", i)).in(crowded), obj{"metadata": obj{"labels": many}})
	}
	there := rule("get", "configmaps")
	there.Namespaces = []string{crowded}
	e.serve(e.provider().granted(rule("apply", "configmaps"), there), "--cache-budget", "16Mi")
	asks := e.scripted("asks", script{"make": {saving("got", "error", read(e.configMap("many-0").in(crowded)))}})
	e.settles(asks, "status.saved.got.reason", "OverBudget")
	if message := e.get(asks).Get("status.saved.got.message").Str; !strings.Contains(message, "configmaps in namespace "+crowded+": their names") || !strings.Contains(message, "--cache-budget") {
		t.Errorf("the message is %q", message)
	}
	e.settles(e.scripted("other", script{"make": {apply(data(e.configMap("child"), "1"))}}), ready, "True")
}

func TestAnObjectIsFetchedOnceAndThenFollowed(t *testing.T) {
	e := newEnv(t)
	input := e.create(e.configMap("input"), obj{"data": obj{"k": "1"}, "metadata": obj{"annotations": obj{"note": "kept"}}})
	e.create(e.configMap("unread"), nil)
	e.serve(e.provider())
	requests := e.audit()
	a := e.scripted("a", script{"make": {saving("got", "[result.data.k,result.metadata.annotations.note]", read(input))}})
	e.settles(a, "status.saved.got", `["1","kept"]`)
	e.patch(input, obj{"data": obj{"k": "2"}})
	e.gets(a, "status.saved.got", `["2","kept"]`)
	if gets := only(requests(), func(r testenv.Request) bool { return r.Verb == "get" && r.ObjectRef.Resource == "configmaps" }); len(gets) != 1 {
		t.Errorf("ConfigMaps fetched: %v", gets)
	}
}

func TestAChangeThatThePluginCannotSeeCausesNoPass(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child, marker := e.configMap("child"), e.configMap("marker")
	a := e.scripted("a", script{"make": {applyWith(obj{"noResult": true}, data(child, "1"))}})
	seeing := e.scripted("seeing", script{"make": {saving("label", "result.objects.0.metadata.labels.by", apply(data(marker, "1")))}})
	e.settles(a, ready, "True")
	e.poke(a) // which finds the child settled
	passes := len(e.passes("a"))

	e.gets(marker, "data.k", "1")
	for i := range 6 {
		other := fmt.Sprint("other", i)
		e.label(child, "by", other)
		e.annotate(child, "note", other)
		e.label(marker, "by", other) // the same watch brings this after those
		e.settles(seeing, "status.saved.label", other)
	}
	if got := len(e.passes("a")) - passes; got > 2 { // those of the poke may have been logged late
		t.Errorf("%d passes", got)
	}

	for _, edit := range []obj{{"data": obj{"k": "edited"}}, {"data": obj{"k": nil}}, {"metadata": obj{"ownerReferences": nil}}} {
		e.poke(a)
		e.poke(a)
		e.patch(child, edit)
		e.gets(child, "data", `{"k":"1"}`, "metadata.ownerReferences.0.name", "a")
	}
	e.poke(a)
	e.delete(child)
	e.gets(child, "data", `{"k":"1"}`)
}

func TestASettledChildStillFollowsItsOptionsAndItsPhase(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child := e.configMap("child")
	a := e.scripted("a", script{"make": {apply(data(child, "1"))}})
	e.settles(a, ready, "True")
	e.poke(a)
	e.poke(a)
	e.rescript(a, script{"make": {applyWith(obj{"retain": true}, data(child, "1"))}})
	e.gets(child, "metadata.ownerReferences", "")
	e.poke(a)
	e.rescript(a, script{"more": {applyWith(obj{"retain": true}, data(child, "1"))}, "make": nil})
	e.gets(child, `metadata.annotations.stagehost\.dev/phase`, "more")
}
