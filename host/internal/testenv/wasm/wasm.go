// Package wasm assembles tiny plugins for tests, including those that no compiler would emit.
package wasm

import (
	"encoding/binary"
	"slices"
)

// Code is a sequence of instructions.
type Code = []byte

// The functions that every module has, by index. Its own Functions follow from FirstFunction.
const (
	Alloc     = iota // (length i64) -> offset i64
	OutputSet        // (offset, length i64)
	StoreU64         // (offset, value i64)
	LoadU64          // (offset i64) -> i64
	Length           // (offset i64) -> i64
	LogInfo          // (offset i64)
	BulkStore        // (offset i64, address, length i32)
	Requeue          // (offset i64) -> offset i64
	ProcExit         // (code i32)
	RandomGet        // (address, length i32) -> i32
	FDClose          // (fd i32) -> i32
	describe
	run
	FirstFunction // () -> ()
)

// Instructions with no operands, or with the only ones that make sense here.
var (
	Drop       = Code{0x1a}
	Return     = Code{0x0f}
	Trap       = Code{0x00}
	Add        = Code{0x6a}
	Sub        = Code{0x6b}
	Add64      = Code{0x7c}
	IsZero     = Code{0x45}
	Load       = Code{0x28, 2, 0}
	Store      = Code{0x36, 2, 0}
	MemorySize = Code{0x3f, 0}
	MemoryGrow = Code{0x40, 0}
	MemoryFill = Code{0xfc, 11, 0}
	NullRef    = Code{0xd0, 0x70}
	IsNull     = Code{0xd1}
	TableGet   = Code{0x25, 0}
	TableSet   = Code{0x26, 0}
	TableGrow  = Code{0xfc, 15, 0}
	// Each module has one mutable i32 global, and each function one i64 local.
	GlobalGet = Code{0x23, 0}
	GlobalSet = Code{0x24, 0}
	LocalGet  = Code{0x20, 0}
	LocalSet  = Code{0x21, 0}
)

// Seq joins instructions.
func Seq(code ...Code) Code { return slices.Concat(code...) }

// I32 and I64 push a constant.
func I32(v int32) Code { return signed(Code{0x41}, int64(v)) }

// I64 is as [I32].
func I64(v int64) Code { return signed(Code{0x42}, v) }

// Call calls a function by index.
func Call(function int) Code { return number(Code{0x10}, function) }

// Ref pushes a reference to an exported function.
func Ref() Code { return Code{0xd2, run} }

// Forever repeats its body.
func Forever(body ...Code) Code { return Seq(Code{0x03, 0x40}, Seq(body...), Code{0x0c, 0, 0x0b}) }

// If runs its body if the value on the stack is not zero.
func If(body ...Code) Code { return Seq(Code{0x04, 0x40}, Seq(body...), Code{0x0b}) }

// Module is a plugin. The zero value has no description, and phases that continue.
type Module struct {
	Description string
	// Output is what a phase outputs before Run.
	Output string
	// Run, Describe and Start are run by the two exports and at start-up. An export then returns 0.
	Run, Describe, Start Code
	Functions            []Code
	// Pages and TableSize default to 16 and 1.
	Pages, TableSize int
	// Elements is the length of a passive segment of function references.
	Elements int
	// Locals is how many each function has besides its one.
	Locals int
	// NoExports leaves the two exports out, and Import adds an import from extism:host/user.
	NoExports bool
	Import    string
}

// Bytes assembles the module.
func (m Module) Bytes() []byte {
	const i32, i64 = 0x7f, 0x7e
	signatures := [][2]Code{
		Alloc: {{i64}, {i64}}, OutputSet: {{i64, i64}}, StoreU64: {{i64, i64}}, LoadU64: {{i64}, {i64}}, Length: {{i64}, {i64}},
		LogInfo: {{i64}}, BulkStore: {{i64, i32, i32}}, Requeue: {{i64}, {i64}}, ProcExit: {{i32}}, RandomGet: {{i32, i32}, {i32}},
		FDClose: {{i32}, {i32}}, describe: {nil, {i32}}, run: {nil, {i32}}, FirstFunction: {},
	}
	const env, user, wasi = "extism:host/env", "extism:host/user", "wasi_snapshot_preview1"
	requeue := "requeue"
	if m.Import != "" {
		requeue = m.Import
	}
	var types, imports []Code
	for _, s := range signatures {
		types = append(types, Seq(Code{0x60}, sized(s[0]), sized(s[1])))
	}
	for i, name := range [][2]string{
		{env, "alloc"}, {env, "output_set"}, {env, "store_u64"}, {env, "load_u64"}, {env, "length"}, {env, "log_info"},
		{user, "bulk_store"}, {user, requeue}, {wasi, "proc_exit"}, {wasi, "random_get"}, {wasi, "fd_close"},
	} {
		imports = append(imports, Seq(sized(Code(name[0])), sized(Code(name[1])), Code{0, byte(i)}))
	}

	const dataAt = 1024
	bodies := []Code{
		Seq(emit(dataAt, len(m.Description)), m.Describe, I32(0)),
		Seq(emit(dataAt+len(m.Description), len(m.Output)), m.Run, I32(0)),
	}
	bodies = append(append(bodies, m.Functions...), m.Start)
	var functions, code []Code
	for i, body := range bodies {
		functions = append(functions, Code{byte(min(describe+i, FirstFunction))})
		code = append(code, sized(Seq(number(Code{1}, 1+m.Locals), Code{i64}, body, Code{0x0b})))
	}
	exports := []Code{Seq(sized(Code("memory")), Code{2, 0})}
	if !m.NoExports {
		exports = append(exports, Seq(sized(Code("stagehost_describe")), Code{0, describe}), Seq(sized(Code("stagehost_run")), Code{0, run}))
	}
	return Seq(Code("\x00asm\x01\x00\x00\x00"),
		section(1, types...), section(2, imports...), section(3, functions...),
		section(4, number(Code{0x70, 0}, max(m.TableSize, 1))), section(5, number(Code{0}, max(m.Pages, 16))),
		section(6, Seq(Code{i32, 1}, I32(0), Code{0x0b})), section(7, exports...),
		Code{8}, sized(number(nil, describe+len(bodies)-1)),
		section(9, Seq(Code{1, 0}, sized(slices.Repeat(Code{run}, m.Elements)))), section(10, code...),
		section(11, Seq(Code{0}, I32(dataAt), Code{0x0b}, sized(Code(m.Description+m.Output)))))
}

// emit outputs a range of memory.
func emit(address, length int) Code {
	return Seq(I64(int64(length)), Call(Alloc), LocalSet,
		LocalGet, I32(int32(address)), I32(int32(length)), Call(BulkStore), LocalGet, I64(int64(length)), Call(OutputSet))
}

func section(id byte, items ...Code) Code {
	return Seq(Code{id}, sized(Seq(number(nil, len(items)), Seq(items...))))
}

func sized(data Code) Code { return append(number(nil, len(data)), data...) }

func number(code Code, n int) Code { return binary.AppendUvarint(code, uint64(n)) }

func signed(code Code, v int64) Code {
	for ; v < -64 || v > 63; v >>= 7 {
		code = append(code, byte(v)|0x80)
	}
	return append(code, byte(v)&0x7f)
}
