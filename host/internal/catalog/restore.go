package catalog

import (
	"context"
	"fmt"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// restoration is a module being loaded from the store or its source. The catalog's lock guards it.
type restoration struct {
	done     bool
	artifact *plugin.Artifact // nil if it is lost
}

// restore loads the versions on record that are not at hand. It reports false while the plugin must wait for that.
func (c *Catalog) restore(e *entry, step Step) bool {
	// What was out of reach may be had after the next look at its source, or under other grants.
	spec := step.Plugin.Spec
	attempt := plugin.RightsOf(spec) + fmt.Sprint(step.Offer.Pin, step.Offer.look)
	if e.restored == attempt {
		return true
	}
	var found []*plugin.Version
	done := true
	for _, key := range []rollout.Version{e.state.Serving, e.state.LastGood} {
		if key.IsZero() || e.loaded[key] != nil {
			continue
		}
		revision := *e.revisions[key]
		loading := c.restoration(e, step.Plugin, revision)
		done = done && loading.done
		if loading.artifact == nil || loading.artifact.Name != step.Plugin.Name {
			continue
		}
		if v, err := plugin.NewVersion(loading.artifact, revision, spec, c.options.Network); err == nil {
			found = append(found, v)
		}
	}
	if !done {
		return len(e.loaded) > 0
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, v := range found {
		e.add(v)
		e.pinned = append(e.pinned, v.Artifact)
	}
	e.restored, e.restoring = attempt, nil
	return true
}

// restoration starts to load a module, unless that has been done, and returns how far it has got.
func (c *Catalog) restoration(e *entry, obj *v1alpha1.Plugin, revision v1alpha1.Revision) restoration {
	c.mu.Lock()
	defer c.mu.Unlock()
	digest := revision.Digest
	if pending := e.restoring[digest]; pending != nil {
		return *pending
	}
	if e.restoring == nil {
		e.restoring = map[string]*restoration{}
	}
	pending := &restoration{artifact: c.artifacts[digest]}
	pending.done = pending.artifact != nil
	e.restoring[digest] = pending
	if pending.done {
		return *pending
	}
	go func() {
		artifact, err := c.loadRevision(c.ctx, obj, revision)
		if err != nil {
			c.options.Log.Error(err, "Cannot load a plugin's last good module", "digest", digest)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		pending.done, pending.artifact = true, c.keep(artifact)
		c.answering.Store(nil)
		c.options.Changed(obj.Name)
	}()
	return *pending
}

// loadRevision takes a module that was pulled from the puller, so that the host's policy holds for it now too.
func (c *Catalog) loadRevision(ctx context.Context, obj *v1alpha1.Plugin, revision v1alpha1.Revision) (*plugin.Artifact, error) {
	limits, err := plugin.ResolveLimits(revision.Limits)
	var wasm []byte
	switch {
	case err != nil:
	case revision.Source != "":
		wasm, err = c.options.Puller.Pull(ctx, requestFor(obj, revision.Source, true, limits))
		err = explain(err)
	default:
		wasm, err = c.store.read(homeOf(obj), revision.Digest)
	}
	if err != nil {
		return nil, err
	}
	if digest := sandbox.Digest(wasm); digest != revision.Digest {
		return nil, fmt.Errorf("%s holds %s", revision.Source, digest)
	}
	artifact, _, err := c.loadBytes(ctx, wasm, limits.Sandbox)
	return artifact, err
}
