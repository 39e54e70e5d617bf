package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// store keeps the modules that a plugin may fall back to, as last-good/v1/<plugin>-<uid>/<sha256>.wasm.
// Which of them is the last good one is in the Plugin's status.
type store struct{ dir string }

func newStore(cacheDir string) store {
	if cacheDir == "" {
		return store{}
	}
	return store{filepath.Join(cacheDir, "last-good", "v1")}
}

func fileOf(digest string) string {
	return filepath.Base(strings.TrimPrefix(digest, "sha256:")) + ".wasm"
}

func (s store) read(home, digest string) ([]byte, error) {
	if s.dir == "" {
		return nil, errors.New("the host has no cache directory")
	}
	path := filepath.Join(s.dir, home, fileOf(digest))
	wasm, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A Plugin that was restored from a backup has another UID. The digest vouches for the module, whoever saved it.
		if elsewhere, _ := fs.Glob(os.DirFS(s.dir), "*/"+fileOf(digest)); len(elsewhere) > 0 {
			path = filepath.Join(s.dir, elsewhere[0])
			wasm, err = os.ReadFile(path)
		}
	}
	if err == nil && sandbox.Digest(wasm) != digest {
		_ = os.Remove(path)
		return nil, fmt.Errorf("%s is damaged", path)
	}
	return wasm, err
}

// Cached returns the module with which a host that has the cache directory serves a Plugin.
func Cached(cacheDir string, obj *v1alpha1.Plugin) ([]byte, error) {
	if obj.Status.Serving == nil {
		return nil, errors.New("no version of it serves")
	}
	return newStore(cacheDir).read(homeOf(obj), obj.Status.Serving.Digest)
}

// homeOf has the UID, which keeps apart the plugins of clusters that share a cache directory.
func homeOf(obj *v1alpha1.Plugin) string { return obj.Name + "-" + string(obj.UID) }

// save stores modules, and removes all others but those with the spared digests.
func (s store) save(home string, modules []*sandbox.Module, spared []string) error {
	if s.dir == "" {
		return nil
	}
	dir := filepath.Join(s.dir, home)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	var kept []string
	for _, digest := range spared {
		kept = append(kept, fileOf(digest))
	}
	for _, module := range modules {
		kept = append(kept, fileOf(module.Digest()))
		if err := writeOnce(filepath.Join(dir, fileOf(module.Digest())), module); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !slices.Contains(kept, entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

// writeOnce does not sync: a file that a power cut damaged fails its digest, and is written again.
func writeOnce(path string, module *sandbox.Module) error {
	if info, err := os.Stat(path); err == nil && info.Size() == module.Size() {
		return nil
	}
	wasm, err := module.Bytes()
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".part", wasm, 0o600); err != nil {
		_ = os.Remove(path + ".part")
		return err
	}
	return os.Rename(path+".part", path)
}

func (s store) move(from, to string) {
	if s.dir != "" && from != "" {
		_ = os.Rename(filepath.Join(s.dir, from), filepath.Join(s.dir, to))
	}
}

func (s store) remove(home string) {
	if s.dir != "" && home != "" {
		_ = os.RemoveAll(filepath.Join(s.dir, home))
	}
}
