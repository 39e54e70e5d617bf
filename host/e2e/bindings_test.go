package e2e

import (
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// binder provides Thing, and has a kindless entry named generic.
func (e *env) binder() spec {
	p := e.provider().version("", script{"work": {saving("input", "{provider,config}", puppet.Step{}), apply(e.configMap("$NAME").with(nil))}})
	p.Provides = append(p.Provides, abi.Provides{Name: "generic", Stages: abi.Stages{abi.StageNormal: phases("work"), abi.StageDelete: phases("undo")}})
	return p.granted(rule("apply", "configmaps"),
		abi.KubeRule{APIGroups: []string{"stagehost.dev"}, Resources: []string{"providertypes"}, Verbs: []string{"apply", "patch", "delete"}, Scope: abi.ScopeCluster})
}

func (e *env) binding(plugin string, config obj) obj {
	return obj{"spec": obj{"binding": obj{"plugin": plugin, "provider": "generic", "apiVersion": e.group + "/v1", "kind": "Widget", "config": config}}}
}

func TestBindingByHand(t *testing.T) {
	e := newEnv(t)
	e.settings("things", obj{"config": obj{"plugin": 1, "both": 1}})
	e.serve(e.binder())
	bound := e.create(providerType("widgets."+e.group), e.binding("things", obj{"both": 2}))
	e.gets(bound, reason, "KindNotServed")
	e.createJSON(encode(e.definition("Widget")))
	w := e.create(ref{e.group + "/v1", "Widget", e.ns, "w"}, nil)
	e.settles(w, ready, "True", "status.saved.input", `{"config":{"both":2,"plugin":1},"provider":"generic"}`, finalizers, `["stagehost.dev/finalizer-generic"]`)
	e.patch(bound, e.binding("things", obj{"both": 3}))
	e.gets(w, "status.saved.input.config.both", "3")
	for _, change := range []obj{e.binding("other", nil), {"spec": obj{"binding": nil}}} {
		if e.tryPatch(bound, change) == nil {
			t.Errorf("the API server took %v", change)
		}
	}
	e.gets(e.create(providerType("again."+e.group), e.binding("things", obj{})), reason, "Conflict")
	e.delete(providerType("again." + e.group))

	e.delete(bound)
	e.gets(bound, reason, "Deleting")
	e.stop()
	e.start()
	e.delete(w)
	e.untilLastPass("w", "undo")
	e.goes(w, e.configMap("w"), bound)
}

func TestBindingByAPlugin(t *testing.T) {
	e := newEnv(t)
	e.createJSON(encode(e.definition("Widget")))
	e.serve(e.binder())
	bound := providerType("widgets." + e.group)
	a := e.scripted("a", script{"make": {apply(bound.with(e.binding("someone-else", obj{})))}})
	e.settles(a, reason, "Forbidden", message, "~may bind only its own entries")
	e.rescript(a, script{"make": {
		saving("patch", "error.reason", patchOf(e.things(), abi.PatchMerge, obj{"spec": obj{"workers": 1}})),
		saving("delete", "error.reason", call(abi.ImportKubeDelete, e.things().request())),
	}})
	e.settles(a, "status.saved", `{"delete":"Forbidden","patch":"Forbidden"}`)
	e.rescript(a, script{"make": {apply(bound.with(e.binding("things", obj{})))}})
	e.settles(e.create(ref{e.group + "/v1", "Widget", e.ns, "w"}, nil), ready, "True")

	// The kinds that it is bound to are grants too.
	grants := e.get(plugin("things")).Get("status.requested").Value().(obj)
	grants["kinds"] = []obj{{"group": e.group, "kind": "Thing", "verbs": []string{"*"}}}
	e.settings("things", obj{"grants": grants})
	e.gets(bound, reason, "GrantsMissing", message, "~be bound to kind Widget")
}

func TestABindingThatCannotServeLeavesTheOwnerServing(t *testing.T) {
	e := newEnv(t)
	owner := e.provider()
	owner.Provides[0].Name = "generic"
	e.serve(owner)
	intruder := spec{Description: abi.Description{
		ABI: abi.Version, Name: "intruder", Provides: []abi.Provides{{Name: "generic", Stages: abi.Stages{abi.StageNormal: phases("work")}}},
	}}
	e.settings("intruder", obj{"grants": obj{"kinds": []obj{{"group": e.group, "kind": "Other", "verbs": []string{"bind"}}}}})
	e.serve(intruder)

	for name, want := range map[string]string{"intruder": "GrantsMissing", "nobody": "PluginUnavailable"} {
		binding := e.binding(name, obj{})
		binding["spec"].(obj)["binding"].(obj)["kind"] = "Thing"
		e.gets(e.create(providerType(name+"."+e.group), binding), reason, want)
		e.settles(e.create(e.thing(name), nil), ready, "True")
	}
	e.delete(providerType("intruder." + e.group))
	e.settings("intruder", obj{"grants": obj{"kinds": []obj{{"group": e.group, "kind": "Thing", "verbs": []string{"bind"}}}}})
	mistyped := obj{"plugin": "intruder", "provider": "generic", "apiVersion": e.group + "/v9", "kind": "Thing"}
	e.gets(e.create(providerType("mistyped."+e.group), obj{"spec": obj{"binding": mistyped}}), reason, "KindNotServed")
	e.settles(e.create(e.thing("mistyped"), nil), ready, "True")
	e.has(plugin("things"), ready, "True")
	e.has(providerType("generic.things."+e.group), ready, "True")
}
