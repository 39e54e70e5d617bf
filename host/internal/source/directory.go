// Package source finds modules and their settings. It does not look inside a module.
package source

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"
)

const (
	// A scan follows a change after quietTime, or after maxDelay if changes keep coming.
	quietTime = 25 * time.Millisecond
	maxDelay  = 250 * time.Millisecond
	// pollEvery catches what sends no event: network file systems, and the targets of symlinks.
	pollEvery = time.Second
)

// File is a module in the plugin directory.
type File struct {
	Name string
	Path string
	// Edition changes whenever the content may have.
	Edition uint64
	// Sidecar is nil if there is no NAME.yaml beside it.
	Sidecar *Sidecar
}

// Stem is the name without its extension.
func (f File) Stem() string { return stem(f.Name) }

func stem(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }

// Read returns the content, or its first limit+1 bytes if there is more.
func (f File) Read(limit int64) ([]byte, error) { return readAtMost(f.Path, limit+1) }

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, min(info.Size(), limit))
	n, err := io.ReadFull(file, data)
	if err == io.ErrUnexpectedEOF || err == io.EOF { //nolint:errorlint // ReadFull returns these as they are
		err = nil // it is being rewritten, and another edition follows
	}
	return data[:n], err
}

// Directory is a plugin directory.
type Directory struct {
	path string
	// more has the paths of modules that count as if they were in it, by name.
	more map[string]string
	log  logr.Logger

	known    map[string]scanned
	editions uint64
}

type scanned struct {
	info    fs.FileInfo
	edition uint64
	sidecar *Sidecar
}

// NewDirectory checks that a directory can be read.
func NewDirectory(path string, log logr.Logger) (*Directory, error) {
	if _, err := os.ReadDir(path); err != nil {
		return nil, fmt.Errorf("the plugin directory cannot be read: %w", err)
	}
	return &Directory{path: path, more: map[string]string{}, log: log}, nil
}

// Include has a module from elsewhere count as one of the directory's, while that has no file of the same name.
// Call it before Watch.
func (d *Directory) Include(path string) error {
	name := filepath.Base(path)
	if filepath.Ext(name) != ".wasm" {
		return fmt.Errorf("plugin file %s does not end in .wasm", path)
	}
	if other, exists := d.more[name]; exists && other != path {
		return fmt.Errorf("plugin files %s and %s have the same name", other, path)
	}
	if _, err := readAtMost(path, 1); err != nil {
		return fmt.Errorf("a plugin file cannot be read: %w", err)
	}
	d.more[name] = path
	return nil
}

// Watch reports the directory's modules at once, and then after every change, until ctx ends.
func (d *Directory) Watch(ctx context.Context, report func([]File)) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		d.log.Error(err, "Cannot watch the plugin directory; polling it instead")
	} else {
		defer func() { _ = watcher.Close() }()
		events, failures = watcher.Events, watcher.Errors
	}

	touched := map[string]bool{}
	var firstTouch time.Time
	var lastFailure string
	timer := time.NewTimer(0)
	defer timer.Stop()
	for first := true; ; {
		select {
		case <-ctx.Done():
			return
		case err := <-failures:
			d.log.V(1).Info("Missed changes in the plugin directory; polling makes up for it", "cause", err)
		case event := <-events:
			if len(touched) == 0 {
				firstTouch = time.Now()
			}
			touched[filepath.Base(event.Name)] = true
			timer.Reset(min(quietTime, maxDelay-time.Since(firstTouch)))
		case <-timer.C:
			if watcher != nil && len(watcher.WatchList()) == 0 {
				_ = watcher.Add(d.path) // again if the directory was replaced
			}
			files, changed, err := d.scan(touched)
			switch {
			case err != nil && err.Error() != lastFailure:
				lastFailure = err.Error()
				d.log.Error(err, "Cannot read the plugin directory; plugins stay as they are")
			case err == nil && (changed || first):
				first, lastFailure = false, ""
				report(files)
			}
			clear(touched)
			timer.Reset(pollEvery)
		}
	}
}

// Files returns the directory's modules, once.
func (d *Directory) Files() ([]File, error) {
	files, _, err := d.scan(nil)
	return files, err
}

// scan takes a touched file for changed even if its size and time are not, as after cp -p.
func (d *Directory) scan(touched map[string]bool) (files []File, changed bool, err error) {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, false, err
	}
	paths := maps.Clone(d.more)
	for _, entry := range entries {
		paths[entry.Name()] = filepath.Join(d.path, entry.Name())
	}
	found := map[string]scanned{}
	sidecars := map[string]*Sidecar{}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		path := paths[name]
		extension := strings.ToLower(filepath.Ext(name))
		// Editors, rsync and Kubernetes volumes keep their own files under a leading dot or hash.
		if strings.ContainsAny(name[:1], ".#") || extension != ".wasm" && extension != ".yaml" && extension != ".yml" {
			continue
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		current, known := d.known[name]
		if !known || touched[name] || !sameContent(current.info, info) {
			d.editions++
			current, changed = scanned{info: info, edition: d.editions}, true
			if extension != ".wasm" {
				current.sidecar = ReadSidecar(path)
			}
		}
		found[name] = current
		if other := sidecars[stem(name)]; current.sidecar == nil {
			files = append(files, File{Name: name, Path: path, Edition: current.edition})
		} else if other != nil {
			sidecars[stem(name)] = &Sidecar{Name: name, Err: fmt.Errorf("%s lies beside it too; remove one of the two", other.Name)}
		} else {
			sidecars[stem(name)] = current.sidecar
		}
	}
	for i := range files {
		files[i].Sidecar = sidecars[files[i].Stem()]
	}
	for name, sidecar := range sidecars {
		isNew := d.known[sidecar.Name].sidecar == nil
		if isNew && !slices.ContainsFunc(files, func(f File) bool { return f.Stem() == name }) {
			d.log.Info("A settings file has no module of the same name beside it yet, and has no effect", "file", sidecar.Name)
		}
	}
	changed, d.known = changed || len(found) != len(d.known), found
	return files, changed, nil
}

func sameContent(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}
