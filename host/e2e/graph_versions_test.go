package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const disksGraph = `
	schema:
		apiVersion: v1alpha1
		kind: Disk
		spec: {mi: integer | required=true, owner: string, debug: boolean}
		status: {size: "${map.data.v}"}
		versions:
		- apiVersion: v2
			spec: {size: {gi: integer | required=true}, owner: string, colour: string}
			toStored: {mi: "${schema.spec.size.gi * 1024}"}
			fromStored: {size: {gi: "${schema.spec.mi / 1024}"}}
	resources:
	- id: map
		template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {v: "${string(schema.spec.mi)}"}}`

func TestGraphWithASecondVersion(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	before, rest, _ := strings.Cut(disksGraph, "\t\tversions:")
	oneVersion := before + rest[strings.Index(rest, "\tresources:"):]
	e.define("disks", oneVersion)
	old := e.instance("Disk", "old", obj{"mi": 1500, "owner": "a", "debug": true})
	e.gets(old, state, "ACTIVE")

	disks := e.define("disks", disksGraph)
	e.settles(disks, state, "Active")
	e.getsEvent(disks, "colour: toStored does not use it")
	inV2 := func(name string) ref { return ref{"kro.run/v2", "Disk", e.ns, name} }
	e.gets(inV2("old"), "spec", `{"owner":"a","size":{"gi":1}}`, "status.size", "1500")

	// A write in v2 loses nothing that v2 cannot show.
	e.patch(inV2("old"), obj{"spec": obj{"owner": "b"}})
	e.has(old, "spec", `{"debug":true,"mi":1500,"owner":"b"}`)
	e.patch(inV2("old"), obj{"spec": obj{"size": obj{"gi": 2}}})
	e.has(old, "spec", `{"debug":true,"mi":2048,"owner":"b"}`)
	e.gets(e.configMap("old"), "data.v", "2048")

	// Nor does server-side apply, in either version, also after a restart on another port.
	applied := e.applyJSON(encode(inV2("new").with(obj{"spec": obj{"size": obj{"gi": 3}, "colour": "red"}})))
	e.gets(applied, state, "ACTIVE", "spec.colour", "red")
	e.stop()
	e.start()
	stored := ref{kroVersion, "Disk", e.ns, "new"}
	e.until(func() error { return e.tryPatch(stored, obj{"spec": obj{"debug": true}}) })
	e.applyJSON(encode(applied.with(obj{"spec": obj{"size": obj{"gi": 4}, "colour": "red"}})))
	e.has(stored, "spec", `{"debug":true,"mi":4096}`)
	e.has(applied, "spec.colour", "red")
	e.applyJSON(encode(applied.with(obj{"spec": obj{"size": obj{"gi": 4}}})))
	e.has(applied, "spec.colour", "")
	e.isRefused(e.tryPatch(applied, obj{"spec": obj{"size": obj{"gi": 1 << 60}}}), "toStored: spec.mi", "integer overflow")

	// Nor does a write that follows an edit of the conversion.
	e.patch(old, obj{"spec": obj{"mi": 50 * 1024}})
	e.settles(e.define("disks", strings.ReplaceAll(disksGraph, "1024", "1000")), ready, "True")
	e.until(func() error {
		cached := &unstructured.UnstructuredList{Object: obj{"apiVersion": "kro.run/v2", "kind": "DiskList"}}
		e.must(e.cluster.Client.List(e.Context(), cached, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}))
		return unless(strings.Contains(string(encode(cached)), `"gi":51`), "the API server's cache has %s", encode(cached))
	})
	e.label(inV2("old"), "a", "b")
	e.has(old, "spec.mi", "51200")
	e.checkPartsOfObjects()

	e.until(func() error {
		return refusalSays(e.tryPatch(disks, obj{"spec": obj{"schema": obj{"versions": nil}}}), "version v2 is removed", "served: false")
	})
	e.delete(disks)
	e.delete(applied)
	e.delete(old)
	e.goes(disks, stored, e.configMap("new"))
	e.gets(crd("disks.kro.run"), "spec.versions.#.served", "[true,false]")
}

func (e *env) checkPartsOfObjects() {
	stores := e.define("stores", `
		schema:
			apiVersion: v1alpha1
			kind: Store
			spec: {size: string, names: "[]string", zone: string | immutable=true}
			types: {Port: {name: string}}
			versions:
			- apiVersion: v2
				spec: {amount: integer, unit: string | default="Gi", ports: "[]Port", zone: string}
				toStored: {size: "${string(schema.spec.amount) + schema.spec.unit}", names: "${schema.spec.ports.map(p, p.name)}"}
				fromStored: {amount: "${int(schema.spec.size.find('[0-9]+'))}", unit: "${schema.spec.size.find('[A-Za-z]+')}"}`)
	e.settles(stores, ready, "True")
	e.getsEvent(stores, "zone: its markers are not those of the stored version")
	written, stored := ref{"kro.run/v2", "Store", e.ns, "s"}, ref{kroVersion, "Store", e.ns, "s"}
	for _, amount := range []int{5, 5, 6} {
		e.applyJSON(encode(written.with(obj{"spec": obj{"amount": amount}})))
		e.has(stored, "spec.size", fmt.Sprint(amount, "Gi"))
		e.settles(stored, state, "ACTIVE")
	}
	e.isRefused(e.tryPatch(written, obj{"spec": obj{"ports": []obj{{"name": "a"}, {}}}}), "toStored: spec.names", "no such key: name")
}
