package abi

// MetricRequest is the request of metric.
type MetricRequest struct {
	Name   string            `json:"name"`
	Type   MetricType        `json:"type"`
	Value  float64           `json:"value"`
	Labels map[string]string `json:"labels,omitempty"`
}

// MetricType says what a value does to its series.
type MetricType string

// A value is added to a counter, and replaces that of a gauge. A gauge belongs to the reconciled object.
const (
	MetricCounter MetricType = "counter"
	MetricGauge   MetricType = "gauge"
)
