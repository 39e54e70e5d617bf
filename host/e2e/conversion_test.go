package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/preview"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

func TestAKindGainsAVersion(t *testing.T) {
	e, release := newEnvOfFirstRelease(t)
	e.program, e.cacheDir = "", filepath.Join(shared.dir, "cache")
	e.slow = true // a refused conversion is tried again only after a while
	onlyV1, err := os.ReadFile(release.Website)
	e.must(err)
	withV2 := guest(t, testenv.Guest{Package: "examples/website"})
	const spoke = "sdk.Spoke(apiVersionV1, fromV1, toV1)"
	lossy := guest(t, testenv.Guest{Package: "examples/website", Edits: []string{
		spoke, `sdk.Spoke(apiVersionV1, func(from *WebsiteV1, to *Website) error { from.Spec.HTML = strings.TrimPrefix(from.Spec.HTML, "lost"); return fromV1(from, to) }, toV1)`,
	}})
	websites, website := crd("websites.examples.stagehost.dev"), plugin("website")
	const storage, versions = "spec.versions.#(storage==true).name", "spec.versions.#.name"
	v1 := func(name string) ref { return ref{examples, "Website", e.ns, name} }
	v2 := func(name string) ref { return ref{"examples.stagehost.dev/v2", "Website", e.ns, name} }

	e.settings("website", obj{"rollout": obj{"probation": "1h"}})
	e.write("website.wasm", onlyV1)
	e.start()
	e.gets(website, reason, "Serving")
	for i := range 5 {
		e.create(v1(fmt.Sprint("site", i)), obj{"spec": obj{"html": "text", "replicas": 0}})
	}
	// No pass writes these two, and the new version would refuse the name of one.
	for _, name := range []string{"idle", "1st"} {
		e.gets(e.create(v1(name), obj{"metadata": obj{"annotations": obj{"stagehost.dev/paused": "true"}}, "spec": obj{"html": name}}), "status.conditions.0.type", "Paused")
	}
	e.settles(v1("site0"), ready, "True")
	child := e.get(e.deployment("site0")).Get(uid).Str

	victim := e.create(v1("victim"), obj{"spec": obj{"html": "lost"}})
	e.write("website.wasm", lossy)
	e.gets(website, reason, "RolledBack", message, "~there and back would drop spec.html from 1 object")
	e.has(websites, versions, `["v1"]`)
	e.patch(victim, obj{"spec": obj{"html": "safe"}})
	e.gets(website, reason, "Probation")
	e.getsRefused(v1("later"), obj{"spec": obj{"html": "lost"}}, "and back would lose spec.html")
	e.gets(website, reason, "RolledBack")
	e.gets(websites, versions, `["v1"]`)
	e.cli(1, "diff", e.saved("v2.wasm", withV2)).says("every stored Website converts there and back")

	// On probation nothing is stored as v2, so going back loses nothing.
	e.write("website.wasm", withV2)
	e.gets(website, reason, "Probation")
	e.has(websites, storage, "v1")
	e.settles(e.create(v2("new"), obj{"spec": obj{"html": "new", "server": obj{"replicas": 0}}}), ready, "True")
	e.write("website.wasm", onlyV1)
	e.gets(websites, versions, `["v1"]`, "spec.conversion.strategy", "None")
	e.gets(v1("new"), "spec.html", "new", "spec.replicas", "0")
	e.goes(validating(websites.name))
	getsApplied := func(r ref, html string) { // which fails while managedFields name a version that is gone
		t.Helper()
		patch := client.RawPatch(types.ApplyPatchType, encode(r.with(obj{"spec": obj{"html": html}})))
		e.until(func() error {
			return e.cluster.Client.Patch(e.Context(), r.empty(), patch, client.FieldOwner("user"), client.ForceOwnership)
		})
	}
	getsApplied(v1("new"), "applied")

	// A cold start, on another port, with every object stored in a version that the plugin does not reconcile.
	e.write("website.wasm", withV2)
	e.gets(website, reason, "Probation")
	e.kill()
	e.start()
	e.gets(v2("idle"), "spec.server.replicas", "1")
	e.patch(v2("site0"), obj{"spec": obj{"html": "edited"}})
	e.gets(e.configMap("site0"), `data.index\.html`, "edited")
	e.patch(v2("1st"), obj{"spec": obj{"html": "an old fault does not stop an edit"}})

	e.settings("website", obj{"rollout": obj{"probation": "0s"}})
	e.gets(website, "status.migrations.0.to", "v2", "status.migrations.0.migrated", "9")
	e.gets(websites, storage, "v2", "status.storedVersions", `["v2"]`)
	e.gets(website, reason, "Serving", "status.migrations", "")
	e.has(v1("site0"), "spec.html", "edited", ready, "True")
	e.has(e.deployment("site0"), uid, child)

	// This is 3 MB as JSON, and above the limit on a phase's output.
	e.must(e.tryCreate(v1("large"), obj{"spec": obj{"html": strings.Repeat("<", 500_000)}}, client.DryRunAll))

	e.write("website.wasm", onlyV1)
	e.gets(website, reason, "RolledBack", message, "~are stored as v2, which it lacks")

	// With no plugin left, and so no conversion, every object is whole only if it was rewritten.
	e.remove("website.wasm")
	e.gets(website, reason, "Absent")
	e.delete(website)
	e.gets(websites, versions, `["v2"]`, "spec.conversion.strategy", "None")
	e.gets(v2("idle"), "spec.html", "idle", "spec.server.image", "~nginx")
	e.gets(v2("site4"), "spec.server.replicas", "0")
	getsApplied(v2("site4"), "applied")
}

func TestBuildRefusesVersionsThatNothingConverts(t *testing.T) {
	e := newOfflineEnv(t)
	crds := []byte(e.file(testenv.Root(), "examples", "website", "crd.yaml"))
	check := func(edits ...string) error {
		wasm := guest(t, testenv.Guest{Package: "examples/website", Edits: edits})
		return preview.Options{CacheDir: e.cacheDir}.CheckVersions(t.Context(), wasm, crds)
	}
	e.must(check())
	e.isRefused(check("sdk.Spokes(sdk.Spoke(apiVersionV1, fromV1, toV1))", "nil"), "versions v2 and v1 of kind Website have different fields")
}
