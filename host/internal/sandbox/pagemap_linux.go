//go:build amd64 || arm64

package sandbox

import (
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Bits of an entry of /proc/self/pagemap.
const (
	pagePresent = 1 << 63
	pageSwapped = 1 << 62
	pageOfFile  = 1 << 61
)

// isPrivate reports whether a page may differ from what is mapped under it.
func isPrivate(entry uint64) bool {
	return entry&pageSwapped != 0 || entry&(pagePresent|pageOfFile) == pagePresent
}

// openPagemap returns nil unless the kernel is seen to report written pages. Sandboxed kernels may not.
var openPagemap = sync.OnceValue(func() *os.File {
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return nil
	}
	if !reportsWrites(pagemap) {
		_ = pagemap.Close()
		return nil
	}
	return pagemap
})

func reportsWrites(pagemap *os.File) bool {
	fd, err := unix.MemfdCreate("stagehost-probe", unix.MFD_CLOEXEC)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	if unix.Ftruncate(fd, int64(2*systemPage)) != nil {
		return false
	}
	probe, err := unix.Mmap(fd, 0, 2*systemPage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(probe) }()
	probe[0] = probe[systemPage] + 1
	entries, err := readPagemap(pagemap, probe, nil)
	return err == nil && isPrivate(entries[0]) && !isPrivate(entries[1])
}

// readPagemap returns an entry for each page of memory, in buffer if it is large enough.
func readPagemap(pagemap *os.File, memory []byte, buffer []uint64) ([]uint64, error) {
	pages := len(memory) / systemPage
	entries := slices.Grow(buffer[:0], pages)[:pages]
	first := int64(uintptr(unsafe.Pointer(&memory[0]))) / int64(systemPage)
	_, err := pagemap.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&entries[0])), 8*pages), 8*first)
	return entries, err
}
