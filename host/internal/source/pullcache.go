package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
)

// The cache is pulled/v1/<home>/<sha256 of the pin>: a line of JSON, and then the module. Nothing in it is trusted.

// sparedFor keeps what another host that shares the directory has just pulled.
const sparedFor = time.Minute

func (p *Puller) dirOf(home string) string { return filepath.Join(p.CacheDir, "pulled", "v1", home) }

func fileOfPin(pin string) string { return digest.FromString(pin).Encoded() }

// readCache returns only a module that is intact.
func (p *Puller) readCache(r Request, at pin) *pulled {
	if p.CacheDir == "" {
		return nil
	}
	dir := p.dirOf(r.Home)
	if got := readEntry(filepath.Join(dir, fileOfPin(r.Pin)), at); got != nil || at.isOCI {
		return got
	}
	// The first release named an entry after the URL with its query.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if got := readEntry(filepath.Join(dir, entry.Name()), at); got != nil {
			_ = p.writeCache(r, got) // or else it is found this way again
			return got
		}
	}
	return nil
}

func readEntry(path string, at pin) *pulled {
	data, _ := os.ReadFile(path)
	head, module, _ := bytes.Cut(data, []byte("\n"))
	got := &pulled{module: module}
	if json.Unmarshal(head, got) != nil || got.isIntact(at) != nil {
		return nil
	}
	return got
}

func (p *Puller) writeCache(r Request, got *pulled) error {
	if p.CacheDir == "" {
		return nil
	}
	dir := p.dirOf(r.Home)
	head, err := json.Marshal(got)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	part, err := os.CreateTemp(dir, "part-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(part.Name()) }()
	_, err = part.Write(slices.Concat(head, []byte("\n"), got.module))
	if err := errors.Join(err, part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), filepath.Join(dir, fileOfPin(r.Pin)))
}

// Keep drops all that the cache has of a plugin but the pins.
func (p *Puller) Keep(home string, pins ...string) {
	if p.CacheDir == "" {
		return
	}
	entries, _ := os.ReadDir(p.dirOf(home))
	for _, entry := range entries {
		kept := slices.ContainsFunc(pins, func(pin string) bool { return fileOfPin(pin) == entry.Name() })
		if info, err := entry.Info(); err == nil && !kept && time.Since(info.ModTime()) > sparedFor {
			_ = os.Remove(filepath.Join(p.dirOf(home), entry.Name()))
		}
	}
}

// Forget drops all of it.
func (p *Puller) Forget(home string) {
	if p.CacheDir != "" {
		_ = os.RemoveAll(p.dirOf(home))
	}
}
