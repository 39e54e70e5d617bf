package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func (e *env) freeAddress() string {
	e.Helper()
	address, err := testenv.FreeAddress(e.Context())
	e.must(err)
	return address
}

// fetch gives code 0 if nothing answers.
func (e *env) fetch(url string) (code int, body string) {
	e.Helper()
	request, err := http.NewRequestWithContext(e.Context(), http.MethodGet, url, nil)
	e.must(err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	e.must(err)
	return response.StatusCode, string(text)
}

func TestAnEmptyAddressIsOff(t *testing.T) {
	e := newEnv(t)
	e.start("--metrics-bind-address=", "--health-probe-bind-address=", "--pprof-bind-address=")
	if e.stop(); strings.Contains(e.log(), "metrics server") || strings.Contains(e.log(), "starting server") {
		t.Error("the host started a server")
	}
}

// troubled gives the host something for every metric: a good object, a crash, a failed call and a failed pull.
func (e *env) troubled() {
	e.Helper()
	e.serve(e.provider().version("v1", nil))
	e.create(plugin("unpulled"), obj{"spec": obj{"source": obj{"oci": obj{"reference": "no-tag"}}}})
	e.settles(e.scripted("good", script{"make": {apply(data(e.configMap("child"), "v"))}}), ready, "True")
	e.settles(e.scripted("crashing", script{"more": {do(puppet.Panic)}}), reason, "PluginCrashed")
	e.settles(e.scripted("failing", script{"make": {read(e.secret("missing"))}}), ready, "False")
	e.gets(plugin("unpulled"), reason, "InvalidSource")
}

// chartQueries returns those of the dashboard, with its variables set, and of the alerts.
func (e *env) chartQueries() (dashboard, alerts []string) {
	e.Helper()
	variables := strings.NewReplacer("$type", ".+", "$plugin", ".+", "$__rate_interval", "1m")
	for _, query := range gjson.Get(e.file(chartDir(), "files", "dashboard.json"), "panels.#.targets.#.expr|@flatten").Array() {
		dashboard = append(dashboard, variables.Replace(query.Str))
	}
	rules, err := yaml.YAMLToJSON([]byte(e.file(chartDir(), "files", "alerts.yaml")))
	e.must(err)
	for _, query := range gjson.GetBytes(rules, "groups.0.rules.#.expr").Array() {
		alerts = append(alerts, query.Str)
	}
	e.must(unless(len(dashboard) > 0 && len(alerts) > 0, "the chart has no queries"))
	return dashboard, alerts
}

func TestMetricsTracesLogsAndProbes(t *testing.T) {
	e := newEnv(t)
	var spans sync.Map
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collector.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err == nil && r.URL.Path == "/v1/traces" && proto.Unmarshal(body, &export) == nil {
			for _, span := range export.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
				spans.Store(string(span.GetSpanId()), span)
			}
		}
	}))
	t.Cleanup(sink.Close)
	probes, profiles := e.freeAddress(), e.freeAddress()
	e.write("broken.wasm", []byte("junk"))
	metrics := e.metrics(append(e.elected("5m"), "--otlp-endpoint", sink.URL, "--log-format", "json", "--health-probe-bind-address", probes, "--pprof-bind-address", profiles)...)
	e.troubled()

	for address, path := range map[string]string{probes + "/readyz": "", probes + "/healthz": "", profiles: "/debug/pprof/heap"} {
		if code := e.statusOf(address, path); code != http.StatusOK {
			t.Errorf("%s%s gives %d", address, path, code)
		}
	}
	kind := `type="things.` + e.group + `"`
	for _, series := range []string{
		`stagehost_passes_total{outcome="continue",` + kind + `} `, `stagehost_objects{outcome="retry",` + kind + `} 2`,
		`stagehost_phases_total{outcome="retry",phase="more",plugin="things",stage="normal",` + kind + `} `,
		`stagehost_plugin_faults_total{plugin="things",reason="PluginCrashed",` + kind + `} `,
		`stagehost_host_call_errors_total{import="kube_get",plugin="things",reason="NotFound",` + kind + `} `,
		`stagehost_plugin_ready{plugin="things",reason="Serving"} 1`, `stagehost_plugin_ready{plugin="broken",reason="LoadFailed"} 0`,
		`stagehost_plugin_pulled{plugin="unpulled",reason="InvalidSource"} 0`,
	} {
		e.until(func() error { return unless(strings.Contains(metrics(), series), "there is no %s", series) })
	}
	dashboard, alerts := e.chartQueries()
	text, documented := metrics(), e.file(testenv.Root(), "docs", "reference", "metrics.md")
	for _, name := range regexp.MustCompile(`\b(stagehost|workqueue|leader|rest)_\w+`).FindAllString(fmt.Sprint(dashboard, alerts), -1) {
		if !strings.Contains(text, "\n"+name) {
			t.Errorf("the chart queries %s, which the host does not have", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (stagehost_\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(documented, "`"+match[1]+"`") {
			t.Errorf("metric %s is not documented", match[1])
		}
	}

	e.stop() // which sends the spans that are left
	paths := map[string]bool{}
	spans.Range(func(id, _ any) bool {
		var path string
		for found, is := spans.Load(id); is; found, is = spans.Load(string(found.(*traces.Span).GetParentSpanId())) {
			span := found.(*traces.Span)
			path = "/" + span.GetName() + ":" + span.GetStatus().GetMessage() + path
		}
		paths[path] = true
		return true
	})
	for _, want := range []string{"/pass things." + e.group + ":/phase make:/kube_apply:", "/pass things." + e.group + ":PluginCrashed/phase more:PluginCrashed"} {
		if !paths[want] {
			t.Errorf("no span is at %s: %v", want, paths)
		}
	}
	for line := range strings.Lines(e.log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestAHostThatHasNotReachedTheAPIServerIsAliveButNotReady(t *testing.T) {
	e := newOfflineEnv(t)
	probes := e.freeAddress()
	host, err := testenv.Start(shared.host, "run", "--server", "https://"+e.freeAddress(), "--token", "t", "--cache-dir", e.cacheDir, "--health-probe-bind-address", probes)
	e.must(err)
	e.untilPrinted(host, "Cannot reach the API server")
	if alive, ready := e.statusOf(probes, "/healthz"), e.statusOf(probes, "/readyz"); alive != http.StatusOK || ready != http.StatusInternalServerError {
		t.Errorf("healthz gives %d, and readyz %d", alive, ready)
	}
	e.must(host.Stop())
}
