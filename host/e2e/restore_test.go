package e2e

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// restore makes objects again as a backup tool does: with a new UID, and with no status or owner references.
func (e *env) restore(refs ...ref) {
	e.Helper()
	for _, r := range refs {
		object := e.get(r).Value().(obj)
		metadata := object["metadata"].(obj)
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences", "managedFields"} {
			delete(metadata, field)
		}
		delete(object, "status")
		e.patch(r, obj{"metadata": obj{"finalizers": nil}})
		e.delete(r)
		e.createJSON(encode(object))
	}
}

func (e *env) disown(children ...ref) {
	e.Helper()
	for _, child := range children {
		e.patch(child, obj{"metadata": obj{"ownerReferences": nil}})
	}
}

func generated(secret ref) puppet.Step {
	return applyWith(obj{"createOnly": true}, secret.with(obj{"stringData": obj{"k": "$NOW"}}))
}

func TestARestoreDeletesNoChildOfAnExtensionThatHasYetToLoad(t *testing.T) {
	e := newEnv(t)
	e.cacheDir = t.TempDir()
	password := e.secret("password")
	// The provider compiles in no time, and has a child of the same kind, so that it would find the extension's.
	provider := e.provider().version("v1", script{"make": {apply(e.secret("own").with(nil))}})
	ext := e.extension("ext", abi.Extends{Name: "add"}).granted(rule("apply", "secrets")).version("v1", script{"add": {generated(password)}})
	e.serve(provider)
	e.serve(ext)
	a := e.scripted("a", nil)
	e.settles(a, ready, "True")
	first := e.get(password).Get("[metadata.uid,data]").Raw
	isKept := func() {
		t.Helper()
		e.poke(a)
		e.has(password, "[metadata.uid,data]", first)
	}

	e.stop()
	e.restore(plugin("things"), plugin("ext"), e.things())
	e.start()
	isKept()
	for _, pass := range e.passes("a") {
		if !strings.Contains(pass, "v1:add") {
			t.Errorf("a pass ran without the extension: %s", pass)
		}
	}

	// Here neither its file nor its Plugin is back yet.
	e.stop()
	e.restore(plugin("things"), e.things())
	e.remove("ext.wasm")
	e.delete(plugin("ext"))
	e.start()
	isKept()
	e.getsEvent(a, "Warning PluginMissing", "plugin ext made Secret "+e.ns+"/password")
	e.serve(ext)
	isKept()

	// Nor does a status that comes back with the ProviderType show that anyone deleted the extension.
	e.stop()
	status := e.get(e.things()).Get("status").Value().(obj)
	e.restore(e.things())
	e.patchStatus(e.things(), status)
	e.remove("ext.wasm")
	e.delete(plugin("ext"))
	e.start()
	isKept()
	e.serve(ext)
	isKept()

	// A delete that the type has on record was on purpose, though no host saw it.
	e.stop()
	e.remove("ext.wasm")
	e.delete(plugin("ext"))
	e.start()
	e.goes(password)
}

func TestAMissingOwnerReferenceIsNoRequestToOrphan(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"one child", "every child", "a restore"} {
		t.Run(how, func(t *testing.T) {
			e := newEnv(t)
			first, second := e.configMap("first"), e.configMap("second")
			a := e.proven(e.tagged("v1", apply(first.with(nil), second.with(nil))), 1, nil)[0]
			e.stop()
			e.disown(first)
			if how != "one child" {
				e.disown(second)
			}
			if how == "a restore" {
				e.restore(a)
			}
			e.delete(a)
			e.start()
			e.goes(a, first, second)
			e.untilLogged("phase=clean")
		})
	}
}

func TestOrphaningWhileNoHostRunsKeepsChildrenThatHaveNoOwnerReference(t *testing.T) {
	e := newEnv(t)
	far := e.configMap("far").in(e.namespace(e.ns + "-far"))
	a := e.proven(e.tagged("v1", apply(far.with(nil))), 1, nil)[0]
	e.stop()
	e.restore(a)
	e.start()
	e.settles(a, ready, "True")
	e.stop()
	parentUID := e.get(a).Get(uid).Str
	e.delete(a, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	e.gets(a, finalizers, hostFinalizer)
	e.start()
	e.goes(a)
	e.has(far, "metadata.labels", "")
	e.until(func() error {
		for _, event := range e.list(ref{"v1", "Event", e.ns, ""}) {
			if event.Get("[reason,involvedObject.uid]").Raw == `["Orphaned","`+parentUID+`"]` && strings.Contains(event.Get("message").Str, far.namespace+"/far") {
				return nil
			}
		}
		return errors.New("no Event names the orphan")
	})
}

var firstRelease = sync.OnceValues(func() (testenv.Release, error) {
	return testenv.BuildRelease(context.Background(), testenv.FirstRelease)
})

// newEnvOfFirstRelease starts that host, until e.program is cleared.
func newEnvOfFirstRelease(t *testing.T) (*env, testenv.Release) {
	t.Helper()
	e := newEnvOn(t, startCluster) // a used one may have CRDs that are newer than the release
	release, err := firstRelease()
	if errors.Is(err, testenv.ErrNoHistory) {
		t.Skip(err)
	}
	e.must(err)
	e.program, e.cacheDir, e.spent = release.Host, t.TempDir(), true
	return e, release
}

func TestAnUpgradeFromTheFirstRelease(t *testing.T) {
	e, release := newEnvOfFirstRelease(t)
	website, err := os.ReadFile(release.Website)
	e.must(err)
	e.write("website.wasm", website)
	far := e.namespace(e.ns + "-far")
	v1 := e.tagged("v1", generated(e.secret("$NAME")), apply(e.configMap("$NAME").with(nil), e.configMap("$NAME").in(far).with(nil)),
		applyWith(obj{"retain": true}, e.configMap("$NAME-kept").with(nil)))
	things := e.proven(v1, 4, nil)
	e.sample("website")
	hello := ref{"examples.stagehost.dev/v1", "Website", e.ns, "hello"}
	e.settles(hello, ready, "True")
	e.drop(e.tagged("v2", do(puppet.Panic)))
	e.gets(plugin("things"), reason, "RolledBack")
	e.gets(things[0], ready, "True")
	e.stop()
	recording := slices.Concat(e.recordings("o0"), e.recordings("o1"), e.recordings("o2"), e.recordings("o3"))[0]

	children := func() string {
		return e.get(e.secret("o0")).Get("[metadata.uid,data]").Raw + e.get(e.configMap("o0").in(far)).Raw + e.get(e.configMap("o0-kept")).Raw + e.get(e.deployment("hello")).Raw
	}
	before := children()
	e.delete(things[1])
	for _, orphaned := range things[2:] {
		e.delete(orphaned, client.PropagationPolicy(metav1.DeletePropagationOrphan))
		e.gets(orphaned, finalizers, hostFinalizer)
	}
	e.program = ""
	e.start()
	e.poke(things[0])
	e.poke(hello)
	e.untilLastPass("o0", "v1:check v1:make v1:more v1:report")
	e.has(plugin("things"), reason, "RolledBack", lastGood, "v1")
	e.has(plugin("website"), reason, "Serving")
	if after := children(); after != before {
		t.Errorf("the children went from %s to %s", before, after)
	}
	e.goes(things[1], e.configMap("o1").in(far))
	e.cli(1, "replay", recording).says("told to panic")

	// The first release left no proof of --cascade=orphan, so the host asks.
	for _, orphaned := range things[2:] {
		e.gets(orphaned, reason, "DeletionPolicyNeeded")
	}
	e.annotate(things[2], "stagehost.dev/deletion-policy", "orphan")
	e.annotate(things[3], "stagehost.dev/deletion-policy", "delete")
	e.goes(things[2], things[3], e.secret("o3"))
	e.has(e.secret("o2"), parentMark, "")

	// What the upgrade adds to objects, it adds once.
	e.stop()
	requests := e.audit()
	e.start()
	e.poke(things[0])
	if writes := objectWrites(requests()); len(writes) > 0 {
		t.Errorf("a second start wrote %v", writes)
	}
}

func TestAMistypedDeletionPolicyHoldsTheDeletion(t *testing.T) {
	e := newEnv(t)
	proxy := e.proxyTheHost()
	e.serve(e.provider().withoutDelete())
	claim := ref{"v1", "PersistentVolumeClaim", e.ns, "data"}
	size := obj{"accessModes": []string{"ReadWriteOnce"}, "resources": obj{"requests": obj{"storage": "1Gi"}}}
	a := e.scripted("a", script{"make": {apply(claim.with(obj{"spec": size}))}})
	e.settles(a, ready, "True")
	e.annotate(a, "stagehost.dev/deletion-policy", "Orphan")
	e.gets(a, finalizers, hostFinalizer)
	proxy.failsStatus.Store(3) // no phase runs, and the reason must be told all the same
	e.delete(a)
	e.gets(a, reason, "DeletionPolicyNeeded", message, `~"Orphan" does not say`)
	e.has(claim, "metadata.deletionTimestamp", "")

	e.annotate(a, "stagehost.dev/deletion-policy", "delete")
	e.goes(a, claim)
}
