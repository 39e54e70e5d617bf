package instrument

import (
	"encoding/binary"
	"fmt"
	"math"
)

// reader decodes the binary format. After the first error it is empty and returns zeros, so loops end by themselves.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
	r.data = nil
}

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.data)) {
		r.fail("%w", ErrTruncated)
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) u32() uint32 {
	value, size := binary.Uvarint(r.data)
	switch {
	case size == 0:
		r.fail("%w", ErrTruncated)
	case size < 0 || size > 5 || value > math.MaxUint32:
		r.fail("a number is too large")
	default:
		r.data = r.data[size:]
		return uint32(value)
	}
	return 0
}

func (r *reader) signed(bits uint) int64 {
	var value int64
	for shift := uint(0); shift < bits; {
		b := r.byte()
		value |= int64(b&0x7f) << shift
		shift += 7
		if b&0x80 != 0 {
			continue
		}
		if shift < 64 && b&0x40 != 0 {
			value |= -1 << shift
		}
		if top := value >> (bits - 1); top == 0 || top == -1 {
			return value
		}
		break
	}
	r.fail("a number is too large")
	return 0
}

// count reads the length of a vector. Each item takes a byte at least, which keeps allocations in proportion.
func (r *reader) count() uint32 {
	n := r.u32()
	if uint64(n) > uint64(len(r.data)) {
		r.fail("%w", ErrTruncated)
		return 0
	}
	return n
}

func (r *reader) bytes() []byte { return r.take(r.u32()) }

func (r *reader) index(what string, count uint32) uint32 {
	index := r.u32()
	if index >= count {
		r.fail("%s %d does not exist", what, index)
		return 0
	}
	return index
}

const (
	typeI32       = 0x7f
	typeV128      = 0x7b
	typeFuncRef   = 0x70
	typeExternRef = 0x6f
	typeEmpty     = 0x40
	typeFunc      = 0x60
)

func isNumber(t byte) bool    { return t > typeV128 && t <= typeI32 }
func isReference(t byte) bool { return t == typeFuncRef || t == typeExternRef }
func isValue(t byte) bool     { return isNumber(t) || t == typeV128 || isReference(t) }

func (r *reader) typeOf(valid func(byte) bool) byte {
	t := r.byte()
	if !valid(t) {
		r.fail("type %#x is not allowed here in WebAssembly 2.0", t)
	}
	return t
}

type buffer []byte

func (b *buffer) op(code ...byte) { *b = append(*b, code...) }
func (b *buffer) u32(v uint32)    { *b = binary.AppendUvarint(*b, uint64(v)) }

func (b *buffer) opIndex(code byte, index uint32) {
	b.op(code)
	b.u32(index)
}

func (b *buffer) bytes(data []byte) {
	b.u32(uint32(len(data)))
	b.op(data...)
}

func (b *buffer) signed(v int64) {
	for v < -64 || v > 63 {
		b.op(byte(v) | 0x80)
		v >>= 7
	}
	b.op(byte(v) & 0x7f)
}

func (b *buffer) constant(v uint32) {
	b.op(opI32Const)
	b.signed(int64(v))
}

// placeholder writes a constant of fixed width, for fill to set later.
func (b *buffer) placeholder() (at int) {
	b.op(opI32Const, 0x80, 0x80, 0x80, 0x80, 0)
	return len(*b) - 5
}

func (b *buffer) fill(at int, v uint32) {
	for i := range 5 {
		(*b)[at+i] |= byte(v>>(7*i)) & 0x7f
	}
}
