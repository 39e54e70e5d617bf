package sandbox

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/stagehost/stagehost/host/internal/sandbox/instrument"
)

var errInterrupted = errors.New("interrupted")

// meterFunctions are what instrumented code calls.
var meterFunctions = map[string]function{
	instrument.Yield: {i32, i32, func(in *Instance, stack []uint64) {
		if int64(uint32(stack[0])) > in.limits.Stack {
			in.abort(OverLimit("stack", Size(in.limits.Stack)))
		}
		if uint32(stack[0]) > maxKeptStack {
			in.run = nil
			in.stack = max(in.stack, int64(uint32(stack[0])))
			in.mustCharge(0)
		}
		in.checkTime()
		stack[0] = instrument.Fuel
	}},
	instrument.MemorySize: {nil, i32, func(in *Instance, stack []uint64) { stack[0] = uint64(in.pages) }},
	instrument.MemoryGrow: {i32, i32, func(in *Instance, stack []uint64) { stack[0] = uint64(in.grow(uint32(stack[0]))) }},
	instrument.TableGrow: {i32, i32, func(in *Instance, stack []uint64) {
		entries := int64(uint32(stack[0]))
		in.mustReserve(entries * tableEntrySize)
		in.tableEntries += entries
	}},
}

func (in *Instance) checkTime() {
	select {
	case <-in.done:
		in.abort(errInterrupted)
	default:
	}
	if time.Until(in.deadline) < 0 {
		in.abort(overTime("ran", in.limits.Timeout))
	}
}

func (in *Instance) grow(pages uint32) (previous uint32) {
	previous = in.pages
	if in.visibleSize()+int64(pages)*pageSize > in.limits.Memory {
		in.abort(OverLimit("memory", Size(in.limits.Memory)))
	}
	memory := in.guest.Memory()
	if missing := int64(previous) + int64(pages) - int64(memory.Size()/pageSize); missing > 0 {
		in.mustReserve(missing * pageSize)
		if _, grown := memory.Grow(uint32(missing)); !grown {
			return math.MaxUint32 // past the module's own maximum
		}
	}
	in.pages += pages
	return previous
}

func (in *Instance) sizeBesidesMemory() int64 {
	return in.tableEntries*tableEntrySize + in.varBytes + in.blocks.size()
}

// visibleSize counts against the limit. It does not depend on earlier passes.
func (in *Instance) visibleSize() int64 { return int64(in.pages)*pageSize + in.sizeBesidesMemory() }

// heldSize counts against the budget.
func (in *Instance) heldSize() int64 { return int64(in.guest.Memory().Size()) + in.sizeBesidesMemory() }

// reserve makes room for the instance to grow by n bytes.
func (in *Instance) reserve(n int64) error {
	if n <= 0 {
		return nil
	}
	if in.visibleSize()+n > in.limits.Memory {
		return OverLimit("memory", Size(in.limits.Memory))
	}
	return in.charge(n)
}

// charge has the budget cover n bytes more than the instance holds, until the pass ends.
func (in *Instance) charge(n int64) error {
	m := in.image.module
	if missing := in.heldSize() + in.stack + n - in.charged; missing > 0 {
		if !m.engine.budget.take(&m.account, missing) {
			return m.engine.budget.exhausted()
		}
		in.charged += missing
	}
	return nil
}

func (in *Instance) mustReserve(n int64) {
	if err := in.reserve(n); err != nil {
		in.abort(err)
	}
}

// mustCharge is for what the host holds on the guest's behalf, which does not count against the guest's own limit.
func (in *Instance) mustCharge(n int64) {
	if err := in.charge(n); err != nil {
		in.abort(err)
	}
}

func (in *Instance) releaseBudget() {
	m := in.image.module
	m.engine.budget.release(&m.account, in.charged)
	in.charged = 0
}

func (in *Instance) sleep(nanoseconds int64) {
	duration := time.Duration(nanoseconds)
	if duration > time.Until(in.deadline) {
		in.abort(overTime("asked to sleep", in.limits.Timeout))
	}
	select {
	case <-time.After(duration):
	case <-in.done:
		in.abort(errInterrupted)
	}
}

// wasiListener watches the WASI calls that can be slow without burning fuel, or that change the descriptor table.
func wasiListener(def api.FunctionDefinition) experimental.FunctionListener {
	name := def.Name()
	if def.ModuleName() != wasi_snapshot_preview1.ModuleName || name == "clock_time_get" {
		return nil
	}
	spoils := name == "fd_close" || name == "fd_renumber" || strings.Contains(name, "_set_")
	return experimental.FunctionListenerFunc(func(ctx context.Context, _ api.Module, _ api.FunctionDefinition, _ []uint64, _ experimental.StackIterator) {
		in := instanceOf(ctx)
		in.spoiled = in.spoiled || spoils
		in.checkTime()
	})
}
