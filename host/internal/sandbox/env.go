package sandbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"runtime/debug"
	"slices"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero/api"

	"github.com/stagehost/stagehost/host/internal/sandbox/instrument"
)

const (
	extismEnv  = "extism:host/env"
	extismUser = "extism:host/user"
	// ownEnv takes the place of extismEnv. Extism's kernel is wasm that burns no fuel, and trusts memory that the
	// guest can overwrite.
	ownEnv = "stagehost:env"
)

type function struct {
	params, results []api.ValueType
	call            func(in *Instance, stack []uint64)
}

var (
	i32      = []api.ValueType{api.ValueTypeI32}
	i64      = []api.ValueType{api.ValueTypeI64}
	i64Twice = []api.ValueType{api.ValueTypeI64, api.ValueTypeI64}
	i64I32   = []api.ValueType{api.ValueTypeI64, api.ValueTypeI32}
	bulkArgs = []api.ValueType{api.ValueTypeI64, api.ValueTypeI32, api.ValueTypeI32}
)

var envFunctions = map[string]function{
	"alloc":         {i64, i64, func(in *Instance, s []uint64) { s[0] = in.alloc(s[0]).offset }},
	"free":          {i64, nil, func(in *Instance, s []uint64) { in.free(s[0]) }},
	"length":        {i64, i64, blockLength},
	"length_unsafe": {i64, i64, blockLength},
	"load_u8":       {i64, i32, func(in *Instance, s []uint64) { s[0] = uint64(in.span(s[0], 1)[0]) }},
	"load_u64":      {i64, i64, func(in *Instance, s []uint64) { s[0] = binary.LittleEndian.Uint64(in.span(s[0], 8)) }},
	"store_u8":      {i64I32, nil, func(in *Instance, s []uint64) { in.span(s[0], 1)[0] = byte(s[1]) }},
	"store_u64":     {i64Twice, nil, func(in *Instance, s []uint64) { binary.LittleEndian.PutUint64(in.span(s[0], 8), s[1]) }},
	"memory_bytes":  {nil, i64, func(in *Instance, s []uint64) { s[0] = uint64(in.blocks.size()) }},

	"input_offset":  {nil, i64, func(in *Instance, s []uint64) { s[0] = in.input.offset }},
	"input_length":  {nil, i64, func(in *Instance, s []uint64) { s[0] = in.input.length }},
	"input_load_u8": {i64, i32, func(in *Instance, s []uint64) { s[0] = uint64(in.span(in.input.offset+s[0], 1)[0]) }},
	"input_load_u64": {i64, i64, func(in *Instance, s []uint64) {
		s[0] = binary.LittleEndian.Uint64(in.span(in.input.offset+s[0], 8))
	}},
	"output_offset": {nil, i64, func(in *Instance, s []uint64) { s[0] = in.output.offset }},
	"output_length": {nil, i64, func(in *Instance, s []uint64) { s[0] = in.output.length }},
	"output_set":    {i64Twice, nil, func(in *Instance, s []uint64) { in.setOutput(s[0], s[1]) }},
	"error_set":     {i64, nil, func(in *Instance, s []uint64) { in.errorText = string(in.bounded(in.content(s[0]))) }},

	"config_get": {i64, i64, func(_ *Instance, s []uint64) { s[0] = 0 }}, // config comes with a phase's input
	"var_get":    {i64, i64, func(in *Instance, s []uint64) { s[0] = in.store(in.vars[string(in.consume(s[0]))]) }},
	"var_set":    {i64Twice, nil, func(in *Instance, s []uint64) { in.setVar(string(in.consume(s[0])), in.consume(s[1])) }},

	"http_request": {i64Twice, i64, func(in *Instance, _ []uint64) {
		in.abort(crash("used Extism's HTTP, which is off; call http_fetch instead"))
	}},
	"http_status_code": {nil, i32, func(_ *Instance, s []uint64) { s[0] = 0 }},
	"http_headers":     {nil, i64, func(_ *Instance, s []uint64) { s[0] = 0 }},

	"get_log_level": {nil, i32, func(_ *Instance, s []uint64) { s[0] = uint64(extism.LogLevelDebug.ExtismCompat()) }},
	"log_trace":     logAt(LogDebug),
	"log_debug":     logAt(LogDebug),
	"log_info":      logAt(LogInfo),
	"log_warn":      logAt(LogWarn),
	"log_error":     logAt(LogError),
}

// memoryFunctions work on the guest's own memory and on nothing outside the instance, so they need no grant and no recording.
var memoryFunctions = map[string]function{
	"pbkdf2_sha256": {slices.Repeat(i32, 6), i32, pbkdf2SHA256},

	// These copy to and from a block in one call, where a PDK takes one for 8 bytes.
	"bulk_load":  {bulkArgs, nil, func(in *Instance, s []uint64) { copy(in.guestSpan(s[1], s[2]), in.span(s[0], uint64(uint32(s[2])))) }},
	"bulk_store": {bulkArgs, nil, func(in *Instance, s []uint64) { copy(in.span(s[0], uint64(uint32(s[2]))), in.guestSpan(s[1], s[2])) }},
}

// hostFunctions returns what a module with these imports links to.
func hostFunctions(imports []instrument.Import) []extism.HostFunction {
	var functions []extism.HostFunction
	add := func(module, name string, f function) {
		hosted := extism.NewHostFunctionWithStack(name, func(ctx context.Context, _ *extism.CurrentPlugin, stack []uint64) {
			f.call(instanceOf(ctx), stack)
		}, f.params, f.results)
		hosted.SetNamespace(module)
		functions = append(functions, hosted)
	}
	for _, name := range []string{instrument.Yield, instrument.MemorySize, instrument.MemoryGrow, instrument.TableGrow} {
		add(instrument.RuntimeModule, name, meterFunctions[name])
	}
	for _, imported := range imports {
		onMemory, isOnMemory := memoryFunctions[imported.Name]
		switch {
		case imported.Module == extismEnv:
			add(ownEnv, imported.Name, envFunctions[imported.Name])
		case imported.Module == extismUser && isOnMemory:
			add(extismUser, imported.Name, onMemory)
		case imported.Module == extismUser:
			functions = append(functions, extism.NewHostFunctionWithStack(imported.Name,
				func(ctx context.Context, _ *extism.CurrentPlugin, stack []uint64) {
					stack[0] = instanceOf(ctx).callHost(ctx, imported.Name, stack[0])
				}, i64, i64))
		}
	}
	return functions
}

func (in *Instance) callHost(ctx context.Context, name string, offset uint64) uint64 {
	request := in.content(offset)
	in.mustCharge(requestCopies * int64(len(request)))
	request = bytes.Clone(request)
	left := time.Until(in.deadline)
	response, err := in.askHost(ctx, name, request)
	if err != nil {
		in.abort(err)
	}
	// A slow API server is not the plugin's fault.
	in.deadline = time.Now().Add(left)
	in.mustCharge(2 * int64(len(response))) // the host's copy, and the guest's
	return in.store(response)
}

// askHost catches a panic of the host's, which wazero would report as a trap of the guest's.
func (in *Instance) askHost(ctx context.Context, name string, request []byte) (response []byte, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &HostPanic{Import: name, Value: value, Stack: debug.Stack()}
		}
	}()
	return in.host.Call(ctx, name, request)
}

func blockLength(in *Instance, stack []uint64) {
	if b := in.blocks.find(stack[0]); b != nil {
		stack[0] = b.length
	} else {
		stack[0] = 0
	}
}

func (in *Instance) alloc(length uint64) block {
	in.checkTime()
	in.mustReserve(in.blocks.growthFor(length))
	return in.blocks.alloc(length)
}

func (in *Instance) store(data []byte) uint64 {
	b := in.alloc(uint64(len(data)))
	copy(in.blocks.span(b.offset, b.length), data)
	return b.offset
}

// free spares the output, because some PDKs free it before they return.
func (in *Instance) free(offset uint64) { in.blocks.free(offset, in.output.offset+in.output.length) }

func (in *Instance) span(offset, length uint64) []byte {
	data := in.blocks.span(offset, length)
	if data == nil && length > 0 {
		in.abort(crash("used %d bytes at offset %d, which is outside its Extism memory", length, offset))
	}
	return data
}

func (in *Instance) guestSpan(address, length uint64) []byte {
	in.checkTime()
	data, inside := in.guest.Memory().Read(uint32(address), uint32(length))
	if !inside {
		in.abort(crash("used %d bytes at address %d, which is outside its memory", uint32(length), uint32(address)))
	}
	return data
}

// content returns a whole block. Offset 0 is the empty one.
func (in *Instance) content(offset uint64) []byte {
	in.checkTime()
	if offset == 0 {
		return nil
	}
	b := in.blocks.find(offset)
	if b == nil {
		in.abort(crash("passed offset %d, which is not the start of an Extism block", offset))
	}
	return in.blocks.span(b.offset, b.length)
}

// consume copies a block and frees it, as Extism does with what it is handed.
func (in *Instance) consume(offset uint64) []byte {
	data := bytes.Clone(in.content(offset))
	in.free(offset)
	return data
}

func (in *Instance) bounded(output []byte) []byte {
	if int64(len(output)) > in.limits.Output {
		in.abort(OverLimit("output", Size(in.limits.Output)))
	}
	return output
}

func (in *Instance) setOutput(offset, length uint64) {
	in.output = block{}
	if len(in.bounded(in.span(offset, length))) > 0 {
		in.output = block{offset: offset, length: length}
	}
}

func varSize(name string, value []byte) int64 { return int64(len(name)+len(value)) + 64 }

func (in *Instance) setVar(name string, value []byte) {
	if old, exists := in.vars[name]; exists {
		in.varBytes -= varSize(name, old)
		delete(in.vars, name)
	}
	if value == nil {
		return
	}
	in.mustReserve(varSize(name, value))
	if in.vars == nil {
		in.vars = map[string][]byte{}
	}
	in.vars[name] = value
	in.varBytes += varSize(name, value)
}
