package guest

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// Each call starts with the counts that start-up left, so the guest sends what has changed, and the host adds that up.

// libraryPrefixes begin the names of metrics that the host has too, and that would say nothing of the operator here.
var libraryPrefixes = []string{
	"controller_runtime_", "workqueue_", "rest_client_", "leader_election_", "certwatcher_", "go_", "process_",
}

// MetricHooks are what the edited Prometheus client has noted.
type MetricHooks struct {
	// Collectors returns those of controller-runtime's registry.
	Collectors func() []prometheus.Collector
	// TakeChanges returns the gauges that were set, and the series that were deleted, since it was last called.
	TakeChanges func() (set map[prometheus.Metric]bool, deleted []wire.Sample)
}

type ownMetrics struct {
	// counting are the collectors that the operator's code changes, and scraped those that work their values out when asked.
	counting, scraped []prometheus.Collector
	// sent is what the host has been told of each series, or start-up has left.
	sent map[prometheus.Metric]wire.Sample
}

func (m *ownMetrics) begin(hooks MetricHooks) {
	for _, collector := range hooks.Collectors() {
		names := namesOf(collector)
		if len(names) > 0 && hasAnyPrefix(names[0], libraryPrefixes) {
			continue
		}
		switch collector.(type) {
		case prometheus.Counter, prometheus.Gauge, prometheus.Observer,
			*prometheus.CounterVec, *prometheus.GaugeVec, *prometheus.HistogramVec, *prometheus.SummaryVec:
			m.counting = append(m.counting, collector)
		default:
			m.scraped = append(m.scraped, collector)
		}
	}
	m.sent = collect(m.counting)
	hooks.TakeChanges()
}

// drain returns what a function sends.
func drain[T any](send func(chan<- T)) (all []T) {
	values := make(chan T)
	go func() {
		defer close(values)
		send(values)
	}()
	for value := range values {
		all = append(all, value)
	}
	return all
}

// NameOf returns the name of a metric, which a Desc does not export.
func NameOf(description *prometheus.Desc) string {
	return field(reflect.ValueOf(description), "fqName").String()
}

func namesOf(collector prometheus.Collector) (names []string) {
	for _, description := range drain(collector.Describe) {
		names = append(names, NameOf(description))
	}
	return names
}

func collect(collectors []prometheus.Collector) map[prometheus.Metric]wire.Sample {
	samples := map[prometheus.Metric]wire.Sample{}
	for _, collector := range collectors {
		for _, metric := range drain(collector.Collect) {
			if sample, isValid := sampleOf(metric); isValid {
				samples[metric] = sample
			}
		}
	}
	return samples
}

func sampleOf(metric prometheus.Metric) (_ wire.Sample, isValid bool) {
	var written dto.Metric
	if metric.Write(&written) != nil {
		return wire.Sample{}, false
	}
	sample := wire.Sample{Name: NameOf(metric.Desc()), Labels: map[string]string{}, Mode: wire.SampleSet}
	for _, pair := range written.GetLabel() {
		sample.Labels[pair.GetName()] = pair.GetValue()
	}
	switch {
	case written.Counter != nil:
		sample.Type, sample.Value = "counter", written.Counter.GetValue()
	case written.Histogram != nil:
		sample.Type, sample.Value, sample.Count = "histogram", written.Histogram.GetSampleSum(), written.Histogram.GetSampleCount()
		for _, bucket := range written.Histogram.GetBucket() {
			if !math.IsInf(bucket.GetUpperBound(), 0) {
				sample.Buckets = append(sample.Buckets, wire.Bucket{Bound: bucket.GetUpperBound(), Count: bucket.GetCumulativeCount()})
			}
		}
	case written.Summary != nil:
		sample.Type, sample.Value, sample.Count = "summary", written.Summary.GetSampleSum(), written.Summary.GetSampleCount()
	default:
		sample.Type, sample.Value = "gauge", cmp.Or(written.Gauge.GetValue(), written.Untyped.GetValue())
	}
	return sample, !math.IsNaN(sample.Value) && !math.IsInf(sample.Value, 0) // JSON has neither
}

// since returns what must be added to an earlier sample of the same series, or to none, to give this one.
func since(earlier, now wire.Sample) wire.Sample {
	now.Mode = wire.SampleAdd
	now.Value -= earlier.Value
	now.Count -= earlier.Count
	now.Buckets = slices.Clone(now.Buckets)
	for i, bucket := range earlier.Buckets {
		now.Buckets[i].Count -= bucket.Count
	}
	return now
}

func (o *Operator) sendMetrics() {
	set, deleted := o.platform.Metrics.TakeChanges()
	changes := wire.Metrics{Deleted: slices.DeleteFunc(deleted, func(s wire.Sample) bool { return hasAnyPrefix(s.Name, libraryPrefixes) })}
	now := collect(o.metrics.counting)
	for metric, sample := range now {
		earlier, isKnown := o.metrics.sent[metric]
		switch change := since(earlier, sample); {
		case set[metric]:
			changes.Samples = append(changes.Samples, sample)
		case !isKnown || change.Value != 0 || change.Count != 0:
			changes.Samples = append(changes.Samples, change)
		}
	}
	o.metrics.sent = now
	o.sendSamples(changes)
}

// scrape sends what no call changes: the values from start-up, and those of the operator's own collectors.
func (o *Operator) scrape() {
	var all wire.Metrics
	for _, sample := range o.metrics.sent {
		sample.Mode = wire.SampleStart
		all.Samples = append(all.Samples, sample)
	}
	for _, collector := range o.metrics.scraped {
		for _, name := range namesOf(collector) {
			all.Deleted = append(all.Deleted, wire.Sample{Name: name})
		}
		for _, metric := range drain(collector.Collect) {
			if sample, isValid := sampleOf(metric); isValid {
				all.Samples = append(all.Samples, sample)
			}
		}
	}
	o.sendSamples(all)
}

func (o *Operator) sendSamples(metrics wire.Metrics) {
	if len(metrics.Deleted)+len(metrics.Samples) == 0 {
		return
	}
	// In a fixed order, so that a replay makes the same call.
	slices.SortFunc(metrics.Samples, func(a, b wire.Sample) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(fmt.Sprint(a.Labels), fmt.Sprint(b.Labels)))
	})
	if err := o.call(wire.ImportMetrics, metrics, nil); err != nil {
		o.manager.log.Error(err, "Cannot set a metric")
	}
}
