package controller

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Prune is part of [pipeline.World].
func (p *pass) Prune(ctx context.Context, keep func(pipeline.PhaseID) bool) *pipeline.Verdict {
	// The answer to a phase's patch of the object may carry a change that earlier phases did not see.
	if !kube.SameIntent(p.began, p.object()) && (p.object().Generation != p.began.Generation || p.session.Tracker().IsStale()) {
		return nil // another pass follows
	}
	isHolding := p.isHolding()
	circumstances := func(child childset.Child) children.Pass {
		author := child.Author()
		if p.calls.DryRun { // it asks what the last good version would do with nothing held
			return children.Pass{PhaseIncomplete: keep(phaseOf(author))}
		}
		// If these very versions have applied the child, their dropping it is the object's doing.
		appliedByThese := p.memory.appliedBy == p.assembly.id && p.memory.applied.Has(child.ID())
		return children.Pass{
			PhaseIncomplete: keep(phaseOf(author)),
			PluginMissing:   p.isMissing(author.Plugin),
			PluginDeleted:   p.wasDeleted(author.Plugin),
			PruningHeld:     !appliedByThese && (isHolding || p.catalog.Serving(author.Plugin).HoldsPruning()),
		}
	}
	err := errors.Join(p.family.Prune(ctx, circumstances), p.pruneAbroad(ctx, circumstances))
	for _, notice := range p.family.Notices() {
		if notice.What == childset.ListFailed {
			p.unseen = notice.Detail
		}
	}
	return p.verdictOn(err, "PruneFailed")
}

// isHolding reports whether any of the pass's plugins has its pruning held.
func (p *pass) isHolding() bool {
	for pluginName, version := range p.assembly.versions {
		// A pass that a swap has overtaken must not prune what the new version applies.
		if now := p.catalog.Serving(pluginName); now.HoldsPruning() || now != nil && now.Current != version {
			return true
		}
	}
	return false
}

// isMissing reports whether a plugin that has children here is neither loaded nor deleted on purpose.
func (p *pass) isMissing(pluginName string) bool {
	if pluginName == "" || p.assembly.versions[pluginName] != nil || p.preview != nil {
		return false
	}
	now := p.catalog.Serving(pluginName)
	if now == nil {
		return !p.wasDeleted(pluginName)
	}
	// One that has just loaded is in the next plan.
	return now.State != plugin.Running || slices.ContainsFunc(now.Versions(), func(v *plugin.Version) bool {
		return len(v.ExtensionsOf(p.plan.key)) > 0
	})
}

// wasDeleted reports whether the host knows that a plugin was deleted on purpose. That it has no Plugin does not show
// it: a restore may not have come to that yet.
func (p *pass) wasDeleted(pluginName string) bool {
	_, removed := p.plugins.removed.Load(pluginName)
	return (removed || slices.Contains(p.plan.deleted, pluginName)) && p.plugins.records.get(pluginName) == nil
}

// mayBeSelectedAgain reports whether it may be a version's selector, and not a change of the object, that leaves it out.
func (p *pass) mayBeSelectedAgain(object *kube.Object) bool {
	if !p.isHolding() {
		return false
	}
	if p.memory.appliedBy != p.assembly.id {
		return true
	}
	if !slices.Contains(p.unprovenPlugins(), p.plan.provider) {
		return false
	}
	lastGood := p.lastGoodAssembly(p.plan.provider)
	return lastGood == nil || lastGood.selector.Matches(labels.Set(object.Labels))
}

func (p *pass) families() []*childset.Set {
	all := []*childset.Set{p.family}
	for _, a := range p.abroad {
		all = append(all, a.family)
	}
	return all
}

func (p *pass) rememberApplied() {
	m := p.memory
	if !p.isHolding() {
		m.applied, m.appliedBy = nil, ""
		return
	}
	if m.appliedBy != p.assembly.id {
		m.applied, m.appliedBy = sets.New[kube.ObjectID](), p.assembly.id
	}
	for _, family := range p.families() {
		m.applied.Insert(family.Applied()...)
	}
}
