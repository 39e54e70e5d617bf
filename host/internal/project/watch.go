package project

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// quietTime lets an editor finish saving.
const quietTime = 30 * time.Millisecond

// Watch sends on the channel when a source file has changed, until ctx ends. Changes that come while nobody
// receives are merged.
func Watch(ctx context.Context, dir string) (<-chan struct{}, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	watchAll := func() error {
		return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || !entry.IsDir():
				return err
			case path != dir && !isSource(path):
				return filepath.SkipDir
			}
			return watcher.Add(path)
		})
	}
	if err := watchAll(); err != nil {
		_ = watcher.Close()
		return nil, err
	}
	changes := make(chan struct{}, 1)
	go func() {
		defer func() { _ = watcher.Close() }()
		for quiet := (<-chan time.Time)(nil); ; {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Errors: //nolint:errcheck // whatever it is, changes may have been missed
				quiet = time.After(quietTime)
			case event := <-watcher.Events:
				if isSource(event.Name) && event.Op != fsnotify.Chmod {
					quiet = time.After(quietTime)
				}
			case <-quiet:
				_ = watchAll() // a new directory may have gone again
				select {
				case changes <- struct{}{}:
				default:
				}
			}
		}
	}()
	return changes, nil
}
