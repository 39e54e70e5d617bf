package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// The defaults of spec.rollout.
const (
	defaultProbation       = 10 * time.Second
	defaultMaxPrunePercent = 50
)

// Step is what [Catalog.Advance] decides from.
type Step struct {
	Plugin *v1alpha1.Plugin
	Offer  Offer
	// History is what is on record for this host, and Others what the other shards say.
	History History
	Others  []v1alpha1.ShardStatus
	// SpecErr says why the Plugin's spec is not the one that NAME.yaml asks for.
	SpecErr  error
	Evidence rollout.Evidence
	// Prepare is called for the wanted version before it serves, and while it does. An error refuses the version.
	// lastGood is nil unless that one can run.
	Prepare func(wanted, lastGood *plugin.Version) error
}

// Progress is where a plugin stands after a [Step].
type Progress struct {
	*plugin.Serving
	History History
	// Decided is false while a module that matters is still loading.
	Decided bool
	// Tried, Approved and Wait are as in [rollout.Decision].
	Tried, Approved bool
	Wait            rollout.Wait
	// Changed is whether Serving is new.
	Changed bool
	Wanted  *v1alpha1.Revision
	// Refusal says why the wanted version was not put into service.
	Refusal error
}

// Advance moves a plugin towards the version that its offer and spec ask for.
func (c *Catalog) Advance(step Step) Progress {
	name := step.Plugin.Name
	e := c.entryOf(step.Plugin, step.History)
	c.regrant(e, step.Plugin.Spec)

	var progress Progress
	policy, canary, policyErr := PolicyOf(step.Plugin.Spec.Rollout)
	policy.NoTrials = c.options.NoTrials
	in := rollout.Input{Now: time.Now(), Policy: policy, Evidence: step.Evidence, Shards: shardsOf(step.Others)}
	switch offer := step.Offer; {
	case offer.Loading && offer.Source != "":
		c.restore(e, step) // what has served does not wait for a registry
	case offer.Loading:
	case offer.Name() == "":
		in.Offer = rollout.Absent
	case c.restore(e, step):
		progress.Wanted = offer.revision(step.Plugin.Spec)
		progress.Refusal = cmp.Or(policyErr, offer.Err, step.SpecErr)
		if progress.Refusal == nil {
			progress.Refusal = c.loadWanted(e, step, progress.Wanted)
		}
		in.Offer, in.Wanted = rollout.Loaded, plugin.RolloutKey(progress.Wanted)
		if progress.Refusal != nil {
			in.Offer = rollout.Refused
		}
	}
	in.Loaded = slices.Collect(maps.Keys(e.loaded))

	var decision rollout.Decision
	e.state, decision = rollout.Step(e.state, in)
	next := &plugin.Serving{
		State: c.stateOf(name, in.Offer, decision), Current: e.loaded[decision.Current], Previous: e.loaded[decision.Fallback],
		OnTrial: decision.OnTrial, Trial: decision.Trial, LastGood: e.state.LastGood, PruningHeld: decision.HoldsPruning,
	}
	if decision.Canary {
		next.Canary = canary
	}
	e.dropUnused()
	if in.Offer == rollout.Absent {
		clear(e.loaded)
		e.restored = ""
	}

	progress.Serving, progress.Changed = c.publish(name, e, next)
	progress.History = e.history()
	progress.Decided = in.Offer != rollout.Pending
	progress.Tried, progress.Approved, progress.Wait = decision.Tried, decision.Approved, decision.Wait
	return progress
}

// PolicyOf fills in the defaults. If the selector is not valid, the canary picks no object.
func PolicyOf(spec v1alpha1.Rollout) (_ rollout.Policy, canary labels.Selector, err error) {
	policy := rollout.Policy{Probation: defaultProbation, MaxPrunePercent: defaultMaxPrunePercent, Approved: spec.Approved}
	if spec.Probation != nil {
		policy.Probation = spec.Probation.Duration
	}
	if spec.MaxPrunePercent != nil {
		policy.MaxPrunePercent = int(*spec.MaxPrunePercent)
	}
	if spec.Selector == nil {
		return policy, nil, nil
	}
	policy.Canary = spec.Selector.String()
	canary, err = metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil {
		return policy, labels.Nothing(), fmt.Errorf("spec.rollout.selector: %w", err)
	}
	return policy, canary, nil
}

func shardsOf(others []v1alpha1.ShardStatus) (shards []rollout.Shard) {
	for _, other := range others {
		shards = append(shards, rollout.Shard{Name: other.Name, Record: HistoryOf(other).record(), Wanted: plugin.RolloutKey(other.Wanted), Tried: other.Tried})
	}
	return shards
}

func (o Offer) revision(spec v1alpha1.PluginSpec) *v1alpha1.Revision {
	revision := &v1alpha1.Revision{Digest: o.Digest, Source: o.Pin, Config: spec.Config, Limits: spec.Limits}
	if o.Artifact != nil {
		revision.Version = o.Artifact.Version
	}
	return revision
}

func (c *Catalog) entryOf(obj *v1alpha1.Plugin, history History) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[obj.Name]
	if e == nil {
		e = newEntry(history)
		c.entries[obj.Name] = e
	}
	if home := homeOf(obj); home != e.home {
		c.store.move(e.home, home)
		e.home = home
	}
	return e
}

// regrant puts a change of grants into force at once. A version that needs what was withdrawn can no longer run.
func (c *Catalog) regrant(e *entry, spec v1alpha1.PluginSpec) {
	rights := plugin.RightsOf(spec)
	for key, v := range e.loaded {
		if v.Rights == rights {
			continue
		}
		renewed, err := plugin.NewVersion(v.Artifact, v.Revision, spec, c.options.Network)
		if err != nil {
			delete(e.loaded, key)
			continue
		}
		e.add(renewed)
	}
}

// loadWanted makes the offered module ready to serve, unless it has been rolled back.
func (c *Catalog) loadWanted(e *entry, step Step, revision *v1alpha1.Revision) (err error) {
	wanted := e.loaded[plugin.RolloutKey(revision)]
	if wanted == nil || wanted.Revision.Source != revision.Source {
		wanted, err = plugin.NewVersion(step.Offer.Artifact, *revision, step.Plugin.Spec, c.options.Network)
		if err != nil {
			return err
		}
	}
	if wanted.Key == e.state.RolledBack {
		return nil
	}
	if err := step.Prepare(wanted, e.loaded[e.state.LastGood]); err != nil {
		return err
	}
	e.add(wanted)
	return nil
}

func (c *Catalog) stateOf(name string, offer rollout.Offer, decision rollout.Decision) plugin.State {
	last := c.Serving(name)
	switch {
	case !decision.Current.IsZero():
		return plugin.Running
	case offer == rollout.Absent:
		return plugin.Absent
	case offer != rollout.Pending:
		return plugin.Broken
	case last != nil && last.State != plugin.Running:
		return last.State // until more is known
	}
	return plugin.Loading
}

func (c *Catalog) publish(name string, e *entry, next *plugin.Serving) (serving *plugin.Serving, changed bool) {
	if last := c.Serving(name); last != nil && last.Equal(next) {
		return last, false
	}
	var modules []*sandbox.Module
	var pinned []*plugin.Artifact
	for _, v := range e.loaded {
		modules = append(modules, v.Module)
		pinned = append(pinned, v.Artifact)
	}
	if len(modules) > 0 {
		// The modules that the Plugin's status still names must outlast a crash before its next write.
		onRecord := []string{e.state.Serving.Digest, e.state.LastGood.Digest}
		if err := c.store.save(e.home, modules, append(e.savedBefore, onRecord...)); err != nil {
			c.options.Log.Error(err, "Cannot save the last good module; it will not survive a restart", "plugin", name)
		}
		e.savedBefore = onRecord
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.serving.Store(name, next)
	e.served = e.served || next.Current != nil
	e.pinned = pinned
	for _, artifact := range pinned {
		c.keep(artifact)
	}
	c.retireUnused()
	return next, true
}
