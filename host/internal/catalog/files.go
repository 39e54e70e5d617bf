package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/source"
)

// settleTime is how long a file must stay unusable before that counts, since it may be half copied.
const settleTime = time.Second

// file is a module in the plugin directory. The catalog's lock guards it.
type file struct {
	source.File
	cancel context.CancelFunc
	// loading lasts until the edition has loaded, or has failed and settled. Meanwhile the rest describes the last.
	loading  bool
	digest   string
	artifact *plugin.Artifact
	err      error
	// plugin is the name that the file last gave itself.
	plugin string
}

func (c *Catalog) takeScan(found []source.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.announce()()
	c.scanned = true
	present := map[string]bool{}
	for _, scanned := range found {
		present[scanned.Name] = true
		f := c.files[scanned.Name]
		if f == nil {
			f = &file{cancel: func() {}}
			c.files[scanned.Name] = f
		}
		if f.Edition == scanned.Edition && sameSidecar(f.Sidecar, scanned.Sidecar) {
			continue
		}
		f.cancel()
		ctx, cancel := context.WithCancel(c.ctx)
		f.File, f.loading, f.cancel = scanned, true, cancel
		go c.loadFile(ctx, f, scanned)
	}
	for name, f := range c.files {
		if !present[name] {
			f.cancel()
			delete(c.files, name)
		}
	}
}

func sameSidecar(a, b *source.Sidecar) bool {
	return a == b || a != nil && b != nil && a.Err != nil && b.Err != nil && a.Err.Error() == b.Err.Error()
}

// announce notes which file each plugin has. The function that it returns tells those for which that has changed.
func (c *Catalog) announce() func() {
	type view struct {
		owner    string
		loading  bool
		edition  uint64
		artifact *plugin.Artifact
	}
	look := func() map[string]view {
		views := map[string]view{}
		for name, f := range c.files {
			views[name] = view{c.ownerOf(f), f.loading, f.Edition, f.artifact}
		}
		return views
	}
	before, wasUnsure := look(), c.isUnsure()
	return func() {
		after := look()
		for _, views := range []map[string]view{before, after} {
			for name, v := range views {
				if v.owner != "" && before[name] != after[name] {
					c.options.Changed(v.owner)
				}
			}
		}
		if wasUnsure && !c.isUnsure() {
			for name := range c.plugins {
				c.options.Changed(name)
			}
		}
		c.retireUnused()
	}
}

func (c *Catalog) loadFile(ctx context.Context, f *file, scanned source.File) {
	artifact, digest, err := c.readFile(ctx, scanned)
	if sidecar := scanned.Sidecar; err != nil || sidecar != nil && sidecar.Err != nil {
		select {
		case <-time.After(settleTime):
		case <-ctx.Done():
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.announce()()
	artifact = c.keep(artifact)
	if ctx.Err() != nil {
		return // a later edition has taken over
	}
	if artifact != nil {
		f.plugin = artifact.Name
	}
	f.loading, f.artifact, f.digest, f.err = false, artifact, digest, err
}

func (c *Catalog) readFile(ctx context.Context, scanned source.File) (_ *plugin.Artifact, digest string, err error) {
	// Which Plugin object is the module's is not known until it has run, so only NAME.yaml can raise these limits.
	limits, _ := plugin.ResolveLimits(v1alpha1.Limits{})
	if scanned.Sidecar != nil {
		if own, err := plugin.ResolveLimits(scanned.Sidecar.Plugin.Spec.Limits); err == nil {
			limits = own
		}
	}
	wasm, err := scanned.Read(limits.Sandbox.ModuleSize)
	if err != nil {
		return nil, "", err
	}
	artifact, digest, err := c.loadBytes(ctx, wasm, limits.Sandbox)
	if fault, isFault := errors.AsType[*sandbox.Fault](err); isFault && fault.Kind != sandbox.Crashed {
		err = fmt.Errorf("%w, in %s.yaml", err, scanned.Stem())
	}
	return artifact, digest, err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// ownerOf returns the plugin that a file belongs to. One that has never loaded goes by its own name.
func (c *Catalog) ownerOf(f *file) string {
	if f.plugin != "" {
		return f.plugin
	}
	var owner string
	for name, record := range c.plugins {
		if record.Status.File == f.Name && (owner == "" || name < owner) {
			owner = name
		}
	}
	if owner != "" || f.loading && f.err == nil {
		return owner
	}
	name := notInName.ReplaceAllString(strings.ToLower(f.Stem()), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), 63)], "-"), "unnamed")
}

// isUnsure reports whether a plugin that has no file may yet turn out to have one.
func (c *Catalog) isUnsure() bool {
	for _, f := range c.files {
		if f.loading && f.plugin == "" && f.err == nil {
			return true
		}
	}
	return !c.scanned
}

// IsScanning reports whether the plugin directory may yet turn out to hold a plugin that is not known so far.
func (c *Catalog) IsScanning() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isUnsure()
}

// Offer is what the plugin directory or a source holds for one plugin.
type Offer struct {
	// Loading means that nothing else is known yet.
	Loading bool
	// File has no name if there is none.
	File source.File
	// Source names the one that the Plugin has, and Pin what it holds.
	Source, Pin string
	// PullErr is from the last look at the source. The rest may be from an earlier one.
	PullErr error
	// look counts those.
	look   int
	Digest string
	// Err says why the module cannot be used.
	Artifact *plugin.Artifact
	Err      error
	// Ignored are other files that go by the same plugin name.
	Ignored []string
}

// Name is that of the file or the source. It is empty if there is neither.
func (o Offer) Name() string { return cmp.Or(o.Source, o.File.Name) }

// Offer returns what there is for a plugin, whose object may be nil. A source comes before any file.
func (c *Catalog) Offer(name string, obj *v1alpha1.Plugin) Offer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offer(name, obj)
}

func (c *Catalog) offer(name string, obj *v1alpha1.Plugin) Offer {
	inDirectory := c.fileOffer(name)
	if obj == nil || obj.Spec.Source == nil {
		return inDirectory
	}
	offer := Offer{Loading: true, Source: source.NameOf(*obj.Spec.Source)}
	if r := c.remotes[name]; r != nil && r.key == remoteKey(obj) {
		offer = r.offer
	}
	if inDirectory.File.Name != "" {
		offer.Ignored = append(inDirectory.Ignored, inDirectory.File.Name)
	}
	return offer
}

// fileOffer takes, of several files, the one named after the plugin, and then the one in use.
func (c *Catalog) fileOffer(name string) Offer {
	rank := func(f *file) int {
		usable := f.artifact != nil || f.loading
		switch {
		case usable && strings.EqualFold(f.Stem(), name):
			return 0
		case c.plugins[name] != nil && f.Name == c.plugins[name].Status.File && (usable || c.entries[name].hasServed()):
			return 1
		case usable:
			return 2
		}
		return 3
	}
	var candidates []*file
	for _, f := range c.files {
		if owner := c.ownerOf(f); owner == name || owner == "" && strings.EqualFold(f.Stem(), name) {
			candidates = append(candidates, f)
		}
	}
	if len(candidates) == 0 {
		return Offer{Loading: c.isUnsure()}
	}
	slices.SortFunc(candidates, func(a, b *file) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
	f := candidates[0]
	offer := Offer{Loading: f.loading, File: f.File, Digest: f.digest, Artifact: f.artifact, Err: f.err}
	for _, other := range candidates[1:] {
		offer.Ignored = append(offer.Ignored, other.Name)
	}
	return offer
}
