package rollout

import (
	"fmt"
	"slices"
	"strings"
)

// WaitReason is what keeps a version from becoming the last good one.
type WaitReason int

// The reasons, in the order in which they are looked for.
const (
	NoWait WaitReason = iota
	// WaitWanted means that the file or the spec asks for another version, or may do.
	WaitWanted
	// WaitServed means that one of its types is not served.
	WaitServed
	// WaitFallback means that it crashes, and the last good module is not at hand to tell whose fault that is.
	WaitFallback
	// WaitCanary lasts until the selector is removed.
	WaitCanary
	// WaitTime is the probation period.
	WaitTime
	// WaitPasses means that some objects have not had their pass.
	WaitPasses
	// WaitCrashes means that it has crashed on every object of a type that it has run on.
	WaitCrashes
	// WaitProof means that it has handled no object of a type.
	WaitProof
	// WaitApproval means that it would lose data.
	WaitApproval
	// WaitPruning means that too few passes have got as far as pruning to tell whether it would.
	WaitPruning
	// WaitShards means that it has passed here, and not yet in another shard.
	WaitShards
)

// Wait is why a trial goes on.
type Wait struct {
	Reason WaitReason
	// Message names the cause. It is a clause of which the version is the subject, as "it".
	Message string
	// Losses are what an approval would allow, a line for each kind or field.
	Losses []string
}

func waiting(reason WaitReason, format string, args ...any) Wait {
	return Wait{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// waitFor returns the first thing that stands between the version on trial and its promotion.
func (s *State) waitFor(in Input, approved bool) Wait {
	evidence := s.evidence(in)
	hasLastGood := !s.LastGood.IsZero()
	unjudged := evidence.unjudgedCrash()
	switch {
	case in.Offer != Loaded || in.Wanted != s.Serving:
		return waiting(WaitWanted, "the version that is to replace it has not loaded")
	case evidence.NotServed != "":
		return waiting(WaitServed, "its probation does not count while %s", evidence.NotServed)
	case hasLastGood && unjudged != "" && !approved:
		wait := waiting(WaitFallback, "it crashes, and the last good module is not at hand to roll back to. %s", unjudged)
		// An approval allows everything, so it is offered only once everything can be shown.
		if !evidence.Unsettled && evidence.waitForProof().Reason == NoWait {
			wait.Losses = append(evidence.waitForApproval(in.Policy.MaxPrunePercent, true).Losses, "be promoted though it crashes on "+unjudged)
		}
		return wait
	case hasLastGood && in.Policy.Canary != "":
		return waiting(WaitCanary, "spec.rollout.selector is set; remove it to end the probation")
	case hasLastGood && s.trial.served < in.Policy.Probation:
		return waiting(WaitTime, "it is watched for %s", in.Policy.Probation)
	case evidence.Unsettled:
		return waiting(WaitPasses, "its types are being set up")
	}
	if wait := evidence.waitForProof(); wait.Reason != NoWait {
		return wait
	}
	if !approved {
		if wait := evidence.waitForApproval(in.Policy.MaxPrunePercent, hasLastGood); wait.Reason != NoWait {
			return wait
		}
	}
	for _, shard := range in.Shards {
		if !shard.hasTried(s.Serving) {
			return waiting(WaitShards, "shard %s has not finished trying it; if that shard is gone for good, delete its Lease", shard.Name)
		}
	}
	return Wait{}
}

// hasTried reports whether a shard has had its say on a version. One that refuses the version has.
func (s Shard) hasTried(version Version) bool {
	if s.Serving == version {
		return s.Tried
	}
	return s.Serving.IsZero() || s.Wanted == version || s.LastGood == version
}

func (e Evidence) waitForProof() Wait {
	for _, t := range e.Types {
		if t.Pending > 0 && t.Undecided.Count > 0 {
			return waiting(WaitPasses, "a pass of %s says nothing of it yet. %s", t.Name, t.Undecided.Example)
		}
		if t.Pending > 0 {
			return waiting(WaitPasses, "some %s have yet to have a pass", t.Name)
		}
	}
	handled := 0
	for _, t := range e.Types {
		if t.Handled == 0 && t.Crashed.Count > 0 {
			return waiting(WaitCrashes, "it has handled no %s without a crash. %s", t.Name, t.Crashed.Example)
		}
		if t.Handled == 0 && t.Blocked.Count > 0 {
			return waiting(WaitProof, "it could not be tried on any of the %s yet. %s", t.Name, t.Blocked.Example)
		}
		handled += t.Handled
	}
	// Objects that are set aside do not hold up the rest, but with no rest there is no proof.
	for _, t := range e.Types {
		if handled == 0 && t.SetAside.Count > 0 {
			return waiting(WaitProof, "it could not be tried on any of the %s yet. %s", t.Name, t.SetAside.Example)
		}
	}
	return Wait{}
}

func (e Evidence) waitForApproval(maxPrunePercent int, hasLastGood bool) Wait {
	var children Children
	var unfinished, unseen Sample
	for _, t := range e.Types {
		children.Add(t.Children)
		unfinished.merge(t.Unfinished)
		unseen.merge(t.Unseen)
	}
	certain := append(children.NeedingApproval(maxPrunePercent), e.CRDs.Losses...)

	var wait Wait
	if most := children.pruned() + children.Unreached; children.Unreached > 0 && children.isMassPrune(most, maxPrunePercent) {
		const format = "it may yet drop %d of %d children, since the passes of their parents end before pruning. %s"
		wait = waiting(WaitPruning, format, most, children.Before, unfinished.Example)
		wait.Losses = []string{fmt.Sprintf("delete up to %d children that it has not applied so far", children.Unreached)}
	}
	// A version that keeps all the children in sight is trusted with those that are not.
	keepsAll := children.Now > 0 && children.pruned() == 0
	if unseen.Count > 0 && hasLastGood && !keepsAll && maxPrunePercent < 100 {
		wait.Reason, wait.Message = WaitPruning, "the host cannot see all the children that it may drop. "+unseen.Example
		wait.Losses = append(wait.Losses, "delete children that the host cannot see now ("+unseen.Example+")")
	}
	if len(certain) == 0 && wait.Reason == NoWait {
		return wait
	}
	// An approval allows everything, so it shows the deletions that would not need one by themselves too.
	losses := slices.Concat(children.deletions(), e.CRDs.Losses, wait.Losses)
	if len(certain) > 0 {
		wait = Wait{Reason: WaitApproval, Message: "it would " + strings.Join(certain, "; ")}
	}
	wait.Losses = losses
	return wait
}
