package pipeline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
)

// Output is a phase's output, checked.
type Output struct {
	Outcome         abi.Outcome
	Reason, Message string

	patch      map[string]any
	conditions []abi.Condition
	removed    []string
	// plugin is set once the output is part of a [Status].
	plugin string
}

// ParseOutput reads what stagehost_run returned.
func ParseOutput(data []byte) (Output, error) {
	var raw abi.RunOutput
	if len(bytes.TrimSpace(data)) > 0 {
		if err := json.Unmarshal(data, &raw); err != nil {
			return Output{}, fmt.Errorf("it is not the JSON of docs/abi.md: %w", err)
		}
	}
	out := Output{Outcome: cmp.Or(raw.Outcome, abi.OutcomeContinue), Reason: raw.Reason, Message: raw.Message, conditions: raw.Conditions, removed: raw.RemoveConditions}
	if _, known := defaultReasons[out.Outcome]; !known && out.Outcome != abi.OutcomeContinue {
		return Output{}, fmt.Errorf("outcome %.40q is not continue, wait, retry, stop or skip", out.Outcome)
	}
	if len(raw.Status) > 0 && utiljson.Unmarshal(raw.Status, &out.patch) != nil {
		return Output{}, errors.New("status is not a JSON object")
	}
	if slices.ContainsFunc(raw.Conditions, func(c abi.Condition) bool { return c.Type == "" }) {
		return Output{}, errors.New("a condition has no type")
	}
	return out, nil
}
