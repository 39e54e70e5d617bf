package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/stagehost/stagehost/api/abi"
)

// Answer is how a review went.
type Answer struct {
	// Verdict is continue if the request is allowed, stop if a phase has refused it, and otherwise a failure.
	Verdict Verdict
	// Fields are those of a stop.
	Fields   []abi.FieldError
	Warnings []string
	// Object is as the phases have left it. In the mutate stage, Patch leads there.
	Object []byte
	Patch  jsonpatch.Patch
}

// Allow is the answer that changes nothing.
func Allow(object []byte) Answer {
	return Answer{Verdict: Verdict{Outcome: abi.OutcomeContinue}, Object: object}
}

// Fail is an answer that the host itself gives.
func Fail(reason, format string, args ...any) Answer {
	return Answer{Verdict: Verdict{Outcome: abi.OutcomeRetry, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

// IsAllowed reports whether the request may go on.
func (a Answer) IsAllowed() bool { return a.Verdict.Outcome == abi.OutcomeContinue }

// RunsOn returns the operations that an admission phase is called for.
func (s Step) RunsOn() abi.Operations { return cmp.Or(s.Operations, abi.OnCreate|abi.OnUpdate) }

// Called returns the phases that a review of a stage calls.
func (p *Pipeline) Called(stage abi.Stage) []Step {
	return slices.DeleteFunc(slices.Clone(p.Steps[stage]), func(step Step) bool { return step.Disabled || step.LeftOut != "" })
}

// Review runs phases of one stage on an object. The operation is empty for a conversion.
//
// A skip ends only the phases of its own plugin, so that no plugin can turn another's policy off.
func Review(steps []Step, operation abi.Operation, object []byte, run func(step Step, object []byte) Output) Answer {
	answer := Allow(object)
	skipped := map[string]bool{}
	for _, step := range steps {
		if skipped[step.Plugin] || operation != "" && !slices.Contains(step.RunsOn().List(), operation) {
			continue
		}
		output := Output{Outcome: abi.OutcomeRetry, Reason: ReasonUnavailable, Message: step.Unavailable}
		if step.Unavailable == "" {
			output = run(step, answer.Object)
		}
		answer.Warnings = append(answer.Warnings, output.Review.Warnings...)
		verdict := Verdict{output.Outcome, step.PhaseID, cmp.Or(output.Reason, defaultReasons[output.Outcome]), output.Message}
		switch output.Outcome {
		case abi.OutcomeContinue, abi.OutcomeSkip:
			skipped[step.Plugin] = output.Outcome == abi.OutcomeSkip
			answer.Patch = append(answer.Patch, output.Review.Patch...)
			if output.Review.Object != nil {
				answer.Object = output.Review.Object
			}
		case abi.OutcomeStop:
			verdict.Message = cmp.Or(verdict.Message, fmt.Sprintf("phase %s refuses it", step.PhaseID))
			return Answer{Verdict: verdict, Fields: output.Review.Fields, Warnings: answer.Warnings}
		default:
			verdict.Message = naming(step, cmp.Or(verdict.Message, fmt.Sprint("ended with ", output.Outcome)))
			if !step.IgnoreFailure {
				return Answer{Verdict: verdict, Warnings: answer.Warnings}
			}
			answer.Warnings = append(answer.Warnings, "not checked: "+verdict.Message)
		}
	}
	return answer
}

// naming has a message start with the plugin and the phase, as that of a fault does.
func naming(step Step, message string) string {
	prefix := fmt.Sprintf("plugin %s, phase %s: ", step.Plugin, step.Name)
	return prefix + strings.TrimPrefix(message, prefix)
}
