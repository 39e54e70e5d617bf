package instrument

// dispatch is how Go's compiler makes jumps, which wasm lacks. A function is one loop that begins
//
//	block block ... block  local.get pc  br_table ...
//
// and every jump, forward ones too, sets pc and branches to the loop's head, where fuel is checked. A forward
// jump can go to its block directly, and needs no check.
type dispatch struct {
	local int64
	// remaining is the number of unread bytes at the first block's type.
	remaining int
	// targets holds, for each value of the local, the block that it leads out of, counted from the outermost.
	targets []int
}

// findDispatch looks ahead from the head of a loop.
func (f *function) findDispatch() *dispatch {
	r := *f.r
	d := &dispatch{remaining: len(r.data) - 1}
	var blocks int
	op := r.byte()
	for ; op == opBlock && r.byte() == typeEmpty; op = r.byte() {
		blocks++
	}
	d.local = int64(r.u32())
	if op != opLocalGet || r.byte() != opBrTable {
		return nil
	}
	for range r.count() {
		d.targets = append(d.targets, blocks-1-int(r.u32()))
	}
	if r.err != nil {
		return nil
	}
	return d
}

// shortcut returns the label that an unconditional branch would end up at by way of a dispatch, if that block
// is still open, and otherwise the label itself.
func (f *function) shortcut(label uint32) uint32 {
	loop := len(f.blocks) - 1 - int(label)
	d, set, value := f.blocks[loop].dispatch, f.recent[0], f.recent[1]
	if d == nil || set != (instruction{opLocalSet, d.local}) || value.op != opI32Const || value.operand < 0 || value.operand >= int64(len(d.targets)) {
		return label
	}
	nth := d.targets[value.operand]
	target := loop + 1 + nth
	// Each of the blocks takes two bytes, which tells it from a later one at the same depth.
	if nth < 0 || target >= len(f.blocks) || f.blocks[target].remaining != d.remaining-2*nth {
		return label
	}
	return uint32(len(f.blocks) - 1 - target)
}

// skipTableAtEntry goes before a br_table. A Go function begins with one on its first parameter, which is 0 unless a
// goroutine resumes. A test for 0 costs each call much less than a jump through the table.
func (f *function) skipTableAtEntry() {
	const pc = 0
	if f.recent[0] != (instruction{opLocalGet, pc}) {
		return
	}
	ahead := *f.r
	ahead.count()
	first := ahead.index("label", uint32(len(f.blocks)))
	if ahead.err != nil || !f.blocks[len(f.blocks)-1-int(first)].isPlain {
		return
	}
	f.out.opIndex(opLocalGet, pc)
	f.out.op(opI32Eqz)
	f.out.opIndex(opBrIf, first)
}
