package reconcile

import (
	"cmp"
	"context"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// trialPass is a pass that has ended, as evidence on the plugins that are on trial.
type trialPass struct {
	reconciler *Reconciler
	request    Request
	admitted   admitted
	// pass and report are nil if it did not get so far.
	pass   *pass
	report *v1alpha1.PassReport
	err    error
}

// observe returns how each plugin that is on trial has fared on the object. It is conclusive unless the object needs
// another pass before any of them may be promoted.
func (t trialPass) observe(ctx context.Context) (observed map[string]rollout.Observation, conclusive bool) {
	conclusive = true
	for name, trial := range t.request.Plan.Trials {
		if now := t.reconciler.Plugins.Serving(name); now == nil || !now.OnTrial || now.Trial != trial {
			continue
		}
		next := rollout.Observation{Trial: trial}
		if t.pass != nil {
			next.Generation = t.pass.began.Generation
			next.Children, next.Created = t.countChildren(ctx, name)
			next.Unseen = t.pass.unseen
		}
		next.Result, next.Cause = t.judge(ctx, name)
		conclusive = conclusive && next.Result != rollout.Undecided
		if observed == nil {
			observed = map[string]rollout.Observation{}
		}
		observed[name] = t.request.Observed[name].Then(next)
	}
	return observed, conclusive
}

// judge says what the pass shows of a plugin's version on trial.
func (t trialPass) judge(ctx context.Context, name string) (_ rollout.Result, cause string) {
	p, assembly, serving := t.pass, t.admitted.assembly, t.request.Plan.Serving[name]
	if t.report != nil {
		cause = cmp.Or(t.report.Message, t.report.Reason)
	}
	if serving == nil || assembly == nil || assembly.Versions[name] != serving.Current {
		return rollout.NotInvolved, cause
	}
	stages := []abi.Stage{abi.StagePreflight, abi.StageNormal, abi.StageStatus}
	if t.admitted.step == stepDelete && !p.isPaused() {
		stages = []abi.Stage{abi.StageDelete}
	}
	switch {
	case p != nil && p.faults[name] != nil:
		return t.blame(ctx, name), p.faults[name].Message
	case !assembly.Pipeline.Runs(name, stages...):
		return rollout.NotInvolved, cause
	case t.admitted.step == stepHold:
		return rollout.SetAside, "the selector of its type leaves it out"
	case t.report == nil && t.err != nil:
		return rollout.SetAside, t.err.Error()
	case t.report == nil:
		return rollout.NotInvolved, ""
	}
	_, ran := p.faults[name]
	// An outage or a panic of the host says nothing of the plugins.
	wasCutShort := p.invoker.Calls.Outage && t.report.Outcome == string(abi.OutcomeRetry) || t.report.Reason == pipeline.ReasonHostPanicked
	switch {
	case !ran && (p.isAlone || p.hasSatOut && name == t.request.Plan.Provider):
		return rollout.NotInvolved, cause
	case p.isPaused(), !ran && t.report.Outcome == string(abi.OutcomeSkip):
		return rollout.SetAside, cause
	case !ran || p.isOvertaken || wasCutShort:
		return rollout.Blocked, cause
	}
	return rollout.Handled, cause
}

// blame gives a crash to the version on trial if the last good one handles the same object now, whatever errors the pass
// met first. Only while the API server is away is there no telling what it handles.
func (t trialPass) blame(ctx context.Context, name string) rollout.Result {
	p, earlier := t.pass, t.request.Observed[name]
	switch {
	case p.faults[name].Blameless:
		return rollout.Undecided
	case t.request.Plan.Serving[name].Previous == nil:
		return rollout.Unjudged
	case earlier.Trial == t.request.Plan.Trials[name] && earlier.Generation == p.began.Generation && earlier.Result > rollout.Unjudged:
		return earlier.Result
	}
	lastGood := t.request.Plan.WithLastGood(p.assembly, name)
	if lastGood == nil { // it did not provide the type
		return rollout.CrashedBoth
	}
	if !t.reachesAPIServer(ctx) {
		return rollout.Undecided
	}
	dry := p.dryRun(ctx, lastGood)
	switch {
	case dry == nil || ctx.Err() != nil:
		return rollout.Undecided
	case dry.faults[name] == nil:
		return rollout.Regressed
	case dry.faults[name].Blameless || !t.reachesAPIServer(ctx):
		return rollout.Undecided
	}
	return rollout.CrashedBoth
}

func (t trialPass) reachesAPIServer(ctx context.Context) bool {
	_, err := t.request.Session.Client().Get(ctx, t.pass.parent.ref)
	return err == nil
}

// countChildren counts a plugin's children, and those of others that its trial keeps from being pruned.
func (t trialPass) countChildren(ctx context.Context, name string) (count rollout.Children, created int) {
	p := t.pass
	if p.isLeaving || p.isAlone || t.report == nil && t.admitted.step != stepHold {
		return count, 0
	}
	for _, set := range p.remote.withHome() {
		found, _ := set.Children(ctx) // Prune reports a kind that cannot be read
		for _, child := range slices.DeleteFunc(found, childset.Child.IsKept) {
			t.countChild(&count, name, set, child)
		}
	}
	for _, write := range t.request.Session.Writes() {
		child := childset.Child{Object: write.Object}
		if write.Verb == session.Created && child.Author().Plugin == name && !child.IsKept() {
			created++
		}
	}
	return count, created
}

func (t trialPass) countChild(count *rollout.Children, name string, set *childset.Set, child childset.Child) {
	assembly, author := t.admitted.assembly, child.Author()
	decision, decided := set.DecisionOn(child)
	isHeld := t.admitted.step == stepHold || decision.Reason == children.NotProven
	if author.Plugin != name {
		hasASay := assembly.Versions[name] != nil && !t.reconciler.Plugins.Serving(author.Plugin).HoldsPruning()
		if !isHeld || !hasASay {
			return
		}
	}
	if t.pass.isPaused() {
		count.Paused++
		return
	}
	count.Now++
	switch {
	case isHeld:
		count.Hold(child.Kind, child.ID().Path())
	case set.IsApplied(child), child.DeletionTimestamp != nil:
	case t.report.Outcome == string(abi.OutcomeSkip), assembly.Pipeline.IsDisabled(phaseOf(author)):
	case !decided || decision.Reason != "":
		count.Unreached++
	}
}

// CountChanges counts for a preview as a trial does: each plugin has a say in its own children, and in all that are pruned.
func CountChanges(before []childset.Child, writes []session.Write, plugins []string) map[string]rollout.Children {
	deleted, created := map[kube.ObjectID]bool{}, map[string]int{}
	for _, write := range writes {
		deleted[write.Ref.ID()] = write.Verb == session.Deleted
		if child := (childset.Child{Object: write.Object}); write.Verb == session.Created && !child.IsKept() {
			created[child.Author().Plugin]++
		}
	}
	counts := map[string]rollout.Children{}
	for _, name := range plugins {
		var count rollout.Children
		for _, child := range before {
			if deleted[child.ID()] {
				count.Hold(child.Kind, child.ID().Path())
			}
			if deleted[child.ID()] || child.Author().Plugin == name && !child.IsKept() {
				count.Before++
			}
		}
		count.Now = count.Before + created[name]
		counts[name] = count
	}
	return counts
}
