package sandbox

import (
	"bytes"

	"github.com/tetratelabs/wazero/experimental"
)

// linearMemory backs a guest's memory, and can be put back as it was.
type linearMemory interface {
	// Free does nothing: wazero calls it from inside a guest that exits. The instance calls release instead.
	experimental.LinearMemory
	snapshot() (memorySnapshot, error)
	// restore makes the memory equal to a snapshot of its own kind, followed by zeros.
	restore(memorySnapshot) error
	release()
}

type memorySnapshot interface{ close() }

// copiedMemory is the portable linearMemory.
type copiedMemory struct{ data []byte }

type copiedSnapshot []byte

func (copiedSnapshot) close() {}

func (m *copiedMemory) Reallocate(size uint64) []byte {
	m.data = append(m.data, make([]byte, size-uint64(len(m.data)))...)
	return m.data
}

func (m *copiedMemory) Free()    {}
func (m *copiedMemory) release() { m.data = nil }

func (m *copiedMemory) snapshot() (memorySnapshot, error) {
	return copiedSnapshot(bytes.Clone(m.data)), nil
}

func (m *copiedMemory) restore(s memorySnapshot) error {
	clear(m.data[copy(m.data, s.(copiedSnapshot)):])
	return nil
}
