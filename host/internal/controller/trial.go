package controller

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// observeTrials returns how each plugin that is on trial has fared on the object, now that the pass has ended with err.
// The pass is conclusive unless the object needs another before any of them may be promoted.
func (p *pass) observeTrials(ctx context.Context, err error) (observed map[string]rollout.Observation, conclusive bool) {
	if p.putOff || ctx.Err() != nil || apierrors.IsConflict(err) {
		return p.observed, false
	}
	conclusive = true
	for pluginName, trial := range p.plan.trials {
		if now := p.catalog.Serving(pluginName); now == nil || !now.OnTrial || now.Trial != trial {
			continue
		}
		next := rollout.Observation{Trial: trial}
		if p.began != nil {
			next.Generation = p.began.Generation
			next.Children, next.Created = p.countChildren(ctx, pluginName)
			next.Unseen = p.unseen
		}
		next.Result, next.Cause = p.judge(ctx, pluginName, err)
		conclusive = conclusive && next.Result != rollout.Undecided
		if observed == nil {
			observed = map[string]rollout.Observation{}
		}
		observed[pluginName] = p.observed[pluginName].Then(next)
	}
	return observed, conclusive
}

// judge says what the pass shows of a plugin's version on trial.
func (p *pass) judge(ctx context.Context, pluginName string, err error) (_ rollout.Result, cause string) {
	serving := p.plan.serving[pluginName]
	if p.report != nil {
		cause = cmp.Or(p.report.Message, p.report.Reason)
	}
	if serving == nil || p.assembly == nil || p.assembly.versions[pluginName] != serving.Current {
		return rollout.NotInvolved, cause
	}
	stages := []abi.Stage{abi.StagePreflight, abi.StageNormal, abi.StageStatus}
	if p.leaving {
		stages = []abi.Stage{abi.StageDelete}
	}
	fault, ran := p.faults[pluginName]
	switch {
	case fault != nil:
		return p.blame(ctx, pluginName, fault), fault.Message
	case !p.assembly.pipeline.Runs(pluginName, stages...):
		return rollout.NotInvolved, cause
	case p.leftOut:
		return rollout.SetAside, "the selector of its type leaves it out"
	case p.report == nil && err != nil:
		return rollout.SetAside, err.Error()
	case p.report == nil:
		return rollout.NotInvolved, ""
	case p.isPaused(), !ran && p.report.Outcome == string(abi.OutcomeSkip):
		return rollout.SetAside, cause
	case !ran || p.overtaken || p.wasCutShort():
		return rollout.Blocked, cause
	}
	return rollout.Handled, cause
}

// wasCutShort reports whether the pass ended early for a reason that says nothing of its plugins.
func (p *pass) wasCutShort() bool {
	return p.calls.Outage && p.report.Outcome == string(abi.OutcomeRetry) || p.report.Reason == pipeline.ReasonHostPanicked
}

// blame gives a crash to the version on trial if the last good one handles the same object now, whatever errors the pass
// met first. Only while the API server is away is there no telling what it handles.
func (p *pass) blame(ctx context.Context, pluginName string, fault *sandbox.Fault) rollout.Result {
	earlier := p.observed[pluginName]
	switch {
	case fault.Blameless:
		return rollout.Undecided
	case p.plan.serving[pluginName].Previous == nil:
		return rollout.Unjudged
	case earlier.Trial == p.plan.trials[pluginName] && earlier.Generation == p.began.Generation && earlier.Result > rollout.Unjudged:
		return earlier.Result
	}
	lastGood := p.lastGoodAssembly(pluginName)
	if lastGood == nil { // it did not provide the type
		return rollout.CrashedBoth
	}
	if !p.reachesAPIServer(ctx) {
		return rollout.Undecided
	}
	dry, _ := p.dryRun(ctx, lastGood)
	switch {
	case dry == nil || ctx.Err() != nil:
		return rollout.Undecided
	case dry.faults[pluginName] == nil:
		return rollout.Regressed
	case dry.faults[pluginName].Blameless || !p.reachesAPIServer(ctx):
		return rollout.Undecided
	}
	return rollout.CrashedBoth
}

func (p *pass) reachesAPIServer(ctx context.Context) bool {
	_, err := p.client.Connection().As(kube.Host).Get(ctx, kube.Ref{Resource: p.assembly.resource, Key: p.key})
	return err == nil
}

// countChildren counts a plugin's children, and those of others that its trial keeps from being pruned.
func (p *pass) countChildren(ctx context.Context, pluginName string) (count rollout.Children, created int) {
	if p.leaving || p.report == nil && !p.leftOut || p.isPaused() {
		return count, 0
	}
	for _, family := range p.families() {
		found, _ := family.Children(ctx) // Prune reports a kind that cannot be read
		for _, child := range slices.DeleteFunc(found, childset.Child.IsKept) {
			p.countChild(&count, pluginName, family, child)
		}
	}
	for _, write := range p.session.Writes() {
		if write.Verb != session.Created {
			continue
		}
		if child := (childset.Child{Object: write.Object}); child.Author().Plugin == pluginName && !child.IsKept() {
			created++
		}
	}
	return count, created
}

func (p *pass) countChild(count *rollout.Children, pluginName string, family *childset.Set, child childset.Child) {
	author := child.Author()
	decision, decided := family.DecisionOn(child)
	isHeld := p.leftOut || decision.Reason == children.NotProven
	if author.Plugin != pluginName {
		hasASay := p.assembly.versions[pluginName] != nil && !p.catalog.Serving(author.Plugin).HoldsPruning()
		if !isHeld || !hasASay {
			return
		}
	}
	count.Now++
	switch {
	case isHeld:
		count.Hold(child.Kind, child.ID().Path())
	case family.IsApplied(child), child.DeletionTimestamp != nil:
	case p.report.Outcome == string(abi.OutcomeSkip), p.assembly.pipeline.IsDisabled(phaseOf(author)):
	case !decided || decision.Reason != "":
		count.Unreached++
	}
}
