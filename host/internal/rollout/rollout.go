// Package rollout decides which version of a plugin serves, when it becomes the last good one, and when it is rolled
// back. It is one pure state machine, [Step]. It has no lock and no clock, and calls no other package of the host.
package rollout

import (
	"slices"
	"time"
)

// maxUsedApprovals bounds the record.
const maxUsedApprovals = 10

// Version is a module with its config and limits. The zero value is no version.
type Version struct {
	// Digest is that of the module, and Settings that of the config and limits.
	Digest, Settings string
}

// IsZero reports whether there is no version.
func (v Version) IsZero() bool { return v == Version{} }

// Record is the part of a [State] that is stored on the Plugin, and so outlasts a restart.
type Record struct {
	Serving, LastGood Version
	// RolledBack is out of service for Cause, until another version is wanted.
	RolledBack Version
	Cause      string
	// UsedApprovals are the last values of spec.rollout.approved that have had their effect. A change of config, or a
	// return to an old spec, brings the same digest again, and must not inherit the approval.
	UsedApprovals []string
}

// State is all that one [Step] leaves for the next. After a restart it is a [Record] and nothing else.
type State struct {
	Record
	trial trial
}

// trial is the time in which a version serves and is not the last good one.
type trial struct {
	id      TrialID
	version Version
	canary  string
	// served is how long all of the version's types have been served, up to servedAt. That is zero while one is not.
	served   time.Duration
	servedAt time.Time
}

// TrialID tells the evidence of one trial from that of another.
type TrialID int64

// Offer is how it stands with the version that the file or source, and the spec, ask for.
type Offer int

// The offers.
const (
	// Pending means that the module is still being pulled or compiled.
	Pending Offer = iota
	// Absent means that there is no file and no source.
	Absent
	// Refused means that it does not load.
	Refused
	// Loaded means that [Input.Wanted] can serve.
	Loaded
)

// Policy is a Plugin's spec.rollout.
type Policy struct {
	Probation time.Duration
	// Canary is the label selector, if there is one.
	Canary          string
	MaxPrunePercent int
	// Approved is the digest of a module.
	Approved string
	// NoTrials makes each version the last good one at once.
	NoTrials bool
}

// Shard is what another shard says of the plugin.
type Shard struct {
	Name string
	Record
	Wanted Version
	// Tried is as in [Decision].
	Tried bool
}

// Input is what has happened.
type Input struct {
	Now    time.Time
	Offer  Offer
	Wanted Version
	// Loaded are the versions that can run, under the present grants.
	Loaded   []Version
	Policy   Policy
	Evidence Evidence
	Shards   []Shard
}

// Decision is what the host is to do.
type Decision struct {
	// Current serves, unless it is zero.
	Current Version
	// OnTrial is set while Current is not the last good version. Trial is then the one that evidence must be for. It
	// changes only when a trial begins, which is when every object needs a pass.
	OnTrial bool
	Trial   TrialID
	// Fallback is the last good version, during a trial and if it can run.
	Fallback Version
	// Canary is set if only the objects that the selector picks get Current. The rest get Fallback.
	Canary bool
	// HoldsPruning is set if a child that Current does not apply may yet be wanted.
	HoldsPruning bool
	// Tried is set once nothing in this shard stands against Current.
	Tried bool
	// Approved is set while a person allows Current to lose data.
	Approved bool
	// Wait says why the trial goes on.
	Wait Wait
}

// Step takes in what has happened.
func Step(state State, in Input) (State, Decision) {
	state.rollBackIfBlamed(in)
	current := state.choose(in)
	if current.IsZero() {
		state.trial = trial{id: state.trial.id}
		return state, Decision{Trial: state.trial.id, HoldsPruning: true, Tried: true}
	}

	isUsed := slices.Contains(state.UsedApprovals, current.Digest)
	if isUsed && in.Policy.Approved == "" { // it has been withdrawn, and may be given again
		state.UsedApprovals = slices.DeleteFunc(slices.Clone(state.UsedApprovals), func(digest string) bool { return digest == current.Digest })
	}
	decision := Decision{Current: current, Tried: true}
	decision.Approved = in.Policy.Approved == current.Digest && !isUsed
	if current != state.LastGood && !in.Policy.NoTrials {
		state.runTrial(in)
		decision.Wait = state.waitFor(in, decision.Approved)
		decision.Tried = decision.Wait.Reason == NoWait || decision.Wait.Reason == WaitShards
	}

	if decision.Wait.Reason == NoWait {
		// An approval lasts past the promotion, until the CRDs have been narrowed.
		if decision.Approved && current == state.LastGood && in.Evidence.CRDs.Settled {
			recent := state.UsedApprovals[max(0, len(state.UsedApprovals)+1-maxUsedApprovals):]
			state.UsedApprovals = append(slices.Clone(recent), current.Digest)
		}
		state.LastGood = current
		state.trial = trial{id: state.trial.id}
	} else {
		decision.OnTrial = true
		if state.canFallBack(in) {
			decision.Fallback = state.LastGood
			decision.Canary = in.Policy.Canary != ""
		}
	}
	decision.Trial = state.trial.id
	decision.HoldsPruning = decision.OnTrial || !state.RolledBack.IsZero() || in.Offer == Refused || shardsDiffer(in.Shards, current)
	return state, decision
}

func (s *State) isTrying() bool { return !s.trial.version.IsZero() }

func (s *State) canFallBack(in Input) bool { return slices.Contains(in.Loaded, s.LastGood) }

// evidence leaves out what was gathered for an earlier trial.
func (s *State) evidence(in Input) Evidence {
	if in.Evidence.Trial != s.trial.id {
		return Evidence{Unsettled: true}
	}
	return in.Evidence
}

// rollBackIfBlamed takes an unproven version out of service if its trial has gone against it, here or in another shard.
func (s *State) rollBackIfBlamed(in Input) {
	if s.Serving.IsZero() || s.LastGood.IsZero() || s.Serving == s.LastGood {
		return
	}
	var cause string
	if s.isTrying() {
		cause = s.evidence(in).regression()
	}
	for _, shard := range in.Shards {
		if shard.RolledBack == s.Serving {
			cause = shard.Cause
		}
	}
	if cause != "" {
		s.RolledBack, s.Cause = s.Serving, cause
		s.Serving = s.LastGood
	}
}

// choose returns the version that serves, if any, and puts it on record.
func (s *State) choose(in Input) Version {
	if in.Offer == Absent {
		s.Serving = Version{}
		return Version{}
	}
	if in.Offer == Loaded && in.Wanted != s.RolledBack {
		s.Serving = in.Wanted
		s.RolledBack, s.Cause = Version{}, ""
		return in.Wanted
	}
	for _, version := range []Version{s.Serving, s.LastGood} {
		if slices.Contains(in.Loaded, version) {
			s.Serving = version
			return version
		}
	}
	if in.Offer != Pending {
		s.Serving = Version{}
	}
	return Version{}
}

// runTrial begins a trial or keeps its time. A trial starts over when other objects get the version.
func (s *State) runTrial(in Input) {
	if s.trial.version != s.Serving || s.trial.canary != in.Policy.Canary {
		id := max(s.trial.id+1, TrialID(in.Now.UnixNano()))
		s.trial = trial{id: id, version: s.Serving, canary: in.Policy.Canary}
	}
	evidence := s.evidence(in)
	if evidence.NotServed != "" {
		s.trial.servedAt = time.Time{}
		return
	}
	if !s.trial.servedAt.IsZero() {
		s.trial.served += in.Now.Sub(s.trial.servedAt)
	} else if evidence.Unsettled {
		return
	}
	s.trial.servedAt = in.Now
}

// shardsDiffer reports whether an object may come from another shard with the children of another version.
func shardsDiffer(shards []Shard, current Version) bool {
	return slices.ContainsFunc(shards, func(shard Shard) bool {
		return !shard.Serving.IsZero() && shard.Serving != current
	})
}
