// Package catalog holds the versions of each plugin that can serve. It loads modules off the reconcile path, keeps the
// last good ones, and publishes what package rollout decides. It knows no API server.
package catalog

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/source"
)

// Options configure a [Catalog].
type Options struct {
	// Directory may be nil.
	Directory *source.Directory
	Puller    *source.Puller
	Engine    *sandbox.Engine
	// CacheDir keeps the last good modules. If it is empty they do not survive a restart.
	CacheDir string
	Network  plugin.Network
	// NoTrials puts a new version into service for good at once, so that its author sees how it fails.
	NoTrials bool
	// Standing picks this host's entry out of a Plugin's status.
	Standing func(v1alpha1.PluginStatus) v1alpha1.ShardStatus
	// Changed says that a plugin is due a call to [Catalog.Advance]. It must not block.
	Changed func(name string)
	Log     logr.Logger
}

// Catalog is safe for concurrent use, but calls that name one plugin must come one at a time.
type Catalog struct {
	options Options
	store   store
	ctx     context.Context // of loads

	mu        sync.Mutex
	scanned   bool
	files     map[string]*file
	remotes   map[string]*remote
	plugins   map[string]*v1alpha1.Plugin
	artifacts map[string]*plugin.Artifact
	entries   map[string]*entry
	// answering is nil once it is out of date. It is set and cleared under the lock.
	answering       atomic.Pointer[Answering]
	standbyVersions map[string]*plugin.Version
	// fetched has each digest that a standby has looked for, and whether it has finished.
	fetched map[string]bool

	serving sync.Map // plugin name to *plugin.Serving
	// deleted holds the names of the plugins that this host has seen deleted with their files.
	deleted sync.Map
}

// New returns a catalog that loads nothing until it is started.
func New(options Options) *Catalog {
	return &Catalog{
		options: options, store: newStore(options.CacheDir),
		files: map[string]*file{}, remotes: map[string]*remote{}, plugins: map[string]*v1alpha1.Plugin{},
		artifacts: map[string]*plugin.Artifact{}, entries: map[string]*entry{}, fetched: map[string]bool{},
	}
}

// Start has the catalog follow the plugin directory and the sources until ctx ends. Call it before all else.
func (c *Catalog) Start(ctx context.Context) {
	c.ctx = ctx
	if c.options.Directory == nil {
		c.takeScan(nil)
	} else {
		go c.options.Directory.Watch(ctx, c.takeScan)
	}
}

// Record tells the catalog of a Plugin object, or with nil that it is gone. A file that one names is known for the
// plugin's even if it does not load.
func (c *Catalog) Record(name string, obj *v1alpha1.Plugin) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answering.Store(nil)
	old := c.plugins[name]
	if old == nil || obj == nil || old.Status.File != obj.Status.File {
		defer c.announce()()
	} else if c.entries[name] == nil {
		defer c.retireUnused()
	}
	c.plugins[name] = obj
	if obj == nil {
		delete(c.plugins, name)
	}
	if obj != nil {
		c.deleted.Delete(name)
	}
	c.follow(name, old, obj)
}

// Serving returns how a plugin stands, or nil if it has not been advanced or was removed.
func (c *Catalog) Serving(name string) *plugin.Serving {
	serving, _ := c.serving.Load(name)
	found, _ := serving.(*plugin.Serving)
	return found
}

// All is [Catalog.Serving] for every plugin.
func (c *Catalog) All() map[string]*plugin.Serving {
	all := map[string]*plugin.Serving{}
	for name, serving := range c.serving.Range {
		all[name.(string)] = serving.(*plugin.Serving)
	}
	return all
}

// HasPlugin reports whether a Plugin object exists.
func (c *Catalog) HasPlugin(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.plugins[name] != nil
}

// WasDeleted reports whether this host has seen a plugin's Plugin deleted, and its file gone.
func (c *Catalog) WasDeleted(name string) bool {
	_, deleted := c.deleted.Load(name)
	return deleted
}

// Remove forgets a plugin that has no Plugin and no file, and its last good version.
func (c *Catalog) Remove(name string, wasDeleted bool) {
	if wasDeleted {
		c.deleted.Store(name, true)
	}
	c.mu.Lock()
	e := c.entries[name]
	delete(c.entries, name)
	c.serving.Delete(name)
	c.retireUnused()
	c.mu.Unlock()
	if e != nil {
		c.store.remove(e.home)
	}
}

// retireUnused lets go of the artifacts that no file and no plugin holds.
// Every change of those ends with a call to it.
func (c *Catalog) retireUnused() {
	c.answering.Store(nil)
	used := map[*plugin.Artifact]bool{}
	for _, f := range c.files {
		used[f.artifact] = true
	}
	for _, r := range c.remotes {
		used[r.offer.Artifact] = true
	}
	for name, obj := range c.plugins {
		if c.entries[name] == nil { // a standby keeps what the leader runs
			for _, revision := range revisionsOf(obj) {
				used[c.artifacts[revision.Digest]] = true
			}
		}
	}
	for _, e := range c.entries {
		for _, artifact := range e.pinned {
			used[artifact] = true
		}
		for _, pending := range e.restoring {
			used[pending.artifact] = true
		}
	}
	maps.DeleteFunc(c.artifacts, func(_ string, artifact *plugin.Artifact) bool {
		if !used[artifact] {
			artifact.Module.Retire()
		}
		return !used[artifact]
	})
}

// loadBytes returns the artifact for a module, which the caller must hand to keep.
func (c *Catalog) loadBytes(ctx context.Context, wasm []byte, limits sandbox.Limits) (_ *plugin.Artifact, digest string, _ error) {
	digest = sandbox.Digest(wasm)
	c.mu.Lock()
	known := c.artifacts[digest]
	c.mu.Unlock()
	if known != nil {
		return known, digest, nil
	}
	artifact, err := plugin.Load(ctx, c.options.Engine, wasm, limits)
	if err == nil {
		c.options.Log.Info("Module is compiled", "plugin", artifact.Name, "version", artifact.Version, "digest", digest)
	}
	return artifact, digest, err
}

// keep registers an artifact, and returns the one to use if the same module was loaded twice at once.
func (c *Catalog) keep(artifact *plugin.Artifact) *plugin.Artifact {
	if artifact == nil {
		return nil
	}
	digest := artifact.Module.Digest()
	if known := c.artifacts[digest]; known != nil && known != artifact {
		artifact.Module.Retire()
		return known
	}
	artifact.Module.Revive()
	c.artifacts[digest] = artifact
	return artifact
}
