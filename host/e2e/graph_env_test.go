package e2e

import (
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	kroVersion = "kro.run/v1alpha1"
	state      = "status.state"
)

// serveGraphs uses up the cluster, since another test's host would take up the definitions.
func (e *env) serveGraphs(flags ...string) {
	e.Helper()
	e.spent = true
	e.slow = true
	e.write("resource-graph.wasm", guest(e.T, testenv.Guest{Package: "plugins/resource-graph"}))
	e.start(flags...)
	e.gets(plugin("resource-graph"), ready, "True")
}

// applyJSON creates an object or changes it, and waits for its kind to be served.
func (e *env) applyJSON(data []byte) ref {
	e.Helper()
	return e.applyAs("test", data)
}

func (e *env) applyAs(manager string, data []byte) ref {
	e.Helper()
	e.until(func() error {
		var object unstructured.Unstructured
		e.must(object.UnmarshalJSON(data))
		return e.cluster.Client.Apply(e.Context(), client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner(manager), client.ForceOwnership)
	})
	return refTo(gjson.ParseBytes(data))
}

// definitionOf returns the fields of a definition. Its spec is YAML in which a tab is two spaces.
func (e *env) definitionOf(spec string) obj {
	e.Helper()
	var parsed obj
	e.must(yaml.Unmarshal([]byte(strings.ReplaceAll(spec, "\t", "  ")), &parsed))
	return obj{"spec": parsed}
}

func rgd(name string) ref { return ref{kroVersion, "ResourceGraphDefinition", "", name} }

func (e *env) define(name, spec string) ref {
	e.Helper()
	return e.applyJSON(encode(rgd(name).with(e.definitionOf(spec))))
}

// simpleGraph has a kind with the fields, and one ConfigMap whose key v has the value.
func simpleGraph(kind, fields, value string) string {
	return `
		schema: {apiVersion: v1alpha1, kind: ` + kind + `, spec: {` + fields + `}}
		resources:
		- id: map
			template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {v: '` + value + `'}}`
}

func (e *env) instance(kind, name string, spec obj) ref {
	e.Helper()
	return e.create(ref{kroVersion, kind, e.ns, name}, obj{"spec": spec})
}
