package hostcall

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/fetch"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/offline"
)

// noChildren is the inventory and the plugins of a parent that may have none.
type noChildren struct{ childset.Plugins }

func (noChildren) Entries() []childset.InventoryEntry   { return nil }
func (noChildren) Identities() map[string]kube.Identity { return nil }
func (noChildren) AddFinalizer(context.Context) error   { panic("an object was let through") }

func (noChildren) Record(_ context.Context, entries []childset.InventoryEntry) error {
	if len(entries) > 0 {
		panic("an object was let through")
	}
	return nil
}

// untouchable lets kinds be resolved. Any other use of the cluster panics.
type untouchable struct{ next http.RoundTripper }

func (u untouchable) RoundTrip(request *http.Request) (*http.Response, error) {
	path := request.URL.Path
	isDiscovery := strings.Count(strings.Replace(path, "/api/", "/apis/core/", 1), "/") <= 3
	if !isDiscovery && !strings.HasSuffix(path, "/customresourcedefinitions") && !strings.HasSuffix(path, "/apiservices") {
		panic("a request was let through: " + path)
	}
	return u.next.RoundTrip(request)
}

// No request of a plugin with no grants reaches the cluster, and each gets an answer of the ABI's form.
func FuzzRequests(f *testing.F) {
	const object = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a","labels":{"a":"b"}}}`
	for i := range Imports() {
		for _, request := range []string{
			``, `[`, `{"data":"YTogJmEgWzFdCmI6ICphCg==","objectsFrom":"k"}`, `{"key":"a/b","value":1,"ttlMillis":1,"afterMillis":-1,"url":"https://a.invalid"}`, `{"objects":[` + object + `,1],"object":` + object + `}`,
			`{"apiVersion":"v1","kind":"Secret","name":"a","type":"json","patch":[{"op":"move","from":"/a","path":"/b"}],"labelSelector":{"a":"b"}}`,
		} {
			f.Add(uint8(i), []byte(request))
		}
	}
	client, _ := fetch.New(fetch.Options{})
	plugin := &Plugin{
		Name: "p", Identity: kube.Host, Grants: grant.New("p", v1alpha1.Grants{}, nil), Cache: NewCache(1 << 10), HTTP: client,
		Limits: Limits{HostCalls: 1 << 20, Events: 1, Watches: 1, CELCost: 1 << 30, State: 1 << 30, Codec: 1 << 30, HTTPBody: 1},
	}
	config := offline.New().Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return untouchable{next} })
	objects, err := cache.New(f.Context(), config, cache.Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, which uint8, request []byte) {
		host, release := session.Open(objects, kube.Host)
		defer release()
		parent := childset.Parent{Session: host, Object: &kube.Object{}}
		parent.Object.Namespace = "home"
		pass := &Pass{Children: childset.New(parent, noChildren{}, noChildren{}), Object: parent.Object, Event: func(_, _, _ string) {}}
		answer, err := pass.Begin(plugin, abi.StageNormal, "x").Call(t.Context(), Imports()[int(which)%len(Imports())], request)
		var response abi.Response
		if err != nil || json.Unmarshal(answer, &response) != nil || (response.Error == nil) == (response.Result == nil) {
			t.Errorf("answer %s, %v", answer, err)
		}
	})
}

// A patch that is sent unexamined cannot have touched marks, owners or finalizers.
func FuzzPatch(f *testing.F) {
	for _, patch := range []string{
		`{"data":{"a":"b"},"metadata":{"labels":{"a":null}}}`, `{"metadata":null}`, `{"metadata":{"labels":null}}`, `{"metadata":{"finalizers":[]}}`,
		`[{"op":"remove","path":"/metadata/labels/stagehost.dev~1parent"}]`, `[{"op":"move","from":"/metadata/finalizers","path":"/x"}]`,
		`[{"op":"remove","path":"x/metadata/finalizers"}]`, `[{"op":"add","path":"/metadata/labels/a","value":"b"}]`,
	} {
		f.Add([]byte(patch))
	}
	stored := []byte(`{"metadata":{"labels":{"stagehost.dev/parent":"p"},"annotations":{},"finalizers":["f"],"ownerReferences":[{"uid":"u"}]}}`)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, patchType := range []abi.PatchType{abi.PatchMerge, abi.PatchJSON} {
			patch, facts, err := parsePatch(abi.PatchRequest{Type: patchType, Patch: data})
			if err != nil || facts.touchesProtected {
				continue
			}
			var before, after metav1.PartialObjectMetadata
			if patched, err := patch.ApplyTo(stored); err == nil && utiljson.Unmarshal(patched, &after) == nil && utiljson.Unmarshal(stored, &before) == nil {
				if err := vetMetadataChange(before.ObjectMeta, after.ObjectMeta, forbidden("no")); err != nil {
					t.Error(err)
				}
			}
		}
	})
}

func TestCacheStaysWithinItsBound(t *testing.T) {
	random, cache := rand.New(rand.NewPCG(1, 1)), NewCache(2000)
	for range 2000 {
		key, value := cacheKey{namespace: "ns", key: fmt.Sprint(random.IntN(30))}, json.RawMessage(strings.Repeat("1", 1+random.IntN(500)))
		if cache.set(key, value, 0); cache.bytes > cache.maxBytes || string(cache.get(key)) != string(value) {
			t.Fatalf("%d bytes held, and %s reads as %s", cache.bytes, value, cache.get(key))
		}
	}
}

func (noChildren) IsUnproven() bool { return false }
