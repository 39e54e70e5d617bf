// Package metrics is the host's instruments and the plugins' own series, in controller-runtime's registry. The lock of the other
// metrics' names comes before that of a [PluginSeries].
package metrics

import (
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
)

// The instruments. No label takes its value from a guest's output, so a plugin cannot make series without end.
var (
	Passes      = counter("stagehost_passes_total", "Passes that ended.", "type", "outcome")
	PassSeconds = histogram("stagehost_pass_duration_seconds", "Time of a pass.", "type")

	Reviews       = counter("stagehost_reviews_total", "Objects that the API server asked about.", "type", "stage", "outcome")
	ReviewSeconds = histogram("stagehost_review_duration_seconds", "Time of the answer about one object.", "type", "stage")

	Phases       = counter("stagehost_phases_total", "Phases that ended.", "type", "plugin", "stage", "phase", "outcome")
	PhaseSeconds = histogram("stagehost_phase_duration_seconds", "Time of a phase, with its host calls.", "type", "plugin", "stage", "phase")
	Faults       = counter("stagehost_plugin_faults_total", "Phases that crashed, timed out or broke a limit.", "type", "plugin", "reason")

	ChildrenRemoved = counter("stagehost_children_removed_total", "Children that the host deleted, recreated or let go.", "type", "action")

	CallSeconds = histogram("stagehost_host_call_duration_seconds", "Time of a host call.", "type", "plugin", "import")
	CallErrors  = counter("stagehost_host_call_errors_total", "Host calls that were answered with an error.", "type", "plugin", "import", "reason")
)

// vectors has every instrument.
var vectors []*prometheus.MetricVec

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := promauto.With(ctrlmetrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	vectors = append(vectors, vector.MetricVec)
	return vector
}

func histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: []float64{.0005, .002, .01, .05, .25, 1, 5, 30}}
	vector := promauto.With(ctrlmetrics.Registry).NewHistogramVec(options, labels)
	vectors = append(vectors, vector.MetricVec)
	return vector
}

// ForgetPlugin removes the series of a plugin that has been removed.
func ForgetPlugin(name string) {
	forget("plugin", name)
	OfPlugins.forget(func(stored *series) bool { return stored.plugin == name })
}

func forget(label, value string) {
	for _, vector := range vectors {
		vector.DeletePartialMatch(prometheus.Labels{label: value})
	}
}

// ForgetType removes the series of a controller that has stopped. controller-runtime keeps its vectors private,
// but its registry hands one over when asked to register its double.
func ForgetType(name string) {
	const label = "controller"
	forget("type", name)
	families, _ := ctrlmetrics.Registry.Gather()
	for _, family := range families {
		var labels []string
		for _, pair := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, pair.GetName())
		}
		if !slices.Contains(labels, label) {
			continue
		}
		double := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: family.GetName(), Help: family.GetHelp()}, labels)
		err := ctrlmetrics.Registry.Register(double)
		if err == nil {
			ctrlmetrics.Registry.Unregister(double)
		}
		if registered, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
			if vector, ok := registered.ExistingCollector.(interface{ DeletePartialMatch(prometheus.Labels) int }); ok {
				vector.DeletePartialMatch(prometheus.Labels{label: name})
			}
		}
	}
}

// SetVerdict puts how a pass or a phase ended on its span. It leaves out the message, which may hold what a plugin read.
func SetVerdict(span trace.Span, verdict v1alpha1.Verdict) {
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("stagehost.outcome", verdict.Outcome), attribute.String("stagehost.reason", verdict.Reason))
	if outcome := abi.Outcome(verdict.Outcome); outcome == abi.OutcomeRetry || outcome == abi.OutcomeStop {
		span.SetStatus(codes.Error, verdict.Reason)
	}
}
