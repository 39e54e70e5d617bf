package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/project"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

const conformanceDir = "host/internal/testenv/conformance/"

// conformer is a plugin that does the same as its siblings, with another SDK.
type conformer struct {
	language project.Language
	// name is also that of its directory, and file is the one that crashes.
	name, file string
}

var conformers = []conformer{{project.Go, "golang", "main.go"}, {project.TypeScript, "typescript", "src/main.ts"}, {project.Rust, "rust", "src/lib.rs"}}

// conformance is one of those on a running host.
type conformance struct {
	*env
	conformer
	scrape func() string
}

func needs(t *testing.T, language project.Language) {
	t.Helper()
	err := testenv.CheckLanguage(t.Context(), language)
	if err != nil && os.Getenv("STAGEHOST_PEERS") != "" { // as in CI, which must skip nothing
		t.Fatal(err)
	}
	if err != nil {
		t.Skip(err)
	}
}

func TestTheSDKsConform(t *testing.T) {
	e := newEnv(t)
	e.spent, e.slow = true, true
	e.write("website.wasm", guest(t, testenv.Guest{Package: "examples/website"}))
	for _, c := range conformers {
		if testenv.CheckLanguage(t.Context(), c.language) == nil {
			e.settings(c.name, obj{"config": obj{"value": "configured"}})
			e.write(c.name+".wasm", guest(t, testenv.Guest{Package: conformanceDir + c.name}))
		}
	}
	scrape := e.metrics(e.servePeers()...)
	site := e.create(ref{"examples.stagehost.dev/v2", "Website", e.ns, "site"}, obj{"spec": obj{"html": "hi"}})

	for _, each := range conformers {
		t.Run(each.name, func(t *testing.T) {
			needs(t, each.language)
			inner := *e
			inner.T = t
			c := conformance{&inner, each, scrape}
			c.gets(plugin(c.name), ready, "True")
			c.slow = false
			c.gets(site, condition(c.name, "message"), "site")
			c.checkAdmission()
			c.checkServerSideApply()
			c.checkLifecycle()
			c.checkOutcomes()
			c.checkImports()
			if c.language == project.TypeScript {
				c.checkPlatform()
			}
		})
	}
}

// servePeers returns the flags that lead the guests to an HTTP server and a TCP one.
func (e *env) servePeers() []string {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Answer", r.Header.Get("X-Question"))
		w.WriteHeader(http.StatusTeapot)
		_, _ = fmt.Fprint(w, r.Method, " ", string(body))
	}))
	e.Cleanup(web.Close)
	echo := e.listen("echo", new(atomic.Int32), func(conn net.Conn) {
		_, _ = io.CopyN(conn, conn, int64(len("ping")))
		_ = conn.(*net.TCPConn).CloseWrite()
	})
	return []string{echo, "--connect-to=web." + e.ns + ".svc:80=" + web.Listener.Addr().String()}
}

func (c conformance) object(version, name string) ref {
	return ref{c.name + ".test/" + version, "Probe", c.ns, c.name + "-" + name}
}

func (c conformance) does(action string) ref {
	return c.create(c.object("v2", action), obj{"spec": obj{"do": action}})
}

// warnings collects those of the API server.
type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func (c conformance) checkAdmission() {
	c.getsRefused(c.object("v2", "refused"), obj{"spec": obj{"do": "refuse"}}, "spec.do: is refused", "spec.items: are too")

	// No guest's type has the field hidden, and a double cannot hold its value.
	const hidden = `{"hidden":9007199254740993,"name":"kept","size":1}`
	old, hub := c.object("v1", "converted"), c.object("v2", "converted")
	written := obj{"spec": obj{"action": "nothing", "items": []obj{{"name": "kept", "hidden": 9007199254740993}, {"name": "sized", "size": 2}}}}
	c.until(func() error { // the API server takes up each webhook in its own time
		object := old.empty()
		c.must(object.UnmarshalJSON(encode(old.with(written))))
		if err := c.cluster.Client.Create(c.Context(), object, client.DryRunAll); err != nil {
			return err
		}
		return unless(len(object.GetAnnotations()) > 0, "it was not mutated")
	})
	c.create(old, written)
	c.gets(hub, "spec", `{"do":"nothing","items":[`+hidden+`,{"name":"sized","size":2}]}`, `metadata.annotations.a\.test/created`, "yes", ready, "True")
	c.has(old, "spec.action", "nothing", "spec.do", "", "spec.items.0", hidden, "status.items", "2", ready, "True")

	var shown warnings
	config := rest.CopyConfig(c.cluster.Config)
	config.WarningHandler = &shown
	warned, err := client.New(config, client.Options{})
	c.must(err)
	c.must(warned.Patch(c.Context(), hub.empty(), client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"items":null}}`))))
	if !slices.ContainsFunc(shown, func(text string) bool { return strings.Contains(text, "it has fewer items") }) {
		c.Errorf("the warnings are %q", shown)
	}
}

// The API server converts parts of the object, to find what each manager has set.
func (c conformance) checkServerSideApply() {
	old, hub := c.object("v1", "applied"), c.object("v2", "applied")
	c.applyAs("first", encode(old.with(obj{"spec": obj{"action": "nothing"}})))
	c.applyAs("second", encode(hub.with(obj{"spec": obj{"items": []obj{{"name": "shared", "size": 2}}}})))
	c.applyAs("first", encode(old.with(obj{"spec": obj{"action": "nothing"}})))
	c.has(hub, "spec", `{"do":"nothing","items":[{"name":"shared","size":2}]}`)
	c.applyAs("first", encode(old.with(obj{"spec": obj{}})))
	c.has(hub, "spec", `{"items":[{"name":"shared","size":2}]}`)
}

func (c conformance) checkLifecycle() {
	first, second := c.configMap(c.name+"-first"), c.configMap(c.name+"-second")
	probe := c.create(c.object("v2", "parent"), obj{
		"metadata": obj{"labels": obj{"linger": "yes"}}, "spec": obj{"do": "nothing", "items": []obj{{"name": "first"}, {"name": "second"}}},
	})
	c.settles(probe, ready, "True", "status.items", "2", "metadata.labels", `{"linger":"yes","probed":"yes"}`, `metadata.annotations.example\.com/probed`, "once")
	c.has(second, "data.v", "configured")
	c.patch(probe, obj{"spec": obj{"items": []obj{{"name": "first"}}}})
	c.goes(second)

	c.delete(probe)
	c.gets(probe, reason, "Lingering")
	c.has(first, "metadata.deletionTimestamp", "")
	c.label(probe, "linger", nil)
	c.goes(probe, first)
}

func (c conformance) checkOutcomes() {
	ended, stalled := condition("Ended", "message"), condition("Stalled", "status")
	waiting := c.does("wait")
	c.gets(waiting, reason, "Asked", message, "it waits", ended, "wait in end", condition("Ended", "status"), "Unknown", "status.items", "0")
	c.patch(waiting, obj{"spec": obj{"do": "nothing"}})
	c.gets(waiting, ready, "True", ended, "")
	c.gets(c.does("stop"), reason, "Asked", ended, "stop in end", stalled, "True")
	c.gets(c.does("retry"), reason, "Asked", ended, "retry in end", stalled, "")
	c.gets(c.does("fail"), reason, "Forbidden", ended, "retry in end", message, "~secrets")
	skipped := c.does("skip")
	c.untilLogged(c.name + " skips")
	c.has(skipped, finalizers, "", ready, "", "metadata.labels.probed", "")

	before, _, _ := strings.Cut(c.env.file(testenv.Root(), conformanceDir, c.name, c.conformer.file), `"it was asked to"`)
	place := fmt.Sprint(filepath.Base(c.conformer.file), ":", strings.Count(before, "\n")+1, ")")
	c.gets(c.does("crash"), reason, "PluginCrashed", message, "~it was asked to (at ", message, "~"+place)
	for _, action := range []string{"retry", "fail", "crash"} {
		c.delete(c.object("v2", action))
	}
}

func (c conformance) checkImports() {
	probe := c.create(c.object("v2", "call"), obj{"spec": obj{"do": "call", "items": []obj{{"name": "child"}}}})
	c.gets(probe, ready, "True", "status.seen", string(encode(obj{
		"absent": true, "patched": "patched", "got": "patched", "listed": 1, "again": "AlreadyExists", "gone": true, "children": 1,
		"discovered": "deployments", "clusters": "Forbidden", "exec": "NotFound",
		"state": []int{1}, "cache": "kept", "yaml": []obj{{"a": 1}, {"b": "é"}}, "gzip": "zipped", "checked": []string{"x"}, "evaluated": 3,
		"fetch": []any{http.StatusTeapot, "why", "PUT é"}, "tcp": "ping",
	})))
	c.getsEvent(probe, "Called", "every import")
	if want := `calls_total{of="all",plugin="` + c.name + `"}`; !strings.Contains(c.scrape(), want) {
		c.Errorf("there is no series %s", want)
	}
}

func (c conformance) checkPlatform() {
	first, second := c.does("platform"), c.create(c.object("v2", "another"), obj{"spec": obj{"do": "platform"}})
	c.gets(first, "status.seen.[slept,digest,url,text,cloned,depth]", `[true,"ba7816bf","https://example.com/b%20c?x=%C3%A9",[[195,169,0],"😀�"],1,2000]`)
	c.gets(second, ready, "True")
	for _, path := range []string{"status.seen.random.0", "status.seen.random.1"} {
		if drawn := c.get(first).Get(path).Raw; drawn == c.get(second).Get(path).Raw {
			c.Errorf("two passes drew %s", drawn)
		}
	}
	c.untilLogged(`it has a stack\n    at platform (src/platform.ts:`)
	c.gets(c.does("forget"), reason, "Forbidden")
	c.gets(c.does("leave"), message, "~before a timer fired")
	c.gets(c.does("hang"), reason, "PluginCrashed", message, "~a promise that nothing will settle")
	c.gets(c.does("recurse"), reason, "PluginCrashed", message, "~Maximum call stack size exceeded (at src/platform.ts:")
}
