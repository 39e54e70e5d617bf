// Package metrics adds a plugin's own series to the host's /metrics. It needs no grant.
//
// The host refuses a bad name, and a series past the plugin's limit. That is logged, and does not fail the phase.
package metrics

import (
	"encoding/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Labels tell the series of one metric apart. They may be nil.
type Labels = map[string]string

// Add adds to a counter, which is over all objects and lasts as long as the host does.
func Add[P any](g *sdk.Group[P], name string, value float64, labels Labels) {
	record(g, abi.MetricRequest{Name: name, Type: abi.MetricCounter, Value: value, Labels: labels})
}

// Set sets a gauge of the reconciled object. It has the object's namespace and name as labels, and goes when that does.
func Set[P any](g *sdk.Group[P], name string, value float64, labels Labels) {
	record(g, abi.MetricRequest{Name: name, Type: abi.MetricGauge, Value: value, Labels: labels})
}

func record[P any](g *sdk.Group[P], metric abi.MetricRequest) {
	request, err := json.Marshal(metric)
	if err == nil {
		_, err = bridge.Ask(bridge.HostOf(g), bridge.Import{Name: abi.ImportMetric, Linked: importMetric}, request)
	}
	if err != nil {
		g.Log.Error("Cannot record a metric", "metric", metric.Name, "error", err)
	}
}
