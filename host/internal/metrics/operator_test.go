package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

func TestAnOperatorsSamplesAddUp(t *testing.T) {
	registry := prometheus.NewRegistry()
	s := NewPluginSeries(registry)
	observed := func(value float64, below uint64) wire.Sample {
		return wire.Sample{Name: "sizes", Type: "histogram", Mode: wire.SampleAdd, Value: value, Count: 1, Buckets: []wire.Bucket{{Bound: 5, Count: below}}}
	}
	gauge := func(mode wire.SampleMode, name string, value float64) wire.Sample {
		return wire.Sample{Name: "level", Type: "gauge", Mode: mode, Value: value, Labels: map[string]string{"name": name, "plugin": "theirs"}}
	}
	for _, request := range []wire.Metrics{
		{Samples: []wire.Sample{observed(2, 1), gauge(wire.SampleStart, "a", 1), gauge(wire.SampleSet, "b", 9)}},
		{Samples: []wire.Sample{observed(7, 0), gauge(wire.SampleAdd, "a", 2), gauge(wire.SampleStart, "a", 1)}},
		{Deleted: []wire.Sample{{Name: "level", Labels: map[string]string{"name": "b"}}}},
	} {
		if err := s.RecordOperator("op", 3, request); err != nil {
			t.Fatal(err)
		}
	}
	// Each of these is refused, and costs the scrape nothing.
	for _, sample := range []wire.Sample{{Name: "go_x", Type: "gauge"}, {Name: "x", Type: "other"}, {Name: "sizes_count", Type: "gauge"}} {
		if s.RecordOperator("op", 3, wire.Metrics{Samples: []wire.Sample{sample}}) == nil {
			t.Errorf("%+v is taken", sample)
		}
	}
	const want = `# HELP level Set by a plugin.
# TYPE level gauge
level{exported_plugin="theirs",name="a",plugin="op"} 3
# HELP sizes Set by a plugin.
# TYPE sizes histogram
sizes_bucket{plugin="op",le="5"} 1
sizes_bucket{plugin="op",le="+Inf"} 2
sizes_sum{plugin="op"} 9
sizes_count{plugin="op"} 2
`
	if err := testutil.GatherAndCompare(registry, strings.NewReader(want)); err != nil {
		t.Error(err)
	}
}
