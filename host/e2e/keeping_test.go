package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// These are the cases in which the host could take an object or a child for unwanted, and must not.

func labelled(key, value string) obj { return obj{"metadata": obj{"labels": obj{key: value}}} }

func TestObjectsOfOthersAreNeverTornDown(t *testing.T) {
	e := newEnv(t)
	for _, name := range []string{"red", "blue"} {
		p := e.provider().version(name, script{"make": {apply(e.configMap("$NAME").with(nil))}})
		p.Name, p.Provides[0].Name, p.Provides[0].Selector = name, name, abi.Selector("vendor="+name)
		p.Provides[0].PreviousFinalizers = []string{"example.com/old"}
		e.serve(p)
	}
	unmigrated := e.create(e.thing("unmigrated"), obj{"metadata": obj{"finalizers": []string{"example.com/old"}}})
	for _, name := range []string{"red", "blue"} {
		e.settles(e.create(e.thing(name), labelled("vendor", name)), ready, "True")
	}
	e.stop()
	e.start()
	for _, name := range []string{"red", "blue"} {
		e.poke(e.thing(name))
	}
	e.has(unmigrated, finalizers, `["example.com/old"]`)
	if strings.Contains(e.log(), "phase=clean") {
		t.Error("a delete phase ran")
	}
}

func TestANarrowedSelectorWaitsForProbation(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	v1 := e.tagged("v1", apply(e.configMap("$NAME").with(nil)))
	v1.Provides[0].Selector = "mine!=no"
	e.serve(v1)
	left, kept := e.scripted("left", nil), e.create(e.thing("kept"), labelled("mine", "yes"))
	e.settles(left, ready, "True")
	v2 := e.tagged("v2", apply(e.configMap("$NAME").with(nil)))
	v2.Provides[0].Selector = "mine=yes"
	e.serve(v2)
	e.gets(kept, "status.by", "v2")
	e.poke(kept)
	e.has(e.configMap("left"))

	// An object that leaves by itself waits only while the last good version would still serve it.
	e.label(kept, "mine", nil)
	e.poke(e.create(e.thing("barrier"), labelled("mine", "yes")))
	e.has(e.configMap("kept"))
	e.label(kept, "mine", "no")
	e.goes(e.configMap("kept"))
	e.has(e.configMap("left"))
	e.probation("0s")
	e.goes(e.configMap("left"))
}

func TestASelfPatchDoesNotHideAChangeFromPruning(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child, gate, a := e.configMap("child"), e.configMap("gate"), e.thing("a")
	wanted := script{"make": {apply(child.with(nil))}}
	e.settles(e.scripted("a", wanted), ready, "True")
	childUID := e.get(child).Get(uid).Str
	e.rescript(a, script{"make": {
		call(abi.ImportKubeCreate, obj{"object": e.configMap("arrived").with(nil)}), with(puppet.Await, read(gate)), patchOf(a, abi.PatchMerge, labelled("patched", "yes")),
	}})
	e.gets(e.configMap("arrived"))
	e.rescript(a, wanted)
	e.create(gate, nil)
	e.settles(a, ready, "True", "metadata.labels.patched", "yes")
	e.has(child, uid, childUID)
}

func TestTheOrphanAnnotationHoldsThoughPreflightFails(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	child := e.configMap("child")
	a := e.scripted("a", script{"make": {apply(child.with(nil))}})
	e.settles(a, ready, "True")
	e.rescript(a, script{"check": {end(abi.OutcomeStop)}})
	e.settles(a, reason, "Told")
	e.annotate(a, "stagehost.dev/deletion-policy", "orphan")
	e.gets(a, finalizers, hostFinalizer)
	e.delete(a)
	e.goes(a)
	e.has(child, "metadata.ownerReferences", "")
}

func TestForegroundDeletionRunsTheDeletePhases(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	far, slow := e.configMap("far").in(e.namespace(e.ns+"-far")), e.configMap("slow")
	a := e.scripted("a", script{"make": {apply(far.with(nil), slow.with(obj{"metadata": obj{"finalizers": []string{"example.com/hold"}}}))}})
	e.settles(a, ready, "True")
	e.delete(a, client.PropagationPolicy(metav1.DeletePropagationForeground))
	e.goes(far)
	e.patch(slow, obj{"metadata": obj{"finalizers": nil}})
	e.goes(a, slow)
	e.untilLogged("phase=clean")
}

func TestALostCacheDoesNotEndProbation(t *testing.T) {
	e := newEnv(t)
	e.ownCache()
	e.probation("1h")
	e.serve(e.tagged("v1", apply(e.configMap("old").with(nil))))
	a := e.scripted("a", nil)
	e.settles(a, ready, "True")
	e.serve(e.tagged("v2"))
	e.stop()
	e.must(os.RemoveAll(filepath.Join(e.cacheDir, "last-good")))
	e.start()
	e.poke(a)
	e.has(e.configMap("old"))
	e.has(plugin("things"), reason, "Probation", "status.lastGood.version", "v1")
}
