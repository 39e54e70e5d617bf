package plugin

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// State is whether a plugin can run.
type State int

// The states of a plugin.
const (
	// Loading means that it is too early to tell.
	Loading State = iota
	Running
	// Absent means that no file holds the plugin.
	Absent
	// Broken means that its file does not load or was rolled back, and there is nothing to fall back to.
	Broken
)

// Serving is how a plugin stands. It does not change once published.
type Serving struct {
	State State
	// Current is set while the plugin is running.
	Current *Version
	// Previous is the last good version while Current is on trial, if its module is at hand.
	Previous *Version
	// Canary, if set, picks the objects that get Current. The others get Previous.
	Canary labels.Selector
	// OnTrial and Trial are as in [rollout.Decision].
	OnTrial bool
	Trial   rollout.TrialID
	// LastGood is set though its module may not be at hand.
	LastGood    rollout.Version
	PruningHeld bool
}

// For returns the version for an object with the given labels.
func (s *Serving) For(objectLabels map[string]string) *Version {
	if s.Canary != nil && !s.Canary.Matches(labels.Set(objectLabels)) {
		return s.Previous
	}
	return s.Current
}

// Versions returns those that objects get, the newer first. s may be nil.
func (s *Serving) Versions() []*Version {
	switch {
	case s == nil || s.Current == nil:
		return nil
	case s.Canary != nil:
		return []*Version{s.Current, s.Previous}
	}
	return []*Version{s.Current}
}

// HoldsPruning reports whether a child that the plugin no longer applies may yet be wanted again.
func (s *Serving) HoldsPruning() bool { return s != nil && s.PruningHeld }

// IsUnproven reports whether the plugin has a last good version, and it is another than v.
func (s *Serving) IsUnproven(v *Version) bool {
	return s != nil && !s.LastGood.IsZero() && s.LastGood != v.Key
}

// Equal leaves out Canary, since a change of that begins another trial.
func (s *Serving) Equal(other *Serving) bool {
	a, b := *s, *other
	a.Canary, b.Canary = nil, nil
	return a == b
}

// Entry returns the newest provides entry for a type, and the version that has it. s may be nil.
func (s *Serving) Entry(key TypeKey, bound bool) (*abi.Provides, *Version) {
	for _, v := range s.Versions() {
		if entry := v.Entry(key, bound); entry != nil {
			return entry, v
		}
	}
	return nil, nil
}

// Extends reports whether a version that objects get extends a type.
func (s *Serving) Extends(key TypeKey) bool {
	return slices.ContainsFunc(s.Versions(), func(v *Version) bool { return len(v.ExtensionsOf(key)) > 0 })
}

// Types returns those that the versions provide with no binding.
func (s *Serving) Types() (keys []TypeKey) {
	for _, v := range s.Versions() {
		for _, entry := range v.Provides {
			if entry.Kind != "" {
				keys = append(keys, KeyOf(entry.APIVersion, entry.Kind, entry.Name))
			}
		}
	}
	return keys
}
