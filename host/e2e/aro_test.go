package e2e

import (
	"archive/zip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/opencontainers/go-digest"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/plugins/aro/fakearm"
)

type fault = fakearm.Fault

func TestAROTakesAClusterThroughItsLife(t *testing.T) {
	e := newEnv(t)
	w := e.workload("demo")
	a := e.serveARO("v1beta2", fakearm.Options{
		Kubeconfig: func() ([]byte, error) { return w.cluster.KubeconfigOf(w.Context(), e.ns) },
		Scale:      fakearm.NodesIn(w.Context(), w.cluster.Clientset.CoreV1().Nodes()),
	}, time.Second, "--fleet", "cluster-api")
	stranger := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another host got %s", r.URL) }))
	defer stranger.Close()
	// The host would let the plugin reach it.
	settings := string(encode(e.get(plugin("aro")).Get("spec").Value()))
	e.write("aro.yaml", fmt.Appendf(nil, `{"apiVersion": "stagehost.dev/v1alpha1", "kind": "Plugin", "spec": %s}`,
		strings.Replace(settings, `"http":[`, `"http":[{"origin":"`+stranger.URL+`"},`, 1)))
	e.gets(plugin("aro"), "spec.grants.http.#", "2")

	mistaken, err := jsonpatch.MergePatch(a.samples["AROControlPlane"], encode(obj{"spec": obj{"network": obj{"podCIDR": "10.0.0.0/8"}}, "metadata": nil}))
	e.must(err)
	windows := ref{"controlplane.cluster.x-k8s.io/v1beta2", "AROControlPlane", e.ns, "windows"}
	e.getsRefused(windows, gjson.ParseBytes(mistaken).Value().(obj), "spec.network.podCIDR 10.0.0.0/8 overlaps", "metadata.name: Azure reserves")

	statuses := e.history(ref{"controlplane.cluster.x-k8s.io/v1beta2", "AROControlPlane", e.ns, ""}, ref{aroInfrastructure, "AROMachinePool", e.ns, ""})

	// Create.
	a.azure.Inject(
		fault{Suffix: "/token", Status: 503}, fault{Method: "GET", Suffix: "/demo", Status: 500}, fault{Method: "PUT", Suffix: "/demo", Status: 429, RetryAfter: 3},
		fault{Method: "PUT", Suffix: "/demo"}, fault{Suffix: "/requestAdminCredential", Status: 409, RetryAfter: 1}, fault{Suffix: "/requestAdminCredential"},
		fault{Method: "PUT", Suffix: "/blue", Status: 504, TakesEffect: true}, fault{Method: "PUT", Suffix: "/green", PollAt: stranger.URL},
	)
	cluster, cp := a.newCluster("demo", obj{"additionalTags": obj{"team": "a", "old": "x"}})
	e.annotate(cp, "stagehost.dev/record", "true")
	infrastructure := a.fromSample(ref{aroInfrastructure, "AROCluster", e.ns, "demo"}, a.ownedBy(cluster))
	bluePool, blue := a.newPool(cluster, "blue", obj{"labels": obj{"tier": "web"}})
	greenPool, green := a.newPool(cluster, "green", obj{"autoscaling": obj{"minReplicas": 3, "maxReplicas": 5}})
	e.untilLogged("reason=Throttled")
	e.poke(cp) // which must not ask early
	e.gets(cp, reason, "CreateFailed", message, "~az resource delete --ids /subscriptions/")
	e.poke(cp)
	e.has(cp, reason, "CreateFailed", "status.failure.message", "~QuotaExceeded")
	a.azure.Edit("demo", "", nil)
	e.getsEvent(cp, "CreateFailed x1: QuotaExceeded", "CredentialFailed")
	e.gets(cp, ready, "True", "status.ready", "true", "status.initialized", "true", "status.initialization.controlPlaneInitialized", "true",
		"status.externalManagedControlPlane", "true", `status.conditions.#(type=="Available").status`, "True", "status.version", "4.20",
		"status.availableUpgrades", `["4.21","4.22"]`, "status.operation", "", "status.failure", "", "spec.controlPlaneEndpoint.port", "443", finalizers, `["arocontrolplanes/finalizer"]`)
	host := e.get(cp).Get("spec.controlPlaneEndpoint.host").Str
	e.gets(infrastructure, "status.ready", "true", "status.initialization.provisioned", "true", "spec.controlPlaneEndpoint.host", host, finalizers, "")
	kubeconfig := e.secret("demo-kubeconfig")
	e.has(kubeconfig, "type", "cluster.x-k8s.io/secret", `metadata.labels.cluster\.x-k8s\.io/cluster-name`, "demo")

	e.gets(blue, "status.ready", "true", "status.initialization.provisioned", "true", reason, "WaitingForNodes")
	e.patchStatus(cluster, obj{"initialization": obj{"controlPlaneInitialized": true}})
	e.gets(blue, ready, "True", "status.replicas", "2", "spec.providerIDList.1", "~-blue-1", "status.availableUpgrades", `["4.20.12"]`)
	e.gets(green, ready, "True", "status.replicas", "3")
	e.has(greenPool, "spec.replicas", "3", `metadata.annotations.cluster\.x-k8s\.io/replicas-managed-by`, "aro-hcp")

	// Scale, and change what can change.
	a.azure.ExpireTokens()
	a.azure.Inject(fault{Method: "PATCH", Suffix: "/blue", Status: 409})
	e.patch(bluePool, obj{"spec": obj{"replicas": 4}})
	e.gets(blue, ready, "True", "status.replicas", "4", "spec.providerIDList.#", "4")
	e.patch(blue, obj{"spec": obj{"labels": nil, "taints": []obj{{"key": "k", "effect": "NoSchedule"}}}})
	a.inAzure("blue", "properties.labels.#", "0", "properties.taints.0.key", "k")
	e.patch(green, obj{"spec": obj{"autoscaling": nil}})
	a.inAzure("green", "properties.autoScaling", "", "properties.replicas", "3")
	e.gets(greenPool, "metadata.annotations", "")
	a.azure.Edit("demo", "tags.policy", "kept")
	e.patch(cp, obj{"spec": obj{"additionalTags": obj{"old": nil}}})
	a.inAzure("demo", "tags.old", "", "tags.team", "a", "tags.policy", "kept")
	e.settles(cp, ready, "True")

	// Upgrade. The pool waits its turn.
	e.patch(blue, obj{"spec": obj{"version": "4.21.2"}})
	e.gets(blue, reason, "WaitingForControlPlane", "status.ready", "true")
	e.patch(bluePool, obj{"spec": obj{"replicas": 3}})
	e.gets(blue, "status.replicas", "3", reason, "WaitingForControlPlane")
	a.azure.Inject(fault{Method: "PATCH", Suffix: "/demo"})
	e.patch(cp, obj{"spec": obj{"version": "4.21.0"}})
	e.getsEvent(cp, "UpdateFailed")
	e.has(cp, "status.ready", "true", "status.failureMessage", "")
	e.gets(blue, ready, "True", "status.version", "4.21.2")
	e.has(cp, "status.version", "4.21")

	// A pool may go back, and another channel has its own names for versions.
	e.patch(blue, obj{"spec": obj{"version": "4.20.12"}})
	e.gets(blue, ready, "True", "status.version", "4.20.12")
	e.patch(cp, obj{"spec": obj{"channelGroup": "fast"}})
	e.settles(cp, ready, "True", "status.channelGroup", "fast", "status.availableUpgrades", `["4.22"]`)
	a.inAzure("green", "properties.version.channelGroup", "fast", "properties.provisioningState", "Succeeded")
	a.inAzure("blue", "properties.version.channelGroup", "fast", "properties.provisioningState", "Succeeded")

	// Delete.
	a.azure.Inject(fault{Method: "DELETE", Suffix: "/green", Status: 503, RetryAfter: 1}, fault{Method: "DELETE", Suffix: "/demo"})
	e.delete(green)
	e.goes(green)
	e.delete(blue)
	e.gets(blue, reason, "LastPool")
	e.delete(cp)
	e.goes(blue, cp, kubeconfig)
	if left := a.azure.Resources(); len(left) > 0 || a.azure.Counts().SignIns > 2+2*4 { // twice, by four workers of two kinds at once
		t.Errorf("%d sign-ins, and left in Azure: %v", a.azure.Counts().SignIns, left)
	}
	a.didOnly(`{"create demo": 2, "update demo": 4, "credential demo": 2, "delete demo": 2,
		"create blue": 1, "update blue": 6, "create green": 1, "update green": 2, "delete green": 1}`)

	events := fmt.Sprint(e.list(ref{"v1", "Event", e.ns, ""}))
	for where, text := range map[string]string{"status": statuses(), "Events": events, "log": e.log(), "recordings": e.recordedText()} {
		for _, secret := range []string{fakearm.TokenPrefix, fakearm.ClientSecret} {
			for shift := range 3 { // wherever in a text base64 finds it
				encoded := base64.StdEncoding.EncodeToString([]byte(secret[shift:]))
				if text == "" || strings.Contains(text, secret) || strings.Contains(text, encoded[:len(encoded)-4]) {
					t.Errorf("the %s are empty, or hold %s", where, secret)
				}
			}
		}
	}
}

// history gives every state that the objects of some kinds have been in.
func (e *env) history(kinds ...ref) func() string {
	var mu sync.Mutex
	var text strings.Builder
	for _, kind := range kinds {
		watch, err := e.cluster.Client.Watch(e.Context(), &unstructured.UnstructuredList{Object: obj{"apiVersion": kind.apiVersion, "kind": kind.kind + "List"}})
		e.must(err)
		go func() {
			for event := range watch.ResultChan() {
				mu.Lock()
				text.Write(encode(event.Object))
				mu.Unlock()
			}
		}()
	}
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return text.String()
	}
}

func (e *env) recordedText() string {
	var text strings.Builder
	e.must(filepath.WalkDir(e.recordDir, func(path string, _ fs.DirEntry, _ error) error {
		if archive, err := zip.OpenReader(path); err == nil { // the host may be replacing it
			file, err := archive.Open("pass.json")
			e.must(err)
			_, err = io.Copy(&text, file)
			e.must(err)
			return archive.Close()
		}
		return nil
	}))
	return text.String()
}

func TestAROSurvivesInterruptionsAndMistakes(t *testing.T) {
	e := newEnv(t)
	a := e.serveARO("v1beta1", fakearm.Options{CredentialLife: 6 * time.Second}, time.Second, "--webhook-bind-address=0") // so that mistakes are stored
	reloads := 0
	interrupt := func(r ref, action string) {
		t.Helper()
		e.gets(r, "status.operation.action", action)
		e.kill()
		if reloads++; reloads%2 == 1 { // as if the host had died before it stored the operation
			e.patchStatus(r, obj{"operation": nil, "id": nil})
		}
		e.start()
		// A custom section makes another module.
		next := slices.Concat(guest(t, testenv.Guest{Package: "plugins/aro"}), []byte{0, 2, 1, byte('a' + reloads%2)})
		e.write("aro.wasm", next)
		e.gets(plugin("aro"), ready, "True", "status.serving.digest", digest.FromBytes(next).String())
		e.poke(r)
		a.azure.Pause(false)
	}

	a.azure.Pause(true)
	cluster, cp := a.newCluster("one", nil)
	interrupt(cp, "Create")
	e.gets(cp, "status.ready", "true")
	a.azure.Pause(true)
	_, pool := a.newPool(cluster, "pool", nil)
	interrupt(pool, "Create")
	e.gets(pool, "status.ready", "true", message, "~stagehost run --fleet")

	// What cannot change is refused by the API server, and a bad edit does not let the kubeconfig expire.
	for r, changes := range map[ref][]obj{
		cp:   {{"aroClusterName": "x"}, {"domainPrefix": "x"}, {"network": obj{"hostPrefix": 24}}, {"visibility": "private"}, {"platform": obj{"subnet": "x"}}, {"etcdEncryption": nil}},
		pool: {{"nodePoolName": "x"}, {"autoRepair": false}, {"platform": obj{"vmSize": "x"}}},
	} {
		for _, change := range changes {
			if err := fmt.Sprint(e.tryPatch(r, obj{"spec": change})); !strings.Contains(err, "immutable") && !strings.Contains(err, "cannot change") {
				t.Errorf("%s took %v: %s", r, change, err)
			}
		}
	}
	e.patch(cp, obj{"spec": obj{"version": "4.19"}})
	e.gets(cp, reason, "InvalidSpec", message, "~no way back from 4.20")
	kubeconfig := e.secret("one-kubeconfig")
	first := e.get(kubeconfig).Get("data.value").Str
	e.until(func() error { return unless(e.get(kubeconfig).Get("data.value").Str != first, "it is not renewed") })
	e.patch(cp, obj{"spec": obj{"version": "4.20", "channelGroup": "nightly"}})
	e.settles(cp, reason, "InvalidSpec")
	e.poke(pool)
	e.has(pool, "status.failure", "")

	// With no way to renew it, the kubeconfig runs out.
	e.patch(a.identity("azure"), obj{"spec": obj{"allowedNamespaces": nil}})
	e.gets(cp, reason, "IdentityNotAllowed", "status.ready", "false")
	e.patch(a.identity("azure"), obj{"spec": obj{"allowedNamespaces": obj{}}})
	e.gets(cp, "status.ready", "true")
	e.patch(cp, obj{"spec": obj{"version": "4.99", "channelGroup": "stable"}})
	e.gets(cp, reason, "UpdateRefused", message, "~properties.version.id")

	// Pause holds deletion too.
	_, spare := a.newPool(cluster, "spare", nil)
	e.gets(spare, "status.ready", "true")
	e.annotate(pool, "cluster.x-k8s.io/paused", "")
	e.gets(pool, paused, "True")
	e.annotate(pool, "cluster.x-k8s.io/paused", nil)
	e.gets(pool, paused, "False")
	e.patch(cluster, obj{"spec": obj{"paused": true}})
	e.gets(pool, paused, "True")
	e.gets(cp, paused, "True")
	e.delete(pool)
	e.poke(pool)
	a.inAzure("pool", "properties.provisioningState", "Succeeded")
	a.azure.Pause(true)
	e.patch(cluster, obj{"spec": obj{"paused": false}})
	interrupt(pool, "Delete")
	e.goes(pool)
	a.azure.Pause(true)
	e.delete(cp)
	interrupt(cp, "Delete")
	e.goes(cp)
	did := a.azure.Counts().Operations
	a.didOnly(fmt.Sprintf(`{"create one": 1, "credential one": %d, "delete one": 1, "create pool": 1, "delete pool": 1, "create spare": 1}`, did["credential one"]))

	// Nothing reaches Azure from an object that may not, or that has no owner, and none of them is stuck.
	elsewhere := e.namespace(e.ns+"-identities", "x", "y")
	a.fromSample(e.secret("azure").in(elsewhere))
	a.fromSample(e.secret("wrong"), obj{"stringData": obj{"clientSecret": "wrong"}})
	e.label(namespace(e.ns), "tenant", "yes")
	shared := func(name string, allowed any) obj {
		a.fromSample(a.identity(name).in(elsewhere), obj{"spec": obj{"allowedNamespaces": nil}}, obj{"spec": obj{"allowedNamespaces": allowed}})
		return obj{"identityRef": obj{"name": name, "namespace": elsewhere}}
	}
	own := func(name string, spec obj) obj {
		a.fromSample(a.identity(name), obj{"spec": spec})
		return obj{"identityRef": obj{"name": name}}
	}
	for i, c := range []struct {
		spec            obj
		reason, message string
	}{
		{shared("none", nil), "IdentityNotAllowed", "allowedNamespaces"},
		{shared("others", obj{"list": []string{"other"}, "selector": obj{"matchLabels": obj{"x": "y"}}}), "IdentityNotAllowed", "allowedNamespaces"},
		{shared("empty", obj{"list": []string{}, "selector": obj{}}), "IdentityNotAllowed", "allowedNamespaces"},
		{own("thief", obj{"clientSecret": obj{"namespace": elsewhere}}), "IdentityNotAllowed", "secretNamespaces"},
		{own("pod", obj{"type": "WorkloadIdentity"}), "InvalidIdentity", "WorkloadIdentity"},
		{own("wrong", obj{"clientSecret": obj{"name": "wrong"}}), "SignInFailed", "AADSTS7000215"},
		{obj{"identityRef": obj{"name": "missing"}}, "WaitingForIdentity", "missing"},
		{obj{"channelGroup": "nightly", "network": obj{"podCIDR": "10.0.0.0/8"}}, "InvalidSpec", "overlaps machineCIDR"},
		{obj{"platform": obj{"subnet": nil, "subnetRef": "later"}}, "WaitingForReference", "later"},
		{shared("picked", obj{"selector": obj{"matchLabels": obj{"tenant": "yes"}}}), "Reconciled", ""},
		{shared("all", obj{}), "Reconciled", ""},
	} {
		_, cp := a.newCluster(fmt.Sprint("case", i), c.spec)
		e.gets(cp, reason, c.reason, message, "~"+c.message)
		if _, exists := a.azure.Resources()[cp.name]; exists != (c.reason == "Reconciled") {
			t.Errorf("%v: it is in Azure: %v", c.spec, exists)
		}
		e.delete(cp)
		e.goes(cp)
	}
	unowned := a.fromSample(ref{cp.apiVersion, cp.kind, e.ns, "unowned"})
	e.gets(unowned, reason, "WaitingForOwner", finalizers, "")
	foreign := a.fromSample(ref{aroInfrastructure, "AROCluster", e.ns, "foreign"}, obj{"metadata": obj{"annotations": obj{"cluster.x-k8s.io/managed-by": ""}}})
	e.poke(foreign)
	e.has(foreign, "status.conditions", "")

	// Another's cluster is neither changed nor deleted, and one that vanishes is not made again.
	_, cp = a.newCluster("mine", nil)
	e.gets(cp, "status.ready", "true")
	_, rival := a.newCluster("rival", obj{"aroClusterName": "mine", "version": "4.21"})
	e.gets(rival, reason, "NotOwned")
	e.annotate(rival, "aro.stagehost.dev/id", e.get(cp).Get("status.id").Str)
	e.delete(rival)
	e.goes(rival)
	a.inAzure("mine", "properties.version.id", "4.20", "properties.provisioningState", "Succeeded")
	a.azure.Edit("mine", "", nil)
	e.gets(cp, reason, "Vanished", "status.ready", "false", "status.failureReason", "Vanished")
	e.stop()
	e.patchStatus(cp, obj{"version": nil, "id": nil, "failureReason": nil}) // as a move does
	e.start()
	e.gets(cp, "status.failureReason", "Vanished")
	for _, name := range []string{"arocontrolplanes.controlplane", "aroclusters.infrastructure", "aromachinepools.infrastructure", "azureclusteridentities.infrastructure"} {
		e.has(crd(name+".cluster.x-k8s.io"), "metadata.labels", `~"clusterctl.cluster.x-k8s.io":""`)
	}

	// Pools go with their Cluster, and what another has taken over stays.
	cluster, cp = a.newCluster("whole", nil)
	_, pool = a.newPool(cluster, "part", nil)
	e.gets(pool, "status.ready", "true")
	_, handedOver := a.newCluster("handed-over", nil)
	e.gets(handedOver, "status.ready", "true")
	e.annotate(handedOver, "cluster.x-k8s.io/managed-by", "another")
	e.delete(handedOver)
	a.azure.Pause(true)
	e.delete(cp)
	e.gets(cp, "status.operation.action", "Delete")
	e.delete(pool)
	e.goes(pool, handedOver)
	a.azure.Pause(false)
	e.goes(cp)
	if did := a.azure.Counts().Operations; did["delete part"]+did["delete handed-over"] > 0 {
		t.Errorf("Azure did %v", did)
	}
	a.azure.Edit("handed-over", "", nil)
	if left := a.azure.Resources(); len(left) > 0 {
		t.Errorf("left in Azure: %v", left)
	}
}

// No operation ends until all have begun, so two workers that waited for any would never get that far.
func TestAROProvisionsAHundredClustersOnTwoWorkers(t *testing.T) {
	e := newEnv(t)
	a := e.serveARO("v1beta2", fakearm.Options{OperationTime: 3 * time.Second}, time.Hour, "--workers", "2")
	a.azure.Pause(true)
	var all []ref
	for i := range 100 {
		_, cp := a.newCluster(fmt.Sprint("c", i), nil)
		all = append(all, cp)
	}
	for _, cp := range all {
		e.gets(cp, "status.operation.action", "Create")
	}
	a.azure.Pause(false)
	for _, cp := range all {
		e.gets(cp, ready, "True")
	}
	counts := a.azure.Counts()
	for operation, count := range counts.Operations {
		if count != 1 {
			t.Errorf("%s was done %d times", operation, count)
		}
	}
	every := func(fakearm.Exchange) bool { return true }
	before := a.requests(every)
	e.poke(all[0])
	if asked := a.requests(every) - before; counts.SignIns > 2 || asked > 0 {
		t.Errorf("%d sign-ins, and %d requests from passes with nothing to do", counts.SignIns, asked)
	}
}
