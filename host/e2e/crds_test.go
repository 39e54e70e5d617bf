package e2e

import (
	"fmt"
	"testing"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func TestANameClashIsReportedAndNotPolled(t *testing.T) {
	e := newEnv(t)
	squatter := e.definition("Squatter")
	squatter["spec"].(obj)["names"].(obj)["shortNames"] = []string{"things"}
	e.createJSON(encode(squatter))
	e.gets(crd("squatters."+e.group), `status.conditions.#(type=="Established").status`, "True")
	e.drop(e.provider())
	e.start()
	e.gets(plugin("things"), reason, "CRDNameClash", message, `~"things" is already in use`)

	requests := e.audit()
	other := e.provider()
	other.Name, other.Provides[0].Kind, other.CRDs = "other", "Other", []string{string(encode(e.definition("Other")))}
	e.serve(other)
	e.settles(e.create(ref{e.group + "/v1", "Other", e.ns, "a"}, nil), ready, "True") // which the API server holds for 2 s
	if polls := only(requests(), func(r testenv.Request) bool { return r.ObjectRef.Name == "things."+e.group }); len(polls) > 0 {
		t.Errorf("requests for the clashing CRD: %v", polls)
	}

	e.delete(crd("squatters." + e.group))
	e.gets(plugin("things"), ready, "True")
}

func TestAnotherPartysCRDIsUsedAsItIs(t *testing.T) {
	e := newEnv(t)
	theirs := e.definition("Thing")
	theirs["spec"].(obj)["names"].(obj)["shortNames"] = []string{"th"}
	e.createJSON(encode(theirs))
	e.serve(e.provider())
	e.settles(e.scripted("a", nil), ready, "True")
	e.has(crd("things."+e.group), "metadata.generation", "1", "metadata.annotations", "")
}

func TestCRDLifecycle(t *testing.T) {
	e := newEnv(t)
	definition := crd("things." + e.group)
	e.serve(e.provider().version("1", nil))
	a := e.scripted("a", nil)
	e.settles(a, ready, "True")

	next := e.provider().version("2", script{"make": {status(obj{"by": "$TAG"})}})
	next.CRDs, next.Provides[0].APIVersion = []string{string(encode(e.definition("Thing", crdVersion("v2", true, openSchema))))}, e.group+"/v2"
	e.probation("1h")
	e.serve(next)
	e.gets(a, "status.by", "2")
	e.has(definition, "spec.versions.#.[name,storage,served]", `[["v2",false,true],["v1",true,true]]`)
	e.probation("0s")
	e.gets(definition, "spec.versions.#.[name,storage,served]", `[["v2",true,true],["v1",false,true]]`)

	// A CRD that the API server refuses is a version that does not load.
	broken := e.provider().version("3", nil)
	broken.CRDs = []string{string(encode(e.definition("Thing", crdVersion("v2", true, obj{"type": "banana"}))))}
	e.drop(broken)
	e.gets(plugin("things"), reason, "RolledBack", message, "~installing CRD things."+e.group, "status.serving.version", "2")
	e.serve(next)

	// Its objects are finalized as it goes, and then it comes back.
	first := e.get(definition).Get(uid).Str
	e.delete(definition)
	e.until(func() error {
		now := e.get(definition)
		return unless(now.Exists() && now.Get(uid).Str != first, "the CRD has not been made again")
	})
	a.apiVersion = e.group + "/v2"
	e.settles(e.create(a, nil), "status.by", "2")

	e.remove("things.wasm")
	e.gets(plugin("things"), reason, "Absent")
	e.delete(plugin("things"))
	e.gets(e.things(), message, "~there is no plugin things")
	e.has(definition, "metadata.deletionTimestamp", "")
}

func TestAKindThatArrivesLater(t *testing.T) {
	e := newEnv(t)
	p := e.provider()
	p.CRDs, p.Provides[0].OwnsStatus = nil, new(true)
	e.drop(p)
	e.start()
	e.gets(plugin("things"), reason, "KindNotServed", message, "~install a CRD")
	e.createJSON(encode(e.definition("Thing")))
	e.settles(e.scripted("a", nil), ready, "True")
}

func TestObjectsAreReadByTheNewSchemaOnceTheirCRDChanges(t *testing.T) {
	e := newEnv(t)
	withSpec := func(tag string, properties obj) spec {
		p := e.provider().version(tag, script{"make": {{Save: "spec", Path: "object.spec"}}})
		p.CRDs = []string{string(encode(e.definition("Thing", crdVersion("v1", true, obj{"type": "object", "properties": obj{
			"spec": obj{"type": "object", "properties": properties}, "status": openSchema,
		}}))))}
		return p
	}
	e.serve(withSpec("v1", obj{}))
	old := e.create(e.thing("old"), obj{"spec": obj{}})
	e.settles(old, ready, "True")

	e.drop(withSpec("v2", obj{"added": obj{"type": "string", "default": "unset"}}))
	// The first object that the API server stores with the field comes while the old watch is still open.
	var fresh ref
	for i := 0; i == 0 || e.get(fresh).Get("spec.added").Str != "wanted"; i++ {
		fresh = e.create(e.thing(fmt.Sprint("new", i)), obj{"spec": obj{"added": "wanted"}})
	}
	e.gets(fresh, "status.saved.spec.added", "wanted")
	e.gets(old, "status.saved.spec.added", "unset")
}
