package e2e

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/plugins/aro/fakearm"
)

const (
	aroInfrastructure = "infrastructure.cluster.x-k8s.io/v1beta2"
	paused            = `status.conditions.#(type=="Paused").status`
)

// aroEnv has the plugin and a fake Azure. The test plays the part of Cluster API's own controllers.
type aroEnv struct {
	*env
	azure *fakearm.Server
	// capi is the apiVersion of Cluster API's kinds.
	capi    string
	samples map[string][]byte // by kind

	mu        sync.Mutex
	exchanges []fakearm.Exchange
}

// serveARO uses up the cluster, since another test's host would take up its objects.
func (e *env) serveARO(capiVersion string, options fakearm.Options, retry time.Duration, flags ...string) *aroEnv {
	e.Helper()
	e.slow = true
	a := &aroEnv{env: e, capi: "cluster.x-k8s.io/" + capiVersion, samples: map[string][]byte{}}
	options.Observe = func(exchange fakearm.Exchange) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.exchanges = append(a.exchanges, exchange)
	}
	a.azure, e.spent = fakearm.New(options), true
	server := httptest.NewTLSServer(a.azure)
	e.Cleanup(func() {
		server.Close()
		checkAgainstSpec(e.T, a.exchanges)
	})

	text, err := os.ReadFile(filepath.Join(testenv.Root(), "plugins", "aro", "sample.yaml"))
	e.must(err)
	documents, err := source.Documents(text)
	e.must(err)
	for _, document := range documents {
		a.samples[gjson.GetBytes(document, "kind").Str] = []byte(strings.ReplaceAll(string(document), `"default"`, `"`+e.ns+`"`))
	}
	e.installClusterCRD(capiVersion)
	e.create(crd("machinepools.cluster.x-k8s.io"), obj{"spec": obj{
		"group": "cluster.x-k8s.io", "scope": "Namespaced", "names": obj{"kind": "MachinePool", "plural": "machinepools"}, "versions": []obj{crdVersion(capiVersion, true, openSchema)},
	}})
	e.write("aro.yaml", encode(fakearm.Settings(server, max(options.OperationTime, 100*time.Millisecond), retry)))
	e.write("aro.wasm", guest(e.T, testenv.Guest{Package: "plugins/aro"}))
	e.start(flags...)
	e.gets(plugin("aro"), ready, "True")
	a.fromSample(e.secret("azure"), nil)
	a.fromSample(a.identity("azure"), nil)
	return a
}

func (a *aroEnv) identity(name string) ref {
	return ref{"infrastructure.cluster.x-k8s.io/v1beta1", "AzureClusterIdentity", a.ns, name}
}

func (a *aroEnv) capiRef(kind, name string) ref { return ref{a.capi, kind, a.ns, name} }

// fromSample creates the sample's object of a kind, with changes as merge patches.
func (a *aroEnv) fromSample(r ref, changes ...obj) ref {
	a.Helper()
	data := a.samples[r.kind]
	for _, change := range append(changes, nil) {
		var err error
		data, err = jsonpatch.MergePatch(data, encode(r.with(change)))
		a.must(err)
	}
	a.createJSON(data)
	return r
}

func (a *aroEnv) ownedBy(owner ref) obj {
	return obj{"metadata": obj{"ownerReferences": []obj{{"apiVersion": owner.apiVersion, "kind": owner.kind, "name": owner.name, "uid": a.get(owner).Get(uid).Str, "controller": true}}}}
}

// newCluster creates a Cluster and its control plane, which go by the same name in Azure too.
func (a *aroEnv) newCluster(name string, spec obj) (cluster, controlPlane ref) {
	a.Helper()
	cluster = a.fromSample(a.capiRef("Cluster", name), obj{"spec": obj{"controlPlaneRef": obj{"name": name}}})
	controlPlane = ref{"controlplane.cluster.x-k8s.io/v1beta2", "AROControlPlane", a.ns, name}
	return cluster, a.fromSample(controlPlane, a.ownedBy(cluster), obj{"spec": obj{"aroClusterName": name}}, obj{"spec": orEmpty(spec)})
}

func (a *aroEnv) newPool(cluster ref, name string, spec obj) (machinePool, pool ref) {
	a.Helper()
	machinePool = a.fromSample(a.capiRef("MachinePool", name), obj{"spec": obj{"clusterName": cluster.name}})
	return machinePool, a.fromSample(ref{aroInfrastructure, "AROMachinePool", a.ns, name}, a.ownedBy(machinePool), obj{"spec": obj{"nodePoolName": name}}, obj{"spec": orEmpty(spec)})
}

// inAzure waits until a resource has pairs of a path and its value.
func (a *aroEnv) inAzure(name string, pairs ...string) {
	a.Helper()
	a.until(func() error {
		resource := a.azure.Resources()[name]
		for i := 0; i < len(pairs); i += 2 {
			if err := unless(resource.Get(pairs[i]).String() == pairs[i+1], "%s of %s is not %s: %s", pairs[i], name, pairs[i+1], resource); err != nil {
				return err
			}
		}
		return nil
	})
}

// didOnly checks all the operations that Azure has begun, as JSON.
func (a *aroEnv) didOnly(want string) {
	a.Helper()
	counts := a.azure.Counts()
	if got := encode(counts.Operations); !jsonpatch.Equal(got, json.RawMessage(want)) || counts.Faults+counts.Early > 0 {
		a.Errorf("Azure did %s, want %s; %d faults never struck, and %d requests came early", got, want, counts.Faults, counts.Early)
	}
}

func (a *aroEnv) requests(keep func(fakearm.Exchange) bool) (count int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, exchange := range a.exchanges {
		if keep(exchange) {
			count++
		}
	}
	return count
}

// orEmpty keeps a nil from being a merge patch's null.
func orEmpty(fields obj) obj {
	if fields == nil {
		return obj{}
	}
	return fields
}
