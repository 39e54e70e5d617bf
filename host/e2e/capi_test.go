package e2e

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func TestCAPIInstallRepairAndDelete(t *testing.T) {
	e := newEnv(t)
	e.serveCAPI()
	core, infra := newCAPI("Core", e.ns, "cluster-api"), newCAPI("Infrastructure", e.namespace("infra"), "cloud")
	e.publish(infra, "v1.0.0", e.components(infra, "v1.0.0", "alpha"))
	e.publish(infra, "v1.0.3", e.components(infra, "v1.0.3", "alpha sloppy"))
	variables := e.create(ref{"v1", "Secret", "infra", "variables"}, obj{"stringData": obj{"TOKEN": "one"}})
	extra := e.create(e.configMap("extra"), obj{"data": obj{"manifests": "\ufeff{apiVersion: v1, kind: ConfigMap, metadata: {name: first}, data: {k: '${TOKEN}'}}"}})
	e.request(infra, obj{"configSecret": obj{"name": "variables"}, "additionalManifests": obj{"name": "extra", "namespace": e.ns}})
	e.settles(infra.ref, condition("PreflightCheckPassed", "reason"), "WaitingForCoreProviderReady", ready, "False")
	e.isAbsent(infra.deployment)
	e.until(func() error { // the API server may not have taken up the webhook before the create
		e.annotate(infra.ref, "tried", time.Now().String())
		return e.matches(infra.ref, "spec.configSecret.namespace", "infra", "spec.additionalManifests.namespace", e.ns)
	})

	requests := e.audit()
	e.installedCore()
	writes := only(objectWrites(requests()), func(r testenv.Request) bool {
		return strings.Contains(r.ObjectRef.Name, "cluster-api") && r.ObjectRef.Resource != "coreproviders"
	})
	if len(writes) != 8 {
		t.Errorf("8 objects took %d writes: %v", len(writes), writes)
	}
	e.gets(infra.ref, ready, "True", reason, "MinimumReplicasAvailable", "spec.version", "v1.0.3", "status.contract", "v1beta1", finalizers, `["provider.cluster.x-k8s.io"]`)
	e.has(infra.binding, "subjects.#.namespace", `["infra","monitoring"]`, "metadata.labels."+strings.ReplaceAll(providerLabel, ".", `\.`), "infrastructure-cloud")
	e.has(infra.webhooks, "webhooks.0.clientConfig", `{"service":{"name":"cloud-webhook","namespace":"infra","port":443}}`)
	e.has(infra.crd, `metadata.annotations.cert-manager\.io/inject-ca-from`, "infra/cloud-cert", "spec.versions.0.schema.openAPIV3Schema.description", "costs $5")
	e.has(infra.secret, "data", `{"blank":"","token":"b25l"}`)
	e.isAbsent(namespace("origin"))

	e.gets(infra.role, "rules", "~pods")
	e.poke(infra.ref)
	requests = e.audit()
	e.poke(infra.ref)
	if sent := only(requests(), isObjectRequest); len(sent) > 0 {
		t.Errorf("a pass that changed nothing sent %v", sent)
	}

	first, second := e.configMap("first").in("infra"), e.configMap("second").in("infra")
	e.patch(variables, obj{"stringData": obj{"TOKEN": "two"}})
	e.gets(first, "data.k", "two")
	e.patch(extra, obj{"data": obj{"manifests": "{apiVersion: v1, kind: ConfigMap, metadata: {name: second}}"}})
	e.gets(second)
	e.goes(first)
	e.publish(infra, "v1.0.3", e.components(infra, "rebuilt", "alpha"))
	e.gets(infra.deployment, image, "~rebuilt")
	e.patch(infra.deployment, obj{"spec": obj{"template": obj{"spec": obj{"serviceAccountName": "intruder"}}}})
	e.delete(infra.webhooks)
	e.gets(infra.deployment, "spec.template.spec.serviceAccountName", "cloud-manager")
	e.gets(infra.webhooks)

	e.delete(core.ref)
	e.goes(core.ref)
	e.delete(infra.service) // it is repaired with no core too
	e.gets(infra.service)
	e.delete(infra.ref)
	e.goes(infra.ref)
	for _, object := range e.labelled() {
		if refTo(object).kind != "CustomResourceDefinition" {
			t.Errorf("%s is left", refTo(object))
		}
	}
	e.has(infra.crd)
	e.installed(newCAPI("Core", "infra", "cluster-api"), "v1.1.0", "alpha") // with the CRD that was kept
}

func TestCAPIDuplicatesAreRefusedAndHarmNothing(t *testing.T) {
	e := newEnv(t)
	e.serveCAPI()
	core := e.installedCore()
	infra := e.installed(newCAPI("Infrastructure", e.ns, "cloud"), "v1.1.0", "alpha shared")
	before := e.versions(core) + e.versions(infra)
	e.namespace("a-earlier-by-name")
	for duplicate, want := range map[capi]string{
		newCAPI("Core", "a-earlier-by-name", "cluster-api"):     "MoreThanOneExists",
		newCAPI("Core", "a-earlier-by-name", "other"):           "IncorrectCoreProviderNameReason",
		newCAPI("Infrastructure", "a-earlier-by-name", "cloud"): "MoreThanOneExists",
	} {
		e.publish(duplicate, "v1.1.0", e.components(duplicate, "v1.1.0", "alpha"))
		e.request(duplicate, obj{"version": "v1.1.0"})
		e.settles(duplicate.ref, condition("PreflightCheckPassed", "status"), "False", condition("PreflightCheckPassed", "reason"), want, reason, want)
		e.patch(duplicate.ref, obj{"metadata": obj{"finalizers": []string{"provider.cluster.x-k8s.io"}}}) // as cluster-api-operator leaves it
		e.delete(duplicate.ref)
		e.goes(duplicate.ref)
	}
	e.has(core.ref, ready, "True")
	if after := e.versions(core) + e.versions(infra); after != before {
		t.Errorf("before:\n%safter:\n%s", before, after)
	}

	e.create(newCAPI("Addon", e.ns, "unheard-of").ref, nil)
	e.settles(newCAPI("Addon", e.ns, "unheard-of").ref, condition("PreflightCheckPassed", "reason"), "FetchConfigValidationError")

	// Two providers from one project may ship the same object.
	sibling, shared := e.installed(newCAPI("Bootstrap", e.ns, "sibling"), "v1.1.0", "alpha shared"), infra.role
	shared.name = "shared-role"
	e.has(sibling.ref, condition("ProviderInstalled", "message"), "~ClusterRole shared-role")
	e.delete(infra.ref)
	e.gets(shared, "metadata.labels", "~bootstrap-sibling")
	e.gets(sibling.ref, ready, "True", condition("ProviderInstalled", "message"), "")
}

func TestCAPIMistakesLeaveTheInstallationAlone(t *testing.T) {
	e := newEnv(t)
	e.serveCAPI()
	core := e.installedCore()
	before, good := e.versions(core), e.components(core, "v1.1.0", "alpha")
	changed := func(features string) string { return e.components(core, "changed", "alpha "+features) }
	for _, tc := range []struct {
		components      string
		spec            obj
		reason, message string
	}{
		{components: changed("") + "# ${NEEDED}${ALSO_NEEDED}", reason: "ComponentsFetchError", message: "variables ALSO_NEEDED, NEEDED"},
		{components: "a: 1\n---\nb: 2\nc: [\n", reason: "ComponentsFetchError", message: "the components: line 4"},
		{components: "a: 1\nb: ${a.b}\n", reason: "ComponentsFetchError", message: "line 2"},
		{components: "# nothing\n---\n", reason: "ComponentsFetchError", message: "hold no object"},
		{components: "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}", reason: "ComponentsFetchError", message: "hold no object"},
		{components: changed("invalid"), reason: "InstallFailed", message: "nothing was written: cannot apply Service"},
		{spec: obj{"configSecret": obj{"name": "absent"}}, reason: "ComponentsFetchError", message: `"absent" not found`},
		{spec: obj{"additionalManifests": obj{"name": "absent"}}, reason: "ComponentsFetchError", message: "spec.additionalManifests"},
		{spec: obj{"deployment": obj{"containers": []obj{{"name": "typo"}}}}, reason: "ComponentsCustomizationError", message: `no container "typo"`},
		{spec: obj{"patches": []obj{{"patch": "[{op: remove, path: /spec/absent}]"}}}, reason: "ComponentsPatchError", message: "spec.patches[0]"},
		{spec: obj{"version": "v1.1.9"}, reason: "CAPIVersionIncompatibility", message: "they hold v1.1.0"},
		{spec: obj{"version": "1.1"}, reason: "IncorrectVersionFormat", message: `"1.1" is not a version`},
		{spec: obj{"version": "v1.0.0"}, reason: "UnsupportedProviderDowngradeReason", message: "v1.1.0 is installed"},
	} {
		if tc.components != "" {
			e.publish(core, "v1.1.0", tc.components)
		} else {
			e.respec(core, tc.spec)
		}
		e.settles(core.ref, ready, "False", reason, tc.reason, message, "~"+tc.message, "status.installedVersion", "v1.1.0")
		if after := e.versions(core); after != before {
			t.Fatalf("%s: before:\n%safter:\n%s", tc.message, before, after)
		}
		if tc.reason == "UnsupportedProviderDowngradeReason" {
			e.installed(newCAPI("IPAM", e.ns, "dependant"), "v1.1.0", "alpha") // the core still runs
		}
		e.publish(core, "v1.1.0", good)
		e.respec(core, obj{"version": "v1.1.0", "configSecret": nil, "additionalManifests": nil, "deployment": nil, "patches": nil})
		e.settles(core.ref, "status.conditions.#.status", `["True","True","True"]`)
	}

	e.publish(core, "v1.1.0", "\ufeff"+strings.ReplaceAll("---\n# a comment\n---\n\n"+strings.ReplaceAll(good, "\n---\n", "\n--- # next\n---\n")+"---\n", "\n", "\r\n"))
	e.poke(core.ref)
	e.has(core.ref, ready, "True")
	if after := e.versions(core); after != before {
		t.Errorf("an untidy copy installs otherwise:\n%safter:\n%s", before, after)
	}
}

func TestCAPIPatchesSeeWhatUpstreamShowsThem(t *testing.T) {
	e := newEnv(t)
	e.serveCAPI()
	core := e.installed(newCAPI("Core", e.ns, "cluster-api"), "v1.1.0", "alpha old")
	const container = "/spec/template/spec/containers/0"
	e.respec(core, obj{"patches": []obj{
		{"target": obj{"name": core.role.name}, "patch": "[{op: remove, path: /rules}]"},
		{"target": obj{"name": core.webhooks.name}, "patch": "[{op: remove, path: /webhooks/0/clientConfig/caBundle}]"},
		{"target": obj{"kind": "Deployment"}, "patch": `[{op: add, path: /spec/strategy/type, value: RollingUpdate},
  {op: add, path: ` + container + `/resources/limits, value: {memory: 1Gi}}, {op: add, path: ` + container + `/env/-, value: {name: OLD, value: new}}]`},
	}})
	e.settles(core.ref, ready, "True")
	e.has(core.deployment, "spec.template.spec.containers.0.[resources.limits.memory,env.#.value]", `["1Gi",["new"]]`)
}

func TestCAPICRDIsHandedOver(t *testing.T) {
	e := newEnv(t)
	e.serveCAPI()
	core, heir := e.installedCore(), newCAPI("IPAM", e.ns, "heir")
	e.publish(heir, "v1.1.0", strings.ReplaceAll(e.components(heir, "v1.1.0", "alpha"), "heir.test", "cluster-api.test"))
	e.request(heir, obj{"version": "v1.1.0"})
	e.settles(heir.ref, condition("ProviderInstalled", "message"), "~"+core.crd.name)
	e.publish(core, "v1.2.0", strings.ReplaceAll(e.components(core, "v1.2.0", "alpha"), "cluster-api.test", "other.test"))
	e.respec(core, obj{"version": "v1.2.0"})
	e.settles(core.ref, "status.installedVersion", "v1.2.0")
	e.gets(core.crd, "metadata.labels", "~ipam-heir")
}

func TestCAPIUpgrade(t *testing.T) {
	e := newEnv(t)
	e.serveCAPI()
	core := e.installed(newCAPI("Core", e.ns, "cluster-api"), "v1.0.0", "alpha old")
	infra := e.installed(newCAPI("Infrastructure", e.ns, "cloud"), "v1.0.0", "alpha")
	refused := func(p capi, version, features, why string) {
		t.Helper()
		before := e.versions(p)
		e.publish(p, version, e.components(p, version, features))
		e.respec(p, obj{"version": version})
		e.settles(p.ref, ready, "False", condition("ProviderUpgraded", "reason"), "ComponentsUpgradeError", message, "~"+why)
		if after := e.versions(p); after != before {
			t.Fatalf("%s: before:\n%safter:\n%s", why, before, after)
		}
	}
	refused(infra, "v1.1.0", "alpha", "upgrade the core first")
	refused(core, "v1.1.0", "alpha invalid", "Mistaken")
	refused(core, "v1.1.1", "beta", "drops a CRD version")
	e.respec(core, obj{"version": "v1.0.0"})
	e.settles(core.ref, "status.conditions.#.status", `["True","True","True"]`)

	// While an extension holds the upgrade, what is installed is Ready, and is repaired.
	e.example("upgrade-approval")
	e.gets(providerType("coreproviders.operator.cluster.x-k8s.io"), `status.pipeline.#(name=="approval").plugin`, "upgrade-approval")
	e.publish(core, "v1.1.2", e.components(core, "v1.1.2", "beta both reselected"))
	e.respec(core, obj{"version": "v1.1.2"})
	e.settles(core.ref, ready, "True", "status.installedVersion", "v1.0.0", condition("UpgradeHeld", "message"), "~approved-version to v1.1.2")
	e.delete(core.deployment)
	e.gets(core.deployment, image, "~v1.0.0")
	e.annotate(core.ref, "examples.stagehost.dev/approved-version", "v1.1.1")
	refused(core, "v1.1.1", "beta", "drops a CRD version")
	e.respec(core, obj{"version": "v1.1.2"})
	e.settles(core.ref, ready, "False", message, "~an earlier upgrade has failed")
	e.annotate(core.ref, "examples.stagehost.dev/approved-version", "v1.1.2")
	e.gets(core.ref, "status.installedVersion", "v1.1.2", condition("UpgradeHeld", "status"), "")
	e.remove("upgrade-approval.wasm")
	e.delete(plugin("upgrade-approval"))
	e.settles(core.ref, ready, "True", "status.installedVersion", "v1.1.2", "status.contract", "v1beta2", condition("ProviderUpgraded", "status"), "True")
	e.has(core.deployment, image, "~v1.1.2", "spec.selector.matchLabels.generation", "second")
	e.isAbsent(core.oldRole)
	e.gets(infra.ref, ready, "True", "status.installedVersion", "v1.1.0")

	refused(core, "v1.1.1", "beta", "drops a CRD version")
	e.patchStatus(core.crd, obj{"storedVersions": []string{"v1beta1"}})
	e.gets(core.ref, ready, "True", "status.installedVersion", "v1.1.1")

	e.publish(core, "v2.0.0", e.components(core, "v2.0.0", "beta"))
	e.respec(core, obj{"version": "v2.0.0"})
	e.settles(core.ref, condition("ProviderInstalled", "reason"), "CAPIVersionIncompatibility", message, `~contract "v2"`)
}

// What other managers have added to the old objects does not fit the new ones.
func TestCAPIUpgradeGetsPastWhatCannotBeAppliedInPlace(t *testing.T) {
	e := newEnv(t)
	e.settings("capi-operator", obj{"config": obj{"clusterctlInventory": true}})
	e.serveCAPI()
	core := e.installed(newCAPI("Core", e.ns, "cluster-api"), "v1.1.0", "alpha probed converted")
	infra := e.installed(newCAPI("Infrastructure", e.ns, "cloud"), "v1.1.0", "alpha")
	entry := func(name string) ref { return ref{"clusterctl.cluster.x-k8s.io/v1alpha3", "Provider", e.ns, name} }
	e.has(entry("infrastructure-cloud"), "providerName", "cloud", "type", "InfrastructureProvider", "version", "v1.1.0",
		`metadata.labels.clusterctl\.cluster\.x-k8s\.io/core`, "inventory")

	edit := func(r ref, path string, value any) {
		patch := encode([]obj{{"op": "add", "path": path, "value": value}})
		e.must(e.cluster.Client.Patch(e.Context(), r.empty(), client.RawPatch(types.JSONPatchType, patch), client.FieldOwner("another")))
	}
	edit(core.crd, "/spec/conversion/webhook/clientConfig/caBundle", []byte(caBundle(e.origin().Server)))
	edit(core.deployment, "/spec/template/spec/containers/0/livenessProbe/httpGet/host", "localhost")
	edit(core.deployment, "/spec/template/spec/containers/0/ports/0/hostIP", "127.0.0.1")
	edit(core.webhooks, "/webhooks/0/clientConfig/service/path", "/validate")
	crdUID := e.get(core.crd).Get(uid).Str

	service := "caBundle: Cg==, service: {name: cluster-api-webhook, namespace: origin}"
	e.publish(core, "v1.1.1", strings.Replace(e.components(core, "v1.1.1", "alpha reshaped"), service, `url: "https://127.0.0.1:1"`, 1))
	e.respec(core, obj{"version": "v1.1.1"})
	e.settles(core.ref, ready, "True", "status.installedVersion", "v1.1.1")
	e.has(core.deployment, "spec.strategy.type", "Recreate", "spec.template.spec.containers.0.ports.#.containerPort", "[9441]",
		"spec.template.spec.containers.0.livenessProbe.httpGet", "")
	e.has(core.webhooks, "webhooks.0.clientConfig", `{"url":"https://127.0.0.1:1"}`)
	e.has(core.crd, uid, crdUID, "spec.conversion", `{"strategy":"None"}`)
	e.has(entry("cluster-api"), "version", "v1.1.1")
	e.delete(infra.ref)
	e.goes(entry("infrastructure-cloud"))
}

func TestCAPIReadyFollowsEveryDeployment(t *testing.T) {
	e := newEnv(t)
	e.serveCAPI()
	core := e.installedCore()
	helper := ref{"apps/v1", "Deployment", e.ns, "helper"}
	e.create(e.configMap("extra"), obj{"data": obj{"manifests": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: helper}, spec: {
  selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: org/helper}]}}}}`}})
	e.respec(core, obj{
		"additionalManifests": obj{"name": "extra"}, "manager": obj{"featureGates": obj{"A": true}},
		"additionalDeployments": obj{"helper": obj{"deployment": obj{"replicas": 3}}},
	})
	e.settles(core.ref, ready, "True")
	e.has(helper, "spec.replicas", "3", "spec.template.spec.containers.0.args", "")
	e.has(core.deployment, "spec.template.spec.containers.0.args", `["--leader-elect","--feature-gates=A=true"]`)

	available := func(status, reason string) []obj {
		return []obj{{"type": "Available", "status": status, "reason": reason}}
	}
	e.patchStatus(helper, obj{"conditions": available("False", "MinimumReplicasUnavailable")})
	e.gets(core.ref, ready, "False", reason, "MinimumReplicasUnavailable", message, "~helper")
	e.patchStatus(helper, obj{"conditions": available("True", "MinimumReplicasAvailable"), "updatedReplicas": 1})
	e.gets(core.ref, ready, "False", reason, "DeploymentRollingOut")
	e.patchStatus(helper, obj{"updatedReplicas": 3})
	e.gets(core.ref, ready, "True")
}

func TestImageMirror(t *testing.T) {
	e := newEnv(t)
	e.slow = true
	e.settings("capi-operator", obj{"config": obj{"images": obj{"cluster-api/manager": obj{"tag": "pinned"}}}})
	e.serveCAPI()
	core := e.installedCore()
	e.has(core.deployment, image, "registry.k8s.io/cluster-api/manager:pinned")
	e.write("image-mirror.yaml", []byte(e.file(testenv.Root(), "examples", "image-mirror", "image-mirror.yaml")))
	e.example("image-mirror")
	e.gets(core.deployment, image, "mirror.example.com/k8s/cluster-api/manager:pinned")
}
