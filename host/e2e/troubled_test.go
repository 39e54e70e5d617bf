package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

// In these a child is in trouble, or is hard to change, and that must affect only itself.

func (e *env) ownerReference(owner ref, controller bool) obj {
	return obj{"apiVersion": owner.apiVersion, "kind": owner.kind, "name": owner.name, "uid": e.get(owner).Get(uid).Str, "controller": controller}
}

func ownedBy(references ...obj) obj { return obj{"metadata": obj{"ownerReferences": references}} }

func claimSpec(size string) obj {
	return obj{"accessModes": []string{"ReadWriteOnce"}, "resources": obj{"requests": obj{"storage": size}}}
}

func podSpec(command string) obj {
	return obj{"containers": []obj{{"name": "main", "image": "example.com/app", "command": []string{command}}}}
}

func TestRecreatingAStatefulSetKeepsItsPodsAndClaims(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	set, labels := ref{"apps/v1", "StatefulSet", e.ns, "db"}, obj{"app": "db"}
	sized := func(size string) script {
		return script{"make": {applyWith(obj{"recreate": true}, set.with(obj{"spec": obj{
			"selector": obj{"matchLabels": labels}, "template": obj{"metadata": obj{"labels": labels}, "spec": podSpec("run")},
			"persistentVolumeClaimRetentionPolicy": obj{"whenDeleted": "Delete"},
			"volumeClaimTemplates":                 []obj{{"metadata": obj{"name": "data"}, "spec": claimSpec(size)}},
		}}))}}
	}
	a := e.scripted("a", sized("1Gi"))
	e.settles(a, ready, "True")
	// No StatefulSet controller runs here, so these are as it would make them.
	owner := obj{"ownerReferences": []obj{e.ownerReference(set, true)}}
	pod := e.create(ref{"v1", "Pod", e.ns, "db-0"}, obj{"metadata": owner, "spec": podSpec("run")})
	claim := e.create(ref{"v1", "PersistentVolumeClaim", e.ns, "data-db-0"}, obj{"metadata": owner, "spec": claimSpec("1Gi")})
	e.untilCollectorKnows(set, pod, claim)

	e.rescript(a, sized("2Gi"))
	e.gets(set, "spec.volumeClaimTemplates.0.spec.resources.requests.storage", "2Gi")
	for _, r := range []ref{pod, claim} {
		e.has(r, "metadata.ownerReferences", "", "metadata.deletionTimestamp", "")
	}
	e.getsEvent(a, "Normal Recreated", "StatefulSet "+e.ns+"/db")
}

// untilCollectorKnows waits until the garbage collector has seen objects: it has then collected a later one of each kind.
func (e *env) untilCollectorKnows(refs ...ref) {
	e.Helper()
	for _, r := range refs {
		spec := e.get(r).Get("spec").Value()
		r.name += "-garbage"
		e.create(r, obj{"spec": spec, "metadata": obj{"ownerReferences": []obj{{"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"}}}})
		e.until(func() error {
			now := e.get(r)
			return unless(!now.Exists() || now.Get("metadata.deletionTimestamp").Exists(), "%s has not been collected", r)
		})
	}
}

func TestRecreateKnowsEveryWordingAndChecksFirst(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	pod := func(name string) ref { return ref{"v1", "Pod", e.ns, name} }
	withClaim := func(command string) obj {
		spec := podSpec(command)
		spec["volumes"] = []obj{{"name": "data", "ephemeral": obj{"volumeClaimTemplate": obj{"spec": claimSpec("1Gi")}}}}
		return obj{"spec": spec}
	}
	service := func(name string) ref { return ref{"v1", "Service", e.ns, name} }
	onPort := func(port int64) obj {
		return obj{"spec": obj{"type": "NodePort", "ports": []obj{{"port": 80, "nodePort": port}}}}
	}
	taken := e.get(e.create(service("theirs"), onPort(0))).Get("spec.ports.0.nodePort").Int()
	for name, c := range map[string]struct {
		child       ref
		first, then obj
		refusal     string
	}{
		"pod":      {pod("plain"), obj{"spec": podSpec("a")}, obj{"spec": podSpec("b")}, ""},
		"priority": {ref{"scheduling.k8s.io/v1", "PriorityClass", "", e.ns}, obj{"value": 1}, obj{"value": 2}, ""},
		"storage":  {ref{"storage.k8s.io/v1", "StorageClass", "", e.ns}, obj{"provisioner": "a.test/a"}, obj{"provisioner": "a.test/b"}, ""},
		"claimed":  {pod("claimed"), withClaim("a"), withClaim("b"), "data would go with it"},
		"clash":    {service("clash"), onPort(0), onPort(taken), "already allocated"},
		"invalid": {
			ref{"scheduling.k8s.io/v1", "PriorityClass", "", e.ns + "-invalid"}, obj{"value": 1}, obj{"value": 2_000_000_001}, "maximum allowed value",
		},
	} {
		parent := e.scripted(name, script{"make": {applyWith(obj{"recreate": true}, c.child.with(c.first))}})
		e.settles(parent, ready, "True")
		first := e.get(c.child).Get(uid).Str
		e.rescript(parent, script{"make": {applyWith(obj{"recreate": true}, c.child.with(c.then))}})
		if c.refusal != "" {
			e.settles(parent, ready, "False", message, "~"+c.refusal)
			e.has(c.child, uid, first)
			continue
		}
		e.settles(parent, ready, "True")
		if e.get(c.child).Get(uid).Str == first {
			t.Errorf("%s was not made again", c.child)
		}
	}
}

func TestACreateOnlyChildThatIsOnlyReadIsKept(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	password, plain := e.secret("password"), e.configMap("plain")
	a := e.scripted("a", script{"make": {generated(password), apply(plain.with(nil))}})
	e.settles(a, ready, "True")
	first := e.get(password).Raw
	e.rescript(a, script{"make": {read(password), saving("plain", "error.reason", read(plain))}})
	e.goes(plain)
	e.poke(a)
	e.has(password, "@this", first)
	e.rescript(a, script{"make": {}})
	e.goes(password)
}

func TestAChildThatAnotherControllerTakesConflictsAlone(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	taken, last, other, rival := e.configMap("taken"), e.configMap("last"), e.configMap("other"), e.create(e.secret("rival"), nil)
	trying := func(r ref) steps { return steps{saving(r.name, "error.message", apply(r.with(nil)))} }
	a := e.scripted("a", script{"make": append(trying(taken), trying(last)...), "more": {apply(data(other, "1"))}})
	e.settles(a, ready, "True")
	for _, r := range []ref{taken, last} {
		e.patch(r, ownedBy(e.ownerReference(rival, true)))
	}
	e.rescript(a, script{"more": {apply(data(other, "2"))}})
	e.gets(other, "data.k", "2")
	e.settles(a, ready, "True", "status.saved.taken", "~controlled by Secret rival")

	// It is the other's, whether the spec drops it or the parent goes.
	e.rescript(a, script{"make": {}, "more": {apply(data(other, "3")), trying(last)[0]}})
	e.gets(taken, parentMark, "", "metadata.ownerReferences.#.name", `["rival"]`)
	e.getsEvent(a, "ChildrenReleased", "ConfigMap "+e.ns+"/taken")
	e.delete(a)
	e.goes(a, other)
	e.has(last, parentMark, "")
}

func TestAChildWithItsLabelsWipedIsStillAChild(t *testing.T) {
	e := newEnv(t)
	far := e.namespace(e.ns + "-far")
	repaired, unrepaired := e.configMap("repaired").in(far), e.secret("unrepaired").in(far)
	a := e.proven(e.tagged("v1", apply(data(repaired, "1"), unrepaired.with(nil))), 1, nil)[0]
	for _, field := range []string{"labels", "annotations"} {
		e.patch(repaired, obj{"metadata": obj{field: nil}})
		e.gets(repaired, `metadata.labels.stagehost\.dev/plugin`, "things", `metadata.annotations.stagehost\.dev/lifecycle`, "tracked")
	}
	e.stop()
	e.patch(unrepaired, obj{"metadata": obj{"labels": nil}})
	e.delete(a)
	e.start()
	e.goes(a, repaired, unrepaired)
}

func TestAKindThatCannotBeListedIsRefusedAsAChild(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	review := ref{"authorization.k8s.io/v1", "SubjectAccessReview", "", "a"}
	e.settles(e.scripted("a", script{"make": {apply(review.with(nil))}}), reason, "BadRequest", message, "~use kube_create")
	e.has(e.things(), "status.childKinds", "")

	// An earlier host has put it on record.
	e.patchStatus(e.things(), obj{"childKinds": []obj{{"apiVersion": review.apiVersion, "kind": review.kind}}})
	b := e.scripted("b", script{"make": {apply(e.configMap("b").with(nil))}})
	e.settles(b, ready, "True")
	e.delete(b)
	e.goes(b)
}

// aggregate serves kind Gadget through an APIService. It keeps the last object that was applied.
func (e *env) aggregate(group string) (apiService ref, down *atomic.Bool) {
	e.Helper()
	var stored atomic.Pointer[string]
	down = &atomic.Bool{}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch object := stored.Load(); {
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/apis/"+group+"/v1":
			_, _ = w.Write(encode(obj{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group + "/v1", "resources": []obj{
				{"name": "gadgets", "kind": "Gadget", "namespaced": true, "verbs": []string{"get", "list", "watch", "patch", "delete"}},
			}}))
		case r.Method == http.MethodPatch:
			body, _ := io.ReadAll(r.Body)
			answer := gjson.ParseBytes(body).Value().(obj)
			answer["metadata"].(obj)["uid"], answer["metadata"].(obj)["resourceVersion"] = "gadget", "2"
			stored.Store(new(string(encode(answer))))
			_, _ = io.WriteString(w, *stored.Load())
		case r.URL.Query().Has("watch"):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case strings.HasSuffix(r.URL.Path, "/gadgets") && object != nil && strings.Contains(*object, strings.TrimPrefix(r.URL.Query().Get("labelSelector"), "stagehost.dev/parent=")):
			_, _ = fmt.Fprintf(w, `{"metadata":{"resourceVersion":"2"},"items":[%s]}`, *object)
		case strings.HasSuffix(r.URL.Path, "/gadgets"):
			_, _ = io.WriteString(w, `{"metadata":{"resourceVersion":"1"},"items":[]}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	e.Cleanup(func() {
		server.CloseClientConnections()
		_ = server.Config.Close()
	})
	e.create(ref{"v1", "Service", e.ns, "gadgets"}, obj{"spec": obj{"type": "ExternalName", "externalName": "localhost"}})
	apiService = e.create(ref{"apiregistration.k8s.io/v1", "APIService", "", "v1." + group}, obj{"spec": obj{
		"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1, "insecureSkipTLSVerify": true,
		"service": obj{"namespace": e.ns, "name": "gadgets", "port": server.Listener.Addr().(*net.TCPAddr).Port},
	}})
	e.gets(apiService, `status.conditions.#(type=="Available").status`, "True")
	return apiService, down
}

func TestAnAggregatedAPIThatGoesHoldsUpNoDeletion(t *testing.T) {
	e := newEnv(t)
	e.spent = true
	group := "aggregated." + e.group
	apiService, down := e.aggregate(group)
	others := e.proven(e.provider().version("v1", nil), 2, nil)
	user := e.scripted("user", script{"make": {applyWith(obj{"ownerReference": false}, ref{group + "/v1", "Gadget", e.ns, "g"}.with(nil))}})
	e.settles(user, ready, "True")

	// While it is only down, the one parent that has a child there waits.
	down.Store(true)
	e.delete(others[0])
	e.delete(user)
	e.goes(others[0])
	e.gets(user, reason, "DeleteFailed")

	e.delete(apiService)
	e.delete(others[1])
	e.goes(others[1], user)
}

func TestAnApplyOfStringDataIsRepaired(t *testing.T) {
	e := newEnv(t)
	secret := e.secret("s")
	a := e.proven(e.tagged("v1", apply(secret.with(obj{"stringData": obj{"k": "1"}}))), 1, nil)[0]
	edit := &unstructured.Unstructured{Object: secret.with(obj{"stringData": obj{"k": "changed"}})}
	e.must(e.cluster.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(edit), client.FieldOwner("kubectl")))
	e.gets(secret, "data.k", "MQ==")

	e.stop()
	requests := e.audit()
	e.start()
	e.poke(a)
	if writes := objectWrites(requests()); len(writes) > 0 {
		t.Errorf("a restart wrote %v", writes)
	}
}

func TestOwnerReferencesThatAPluginWritesAreKept(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider().withoutDelete())
	a, keeper := e.scripted("a", nil), e.create(e.secret("keeper"), nil)
	tracked, owned, others, retained := e.configMap("tracked"), e.configMap("owned"), e.configMap("others"), e.configMap("retained")
	far, toParent := e.configMap("far").in(e.namespace(e.ns+"-far")), ownedBy(e.ownerReference(a, false))
	e.rescript(a, script{"make": {
		applyWith(obj{"ownerReference": false}, tracked.with(toParent)), applyWith(obj{"retain": true}, retained.with(toParent)),
		apply(owned.with(toParent), others.with(ownedBy(e.ownerReference(keeper, true))), far.with(toParent)),
	}})
	e.settles(a, ready, "True")
	requests := e.audit()
	e.poke(a)
	const owners = "metadata.ownerReferences.#.[name,controller]"
	e.has(tracked, owners, `[["a",false]]`)
	e.has(owned, owners, `[["a",false]]`)
	e.has(others, owners, `[["keeper",true]]`)
	if writes := objectWrites(requests()); len(writes) > 0 {
		t.Errorf("a pass that changes nothing wrote %v", writes)
	}
	// The garbage collector would take these two when it must not.
	e.has(retained, "metadata.ownerReferences", "")
	e.has(far, "metadata.ownerReferences", "")
	e.getsEvent(a, "Warning OwnerReferenceDropped", e.ns+"/retained", far.namespace+"/far")

	e.rescript(a, script{"make": {applyWith(obj{"ownerReference": false}, tracked.with(nil))}})
	e.gets(tracked, "metadata.ownerReferences", "")
	e.goes(others)
}

func TestAServersDefaultGivesWayToANewValue(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	app, theirs, set := e.deployment("app"), e.deployment("theirs"), ref{"apps/v1", "StatefulSet", e.ns, "db"}
	withField := func(r ref, field, value string) obj {
		object := deployment(r, 1, "image")
		if value != "" {
			object["spec"].(obj)[field] = obj{"type": value}
		}
		return object
	}
	all := func(strategy, updateStrategy string) script {
		return script{"make": {
			applyWith(obj{"checkFirst": true}, withField(app, "strategy", strategy), withField(set, "updateStrategy", updateStrategy)),
			saving("theirs", "error.message", apply(withField(theirs, "strategy", strategy))),
		}}
	}
	a := e.scripted("a", all("", ""))
	e.settles(a, ready, "True")
	first := e.get(app).Get(uid).Str
	e.patch(theirs, obj{"spec": obj{"strategy": obj{"rollingUpdate": obj{"maxSurge": 3}}}})
	e.rescript(a, all("Recreate", "OnDelete"))
	e.settles(a, ready, "True", "status.saved.theirs", "~spec.strategy.rollingUpdate")
	e.has(app, "spec.strategy", `{"type":"Recreate"}`, uid, first)
	e.has(set, "spec.updateStrategy", `{"type":"OnDelete"}`)
	e.has(theirs, "spec.strategy.rollingUpdate.maxSurge", "3")
	e.rescript(a, all("", ""))
	e.gets(app, "spec.strategy.type", "RollingUpdate")
}

func TestRepairsAgainstARivalAreSlowed(t *testing.T) {
	e := newEnv(t)
	role := ref{"rbac.authorization.k8s.io/v1", "Role", e.ns, "contested"}
	rules := func(resource string) obj {
		return obj{"rules": []obj{{"apiGroups": []string{""}, "resources": []string{resource}, "verbs": []string{"get"}}}}
	}
	a := e.proven(e.tagged("v1", apply(role.with(rules("pods")))), 1, nil)[0]
	rival := client.WithFieldOwner(e.cluster.Client, "rival")
	requests, edits := e.audit(), 0
	e.until(func() error {
		for range 20 {
			edits++
			e.must(rival.Patch(t.Context(), role.empty(), client.RawPatch("application/merge-patch+json", encode(rules(fmt.Sprint("kind", edits))))))
		}
		events := strings.Join(e.events(a), "\n")
		return unless(strings.Contains(events, "ChildContested") && edits >= 400, "after %d edits the Events are: %s", edits, events)
	})
	e.getsEvent(a, "Warning ChildContested", "rules, which rival changes, in Role "+e.ns+"/contested")
	e.gets(role, "rules.0.resources.0", "pods")
	if repairs := only(requests(), func(r testenv.Request) bool { return r.IsWrite() && r.ObjectRef.Resource == "roles" }); len(repairs) > edits/4 {
		t.Errorf("%d edits had %d repairs", edits, len(repairs))
	}
}

func TestDeleteTakesAPropagation(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	deleting := func(propagation string) (parent, owner, dependent ref) {
		owner = e.create(e.configMap("owner-"+propagation), nil)
		reference := e.ownerReference(owner, true)
		reference["blockOwnerDeletion"] = true
		dependent = e.create(e.configMap("dependent-"+propagation), obj{"metadata": obj{"ownerReferences": []obj{reference}, "finalizers": []string{"example.com/hold"}}})
		e.untilCollectorKnows(e.create(e.configMap("marker-"+propagation), nil))
		request := owner.request()
		request["propagation"] = propagation
		return e.scripted(propagation, script{"make": {call(abi.ImportKubeDelete, request)}}), owner, dependent
	}
	const deleted = "metadata.deletionTimestamp"

	_, owner, dependent := deleting("orphan")
	e.goes(owner)
	e.has(dependent, "metadata.ownerReferences", "", deleted, "")

	_, owner, dependent = deleting("foreground")
	e.gets(dependent, deleted, "~T")
	e.has(owner, finalizers, `["foregroundDeletion"]`)

	parent, owner, _ := deleting("sideways")
	e.settles(parent, reason, "BadRequest", message, "~is not background, foreground or orphan")
	e.has(owner)
}

func TestAnApplyWithAMisspeltListIsRefusedAndPrunesNothing(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	child := e.configMap("child")
	a := e.scripted("a", script{"make": {apply(child.with(nil))}})
	e.settles(a, ready, "True")
	e.rescript(a, script{"make": {
		saving("one", "error.reason", call(abi.ImportKubeApply, obj{"object": child.with(nil)})),
		saving("items", "error.reason", call(abi.ImportKubeApply, obj{"items": []obj{child.with(nil)}})),
		saving("none", "result", call(abi.ImportKubeApply, obj{"adopt": true})),
	}})
	e.settles(a, "status.saved", `{"items":"Invalid","none":{"objects":[]},"one":"Invalid"}`)
	e.has(child)

	// The SDKs send this for objects that they cannot encode.
	e.rescript(a, script{"make": {saving("text", "error.reason", call(abi.ImportKubeApply, obj{"objects": "unencodable"}))}})
	e.settles(a, "status.saved.text", "BadRequest")
	e.poke(a)
	e.has(child)
}
