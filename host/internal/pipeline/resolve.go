package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
)

// Spec is what a pipeline is made from.
type Spec struct {
	Provider   string
	Stages     abi.Stages
	Extensions []Extension
	// Disabled holds "phase" or "plugin/phase".
	Disabled []string
	// WhyLeftOut, if set, is asked about each phase of a review.
	WhyLeftOut func(Step) string
}

// Extension is one plugin's phases for a type. They are placed all together or not at all.
type Extension struct {
	Plugin  string
	Entries []abi.Extends
	// Unavailable says why the plugin cannot run, if it cannot.
	Unavailable string
	// HasRun is set if the extension was in the pipeline before, and so may have something to clean up.
	HasRun bool
}

// node is a phase, with those that are anchored on it.
type node struct {
	step          Step
	entry         abi.Extends
	before, after []*node
	replacement   *node
	placed        bool
}

// Resolve orders the phases. The result does not depend on the order of the extensions. It leaves out each
// extension that cannot be placed, and returns why by plugin.
func Resolve(spec Spec) (*Pipeline, map[string]error) {
	extensions := slices.SortedFunc(slices.Values(spec.Extensions), func(a, b Extension) int { return cmp.Compare(a.Plugin, b.Plugin) })
	refused := map[string]error{}
	p := &Pipeline{sidelined: map[string]bool{}}
	// Leaving one extension out may take another's anchor with it.
	for settled := false; !settled; {
		accepted := slices.DeleteFunc(slices.Clone(extensions), func(e Extension) bool { return refused[e.Plugin] != nil })
		before := len(refused)
		p.Steps = map[abi.Stage][]Step{}
		for _, stage := range Stages {
			p.Steps[stage] = resolveStage(spec, stage, accepted, refused)
		}
		settled = len(refused) == before
	}

	for _, e := range extensions {
		p.sidelined[e.Plugin] = refused[e.Plugin] != nil || e.Unavailable != ""
		for _, entry := range e.Entries {
			if refused[e.Plugin] != nil && e.HasRun && entry.Stage == abi.StageDelete {
				p.Steps[abi.StageDelete] = append(p.Steps[abi.StageDelete], e.step(entry))
			}
		}
	}
	for _, steps := range p.Steps {
		for i, step := range steps {
			// Without one of its phases, a conversion would lose data.
			steps[i].Disabled = step.Stage != abi.StageConvert && slices.ContainsFunc(spec.Disabled, step.isCalled)
			if IsReview(step.Stage) && spec.WhyLeftOut != nil {
				steps[i].LeftOut = spec.WhyLeftOut(step)
			}
		}
	}
	return p, refused
}

func (id PhaseID) isCalled(name string) bool { return name == id.Name || name == id.String() }

// Unknown returns those of the names that no phase has.
func (p *Pipeline) Unknown(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		for _, steps := range p.Steps {
			if slices.ContainsFunc(steps, func(step Step) bool { return step.isCalled(name) }) {
				return true
			}
		}
		return false
	})
}

func (e Extension) step(entry abi.Extends) Step {
	return Step{
		PhaseID: PhaseID{e.Plugin, entry.Name}, Stage: entry.Stage, Memoize: entry.Memoize,
		IgnoreFailure: entry.OnFailure == abi.FailurePolicyIgnore, Unavailable: e.Unavailable,
		Operations: entry.Operations, Optional: entry.Optional,
	}
}

func resolveStage(spec Spec, stage abi.Stage, extensions []Extension, refused map[string]error) []Step {
	var all, roots []*node
	for _, phase := range spec.Stages[stage] {
		all = append(all, &node{step: Step{
			PhaseID: PhaseID{spec.Provider, phase.Name}, Stage: stage, Memoize: phase.Memoize,
			IgnoreFailure: IsAdmission(stage) && phase.OnFailure == abi.FailurePolicyIgnore,
			Operations:    phase.Operations, Optional: phase.Optional,
		}})
	}
	for _, e := range extensions {
		for _, entry := range e.Entries {
			if entry.Stage == stage {
				all = append(all, &node{step: e.step(entry), entry: entry})
			}
		}
	}
	failed := false
	refuse := func(n *node, format string, args ...any) {
		failed = true
		if refused[n.step.Plugin] == nil {
			refused[n.step.Plugin] = fmt.Errorf("%s phase %s %s", stage, n.step.Name, fmt.Sprintf(format, args...))
		}
	}

	anchors := map[*node]*node{}
	for _, n := range all {
		name := cmp.Or(n.entry.Before, n.entry.After, n.entry.Replace)
		if name == "" {
			roots = append(roots, n)
			continue
		}
		anchor, problem := findAnchor(all, n, name, spec.Provider)
		anchors[n] = anchor
		switch {
		case anchor == nil:
			refuse(n, "%s", problem)
		case n.entry.Before != "":
			anchor.before = append(anchor.before, n)
		case n.entry.After != "":
			anchor.after = append(anchor.after, n)
		case anchor.replacement != nil:
			refuse(n, "replaces %s, and so does %s; remove one of the two", anchor.step, anchor.replacement.step)
			refuse(anchor.replacement, "replaces %s, and so does %s; remove one of the two", anchor.step, n.step)
		default:
			anchor.replacement = n
		}
	}

	var steps []Step
	for _, root := range roots {
		steps = root.place(steps, nil)
	}
	if failed {
		return steps
	}
	for _, n := range all {
		if cycle := cycleThrough(n, anchors); !n.placed && cycle != "" {
			refuse(n, "is anchored in a cycle: %s", cycle)
		}
	}
	return steps
}

// findAnchor takes a bare name for the provider's phase first, so that a new extension cannot make it ambiguous.
func findAnchor(all []*node, from *node, name, provider string) (anchor *node, problem string) {
	var matches []*node
	var names []string
	for _, n := range all {
		if n == from {
			continue
		}
		names = append(names, n.step.String())
		if n.step.isCalled(name) {
			matches = append(matches, n)
		}
	}
	for _, preferred := range []string{provider, from.step.Plugin} {
		if i := slices.IndexFunc(matches, func(n *node) bool { return n.step.Plugin == preferred }); i >= 0 {
			return matches[i], ""
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Sprintf("is anchored on %q, which is not in the stage; it has %s", name, cmp.Or(strings.Join(names, ", "), "no phases"))
	case 1:
		return matches[0], ""
	}
	return nil, fmt.Sprintf("is anchored on %q, which is ambiguous; write %s or %s", name, matches[0].step, matches[1].step)
}

func (n *node) place(steps []Step, replaces []PhaseID) []Step {
	n.placed = true
	for _, other := range n.before {
		steps = other.place(steps, nil)
	}
	if n.replacement != nil {
		steps = n.replacement.place(steps, append([]PhaseID{n.step.PhaseID}, replaces...))
	} else {
		n.step.Replaces = replaces
		steps = append(steps, n.step)
	}
	for _, other := range n.after {
		steps = other.place(steps, nil)
	}
	return steps
}

func cycleThrough(start *node, anchors map[*node]*node) string {
	path := []string{start.step.String()}
	for n := anchors[start]; n != nil && len(path) <= len(anchors); n = anchors[n] {
		path = append(path, n.step.String())
		if n == start {
			return strings.Join(path, " -> ")
		}
	}
	return ""
}
