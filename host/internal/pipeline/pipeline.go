// Package pipeline decides which phases run, in what order, and what their outcomes mean for an object and its
// status. It knows neither wasm nor an API server.
package pipeline

import (
	"slices"

	"github.com/stagehost/stagehost/api/abi"
)

// Stages lists the stages in the order in which they are shown.
var Stages = []abi.Stage{
	abi.StageConvert, abi.StageMutate, abi.StageValidate,
	abi.StagePreflight, abi.StageNormal, abi.StageStatus, abi.StageDelete,
}

// IsAdmission reports whether a stage is mutate or validate.
func IsAdmission(stage abi.Stage) bool { return stage == abi.StageMutate || stage == abi.StageValidate }

// IsReview reports whether a stage runs when the API server asks, and not in a pass.
func IsReview(stage abi.Stage) bool { return IsAdmission(stage) || stage == abi.StageConvert }

// PhaseID names a phase within a stage.
type PhaseID struct{ Plugin, Name string }

func (id PhaseID) String() string { return id.Plugin + "/" + id.Name }

// Step is a phase in its place.
type Step struct {
	PhaseID
	Stage abi.Stage
	// Replaces lists the phases that this one runs in place of, nearest first.
	Replaces      []PhaseID
	IgnoreFailure bool
	Memoize       *abi.Memoize
	Disabled      bool
	// Unavailable says why the phase's plugin cannot run, if it cannot.
	Unavailable string
	// Operations and Optional are as declared. LeftOut says why a review does not call the phase, if it does not.
	Operations abi.Operations
	Optional   bool
	LeftOut    string
}

// Pipeline is a type's resolved phases. It does not change once made.
type Pipeline struct {
	Steps map[abi.Stage][]Step
	// sidelined are extensions that exist but do not run. Their children are kept.
	sidelined map[string]bool
}

// HasDeletePhases counts those that cannot run now, since they may by the time that an object is deleted.
func (p *Pipeline) HasDeletePhases() bool { return len(p.Steps[abi.StageDelete]) > 0 }

// Supersedes reports whether a phase is out of the pipeline for good: replaced, or dropped with its plugin.
func (p *Pipeline) Supersedes(id PhaseID) bool {
	for _, steps := range p.Steps {
		if slices.ContainsFunc(steps, func(step Step) bool { return step.PhaseID == id }) {
			return false
		}
	}
	return !p.sidelined[id.Plugin]
}

// Runs reports whether a plugin has a phase that is not disabled in any of the stages.
func (p *Pipeline) Runs(plugin string, stages ...abi.Stage) bool {
	return slices.ContainsFunc(stages, func(stage abi.Stage) bool {
		return slices.ContainsFunc(p.Steps[stage], func(step Step) bool { return step.Plugin == plugin && !step.Disabled })
	})
}

// IsDisabled reports whether an administrator has turned a phase off.
func (p *Pipeline) IsDisabled(id PhaseID) bool {
	return slices.ContainsFunc(Stages, func(stage abi.Stage) bool {
		return slices.ContainsFunc(p.Steps[stage], func(step Step) bool { return step.PhaseID == id && step.Disabled })
	})
}

// Only returns a pipeline of one phase, or of none if this one lacks it.
func (p *Pipeline) Only(stage abi.Stage, id PhaseID) *Pipeline {
	steps := slices.DeleteFunc(slices.Clone(p.Steps[stage]), func(step Step) bool { return step.PhaseID != id })
	return &Pipeline{Steps: map[abi.Stage][]Step{stage: steps}}
}
