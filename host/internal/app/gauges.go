package app

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/shard"
)

var (
	pluginReady  = prometheus.NewDesc("stagehost_plugin_ready", "Whether the wanted version of a plugin serves here. Only a leader has it.", []string{"plugin", "reason"}, nil)
	pluginPulled = prometheus.NewDesc("stagehost_plugin_pulled", "Whether the last look at a plugin's source went well. Only a leader has it.", []string{"plugin", "reason"}, nil)
	pluginInfo   = prometheus.NewDesc("stagehost_plugin_info", "The version of a plugin that serves here.", []string{"plugin", "version", "digest"}, nil)
	objectCount  = prometheus.NewDesc("stagehost_objects", "Objects, by the outcome of their last pass.", []string{"type", "outcome"}, nil)
	guestMemory  = prometheus.NewDesc("stagehost_guest_memory_bytes", "Guest memory of the running passes.", nil, nil)
	memoryBudget = prometheus.NewDesc("stagehost_guest_memory_budget_bytes", "The bound on guest memory.", nil, nil)
	cacheMemory  = prometheus.NewDesc("stagehost_cache_bytes", "Cached objects, replies of the fleet, snapshots and idle instances.", nil, nil)
	cacheBudget  = prometheus.NewDesc("stagehost_cache_budget_bytes", "The bound on cached bytes.", nil, nil)
	moduleCount  = prometheus.NewDesc("stagehost_modules_compiled", "Modules whose machine code is in memory.", nil, nil)
)

// gauges are read off the host when they are scraped.
type gauges struct {
	parts  *parts
	caches *budget.Budget
	shard  shard.Shard
}

// registerGauges has no effect for a second host in one process.
func registerGauges(of *parts, caches *budget.Budget, own shard.Shard) (unregister func()) {
	collector := &gauges{parts: of, caches: caches, shard: own}
	if ctrlmetrics.Registry.Register(collector) != nil {
		return func() {}
	}
	return func() { ctrlmetrics.Registry.Unregister(collector) }
}

func (gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{pluginReady, pluginPulled, pluginInfo, objectCount, guestMemory, memoryBudget, cacheMemory, cacheBudget, moduleCount} {
		descriptions <- d
	}
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	set := func(d *prometheus.Desc, value int64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, float64(value), labels...); err == nil {
			out <- metric
		}
	}
	modules, bytes := g.parts.engine.Usage()
	set(moduleCount, int64(modules))
	set(guestMemory, bytes)
	set(memoryBudget, g.parts.engine.MemoryBudget())
	if g.caches != nil {
		set(cacheMemory, g.caches.Used())
		set(cacheBudget, g.caches.Total())
	}

	for name, serving := range g.parts.catalog.All() { // none on a standby
		if v := serving.Current; v != nil {
			set(pluginInfo, 1, name, v.Version, v.Revision.Digest)
		}
		if obj := g.parts.objects.Get(name); obj != nil {
			own, _ := g.shard.Standing(obj.Status)
			for d, conditionType := range map[*prometheus.Desc]string{pluginReady: pipeline.ConditionReady, pluginPulled: health.ConditionPulled} {
				if condition := meta.FindStatusCondition(own.Conditions, conditionType); condition != nil {
					set(d, map[metav1.ConditionStatus]int64{metav1.ConditionTrue: 1}[condition.Status], name, condition.Reason)
				}
			}
		}
	}
	counts := map[[2]string]int64{}
	for _, objects := range g.parts.types.ClusterControllers() {
		objects.CountOutcomes(counts)
	}
	for labels, count := range counts {
		set(objectCount, count, labels[:]...)
	}
}
