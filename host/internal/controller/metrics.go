package controller

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// No label takes its value from a guest's output, so a plugin cannot make series without end.
var (
	factory = promauto.With(metrics.Registry)
	buckets = []float64{.0005, .002, .01, .05, .25, 1, 5, 30}

	passCount = factory.NewCounterVec(prometheus.CounterOpts{Name: "stagehost_passes_total", Help: "Passes that ended."}, []string{"type", "outcome"})
	passTime  = factory.NewHistogramVec(prometheus.HistogramOpts{Name: "stagehost_pass_duration_seconds", Help: "Time of a pass.", Buckets: buckets}, []string{"type"})

	phaseCount = factory.NewCounterVec(prometheus.CounterOpts{Name: "stagehost_phases_total", Help: "Phases that ended."},
		[]string{"type", "plugin", "stage", "phase", "outcome"})
	phaseTime = factory.NewHistogramVec(prometheus.HistogramOpts{Name: "stagehost_phase_duration_seconds", Help: "Time of a phase, with its host calls.", Buckets: buckets},
		[]string{"type", "plugin", "stage", "phase"})
	faultCount = factory.NewCounterVec(prometheus.CounterOpts{Name: "stagehost_plugin_faults_total", Help: "Phases that crashed, timed out or broke a limit."},
		[]string{"type", "plugin", "reason"})

	childrenRemoved = factory.NewCounterVec(prometheus.CounterOpts{Name: "stagehost_children_removed_total", Help: "Children that the host deleted, recreated or let go."},
		[]string{"type", "action"})

	callTime = factory.NewHistogramVec(prometheus.HistogramOpts{Name: "stagehost_host_call_duration_seconds", Help: "Time of a host call.", Buckets: buckets},
		[]string{"type", "plugin", "import"})
	callFailures = factory.NewCounterVec(prometheus.CounterOpts{Name: "stagehost_host_call_errors_total", Help: "Host calls that were answered with an error."},
		[]string{"type", "plugin", "import", "reason"})

	pluginReady  = prometheus.NewDesc("stagehost_plugin_ready", "Whether the wanted version of a plugin serves here.", []string{"plugin", "reason"}, nil)
	pluginPulled = prometheus.NewDesc("stagehost_plugin_pulled", "Whether the last look at a plugin's source went well.", []string{"plugin", "reason"}, nil)
	pluginInfo   = prometheus.NewDesc("stagehost_plugin_info", "The version of a plugin that serves here.", []string{"plugin", "version", "digest"}, nil)
	objectCount  = prometheus.NewDesc("stagehost_objects", "Objects, by the outcome of their last pass.", []string{"type", "outcome"}, nil)
	guestMemory  = prometheus.NewDesc("stagehost_guest_memory_bytes", "Guest memory of the running passes.", nil, nil)
	memoryBudget = prometheus.NewDesc("stagehost_guest_memory_budget_bytes", "The bound on that.", nil, nil)
	moduleCount  = prometheus.NewDesc("stagehost_modules_compiled", "Modules whose machine code is in memory.", nil, nil)
)

func forgetSeries(label, value string) {
	for _, vector := range []*prometheus.MetricVec{
		passCount.MetricVec, passTime.MetricVec, phaseCount.MetricVec, phaseTime.MetricVec, faultCount.MetricVec, callTime.MetricVec, callFailures.MetricVec,
		childrenRemoved.MetricVec,
	} {
		vector.DeletePartialMatch(prometheus.Labels{label: value})
	}
}

// gauges are read off the host when they are scraped.
type gauges struct{ *Controller }

// exportGauges has no effect for a second host in one process.
func (c *Controller) exportGauges() (stop func()) {
	if metrics.Registry.Register(gauges{c}) != nil {
		return func() {}
	}
	return func() { metrics.Registry.Unregister(gauges{c}) }
}

func (gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{pluginReady, pluginPulled, pluginInfo, objectCount, guestMemory, memoryBudget, moduleCount} {
		descriptions <- d
	}
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	set := func(d *prometheus.Desc, value int64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, float64(value), labels...); err == nil {
			out <- metric
		}
	}
	modules, bytes := g.options.Engine.Usage()
	set(moduleCount, int64(modules))
	set(guestMemory, bytes)
	set(memoryBudget, g.options.Engine.MemoryBudget())

	for name, serving := range g.catalog.All() { // none on a standby
		if v := serving.Current; v != nil {
			set(pluginInfo, 1, name, v.Version, v.Revision.Digest)
		}
		if obj := g.plugins.records.get(name); obj != nil {
			own, _ := g.options.Shard.standing(obj.Status)
			for d, conditionType := range map[*prometheus.Desc]string{pluginReady: pipeline.ConditionReady, pluginPulled: conditionPulled} {
				if condition := meta.FindStatusCondition(own.Conditions, conditionType); condition != nil {
					set(d, map[metav1.ConditionStatus]int64{metav1.ConditionTrue: 1}[condition.Status], name, condition.Reason)
				}
			}
		}
	}
	counts := map[[2]string]int64{}
	for _, r := range g.types.runners() {
		r.mu.Lock()
		for _, t := range r.tracked {
			if t.last != nil {
				counts[[2]string{r.name, t.last.Outcome}]++
			}
		}
		r.mu.Unlock()
	}
	for labels, count := range counts {
		set(objectCount, count, labels[:]...)
	}
}

// forgetMetrics removes the series of a controller that has stopped. controller-runtime keeps its vectors private,
// but its registry hands one over when asked to register its double.
func forgetMetrics(name string) {
	const label = "controller"
	forgetSeries("type", name)
	families, _ := metrics.Registry.Gather()
	for _, family := range families {
		var labels []string
		var perController bool
		for _, pair := range family.GetMetric()[0].GetLabel() {
			labels, perController = append(labels, pair.GetName()), perController || pair.GetName() == label
		}
		if !perController {
			continue
		}
		double := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: family.GetName(), Help: family.GetHelp()}, labels)
		err := metrics.Registry.Register(double)
		if err == nil {
			metrics.Registry.Unregister(double)
		}
		if registered, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
			if vector, ok := registered.ExistingCollector.(interface{ DeletePartialMatch(prometheus.Labels) int }); ok {
				vector.DeletePartialMatch(prometheus.Labels{label: name})
			}
		}
	}
}
