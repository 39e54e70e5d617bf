package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// minMassPrune is the fewest children whose pruning can need approval.
const minMassPrune = 10

// Result is what one object says of a version on trial.
type Result int

// The results.
const (
	// NotInvolved means that the version has nothing to do for the object.
	NotInvolved Result = iota
	// SetAside means that the object cannot be tried: it is paused or left out, or the host may not write it.
	SetAside
	// Blocked means that its pass ended early, for another's reason.
	Blocked
	// Undecided means that it crashed, and that the host could not tell whose fault that is. It will try again.
	Undecided
	// Handled means that it ran and did not crash.
	Handled
	// Unjudged is a crash with no last good module to compare with.
	Unjudged
	// CrashedBoth is a crash on an object that crashes the last good version too.
	CrashedBoth
	// Regressed is a crash on an object that the last good version handles.
	Regressed
)

// isCrash reports whether the result is a crash that has had its verdict.
func (r Result) isCrash() bool { return r >= Unjudged }

// Observation is how a version on trial has fared on one object.
type Observation struct {
	Trial      TrialID
	Generation int64
	Result     Result
	// Cause is how the pass ended, if not well.
	Cause string
	// Unseen says why some of its children may be out of the host's sight, if they may.
	Unseen string
	// Created counts the children that the trial's passes have made.
	Created int
	// Children has the count before the trial in Before only after [Observation.Then].
	Children Children
}

// Then returns what is known after one more pass.
func (o Observation) Then(next Observation) Observation {
	if o.Trial == next.Trial {
		next.Created += o.Created
		sameSpec := o.Generation == next.Generation
		if next.Children.Unreached > 0 && o.Children.Unreached == 0 && o.Result == Handled && sameSpec {
			next.Children = o.Children
		}
		// An object that crashes the version only now and then does not speak for it. A regression stands for good.
		stands := sameSpec || o.Result == Regressed || next.Result < Handled
		if o.Result >= Handled && o.Result > next.Result && stands {
			next.Result, next.Generation = o.Result, o.Generation
			if o.Result.isCrash() {
				next.Cause = o.Cause
			}
		}
	}
	next.Children.Before = max(next.Children.Now-next.Created, next.Children.pruned()+next.Children.Unreached)
	return next
}

// Sample is a number of objects, and the first of them by name.
type Sample struct {
	Count   int
	Example string
}

// Add counts one more.
func (s *Sample) Add(example string) { s.merge(Sample{1, example}) }

func (s *Sample) merge(other Sample) {
	if other.Count > 0 && (s.Count == 0 || other.Example < s.Example) {
		s.Example = other.Example
	}
	s.Count += other.Count
}

// Children counts those that a plugin has, or has a say in.
type Children struct {
	// Before is how many there were when the trial began, and Now how many there are.
	Before, Now int
	// Held are the ones that promotion would prune, by kind.
	Held map[string]Sample
	// Unreached are the ones that were not applied in a pass that did not get as far as pruning them.
	Unreached int
	// Paused are the ones of paused objects, which are not among Before and Now.
	Paused int
}

// Hold counts a child whose pruning is held.
func (c *Children) Hold(kind, name string) {
	c.Add(Children{Held: map[string]Sample{kind: {1, name}}})
}

// Add takes in the children of another object.
func (c *Children) Add(other Children) {
	c.Before += other.Before
	c.Now += other.Now
	c.Unreached += other.Unreached
	c.Paused += other.Paused
	for kind, sample := range other.Held {
		if c.Held == nil {
			c.Held = map[string]Sample{}
		}
		sum := c.Held[kind]
		sum.merge(sample)
		c.Held[kind] = sum
	}
}

func (c Children) pruned() (count int) {
	for _, sample := range c.Held {
		count += sample.Count
	}
	return count
}

// isMassPrune compares what is left with what there was, so that renaming every child needs no approval. Paused objects
// are taken to fare as the others do.
func (c Children) isMassPrune(pruned, maxPercent int) bool {
	left := c.Now - pruned
	return pruned > 0 && pruned+c.Paused >= minMassPrune && left*100 < c.Before*(100-maxPercent)
}

// NeedingApproval returns a line for each kind that would be pruned, if that is more than a policy allows.
func (c Children) NeedingApproval(maxPrunePercent int) (lines []string) {
	if !c.isMassPrune(c.pruned(), maxPrunePercent) {
		return nil
	}
	return c.deletions()
}

// deletions returns a line for each kind that promotion would prune.
func (c Children) deletions() (lines []string) {
	for _, kind := range slices.Sorted(maps.Keys(c.Held)) {
		lines = append(lines, fmt.Sprintf("delete %d of kind %s, such as %s", c.Held[kind].Count, kind, c.Held[kind].Example))
	}
	if len(lines) > 0 && c.Paused > 0 {
		lines = append(lines, fmt.Sprintf("delete up to %d children of paused objects, once those are resumed", c.Paused))
	}
	return lines
}

// TypeEvidence sums up the observations of one type's objects.
type TypeEvidence struct {
	// Name is that of the ProviderType.
	Name string
	// Pending objects have had no pass that counts since the trial began.
	Pending int
	Handled int
	// Crashed includes Unjudged and Regressed.
	SetAside, Blocked, Undecided, Crashed, Unjudged, Regressed Sample
	// Unfinished are the parents of Children.Unreached.
	Unfinished Sample
	// Unseen are the parents that may have more children than were counted.
	Unseen   Sample
	Children Children
	// FailedStart says why the version's imported controller cannot start, if that of the last good one could.
	FailedStart string
}

// Add takes in one object.
func (t *TypeEvidence) Add(object string, o Observation) {
	t.Children.Add(o.Children)
	if o.Children.Unreached > 0 {
		t.Unfinished.Add(object + ": " + o.Cause)
	}
	if o.Unseen != "" {
		t.Unseen.Add(object + ": " + o.Unseen)
	}
	switch o.Result {
	case NotInvolved:
	case SetAside:
		t.SetAside.Add(object + ": " + o.Cause)
	case Handled:
		t.Handled++
	case Blocked:
		t.Blocked.Add(object + ": " + o.Cause)
	case Undecided:
		t.Undecided.Add(object + ": " + o.Cause)
	case Unjudged:
		t.Unjudged.Add(object + ": " + o.Cause)
	case Regressed:
		t.Regressed.Add(object + ": " + o.Cause)
	}
	if o.Result.isCrash() {
		t.Crashed.Add(object + ": " + o.Cause)
	}
}

// CRDs is how the installed CRDs stand to those that the serving version ships.
type CRDs struct {
	// Settled is set if they are the same.
	Settled bool
	// Losses are what making them the same would do to stored objects, a line for each field.
	Losses []string
}

// Evidence is what the host has seen of a trial.
type Evidence struct {
	Trial TrialID
	// Unsettled is set while some type has yet to take up the plugin's last change.
	Unsettled bool
	// NotServed says why one of the version's types is not served, if one is not.
	NotServed string
	Types     []TypeEvidence
	CRDs      CRDs
	// RequestCrash is how it has crashed on a request of the API server's that the last good version could answer.
	RequestCrash string
}

// regression returns why the version must go, or "".
func (e Evidence) regression() string {
	for _, t := range e.Types {
		if t.FailedStart != "" {
			return t.FailedStart
		}
	}
	return cmp.Or(e.RequestCrash, e.damning(func(t TypeEvidence) Sample { return t.Regressed }))
}

// unjudgedCrash returns a crash that would be the version's end if the last good one proved to handle the object.
func (e Evidence) unjudgedCrash() string {
	return e.damning(func(t TypeEvidence) Sample { return t.Unjudged })
}

// damning lets one crash pass as a poisoned object, unless the version handles no other object of that type.
func (e Evidence) damning(crashesOf func(TypeEvidence) Sample) string {
	var all Sample
	for _, t := range e.Types {
		crashes := crashesOf(t)
		if crashes.Count > 0 && t.Handled == 0 && t.Pending == 0 && !e.Unsettled {
			return crashes.Example
		}
		all.merge(crashes)
	}
	if all.Count < 2 {
		return ""
	}
	return all.Example
}
