package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// These tests hold resource-graph to what kro v0.9.4 does.

const valuesGraph = `
	schema:
		apiVersion: v1alpha1
		kind: Value
		spec: {pick: object, tiers: "[]string", note: 'string | default=""', extra: object, key: 'string | default="host"'}
		status:
			observedGeneration: ${"seen " + string(schema.metadata.generation)}
			whole: ${whole.map(c, c.metadata.name)}
			part: ${part.map(c, c.metadata.name)}
	resources:
	- {id: source, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: source}}}
	- {id: whole, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {selector: "${schema.spec.pick}"}}}
	- id: part
		externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {selector: {matchLabels: {any: "${omit()}"}, matchExpressions: [{key: tier, operator: In, values: "${schema.spec.tiers}"}]}}}
	- id: copy
		template:
			apiVersion: v1
			kind: Secret
			metadata:
				name: copy
				ownerReferences: [{apiVersion: "${schema.apiVersion}", kind: "${schema.kind}", name: "${schema.metadata.name}", uid: "${schema.metadata.uid}", controller: false}]
			data: {plain: "${source.data.host}"}
			stringData: {unset: "${schema.spec.extra.?unset}"}
	- id: texts
		template:
			apiVersion: v1
			kind: ConfigMap
			metadata: {name: texts}
			data:
				url: tcp://${string(source.data.host)}:5432
				decoded: ${string(base64.decode(source.data.host))}
				note: '${schema.spec.note != "" ? schema.spec.note : omit()}'
				unknown: '${schema.spec.key != "user" ? omit() : source.data[schema.spec.key]}'
				merged: '${json.marshal({"a": {"b": 1}}.deepMerge(schema.spec.extra))}'
				nested: '${schema.spec.key == "nested" ? dyn({"a": [1, source.data.host]}) : omit()}'
				leak: '${schema.spec.key == "leak" ? url(string(source.data.host)).getHost() : omit()}'
				status: '${json.marshal(schema).contains("\"status\"") ? "shows" : omit()}'
				half: ${string(json.unmarshal("3") / 2.0)}
				sum: ${string(json.unmarshal("3") + 1)}
				unclosed: costs ${ each
				unset: ${schema.spec.extra.?unset}
	- id: keys
		forEach: [{entry: '${source.data.transformList(k, v, {"key": k, "value": v})}'}]
		template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "key-${entry.key}"}, data: {value: "${string(entry.value)}"}}`

const conditionsGraph = `
	schema:
		apiVersion: v1alpha1
		kind: Health
		spec: {names: "[]string"}
		status:
			conditions:
			- "${runtime.newCondition({type: 'Ready', status: runtime.condition(schema, 'ResourcesReady').status, reason: 'as-built'})}"
			- "${parts.map(p, runtime.newCondition({type: 'Part-' + p.data.name, status: p.data.ok}))}"
	resources:
	- {id: parts, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {selector: {matchLabels: {part: "yes"}}}}}`

func TestGraphGivesWhatKroGives(t *testing.T) {
	e := newEnv(t)
	e.settings("resource-graph", obj{"config": obj{"maxGraphRevisions": 2, "maxCollectionSize": 2, "conditionEvents": true}})
	e.serveGraphs()
	values, healths := e.define("values", valuesGraph), e.define("healths", conditionsGraph)
	e.settles(values, state, "Active", reason, "Ready", "status.lastIssuedRevision", "1")
	e.getsEvent(values, "a ${ has no closing brace")
	e.settles(healths, state, "Active")

	e.checkValues()
	e.checkOwnConditions()
	e.checkRevisions()
	e.checkRefusals()
	e.checkARefusedUpdate()
}

func (e *env) checkARefusedUpdate() {
	e.settles(e.define("seals", `
		schema: {apiVersion: v1alpha1, kind: Seal, spec: {text: string}, status: {text: "${sealed.data.v}"}}
		resources:
		- {id: sealed, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: sealed}, immutable: true, data: {v: "${schema.spec.text}"}}}
		- {id: next, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: next}, data: {v: "${sealed.data.v} ${schema.spec.text}"}}}`), state, "Active")
	seal := e.instance("Seal", "s", obj{"text": "a"})
	e.gets(seal, state, "ACTIVE")
	e.patch(seal, obj{"spec": obj{"text": "b"}})
	e.gets(seal, state, "ERROR", message, "~immutable", "status.text", "a")
	e.has(e.configMap("next"), "data.v", "a b")
}

func (e *env) checkValues() {
	source := e.create(e.secret("source"), obj{"stringData": obj{"host": "db.internal", "user": "app"}})
	e.create(e.configMap("left"), obj{"metadata": obj{"labels": obj{"tier": "db"}}})
	one := e.instance("Value", "one", obj{"pick": obj{"matchLabels": obj{"tier": "db"}}, "tiers": []string{"web"}, "extra": obj{"a": obj{"c": 2}}})
	e.gets(one, state, "ACTIVE", "status.whole", `["left"]`, "status.part", "[]", "status.observedGeneration", "seen 1",
		"status.conditions.#.reason", `["Managed","Resolved","AllResourcesReady","Ready"]`,
		`metadata.annotations.applyset\.kubernetes\.io/contains-group-kinds`, "ConfigMap,Secret")
	e.getsEvent(one, "ResourcesReady", "-> True: AllResourcesReady")
	e.has(e.configMap("texts"), "data",
		`{"decoded":"db.internal","half":"1.5","merged":"{\"a\":{\"b\":1,\"c\":2}}","sum":"4","unclosed":"costs ${ each","unset":"","url":"tcp://db.internal:5432"}`)
	e.has(e.configMap("key-user"), "data.value", "app")
	e.has(e.secret("copy"), "data.plain", e.get(source).Get("data.host").Str, "data.@keys", `["plain","unset"]`, "metadata.ownerReferences.#.name", `["one"]`)
	for label, want := range map[string]string{
		"kro.run/instance-kind": "Value", "kro.run/instance-group": "kro.run", "kro.run/instance-version": "v1alpha1", "kro.run/kro-version": "v0.9.4",
		"app.kubernetes.io/managed-by": "kro", "applyset.kubernetes.io/part-of": e.get(one).Get(`metadata.labels.applyset\.kubernetes\.io/id`).Str,
	} {
		e.has(e.secret("copy"), "metadata.labels."+strings.ReplaceAll(label, ".", `\.`), want)
	}
	for _, r := range []ref{e.secret("copy"), e.configMap("texts")} { // neither waits for the other to go
		e.has(r, `metadata.annotations.internal\.kro\.run/apply-order`, "2")
	}

	e.patch(one, obj{"spec": obj{"key": "user"}})
	e.gets(one, state, "ERROR", message, "~it would come out as base64")
	e.patch(one, obj{"spec": obj{"key": "leak"}})
	e.gets(one, state, "ERROR", message, "~the cause is withheld")
	e.patch(one, obj{"spec": obj{"key": "nested"}})
	e.gets(one, state, "ERROR", message, `~"nested" ? dyn`, message, "~it would come out as base64")
	e.patch(one, obj{"spec": obj{"key": "host", "pick": obj{"matchLabel": obj{"tier": "db"}}}})
	e.gets(one, state, "ERROR", message, `~field "matchLabel" is not supported`)
	e.patch(one, obj{"spec": obj{"pick": obj{"matchLabel": nil}}})
	e.patch(source, obj{"stringData": obj{"third": "3"}})
	e.gets(one, state, "ERROR", message, "~more than 2 objects")
}

func (e *env) checkOwnConditions() {
	const types = "status.conditions.#.type"
	part := func(name, of, ok string) ref {
		return e.create(e.configMap(name), obj{"metadata": obj{"labels": obj{"part": "yes"}}, "data": obj{"name": of, "ok": ok}})
	}
	a := part("part-a", "a", "False")
	health := e.instance("Health", "h", obj{})
	e.gets(health, state, "ACTIVE", types, `["Ready","Part-a"]`, ready, "True", reason, "as-built", condition("Part-a", "status"), "False")

	// What cannot be evaluated stays as it is.
	e.patch(a, obj{"data": obj{"ok": nil}})
	e.poke(health)
	e.has(health, state, "ACTIVE", condition("Part-a", "status"), "False")
	e.patch(a, obj{"data": obj{"ok": "True"}})
	twin := part("part-twin", "a", "True")
	e.gets(health, state, "ERROR")
	e.getsEvent(health, "more than one condition of type Part-a")
	e.delete(twin)
	e.delete(a)
	e.gets(health, state, "ACTIVE", types, `["Ready"]`)

	e.define("healths", `{schema: {apiVersion: v1alpha1, kind: Health, spec: {names: "[]string"}}}`)
	e.gets(health, types, `["InstanceManaged","GraphResolved","ResourcesReady","Ready"]`, reason, "Ready")
}

func (e *env) checkRevisions() {
	revision := func(n int) ref {
		return ref{"internal.kro.run/v1alpha1", "GraphRevision", "", fmt.Sprintf("notes-r%05d", n)}
	}
	for n := 1; n <= 3; n++ {
		notes := e.define("notes", simpleGraph("Note", "", fmt.Sprint("text ", n)))
		e.settles(notes, "status.lastIssuedRevision", fmt.Sprint(n), ready, "True")
	}
	e.has(revision(3), "spec.snapshot.spec.resources.0.template.data.v", "text 3", ready, "True", "status.topologicalOrder", `["map"]`)
	e.has(revision(2), "spec.revision", "2")
	e.isAbsent(revision(1))
	e.patch(revision(2), obj{"metadata": obj{"finalizers": []string{"kro.run/finalizer"}}}) // as kro leaves them
	e.delete(rgd("notes"))
	e.goes(revision(2), revision(3))
}

func (e *env) checkRefusals() {
	const configMap, secret = "apiVersion: v1, kind: ConfigMap", "{id: s, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: s}}}, "
	graph := func(schema, resources string) obj {
		return e.definitionOf(`{schema: {apiVersion: v1, kind: Wrong, spec: {count: integer, names: "[]string", pod: {image: string, size: integer}}, ` + schema + `}, resources: [` + resources + `]}`)
	}
	data := func(value string) string {
		return `{id: a, template: {` + configMap + `, metadata: {name: a}, data: {v: ` + value + `}}}`
	}
	e.getsRefused(rgd("wrong"), graph("", data(`"${schema.spec.m}"`)), "spec.resources[0].template.data.v", "in resource a: ${schema.spec.m}: undefined field 'm'")
	for _, c := range []struct{ schema, resources, want string }{
		{"", data(`"${schema.spec.count}"`), "${schema.spec.count}: it is of type integer, and must be of type string"},
		{"", data(`8080`), "it is of type integer, and must be of type string"},
		{"", secret + data(`"${s.data.k}"`), "would come out as base64; a Secret's value is bytes"},
		{"", secret + data(`"db://${s.data.k}"`), "would come out as base64"},
		{"", secret + data(`"${s.data.k + 'a'}"`), "(bytes, string)"},
		{"", `{id: a, template: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: ["${schema.spec.pod}"]}}}`, "has a field size, for which there is no place"},
		{"", `{id: a, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replica: 1}}}`, "template.spec.replica: in resource a: there is no such field"},
		{"", `{id: a, forEach: [{name: "${schema.spec.names}"}], template: {` + configMap + `, metadata: {name: a}}}`, "uses iterator name"},
		{"", `{id: a, forEach: [{name: "${schema.spec.names}"}], template: {` + configMap + `, metadata: {name: "${name.first}"}}}`, "does not support field selection"},
		{"scope: Cluster", data("a"), "it must be set, since a ConfigMap is namespaced"},
		{"", `{id: a, template: {apiVersion: v1, kind: Namespace, metadata: {name: a, namespace: b}}}`, "a Namespace is cluster-scoped"},
		{"", `{id: a, template: {` + configMap + `, metadata: {name: a, labels: {kro.run/owned: "no"}}}}`, "are reserved"},
		{"", `{id: a, template: {` + configMap + `, metadata: {name: "${omit()}"}}}`, "omit() cannot be used for a name"},
		{"", `{id: a, includeWhen: ["${omit()}"], template: {` + configMap + `, metadata: {name: a}}}`, "omit() can only be used in a template"},
		{"", `{id: a, externalRef: {` + configMap + `, metadata: {selector: {matchLabel: {a: b}}}}}`, "there is no such field"},
		{"", `{id: a, externalRef: {` + configMap + `, metadata: {selector: {}, name: a}}}`, "exactly one of name and selector"},
		{"", `{id: a, template: {apiVersion: apps/v1, kind: Deploymnet, metadata: {name: a}}}`, "does not serve kind Deploymnet"},
		{"", `{id: a}`, "exactly one of template and externalRef"},
		{`status: {a: "${runtime.condition(schema, 'Ready').status}"}`, "", "runtime is only available in status.conditions"},
		{`status: {conditions: ["${schema.spec.count}"]}`, "", "it must give runtime.newCondition"},
		{`status: {conditions: ["${runtime.condition(schema, 'Mine')}"]}`, "", "only InstanceManaged, GraphResolved, ResourcesReady, Ready can be read"},
		{`versions: [{apiVersion: v2, spec: {count: string}}]`, "", "versions[0].toStored.count: it needs an expression"},
		{`versions: [{apiVersion: v2, toStored: {m: "${1}"}}]`, "", "versions[0].toStored.m: there is no such field"},
	} {
		e.isRefused(e.tryCreate(rgd("wrong"), graph(c.schema, c.resources), client.DryRunAll), c.want)
	}
	noSpec := e.definitionOf(`{schema: {apiVersion: v1, kind: Wrong}, resources: [` + data(`"${schema.spec.m}"`) + `]}`)
	e.isRefused(e.tryCreate(rgd("wrong"), noSpec, client.DryRunAll), "undefined field 'm'")
	e.isRefused(e.tryPatch(rgd("values"), obj{"spec": obj{"schema": obj{"spec": obj{"spare": "string | required=true"}}}}), "becomes required", "kro.run/allow-breaking-changes")

	// A kind may come later, and a mistake may be none.
	e.must(e.tryCreate(rgd("early"), graph("", `{id: a, template: {apiVersion: a.test/v1, kind: Later, metadata: {name: a}}}`), client.DryRunAll))
	tolerated := graph("", data("8080"))
	tolerated["metadata"] = obj{"annotations": obj{"resource-graph.stagehost.dev/tolerate": "true"}}
	e.settles(e.create(rgd("wrong"), tolerated), state, "Active", condition("GraphAccepted", "message"), "~must be of type string")
}

// The objects have those of kro's marks that a takeover goes by.
func TestGraphTakesOverFromKro(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	e.settles(e.define("notes", simpleGraph("Note", "text: string", "${schema.spec.text}")), state, "Active")
	ids := map[string]string{}
	for _, name := range []string{"kept", "deleted"} {
		note := e.instance("Note", name, obj{"text": "a"})
		e.gets(note, state, "ACTIVE")
		ids[name] = e.get(note).Get(`metadata.labels.applyset\.kubernetes\.io/id`).Str
		e.delete(note)
		e.goes(note)
	}
	e.stop()

	asKro := func(name string, children ...string) ref {
		note := e.create(ref{kroVersion, "Note", e.ns, name}, obj{"spec": obj{"text": "a"}, "metadata": obj{
			"finalizers":  []string{"kro.run/finalizer"},
			"labels":      obj{"kro.run/kro-version": "v0.9.1", "applyset.kubernetes.io/id": ids[name]},
			"annotations": obj{"applyset.kubernetes.io/tooling": "kro/v0.9.1", "applyset.kubernetes.io/contains-group-kinds": "ConfigMap"},
		}})
		for _, child := range children {
			e.applyAs("kro.run/applyset", encode(e.configMap(child).with(obj{"data": obj{"v": "a", "dropped": "since"}, "metadata": obj{"labels": obj{
				"applyset.kubernetes.io/part-of": ids[name], "kro.run/instance-id": e.get(note).Get(uid).Str, "kro.run/instance-name": name, "kro.run/instance-kind": "Note",
				"kro.run/owned": "true", "kro.run/kro-version": "v0.9.1", "kro.run/node-id": "map", "app.kubernetes.io/managed-by": "kro",
				"kro.run/instance-group": "kro.run", "kro.run/instance-version": "v1alpha1", "kro.run/instance-namespace": e.ns,
			}}})))
		}
		return note
	}
	kept, deleted := asKro("kept", "kept", "unwanted"), asKro("deleted", "deleted", "rival", "newcomer")
	e.annotate(deleted, "kro.run/reconcile", "suspended")
	rival := asKro("rival")
	before := e.get(e.configMap("kept"))
	e.start()

	e.gets(kept, state, "ACTIVE", `metadata.annotations.applyset\.kubernetes\.io/tooling`, "kro/v0.9.1+stagehost")
	e.has(e.configMap("kept"), uid, before.Get(uid).Str, "data", `{"v":"a"}`)
	for label, value := range before.Get("metadata.labels").Map() {
		e.has(e.configMap("kept"), "metadata.labels."+gjson.Escape(label), value.Str)
	}
	e.goes(e.configMap("unwanted"))
	e.gets(rival, state, "ERROR", message, "~belongs to a different ApplySet, that of Note deleted")
	e.gets(e.instance("Note", "newcomer", obj{"text": "b"}), state, "ERROR", message, "~belongs to a different ApplySet")
	e.has(e.configMap("newcomer"), "data.v", "a")
	e.create(e.configMap("unowned"), nil)
	e.gets(e.instance("Note", "unowned", obj{"text": "c"}), state, "ACTIVE")
	e.has(e.configMap("unowned"), "data.v", "c")
	e.delete(rival)
	e.goes(rival)
	e.has(e.configMap("rival"), "data.v", "a")
	e.delete(deleted)
	e.goes(deleted, e.configMap("deleted"), e.configMap("rival"))
}

func TestGraphsOfTheFirstReleaseKeepServing(t *testing.T) {
	e, release := newEnvOfFirstRelease(t)
	e.spent, e.slow = true, true
	module, err := os.ReadFile(release.ResourceGraph)
	e.must(err)
	e.write("resource-graph.wasm", module)
	e.start()
	e.gets(plugin("resource-graph"), ready, "True")
	e.create(e.secret("source"), obj{"stringData": obj{"k": "hi"}})
	const old = `
		schema: {apiVersion: v1alpha1, kind: Old, spec: {unset: string}}
		resources:
		- {id: source, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: source}}}
		- id: texts
			forEach: [{number: "${[1]}"}]
			template:
				apiVersion: v1
				kind: ConfigMap
				metadata: {name: texts}
				data:
					encoded: Basic ${source.data.k}
					same: '${string(source.data.k == "aGk=")}'
					decoded: ${string(base64.decode(source.data.k))}
					sum: ${string(json.unmarshal("1") + 1)}
					account: ${string(json.unmarshal("123456789012"))}
					marked: '${string("kro.run/kro-version" in schema.metadata.?labels.orValue({}))}'
					counted: number ${number}
					unset: ${schema.spec.?unset}`
	olds := e.define("olds", old)
	instance := e.instance("Old", "o", obj{})
	e.gets(instance, state, "ACTIVE")
	e.settles(olds, state, "Active")
	before := e.get(e.configMap("texts")).Get("[metadata.uid,data]").Raw
	changes := e.history(e.configMap(""))
	e.stop()

	e.program = ""
	e.serveGraphs()
	e.gets(olds, state, "Active", reason, "Ready", condition("GraphAccepted", "message"), "~a new definition would be refused")
	e.getsEvent(olds, "MistakeTolerated")
	e.gets(providerType("instance.olds.kro.run"), "spec.binding.config.graph", `~"format":2`)
	e.settles(providerType("instance.olds.kro.run"), ready, "True")
	e.poke(instance)
	e.has(instance, state, "ACTIVE", reason, "Ready")
	e.has(e.configMap("texts"), "[metadata.uid,data]", before)
	if strings.Count(changes(), `"encoded":"Basic aGk="`) != strings.Count(changes(), `"encoded":`) {
		t.Errorf("the ConfigMap went through %s", changes())
	}

	e.annotate(olds, "resource-graph.stagehost.dev/compatible-with", nil)
	e.gets(e.configMap("texts"), "data.@keys", "~unset", "data.account", "1.23456789012e+11", "data.marked", "true")

	// A restore brings back no status, and an edit must mend the mistakes.
	e.patchStatus(olds, obj{"conditions": nil, "state": nil})
	e.gets(olds, state, "Active")
	e.until(func() error {
		return refusalSays(e.tryCreate(rgd("twin"), e.definitionOf(old), client.DryRunAll), "base64")
	})
	e.isRefused(e.tryPatch(olds, obj{"spec": obj{"schema": obj{"spec": obj{"added": "string"}}}}), "base64")
}

func TestGraphRendersWithNoCluster(t *testing.T) {
	e := newOfflineEnv(t)
	e.write("resource-graph.wasm", guest(t, testenv.Guest{Package: "plugins/resource-graph"}))
	sample := e.file(testenv.Root(), "plugins", "resource-graph", "sample.yaml")
	render := func(code int, definition, instance string) printed {
		t.Helper()
		return e.cli(code, "render", "--plugins", e.dir, "-o", "json", e.saved("instance.yaml", []byte(instance)), e.saved("definition.yaml", []byte(definition)))
	}
	const instance = "{apiVersion: kro.run/v1alpha1, kind: Greeter, metadata: {name: a}, spec: {%s}}"
	render(0, sample, fmt.Sprintf(instance, "")).gives(`items.#(kind=="ResourceGraphDefinition").status.state`, "Active",
		`items.#(kind=="ConfigMap").data.index\.html`, "Hello from a", `items.#(kind=="Deployment").spec.replicas`, "1")
	render(2, sample, fmt.Sprintf(instance, "replicas: 0")).says("instance.yaml: line 1", "spec.replicas")
	render(2, strings.Replace(sample, "schema.spec.greeting", "schema.spec.greting", 1), fmt.Sprintf(instance, "")).says("definition.yaml: line 23", "undefined field 'greting'")

	render(1, strings.Replace(sample, "default=1 minimum=1", "default=0 minimum=1", 1), "").says("replicas", "should be greater than or equal to 1")

	versioned := string(encode(rgd("disks").with(e.definitionOf(disksGraph))))
	render(0, versioned, "{apiVersion: kro.run/v2, kind: Disk, metadata: {name: a}, spec: {size: {gi: 2}}}").gives(`items.#(kind=="ConfigMap").data.v`, "2048")
}
