package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

const siteGraph = `
	schema:
		apiVersion: v1alpha1
		kind: Site
		types: {page: {name: string | required=true, weight: float | default=1}}
		spec: {pages: "[]page", languages: '[]string | default=["en"]', extra: boolean | default=true}
		status:
			count: ${size(pages)}
			gate: {value: "${gate.data.open}", text: "is ${gate.data.open}"}
			extra: ${extra.metadata.name}
			peers: ${peers.map(p, p.metadata.name)}
	resources:
	- id: last
		template: {apiVersion: v1, kind: ConfigMap, metadata: {name: last}, data: {of: "${extra.metadata.name}"}}
	- id: gate
		externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}-gate"}}
		readyWhen: ['${gate.data.open == "yes"}']
	- id: peers
		externalRef: {apiVersion: v1, kind: Secret, metadata: {selector: {matchLabels: {peer-of: "${schema.metadata.name}"}}}}
	- id: pages
		forEach: [{page: "${schema.spec.pages}"}, {language: "${schema.spec.languages}"}]
		readyWhen: ['${!has(each.data.hold)}']
		template:
			apiVersion: v1
			kind: ConfigMap
			metadata: {name: "${page.name}-${language}"}
			data: {gate: "${gate.data.open}", half: "${string(page.weight / 2.0 * schema.spec.pages[0].weight)}", unset: "${gate.data.?unset}"}
	- id: extra
		includeWhen: ["${schema.spec.extra}"]
		template: {apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {first: "${pages[0].metadata.name}"}}`

const inventoryKinds = `metadata.annotations.applyset\.kubernetes\.io/contains-group-kinds`

func TestGraphMarksAnInstanceWithItsFinalizer(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	e.settles(e.define("note", simpleGraph("Note", "", "text")), state, "Active")
	e.settles(e.instance("Note", "warm", obj{}), state, "ACTIVE")

	requests := e.audit()
	e.settles(e.instance("Note", "n", obj{}), state, "ACTIVE", finalizers, `["kro.run/finalizer"]`, inventoryKinds, "ConfigMap", `metadata.labels.kro\.run/owned`, "true")
	if writes := only(objectWrites(requests()), isNotOfStatus); len(writes) != 2 {
		t.Errorf("the finalizer, the marks and the ConfigMap took writes %v", writes)
	}
}

func TestGraphInstanceFollowsItsGraph(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	e.settles(e.define("site", siteGraph), state, "Active", "status.topologicalOrder", `["gate","peers","pages","extra","last"]`,
		condition("KindReady", "reason"), "Ready", condition("ControllerReady", "reason"), "Running", finalizers, `["kro.run/finalizer"]`)
	e.has(crd("sites.kro.run"), "spec.versions.0.schema.openAPIV3Schema.properties.status.properties.count.type", "integer")

	site := e.instance("Site", "s", obj{"pages": []obj{{"name": "a"}, {"name": "b"}}})
	e.settles(site, state, "IN_PROGRESS", message, "~ConfigMap s-gate does not exist yet", "status.peers", "[]", "status.gate", "")
	e.has(site, inventoryKinds, "") // though the guess that went with the finalizer named ConfigMaps
	gate := e.create(e.configMap("s-gate"), obj{"data": obj{"open": "no"}})
	e.gets(site, state, "IN_PROGRESS", "status.gate", `{"text":"is no","value":"no"}`, "status.count", "")
	e.isAbsent(e.configMap("a-en"))
	e.patch(gate, obj{"data": obj{"open": "yes"}})
	e.create(e.secret("peer").in(e.namespace(e.ns+"-b")), obj{"metadata": obj{"labels": obj{"peer-of": "s"}}})
	e.gets(site, state, "ACTIVE", ready, "True", "status.count", "2", "status.extra", "extra", "status.peers", `["peer"]`,
		`metadata.labels.kro\.run/resource-graph-definition-name`, "site")
	e.has(e.configMap("b-en"), "data", `{"gate":"yes","half":"0.5","unset":""}`, `metadata.labels.kro\.run/node-id`, "pages", `metadata.labels.kro\.run/instance-name`, "s")
	e.patch(e.configMap("last"), obj{"data": obj{"of": "drift"}})
	e.gets(e.configMap("last"), "data.of", "extra")

	// Exclusion spreads, and what is not ready holds up no pruning.
	e.patch(e.configMap("a-en"), obj{"data": obj{"hold": "yes"}})
	e.gets(site, state, "IN_PROGRESS", message, "~a-en is not ready until")
	e.patch(site, obj{"spec": obj{"extra": false, "pages": []obj{{"name": "a"}}}})
	e.goes(e.configMap("last"), e.configMap("extra"), e.configMap("b-en"))
	e.settles(site, state, "IN_PROGRESS", "status.extra", "")
	e.patch(e.configMap("a-en"), obj{"data": obj{"hold": nil}})

	e.patch(site, obj{"spec": obj{"languages": []string{"de", "de"}}})
	e.settles(site, state, "ERROR", reason, "NotReady", condition("Stalled", "status"), "", condition("ResourcesReady", "message"), "~two items make ConfigMap a-de")
	e.annotate(site, "kro.run/reconcile", "suspended")
	e.patch(site, obj{"spec": obj{"extra": true, "languages": []string{"en"}}})
	e.settles(site, condition("ResourcesReady", "reason"), "ReconciliationSuspended")
	e.isAbsent(e.configMap("extra"))
	e.annotate(site, "kro.run/reconcile", nil)
	e.gets(site, state, "ACTIVE", ready, "True")

	e.stop()
	requests := e.audit()
	passes := len(e.passes("s"))
	e.start()
	e.untilPasses("s", passes+1)
	if writes := objectWrites(requests()); len(writes) > 0 {
		t.Errorf("a restart wrote %v", writes)
	}

	// Resources go in reverse order, though what they referred to is gone.
	e.patch(e.configMap("extra"), obj{"metadata": obj{"finalizers": []string{"example.com/hold"}}})
	e.delete(gate)
	e.delete(site)
	e.gets(site, state, "DELETING", message, "ConfigMap extra is being deleted", condition("ResourcesReady", "reason"), "UnderDeletion")
	e.isAbsent(e.configMap("last"))
	e.has(e.configMap("a-en"), "metadata.deletionTimestamp", "")
	e.patch(e.configMap("extra"), obj{"metadata": obj{"finalizers": nil}})
	e.goes(site, e.configMap("a-en"))
}

func TestGraphMistakesLeaveADefinitionWorking(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs("--webhook-bind-address=0") // so that mistakes are stored
	good := simpleGraph("Note", "text: string", "${schema.spec.text}")
	more := func(resource string) string { return good + "\n\t\t- " + resource }
	const other = `id: other, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: `
	notes := e.define("notes", good)
	note := e.instance("Note", "n", obj{"text": "first"})
	for i, c := range []struct{ spec, condition, message string }{
		{simpleGraph("Note", "text: strin", ""), "GraphAccepted", `spec.schema.spec.text: there is no type "strin"`},
		{simpleGraph("Note", "text: string", "${db.host}"), "GraphAccepted", "spec.resources[map].template.data.v: ${db.host}: undeclared reference to 'db'"},
		{simpleGraph("Note", "text: string", "${schema.spec.txt}"), "GraphAccepted", "undefined field 'txt'"},
		{simpleGraph("Note", "text: string", "a ${1 +}"), "GraphAccepted", "data.v: ${1 +}: Syntax error"},
		{simpleGraph("Note", "text: string", "a ${1}"), "GraphAccepted", "it is of type integer, and here it must be of type string, since it is part of a longer text"},
		{simpleGraph("Note", "text: string", "cd ${HOME}"), "GraphAccepted", `for a shell, write ${"${HOME}"}`},
		{strings.Replace(more(`{`+other+`"${map.data.v}"}}}`), "schema.spec.text", "other.kind", 1), "GraphAccepted", "cycle: map -> other -> map"},
		{more(`{` + other + `a}}, readyWhen: ["${has(map.data)}"]}`), "GraphAccepted", "spec.resources[other].readyWhen[0]: ${has(map.data)}: it uses map"},
		{more(`{` + other + `a}, date: {}}}`), "GraphAccepted", `spec.resources[other].template.date: there is no such field`},
		{more(`{id: spec, template: {}}`), "GraphAccepted", `spec.resources[1].id: "spec" is a reserved word`},
		{more(`{id: other, template: {apiVersion: a.test/v1, kind: Absent, metadata: {name: a}}}`), "GraphAccepted", "[other].template: the cluster does not serve kind Absent"},
		{simpleGraph("Note", "text: integer", "x"), "KindReady", "spec.schema.spec.text changes from string to integer"},
		{simpleGraph("Note", `text: string | validation="self >"`, "x"), "KindReady", "properties[text].x-kubernetes-validations[0].rule"},
	} {
		e.settles(e.define("notes", good), state, "Active")
		e.settles(e.define("notes", c.spec), state, "Inactive", ready, "False", condition(c.condition, "status"), "False",
			condition(c.condition, "message"), "~"+c.message, condition("ControllerReady", "status"), "True")
		if i == 0 {
			e.stop()
			e.start()
		}
		e.patch(note, obj{"spec": obj{"text": fmt.Sprint("text ", i)}})
		e.gets(e.configMap("n"), "data.v", fmt.Sprint("text ", i))
	}

	e.define("notes", simpleGraph("Note", "title: string | default=new", "${schema.spec.title}"))
	e.settles(notes, reason, "Failed", message, "~spec.schema.spec.text is removed")
	e.annotate(notes, "kro.run/allow-breaking-changes", "true")
	e.gets(e.configMap("n"), "data.v", "new")
	e.annotate(notes, "kro.run/allow-breaking-changes", nil)

	// An edit of the CRD is undone, though that removes a field.
	definition := e.get(crd("notes.kro.run")).Get("spec.versions").Value().([]any)
	definition[0].(obj)["schema"] = obj{"openAPIV3Schema": obj{"type": "object", "properties": obj{"spec": obj{"type": "string"}}}}
	e.patch(crd("notes.kro.run"), obj{"spec": obj{"versions": definition}})
	e.gets(crd("notes.kro.run"), "spec.versions.0.schema.openAPIV3Schema.properties.spec.type", "object")

	e.settles(e.define("twin", good), reason, "Failed", message, "~belongs to ResourceGraphDefinition notes")
	e.createJSON(encode(e.definition("Widget")))
	e.settles(e.define("foreign", simpleGraph("Widget, group: "+e.group, "", "")), reason, "Failed", message, "~no ResourceGraphDefinition made it")
	e.settles(e.define("clash", simpleGraph("Clash, shortNames: [rgd]", "", "")), reason, "Failed", message, `~"rgd" is already in use`)
	e.settles(e.define("clash", simpleGraph("Clash", "", "")), state, "Active")
	e.has(crd("clashes.kro.run"), "spec.names.categories", "")
}

func TestGraphHeldCRDHoldsNoWorker(t *testing.T) {
	e := newEnv(t)
	const admission = "admissionregistration.k8s.io/v1"
	e.createJSON(encode(e.definition("HeldProbe")))
	e.create(ref{admission, "ValidatingAdmissionPolicy", "", "hold"}, obj{"spec": obj{
		"matchConstraints": obj{"resourceRules": []obj{{
			"apiGroups": []string{"apiextensions.k8s.io"}, "apiVersions": []string{"*"}, "operations": []string{"UPDATE"}, "resources": []string{"customresourcedefinitions/status"},
		}}},
		"validations": []obj{{"expression": "!request.name.startsWith('held')"}},
	}})
	hold := e.create(ref{admission, "ValidatingAdmissionPolicyBinding", "", "hold"}, obj{"spec": obj{"policyName": "hold", "validationActions": []string{"Deny"}}})
	e.until(func() error {
		err := e.cluster.Client.Status().Patch(e.Context(), crd("heldprobes."+e.group).empty(), client.RawPatch("application/merge-patch+json", []byte("{}")))
		return unless(err != nil && strings.Contains(err.Error(), "denied"), "the policy is not in force: %v", err)
	})
	e.serveGraphs("--workers", "1")

	held := e.define("held", simpleGraph("HeldThing", "", "v"))
	e.settles(held, state, "Inactive", message, "~not established yet", condition("KindReady", "status"), "False", condition("GraphAccepted", "status"), "True")
	for i := range 5 {
		e.settles(e.define(fmt.Sprint("free", i), simpleGraph(fmt.Sprint("Free", i), "", "v")), state, "Active")
	}
	// Nothing changes for it, so only its requeue brings these. Without one they would outlast the test's patience.
	e.untilPasses("held", len(e.passes("held"))+11)
	e.has(held, state, "Inactive")
	e.isAbsent(providerType("instance.heldthings.kro.run"))

	e.delete(hold)
	e.until(func() error {
		e.pokes++
		e.annotate(crd("heldthings.kro.run"), "poke", fmt.Sprint(e.pokes)) // ends the API server's backoff
		return e.matches(held, state, "Active")
	})
}

func TestGraphDeletion(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	inner := simpleGraph("Inner", "text: string", "${schema.spec.text}")
	outers := e.define("outers", `
		schema: {apiVersion: v1alpha1, kind: Outer, scope: Cluster, status: {inner: "${inner.status.state}"}}
		resources:
		- id: inner
			template: {apiVersion: kro.run/v1alpha1, kind: Inner, metadata: {name: nested, namespace: `+e.ns+`}, spec: {text: "${schema.metadata.name}"}}`)
	e.settles(outers, state, "Inactive")
	inners := e.define("inners", inner)
	outer := e.create(ref{kroVersion, "Outer", "", "o"}, nil)
	e.gets(outer, "status.inner", "ACTIVE")
	e.has(e.configMap("nested"), "data.v", "o")

	// An instance is served for as long as it lasts, and the CRD stays.
	alone := e.instance("Inner", "alone", obj{"text": "a"})
	e.delete(inners)
	e.gets(inners, reason, "InstancesRemain")
	e.patch(alone, obj{"spec": obj{"text": "b"}})
	e.gets(e.configMap("alone"), "data.v", "b")
	e.delete(alone)
	e.delete(outer)
	e.goes(outer, e.configMap("nested"), e.configMap("alone"), inners, providerType("instance.inners.kro.run"))
	e.has(crd("inners.kro.run"), "metadata.deletionTimestamp", "")

	e.settings("resource-graph", obj{"config": obj{"allowCRDDeletion": true}})
	e.settles(e.define("inners", inner), state, "Active")
	e.has(crd("inners.kro.run"), `metadata.labels.kro\.run/resource-graph-definition-id`, e.get(inners).Get(uid).Str)
	e.gets(plugin("resource-graph"), "spec.config.allowCRDDeletion", "true")
	e.settles(plugin("resource-graph"), ready, "True")
	twin := e.define("twin", inner)
	e.settles(twin, message, "~belongs to ResourceGraphDefinition inners")
	e.delete(twin)
	e.goes(twin)
	e.gets(e.instance("Inner", "alone", obj{"text": "c"}), state, "ACTIVE")

	requests := e.audit()
	e.delete(inners)
	e.goes(inners, crd("inners.kro.run"), e.configMap("alone"))
	sent := only(requests(), func(r testenv.Request) bool { return r.ObjectRef.Name == "inners.kro.run" })
	if len(sent) == 0 || sent[0].Verb != "delete" || slices.ContainsFunc(sent[1:], testenv.Request.IsWrite) {
		t.Errorf("the CRD got %v, want one DELETE with nothing before it", sent)
	}
}

func TestGraphStaysWithinGrantsAndLimits(t *testing.T) {
	e := newEnv(t)
	everywhere := func(group, resource string, verbs ...string) obj {
		return obj{"apiGroups": []string{group}, "resources": []string{resource}, "verbs": verbs, "scope": "cluster"}
	}
	e.settings("resource-graph", obj{"limits": obj{"celCost": 2_000_000}, "grants": obj{"kube": []obj{
		everywhere("apiextensions.k8s.io", "customresourcedefinitions", "get", "apply", "adopt"), everywhere("stagehost.dev", "providertypes", "apply"),
		{"apiGroups": []string{""}, "resources": []string{"configmaps"}, "verbs": []string{"apply"}},
	}}})
	e.serveGraphs()
	leaks := e.define("leaks", simpleGraph("Leak", "", "v")+`
		- {id: secret, template: {apiVersion: v1, kind: Secret, metadata: {name: leak}}}`)
	e.gets(leaks, ready, "True", condition("GraphRevisionsResolved", "message"), "~no GraphRevision is kept")
	leak := e.instance("Leak", "leak", obj{})
	e.settles(leak, state, "ERROR", message, "~resource secret: cannot apply Secret")
	e.isAbsent(e.secret("leak"))
	e.has(e.configMap("leak"), "data.v", "v")
	e.delete(leak)
	e.goes(leak, e.configMap("leak"))

	e.create(e.configMap("theirs"), obj{"data": obj{"v": "theirs"}})
	e.settles(e.instance("Leak", "theirs", obj{}), state, "ERROR", message, "~adopt")
	e.has(e.configMap("theirs"), "data.v", "theirs")

	const costly = `${string(lists.range(9999).all(a, lists.range(9999).all(b, true)))}`
	e.define("costs", simpleGraph("Cost", "", costly))
	cost := e.instance("Cost", "cost", obj{})
	e.settles(cost, state, "ERROR", message, "~template.data.v: "+costly+": the expression costs more than the limit")
	e.define("costs", simpleGraph("Cost", "", costly+strings.Replace(costly, "true", "!false", 1)))
	e.gets(cost, message, "~spec.limits.celCost")
}

func TestGraphSample(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	e.createAll(e.file(testenv.Root(), "plugins", "resource-graph", "sample.yaml"))
	e.gets(e.instance("Greeter", "hello", obj{"replicas": 2}), state, "ACTIVE", "status.available", "2", "status.address", "~http://10.")
}

func TestGraphReadsNoMoreThanIsThere(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	e.define("views", simpleGraph("View", "label: string", "v"))
	view := e.instance("View", "view", obj{})
	e.gets(view, state, "ACTIVE")
	const reading = `
		schema: {apiVersion: v1alpha1, kind: View, spec: {label: string}}
		resources:
		- {id: map, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {%s}}}`

	// The pass that reads it also prunes it.
	e.define("views", fmt.Sprintf(reading, "name: view"))
	e.gets(view, state, "IN_PROGRESS", message, "~ConfigMap view does not exist yet")
	e.define("views", fmt.Sprintf(reading, `selector: {matchLabels: {a.b/c: "${schema.spec.?label}"}}`))
	e.gets(view, state, "IN_PROGRESS", message, "~matchLabels.a.b/c has no value")
}

func TestGraphMakesTheSameListFromAMapInEveryPass(t *testing.T) {
	e := newEnv(t)
	e.serveGraphs()
	e.define("order", simpleGraph("Order", `env: "map[string]string"`, `${schema.spec.env.transformList(k, v, k + v).join()}`))
	one := e.instance("Order", "one", obj{"env": obj{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5", "f": "6", "g": "7", "h": "8", "i": "9"}})
	e.gets(e.configMap("one"), "data.v", "a1b2c3d4e5f6g7h8i9")
	version := e.get(e.configMap("one")).Get("metadata.resourceVersion").Str
	for range 3 {
		e.poke(one)
	}
	e.has(e.configMap("one"), "metadata.resourceVersion", version)
}
