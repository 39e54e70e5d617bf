//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Pages that a pass dirtied stay private and are copied back, which is far cheaper than faulting them in again.
	// They are dropped when there are too many, and now and then, so that one odd pass does not tax all later ones.
	maxPrivateBytes = 4 << 20
	dropEvery       = 256
)

var (
	systemPage = os.Getpagesize()
	zeroPage   = make([]byte, systemPage)

	hasMemfd = sync.OnceValue(func() bool {
		fd, err := unix.MemfdCreate("stagehost-probe", unix.MFD_CLOEXEC)
		return err == nil && unix.Close(fd) == nil
	})
)

// mappedMemory lies outside the Go heap. Its front is a copy-on-write mapping of the snapshot.
type mappedMemory struct {
	reserved []byte
	size     int
	mapped   *mappedSnapshot
	resets   int
	entries  []uint64
}

type mappedSnapshot struct {
	file *os.File
	data []byte
	// filled says which pages are not all zeros. Reading the others through data would allocate them.
	filled []bool
}

func newLinearMemory(mode ResetMode, most uint64) linearMemory {
	if mode == ResetByCopy || !hasMemfd() {
		return &copiedMemory{}
	}
	reserved, err := unix.Mmap(-1, 0, max(int(most), systemPage), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		panic(err) // an allocator has no other way to fail; instantiate recovers it
	}
	_ = unix.Madvise(reserved, unix.MADV_NOHUGEPAGE) // one write would dirty 2 MiB
	return &mappedMemory{reserved: reserved}
}

func (m *mappedMemory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.reserved)) {
		return nil
	}
	if int(size) > m.size {
		if unix.Mprotect(m.reserved[m.size:size], unix.PROT_READ|unix.PROT_WRITE) != nil {
			return nil
		}
		m.size = int(size)
	}
	return m.reserved[:size]
}

func (m *mappedMemory) Free() {}

func (m *mappedMemory) release() {
	_ = unix.Munmap(m.reserved)
	m.reserved = nil
}

func (m *mappedMemory) page(i int) []byte { return m.reserved[i*systemPage:][:systemPage] }

func (m *mappedMemory) snapshot() (_ memorySnapshot, err error) {
	fd, err := unix.MemfdCreate("stagehost-snapshot", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	s := &mappedSnapshot{file: os.NewFile(uintptr(fd), "snapshot"), filled: make([]bool, m.size/systemPage)}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if err := s.file.Truncate(int64(m.size)); err != nil || m.size == 0 {
		return s, err
	}
	for i := range s.filled {
		s.filled[i] = !bytes.Equal(m.page(i), zeroPage)
		if s.filled[i] {
			if _, err := s.file.WriteAt(m.page(i), int64(i*systemPage)); err != nil {
				return nil, err
			}
		}
	}
	s.data, err = unix.Mmap(fd, 0, m.size, unix.PROT_READ, unix.MAP_SHARED)
	return s, err
}

func (s *mappedSnapshot) close() {
	if s.data != nil {
		_ = unix.Munmap(s.data)
	}
	_ = s.file.Close()
}

func (m *mappedMemory) restore(snapshot memorySnapshot) error {
	s := snapshot.(*mappedSnapshot)
	if m.size == 0 {
		return nil
	}
	if m.mapped != s && len(s.data) > 0 {
		_, err := unix.MmapPtr(int(s.file.Fd()), 0, unsafe.Pointer(&m.reserved[0]), uintptr(len(s.data)),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_FIXED)
		if err != nil {
			return err
		}
		m.mapped = s
	}
	m.resets++
	if m.resets%dropEvery != 0 && m.copyBack(s) {
		return nil
	}
	return unix.Madvise(m.reserved[:m.size], unix.MADV_DONTNEED)
}

// copyBack restores the private pages in place, or reports that they should be dropped instead.
func (m *mappedMemory) copyBack(s *mappedSnapshot) bool {
	pagemap := openPagemap()
	if pagemap == nil {
		return false
	}
	var err error
	m.entries, err = readPagemap(pagemap, m.reserved[:m.size], m.entries)
	if err != nil {
		return false
	}
	var private int
	for _, entry := range m.entries {
		if isPrivate(entry) {
			private += systemPage
		}
	}
	if private > maxPrivateBytes {
		return false
	}
	for i, entry := range m.entries {
		switch {
		case !isPrivate(entry):
		case i < len(s.filled) && s.filled[i]:
			copy(m.page(i), s.data[i*systemPage:])
		default:
			clear(m.page(i))
		}
	}
	return true
}
