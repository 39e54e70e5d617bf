package metrics

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
)

// These bound the size of one series.
const (
	maxLabels     = 10
	maxLabelValue = 256
)

var (
	// A colon is for recording rules, and two underscores in front for Prometheus itself.
	validName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]{0,127}$`)
	// hostPrefixes begin the names of the host and its libraries, some of which have no series yet.
	hostPrefixes = []string{
		"stagehost_", "controller_runtime_", "workqueue_", "rest_client_", "leader_election_", "certwatcher_", "go_", "process_", "promhttp_",
	}
	// hostLabels are added to a gauge. A counter gets only the first.
	hostLabels = []string{"plugin", "namespace", "name", "cluster"}
)

// Check says what is wrong with a plugin's request, whatever series there are.
func Check(request abi.MetricRequest) error {
	prefix := slices.IndexFunc(hostPrefixes, func(prefix string) bool { return strings.HasPrefix(request.Name, prefix) })
	switch {
	case !validName.MatchString(request.Name):
		return fmt.Errorf("%.80q cannot name a metric: begin with a letter, and use at most 128 letters, digits and underscores", request.Name)
	case prefix >= 0:
		return fmt.Errorf("metric %s begins with %s, which is the host's; begin it with the plugin's name", request.Name, hostPrefixes[prefix])
	case request.Type != abi.MetricCounter && request.Type != abi.MetricGauge:
		return fmt.Errorf("metric %s has type %.40q, and not counter or gauge", request.Name, request.Type)
	case request.Type == abi.MetricCounter && request.Value < 0:
		return fmt.Errorf("counter %s cannot go down; use a gauge", request.Name)
	case len(request.Labels) > maxLabels:
		return fmt.Errorf("metric %s has more than %d labels", request.Name, maxLabels)
	}
	for label, value := range request.Labels {
		switch {
		case !validName.MatchString(label):
			return fmt.Errorf("%.80q cannot name a label: begin with a letter, and use at most 128 letters, digits and underscores", label)
		case label == "plugin", request.Type == abi.MetricGauge && slices.Contains(hostLabels, label):
			return fmt.Errorf("the host sets label %s of metric %s; give yours another name", label, request.Name)
		case len(value) > maxLabelValue:
			return fmt.Errorf("label %s of metric %s is longer than %d bytes", label, request.Name, maxLabelValue)
		}
	}
	return nil
}
