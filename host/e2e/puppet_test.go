package e2e

import (
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

type (
	script = puppet.Script
	steps  = []puppet.Step
)

// spec is a puppet plugin to drop in.
type spec struct {
	abi.Description
	tag    string
	script script
}

const allPhases = "check make more report"

var everything = abi.KubeRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}, Scope: abi.ScopeCluster}

func rule(verbs, resources string) abi.KubeRule {
	return abi.KubeRule{APIGroups: []string{""}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs)}
}

func phases(names ...string) (list []abi.Phase) {
	for _, name := range names {
		list = append(list, abi.Phase{Name: name})
	}
	return list
}

var openSchema = obj{"type": "object", "x-kubernetes-preserve-unknown-fields": true}

func crdVersion(name string, storage bool, schema obj) obj {
	return obj{"name": name, "served": true, "storage": storage, "subresources": obj{"status": obj{}}, "schema": obj{"openAPIV3Schema": schema}}
}

func (e *env) definition(kind string, versions ...obj) obj {
	if len(versions) == 0 {
		versions = []obj{crdVersion("v1", true, openSchema)}
	}
	plural := strings.ToLower(kind) + "s"
	return crd(plural + "." + e.group).with(obj{"spec": obj{
		"group": e.group, "scope": "Namespaced", "names": obj{"kind": kind, "plural": plural}, "versions": versions,
	}})
}

// provider provides kind Thing with phases check, make, more, report and clean, and may do anything.
func (e *env) provider() spec {
	return spec{Description: abi.Description{
		ABI: abi.Version, Name: "things", CRDs: []string{string(encode(e.definition("Thing")))},
		Provides: []abi.Provides{{APIVersion: e.group + "/v1", Kind: "Thing", Stages: abi.Stages{
			abi.StagePreflight: phases("check"), abi.StageNormal: phases("make", "more"),
			abi.StageStatus: phases("report"), abi.StageDelete: phases("clean"),
		}}},
		Permissions: abi.Permissions{Kube: []abi.KubeRule{everything}},
	}}
}

// extension extends kind Thing, and may apply ConfigMaps.
func (e *env) extension(name string, entries ...abi.Extends) spec {
	for i := range entries {
		entries[i].Group, entries[i].Kind = e.group, "Thing"
		if entries[i].Stage == "" {
			entries[i].Stage = abi.StageNormal
		}
	}
	return spec{Description: abi.Description{
		ABI: abi.Version, Name: name, Extends: entries, Permissions: abi.Permissions{Kube: []abi.KubeRule{rule("apply", "configmaps")}},
	}}
}

func (s spec) withoutDelete() spec {
	delete(s.Provides[0].Stages, abi.StageDelete)
	return s
}

func (s spec) granted(rules ...abi.KubeRule) spec {
	s.Permissions.Kube = rules
	return s
}

func (s spec) version(tag string, fixed script) spec {
	s.tag, s.Version, s.script = tag, tag, fixed
	return s
}

func (e *env) module(s spec) []byte {
	e.Helper()
	wasm, err := puppet.Dress(guest(e.T, testenv.Guest{Package: "host/internal/testenv/puppet/guest"}),
		puppet.Persona{Description: encode(s.Description), Tag: s.tag, Script: s.script})
	e.must(err)
	return wasm
}

func (e *env) drop(specs ...spec) {
	e.Helper()
	for _, s := range specs {
		e.write(s.Name+".wasm", e.module(s))
	}
}

// serve drops a plugin in, starts the host if need be, and waits until that version is ready.
func (e *env) serve(s spec, flags ...string) {
	e.Helper()
	e.drop(s)
	if e.host == nil {
		e.start(flags...)
	}
	e.gets(plugin(s.Name), ready, "True", "status.serving.version", s.Version)
}

// settings writes NAME.yaml.
func (e *env) settings(name string, pluginSpec obj) {
	e.Helper()
	e.write(name+".yaml", encode(plugin(name).with(obj{"spec": pluginSpec})))
}

// scripted creates a Thing.
func (e *env) scripted(name string, s script) ref {
	e.Helper()
	return e.create(e.thing(name), obj{"spec": obj{"script": s}})
}

// rescript changes the steps of the phases that s names.
func (e *env) rescript(r ref, s script) {
	e.Helper()
	e.patch(r, obj{"spec": obj{"script": s}})
}

func call(name string, request any) puppet.Step {
	return puppet.Step{Call: name, Request: encode(request)}
}

func apply(objects ...obj) puppet.Step { return applyWith(obj{}, objects...) }

func applyWith(options obj, objects ...obj) puppet.Step {
	options["objects"] = objects
	return call(abi.ImportKubeApply, options)
}

func read(r ref) puppet.Step { return call(abi.ImportKubeGet, r.request()) }

func patchOf(r ref, patchType abi.PatchType, patch any) puppet.Step {
	request := r.request()
	request["type"], request["patch"] = patchType, patch
	return call(abi.ImportKubePatch, request)
}

func requeue(millis int) puppet.Step { return call(abi.ImportRequeue, obj{"afterMillis": millis}) }
func do(action string) puppet.Step   { return puppet.Step{Do: action} }
func output(fields obj) puppet.Step  { return puppet.Step{Output: encode(fields)} }
func status(fields obj) puppet.Step  { return output(obj{"status": fields}) }

func end(outcome abi.Outcome) puppet.Step {
	return output(obj{"outcome": outcome, "reason": "Told", "message": "told to " + string(outcome)})
}

// saving stores part of a step's response as status.saved.<key>, and lets the phase go on if the call fails.
func saving(key, path string, step puppet.Step) puppet.Step {
	step.Save, step.Path = key, path
	return step
}

func with(action string, step puppet.Step) puppet.Step {
	step.Do = action
	return step
}

func when(path string, step puppet.Step) puppet.Step {
	step.If = path
	return step
}

func data(r ref, value string) obj { return r.with(obj{"data": obj{"k": value}}) }
