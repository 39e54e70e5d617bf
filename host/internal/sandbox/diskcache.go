package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
)

const (
	// keptRetired is how many entries outlive their modules, so that going back a few versions is quick.
	keptRetired  = 8
	checksumFile = "checksum"
	partPrefix   = "part-"
)

// diskCache keeps each module's machine code in a directory of its own, which is checked, replaced and evicted as
// a whole. wazero neither bounds its cache nor survives damage to it. Several processes may share one cache.
type diskCache struct {
	dir     string
	maxSize int64
	log     logr.Logger

	mu      sync.Mutex
	users   map[string]int
	retired []string // oldest first
}

func newDiskCache(dir string, maxSize int64, log logr.Logger) *diskCache {
	if dir != "" {
		dir = filepath.Join(dir, "compiled", "v1")
	}
	return &diskCache{dir: dir, maxSize: maxSize, log: log, users: map[string]int{}}
}

// read reports whether compile succeeded on a sound entry. It removes an entry that is not.
func (c *diskCache) read(key string, compile func(dir string) error) bool {
	entry := filepath.Join(c.dir, key)
	if _, err := os.Stat(entry); c.dir == "" || err != nil {
		return false
	}
	want, _ := os.ReadFile(filepath.Join(entry, checksumFile))
	got, err := checksum(entry)
	if err == nil && !bytes.Equal(got, want) {
		err = errors.New("its checksum is wrong")
	}
	if err == nil {
		err = compile(entry)
	}
	if err != nil {
		c.log.Info("Discarding a damaged entry of the compile cache", "entry", entry, "cause", err.Error())
		_ = os.RemoveAll(entry)
		return false
	}
	now := time.Now()
	_ = os.Chtimes(entry, now, now)
	return true
}

// write compiles into a new entry, or into memory alone if the disk will not have it.
func (c *diskCache) write(key string, compile func(dir string) error) (cached bool, err error) {
	if c.dir == "" {
		return false, compileUncached(compile)
	}
	part, err := c.newPart()
	if err == nil {
		defer func() { _ = os.RemoveAll(part) }()
		err = compile(part)
	}
	if diskErr := (*fs.PathError)(nil); errors.As(err, &diskErr) {
		c.log.Error(err, "Cannot write the compile cache; compiling in memory")
		return false, compileUncached(compile)
	}
	if err != nil {
		return false, err
	}

	entry := filepath.Join(c.dir, key)
	if sum, err := checksum(part); err == nil && os.WriteFile(filepath.Join(part, checksumFile), sum, 0o600) == nil {
		_ = os.Rename(part, entry) // fails if another load was first, which is as good
	}
	c.evict(key)
	_, err = os.Stat(entry)
	return err == nil, nil
}

// compileUncached passes the code through a temporary directory. With nowhere to write, the compiler's process can only show
// that the module is safe to compile again in this one.
func compileUncached(compile func(dir string) error) error {
	dir, err := os.MkdirTemp("", "stagehost-compile-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		err = compile(dir)
	}
	if errors.As(err, new(*fs.PathError)) {
		return compile("")
	}
	return err
}

func (c *diskCache) newPart() (string, error) {
	// Entries are machine code that the host will run, so nobody else may write here.
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(c.dir, partPrefix)
}

func eachFile(entry string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(entry, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() || info.Name() == checksumFile {
			return err
		}
		return visit(path, info)
	})
}

func checksum(entry string) ([]byte, error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	err := eachFile(entry, func(path string, _ fs.FileInfo) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		_, err = io.Copy(sum, file)
		return err
	})
	return fmt.Appendf(nil, "crc32c:%08x\n", sum.Sum32()), err
}

// evict removes the entries least recently used until the cache fits, and what crashed processes left.
func (c *diskCache) evict(spare string) {
	listed, _ := os.ReadDir(c.dir)
	var entries []fs.FileInfo
	for _, item := range listed {
		info, err := item.Info()
		switch {
		case err != nil:
		case !strings.HasPrefix(info.Name(), partPrefix):
			entries = append(entries, info)
		case time.Since(info.ModTime()) > 2*compileTimeout:
			_ = os.RemoveAll(filepath.Join(c.dir, info.Name()))
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range entries {
		entry := filepath.Join(c.dir, info.Name())
		_ = eachFile(entry, func(_ string, file fs.FileInfo) error {
			total += file.Size()
			return nil
		})
		if total > c.maxSize && info.Name() != spare {
			_ = os.RemoveAll(entry)
		}
	}
}

func (c *diskCache) use(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users[key]++
	c.retired = slices.DeleteFunc(c.retired, func(other string) bool { return other == key })
}

func (c *diskCache) release(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users[key]--
	if c.users[key] > 0 {
		return
	}
	delete(c.users, key)
	c.retired = append(c.retired, key)
	if len(c.retired) > keptRetired {
		if c.dir != "" {
			_ = os.RemoveAll(filepath.Join(c.dir, c.retired[0]))
		}
		c.retired = c.retired[1:]
	}
}

// spooled holds a module's bytes off the heap, in a file with no name, which nobody can change or remove.
type spooled struct {
	file *os.File // closed by its finalizer
	size int
	data []byte // if there is no disk
}

func (c *diskCache) spool(wasm []byte) *spooled {
	if c.dir == "" {
		return &spooled{data: wasm}
	}
	file, err := os.CreateTemp(c.dir, partPrefix)
	if err != nil {
		return &spooled{data: wasm}
	}
	_ = os.Remove(file.Name())
	if _, err := file.Write(wasm); err != nil {
		_ = file.Close()
		return &spooled{data: wasm}
	}
	return &spooled{file: file, size: len(wasm)}
}

func (s *spooled) read() ([]byte, error) {
	if s.file == nil {
		return s.data, nil
	}
	data := make([]byte, s.size)
	_, err := s.file.ReadAt(data, 0)
	return data, err
}
