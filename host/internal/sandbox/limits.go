package sandbox

import (
	"fmt"
	"time"
)

// Limits bound one instance. Sizes are in bytes, and every field must be set.
type Limits struct {
	// IsUrgent is for a call that another instance of the same module may be waiting for.
	IsUrgent   bool
	ModuleSize int64
	// Memory covers linear memory, tables, Extism blocks and vars.
	Memory int64
	Stack  int64
	Output int64
	Logs   int64
	// Timeout is for one call, and does not count time spent in [Host.Call].
	Timeout time.Duration
}

// FaultKind says why the sandbox ended a call.
type FaultKind int

// The kinds of fault.
const (
	Crashed FaultKind = iota + 1
	TimedOut
	LimitExceeded
)

// Fault is a call that did not return by itself. The instance cannot be called again.
type Fault struct {
	Kind    FaultKind
	Message string
	// Blameless is set if the cause lies in the host or its surroundings, and any version could have met it.
	Blameless bool
}

func (f *Fault) Error() string { return f.Message }

// HostPanic is a bug in the host, met while it answered a call. The instance cannot be called again.
type HostPanic struct {
	Import string
	Value  any
	Stack  []byte
}

func (p *HostPanic) Error() string {
	return fmt.Sprintf("the host panicked in %s (%v); that is a bug in Stagehost and not in the plugin, and the host's log has the stack", p.Import, p.Value)
}

// OverLimit is the fault for passing the limit with the given name in a Plugin's spec.limits.
func OverLimit(name, limit string) *Fault {
	return &Fault{
		Kind:    LimitExceeded,
		Message: fmt.Sprintf("went over its %s limit of %s; use less, or raise spec.limits.%s on its Plugin", name, limit, name),
	}
}

func overTime(did string, limit time.Duration) *Fault {
	return &Fault{
		Kind: TimedOut,
		Message: fmt.Sprintf("%s past its time limit of %s; end the phase with wait instead of looping or sleeping, "+
			"or raise spec.limits.timeout on its Plugin", did, limit),
	}
}

func crash(format string, args ...any) *Fault {
	return &Fault{Kind: Crashed, Message: fmt.Sprintf(format, args...)}
}

// Size writes a number of bytes as a Kubernetes quantity.
func Size(bytes int64) string {
	for _, unit := range []struct {
		shift  uint
		suffix string
	}{{30, "Gi"}, {20, "Mi"}, {10, "Ki"}} {
		if bytes > 0 && bytes%(1<<unit.shift) == 0 {
			return fmt.Sprint(bytes>>unit.shift, unit.suffix)
		}
	}
	return fmt.Sprint(bytes, " bytes")
}
