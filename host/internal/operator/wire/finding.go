package wire

import (
	"fmt"
	"slices"
	"strings"
)

// Finding is something that the operator does, and that would not work the same in a plugin.
type Finding struct {
	Type FindingType `json:"type"`
	What string      `json:"what"`
}

// FindingType is what --accept takes.
type FindingType string

// The types of finding.
const (
	FindingRunnable  FindingType = "runnable"
	FindingGoroutine FindingType = "goroutine"
	FindingSource    FindingType = "source"
	FindingMemory    FindingType = "memory"
	FindingStartUp   FindingType = "start-up"
	FindingWebhook   FindingType = "webhook"
	FindingOption    FindingType = "option"
)

// Advice says what each type of finding means, and what to do.
var Advice = map[FindingType]string{
	FindingRunnable:  "A plugin runs only when it is called, so a runnable never starts. Move its work into a reconcile with RequeueAfter, or turn it off with a flag.",
	FindingGoroutine: "A goroutine runs only while a call lasts, and one from start-up gets no timer and no connection. Do its work before mgr.Start, or in a reconcile that waits for it.",
	FindingSource:    "Only the watches that a controller has at start-up lead to reconciles. Watch the kind with Watches, or poll with RequeueAfter.",
	FindingMemory:    "Each call starts from the memory that start-up left, so what one reconcile stores, the next does not see. Keep it in the object's status, or import with --keep-memory.",
	FindingStartUp:   "Start-up runs with no cluster, and its result is kept. Decide by a flag, or ask in a reconcile.",
	FindingWebhook:   "The host registers the webhooks itself, from the file that --webhooks names. Mend that file, or do the check in the handler.",
	FindingOption:    "The plugin runs without it.",
}

// Refusal names the findings that are not accepted, with their advice.
type Refusal struct{ message string }

func (r *Refusal) Error() string { return r.message }

// Check returns a [Refusal], or nil if all findings are accepted.
func (o *Operator) Check() error {
	var text strings.Builder
	var types []string
	for i, finding := range o.Findings {
		if slices.Contains(o.Accepted, finding.Type) || slices.Contains(types, string(finding.Type)) {
			continue
		}
		types = append(types, string(finding.Type))
		fmt.Fprintf(&text, "\n%s: %s\n", finding.Type, Advice[finding.Type])
		for _, other := range o.Findings[i:] {
			if other.Type == finding.Type {
				fmt.Fprintf(&text, "  - %s\n", other.What)
			}
		}
	}
	if len(types) == 0 {
		return nil
	}
	const format = "the operator would not work as it does natively:\n%s\nIf it is right all the same, import it with --accept %s"
	return &Refusal{fmt.Sprintf(format, &text, strings.Join(types, ","))}
}
