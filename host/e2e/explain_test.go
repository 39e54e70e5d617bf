package e2e

import (
	"testing"

	"github.com/stagehost/stagehost/api/abi"
)

func TestExplainAndPipeline(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	e.serve(e.extension("extra", abi.Extends{Name: "instead", Replace: "more"}))
	wanted := e.secret("wanted")
	a := e.scripted("a", script{"make": {apply(data(e.configMap("child"), "v"))}, "instead": {end(abi.OutcomeWait)}, "check": {saving("got", "error.reason", read(wanted))}})
	e.settles(a, reason, "Told")
	e.poke(a)

	e.cli(0, "explain", "things."+e.group+"/a", "-n", e.ns).says("Outcome:    wait Told: told to wait", "Next pass:  in ", "Secret "+e.ns+"/wanted, which does not exist")
	e.cli(0, "explain", "thing", "a", "-n", e.ns, "-o", "json").gives("passes.#", "1", "passes.0.requeue", "30s",
		"passes.0.phases.#.[plugin,name,outcome]", `[["things","check","continue"],["things","make","continue"],["extra","instead","wait"],["things","report","continue"]]`,
		`passes.0.phases.#(took=="0s")#`, "[]", "passes.0.watches.1", "ConfigMap "+e.ns+"/child")
	e.cli(1, "explain", "thing/absent", "-n", e.ns).says("not found")
	e.cli(1, "explain", "configmap/child", "-n", e.ns).says("no plugin serves its kind")
	e.cli(1, "explain", "thingamajig/a").says("no kind thingamajig")
	e.cli(0, "__complete", "explain", "-n", "").says(e.ns + "\n")
	e.cli(0, "__complete", "approve", "").says("things\n")
	e.cli(0, "__complete", "explain", "-n", e.ns, "thing/").says("thing/a\n")
	if left := e.list(ref{apiVersion: "stagehost.dev/v1alpha1", kind: "Explanation"}); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}

	const tree = "├── normal\n│   ├── make (things)\n│   └── instead (extra, in place of things/more)\n"
	e.cli(0, "pipeline", "thing", "--plugins", e.dir).says(tree)
	e.cli(0, "pipeline", e.things().name).says(tree)
	e.patch(e.things(), obj{"spec": obj{"disabledPhases": []string{"clean"}}})
	e.settles(e.things())
	e.cli(0, "pipeline", "things", "-o", "mermaid").says("flowchart LR", `normal0["make (things)"] --> normal1[`, "clean (things, disabled)", "preflight --> normal")
	e.cli(1, "pipeline", "others").says(e.things().name)
	e.remove("things.wasm")
	e.gets(e.things(), ready, "False")
	e.cli(1, "explain", "things."+e.group+"/a", "-n", e.ns).says("the file of plugin things is gone", "stagehost release")
	e.stop()
	e.cli(1, "explain", "thing/a", "-n", e.ns, "--timeout", "100ms").says("no host answers")
}

func TestInspect(t *testing.T) {
	e := newOfflineEnv(t)
	harmless := e.saved("a.wasm", e.module(e.provider().granted(rule("apply", "configmaps"))))
	e.cli(0, "inspect", harmless, "-o", "json").gives("clusterAdmin", "false", "provides.0.stages.normal.#.name", `["make","more"]`, "crds.0", "things.offline.test")
	p := e.extension("greedy", abi.Extends{Name: "x", Before: "make"}).granted(abi.KubeRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list"}, Scope: abi.ScopeCluster})
	p.Permissions.State = []abi.StateRule{{Key: "things/objects", Write: true}}
	e.cli(0, "inspect", e.saved("b.wasm", e.module(p))).says("normal phase x, before make", "list: secrets in the whole cluster\n    CLUSTER ADMIN", "borrows the rights of plugin things")
}

func TestInspectTellsWhatReconcilingAKindAllows(t *testing.T) {
	e := newOfflineEnv(t)
	provides := func(apiVersion, kind string) spec {
		p := e.provider().granted()
		p.CRDs, p.Provides[0].APIVersion, p.Provides[0].Kind = nil, apiVersion, kind
		return p
	}
	extendsSecrets := e.extension("peek", abi.Extends{Name: "x"}).granted()
	extendsSecrets.Extends[0].Group, extendsSecrets.Extends[0].Kind = "", "Secret"
	for _, c := range []struct {
		module     spec
		may, admin string
	}{
		{provides("v1", "Secret"), "get, patch: every Secret in the whole cluster", "true"},
		{provides("apps/v1", "DaemonSet"), "CLUSTER ADMIN: it can run Pods as any service account", "true"},
		{extendsSecrets, "get: every Secret in the whole cluster", "true"},
		{provides("v1", "ConfigMap"), "get, patch: every ConfigMap in the whole cluster", "false"},
	} {
		file := e.saved("p.wasm", e.module(c.module))
		e.cli(0, "inspect", file).says(c.may).doesNotSay("nothing else")
		e.cli(0, "inspect", file, "-o", "json").gives("clusterAdmin", c.admin)
	}
}
