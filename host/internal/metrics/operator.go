package metrics

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// The types that only an imported operator's metrics have. A summary has no quantiles.
const (
	typeHistogram abi.MetricType = "histogram"
	typeSummary   abi.MetricType = "summary"
)

const maxBuckets = 128

// RecordOperator takes in all that it can of an imported operator's metrics, and returns the first thing that it could not.
func (s *PluginSeries) RecordOperator(plugin string, limit int, request wire.Metrics) (err error) {
	for _, sample := range request.Samples {
		// Two metrics of one name would fail every scrape.
		if s.isNewName(sample.Name) && s.others.has(sample.Name) {
			err = fmt.Errorf("the host has a metric %s of its own", sample.Name)
			request.Samples = slices.DeleteFunc(slices.Clone(request.Samples), func(other wire.Sample) bool { return other.Name == sample.Name })
		}
	}
	s.mu.Lock() // once, so that no scrape sees a series between its deletion and its return
	defer s.mu.Unlock()
	for _, deleted := range request.Deleted {
		s.deleteMatching(plugin, deleted)
	}
	for _, sample := range request.Samples {
		err = cmp.Or(err, s.recordSample(plugin, limit, sample))
	}
	return err
}

// labelsOf moves a label plugin aside, as Prometheus does with one that a target has too.
func labelsOf(sample wire.Sample) prometheus.Labels {
	labels := prometheus.Labels{}
	maps.Copy(labels, sample.Labels)
	if value, clashes := labels["plugin"]; clashes {
		labels["exported_plugin"] = value
		delete(labels, "plugin")
	}
	return labels
}

func (s *PluginSeries) deleteMatching(plugin string, deleted wire.Sample) {
	if f := s.names[deleted.Name]; f == nil || f.counts[plugin] == 0 {
		return
	}
	wanted := labelsOf(deleted)
	for key, stored := range s.series {
		matches := key.name == deleted.Name && stored.plugin == plugin
		for name, value := range wanted {
			matches = matches && stored.labels[name] == value
		}
		if matches {
			s.remove(key)
		}
	}
}

func (s *PluginSeries) recordSample(plugin string, limit int, sample wire.Sample) error {
	labels, metricType := labelsOf(sample), abi.MetricType(sample.Type)
	if err := Check(abi.MetricRequest{Name: sample.Name, Type: abi.MetricCounter, Labels: labels}); err != nil {
		return err
	}
	_, hasBound := labels["le"]
	if !slices.Contains([]abi.MetricType{abi.MetricCounter, abi.MetricGauge, typeHistogram, typeSummary}, metricType) ||
		len(sample.Buckets) > maxBuckets || hasBound && metricType == typeHistogram {
		return fmt.Errorf("metric %s has an unknown type, a label le, or more than %d buckets", sample.Name, maxBuckets)
	}
	if err := s.claimName(plugin, abi.MetricRequest{Name: sample.Name, Type: metricType}); err != nil {
		return err
	}
	labels["plugin"] = plugin
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	key := seriesKey{sample.Name, formatLabels(labels)}
	stored := s.series[key]
	switch {
	case stored == nil && s.counts[plugin] >= limit:
		return fmt.Errorf("%w for another of %s (the limit is %d, in spec.limits.metricSeries)", ErrTooManySeries, sample.Name, limit)
	case stored == nil:
		stored = &series{plugin: plugin, labels: labels}
		s.add(key, stored, metricType)
	case sample.Mode == wire.SampleStart:
		return nil
	}
	hasOtherBounds := !slices.EqualFunc(stored.buckets, sample.Buckets, func(a, b wire.Bucket) bool { return a.Bound == b.Bound })
	if sample.Mode != wire.SampleAdd || hasOtherBounds {
		stored.value, stored.count, stored.buckets = sample.Value, sample.Count, sample.Buckets
		return nil
	}
	stored.value += sample.Value
	stored.count += sample.Count
	for i, bucket := range sample.Buckets {
		stored.buckets[i].Count += bucket.Count
	}
	return nil
}

// metricOf returns a series as Prometheus' client has it.
func metricOf(description *prometheus.Desc, metricType abi.MetricType, stored *series) (prometheus.Metric, error) {
	switch metricType {
	case typeHistogram:
		buckets := map[float64]uint64{}
		for _, bucket := range stored.buckets {
			buckets[bucket.Bound] = bucket.Count
		}
		return prometheus.NewConstHistogram(description, stored.count, stored.value, buckets)
	case typeSummary:
		return prometheus.NewConstSummary(description, stored.count, stored.value, nil)
	case abi.MetricCounter:
		return prometheus.NewConstMetric(description, prometheus.CounterValue, stored.value)
	}
	return prometheus.NewConstMetric(description, prometheus.GaugeValue, stored.value)
}

// clashWithSuffix returns a metric whose series would have the same name as those of the given one, which would fail every scrape.
func (s *PluginSeries) clashWithSuffix(name string, metricType abi.MetricType) string {
	hasParts := func(t abi.MetricType) bool { return t == typeHistogram || t == typeSummary }
	for _, suffix := range []string{"_count", "_sum", "_bucket"} {
		if hasParts(metricType) && s.names[name+suffix] != nil {
			return name + suffix
		}
		if base, hasSuffix := strings.CutSuffix(name, suffix); hasSuffix && s.names[base] != nil && hasParts(s.names[base].metricType) {
			return base
		}
	}
	return ""
}
