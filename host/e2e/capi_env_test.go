package e2e

import (
	"fmt"
	"strings"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	capiVersion   = "operator.cluster.x-k8s.io/v1alpha2"
	providerLabel = "cluster.x-k8s.io/provider"

	capiMetadata = `apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
releaseSeries:
  - {major: 2, minor: 0, contract: v2}
  - {major: 1, minor: 2, contract: v1beta2}
  - {major: 1, minor: 1, contract: v1beta2}
  - {major: 1, minor: 0, contract: v1beta1}
`
)

func condition(conditionType, field string) string {
	return fmt.Sprintf(`status.conditions.#(type==%q).%s`, conditionType, field)
}

// serveCAPI uses up the cluster, which can have only one core provider.
func (e *env) serveCAPI() {
	e.Helper()
	e.spent = true
	e.slow = true
	e.write("capi-operator.wasm", guest(e.T, testenv.Guest{Package: "plugins/capi-operator"}))
	e.start()
	e.gets(plugin("capi-operator"), ready, "True")
}

// capi is a provider, and the objects of its release.
type capi struct {
	ref
	deployment, service, secret, role, oldRole, binding, webhooks, crd ref
}

func newCAPI(kind, namespace, name string) capi {
	const rbac = "rbac.authorization.k8s.io/v1"
	return capi{
		ref:        ref{capiVersion, kind + "Provider", namespace, name},
		deployment: ref{"apps/v1", "Deployment", namespace, "ca-" + name + "-controller-manager"},
		service:    ref{"v1", "Service", namespace, name + "-webhook"}, secret: ref{"v1", "Secret", namespace, name + "-credentials"},
		role: ref{rbac, "ClusterRole", "", name + "-role"}, oldRole: ref{rbac, "ClusterRole", "", name + "-old-role"},
		binding:  ref{rbac, "ClusterRoleBinding", "", name + "-binding"},
		webhooks: ref{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", name + "-validation"},
		crd:      crd("gadgets." + name + ".test"),
	}
}

// components returns the release in testdata, with the named features.
func (e *env) components(p capi, version, features string) string {
	pairs := []string{"NAME", p.name, "VERSION", version}
	for feature := range strings.FieldsSeq(features) {
		pairs = append(pairs, "#<"+feature+">", "")
	}
	return strings.NewReplacer(pairs...).Replace(e.file("testdata", "components.yaml"))
}

func (p capi) source(version string) ref {
	return ref{"v1", "ConfigMap", p.namespace, p.name + "-" + version}
}

// publish stores a release in a ConfigMap, or replaces it.
func (e *env) publish(p capi, version, components string) {
	e.Helper()
	fields := obj{
		"metadata": obj{"labels": obj{"release-of": p.name, "provider.cluster.x-k8s.io/version": version}},
		"data":     obj{"metadata": capiMetadata, "components": components},
	}
	if e.get(p.source(version)).Exists() {
		e.patch(p.source(version), fields)
	} else {
		e.create(p.source(version), fields)
	}
}

// request creates a provider of the published releases.
func (e *env) request(p capi, spec obj) {
	e.Helper()
	spec["fetchConfig"] = obj{"selector": obj{"matchLabels": obj{"release-of": p.name}}}
	e.create(p.ref, obj{"spec": spec})
}

func (e *env) respec(p capi, spec obj) {
	e.Helper()
	e.patch(p.ref, obj{"spec": spec})
}

func (e *env) installed(p capi, version, features string) capi {
	e.Helper()
	e.publish(p, version, e.components(p, version, features))
	e.request(p, obj{"version": version})
	e.settles(p.ref, ready, "True", "status.installedVersion", version)
	return p
}

func (e *env) installedCore() capi {
	e.Helper()
	return e.installed(newCAPI("Core", e.ns, "cluster-api"), "v1.1.0", "alpha")
}

// versions is what shows that no installed object has been written.
func (e *env) versions(p capi) (versions string) {
	for _, r := range []ref{p.deployment, p.service, p.secret, p.role, p.binding, p.webhooks, p.crd} {
		versions += fmt.Sprintln(r, e.get(r).Get(`[metadata.uid,metadata.annotations.stagehost\.dev/applied]`).Raw)
	}
	return versions
}
