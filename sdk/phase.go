package sdk

import (
	"context"
	"fmt"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
)

// Phase is a named step of a stage.
type Phase[P any] struct {
	Name string
	// Run returns nil to continue, an error from [Wait], [Stop] or [Skip], or any other error to retry with
	// backoff. It runs at least once, and may run again at any time.
	Run func(ctx context.Context, g *Group[P]) error

	memoize    *abi.Memoize
	operations abi.Operations
	optional   bool
	onFailure  abi.FailurePolicy
}

func (p Phase[P]) declaration() abi.Phase {
	return abi.Phase{Name: p.Name, Memoize: p.memoize, Operations: p.operations, Optional: p.optional, OnFailure: p.onFailure}
}

// Memoized returns the phase as one that the host may skip, replaying its effects, while nothing that it read has
// changed. It is for work that takes long. The phase is given only the object's name, namespace, UID and the
// fields, which are dotted paths such as "spec". It must not depend on the clock, randomness or global variables.
func (p Phase[P]) Memoized(fields ...string) Phase[P] {
	p.memoize = &abi.Memoize{Fields: fields}
	return p
}

// Named makes a phase.
func Named[P any](name string, run func(ctx context.Context, g *Group[P]) error) Phase[P] {
	return Phase[P]{Name: name, Run: run}
}

// PhaseList is the phases of a stage, in order. Its methods return a new list, so that providers can share one.
// They panic on a name that is not in the list, which the host reports as a load error.
type PhaseList[P any] []Phase[P]

// Phases makes a list.
func Phases[P any](phases ...Phase[P]) PhaseList[P] { return phases }

// Append adds phases at the end.
func (l PhaseList[P]) Append(phases ...Phase[P]) PhaseList[P] { return slices.Concat(l, phases) }

// InsertBefore adds phases before the named one.
func (l PhaseList[P]) InsertBefore(name string, phases ...Phase[P]) PhaseList[P] {
	return slices.Insert(slices.Clone(l), l.index(name), phases...)
}

// InsertAfter adds phases after the named one.
func (l PhaseList[P]) InsertAfter(name string, phases ...Phase[P]) PhaseList[P] {
	return slices.Insert(slices.Clone(l), l.index(name)+1, phases...)
}

// Replace puts phases in place of the named one. With none it removes it.
func (l PhaseList[P]) Replace(name string, phases ...Phase[P]) PhaseList[P] {
	i := l.index(name)
	return slices.Replace(slices.Clone(l), i, i+1, phases...)
}

// MoveBefore moves the named phase to just before the anchor.
func (l PhaseList[P]) MoveBefore(name, anchor string) PhaseList[P] {
	return l.Replace(name).InsertBefore(anchor, l[l.index(name)])
}

// MoveAfter moves the named phase to just after the anchor.
func (l PhaseList[P]) MoveAfter(name, anchor string) PhaseList[P] {
	return l.Replace(name).InsertAfter(anchor, l[l.index(name)])
}

func (l PhaseList[P]) index(name string) int {
	names := make([]string, len(l))
	for i, phase := range l {
		if phase.Name == name {
			return i
		}
		names[i] = phase.Name
	}
	panic(fmt.Sprintf("there is no phase %q among %q", name, names))
}
