package e2e

import (
	"strings"
	"testing"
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

	e.until(func() error {
		return refusalSays(e.tryPatch(disks, obj{"spec": obj{"schema": obj{"versions": nil}}}), "version v2 is removed", "served: false")
	})
	e.delete(disks)
	e.delete(applied)
	e.delete(old)
	e.goes(disks, stored, e.configMap("new"))
	e.gets(crd("disks.kro.run"), "spec.versions.#.served", "[true,false]")
}
