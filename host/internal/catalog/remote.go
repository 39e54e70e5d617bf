package catalog

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/source"
)

const (
	defaultInterval = 5 * time.Minute
	// annotationRefresh has a tag polled at once whenever its value changes.
	annotationRefresh = "stagehost.dev/refresh"
)

// remote follows a Plugin's source, on a standby too. The catalog's lock guards it.
type remote struct {
	key    string
	cancel context.CancelFunc
	poke   loop.Signal
	offer  Offer
}

func remoteKey(obj *v1alpha1.Plugin) string {
	return plugin.Fingerprint(obj.UID, obj.Spec.Source, obj.Spec.Verification, obj.Spec.Limits)
}

func pinOf(revision *v1alpha1.Revision) string {
	if revision == nil {
		return ""
	}
	return revision.Source
}

// follow starts, prods or stops the following of a plugin's source. Either Plugin may be nil.
func (c *Catalog) follow(name string, old, obj *v1alpha1.Plugin) {
	r, hasSource := c.remotes[name], obj != nil && obj.Spec.Source != nil
	if r != nil && hasSource && r.key == remoteKey(obj) {
		// Another replica has found the tag moved. Until this one has looked too, it must not offer what it had.
		pin := pinOf(obj.Status.Wanted)
		moved := pin != pinOf(old.Status.Wanted) && pin != r.offer.Pin && source.IsPinOf(*obj.Spec.Source, pin)
		if moved || obj.Annotations[annotationRefresh] != old.Annotations[annotationRefresh] {
			r.offer.Loading = r.offer.Loading || moved
			r.poke.Send()
		}
		return
	}
	if r != nil {
		r.cancel()
		delete(c.remotes, name)
	}
	if old != nil && (obj == nil || obj.UID != old.UID) {
		go c.options.Puller.Forget(homeOf(old))
	}
	if hasSource {
		ctx, cancel := context.WithCancel(c.ctx)
		r = &remote{key: remoteKey(obj), cancel: cancel, poke: loop.NewSignal(), offer: Offer{Loading: true, Source: source.NameOf(*obj.Spec.Source)}}
		c.remotes[name] = r
		go c.poll(ctx, r, obj)
	}
}

func (c *Catalog) poll(ctx context.Context, r *remote, obj *v1alpha1.Plugin) {
	from, interval := *obj.Spec.Source, defaultInterval
	if from.OCI != nil && from.OCI.Interval != nil {
		interval = from.OCI.Interval.Duration
	}
	var offer Offer
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: interval}
	retryDelay := backoff.DelayFunc()
	for {
		offer = c.look(ctx, obj, offer)
		obj = c.take(ctx, r, obj.Name, &offer)
		if obj == nil {
			return
		}
		c.warm(ctx, obj)
		c.options.Puller.Keep(homeOf(obj), append(pinsOf(obj), offer.Pin)...)

		var again <-chan time.Time
		switch {
		case offer.PullErr != nil: // a signature comes a moment after its module
			again = time.After(retryDelay())
		case source.IsPolled(from):
			again = time.After(wait.Jitter(interval, 0.1))
			retryDelay = backoff.DelayFunc()
		}
		select {
		case <-ctx.Done():
			return
		case <-again:
		case <-r.poke:
		}
		c.mu.Lock()
		obj = cmp.Or(c.plugins[obj.Name], obj)
		c.mu.Unlock()
	}
}

// look returns what a source offers now. While it cannot be reached, that is what it was last known to hold.
func (c *Catalog) look(ctx context.Context, obj *v1alpha1.Plugin, last Offer) Offer {
	from := *obj.Spec.Source
	pin, err := c.options.Puller.Pin(ctx, from)
	err = explain(err)
	if err == nil && pin == last.Pin && last.Digest != "" {
		last.PullErr = nil
		return last
	}
	if err == nil {
		return c.pull(ctx, obj, pin, false)
	}
	if source.ReasonOf(err) != source.ReasonPullFailed {
		return Offer{Err: err, PullErr: err}
	}
	for _, known := range []string{pinOf(obj.Status.Wanted), pinOf(obj.Status.Serving)} {
		if !source.IsPinOf(from, known) {
			continue
		}
		offer := last
		if known != last.Pin {
			offer = c.pull(ctx, obj, known, false)
		}
		if offer.Err == nil || offer.Digest != "" || source.ReasonOf(offer.Err) != source.ReasonPullFailed {
			offer.PullErr = err
			return offer
		}
	}
	if last.Digest != "" && obj.Status.Wanted == nil { // no leader has looked at it yet
		last.PullErr = err
		return last
	}
	return Offer{Err: err, PullErr: err}
}

// pull gives an offer with a digest if the module could be had, whether or not it loads.
func (c *Catalog) pull(ctx context.Context, obj *v1alpha1.Plugin, pin string, hasServed bool) Offer {
	offer := Offer{Pin: pin}
	limits, err := plugin.ResolveLimits(obj.Spec.Limits)
	if err != nil {
		offer.Err = err
		return offer
	}
	wasm, err := c.options.Puller.Pull(ctx, requestFor(obj, pin, hasServed, limits))
	err = explain(err)
	if err != nil {
		offer.Err, offer.PullErr = err, err
		return offer
	}
	offer.Artifact, offer.Digest, offer.Err = c.loadBytes(ctx, wasm, limits.Sandbox)
	if offer.Artifact != nil && offer.Artifact.Name != obj.Name {
		offer.Err = fmt.Errorf("the module calls itself %s, so its Plugin must have that name", offer.Artifact.Name)
	}
	return offer
}

func explain(err error) error {
	return source.Explain(err, "spec.source.caBundle", "spec.source.oci.plainHTTP", "spec.source.oci.pullSecret")
}

func requestFor(obj *v1alpha1.Plugin, pin string, hasServed bool, limits plugin.Limits) source.Request {
	return source.Request{
		Home: homeOf(obj), Pin: pin, Source: *cmp.Or(obj.Spec.Source, &v1alpha1.Source{}),
		Verification: obj.Spec.Verification, HasServed: hasServed, MaxSize: limits.Sandbox.ModuleSize,
	}
}

// take publishes an offer, and returns the Plugin as it is now, or nil if the source is no longer followed.
func (c *Catalog) take(ctx context.Context, r *remote, name string, offer *Offer) *v1alpha1.Plugin {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.retireUnused()
	offer.Artifact = c.keep(offer.Artifact)
	if ctx.Err() != nil {
		return nil
	}
	offer.Source, offer.Loading = r.offer.Source, r.offer.Loading && len(r.poke) > 0
	offer.look = r.offer.look + 1
	r.offer = *offer
	c.options.Changed(name)
	return c.plugins[name]
}

// revisionsOf returns the versions that a Plugin's status says serve, or are fallen back to.
func revisionsOf(obj *v1alpha1.Plugin) []*v1alpha1.Revision {
	all := []*v1alpha1.Revision{obj.Status.Serving, obj.Status.LastGood}
	for _, shard := range obj.Status.Shards {
		all = append(all, shard.Serving, shard.LastGood)
	}
	return slices.DeleteFunc(all, func(r *v1alpha1.Revision) bool { return r == nil })
}

func pinsOf(obj *v1alpha1.Plugin) (pins []string) {
	for _, revision := range revisionsOf(obj) {
		pins = append(pins, revision.Source)
	}
	return pins
}

// warm has a standby compile what it would have to fall back to.
func (c *Catalog) warm(ctx context.Context, obj *v1alpha1.Plugin) {
	for _, revision := range revisionsOf(obj) {
		c.mu.Lock()
		needed := revision.Source != "" && c.artifacts[revision.Digest] == nil && c.entries[obj.Name] == nil
		c.mu.Unlock()
		if needed {
			artifact, _ := c.loadRevision(ctx, obj, *revision) // the leader reports it
			c.mu.Lock()
			c.keep(artifact)
			c.retireUnused()
			c.mu.Unlock()
		}
	}
}
