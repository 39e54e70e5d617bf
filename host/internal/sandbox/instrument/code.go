package instrument

import "fmt"

// A unit of fuel is a byte of code, or 8 bytes of a bulk operation.
const (
	// Fuel is what a guest should be given at each yield. Go cannot preempt wazero's machine code, so it also bounds
	// how long a guest holds up the garbage collector: a few milliseconds.
	Fuel = 8 << 20
	// maxCost lets any one turn of a loop go ahead on fresh fuel.
	maxCost = Fuel / 2

	bulkShift = 3
	// smallBulk is the longest constant length that is not worth a check of its own.
	smallBulk = 256
	// smallLeaf is the longest function without calls that is not worth a check of its own. Its callers pay for it.
	smallLeaf = 256
	// maxFrame keeps the stack estimate from overflowing.
	maxFrame = 1 << 28
	// frameWeight makes stack burn fuel fast, because the host sees the stack only when fuel runs out.
	frameWeight = 4
)

func (w *rewriter) code(r *reader) {
	out := &w.out[sectionCode]
	defined := w.funcTypes[len(w.Imports):]
	if int(r.count()) != len(defined) {
		r.fail("%w: some functions have no code", ErrTruncated)
		return
	}
	*out = make(buffer, 0, len(r.data)+len(r.data)/8)
	out.u32(uint32(len(defined)) + 2)
	w.leafCosts = make([]uint32, len(w.funcTypes))
	for i, ahead := len(w.Imports), *r; i < len(w.funcTypes) && ahead.err == nil; i++ {
		if size := len(ahead.bytes()); size <= smallLeaf {
			w.leafCosts[i] = uint32(size)
		}
	}
	var f function
	var body buffer
	var allLocals int
	for i, typeIndex := range defined {
		f = function{rewriter: w, r: &reader{data: r.bytes()}, out: f.out[:0], blocks: f.blocks[:0]}
		if r.err != nil {
			return
		}
		body = f.rewrite(w.types[typeIndex], body[:0])
		if f.r.err != nil {
			r.fail("%w", fmt.Errorf("function %d: %w", len(w.Imports)+i, f.r.err))
			return
		}
		// A few bytes can declare many locals, and the compiler allocates for each.
		allLocals += int(f.locals)
		if allLocals > maxLocals+len(w.in[sectionCode]) {
			r.fail("it declares more locals than its code can use")
			return
		}
		out.bytes(body)
	}
	out.bytes([]byte{0, opEnd}) // Attach
	out.bytes(w.startBody())
}

// function rewrites one function body.
type function struct {
	*rewriter
	r      *reader
	out    buffer
	blocks []block

	locals   uint32 // also the index of the scratch local that is added
	callCost uint64 // of the calls so far, beyond their bytes
	returned uint64 // values that the calls so far left to spill, beyond one each
	branched bool   // whether control may have left the straight line from the entry
	entryAt  int    // where the entry's cost is to be filled in if a loop on that line pays it, else 0
	calls    bool
	recent   [2]instruction // the one just read, then the one before
}

// instruction is an opcode with its one operand, as far as later instructions care.
type instruction struct {
	op      byte
	operand int64
}

type block struct {
	// dispatch is set for a loop that begins with one.
	dispatch  *dispatch
	costAt    int    // where a loop's cost is to be filled in, else 0
	callCost  uint64 // the function's, at a loop's head
	remaining int    // unread bytes at the block's head, which also tells it from any other
	isPlain   bool   // whether it is no loop, and a branch to it carries no value
}

func (f *function) rewrite(t funcType, body buffer) buffer {
	size := uint32(len(f.r.data))
	if size > maxFunctionSize {
		f.r.fail("its %d bytes are more than the %d allowed", size, maxFunctionSize)
		return nil
	}
	f.copyLocals(t, &body)
	f.blocks = append(f.blocks, block{})
	for len(f.blocks) > 0 && f.r.err == nil {
		f.instruction()
	}
	if len(f.r.data) > 0 {
		f.r.fail("code follows its end")
	}

	// Spill slots are not known here, so the frame is estimated from what there is to spill.
	frame := uint32(min(64+16*(uint64(f.locals)+f.returned)+uint64(size/4), maxFrame))
	cost := uint32(min(uint64(size+frameWeight*frame)+f.callCost, maxCost))
	if f.calls {
		f.adjust(&body, f.stackGlobal(), opI32Add, frame)
	}
	if f.entryAt != 0 {
		f.out.fill(f.entryAt, cost)
	} else if f.calls || size > smallLeaf {
		f.adjust(&body, f.fuelGlobal(), opI32Sub, cost)
		f.yieldIfEmpty(&body)
	}
	// The original body becomes a block, so that every way out passes the code after it.
	body.op(opBlock)
	switch len(t.results) {
	case 0:
		body.op(typeEmpty)
	case 1:
		body.op(t.results[0])
	default:
		body.signed(int64(f.addType(nil, t.results)))
	}
	body.op(f.out...)
	if f.calls {
		f.adjust(&body, f.stackGlobal(), opI32Sub, frame)
	}
	return append(body, opEnd)
}

func (f *function) copyLocals(t funcType, out *buffer) {
	total := uint64(len(t.params))
	groups := f.r.count()
	out.u32(groups + 1)
	for range groups {
		n := f.r.u32()
		total += uint64(n)
		out.u32(n)
		out.op(f.r.typeOf(isValue))
	}
	if total > maxLocals {
		f.r.fail("its %d locals are more than the %d allowed", total, maxLocals)
	}
	f.locals = uint32(total)
	out.op(1, typeI32)
}

func (f *function) adjust(out *buffer, global uint32, op byte, amount uint32) {
	out.opIndex(opGlobalGet, global)
	out.constant(amount)
	out.op(op)
	out.opIndex(opGlobalSet, global)
}

// yieldIfEmpty runs the instructions in then after a yield.
func (f *function) yieldIfEmpty(out *buffer, then ...byte) {
	out.opIndex(opGlobalGet, f.fuelGlobal())
	out.constant(0)
	out.op(opI32LtS, opIf, typeEmpty)
	out.opIndex(opGlobalGet, f.stackGlobal())
	out.opIndex(opCall, f.runtimeFunc(importYield))
	out.opIndex(opGlobalSet, f.fuelGlobal())
	out.op(then...)
	out.op(opEnd)
}

// chargeLoop makes each turn pay for the loop's whole body. Go wraps a function in one loop, which then pays for
// the entry too.
func (f *function) chargeLoop(plain bool) block {
	var loop block
	f.out.opIndex(opGlobalGet, f.fuelGlobal())
	if at := f.out.placeholder(); !f.branched && f.entryAt == 0 {
		f.entryAt = at
	} else {
		loop = block{costAt: at, callCost: f.callCost, remaining: len(f.r.data)}
	}
	f.out.op(opI32Sub)
	f.out.opIndex(opGlobalSet, f.fuelGlobal())
	if plain {
		// Starting the turn again keeps the call off the hot path, where joining it would cost reloads.
		f.yieldIfEmpty(&f.out, opBr, 1)
		loop.dispatch = f.findDispatch()
	} else {
		f.yieldIfEmpty(&f.out)
	}
	return loop
}

// countCall notes the work and the stack that a call's few bytes do not show.
func (f *function) countCall(typeIndex, calleeCost uint32) {
	t := f.types[typeIndex]
	f.calls = true
	f.callCost += uint64(calleeCost) + uint64(len(t.params)+len(t.results))
	f.returned += uint64(max(len(t.results)-1, 0))
}

// chargeBulk pays for the length on top of the stack.
func (f *function) chargeBulk(shift uint32) {
	if length := f.recent[0]; length.op == opI32Const && length.operand >= 0 && length.operand <= smallBulk {
		return
	}
	f.out.opIndex(opLocalTee, f.locals)
	f.out.opIndex(opGlobalGet, f.fuelGlobal())
	f.out.opIndex(opLocalGet, f.locals)
	f.out.constant(shift)
	f.out.op(opI32ShrU, opI32Sub)
	f.out.opIndex(opGlobalSet, f.fuelGlobal())
	f.yieldIfEmpty(&f.out)
}

func (f *function) closeBlock() {
	last := f.blocks[len(f.blocks)-1]
	f.blocks = f.blocks[:len(f.blocks)-1]
	if last.costAt != 0 {
		cost := uint64(last.remaining-len(f.r.data)) + 16 + f.callCost - last.callCost
		f.out.fill(last.costAt, uint32(min(cost, maxCost)))
	}
}
