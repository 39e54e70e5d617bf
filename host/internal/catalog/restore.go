package catalog

import (
	"time"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

// restoration is a module being loaded from the store. The catalog's lock guards it.
type restoration struct {
	done     bool
	artifact *Artifact // nil if it is lost
}

// restore puts back into service what the plugin's history names. It reports false while that is still loading.
func (c *Catalog) restore(r *rollout, spec v1alpha1.PluginSpec, now time.Time) bool {
	if r.nothingToRestore == rightsOf(spec) {
		return true
	}
	var versions []*Version
	ready := true
	for _, revision := range []*v1alpha1.Revision{r.Serving, r.LastGood} {
		if revision == nil {
			continue
		}
		artifact, done := c.restored(r, *revision)
		if ready = ready && done; artifact == nil {
			continue
		}
		if v, err := newVersion(artifact, *revision, spec, c.options.Certificates); err == nil {
			versions = append(versions, v)
		}
	}
	if !ready {
		return false
	}
	if len(versions) == 0 {
		r.nothingToRestore = rightsOf(spec)
		return true
	}
	r.current, r.trial = versions[0], nil
	if last := versions[len(versions)-1]; last.key != r.current.key {
		r.previous = last
	}
	if r.isUnproven() || r.current.key != keyOf(*r.lastServed()) {
		r.trial = newTrial(now, r.changed)
	}
	return true
}

func (c *Catalog) restored(r *rollout, revision v1alpha1.Revision) (_ *Artifact, done bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	digest := revision.Digest
	if artifact := c.artifacts[digest]; artifact != nil {
		r.pinned = append(r.pinned, artifact)
		return artifact, true
	}
	if pending := r.restored[digest]; pending != nil {
		return pending.artifact, pending.done
	}
	if r.restored == nil {
		r.restored = map[string]*restoration{}
	}
	pending, home := &restoration{}, r.home
	r.restored[digest] = pending
	go func() {
		limits, _ := ResolveLimits(revision.Limits)
		var artifact *Artifact
		wasm, err := c.store.read(home, digest)
		if err == nil {
			artifact, err = c.load(c.ctx, wasm, digest, limits.Sandbox)
		}
		if err != nil {
			c.options.Log.Error(err, "Cannot load a plugin's last good module", "digest", digest)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		pending.done, pending.artifact = true, c.keep(artifact)
		r.pinned = append(r.pinned, pending.artifact)
		r.changed()
	}()
	return nil, false
}
