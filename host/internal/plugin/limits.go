package plugin

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/tcp"
)

// Limits are a Plugin's limits with the defaults filled in.
type Limits struct {
	Sandbox sandbox.Limits
	Calls   hostcall.Limits
	Cache   int64
}

// ResolveLimits checks limits and fills in the defaults.
func ResolveLimits(l v1alpha1.Limits) (Limits, error) {
	var err error
	check := func(name string, value, most int64) int64 {
		if value <= 0 || value > most {
			err = cmp.Or(err, fmt.Errorf("spec.limits.%s must be above zero, and a size at most %s", name, sandbox.Size(2<<30)))
		}
		return value
	}
	size := func(name string, q *resource.Quantity, fallback int64) int64 {
		if q == nil {
			return fallback
		}
		return check(name, q.Value(), 2<<30)
	}
	duration := func(name string, d *metav1.Duration, fallback time.Duration) time.Duration {
		if d == nil {
			return fallback
		}
		return time.Duration(check(name, int64(d.Duration), 1<<60))
	}
	count := func(name string, n *int32, fallback int) int {
		if n == nil {
			return fallback
		}
		return int(check(name, int64(*n), 1<<31))
	}
	memory := size("memory", l.Memory, 128<<20)
	limits := Limits{
		Sandbox: sandbox.Limits{
			ModuleSize: size("moduleSize", l.ModuleSize, 64<<20), Memory: memory, Stack: size("stack", l.Stack, 32<<20),
			Output: size("output", l.Output, 1<<20), Logs: size("logs", l.Logs, 256<<10), Timeout: duration("timeout", l.Timeout, 10*time.Second),
		},
		Calls: hostcall.Limits{
			HostCalls: count("hostCalls", l.HostCalls, 10_000), Events: count("events", l.Events, 20), Watches: count("watches", l.Watches, 50),
			CELCost: count("celCost", l.CELCost, 10_000_000),
			Memory:  memory, State: size("state", l.State, 16<<20), Codec: size("codec", l.Codec, 32<<20),
			HTTPBody: size("httpBody", l.HTTPBody, 16<<20), HTTPTimeout: duration("httpTimeout", l.HTTPTimeout, 30*time.Second),
			TCP: tcp.Limits{
				Connections: count("tcpConnections", l.TCPConnections, 16),
				Bytes:       size("tcpBytes", l.TCPBytes, 32<<20),
				Time:        duration("tcpTimeout", l.TCPTimeout, 30*time.Second),
			},
			ExecOutput:   size("execOutput", l.ExecOutput, 1<<20),
			ExecTimeout:  duration("execTimeout", l.ExecTimeout, 30*time.Second),
			MetricSeries: count("metricSeries", l.MetricSeries, 10_000),
		},
		Cache: size("cache", l.Cache, 32<<20),
	}
	return limits, err
}
