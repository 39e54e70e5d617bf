package instrument

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstLoad    = 0x28
	opLastStore    = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI32Eqz       = 0x45
	opI32LtS       = 0x48
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opI32WrapI64   = 0xa7
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opMisc         = 0xfc
	opVector       = 0xfd
)

// After opMisc.
const (
	opMemoryInit = 8 + iota
	opDataDrop
	opMemoryCopy
	opMemoryFill
	opTableInit
	opElemDrop
	opTableCopy
	opTableGrow
	opTableSize
	opTableFill
)

// After opVector.
const (
	opV128Const   = 12
	opV128Shuffle = 13
)

func (f *function) instruction() {
	r, out := f.r, &f.out
	op := r.byte()
	current := instruction{op: op}
	defer func() { f.recent = [2]instruction{current, f.recent[0]} }()
	switch op {
	case opUnreachable, opNop, opElse, opDrop, opSelect, opRefIsNull:
		out.op(op)
	case opBlock, opLoop, opIf, opEnd, opBr, opBrIf, opBrTable, opReturn, opCall, opCallIndirect:
		f.control(op)
	case opSelectTyped:
		if r.u32() != 1 {
			r.fail("select must name one type")
		}
		out.op(op, 1, r.typeOf(isValue))
	case opLocalGet, opLocalSet, opLocalTee:
		current.operand = int64(r.index("local", f.locals))
		out.opIndex(op, uint32(current.operand))
	case opGlobalGet, opGlobalSet:
		out.opIndex(op, r.index("global", f.globalCount))
	case opTableGet, opTableSet:
		f.Rewindable = f.Rewindable && op == opTableGet
		out.opIndex(op, r.u32())
	case opMemorySize:
		r.index("memory", 1)
		out.opIndex(opCall, f.runtimeFunc(importMemorySize))
	case opMemoryGrow:
		r.index("memory", 1)
		out.opIndex(opCall, f.runtimeFunc(importMemoryGrow))
	case opI32Const:
		current.operand = r.signed(32)
		out.op(op)
		out.signed(current.operand)
	case opRefFunc:
		out.opIndex(opGlobalGet, f.reference(r))
	case opI64Const:
		f.longConstant()
	case opF32Const, opF64Const, opRefNull:
		out.op(op)
		f.copyConstant(op, r, out)
	case opMisc:
		f.misc()
	case opVector:
		f.vector()
	default:
		out.op(op)
		if op >= opFirstLoad && op <= opLastStore {
			f.copyAddress()
		} else if op < opFirstNumeric || op > opLastNumeric {
			r.fail("instruction %#x is not in WebAssembly 2.0", op)
		}
	}
}

// longConstant shortens one that is wrapped at once. Go writes addresses and the counts of rotations so, and wazero would
// not see a constant in them.
func (f *function) longConstant() {
	value := f.r.signed(64)
	if len(f.r.data) > 0 && f.r.data[0] == opI32WrapI64 {
		f.r.byte()
		f.out.op(opI32Const)
		f.out.signed(int64(int32(value)))
		return
	}
	f.out.op(opI64Const)
	f.out.signed(value)
}

func (f *function) control(op byte) {
	r, out, depth := f.r, &f.out, uint32(len(f.blocks))
	if op == opBrTable {
		f.skipTableAtEntry()
	}
	if op == opReturn {
		out.opIndex(opBr, depth-1)
	} else {
		out.op(op)
	}
	switch op {
	case opBlock, opIf:
		opened := block{remaining: len(r.data)}
		opened.isPlain = f.copyBlockType()
		f.blocks = append(f.blocks, opened)
	case opLoop:
		f.blocks = append(f.blocks, f.chargeLoop(f.copyBlockType()))
	case opEnd:
		f.closeBlock()
	case opBr:
		out.u32(f.shortcut(r.index("label", depth)))
	case opBrIf:
		out.u32(r.index("label", depth))
	case opBrTable:
		n := r.count()
		out.u32(n)
		for range n + 1 {
			out.u32(r.index("label", depth))
		}
	case opCall:
		if callee := f.readFunc(r); r.err == nil {
			f.countCall(f.funcTypes[callee], f.leafCosts[callee])
			out.u32(f.shifted(callee))
		}
	case opCallIndirect:
		if typeIndex := r.index("type", f.declaredTypes); r.err == nil {
			f.countCall(typeIndex, smallLeaf)
			out.u32(typeIndex)
		}
		out.u32(r.u32())
	}
	f.branched = f.branched || op != opBlock
}

func (f *function) copyBlockType() (plain bool) {
	t := f.r.signed(33)
	if code := byte(t) & 0x7f; t >= int64(f.declaredTypes) || t < -64 || t < 0 && code != typeEmpty && !isValue(code) {
		f.r.fail("block type %d does not exist", t)
	}
	f.out.signed(t)
	return t == typeEmpty-0x80
}

func (f *function) copyAddress() {
	f.out.u32(f.r.index("alignment", 5))
	f.out.u32(f.r.u32())
}

func (w *rewriter) copyConstant(op byte, r *reader, out *buffer) {
	switch op {
	case opI64Const:
		out.signed(r.signed(64))
	case opF32Const:
		out.op(r.take(4)...)
	case opF64Const:
		out.op(r.take(8)...)
	case opRefNull:
		out.op(r.typeOf(isReference))
	case opRefFunc:
		out.u32(w.shifted(w.readFunc(r)))
	}
}

func (f *function) misc() {
	op := f.r.index("instruction", opTableFill+1)
	var indexes, memories int
	switch op {
	case opMemoryInit:
		f.usesSegments, indexes, memories = true, 1, 1
		f.chargeBulk(bulkShift)
	case opDataDrop:
		f.usesSegments, f.Rewindable, indexes = true, false, 1
	case opMemoryCopy:
		memories = 2
		f.chargeBulk(bulkShift)
	case opMemoryFill:
		memories = 1
		f.chargeBulk(bulkShift)
	case opTableInit, opTableCopy:
		f.Rewindable, indexes = false, 2
		f.chargeBulk(1)
	case opTableFill:
		f.Rewindable, indexes = false, 1
		f.chargeBulk(1)
	case opTableGrow:
		f.Rewindable, indexes = false, 1
		f.out.opIndex(opCall, f.runtimeFunc(importTableGrow))
	case opElemDrop:
		f.Rewindable, indexes = false, 1
	case opTableSize:
		indexes = 1
	}
	f.out.opIndex(opMisc, op)
	for range indexes {
		f.out.u32(f.r.u32())
	}
	for range memories {
		f.out.u32(f.r.index("memory", 1))
	}
}

func (f *function) vector() {
	op := f.r.index("vector instruction", 256)
	f.out.opIndex(opVector, op)
	switch {
	case op < opV128Const, op == 92, op == 93: // loads and stores
		f.copyAddress()
	case op == opV128Const, op == opV128Shuffle:
		f.out.op(f.r.take(16)...)
	case op >= 21 && op <= 34: // extract or replace a lane
		f.out.op(f.r.byte())
	case op >= 84 && op <= 91: // load or store a lane
		f.copyAddress()
		f.out.op(f.r.byte())
	}
}
