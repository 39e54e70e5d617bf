package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// These are the cases in which a version could become the last good one, or stay out of a rollback, and must not.

// proven serves the first version, and gives it some Things.
func (e *env) proven(v1 spec, count int, fields obj) (things []ref) {
	e.Helper()
	e.serve(v1)
	e.gets(plugin("things"), lastGood, v1.Version)
	for i := range count {
		things = append(things, e.create(e.thing(fmt.Sprint("o", i)), fields))
	}
	for _, thing := range things {
		e.settles(thing, ready, "True")
	}
	return things
}

func (e *env) loseLastGoodModules() {
	e.Helper()
	e.must(os.RemoveAll(filepath.Join(e.cacheDir, "last-good")))
}

func TestTimeInWhichAKindIsNotServedIsNoProbation(t *testing.T) {
	e := newEnv(t)
	e.probation("0s")
	e.createJSON(encode(e.definition("Thing")))
	withoutCRD := func(p spec, version string) spec {
		p.CRDs, p.Provides[0].OwnsStatus, p.Provides[0].APIVersion = nil, new(true), e.group+"/"+version
		return p
	}
	things := e.proven(withoutCRD(e.tagged("v1"), "v1"), 2, nil)

	e.drop(withoutCRD(e.tagged("v2", do(puppet.Panic)), "v2"))
	e.gets(plugin("things"), reason, "KindNotServed", serving, "v2")
	e.patch(crd("things."+e.group), obj{"spec": obj{"versions": []obj{crdVersion("v1", true, openSchema), crdVersion("v2", false, openSchema)}}})
	e.gets(plugin("things"), reason, "RolledBack", lastGood, "v1")
	e.gets(things[0], ready, "True", "status.by", "v1")
}

func TestAMistypedKindLeavesTheLastGoodVersionServing(t *testing.T) {
	e := newEnv(t)
	e.probation("0s")
	e.proven(e.admitting().version("v1", nil), 1, nil)
	mistyped := e.admitting().version("v2", nil)
	mistyped.Provides[0].Kind = "Thinq"
	e.drop(mistyped)
	stillServes := func(name string) {
		e.gets(plugin("things"), reason, "KindNotServed", message, "~provides Thinq in place of Thing", serving, "v1")
		e.settles(e.scripted(name, nil), ready, "True")
		e.getsRefused(e.thing("bad"), refusedByVet, "told to stop")
	}
	stillServes("before-a-restart")
	e.stop()
	e.start()
	e.getsAllowed(e.thing("good"), scriptOf(nil))
	stillServes("after-a-restart")

	// It was no mistake after all.
	e.createJSON(encode(e.definition("Thinq")))
	e.gets(plugin("things"), serving, "v2")
}

func TestACrashOnAnErrorIsRolledBack(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a closed port", "a closed port that both call", "a mistyped field"} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.slow = true
			closed := "http://" + e.freeAddress()
			failing := call(abi.ImportHTTPFetch, obj{"url": closed})
			if name == "a mistyped field" {
				failing = apply(e.configMap("$NAME").with(obj{"data": obj{"k": 1}}))
			}
			v1, v2 := e.tagged("v1"), e.tagged("v2", with(puppet.PanicOnError, failing))
			if name == "a closed port that both call" {
				v1 = e.tagged("v1", saving("failed", "error.reason", failing))
			}
			v1.Permissions.HTTP, v2.Permissions.HTTP = []abi.HTTPRule{{Origin: closed}}, []abi.HTTPRule{{Origin: closed}}
			things := e.proven(v1, 2, nil)
			e.drop(v2)
			e.gets(plugin("things"), reason, "RolledBack", serving, "v1")
			e.gets(things[1], ready, "True")
		})
	}
}

func TestARollbackOutlastsTheCacheAndTheStatus(t *testing.T) {
	e := newEnv(t)
	e.ownCache()
	v1, things := e.tagged("v1", apply(e.configMap("$NAME").with(nil))), plugin("things")
	objects := e.proven(v1, 2, nil)
	e.drop(e.tagged("v2", do(puppet.Panic)))
	e.gets(things, reason, "RolledBack")

	e.kill()
	e.restore(things, e.things())
	e.start()
	e.gets(things, reason, "RolledBack", serving, "v1", "status.rolledBack.version", "v2")

	e.kill()
	e.loseLastGoodModules()
	e.start()
	e.gets(things, ready, "False", message, "~the module of last good version v1", serving, "", lastGood, "v1")
	e.has(e.configMap("o0"))

	e.serve(v1)
	e.gets(things, reason, "Serving", "status.rolledBack", "")
	e.gets(objects[0], ready, "True")
}

func TestCrashesWithNothingToCompareWithAreNoProof(t *testing.T) {
	e := newEnv(t)
	e.ownCache()
	e.probation("0s")
	e.proven(e.tagged("v1"), 2, obj{"spec": obj{"fatal": true}})
	e.settles(e.scripted("healthy", nil), ready, "True")
	e.stop()
	e.loseLastGoodModules()
	e.drop(e.tagged("v2", when("object.spec.fatal", do(puppet.Panic))))
	e.start()
	e.gets(plugin("things"), ready, "False", message, "~the last good module is not at hand", message, "~told to panic", lastGood, "v1")
}

func TestAnObjectThatCannotBeTriedDoesNotHoldUpTheRest(t *testing.T) {
	e := newEnv(t)
	e.runAs()(e.group, "things") // and not its status
	e.probation("0s")
	e.serve(e.tagged("v1"))
	e.create(e.thing("paused"), obj{"metadata": obj{"annotations": obj{"stagehost.dev/paused": "true"}}})
	e.untilLogged(`cannot update resource \"things/status\"`)

	// Alone, it is no proof, and the Plugin says so.
	e.serve(e.tagged("v2"))
	e.gets(plugin("things"), reason, "Probation", message, "~Thing "+e.ns+"/paused: annotation stagehost.dev/paused is set", lastGood, "v1")
	e.scripted("other", nil)
	e.gets(plugin("things"), reason, "Serving", lastGood, "v2")
}

func TestAnAbandonedVersionIsNeverTheLastGoodOne(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	v1, things := e.tagged("v1", apply(e.configMap("$NAME").with(nil))), plugin("things")
	a := e.proven(v1, 1, nil)[0]
	childUID := e.get(e.configMap("o0")).Get(uid).Str
	for _, next := range []spec{e.tagged("v2"), v1, e.tagged("v3"), e.tagged("v4")} {
		e.serve(next)
		e.gets(a, "status.by", next.Version)
		e.has(things, lastGood, "v1")
	}
	e.remove("things.wasm")
	e.gets(things, reason, "Absent")
	e.has(things, lastGood, "v1")
	e.serve(v1)
	e.has(things, reason, "Serving")
	e.has(e.configMap("o0"), uid, childUID)
}

func TestAnUnprovenVersionDestroysNothing(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	password, claim, frozen, flaky := e.secret("password"), e.configMap("claim"), e.secret("frozen"), e.configMap("flaky")
	theirs, adopted := e.create(e.configMap("theirs"), nil), e.create(e.configMap("adopted"), nil)
	stray := e.configMap("stray")
	immutable := func(value string) puppet.Step {
		return saving("frozen", "error.message", applyWith(obj{"recreate": true}, frozen.with(obj{"immutable": true, "stringData": obj{"k": value}})))
	}
	v1 := e.tagged("v1", applyWith(obj{"createOnly": true}, password.with(obj{"stringData": obj{"k": "$NOW"}})),
		applyWith(obj{"retain": true}, claim.with(nil)), immutable("1"), apply(flaky.with(nil), stray.with(nil)))
	a := e.proven(v1, 1, nil)[0]
	before := map[ref]string{}
	const identity = "[metadata.uid,data,metadata.ownerReferences]"
	for _, r := range []ref{password, claim, frozen, flaky, stray, theirs, adopted} {
		before[r] = e.get(r).Get(identity).Raw
	}

	v2 := e.tagged("v2")
	v2.script["make"] = steps{apply(password.with(obj{"stringData": obj{"k": "new"}}), claim.with(nil)), applyWith(obj{"adopt": true}, adopted.with(nil)),
		when("object.spec.later", applyWith(obj{"ownerReference": false}, stray.with(ownedBy(obj{"apiVersion": "v1", "kind": "Secret", "name": "none", "uid": "none"}))))}
	v2.script["more"] = steps{{Unless: "object.spec.later", Call: abi.ImportKubeApply, Request: apply(flaky.with(nil)).Request}}
	v2.script["report"] = steps{saving("theirs", "error.message", call(abi.ImportKubeDelete, theirs.request()))}
	e.serve(v2)
	e.gets(a, "status.saved.theirs", "~only once it has been promoted")
	// It has applied this one itself, but the last good version would not drop it.
	e.patch(a, obj{"spec": obj{"later": true}})
	e.getsEvent(a, "PruneHeld", "ConfigMap "+e.ns+"/flaky", "DeleteHeld", "ProtectionKept")
	e.serve(e.tagged("v3", immutable("2")))
	e.gets(a, "status.by", "v3")
	e.getsEvent(a, "does not delete Secret "+e.ns+"/frozen")

	e.serve(v1)
	e.gets(a, "status.by", "v1")
	e.poke(a)
	for r, want := range before {
		e.has(r, identity, want)
	}

	// Once promoted, it does all of that.
	e.probation("0s")
	e.serve(v2)
	e.goes(theirs, flaky)
	e.gets(password, "data.k", "bmV3")
	e.gets(claim, "metadata.ownerReferences.#", "1")
}

func TestAVersionOnProbationDeletesWhatTheLastGoodOneWould(t *testing.T) {
	e := newEnv(t)
	e.probation("1h")
	a := e.proven(e.tagged("v1"), 1, nil)[0]
	frozen, dropped, theirs := e.secret("frozen"), e.configMap("dropped"), e.create(e.configMap("theirs"), nil)
	immutable := func(value string) puppet.Step {
		return applyWith(obj{"recreate": true}, frozen.with(obj{"immutable": true, "data": obj{"k": value}}))
	}
	e.serve(e.tagged("v2"))
	e.rescript(a, script{"make": {immutable("MQ=="), apply(dropped.with(nil))}})
	e.settles(a, ready, "True", "status.by", "v2")
	e.rescript(a, script{"make": {immutable("Mg=="), call(abi.ImportKubeDelete, theirs.request())}})
	e.goes(dropped, theirs)
	e.gets(frozen, "data.k", "Mg==")
	e.has(plugin("things"), reason, "Probation")
}

func TestDeletingAPluginNeverWidensItsRights(t *testing.T) {
	e := newEnv(t)
	things := plugin("things")
	p := e.provider().granted(rule("apply", "configmaps"), abi.KubeRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, Optional: true})
	e.serve(p)
	e.patch(things, obj{"spec": obj{"config": obj{"n": 1}, "grants": obj{"kube": []abi.KubeRule{rule("apply", "configmaps")}}}})
	e.gets(e.things(), "status.plugins", `[{"name":"things","restricted":true}]`)
	a := e.scripted("a", script{"make": {saving("read", "error.reason", read(e.secret("any")))}})
	e.settles(a, "status.saved.read", "Forbidden")

	first := e.get(things)
	e.delete(things)
	e.until(func() error {
		now := e.get(things)
		return unless(now.Exists() && now.Get(uid).Str != first.Get(uid).Str, "the Plugin has not been made again")
	})
	e.has(things, "spec", first.Get("spec").Raw)
	e.getsEvent(things, "Warning PluginRecreated", "remove the file first")

	// A host that was away knows only that the rights were narrowed.
	e.stop()
	e.delete(things)
	e.start()
	e.gets(things, reason, "GrantsMissing")
	e.getsEvent(things, "granted nothing")
	e.has(a, "status.saved.read", "Forbidden")

	// Once it is removed in the right order, the next of its name starts afresh.
	e.remove("things.wasm")
	e.delete(things)
	e.gets(e.things(), "status.plugins.0.deleted", "true")
	e.serve(p)
	e.gets(a, "status.saved.read", "NotFound")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAPanicOfTheHostIsNotBlamedOnThePlugin(t *testing.T) {
	e := newEnv(t)
	e.slow = true
	var broken atomic.Bool
	config := rest.CopyConfig(e.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if broken.Load() && filepath.Base(r.URL.Path) == "selfsubjectreviews" {
				panic("a bug")
			}
			return next.RoundTrip(r)
		})
	})
	mgr, err := manager.New(config, quietManager)
	e.must(err)
	h, err := host.New(host.Options{PluginDir: e.dir, CacheDir: e.cacheDir})
	e.must(err)
	e.must(h.SetupWithManager(mgr))
	e.probation("0s")
	e.drop(e.tagged("v1"))
	e.background(mgr.Start)
	a := e.scripted("a", nil)
	e.gets(a, ready, "True")
	e.gets(plugin("things"), lastGood, "v1")

	broken.Store(true)
	e.drop(e.tagged("v2", call(abi.ImportKubeCreate, obj{"object": obj{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}})))
	e.gets(a, reason, "HostPanicked", message, "~a bug in Stagehost")
	e.gets(plugin("things"), reason, "Probation", message, "~the host panicked in kube_create")
	broken.Store(false)
	e.gets(plugin("things"), reason, "Serving", lastGood, "v2")
}

func TestAFirstVersionThatCrashesOnEveryObjectIsNotReady(t *testing.T) {
	e := newEnv(t)
	e.createJSON(encode(e.definition("Thing")))
	e.create(e.thing("a"), nil)
	e.drop(e.tagged("v1", do(puppet.Panic)))
	e.start()
	e.gets(plugin("things"), ready, "False", reason, "Probation", message, "~without a crash", lastGood, "")
}
