package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
	"github.com/stagehost/stagehost/host/internal/testenv/wasm"
)

// tiny makes a hand-assembled module the provider of a kind, with the one phase "make".
func (e *env) tiny(name, kind string, m wasm.Module) []byte {
	m.Description = string(encode(abi.Description{
		ABI: abi.Version, Name: name, CRDs: []string{string(encode(e.definition(kind)))},
		Provides: []abi.Provides{{APIVersion: e.group + "/v1", Kind: kind, Stages: abi.Stages{abi.StageNormal: phases("make")}}},
	}))
	return m.Bytes()
}

func TestFailingPhasesNameTheirCure(t *testing.T) {
	e := newEnv(t)
	e.settings("things", obj{"limits": obj{"timeout": "2s", "memory": "32Mi", "stack": "1Mi", "hostCalls": 500, "state": "1Ki", "watches": 5}})
	e.serve(e.provider())
	var everyKind steps
	for kind := range strings.FieldsSeq("Pod Node Service Secret ConfigMap Event Namespace") {
		everyKind = append(everyKind, call(abi.ImportKubeList, obj{"apiVersion": "v1", "kind": kind, "allNamespaces": true}))
	}
	const crashed, timeout, limit = "PluginCrashed", "PluginTimeout", "PluginLimitExceeded"
	for _, c := range []struct {
		name            string
		steps           steps
		reason, message string
	}{
		{"panic", steps{do(puppet.Panic)}, crashed, "panic: told to panic (at main.go:"},
		{"exit", steps{do(puppet.Exit)}, crashed, "exited with code 0; a plugin must return"},
		{"garbage", steps{{Output: []byte(`["no"]`)}}, crashed, "gave bad output"},
		{"outcome", steps{end("maybe")}, crashed, `outcome "maybe" is not`},
		{"loop", steps{do(puppet.Loop)}, timeout, "time limit of 2s; end the phase with wait instead of looping or sleeping, or raise spec.limits.timeout"},
		{"sleep", steps{do(puppet.Sleep)}, timeout, "asked to sleep past its time limit"},
		{"memory", steps{do(puppet.Allocate)}, limit, "memory limit of 32Mi; use less, or raise spec.limits.memory"},
		{"stack", steps{do(puppet.Recurse)}, limit, "spec.limits.stack"},
		{"logs", steps{do(puppet.FloodLog)}, limit, "spec.limits.logs"},
		{"calls", steps{with(puppet.Flood, requeue(1))}, limit, "hostCalls limit of 500"},
		{"events", steps{with(puppet.Flood, call(abi.ImportEvent, obj{"reason": "Flood"}))}, limit, "events limit of 20"},
		{"state", steps{call(abi.ImportStateSet, obj{"key": "k", "value": strings.Repeat("x", 2000)})}, limit, "state limit of 1Ki"},
		{"watches", everyKind, limit, "watches limit of 5"},
	} {
		r := e.scripted(c.name, script{"make": c.steps, "report": {saving("previous", "previous.reason", puppet.Step{})}})
		e.settles(r, ready, "False", reason, c.reason, message, "~plugin things, phase make: ", message, "~"+c.message, "status.saved.previous", c.reason)
		e.rescript(r, script{"make": {}})
		e.settles(r, ready, "True")
	}
}

func TestFilesThatAreNotPlugins(t *testing.T) {
	e := newEnv(t)
	good := e.module(e.provider())
	newer, wrong := e.provider(), e.provider()
	newer.ABI, wrong.Provides[0].Stages["later"] = 2, phases("x")
	cases := map[string]struct {
		content []byte
		cure    string
	}{
		"text":       {[]byte("hello\n"), "it is not WebAssembly; a Go plugin is built with GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared"},
		"empty":      {nil, "truncated at 0 bytes; copy or build it again"},
		"truncated":  {good[:len(good)/2], "copy or build it again"},
		"no-exports": {wasm.Module{NoExports: true}.Bytes(), "does not export stagehost_describe; use the Stagehost SDK"},
		"program":    {guest(t, testenv.Guest{Package: "examples/bare-pdk", AsProgram: true}), "without -buildmode=c-shared; build it with"},
		"newer-abi":  {e.module(newer), "needs ABI version 2, and this host has version 1; upgrade Stagehost"},
		"new-import": {wasm.Module{Import: "teleport"}.Bytes(), "imports teleport from extism:host/user, which this host does not have"},
		"wrong":      {e.module(wrong), `provides[0]: stage "later" is not preflight, normal, status, delete`},
		"silent":     {wasm.Module{}.Bytes(), "stagehost_describe gave no output"},
		"hang-start": {wasm.Module{Start: wasm.Forever()}.Bytes(), "its start-up ran past its time limit of 1s"},
		"hang-desc":  {wasm.Module{Describe: wasm.Forever()}.Bytes(), "stagehost_describe ran past its time limit of 1s"},
		"too-large":  {good, "moduleSize limit of 1Mi"},
	}
	e.settings("hang-start", obj{"limits": obj{"timeout": "1s"}})
	e.settings("hang-desc", obj{"limits": obj{"timeout": "1s"}})
	e.settings("too-large", obj{"limits": obj{"moduleSize": "1Mi"}})
	for name, c := range cases {
		e.write(name+".wasm", c.content)
	}
	e.serve(e.provider())
	e.settles(e.scripted("a", nil), ready, "True")
	for name, c := range cases {
		e.gets(plugin(name), ready, "False", reason, "LoadFailed", message, "~"+name+".wasm does not load: ", message, "~"+c.cure)
		e.untilLogged(name + ".wasm does not load")
	}
	for name := range cases {
		e.remove(name + ".wasm")
	}
	for name := range cases {
		e.goes(plugin(name))
	}
}

// metrics starts the host with a metrics endpoint, and returns a function that reads it.
func (e *env) metrics(flags ...string) func() string {
	address := e.freeAddress()
	e.start(append(flags, "--metrics-bind-address", address)...)
	return func() string {
		code, body := e.fetch("http://" + address + "/metrics")
		e.must(unless(code == http.StatusOK, "%s", body))
		return body
	}
}

func gauge(metrics, name string) float64 {
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(metrics)
	if match == nil {
		return 0 // process metrics are not on every system
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func TestHostileModulesOnAllTheirWorkersHurtNobody(t *testing.T) {
	e := newEnv(t)
	const workers, budget = 2, 512 << 20
	metrics := e.metrics("--workers", fmt.Sprint(workers), "--memory-budget", fmt.Sprint(budget), "--leader-elect", "--leader-election-namespace", e.ns)
	e.serve(e.provider())
	e.settles(e.scripted("warm", nil))
	lease := ref{"coordination.k8s.io/v1", "Lease", e.ns, "stagehost"}
	holder := e.get(lease).Get("spec.holderIdentity").Str

	// One kind serves for all, so that no attack waits for a CRD.
	hostile := func(name string) ref { return ref{e.group + "/v1", "Hostile", e.ns, name} }
	e.createJSON(encode(e.definition("Hostile")))
	var peak float64
	for i, attack := range wasm.Attacks() {
		e.settings(attack.Name, obj{"limits": obj{"timeout": "1s", "memory": "80Mi"}})
		attack.Module.Description = string(encode(abi.Description{ABI: abi.Version, Name: attack.Name, Provides: []abi.Provides{{
			APIVersion: e.group + "/v1", Kind: "Hostile", Name: attack.Name, Selector: abi.Selector("attack=" + attack.Name), OwnsStatus: new(true),
			Stages: abi.Stages{abi.StageNormal: phases("make")},
		}}}))
		collections := gauge(metrics(), "go_gc_duration_seconds_count") // the host collects two seconds after a load
		e.write(attack.Name+".wasm", attack.Module.Bytes())
		var victims []ref
		for w := range workers + 1 {
			victims = append(victims, e.create(hostile(fmt.Sprint(attack.Name, w)), obj{"metadata": obj{"labels": obj{"attack": attack.Name}}}))
		}
		e.gets(victims[0], reason, "~Plugin")
		renewed := e.get(lease).Get("spec.renewTime").Str
		e.settles(e.scripted(fmt.Sprint("bystander", i), script{"make": {apply(e.configMap("$NAME").with(nil))}}), ready, "True")
		for _, victim := range victims {
			e.until(func() error {
				peak = max(peak, gauge(metrics(), "process_resident_memory_bytes"))
				return e.matches(victim, reason, attack.Reason, message, "~"+attack.Message)
			})
		}
		if attack.Reason == "PluginTimeout" { // these hold their workers the whole time
			e.until(func() error {
				return unless(gauge(metrics(), "go_gc_duration_seconds_count") > collections, "%s: the host has not collected garbage", attack.Name)
			})
			e.until(func() error {
				return unless(e.get(lease).Get("spec.renewTime").Str != renewed, "%s: the lease is not renewed", attack.Name)
			})
		}
		for _, victim := range victims {
			e.delete(victim)
		}
	}
	e.has(lease, "spec.holderIdentity", holder, "spec.leaseTransitions", "0")
	// Tables and blocks lie on the Go heap, whose garbage the budget does not count.
	if peak > 2*budget && !underRace() {
		t.Errorf("the host grew to %.0f MiB", peak/(1<<20))
	}
}

func TestMemoryBudgetLeavesRoomForOthers(t *testing.T) {
	e := newEnv(t)
	e.start("--memory-budget", "96Mi")
	e.write("greedy.wasm", e.tiny("greedy", "Greedy", wasm.Module{Run: wasm.Forever(wasm.I32(16), wasm.MemoryGrow, wasm.Drop)}))
	e.serve(e.provider())
	for i := range 4 {
		e.gets(e.create(ref{e.group + "/v1", "Greedy", e.ns, fmt.Sprint("g", i)}, nil), reason, "PluginLimitExceeded", message, "~memory budget of 96Mi")
	}
	e.settles(e.scripted("a", nil), ready, "True")
}

func TestAStatusThatKeepsChangingIsSlowedAndNamed(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider())
	// Each wakes the other, so nothing else would slow them.
	ticking := func(other string) script {
		return script{"make": {saving("other", "result.kind", read(e.thing(other)))}, "report": {status(obj{"steady": 1, "clock": obj{"now": "$NOW"}})}}
	}
	a := e.scripted("a", ticking("b"))
	e.scripted("b", ticking("a"))
	e.getsEvent(a, "Warning StatusChurn", "status.clock.now changes on every pass")
	e.untilPasses("a", len(e.passes("a"))+2)
	e.rescript(a, script{"report": {status(obj{"steady": 2})}})
	e.settles(a, "status.steady", "2")
}
