package e2e

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

// refuses waits until the API server has heard of the webhook.
func (e *env) refuses(object obj, why string) {
	e.Helper()
	e.until(func() error {
		err := e.cluster.Client.Create(e.Context(), &unstructured.Unstructured{Object: object}, client.DryRunAll)
		return unless(strings.Contains(fmt.Sprint(err), why), "a create gets %v, want %q", err, why)
	})
}

func (e *env) replaceIn(path, old, replacement string) {
	e.Helper()
	text, err := os.ReadFile(path)
	e.must(err)
	e.must(unless(strings.Contains(string(text), old), "%s lacks %q", path, old))
	e.must(os.WriteFile(path, []byte(strings.Replace(string(text), old, replacement, 1)), 0o600))
}

func TestImportingAKubebuilderScaffold(t *testing.T) {
	e := newImportEnv(t)
	dir, tools := t.TempDir(), filepath.Join(testenv.Root(), "bin", "tools", "kubebuilder")
	e.runWithGo(dir, fmt.Sprintf(`
		export GOBIN=%q PATH=%[1]q:$PATH
		go install sigs.k8s.io/kubebuilder/v4@v4.16.0
		go install sigs.k8s.io/controller-tools/cmd/controller-gen@v0.22.0
		kubebuilder init --domain example.com --repo example.com/memcached
		kubebuilder create api --group cache --version v1 --kind Memcached --plugins deploy-image/v1-alpha --image memcached:1.6 --image-container-port 11211 --make=false --manifests=false
		kubebuilder create webhook --group cache --version v1 --kind Memcached --defaulting --programmatic-validation --make=false
		controller-gen object rbac:roleName=manager-role crd webhook paths=./... output:crd:artifacts:config=config/crd/bases`, tools))

	o := publicOperator{
		env: e, name: "memcached", dir: dir, main: "cmd", program: "manager", listensIn: "cmd/main.go",
		crds: "config/crd/bases", webhooks: "config/webhook/manifests.yaml",
		environment: []string{"MEMCACHED_IMAGE=memcached:1.6"},
		nativeArgs:  []string{"--health-probe-bind-address=0", "--webhook-port=PORT", "--webhook-cert-path=CERTS"},
	}
	memcached := func(namespace, name string) ref { return ref{"cache.example.com/v1", "Memcached", namespace, name} }
	deployment := func(of ref) ref { return ref{"apps/v1", "Deployment", of.namespace, of.name} }
	const available = `status.conditions.#(type=="Available").message`
	o.scenario = func(namespace string) []ref {
		kept, deleted := memcached(namespace, "kept"), memcached(namespace, "deleted")
		for _, r := range []ref{kept, deleted} {
			e.create(r, obj{"spec": obj{"size": 1, "containerPort": 11211}})
			e.gets(r, available, "~1 replicas", finalizers, "~finalizer")
		}
		e.patch(kept, obj{"spec": obj{"size": 3}})
		e.gets(kept, available, "~3 replicas")
		e.delete(deleted)
		e.goes(deleted, deployment(deleted))
		return []ref{kept, deployment(kept)}
	}
	e.settings("memcached", obj{"rollout": obj{"probation": "1s"}})
	o.compare()
	e.untilLogged("Defaulting for Memcached")
	e.untilLogged("Validation for Memcached upon update")

	good := o.imported("--plugin-version", "good")
	if len(good) > 40e6 {
		t.Errorf("the module has %d bytes", len(good))
	}
	extension := e.extension("audit", abi.Extends{Name: "mirror", After: "reconcile"}).version("audit", script{"mirror": {apply(obj{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": obj{"name": "$NAME-mirror"},
	})}})
	extension.Extends[0].Group, extension.Extends[0].Kind = "cache.example.com", "Memcached"
	e.write("memcached.wasm", good)
	e.serve(extension)
	e.gets(plugin("memcached"), lastGood, "good")
	e.gets(e.configMap("kept-mirror").in("first"))

	controller := filepath.Join(dir, "internal/controller/memcached_controller.go")
	const anchor = "log := logf.FromContext(ctx)"
	e.replaceIn(controller, anchor, anchor+`; if req.Name != "" { panic("a bad build") }`)
	e.write("memcached.wasm", o.imported("--plugin-version", "bad"))
	e.gets(plugin("memcached"), reason, "RolledBack", message, "~a bad build", "status.serving.version", "good")

	e.replaceIn(controller, `req.Name != ""`, `req.Name == ""`)
	e.replaceIn(filepath.Join(dir, "config/rbac/role.yaml"), "- deployments\n  verbs:\n  - create\n", "- deployments\n  verbs:\n")
	e.write("memcached.wasm", o.imported("--plugin-version", "narrow"))
	e.gets(plugin("memcached"), "status.serving.version", "narrow")
	refused := e.create(memcached("first", "refused"), obj{"spec": obj{"size": 1, "containerPort": 11211}})
	e.untilLogged("plugin memcached has no grant to create deployments.apps in namespace first")
	e.isAbsent(deployment(refused))
}

func TestImportingTrustManager(t *testing.T) {
	e := newImportEnv(t)
	dir := e.download("github.com/cert-manager/trust-manager@v0.25.0")
	e.runWithGo(dir, peer(t, "helm")+" template trust-manager deploy/charts/trust-manager --namespace cert-manager > rendered.yaml")
	e.namespace("cert-manager")
	authority := func(name string) string {
		chain, _, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		e.must(err)
		first, _ := pem.Decode(chain)
		return string(pem.EncodeToMemory(first))
	}
	one, two, three := authority("one"), authority("two"), authority("three")

	o := publicOperator{
		env: e, name: "trust-manager", dir: dir, main: "cmd/trust-manager", program: "trust-manager", listensIn: "cmd/trust-manager/app/app.go",
		crds: "rendered.yaml", webhooks: "rendered.yaml",
		importFlags: []string{"--main", "cmd/trust-manager", "--crds", "rendered.yaml", "--rbac", "rendered.yaml", "--webhooks", "rendered.yaml"},
		args:        []string{"--trust-namespace=cert-manager"},
		nativeArgs: []string{
			"--leader-elect=false", "--metrics-port=0", "--readiness-probe-port=0",
			"--webhook-host=127.0.0.1", "--webhook-port=PORT", "--webhook-certificate-dir=CERTS",
		},
	}
	o.scenario = func(name string) []ref {
		bundle := ref{"trust.cert-manager.io/v1alpha1", "Bundle", "", name}
		target := obj{"configMap": obj{"key": "ca.crt"}, "namespaceSelector": obj{"matchLabels": obj{"trusts": name}}}
		e.refuses(bundle.with(obj{"spec": obj{
			"sources": []obj{{"configMap": obj{"name": name, "key": "ca.crt"}}}, "target": target,
		}}), "cannot define the same source as target")

		fromSecret := e.create(ref{"v1", "Secret", "cert-manager", name + "-source"}, obj{"stringData": obj{"ca.crt": one}})
		e.create(bundle, obj{"spec": obj{"target": target, "sources": []obj{{"inLine": two}, {"secret": obj{"name": fromSecret.name, "key": "ca.crt"}}}}})
		copied, dropped := ref{"v1", "ConfigMap", name, name}, ref{"v1", "ConfigMap", e.namespace(name+"-dropped", "trusts", name), name}
		e.label(namespace(name), "trusts", name)
		e.gets(copied, `data.ca\.crt`, "~"+strings.TrimSpace(one))
		e.gets(dropped)

		e.patch(fromSecret, obj{"stringData": obj{"ca.crt": three}})
		e.gets(copied, `data.ca\.crt`, "~"+strings.TrimSpace(three))
		e.label(namespace(dropped.namespace), "trusts", nil)
		e.goes(dropped)
		e.delete(copied)
		e.gets(copied, `data.ca\.crt`, "~"+strings.TrimSpace(two))
		e.gets(bundle, `status.conditions.#(type=="Synced").status`, "True")
		return []ref{bundle, copied}
	}
	e.settings("trust-manager", obj{"rollout": obj{"probation": "1s"}})
	o.compare()
}

func TestImportingTheKubeadmBootstrapProvider(t *testing.T) {
	e := newImportEnv(t)
	const root, core = "bootstrap/kubeadm", "cluster.x-k8s.io/v1beta2"
	dir := e.download("sigs.k8s.io/cluster-api@v1.13.6")
	for _, plural := range []string{"clusters", "machines", "machinesets", "machinepools"} {
		e.installCRDs(filepath.Join(dir, "config/crd/bases/cluster.x-k8s.io_"+plural+".yaml"))
	}
	o := publicOperator{
		env: e, name: "kubeadm-bootstrap", dir: dir, main: root, program: "manager", listensIn: root + "/main.go",
		crds: root + "/config/crd/bases", webhooks: root + "/config/webhook/manifests.yaml",
		args:       []string{"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields"},
		nativeArgs: []string{"--health-addr=0", "--diagnostics-address=0", "--webhook-port=PORT", "--webhook-cert-dir=CERTS"},
		converted:  []string{"kubeadmconfigs.bootstrap.cluster.x-k8s.io", "kubeadmconfigtemplates.bootstrap.cluster.x-k8s.io"},
		random:     []string{`data.tls\.crt`, `data.tls\.key`, "data.value"},
	}
	o.importFlags = []string{
		"--main", root, "--crds", o.crds, "--rbac", root + "/config/rbac/role.yaml", "--webhooks", o.webhooks,
		"--keep-memory", "--accept", "source,goroutine,start-up",
	}
	o.scenario = func(namespace string) []ref {
		config := ref{"bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfig", namespace, "config"}
		file := obj{"path": "/etc/motd", "content": "hello"}
		e.refuses(config.with(obj{"spec": obj{"files": []obj{file, file}}}), "path property must be unique")

		infrastructure := obj{"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "None", "name": "none"}
		cluster := e.create(ref{core, "Cluster", namespace, "workload"}, obj{"spec": obj{"controlPlaneEndpoint": obj{"host": "workload.invalid", "port": 6443}}})
		labels := obj{"cluster.x-k8s.io/cluster-name": cluster.name, "cluster.x-k8s.io/control-plane": ""}
		machine := e.create(ref{core, "Machine", namespace, "machine"}, obj{"metadata": obj{"labels": labels}, "spec": obj{
			"clusterName": cluster.name, "version": "v1.34.0", "infrastructureRef": infrastructure,
			"bootstrap": obj{"configRef": obj{"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": config.kind, "name": config.name}},
		}})
		owner := obj{"apiVersion": core, "kind": machine.kind, "name": machine.name, "uid": e.get(machine).Get(uid).Str}
		e.create(config, obj{"metadata": obj{"labels": labels, "ownerReferences": []obj{owner}}, "spec": obj{"files": []obj{file}}})
		e.gets(config, `status.conditions.#(type=="DataSecretAvailable").status`, "False")

		// This reaches the config only through a predicate and a map function.
		e.patchStatus(cluster, obj{"initialization": obj{"infrastructureProvisioned": true}})
		e.gets(config, ready, "True", "status.dataSecretName", config.name, "status.observedGeneration", "2")
		refs := []ref{config, e.configMap("workload-lock").in(namespace)}
		for _, name := range []string{"config", "workload-ca", "workload-etcd", "workload-proxy", "workload-sa"} {
			refs = append(refs, e.secret(name).in(namespace))
		}
		return refs
	}
	// It makes four RSA keys in one reconcile.
	e.settings(o.name, obj{"rollout": obj{"probation": "1s"}, "limits": obj{"moduleSize": "128Mi", "memory": "256Mi", "timeout": "2m"}})
	o.compare()
}

// The other two minor versions are those of the operators above.
func TestImportingOurOwnOperatorOnAnotherControllerRuntime(t *testing.T) {
	e := newImportEnv(t)
	dir := t.TempDir()
	e.must(os.CopyFS(filepath.Join(dir, operatorDir), os.DirFS(filepath.Join(testenv.Root(), operatorDir))))
	e.runWithGo(dir, "go mod init example.com/widgets && go mod edit -require sigs.k8s.io/controller-runtime@v0.24.1 && go mod tidy -e")

	out, module := e.runImport(dir, widgetFlags("--", "--unfit")...)
	out.says(
		"actions.go:", "changes r.counted", "--keep-memory",
		"main.sweep is added to the manager",
		"starts one in a reconcile, and act does not wait for it",
		"main.beUnfit starts one, at ",
		"controller widget has a source source.channel",
		"GET /api/v1/namespaces/default/configmaps/settings gets no answer",
		"--accept memory,goroutine,start-up,runnable,source",
	)
	if module != nil {
		t.Error("it has written the module all the same")
	}
	out, _ = e.runImport(dir, widgetFlags("--", "--unift")...)
	out.says("flag provided but not defined: -unift")

	out, module = e.runImport(dir, widgetFlags("--keep-memory", "--accept", "start-up,runnable,source,goroutine", "--", "--unfit")...)
	out.says("Accepted (runnable): main.sweep")
	e.settings("widgets", obj{"rollout": obj{"probation": "1s"}})
	e.write("widgets.wasm", module)
	e.start()
	for _, count := range []string{"1", "2", "3"} {
		w := e.create(e.widget("w"+count), obj{"spec": obj{"value": "x"}})
		e.gets(e.configMap(w.name))
		e.patch(w, obj{"spec": obj{"do": "count"}})
		e.until(func() error {
			return unless(e.get(w).Get("status.result").Str >= count, "%s has counted to %s", w, e.get(w).Get("status.result"))
		})
	}
	if _, afterStart, _ := strings.Cut(e.log(), "Imported controller is running"); strings.Contains(afterStart, "tick") {
		t.Error("a goroutine from start-up has run")
	}

	e.gets(plugin("widgets"), "status.lastGood.digest", "~sha256:")
	_, module = e.runImport(dir, widgetFlags("--accept", "memory,goroutine", "--", "--absent")...)
	e.write("widgets.wasm", module)
	e.gets(plugin("widgets"), reason, "RolledBack", message, "~cannot watch kind Absent")
	e.create(e.widget("after"), obj{"spec": obj{"value": "x"}})
	e.gets(e.configMap("after"))
}
