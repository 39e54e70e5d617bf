package metrics

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// pluginHelp tells a plugin's metric from any other.
const pluginHelp = "Set by a plugin."

// ErrTooManySeries is a plugin's at its limit. The series that it has go on working.
var ErrTooManySeries = errors.New("the plugin has too many series")

// OfPlugins has the series that plugins set.
var OfPlugins = NewPluginSeries(ctrlmetrics.Registry)

// Object is the one that a gauge belongs to.
type Object struct {
	// Type is the name of the ProviderType, and Cluster is empty for the host's own.
	Type, Cluster string
	Key           types.NamespacedName
}

// PluginSeries is a Prometheus collector. It is safe for concurrent use.
type PluginSeries struct {
	others *otherNames

	mu     sync.Mutex
	series map[seriesKey]*series
	// names has the type of each metric, and gauges the series of each object.
	names  map[string]*family
	gauges map[Object]sets.Set[seriesKey]
	// counts has the number of each plugin's series.
	counts map[string]int
}

type seriesKey struct{ name, labels string }

type series struct {
	plugin string
	// object is the zero value for a counter.
	object Object
	labels prometheus.Labels
	value  float64
	// count and buckets are for a histogram or a summary, whose sum is the value.
	count   uint64
	buckets []wire.Bucket
}

type family struct {
	metricType abi.MetricType
	// counts has the number of each plugin's series under the name.
	counts map[string]int
}

// NewPluginSeries adds a collector to a registry.
func NewPluginSeries(registry ctrlmetrics.RegistererGatherer) *PluginSeries {
	s := &PluginSeries{
		others: &otherNames{registry: registry},
		series: map[seriesKey]*series{},
		names:  map[string]*family{},
		gauges: map[Object]sets.Set[seriesKey]{},
		counts: map[string]int{},
	}
	registry.MustRegister(s)
	return s
}

// Record takes a request that has passed [Check]. limit is the most series that the plugin may have.
func (s *PluginSeries) Record(plugin string, limit int, object Object, request abi.MetricRequest) error {
	// Two metrics of one name would fail every scrape. A program that embeds the host may have any.
	if s.isNewName(request.Name) && s.others.has(request.Name) {
		return fmt.Errorf("the host has a metric %s of its own; begin the name with the plugin's", request.Name)
	}
	wanted := &series{plugin: plugin, labels: prometheus.Labels{"plugin": plugin}}
	maps.Copy(wanted.labels, request.Labels)
	if request.Type == abi.MetricGauge {
		wanted.object = object
		maps.Copy(wanted.labels, prometheus.Labels{"namespace": object.Key.Namespace, "name": object.Key.Name, "cluster": object.Cluster})
	}
	maps.DeleteFunc(wanted.labels, func(_, value string) bool { return value == "" }) // to Prometheus that is no label
	key := seriesKey{request.Name, formatLabels(wanted.labels)}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.claimName(plugin, request); err != nil {
		return err
	}
	if stored := s.series[key]; stored != nil && stored.object != wanted.object {
		s.remove(key) // objects of two types have one name
	}
	if s.series[key] == nil {
		if s.counts[plugin] >= limit {
			return fmt.Errorf("%w for another of %s (the limit is %d, in spec.limits.metricSeries); use labels with fewer values", ErrTooManySeries, request.Name, limit)
		}
		s.add(key, wanted, request.Type)
	}
	if request.Type == abi.MetricGauge {
		s.series[key].value = 0
	}
	s.series[key].value += request.Value
	return nil
}

func (s *PluginSeries) isNewName(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names[name] == nil
}

// claimName lets a plugin change the type of a metric that no other has, as a new version may.
func (s *PluginSeries) claimName(plugin string, request abi.MetricRequest) error {
	if other := s.clashWithSuffix(request.Name, request.Type); other != "" {
		return fmt.Errorf("metrics %s and %s cannot both be served, since one is a part of the other", request.Name, other)
	}
	f := s.names[request.Name]
	if f == nil || f.metricType == request.Type {
		return nil
	}
	for other := range f.counts {
		if other != plugin {
			return fmt.Errorf("plugin %s has a %s %s, so it cannot be a %s too", other, f.metricType, request.Name, request.Type)
		}
	}
	for key := range s.series {
		if key.name == request.Name {
			s.remove(key)
		}
	}
	return nil
}

func (s *PluginSeries) add(key seriesKey, added *series, metricType abi.MetricType) {
	s.series[key] = added
	s.counts[added.plugin]++
	if s.names[key.name] == nil {
		s.names[key.name] = &family{metricType, map[string]int{}}
	}
	s.names[key.name].counts[added.plugin]++
	if metricType != abi.MetricGauge {
		return
	}
	if s.gauges[added.object] == nil {
		s.gauges[added.object] = sets.New[seriesKey]()
	}
	s.gauges[added.object].Insert(key)
}

func (s *PluginSeries) remove(key seriesKey) {
	removed, f := s.series[key], s.names[key.name]
	delete(s.series, key)
	for _, counts := range []map[string]int{s.counts, f.counts} {
		counts[removed.plugin]--
		if counts[removed.plugin] == 0 {
			delete(counts, removed.plugin)
		}
	}
	if len(f.counts) == 0 {
		delete(s.names, key.name)
	}
	delete(s.gauges[removed.object], key)
	if len(s.gauges[removed.object]) == 0 {
		delete(s.gauges, removed.object)
	}
}

// ForgetObject removes the gauges of an object.
func (s *PluginSeries) ForgetObject(object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.gauges[object] {
		s.remove(key)
	}
}

// ForgetObjects removes the gauges of a type that is no longer served in a cluster.
func (s *PluginSeries) ForgetObjects(typeName, cluster string) {
	s.forget(func(stored *series) bool { return stored.object.Type == typeName && stored.object.Cluster == cluster })
}

func (s *PluginSeries) forget(picks func(*series) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, stored := range s.series {
		if picks(stored) {
			s.remove(key)
		}
	}
}

// Describe sends nothing, since the names are not known in advance.
func (*PluginSeries) Describe(chan<- *prometheus.Desc) {}

// Collect is part of [prometheus.Collector].
func (s *PluginSeries) Collect(into chan<- prometheus.Metric) {
	s.mu.Lock()
	all := make([]prometheus.Metric, 0, len(s.series))
	for key, stored := range s.series {
		description := prometheus.NewDesc(key.name, pluginHelp, nil, stored.labels)
		if metric, err := metricOf(description, s.names[key.name].metricType, stored); err == nil {
			all = append(all, metric)
		}
	}
	s.mu.Unlock()
	for _, metric := range all {
		into <- metric
	}
}

// Values returns each series by its name and labels, as Prometheus writes them.
func (s *PluginSeries) Values() map[string]float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	values := map[string]float64{}
	for key, stored := range s.series {
		values[key.name+key.labels] = stored.value
	}
	return values
}

func formatLabels(labels prometheus.Labels) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+strconv.Quote(labels[name]))
	}
	return "{" + strings.Join(pairs, ",") + "}"
}
