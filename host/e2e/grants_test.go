package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
	"github.com/stagehost/stagehost/internal/codec"
)

func TestEveryImportIsDeniedWithoutItsGrant(t *testing.T) {
	e := newEnv(t)
	var fetched atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Add(1) }))
	defer server.Close()
	e.serve(e.provider().withoutDelete().granted())
	target := e.create(e.configMap("target"), obj{"data": obj{"k": "v"}})

	denied := map[string]puppet.Step{
		abi.ImportKubeGet:      read(target),
		abi.ImportKubeList:     call(abi.ImportKubeList, target.request()),
		abi.ImportKubeApply:    apply(e.configMap("new").with(nil)),
		abi.ImportKubeCreate:   call(abi.ImportKubeCreate, obj{"object": e.configMap("new").with(nil)}),
		abi.ImportKubePatch:    patchOf(target, abi.PatchMerge, obj{"data": nil}),
		abi.ImportKubeDelete:   call(abi.ImportKubeDelete, target.request()),
		abi.ImportKubeClusters: call(abi.ImportKubeClusters, obj{}),
		abi.ImportStateGet:     call(abi.ImportStateGet, obj{"key": "other/key"}),
		abi.ImportStateSet:     call(abi.ImportStateSet, obj{"key": "other/key", "value": 1}),
		abi.ImportHTTPFetch:    call(abi.ImportHTTPFetch, obj{"url": server.URL}),
	}
	// These reach nothing but the plugin's own things, and what discovery tells any client.
	free := map[string]puppet.Step{
		abi.ImportRequeue:      requeue(3_600_000),
		abi.ImportKubeChildren: call(abi.ImportKubeChildren, obj{}),
		abi.ImportKubeDiscover: call(abi.ImportKubeDiscover, target.request()),
		abi.ImportEvent:        call(abi.ImportEvent, obj{"reason": "Free"}),
		abi.ImportCacheGet:     call(abi.ImportCacheGet, obj{"key": "k"}),
		abi.ImportCacheSet:     call(abi.ImportCacheSet, obj{"key": "k", "value": 1}),
		abi.ImportYAMLDecode:   call(abi.ImportYAMLDecode, abi.Bytes{Data: []byte("a: 1")}),
		abi.ImportGzipEncode:   call(abi.ImportGzipEncode, abi.Bytes{Data: []byte("a")}),
		abi.ImportGzipDecode:   call(abi.ImportGzipDecode, abi.Bytes{Data: codec.Gzip([]byte("a"))}),
		abi.ImportCELCheck:     call(abi.ImportCELCheck, abi.CELRequest{Expressions: []string{"1"}}),
		abi.ImportCELEval:      call(abi.ImportCELEval, abi.CELRequest{Expressions: []string{"1"}}),
	}
	// The puppet must load on the first release, which lacks these. The tests of connections and commands deny them.
	later := []string{abi.ImportTCPOpen, abi.ImportTCPWrite, abi.ImportTCPRead, abi.ImportTCPClose, abi.ImportKubeExec, abi.ImportMetric}
	var walk steps
	var want []string
	for _, name := range hostcall.Imports() {
		if step, isDenied := denied[name]; isDenied {
			walk = append(walk, saving(name, "error", step))
			want = append(want, "status.saved."+name+".reason", "Forbidden", "status.saved."+name+".message", "~plugin things has no grant to")
		} else if step, isFree := free[name]; isFree {
			walk = append(walk, step)
		} else if !slices.Contains(later, name) && !strings.HasPrefix(name, "operator_") {
			t.Errorf("this test does not know import %s", name)
		}
	}
	requests := e.audit()
	a := e.scripted("a", script{"make": walk})
	e.settles(a, ready, "True")
	e.has(a, want...)
	if sent := only(requests(), func(r testenv.Request) bool { return r.ObjectRef.Resource == "configmaps" }); len(sent) > 0 || fetched.Load() > 0 {
		t.Errorf("denied calls sent %v, and %d HTTP requests", sent, fetched.Load())
	}
}

func TestGrantsHoldWhereTheySay(t *testing.T) {
	e := newEnv(t)
	far := e.namespace(e.ns + "-far")
	named, anyList := rule("get", "secrets"), abi.KubeRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"list"}, Scope: abi.ScopeCluster}
	named.ResourceNames = []string{"allowed"}
	scale := abi.KubeRule{APIGroups: []string{"apps"}, Resources: []string{"deployments/scale"}, Verbs: []string{"patch"}}
	e.serve(e.provider().granted(rule("get", "configmaps"), rule("patch", "configmaps secrets"), named, anyList, scale))
	near, hidden, app := e.create(e.configMap("near"), nil), e.create(e.secret("hidden"), obj{"data": obj{"k": "MQ=="}}), e.deployment("app")
	e.create(e.configMap("near").in(far), nil)
	e.create(e.secret("allowed"), nil)
	e.createJSON(encode(deployment(app, 1, "x")))
	list := func(apiVersion, kind string) puppet.Step {
		return call(abi.ImportKubeList, obj{"apiVersion": apiVersion, "kind": kind, "allNamespaces": true})
	}
	scaling, remote := app.request(), near.request()
	scaling["subresource"], scaling["patch"], remote["cluster"] = "scale", obj{"spec": obj{"replicas": 2}}, "other"

	var walk steps
	var want []string
	for i, c := range []struct {
		step puppet.Step
		want string
	}{
		{list("v1", "ConfigMap"), ""}, // and so the cache holds what the next may not see
		{read(near.in(far)), "~get configmaps in namespace " + far},
		{read(near.in("")), ""},
		{read(e.secret("allowed")), ""},
		{read(hidden), "~no grant to get secrets"},
		{read(e.thing("a")), "~no grant to get things"},
		{call(abi.ImportKubeGet, remote), "~no grant to reach cluster other"},
		{list("stagehost.dev/v1alpha1", "Plugin"), "~no grant to list plugins.stagehost.dev"},
		{patchOf(near, abi.PatchJSON, []obj{{"op": "add", "path": "/metadata/labels", "value": obj{"a": "b"}}}), ""},
		{patchOf(near, abi.PatchMerge, obj{"metadata": obj{"finalizers": []string{"example.com/x"}}}), "~no grant to delete configmaps"},
		{patchOf(near, abi.PatchJSON, []obj{{"op": "add", "path": "/metadata/ownerReferences", "value": []obj{
			{"apiVersion": "v1", "kind": "Secret", "name": "gone", "uid": "gone"}}}}), "~no grant to delete configmaps"},
		{patchOf(hidden, abi.PatchJSON, []obj{{"op": "test", "path": "/data/k", "value": "MQ=="}}), "~no grant to get secrets"},
		{patchOf(app, abi.PatchMerge, obj{"spec": obj{"replicas": 3}}), "~no grant to patch deployments"},
		{call(abi.ImportKubePatch, scaling), ""},
		{patchOf(e.thing("a"), abi.PatchMerge, obj{"metadata": obj{"finalizers": []string{"stagehost.dev/finalizer", "example.com/own"}}}), ""},
	} {
		walk, want = append(walk, saving(fmt.Sprint("s", i), "error.message", c.step)), append(want, fmt.Sprint("status.saved.s", i), c.want)
	}
	a := e.scripted("a", script{"make": append(walk, saving("blind", "result", patchOf(hidden, abi.PatchMerge, obj{"metadata": obj{"labels": obj{"a": "b"}}})))})
	e.settles(a, ready, "True")
	e.has(a, append(want, "status.saved.blind", "{}")...)
	e.has(near, "metadata.labels.a", "b", finalizers, "")
	e.has(hidden, "metadata.labels.a", "b")
	e.has(app, "spec.replicas", "2")
}

func TestNarrowedGrants(t *testing.T) {
	e := newEnv(t)
	optional := rule("get", "secrets services")
	optional.Optional = true
	asking := func(tag string, rules ...abi.KubeRule) spec { return e.provider().granted(rules...).version(tag, nil) }
	grant := func(rules ...abi.KubeRule) { e.settings("things", obj{"grants": obj{"kube": rules}}) }
	grant(rule("get", "configmaps secrets"), rule("delete", "secrets"))
	e.serve(asking("v1", rule("get", "configmaps"), optional))
	try := func(key string, step puppet.Step) puppet.Step { return saving(key, "error.reason", step) }
	a := e.scripted("a", script{"make": {
		try("granted", read(e.secret("x"))), try("notGranted", read(ref{"v1", "Service", "", "x"})), try("notAsked", call(abi.ImportKubeDelete, e.secret("x").request())),
	}})
	e.settles(a, "status.saved", `{"granted":"NotFound","notAsked":"Forbidden","notGranted":"Forbidden"}`)

	// An update that asks for more waits for approval.
	e.drop(asking("v2", rule("get apply", "configmaps")))
	e.gets(plugin("things"), reason, "GrantsMissing", message, `~"resources":["configmaps"],"verbs":["apply"]`,
		"status.serving.version", "v1", "status.wanted.version", "v2", "status.requested.kube.0.verbs", `["get","apply"]`)
	grant(rule("get apply", "configmaps"))
	e.gets(plugin("things"), ready, "True", "status.serving.version", "v2")

	// Falling back must not bring back what was withdrawn.
	grant(rule("get", "pods"))
	e.gets(plugin("things"), reason, "GrantsMissing", "status.serving", "")
	e.gets(e.things(), ready, "False")

	e.settings("things", obj{"grants": obj{"kube": []abi.KubeRule{everything}, "kinds": []obj{{"group": e.group, "kind": "Thing", "verbs": []string{"provide"}}}}})
	e.gets(plugin("things"), message, `~"kind":"Thing","verbs":["install"]`)
}

// runAs makes the host a user who has what the host itself needs, and returns a function that adds a rule.
func (e *env) runAs() (allow func(group string, resources ...string)) {
	const rbac = "rbac.authorization.k8s.io"
	config, err := clientcmd.LoadFromFile(e.cluster.Kubeconfig)
	e.must(err)
	config.AuthInfos[config.CurrentContext].Impersonate = e.ns
	text, err := clientcmd.Write(*config)
	e.must(err)
	e.kubeconfig = filepath.Join(e.TempDir(), "kubeconfig")
	e.must(os.WriteFile(e.kubeconfig, text, 0o600))

	role := e.create(ref{rbac + "/v1", "ClusterRole", "", e.ns}, nil)
	e.create(ref{rbac + "/v1", "ClusterRoleBinding", "", e.ns}, obj{
		"roleRef": obj{"apiGroup": rbac, "kind": "ClusterRole", "name": e.ns}, "subjects": []obj{{"apiGroup": rbac, "kind": "User", "name": e.ns}},
	})
	var rules []obj
	allow = func(group string, resources ...string) {
		rules = append(rules, obj{"apiGroups": []string{group}, "resources": resources, "verbs": []string{"*"}})
		e.patch(role, obj{"rules": rules})
	}
	allow("apiextensions.k8s.io", "customresourcedefinitions")
	allow("stagehost.dev", "*")
	allow("", "events")
	return allow
}

func TestAKindThatTheHostMayNotList(t *testing.T) {
	e := newEnv(t)
	allow := e.runAs()
	allow(e.group, "things", "things/status")
	locked := e.provider()
	locked.Name, locked.Provides[0].Kind, locked.CRDs = "locked", "Lock", []string{string(encode(e.definition("Lock")))}
	e.drop(locked)
	e.serve(e.provider())
	e.gets(plugin("locked"), reason, "CannotWatch", message, "~the host may not list and watch locks."+e.group+"; give its role those verbs")

	reader := e.scripted("reader", script{"make": {requeue(3_600_000), read(e.create(e.secret("input"), nil))}})
	e.settles(reader, reason, "Forbidden", message, "~the host may not list and watch secrets")
	e.settles(e.scripted("other", nil), ready, "True")

	allow("", "secrets")
	allow(e.group, "*")
	e.gets(reader, ready, "True")
	e.gets(plugin("locked"), ready, "True")
}
