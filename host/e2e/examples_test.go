package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

const examples = "examples.stagehost.dev/v1"

func (e *env) example(name string) {
	e.Helper()
	e.write(name+".wasm", guest(e.T, testenv.Guest{Package: "examples/" + name}))
	if e.host == nil {
		e.start()
	}
	e.gets(plugin(name), ready, "True")
}

func TestWebsiteAndItsExtension(t *testing.T) {
	e := newEnv(t)
	e.spent = true // other tests install the same CRD
	e.example("website")
	e.sample("website")
	site, service := ref{examples, "Website", e.ns, "hello"}, ref{"v1", "Service", e.ns, "hello"}
	e.settles(site, ready, "True", "status.readyReplicas", "2", "status.url", "http://hello."+e.ns+".svc")
	e.has(e.configMap("hello"), `data.index\.html`, "~Hello")
	e.delete(service)
	e.gets(service)
	e.isRefused(e.tryCreate(ref{examples, "Website", e.ns, "www.example"}, obj{"spec": obj{"html": "x"}}), "metadata.name", "cannot name a Service")

	e.example("website-tls")
	e.sample("website-tls")
	shop, ingress := ref{examples, "Website", e.ns, "shop"}, ref{"networking.k8s.io/v1", "Ingress", e.ns, "shop"}
	e.settles(shop, ready, "True", "status.url", "https://shop.example.com")
	e.settings("website-tls", obj{"config": obj{"clusterIssuer": "own-ca"}})
	e.gets(ingress, `metadata.annotations.cert-manager\.io/cluster-issuer`, "own-ca")

	e.example("website-policy")
	foreign := obj{"spec": obj{"html": "x", "image": "other.example/nginx"}}
	e.getsRefused(ref{examples, "Website", e.ns, "foreign"}, foreign, "is not from registry.example.com")
	e.patch(shop, obj{"spec": obj{"image": "httpd"}, "metadata": obj{"labels": obj{"examples.stagehost.dev/protected": "true"}}})
	e.has(shop, "spec.image", "registry.example.com/httpd", "spec.html", "~<")
	e.isRefused(e.cluster.Client.Delete(e.Context(), shop.empty()), "shop is protected")
	e.label(shop, "examples.stagehost.dev/protected", nil)

	e.delete(site)
	e.delete(shop)
	e.goes(site, shop)
	for _, child := range []ref{service, ingress, e.deployment("hello"), e.configMap("hello")} {
		e.isAbsent(child)
	}
	e.untilLogged("reason=Draining")
}

func TestSecretSync(t *testing.T) {
	e := newEnv(t)
	e.example("secret-sync")
	e.sample("secret-sync")
	const optIn = "examples.stagehost.dev/secrets-from"
	sync, source := ref{examples, "SecretSync", e.ns, "registry-login"}, e.secret("registry-login")
	inA, inB := source.in(e.ns+"-a"), source.in(e.namespace(e.ns+"-b"))
	e.settles(sync, ready, "True", "status.namespaces", `["`+inA.namespace+`"]`)
	e.isAbsent(inB)

	e.label(namespace(inB.namespace), optIn, e.ns)
	e.patch(source, obj{"data": obj{"password": "Mg=="}})
	e.gets(inA, "data.password", "Mg==")
	e.gets(inB, "data.password", "Mg==")
	e.label(namespace(inA.namespace), optIn, nil)
	e.goes(inA)

	e.delete(source)
	e.gets(sync, reason, "SecretMissing")
	e.has(inB)
	e.delete(sync)
	e.goes(sync)
	e.isAbsent(inB)
}

func TestBarePDK(t *testing.T) {
	e := newEnv(t)
	e.example("bare-pdk")
	e.sample("bare-pdk")
	greeting := ref{examples, "Greeting", e.ns, "world"}
	e.settles(greeting, ready, "True", "status.text", "Hello, world")
	e.has(e.configMap("world"), "data.greeting", "Hello, world")
	e.patch(greeting, obj{"spec": obj{"name": ""}})
	e.settles(greeting, reason, "NobodyToGreet")
}

// The SDK gains an import here as a later one would, for this build only.
func TestAPluginLoadsOnAHostThatLacksOnlyImportsThatItDoesNotUse(t *testing.T) {
	e, _ := newEnvOfFirstRelease(t)
	newerSDK := map[string]string{"sdk/later_wasip1.go": `package sdk

var laterImport = hostImport{"later", importLater}

//go:wasmimport extism:host/user later
func importLater(uint64) uint64

func (k Kube) Later() error { return invoke(k.host, laterImport, nil, nil) }`}
	e.write("secret-sync.wasm", guest(t, testenv.Guest{Package: "examples/secret-sync", Files: newerSDK}))
	e.start()
	e.sample("secret-sync")
	e.settles(ref{examples, "SecretSync", e.ns, "registry-login"}, ready, "True")

	uses := []string{"func main() {}", "func main() {}\n\nfunc init() { if len(sdk.Object{}) > 0 { _ = sdk.Kube{}.Later() } }"}
	e.write("secret-sync.wasm", guest(t, testenv.Guest{Package: "examples/secret-sync", Files: newerSDK, Edits: uses}))
	e.gets(plugin("secret-sync"), reason, "RolledBack", message, "~it imports later")
}

func TestAPluginLinksOnlyTheImportsThatItUses(t *testing.T) {
	t.Parallel()
	wasm := guest(t, testenv.Guest{Package: "examples/website"})
	const module = "extism:host/user"
	linked := slices.DeleteFunc(hostcall.Imports(), func(name string) bool {
		return !bytes.Contains(wasm, fmt.Appendf(nil, "%s%c%s", module, len(name), name))
	})
	if want := []string{"kube_apply", "kube_children", "kube_get", "kube_patch", "requeue", "state_get", "state_set"}; !slices.Equal(linked, want) {
		t.Errorf("it links %q, want %q", linked, want)
	}
}
