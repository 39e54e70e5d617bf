package catalog

import (
	"cmp"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Answering is the versions with which a replica answers the API server. On the leader they are those that serve. A
// standby goes by what the leader has put in each Plugin's status. It does not change once made.
type Answering struct {
	Serving map[string]*plugin.Serving
	// Offered has what each file or source holds. A CRD gains a version a moment before the plugin that converts it serves.
	Offered map[string]*plugin.Version
	// IsScanning is as [Catalog.IsScanning].
	IsScanning bool

	// made holds the versions that are not the leader's own, so that the next Answering keeps their caches.
	made    map[string]*plugin.Version
	lacking map[string]bool
}

// Answering returns the same value until something changes.
func (c *Catalog) Answering() *Answering {
	if a := c.answering.Load(); a != nil {
		return a
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a := &Answering{
		Serving: map[string]*plugin.Serving{}, Offered: map[string]*plugin.Version{}, IsScanning: c.isUnsure(),
		made: map[string]*plugin.Version{}, lacking: map[string]bool{},
	}
	for name, obj := range c.plugins {
		offer := c.offer(name, obj)
		if offer.Artifact != nil && offer.Err == nil {
			a.Offered[name] = c.versionFor(a, obj, offer.revision(obj.Spec))
		}
		a.Serving[name] = c.Serving(name)
		if a.Serving[name] == nil || a.Serving[name].State == plugin.Loading {
			serving := c.standbyServing(a, obj, offer)
			a.Serving[name] = serving
			a.lacking[name] = serving.State == plugin.Loading || serving.State == plugin.Broken && obj.Status.Serving != nil
		}
	}
	c.standbyVersions = a.made
	c.answering.Store(a)
	return a
}

func (c *Catalog) standbyServing(a *Answering, obj *v1alpha1.Plugin, offer Offer) *plugin.Serving {
	own := c.options.Standing(obj.Status)
	isFetching := !offer.Loading && c.fetchForStandby(obj, own.Serving, own.LastGood)
	lastGood := c.versionFor(a, obj, own.LastGood)
	serving := &plugin.Serving{State: plugin.Running, Current: cmp.Or(c.versionFor(a, obj, own.Serving), lastGood)}
	// A new Pod may have nothing but a module that the leader has yet to see. One that it has seen and not taken is no good.
	if wanted := obj.Status.Wanted; serving.Current == nil && !isFetching && (wanted == nil || wanted.Digest != offer.Digest) {
		serving.Current = a.Offered[obj.Name]
	}
	switch {
	case serving.Current == nil && (offer.Loading || isFetching || c.Serving(obj.Name) != nil):
		serving.State = plugin.Loading
	case serving.Current == nil && offer.Name() == "":
		serving.State = plugin.Absent
	case serving.Current == nil:
		serving.State = plugin.Broken
	case lastGood != nil && lastGood != serving.Current:
		serving.Previous, serving.OnTrial = lastGood, true
		_, serving.Canary, _ = PolicyOf(obj.Spec.Rollout)
	}
	return serving
}

// fetchForStandby loads the modules that the leader runs, if they are not at hand, and reports whether it is still at that.
// It tries each once.
func (c *Catalog) fetchForStandby(obj *v1alpha1.Plugin, revisions ...*v1alpha1.Revision) (isFetching bool) {
	for _, revision := range revisions {
		if revision == nil || c.artifacts[revision.Digest] != nil || c.entries[obj.Name] != nil {
			continue
		}
		done, tried := c.fetched[revision.Digest]
		isFetching = isFetching || !done
		if tried {
			continue
		}
		c.fetched[revision.Digest] = false
		go func() {
			artifact, _ := c.loadRevision(c.ctx, obj, *revision) // readiness tells of it
			c.mu.Lock()
			defer c.mu.Unlock()
			c.fetched[revision.Digest] = true
			c.keep(artifact)
			c.retireUnused()
		}()
	}
	return isFetching
}

// Lacks reports whether this replica cannot answer for a plugin yet, or cannot though the leader can.
func (a *Answering) Lacks(name string) bool { return a.lacking[name] }

// versionFor returns nil for a revision that is nil, is not at hand, or lacks its grants.
func (c *Catalog) versionFor(a *Answering, obj *v1alpha1.Plugin, revision *v1alpha1.Revision) *plugin.Version {
	if revision == nil {
		return nil
	}
	artifact := c.artifacts[revision.Digest]
	if artifact == nil || artifact.Name != obj.Name {
		return nil
	}
	id := plugin.Fingerprint(revision, plugin.RightsOf(obj.Spec))
	v := cmp.Or(a.made[id], c.standbyVersions[id])
	if v == nil || v.Artifact != artifact {
		v, _ = plugin.NewVersion(artifact, *revision, obj.Spec, c.options.Network) // the leader reports it
	}
	a.made[id] = v
	return v
}
