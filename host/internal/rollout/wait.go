package rollout

import (
	"fmt"
	"strings"
)

// WaitReason is what keeps a version from becoming the last good one.
type WaitReason int

// The reasons, in the order in which they are looked for.
const (
	NoWait WaitReason = iota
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
	case evidence.NotServed != "":
		return waiting(WaitServed, "its probation does not count while %s", evidence.NotServed)
	case hasLastGood && unjudged != "" && !approved:
		wait := waiting(WaitFallback, "it crashes, and the last good module is not at hand to roll back to. %s", unjudged)
		wait.Losses = []string{"become the last good version once it has handled an object of each type, though it crashes on " + unjudged}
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
		if wait := evidence.waitForApproval(in.Policy.MaxPrunePercent); wait.Reason != NoWait {
			return wait
		}
	}
	for _, shard := range in.Shards {
		if !shard.hasTried(s.Serving) {
			return waiting(WaitShards, "shard %s has not finished trying it", shard.Name)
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
			return waiting(WaitProof, "it has handled no %s without a crash. %s", t.Name, t.Crashed.Example)
		}
		handled += t.Handled
	}
	// Objects that cannot be tried do not hold up the rest, but with no rest there is no proof.
	for _, t := range e.Types {
		if handled == 0 && t.Blocked.Count > 0 {
			return waiting(WaitProof, "it could not be tried on any of the %s yet. %s", t.Name, t.Blocked.Example)
		}
	}
	return Wait{}
}

func (e Evidence) waitForApproval(maxPrunePercent int) Wait {
	var children Children
	var unfinished Sample
	for _, t := range e.Types {
		children.Add(t.Children)
		unfinished.merge(t.Unfinished)
	}
	losses := append(children.NeedingApproval(maxPrunePercent), e.CRDs.Losses...)
	if len(losses) > 0 {
		return Wait{Reason: WaitApproval, Message: "it would " + strings.Join(losses, "; "), Losses: losses}
	}
	if children.isMassPrune(children.pruned()+children.Unreached, maxPrunePercent) {
		const format = "it may yet drop %d of %d children, since the passes of their parents end before pruning. %s"
		wait := waiting(WaitPruning, format, children.pruned()+children.Unreached, children.Before, unfinished.Example)
		wait.Losses = []string{fmt.Sprintf("delete up to %d children that it has not applied so far", children.pruned()+children.Unreached)}
		return wait
	}
	return Wait{}
}
