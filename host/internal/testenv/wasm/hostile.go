package wasm

import "slices"

// Attack is a module that tries to hurt its host in a phase.
type Attack struct {
	Name   string
	Module Module
	// Reason and Message are what its pass must end with.
	Reason, Message string
}

// Attacks returns one for each way out of the sandbox that has been thought of.
func Attacks() []Attack {
	const crashed, timeout, limit = "PluginCrashed", "PluginTimeout", "PluginLimitExceeded"
	// Each function calls the next twice, which takes 2^60 calls with no loop and a shallow stack.
	var tree []Code
	for i := range 60 {
		tree = append(tree, slices.Repeat(Call(FirstFunction+i+1), 2))
	}
	const big = 1024 // pages
	fill := Seq(I32(0), I32(1), I32(big<<16), MemoryFill)
	return []Attack{
		{"loop", Module{Run: Forever()}, timeout, "time limit"},
		{"loop-inside-loop", Module{Run: Forever(Forever())}, timeout, "time limit"},
		{"call-tree", Module{Run: Call(FirstFunction), Functions: append(tree, nil)}, timeout, "time limit"},
		{"recursion", Module{Run: Call(FirstFunction), Functions: []Code{Call(FirstFunction)}}, limit, "stack limit"},
		{"fills-in-a-loop", Module{Pages: big, Run: Forever(fill)}, timeout, "time limit"},
		{"fills-with-no-loop", Module{Pages: big, Run: slices.Repeat(fill, 5000)}, timeout, "time limit"},
		{"slow-wasi-calls", Module{Pages: 256, Run: Forever(I32(0), I32(256<<16), Call(RandomGet), Drop)}, timeout, "time limit"},
		{"grow-memory", Module{Run: Forever(I32(64), MemoryGrow, Drop)}, limit, "memory limit"},
		{"grow-memory-at-once", Module{Run: Seq(I32(-1), MemoryGrow, Drop)}, limit, "memory limit"},
		{"grow-table", Module{Run: Forever(NullRef, I32(4<<20), TableGrow, Drop)}, limit, "memory limit"},
		{"grow-table-at-once", Module{Run: Seq(NullRef, I32(1<<30), TableGrow, Drop)}, limit, "memory limit"},
		{"grow-blocks", Module{Run: Forever(I64(16<<20), Call(Alloc), Drop)}, limit, "memory limit"},
		{"grow-blocks-at-once", Module{Run: Seq(I64(-1), Call(Alloc), Drop)}, limit, "memory limit"},
		{"flood-logs", Module{Run: Forever(I64(0), Call(LogInfo))}, limit, "logs limit"},
		{"huge-output", Module{Run: Seq(I64(8<<20), Call(Alloc), I64(8<<20), Call(OutputSet))}, limit, "output limit"},
		{"output-at-bad-offset", Module{Run: Seq(I64(1<<40), I64(8), Call(OutputSet))}, crashed, "outside its Extism memory"},
		{"output-of-bad-length", Module{Output: "{}", Run: Seq(LocalGet, I64(-1), Call(OutputSet))}, crashed, "outside its Extism memory"},
		{"request-at-bad-offset", Module{Run: Seq(I64(12345), Call(Requeue), Drop)}, crashed, "not the start of an Extism block"},
		{"copy-from-bad-address", Module{Run: Seq(I64(8), Call(Alloc), I32(-4), I32(8), Call(BulkStore))}, crashed, "outside its memory"},
		// Extism's kernel keeps its root at offset 1, and would walk the block list for ever after this.
		{"overwrite-block-headers", Module{Run: Seq(I64(1), I64(-1), Call(StoreU64), I64(1), Call(Length), Drop)}, crashed, "outside its Extism memory"},
		{"exit", Module{Run: Seq(I32(0), Call(ProcExit))}, crashed, "exited with code 0"},
		{"trap", Module{Run: Trap}, crashed, "unreachable"},
	}
}

// CostlyToCompile is a small module whose cost in the compiler grows with the square of n: each of n locals has to be
// followed through n branches. At 5,000 that is about a gigabyte.
func CostlyToCompile(n int) Module {
	run := slices.Repeat(Seq(GlobalGet, If()), n)
	for local := range n {
		run = append(number(append(run, LocalGet[0]), local), Drop...)
	}
	return Module{Locals: n, Run: run}
}
