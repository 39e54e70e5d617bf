package instrument

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/stagehost/stagehost/host/internal/testenv/wasm"
)

func TestTheOriginalCannotReachWhatIsAdded(t *testing.T) {
	for want, code := range map[string]wasm.Code{
		"global 1 does not exist":    {0x41, 0, opGlobalSet, 1},
		"local 1 does not exist":     {opLocalGet, 1},
		"function 14 does not exist": wasm.Call(14),
		"label 1 does not exist":     {opBr, 1},
		"type 14 does not exist":     {opCallIndirect, 14, 0},
		"instruction 0x12 is not":    {0x12, 0}, // a tail call, which would loop with no loop
	} {
		if _, err := Rewrite(wasm.Module{Run: code}.Bytes(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAModuleCutInsideASectionIsTruncated(t *testing.T) {
	module := wasm.Module{Description: "description"}.Bytes()
	for _, size := range []int{0, 3, 20, len(module) / 2, len(module) - 1} {
		if _, err := Rewrite(module[:size], nil); !errors.Is(err, ErrTruncated) {
			t.Errorf("at %d bytes: %v", size, err)
		}
	}
}

// jumper returns a module whose export f runs a Go-style dispatch loop with random jumps, and returns a hash of
// the blocks that it went through.
func jumper(random *rand.Rand) []byte {
	const pc, hash, steps = 0, 1, 2
	n := 1 + random.IntN(6)
	body := buffer{1, 3, typeI32, opLoop, typeEmpty}
	body.op(slices.Repeat([]byte{opBlock, typeEmpty}, n)...)
	body.op(opLocalGet, pc, opBrTable, byte(n))
	for range n + 1 {
		body.u32(uint32(random.IntN(n)))
	}
	for i := range n {
		body.op(opEnd, opLocalGet, hash, opI32Const, 31, 0x6c, opI32Const, byte(i+1), opI32Add, opLocalSet, hash)
		body.op(opLocalGet, steps, opI32Const, 1, opI32Add, opLocalTee, steps, opI32Const, 40, 0x4b, opIf, typeEmpty, opLocalGet, hash, opReturn, opEnd)
		// The jump is inside new blocks, as deep as those that have closed.
		nested := random.IntN(3)
		body.op(slices.Repeat([]byte{opBlock, typeEmpty}, nested)...)
		if random.IntN(4) > 0 {
			body.op(opI32Const, byte(random.IntN(n+2)), opLocalSet, pc, opBr, byte(n-1-i+nested))
		}
		body.op(slices.Repeat([]byte{opEnd}, nested)...)
	}
	body.op(opEnd, opLocalGet, hash, opEnd)
	return exporting(body)
}

// exporting returns a module whose export f has a body that returns an i32.
func exporting(body buffer) []byte {
	code, module := buffer{1}, buffer(slices.Clone(header))
	code.bytes(body)
	module.op(sectionType, 5, 1, typeFunc, 0, 1, typeI32, sectionFunction, 2, 1, 0, sectionExport, 5, 1, 1, 'f', externFunc, 0, sectionCode)
	module.bytes(code)
	return module
}

// comparing returns a function that runs export f of a module before and after it is rewritten.
func comparing(t *testing.T) (compare func(original []byte)) {
	runtime := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	t.Cleanup(func() { _ = runtime.Close(context.Background()) })
	host := runtime.NewHostModuleBuilder(RuntimeModule)
	for _, name := range []string{Yield, MemoryGrow, TableGrow} {
		host.NewFunctionBuilder().WithFunc(func(context.Context, uint32) uint32 { return 2000 }).Export(name)
	}
	if _, err := host.NewFunctionBuilder().WithFunc(func() uint32 { return 0 }).Export(MemorySize).Instantiate(t.Context()); err != nil {
		t.Fatal(err)
	}
	run := func(module []byte, export string) uint64 {
		instance, err := runtime.Instantiate(t.Context(), module)
		if err != nil {
			t.Fatal(err)
		}
		results, err := instance.ExportedFunction(export).Call(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return results[0]
	}
	return func(original []byte) {
		rewritten, err := Rewrite(original, nil)
		if err != nil {
			t.Fatal(err)
		}
		if want, got := run(original, "f"), run(rewritten.Wasm, GuestPrefix+"f"); got != want {
			t.Fatalf("module %x gives %d, and %d once rewritten", original, want, got)
		}
	}
}

func TestRewritingKeepsTheMeaningOfJumps(t *testing.T) {
	compare, random := comparing(t), rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		compare(jumper(random))
	}
}

func TestATableWhoseBranchesCarryAValueKeepsIt(t *testing.T) {
	comparing(t)(exporting(buffer{1, 1, typeI32, opBlock, typeI32, opI32Const, 7, opLocalGet, 0, opBrTable, 1, 0, 0, opEnd, opEnd}))
}

func TestAWrappedConstantKeepsItsValue(t *testing.T) {
	compare := comparing(t)
	for _, value := range []int64{0, -1, -25, 1 << 31, 1<<32 + 5, -1<<40 - 3, math.MaxInt64, math.MinInt64} {
		body := buffer{0, opI64Const}
		body.signed(value)
		body.op(opI32WrapI64, opEnd)
		compare(exporting(body))
	}
}

func FuzzRewrite(f *testing.F) {
	f.Add(jumper(rand.New(rand.NewPCG(1, 1))))
	f.Add(wasm.Module{Description: "d", Run: wasm.Forever(wasm.NullRef, wasm.I32(1), wasm.TableGrow, wasm.MemoryGrow, wasm.Drop)}.Bytes())
	f.Fuzz(func(t *testing.T, module []byte) {
		if rewritten, err := Rewrite(module, nil); err == nil && len(rewritten.Wasm) > 1000+40*len(module) {
			t.Errorf("%d bytes became %d", len(module), len(rewritten.Wasm))
		}
	})
}
