package e2e

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/registry"
)

const home = "stagehost-system"

func chartDir() string { return filepath.Join(testenv.Root(), "host", "deploy", "chart") }

// newDeployEnv has a cluster in which no host has run.
func newDeployEnv(t *testing.T) *env {
	e := newEnvOn(t, startCluster)
	e.spent = true
	e.slow = true
	return e
}

func (e *env) applyAll(manifests string) {
	e.Helper()
	documents, err := source.Documents([]byte(manifests))
	e.must(err)
	for _, document := range documents {
		e.applyJSON(document)
	}
}

// accountOf returns a kubeconfig for the ServiceAccount of a workload's Pods.
func (e *env) accountOf(workload ref) []byte {
	e.Helper()
	account := e.get(workload).Get("spec.template.spec.serviceAccountName").Str
	token, err := e.cluster.Clientset.CoreV1().ServiceAccounts(workload.namespace).CreateToken(e.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	e.must(err)
	config, err := clientcmd.LoadFromFile(e.cluster.Kubeconfig)
	e.must(err)
	config.AuthInfos[config.CurrentContext].Token, config.Contexts[config.CurrentContext].Namespace = token.Status.Token, workload.namespace
	text, err := clientcmd.Write(*config)
	e.must(err)
	return text
}

// startAsDeployed runs the host with the arguments and the account of its Pods.
func (e *env) startAsDeployed(workload ref) {
	e.Helper()
	pod := e.get(workload).Get("spec.template.spec")
	var args, mounts []string
	for name, key := range e.get(e.configMap("stagehost-keys").in(workload.namespace)).Get("data").Map() {
		mounts = append(mounts, pod.Get(`containers.0.volumeMounts.#(name=="keys").mountPath`).Str+"/"+name, e.saved(name, []byte(key.Str)))
	}
	for _, arg := range pod.Get("containers.0.args").Array() {
		if !strings.HasPrefix(arg.Str, "--plugin-file=/bundled/") { // which only the image has
			args = append(args, strings.NewReplacer(mounts...).Replace(arg.Str))
		}
	}
	args = slices.Concat(args, e.runArgs()[1:], []string{
		"--kubeconfig", e.saved("kubeconfig", e.accountOf(workload)), "--log-format=text", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--leader-election-lease-duration=5m",
	})
	if slices.Contains(args, "--webhook-service=stagehost-webhook") { // no Service works here
		e.webhookAddress = cmp.Or(e.webhookAddress, e.freeAddress())
		args = append(args, "--webhook-service=", "--webhook-bind-address="+e.webhookAddress, "--webhook-url=https://"+e.webhookAddress,
			"--leader-election-namespace="+workload.namespace)
	}
	var err error
	e.host, err = testenv.Start(shared.host, args...)
	e.must(err)
	e.hosts = append(e.hosts, e.host)
	e.untilPrinted(e.host, "Host is running")
}

// isAdmittedAsRestricted tries a workload's Pod against the strictest Pod Security Standard.
func (e *env) isAdmittedAsRestricted(workload ref) {
	e.Helper()
	e.label(namespace(workload.namespace), "pod-security.kubernetes.io/enforce", "restricted")
	pod := ref{"v1", "Pod", workload.namespace, "trial"}.empty()
	pod.Object["spec"] = e.get(workload).Get("spec.template.spec").Value()
	e.must(e.cluster.Client.Create(e.Context(), pod, client.DryRunAll))
	e.has(workload, "spec.template.spec.containers.0.securityContext.readOnlyRootFilesystem", "true")
}

func (e *env) neverForbidden() {
	e.Helper()
	if refusal := regexp.MustCompile(`.*is forbidden.*`).FindString(e.log()); refusal != "" {
		e.Error(refusal)
	}
}

func TestTheInstalledHostNeedsOnlyThePrintedRoles(t *testing.T) {
	e := newDeployEnv(t)
	deployment := ref{"apps/v1", "Deployment", home, "stagehost"}
	e.applyAll(e.cli(0, "install", "--image", "stagehost:test", "-f", e.saved("values.yaml", []byte("fleet: cluster-api"))).stdout)
	e.isAdmittedAsRestricted(deployment)
	e.startAsDeployed(deployment)
	install := func(pkg string, flags ...string) {
		t.Helper()
		wasm, name := guest(t, testenv.Guest{Package: pkg}), filepath.Base(pkg)
		e.applyAll(e.cli(0, append([]string{"rbac", e.saved("p.wasm", wasm)}, flags...)...).stdout)
		e.write(name+".wasm", wasm)
		e.gets(plugin(name), ready, "True")
	}
	install("examples/website")
	install("examples/website-tls")
	e.sample("website-tls")
	shop := ref{examples, "Website", e.ns, "shop"}
	e.settles(shop, ready, "True", "status.url", "https://shop.example.com")
	e.cli(0, "explain", "website/shop", "-n", e.ns).says("website-tls")
	e.remove("website-tls.wasm")
	e.gets(plugin("website-tls"), reason, "Absent")
	e.delete(plugin("website-tls"))
	e.goes(ref{"networking.k8s.io/v1", "Ingress", e.ns, "shop"})

	install("examples/secret-sync")
	e.sample("secret-sync")
	e.settles(ref{examples, "SecretSync", e.ns, "registry-login"}, ready, "True")
	install("plugins/resource-graph", "--bind", "*.kro.run")
	e.define("note", simpleGraph("Note", "text: string", "${schema.spec.text}"))
	e.settles(e.create(ref{kroVersion, "Note", e.ns, "n"}, obj{"spec": obj{"text": "hi"}}), ready, "True")
	e.stop()
	e.neverForbidden()

	// With no role a plugin gets nowhere, and says what it lacks.
	e.applyAll(e.cli(0, "install", "--image", "stagehost:test").stdout)
	e.delete(ref{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "stagehost:plugin:resource-graph"})
	e.remove("resource-graph.wasm")
	e.delete(ref{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "stagehost:plugin:website-tls"})
	e.startAsDeployed(deployment)
	e.delete(shop) // which has had a kind of child that the host may no longer list
	e.goes(shop, e.deployment("shop"))
	e.drop(e.provider())
	e.gets(plugin("things"), ready, "False", message, "~forbidden", message, "~stagehost rbac")
	e.applyAll(e.cli(0, "rbac", filepath.Join(e.dir, "things.wasm")).says("amount to cluster admin").stdout)
	e.gets(plugin("things"), ready, "True")
}

func TestAPluginActsAsItsServiceAccount(t *testing.T) {
	e := newDeployEnv(t)
	e.applyAll(e.cli(0, "install", "--image", "stagehost:test").stdout)
	other := e.namespace("other")
	wide := rule("get", "secrets")
	wide.Scope = "cluster"
	p := e.provider().granted(rule("apply", "configmaps"), wide)
	e.drop(p)

	// The role is for less than the Plugin grants, and the host has more than either.
	account, narrow := obj{"namespace": e.ns, "name": "things"}, obj{"kube": []any{rule("apply", "configmaps"), rule("get", "secrets")}}
	e.settings("things", obj{"serviceAccount": account, "grants": narrow})
	e.applyAll(e.cli(0, "rbac", filepath.Join(e.dir, "things.wasm"), "--namespaces", e.ns).says("it will not load").stdout)
	e.settings("things", obj{"serviceAccount": account})
	peer := e.extension("peer", abi.Extends{Name: "peek"})
	e.drop(peer.granted(wide))
	e.applyAll(e.cli(0, "rbac", filepath.Join(e.dir, "peer.wasm")).stdout)
	e.startAsDeployed(ref{"apps/v1", "Deployment", home, "stagehost"})
	e.gets(plugin("peer"), ready, "True")

	own, foreign := e.create(e.secret("own"), nil), e.create(e.secret("foreign").in(other), nil)
	a := e.scripted("a", script{
		"make": {apply(data(e.configMap("child"), "v")), saving("own", "result.metadata.name", read(own)), saving("foreign", "error.reason", read(foreign))},
		"peek": {saving("peeked", "result.metadata.name", read(foreign))},
	})
	e.settles(a, ready, "True", "status.saved", `{"foreign":"Forbidden","own":"own","peeked":"foreign"}`)
	e.poke(a) // now that the host has the foreign Secret in a cache
	e.has(a, "status.saved.foreign", "Forbidden")
	e.delete(e.configMap("child"))
	e.gets(e.configMap("child"))

	outside := e.create(e.thing("outside").in(other), obj{"spec": obj{"script": script{"make": {apply(data(e.configMap("child").in(other), "v"))}}}})
	e.settles(outside, ready, "False", message, "~ServiceAccount "+e.ns+"/things")
	e.delete(outside)
	e.delete(a)
	e.goes(outside, a, e.configMap("child"))
}

func TestAServingPluginIsMovedToAnAccountWithFewerRights(t *testing.T) {
	e := newDeployEnv(t)
	e.applyAll(e.cli(0, "install", "--image", "stagehost:test").stdout)
	deployment, wide := ref{"apps/v1", "Deployment", home, "stagehost"}, rule("apply", "configmaps")
	wide.Scope = "cluster"
	p := e.provider().withoutDelete().granted(wide)
	p.Provides[0].Selector = "!left"
	e.drop(p)
	roles := func(s spec, flags ...string) {
		e.applyAll(e.cli(0, append([]string{"rbac", e.saved("p.wasm", e.module(s))}, flags...)...).stdout)
	}
	roles(p)
	e.startAsDeployed(deployment)
	child := func(name string) script { return script{"make": {apply(data(e.configMap(name), "v"))}} }
	a := e.scripted("a", child("old"))
	e.settles(a, ready, "True")

	account := obj{"serviceAccount": obj{"namespace": home, "name": "things"}}
	roles(p.granted(rule("apply", "configmaps")), "--plugin", e.saved("plugin.yaml", encode(plugin("things").with(obj{"spec": account}))), "--namespaces", e.ns)
	e.stop()
	e.patch(plugin("things"), obj{"spec": account})
	e.startAsDeployed(deployment)
	e.rescript(a, child("new"))
	e.settles(a, ready, "True")
	e.goes(e.configMap("old"))

	// One leaves the selector while no host runs.
	leaver := e.scripted("leaver", child("left"))
	e.settles(leaver, ready, "True", finalizers, "")
	e.stop()
	e.label(leaver, "left", "")
	e.startAsDeployed(deployment)
	e.goes(e.configMap("left"))

	// One that orphans its children waits while it cannot see them, but not in a namespace that goes.
	e.annotate(a, "stagehost.dev/deletion-policy", "orphan")
	e.gets(a, finalizers, hostFinalizer)
	e.delete(ref{"rbac.authorization.k8s.io/v1", "RoleBinding", e.ns, "stagehost:plugin:things:account"})
	e.delete(a)
	e.untilLogged("looking for children of kind ConfigMap")
	e.has(e.configMap("new"))
	e.delete(namespace(e.ns))
	e.goes(a)
}

func TestInstallChecksItsValues(t *testing.T) {
	e := newOfflineEnv(t)
	for values, want := range map[string]string{
		"replica: 3": "values.replica is a forbidden property", "shards: [{name: a}]": "selector is required", "fleet: all": "values.fleet should be one of", "- a": "not a YAML mapping",
	} {
		e.cli(1, "install", "--image", "i", "-f", e.saved("values.yaml", []byte(values))).says(want)
	}
}

func TestInstallPrintsNoNamespaceButItsOwn(t *testing.T) {
	e := newOfflineEnv(t)
	if e.byName(e.cli(0, "install", "--image", "i").stdout)["Namespace "+home] == nil {
		t.Error("the default namespace is not printed")
	}
	if e.byName(e.cli(0, "install", "--image", "i", "-n", "ops").says("--host-account ops/stagehost").stdout)["Namespace ops"] != nil {
		t.Error("deleting the manifests would delete namespace ops")
	}
}

// everyValue sets each of the chart's values to something else than its default.
func (e *env) everyValue() obj {
	return obj{
		"image": "stagehost:next", "imagePullSecrets": []obj{{"name": "login"}}, "replicas": 3, "crds": false, "webhooks": false, "fleet": "secrets", "fsGroup": nil,
		"shards":         []obj{{"name": "a", "selector": "shard=a"}, {"name": "rest", "selector": "shard notin (a)"}},
		"allowedSources": []string{"registry.test/team"}, "requireSignatures": true, "trustedKeys": []string{registry.NewKey().PEM},
		"bundledPlugins": []string{"resource-graph"}, "args": []string{"--workers=8"}, "env": []obj{{"name": "GOMEMLIMIT", "value": "2GiB"}}, "resources": obj{"limits": obj{"memory": "4Gi"}},
		"cache": obj{"size": "5Gi", "persistent": true, "storageClass": "fast"}, "priorityClassName": "high",
		"monitoring":     obj{"podMonitor": true, "rules": true, "dashboard": true, "labels": obj{"release": "1"}},
		"podAnnotations": obj{"a": "1"}, "nodeSelector": obj{"b": "2"}, "tolerations": []obj{{"operator": "Exists"}},
		"volumes": []obj{{"name": "more", "emptyDir": obj{}}}, "volumeMounts": []obj{{"name": "more", "mountPath": "/plugins"}},
	}
}

// byName returns manifests by kind and name.
func (e *env) byName(manifests string) map[string]any {
	e.Helper()
	documents, err := source.Documents([]byte(manifests))
	e.must(err)
	found := map[string]any{}
	for _, document := range documents {
		object := gjson.ParseBytes(document)
		found[fmt.Sprint(object.Get("kind"), " ", object.Get("metadata.name"))] = object.Value()
	}
	return found
}

func TestEveryValueOfTheChartGivesValidManifests(t *testing.T) {
	e := newDeployEnv(t)
	values := e.everyValue()
	for name := range gjson.Get(e.file(chartDir(), "values.schema.json"), "properties").Map() {
		if _, isSet := values[name]; !isSet && name != "global" {
			t.Errorf("value %s is not tested", name)
		}
	}
	e.applyAll(e.cli(0, "install", "--image", "i").stdout) // for the CRDs
	for name, manifest := range e.byName(e.cli(0, "install", "-n", "default", "-f", e.saved("values.yaml", encode(values))).stdout) {
		if !strings.HasPrefix(name, "PodMonitor") && !strings.HasPrefix(name, "PrometheusRule") {
			e.applyJSON(encode(manifest))
		}
	}
	rest := ref{"apps/v1", "StatefulSet", "default", "stagehost-rest"}
	e.has(rest, "spec.replicas", "3", "spec.template.spec.securityContext.fsGroup", "", "spec.template.spec.containers.0.resources.requests.cpu", "100m")
	e.has(rest, "spec.template.spec.containers.0.args", "~--plugin-file=/bundled/resource-graph.wasm")
	e.startAsDeployed(rest)
	e.has(ref{"coordination.k8s.io/v1", "Lease", "default", "stagehost-rest"})
	e.neverForbidden()
}

func TestChildrenAreNotShownToAnAccountThatMayNotListThem(t *testing.T) {
	e := newEnv(t)
	p := e.provider().withoutDelete().granted(rule("apply", "configmaps secrets"))
	e.serve(p)
	retained := applyWith(obj{"retain": true}, e.configMap("open").with(nil), e.secret("closed").with(nil))
	children := saving("children", "result.items.#.metadata.name", call(abi.ImportKubeChildren, obj{}))
	a := e.scripted("a", script{"make": {retained, children}})
	e.settles(a, "status.saved.children", `["open","closed"]`)
	e.rescript(a, script{"make": {children}})
	e.settles(a, ready, "True")

	// The host's own watch of Secrets stays open, to find that child.
	account := obj{"serviceAccount": obj{"namespace": e.ns, "name": "things"}}
	settings := e.saved("plugin.yaml", encode(plugin("things").with(obj{"spec": account})))
	module := e.saved("p.wasm", e.module(p.granted(rule("apply", "configmaps"))))
	e.applyAll(e.cli(0, "rbac", module, "--plugin", settings, "--namespaces", e.ns).stdout)
	e.patch(plugin("things"), obj{"spec": account})
	e.gets(a, "status.saved.children", `["open"]`)
}
