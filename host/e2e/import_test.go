package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

const operatorDir = "host/internal/testenv/operator"

// importing is held through each import, since two at once would compile the same packages twice.
var importing sync.Mutex

// runImport returns what the command printed, and the module if it wrote one.
func (e *env) runImport(dir string, args ...string) (out printed, module []byte) {
	e.Helper()
	importing.Lock()
	defer importing.Unlock()
	// The module names this directory, and so compiles anew if that changes.
	cacheDir := filepath.Join(testenv.Root(), "bin", "e2e-import")
	if err := shareCompiled(cacheDir); !errors.Is(err, os.ErrExist) {
		e.must(err)
	}
	file := filepath.Join(e.TempDir(), "operator.wasm")
	args = slices.Concat([]string{"import", dir, "-o", file, "--cache-dir", cacheDir}, args)
	output, _ := exec.CommandContext(context.WithoutCancel(e.Context()), shared.host, args...).CombinedOutput()
	module, _ = os.ReadFile(file)
	return printed{env: e, stdout: string(output)}, module
}

func widgetFlags(flags ...string) []string {
	manifests := operatorDir + "/manifests.yaml"
	return append([]string{
		"--main", operatorDir, "--crds", manifests, "--rbac", manifests, "--webhooks", manifests,
		"--name", "widgets", "--program", "operator", "--env", "GREETING=hello world",
	}, flags...)
}

// widgets imports our own operator. Builds whose names are equally long differ only in their data, and share their machine code.
func (e *env) widgets(build string) []byte {
	e.Helper()
	out, module := e.runImport(testenv.Root(), widgetFlags("--plugin-version", build, "--accept", "memory,goroutine", "--", "--build="+build)...)
	if module == nil {
		e.Fatal(out.stdout)
	}
	return module
}

func (e *env) widget(name string) ref { return ref{"operator.test/v1", "Widget", e.ns, name} }

func (e *env) widgetThat(do string) ref {
	return e.create(e.widget(strings.ReplaceAll(do, " ", "-")), obj{"spec": obj{"do": do, "value": "x"}})
}

// series returns the value of one, or "" if there is none.
func (e *env) series(address, name string) string {
	_, body := e.fetch("http://" + address + "/metrics")
	_, rest, _ := strings.Cut(body, "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// importedEnv is a host that serves our own operator.
type importedEnv struct {
	*env
	metrics string
}

func (e importedEnv) reconciles(r ref) (count int) {
	_, _ = fmt.Sscan(e.series(e.metrics, `widget_reconciles_total{name="`+r.name+`",plugin="widgets"}`), &count)
	return count
}

func (e importedEnv) getsSeries(name, want string) {
	e.Helper()
	e.until(func() error {
		return unless(e.series(e.metrics, name) == want, "%s is %q, want %q", name, e.series(e.metrics, name), want)
	})
}

// drain waits until the controller has been through all earlier events. It has one worker, and each of its watches is in order.
func (e importedEnv) drain() {
	e.Helper()
	e.pokes++
	marker := e.create(e.widget(fmt.Sprint("marker-", e.pokes)), obj{"spec": obj{"value": "x"}})
	e.gets(e.configMap(marker.name), "data.value", "x")
	e.delete(e.configMap(marker.name))
	e.gets(e.configMap(marker.name), "data.value", "x")
}

// causesNoReconcile tries again while earlier changes are still causing some. A change that does cause one fails every try.
func (e importedEnv) causesNoReconcile(r ref, change func()) {
	e.Helper()
	e.until(func() error {
		e.drain()
		before := e.reconciles(r)
		change()
		e.drain()
		after := e.reconciles(r)
		return unless(after == before, "%s went from %d reconciles to %d", r, before, after)
	})
}

// One test, since each load of the module takes seconds.
func TestAnImportedOperator(t *testing.T) {
	e := importedEnv{env: newEnv(t)}
	e.slow, e.spent, e.metrics = true, true, e.freeAddress()
	e.settings("widgets", obj{"rollout": obj{"probation": "1s"}})
	e.write("widgets.wasm", e.widgets("v1"))
	e.start("--metrics-bind-address", e.metrics)
	e.gets(plugin("widgets"), ready, "True", lastGood, "v1", message, "~findings accepted (2)")
	e.slow = false
	e.has(providerType("widgets.operator.test"), `status.pipeline.#(stage=="normal")#.name`, `["reconcile"]`)

	e.checkWebhooks()
	e.checkWatches()
	e.checkRequests()
	e.checkQueue()
	e.checkDeletion()
	e.checkExtensions()
	e.checkRollback()
}

func (e importedEnv) checkWebhooks() {
	var fixed ref
	e.until(func() error { // the API server takes a moment to hear of them
		fixed = e.widget(fmt.Sprint("fixed-", e.pokes))
		e.pokes++
		e.create(fixed, obj{"spec": obj{}})
		if err := e.matches(fixed, "spec.value", "hello world"); err != nil {
			return err
		}
		err := e.cluster.Client.Create(e.Context(), &unstructured.Unstructured{Object: e.widget("bad").with(obj{"spec": obj{"value": "bad"}})}, client.DryRunAll)
		return unless(err != nil && strings.Contains(err.Error(), "the value is bad"), "a bad widget gets %v", err)
	})
	e.patch(fixed, obj{"spec": obj{"value": nil}})
	e.has(fixed, "spec.value", "") // its defaulter is for CREATE alone
	e.patch(fixed, obj{"spec": obj{"value": "fixed"}})
	if err := e.tryPatch(fixed, obj{"spec": obj{"value": "other"}}); !strings.Contains(fmt.Sprint(err), "the value is fixed") {
		e.Errorf("an update gets %v", err)
	}
	if err := e.cluster.Client.Delete(e.Context(), fixed.empty()); !strings.Contains(fmt.Sprint(err), "a fixed widget stays") {
		e.Errorf("a delete gets %v", err)
	}
	fixed.apiVersion = "operator.test/v2"
	e.gets(fixed, "spec", `{"settings":{"value":"fixed"}}`)
}

func (e importedEnv) checkWatches() {
	a, child := e.create(e.widget("a"), obj{"spec": obj{"value": "one", "source": "token"}}), e.configMap("a")
	e.gets(a, "status", `{"build":"v1"}`, finalizers, `["operator.test/cleanup"]`, "metadata.annotations", "")
	e.has(child, "data.value", "one", "metadata.labels", "", "metadata.managedFields.#.manager", `["operator"]`)
	e.getsEvent(a, "Normal Made x1: made ConfigMap a")
	if event := e.list(ref{"events.k8s.io/v1", "Event", e.ns, ""})[0]; event.Get("[action,reportingController,related.kind]").Raw != `["Create","widgets","ConfigMap"]` {
		e.Errorf("the Event is %s", event.Raw)
	}

	e.patch(child, obj{"data": obj{"value": "tampered"}})
	e.gets(child, "data.value", "one")
	e.create(e.secret("token"), obj{"stringData": obj{"k": "first"}})
	e.gets(a, "status.copied", "first")
	e.patch(a, obj{"spec": obj{"source": "other"}})
	e.gets(a, "status.copied", "")
	e.create(e.secret("other"), obj{"stringData": obj{"k": "second"}})
	e.gets(a, "status.copied", "second")

	// Neither the predicate nor the index lets these through, though the reconcile has read both kinds.
	e.causesNoReconcile(a, func() {
		e.annotate(a, "poke", fmt.Sprint(e.pokes))
		e.patch(e.secret("token"), obj{"stringData": obj{"k": fmt.Sprint(e.pokes)}})
	})

	// A handler that crashes costs no other event.
	poison := e.create(e.secret("poison"), nil)
	e.patch(e.secret("other"), obj{"stringData": obj{"k": "fourth"}})
	e.gets(a, "status.copied", "fourth")
	e.getsEvent(poison, "Warning HandlerFailed", "the Secret is poison")
	e.delete(poison)
}

func (e importedEnv) checkRequests() {
	e.gets(e.widgetThat("patch"), "status.result", "<nil>")
	e.has(e.configMap("patch-patched"), "data", `{"apply":"1","json":"1","merge":"1","strategic":"1"}`, "metadata.managedFields.#.manager", `["applier","operator"]`)
	e.gets(e.widgetThat("managers"), "status.result", "operator")

	labels := obj{"app": "x"}
	deployment := e.create(ref{"apps/v1", "Deployment", e.ns, "scale"}, obj{"spec": obj{
		"selector": obj{"matchLabels": labels},
		"template": obj{"metadata": obj{"labels": labels}, "spec": obj{"containers": []obj{{"name": "x", "image": "x"}}}},
	}})
	e.gets(e.widgetThat("scale"), "status.result", "<nil>")
	e.has(deployment, "spec.replicas", "3")

	swept := e.create(e.configMap("swept"), obj{"metadata": obj{"labels": obj{"sweep": "yes"}}})
	e.gets(e.widgetThat("sweep"), "status.result", "<nil>")
	e.isAbsent(swept)
	e.has(e.configMap("a"))

	e.gets(e.widgetThat("overreach"), "status.result", "~plugin widgets has no grant to create secrets", "status.result", "~to its RBAC")
	e.isAbsent(e.secret("forbidden"))

	e.gets(e.widgetThat("trespass"), "status.result", "~only for its own cluster", "status.result", "~another user's credentials")

	e.create(e.configMap("listed"), obj{"metadata": obj{"labels": obj{"listed": "yes"}}})
	e.drain()
	e.gets(e.widgetThat("list"), "status.result", "1 <nil>")
	e.gets(e.widgetThat("zone"), "status.result", "Europe/Berlin <nil>")
	e.gets(e.widgetThat("stray"), "status.result", "strayed")
	e.untilLogged("A goroutine has outlived its reconcile")

	var drawn []string
	for _, name := range []string{"draw-1", "draw-2"} {
		w := e.create(e.widget(name), obj{"spec": obj{"do": "draw"}})
		e.gets(w, "status.result", "~ ")
		drawn = append(drawn, strings.Fields(e.get(w).Get("status.result").Str)...)
	}
	if slices.Sort(drawn); len(slices.Compact(slices.Clone(drawn))) != 8 {
		e.Errorf("two reconciles drew %v", drawn)
	}
}

func (e importedEnv) checkQueue() {
	terminal := e.widgetThat("give up")
	for _, do := range []string{"requeue", "fail"} {
		w := e.widgetThat(do)
		e.until(func() error { return unless(e.reconciles(w) >= 6, "%s has had %d reconciles", w, e.reconciles(w)) })
		e.patch(w, obj{"spec": obj{"do": nil}})
		if events := strings.Join(e.events(w), "\n"); strings.Contains(events, "Warning") {
			e.Errorf("the host has sent Events of its own:\n%s", events)
		}
	}
	if count := e.reconciles(terminal); count > 3 { // for its create, its child's, and a conflict
		e.Errorf("a terminal error was tried %d times", count)
	}
	e.getsSeries(`widget_greeting_length{plugin="widgets"}`, "11")
	e.until(func() error {
		count, large := e.series(e.metrics, `widget_sizes_count{plugin="widgets"}`), e.series(e.metrics, `widget_sizes_bucket{plugin="widgets",le="100"}`)
		return unless(len(count) >= 2 && count == large, "the histogram has %s observations, and %s up to 100", count, large)
	})
}

func (e importedEnv) checkDeletion() {
	w, gauge := e.create(e.widget("short"), obj{"spec": obj{"value": "four"}}), `widget_value_length{name="short",plugin="widgets"}`
	e.gets(w, "status.build", "v1")
	e.getsSeries(gauge, "4")
	e.annotate(w, "stagehost.dev/paused", "true")
	e.delete(w)
	e.drain()
	e.isAbsent(e.configMap("short-finalized"))
	e.annotate(w, "stagehost.dev/paused", nil)
	e.goes(w)
	e.has(e.configMap("short-finalized"))
	e.gets(e.configMap("short-gone"))
	e.getsSeries(gauge, "")
}

func (e importedEnv) checkExtensions() {
	extension := e.extension("audit",
		abi.Extends{Name: "gate", Before: "reconcile"},
		abi.Extends{Name: "mirror", After: "reconcile"},
		abi.Extends{Name: "farewell", Stage: abi.StageDelete},
	).version("audit", script{
		"gate":   {when("object.metadata.annotations.hold", end(abi.OutcomeWait))},
		"mirror": {apply(e.configMap("$NAME-mirror").with(nil))},
	})
	for i := range extension.Extends {
		extension.Extends[i].Group, extension.Extends[i].Kind = "operator.test", "Widget"
	}
	e.serve(extension)
	e.gets(e.configMap("a-mirror"))

	held := e.create(e.widget("held"), obj{"metadata": obj{"annotations": obj{"hold": "true"}}, "spec": obj{"value": "x"}})
	e.drain()
	e.isAbsent(e.configMap("held"))
	// Its predicate ignores this, but the reconcile is still owed.
	e.annotate(held, "hold", nil)
	e.gets(e.configMap("held"), "data.value", "x")
	e.gets(e.configMap("held-mirror"))

	// An extension's pass is no reason for a reconcile.
	e.causesNoReconcile(held, func() { e.poke(held) })
	e.delete(held)
	e.goes(held, e.configMap("held-mirror"))
	e.has(e.configMap("held-finalized"))
}

func (e importedEnv) checkRollback() {
	e.slow = true
	a, child := e.widget("a"), e.configMap("a")
	childUID := e.get(child).Get(uid).Str
	e.settings("widgets", obj{"rollout": obj{"probation": "1h"}})
	e.write("widgets.wasm", e.widgets("xx"))
	e.gets(plugin("widgets"), reason, "RolledBack", message, "~this build crashes (at reconciler.go:", "status.serving.version", "v1")
	e.patch(a, obj{"spec": obj{"value": "two"}})
	e.gets(child, "data.value", "two")

	// Until it is proven, a build deletes only what the last good one would.
	e.write("widgets.wasm", e.widgets("rm"))
	e.getsEvent(a, "DeleteHeld")
	e.has(child, uid, childUID)
}
