package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// origin is a TLS server that keeps the requests that it got.
type origin struct {
	*httptest.Server
	*http.ServeMux

	mu       sync.Mutex
	requests []visit
}

type visit struct {
	path, authorization string
	at                  time.Time
}

func (e *env) origin() *origin {
	o := &origin{ServeMux: http.NewServeMux()}
	o.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		o.requests = append(o.requests, visit{r.URL.Path, r.Header.Get("Authorization"), time.Now()})
		o.mu.Unlock()
		o.ServeHTTP(w, r)
	}))
	e.Cleanup(o.Close)
	return o
}

func (o *origin) host() string { return strings.TrimPrefix(o.URL, "https://") }

// visits returns the requests whose path has a part.
func (o *origin) visits(part string) []visit {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.requests), func(v visit) bool { return !strings.Contains(v.path, part) })
}

// file serves a text to anyone, or with a token only to its bearer.
func (o *origin) file(path, token, text string) {
	o.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		if token != "" && r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, text)
	})
}

// serveCAPIFrom lets the plugin reach the servers, and takes the first for GitHub.
func (e *env) serveCAPIFrom(config obj, origins ...*origin) {
	e.Helper()
	var granted []obj
	for _, o := range origins {
		granted = append(granted, obj{"origin": o.URL})
	}
	config["githubHosts"] = []string{origins[0].host()}
	e.settings("capi-operator", obj{"config": config, "grants": obj{"kube": []any{everything}, "http": granted}, "http": obj{"caBundle": caBundle(origins[0].Server)}})
	e.serveCAPI()
}

func (e *env) credentials(name string, values obj) obj {
	e.Helper()
	e.create(e.secret(name), obj{"stringData": values})
	return obj{"name": name}
}

func TestCAPIFromGitHub(t *testing.T) {
	e := newEnv(t)
	github, assets := e.origin(), e.origin()
	core, private := newCAPI("Core", e.ns, "cluster-api"), newCAPI("Infrastructure", e.ns, "private")
	github.HandleFunc("/org/core/releases/download/{tag}/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, assets.URL+"/"+r.PathValue("tag")+"/"+r.PathValue("file"), http.StatusFound)
	})
	listing := []obj{{"tag_name": "v1.2.1"}} // its files are not uploaded yet
	for _, tag := range []string{"v1.1.0", "v2.0.0", "v1.2.0-rc.1", "v1.1.10", "v1.1.9"} {
		listing = append(listing, obj{"tag_name": tag, "assets": []obj{{"id": 1, "name": "metadata.yaml"}, {"id": 2, "name": "core-components.yaml"}}})
		assets.file("/"+tag+"/metadata.yaml", "", capiMetadata)
		assets.file("/"+tag+"/core-components.yaml", "", e.components(core, tag, "alpha")+strings.Repeat("# over what a ConfigMap holds\n", 40000))
	}
	github.file("/api/v3/repos/org/core/releases", "", string(encode(listing)))
	e.serveCAPIFrom(obj{"providers": []obj{{"name": "cluster-api", "type": "CoreProvider", "url": github.URL + "/org/core/releases/latest/core-components.yaml"}}}, github, assets)

	e.create(core.ref, nil)
	e.gets(core.ref, ready, "True", "spec.version", "v1.1.10")
	e.has(e.configMap("core-cluster-api-v1.1.10"), `metadata.annotations.provider\.cluster\.x-k8s\.io/compressed`, "true", "metadata.ownerReferences.0.name", "cluster-api")
	e.respec(core, obj{"version": "v1.2.0-rc.1"})
	e.settles(core.ref, ready, "True", "status.installedVersion", "v1.2.0-rc.1")
	e.stop()
	e.start()
	e.poke(core.ref)
	if lists, downloads := github.visits("/api/"), assets.visits("/v1."); len(lists) != 1 || len(downloads) != 4 {
		t.Errorf("want one list, for the empty version, and each file once; got %v and %v", lists, downloads)
	}

	github.file("/api/v3/repos/org/private/releases/tags/v1.1.0", "right", `{"assets":[{"id":7,"name":"metadata.yaml"},{"id":8,"name":"infrastructure-components.yaml"}]}`)
	github.file("/api/v3/repos/org/private/releases/assets/7", "right", capiMetadata)
	github.Handle("/api/v3/repos/org/private/releases/assets/8", http.RedirectHandler(assets.URL+"/signed", http.StatusFound))
	assets.file("/signed", "", e.components(private, "v1.1.0", "alpha"))
	e.create(private.ref, obj{"spec": obj{
		"version": "v1.1.0", "configSecret": e.credentials("tokens", obj{}), "fetchConfig": obj{"url": github.URL + "/org/private/releases"},
	}})
	e.settles(private.ref, reason, "ComponentsFetchError", message, "~for a private repository put a github-token")
	github.Handle("/org/private/releases/download/", http.RedirectHandler("/login", http.StatusFound))
	github.file("/login", "", "\n<!DOCTYPE html><title>Sign in</title>")
	e.poke(private.ref)
	e.gets(private.ref, message, "~if the server needs a sign-in, put a github-token")
	e.patch(e.secret("tokens"), obj{"stringData": obj{"github-token": "wrong"}})
	e.gets(private.ref, condition("PreflightCheckPassed", "reason"), "InvalidGithubTokenError")
	e.patch(e.secret("tokens"), obj{"stringData": obj{"github-token": "right\n"}})
	e.gets(private.ref, "status.conditions.#.status", `["True","True","True"]`)
	if got := assets.visits("/signed"); len(got) != 1 || got[0].authorization != "" {
		t.Errorf("the server that GitHub redirects to got %v", got)
	}
}

func TestCAPIFromGitLabAndPlainServers(t *testing.T) {
	e := newEnv(t)
	github, server, down := e.origin(), e.origin(), e.origin()
	down.Close()
	e.serveCAPIFrom(obj{}, github, server, down)

	core, project := newCAPI("Core", e.ns, "cluster-api"), "/api/v4/projects/group%2Fproject/packages/generic/core/"
	server.file(project+"v1.1.0/metadata.yaml", "lab", capiMetadata)
	server.file(project+"v1.1.0/all.yaml", "lab", e.components(core, "v1.1.0", "alpha"))
	tokens := e.credentials("tokens", obj{"gitlab-access-token": "lab", "github-token": "hub"})
	e.create(core.ref, obj{"spec": obj{"configSecret": tokens, "fetchConfig": obj{"url": server.URL + project + "v1.1.0/all.yaml"}}})
	e.gets(core.ref, ready, "True", "spec.version", "v1.1.0")

	before := e.versions(core)
	for url, want := range map[string]string{down.URL: "connection refused", server.URL: "status 404", e.origin().URL: "has no grant to reach"} {
		e.respec(core, obj{"version": "v1.1.1", "fetchConfig": obj{"url": url + "/v1.1.0/all.yaml"}})
		e.settles(core.ref, ready, "False", reason, "ComponentsFetchError", message, "~"+want, "status.installedVersion", "v1.1.0")
	}
	if after := e.versions(core); after != before {
		t.Errorf("before:\n%safter:\n%s", before, after)
	}

	const pause = 3 * time.Second
	server.file("/plain/v1.1.1/core-components.yaml", "", e.components(core, "v1.1.1", "alpha"))
	server.HandleFunc("/plain/v1.1.1/metadata.yaml", func(w http.ResponseWriter, _ *http.Request) {
		if len(server.visits("/plain/")) == 1 {
			w.Header().Set("Retry-After", fmt.Sprint(pause.Seconds()))
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = io.WriteString(w, capiMetadata)
	})
	e.respec(core, obj{"fetchConfig": obj{"url": server.URL + "/plain"}})
	e.until(func() error { return unless(len(server.visits("/plain/")) > 0, "the server was not asked") })
	e.poke(core.ref)
	e.gets(core.ref, ready, "True", "status.installedVersion", "v1.1.1")
	got := server.visits("/plain/")
	if len(got) != 3 || got[1].at.Sub(got[0].at) < pause || slices.ContainsFunc(got, func(v visit) bool { return v.authorization != "" }) {
		t.Errorf("want a pause of %s, then each file once, and no token; got %v", pause, got)
	}
}

// push stores an artifact as oras does, and returns its digest.
func (e *env) push(store http.Handler, repository, tag string, files map[string]string) string {
	e.Helper()
	send := func(method, path, body string) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(body)))
		request, response := httptest.NewRequestWithContext(e.Context(), method, "/v2/"+repository+path+"?digest="+digest, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		store.ServeHTTP(response, request)
		e.must(unless(response.Code == http.StatusCreated, "%s: %d %s", path, response.Code, response.Body))
		return digest
	}
	var layers []obj
	for name, text := range files {
		layers = append(layers, obj{"digest": send("POST", "/blobs/uploads/", text), "size": len(text), "annotations": obj{"org.opencontainers.image.title": name}})
	}
	return send("PUT", "/manifests/"+tag, string(encode(obj{"schemaVersion": 2, "layers": layers})))
}

func TestCAPIFromOCI(t *testing.T) {
	e := newEnv(t)
	github, server, store := e.origin(), e.origin(), registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server.HandleFunc("/v2/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer pass" {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="test"`, server.URL))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	})
	server.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if user+":"+password != "user:right" && r.PostFormValue("refresh_token") != "refresh" || r.FormValue("scope") != "repository:capi/core:pull" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, `{"token":"pass"}`)
	})
	e.serveCAPIFrom(obj{}, github, server)

	core, reference := newCAPI("Core", e.ns, "cluster-api"), server.host()+"/capi/core"
	e.push(store, "capi/core", "v1.1.0", map[string]string{"metadata.yaml": capiMetadata, "components.yaml": e.components(core, "v1.1.0", "alpha")})
	digest := e.push(store, "capi/core", "bundle", map[string]string{
		"metadata.yaml": capiMetadata, "components.yaml": "not: these", "core-cluster-api-v1.1.1-components.yaml": e.components(core, "v1.1.1", "alpha"),
		"core-components.yaml": e.components(core, "by-type", "alpha"),
	})
	e.create(core.ref, obj{"spec": obj{
		"version": "v1.1.0", "fetchConfig": obj{"oci": reference}, "configSecret": e.credentials("login", obj{"OCI_USERNAME": "user", "OCI_PASSWORD": "wrong"}),
	}})
	e.settles(core.ref, reason, "ComponentsFetchError", message, "~check OCI_USERNAME")
	e.patch(e.secret("login"), obj{"stringData": obj{"OCI_PASSWORD": "right"}})
	e.gets(core.ref, ready, "True")

	e.respec(core, obj{"version": "v1.1.1", "fetchConfig": obj{"oci": reference + ":bundle"}, "configSecret": e.credentials("refresh", obj{"OCI_REFRESH_TOKEN": "refresh"})})
	e.gets(core.deployment, image, "~:v1.1.1")
	e.respec(core, obj{"version": "v1.1.2", "fetchConfig": obj{"oci": reference + "@" + digest}, "configSecret": e.credentials("access", obj{"OCI_ACCESS_TOKEN": "pass"})})
	e.gets(core.deployment, image, "~:by-type")
	e.settles(core.ref, ready, "True")
	if blobs := server.visits("/blobs/"); len(blobs) != 6 {
		t.Errorf("three releases took %d downloads", len(blobs))
	}

	packed := newCAPI("Addon", e.ns, "packed")
	configMap := testenv.ReleaseConfigMap(e.ns, "v1.1.0", capiMetadata, e.components(packed, "v1.1.0", "alpha")+strings.Repeat("# padding\n", 1<<17))
	configMap.Labels = map[string]string{"release-of": packed.name}
	e.must(e.cluster.Client.Create(e.Context(), configMap))
	e.request(packed, obj{})
	e.gets(packed.ref, ready, "True", "spec.version", "v1.1.0")
}
