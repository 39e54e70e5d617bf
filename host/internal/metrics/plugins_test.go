package metrics

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
)

func object(name string) Object {
	return Object{Type: "things", Key: types.NamespacedName{Namespace: "ns", Name: name}}
}

func request(metricType abi.MetricType, name string, value float64, labels ...string) abi.MetricRequest {
	r := abi.MetricRequest{Name: name, Type: metricType, Value: value, Labels: map[string]string{}}
	for i := 0; i < len(labels); i += 2 {
		r.Labels[labels[i]] = labels[i+1]
	}
	return r
}

func TestCheck(t *testing.T) {
	for want, r := range map[string]abi.MetricRequest{
		"<nil>":                request(abi.MetricCounter, "a_total", 1, "namespace", "x"),
		"cannot name a metric": request(abi.MetricGauge, "a-b", 1),
		"which is the host's":  request(abi.MetricGauge, "workqueue_depth", 1),
		"not counter or gauge": request("histogram", "a", 1),
		"cannot go down":       request(abi.MetricCounter, "a", -1),
		"cannot name a label":  request(abi.MetricGauge, "a", 1, "__name__", "x"),
		"sets label plugin":    request(abi.MetricCounter, "a", 1, "plugin", "other"),
		"sets label name":      request(abi.MetricGauge, "a", 1, "name", "other"),
		"is longer than":       request(abi.MetricGauge, "a", 1, "k", strings.Repeat("x", 300)),
	} {
		if got := fmt.Sprint(Check(r)); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestCountersAddAndGaugesGoWithTheirObject(t *testing.T) {
	s := NewPluginSeries(prometheus.NewRegistry())
	for _, name := range []string{"a", "a", "b"} {
		if err := errors.Join(s.Record("p", 3, object(name), request(abi.MetricCounter, "c", 2)), s.Record("p", 3, object(name), request(abi.MetricGauge, "g", 5))); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Record("p", 3, object("c"), request(abi.MetricGauge, "g", 1)); !errors.Is(err, ErrTooManySeries) {
		t.Errorf("a fourth series: %v", err)
	}
	if err := s.Record("q", 3, object("a"), request(abi.MetricGauge, "c", 1)); err == nil {
		t.Error("another plugin changes the type of a metric")
	}
	s.ForgetObject(object("a"))
	want := map[string]float64{`c{plugin="p"}`: 6, `g{name="b",namespace="ns",plugin="p"}`: 5}
	if diff := cmp.Diff(want, s.Values()); diff != "" {
		t.Error(diff)
	}
}

// One bad series would fail the scrape of all.
func TestNoHistoryBreaksAScrapeOrLeaks(t *testing.T) {
	const limit = 6
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewHistogram(prometheus.HistogramOpts{Name: "own"}))
	s := NewPluginSeries(registry)
	for range 3000 {
		of := Object{Type: pick("x", "y"), Cluster: pick("", "far"), Key: types.NamespacedName{Namespace: pick("", "ns"), Name: pick("a", "b")}}
		r := request(abi.MetricType(pick("counter", "gauge")), pick("a", "b", "own", "own_count"), 1, pick("k", "l", "name"), pick("", "v", "a", `"`))
		if Check(r) == nil {
			_ = s.Record(pick("p", "q"), limit, of, r)
		}
		if random.IntN(4) == 0 {
			s.ForgetObject(of)
		}
		if _, err := registry.Gather(); err != nil || max(s.counts["p"], s.counts["q"]) > limit || s.counts["p"]+s.counts["q"] != len(s.series) {
			t.Fatal(err, s.counts, s.Values())
		}
	}
	s.forget(func(*series) bool { return true })
	if left := len(s.series) + len(s.names) + len(s.gauges) + len(s.counts); left > 0 {
		t.Errorf("%d entries are left", left)
	}
}
