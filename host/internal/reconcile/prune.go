package reconcile

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// Prune is part of [pipeline.World].
func (p *pass) Prune(ctx context.Context, keep func(pipeline.PhaseID) bool) *pipeline.Verdict {
	// The answer to a phase's patch of the object may carry a change that earlier phases did not see.
	now := p.parent.object()
	if !kube.SameIntent(p.began, now) && (now.Generation != p.began.Generation || p.request.Session.Tracker().IsStale()) {
		return nil // another pass follows
	}
	state := p.request.State
	isHolding := p.versions.holdPruning()
	circumstances := func(child childset.Child) children.Pass {
		author := child.Author()
		known := children.Pass{PhaseIncomplete: keep(phaseOf(author))}
		if p.versions.isDryRun || p.reconciler.IsPreview { // these ask what a version would do with nothing held
			return known
		}
		// If these very versions have applied the child, their dropping it is the object's doing.
		appliedByThese := state.appliedBy == p.assembly.ID && state.applied.Has(child.ID())
		known.PruningHeld = !appliedByThese && (isHolding || p.reconciler.Plugins.Serving(author.Plugin).HoldsPruning())
		known.PluginMissing = p.versions.isMissing(author.Plugin)
		known.PluginDeleted = p.versions.wasDeleted(author.Plugin)
		return known
	}
	err := p.children.Prune(ctx, circumstances)
	unreachable, remoteErr := p.remote.prune(ctx, circumstances)
	if len(unreachable) > 0 {
		p.unseen = unreachable[0].Error()
	}
	for _, notice := range p.children.Notices() {
		if notice.What == childset.ListFailed {
			p.unseen = notice.Detail
		}
	}
	return p.verdictOn(errors.Join(err, remoteErr), "PruneFailed")
}

func (p *pass) rememberApplied() {
	state := p.request.State
	if !p.versions.holdPruning() {
		state.applied = nil
		state.appliedBy = ""
		return
	}
	if state.appliedBy != p.assembly.ID {
		state.applied = sets.New[kube.ObjectID]()
		state.appliedBy = p.assembly.ID
	}
	for _, set := range p.remote.withHome() {
		state.applied.Insert(set.Applied()...)
	}
}
