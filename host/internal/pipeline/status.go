package pipeline

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stagehost/stagehost/api/abi"
)

// The conditions that the host keeps.
const (
	ConditionReady   = "Ready"
	ConditionStalled = "Stalled"
	ConditionPaused  = "Paused"

	reasonPaused   = "PausedByAnnotation"
	ReasonRejected = "StatusRejected"
)

// Status is what the phases of a pass have set, as changes. They can be laid over any version of the stored
// status, so a write that meets a conflict loses nothing.
type Status struct{ changes []Output }

func (s *Status) add(plugin string, output Output, ignored bool) {
	output.plugin = plugin
	if ignored {
		output.omitHostStatus = false
		output.conditions = slices.DeleteFunc(slices.Clone(output.conditions), func(c abi.Condition) bool { return c.Type == ConditionReady })
	}
	if len(output.patch) > 0 || len(output.conditions) > 0 || len(output.removed) > 0 || output.omitHostStatus {
		s.changes = append(s.changes, output)
	}
}

// IsEmpty reports whether no phase has set anything.
func (s *Status) IsEmpty() bool { return len(s.changes) == 0 }

// Stamp is what the host adds to conditions.
type Stamp struct {
	// Generation is the one that the pass began with.
	Generation int64
	Now        time.Time
}

// draft is a status being put together.
type draft struct {
	Stamp
	stored, fields map[string]any
	conditions     []any
	// setBy holds the plugin of the last phase to set each type of condition.
	setBy map[string]string
}

func newDraft(stored map[string]any, stamp Stamp) *draft {
	d := &draft{Stamp: stamp, stored: stored, fields: map[string]any{}, setBy: map[string]string{}}
	if stored != nil {
		d.fields = runtime.DeepCopyJSON(stored)
	}
	d.conditions, _ = d.fields["conditions"].([]any)
	return d
}

// Over returns the stored status with the phases' changes.
func (s *Status) Over(stored map[string]any, stamp Stamp) map[string]any {
	d := newDraft(stored, stamp)
	d.apply(s, true)
	return d.finish()
}

// ConditionAuthors returns the plugin that has set each condition in this pass, apart from those that the host keeps.
func (s *Status) ConditionAuthors(stored map[string]any) map[string]string {
	d := newDraft(map[string]any{"conditions": stored["conditions"]}, Stamp{})
	d.apply(s, false)
	for _, hosts := range []string{ConditionReady, ConditionStalled, ConditionPaused} {
		delete(d.setBy, hosts)
	}
	return d.setBy
}

func (d *draft) removeCondition(conditionType string) {
	d.conditions = slices.DeleteFunc(d.conditions, func(c any) bool { return textOf(c, "type") == conditionType })
}

func (d *draft) apply(s *Status, withFields bool) {
	for _, change := range s.changes {
		if withFields {
			patch := maps.Clone(change.patch)
			delete(patch, "conditions")
			mergePatch(d.fields, patch)
		}
		if list, replaced := change.patch["conditions"]; replaced {
			d.replaceConditions(list, change.plugin)
		}
		for _, conditionType := range change.removed {
			d.removeCondition(conditionType)
			delete(d.setBy, conditionType)
		}
		for _, condition := range change.conditions {
			d.setBy[condition.Type] = change.plugin
			d.setCondition(condition, nil)
			if change.omitHostStatus {
				d.keepReason(condition)
			}
		}
	}
}

// replaceConditions serves a plugin that edits the list in its status, as a native controller would.
func (d *draft) replaceConditions(value any, plugin string) {
	list, _ := value.([]any)
	d.conditions = slices.DeleteFunc(d.conditions, func(old any) bool { return findCondition(list, textOf(old, "type")) < 0 })
	for _, item := range list {
		condition := conditionOf(item)
		if i := findCondition(d.conditions, condition.Type); condition.Type != "" && (i < 0 || conditionOf(d.conditions[i]) != condition) {
			d.setBy[condition.Type] = plugin
			d.setCondition(condition, item.(map[string]any))
		}
	}
}

func (d *draft) finish() map[string]any {
	if len(d.conditions) > 0 {
		d.fields["conditions"] = d.conditions
	} else if stored, _ := d.stored["conditions"].([]any); len(stored) > 0 {
		delete(d.fields, "conditions")
	}
	return d.fields
}

// Final returns the status to store after a pass.
func (r *Result) Final(stored map[string]any, stamp Stamp) map[string]any {
	d := newDraft(stored, stamp)
	d.apply(r.Status, true)
	r.conclude(d)
	return d.finish()
}

// Rejected returns the status to store if the API server refused [Result.Final]: the conditions alone, saying so.
// Without fromPhases it leaves out their conditions too, which may be what was refused.
func (r *Result) Rejected(stored map[string]any, stamp Stamp, refusal string, fromPhases bool) map[string]any {
	d := newDraft(stored, stamp)
	if fromPhases {
		d.apply(r.Status, false)
	}
	r.conclude(d)
	d.setCondition(abi.Condition{
		Type: ConditionReady, Status: "False", Reason: ReasonRejected,
		Message: "the API server refused the status that the phases set, so only conditions are stored: " + refusal,
	}, nil)
	return d.finish()
}

func (r *Result) conclude(d *draft) {
	d.conditions = slices.DeleteFunc(d.conditions, func(c any) bool {
		return textOf(c, "type") == ConditionPaused && textOf(c, "reason") == reasonPaused
	})
	for _, conditionType := range r.StaleConditions {
		if d.setBy[conditionType] == "" {
			d.removeCondition(conditionType)
		}
	}
	if r.Skipped || slices.ContainsFunc(r.Status.changes, func(o Output) bool { return o.omitHostStatus }) {
		return
	}
	if d.Generation > 0 {
		d.fields["observedGeneration"] = d.Generation
	}
	condition := abi.Condition{Type: ConditionReady, Status: "False", Reason: r.Verdict.Reason, Message: r.Verdict.Message}
	if r.Verdict.Outcome == abi.OutcomeContinue {
		condition.Status = "True"
	}
	if d.setBy[ConditionReady] == "" {
		d.setCondition(condition, nil)
	}
	switch {
	case d.setBy[ConditionStalled] != "":
	case r.Stopped:
		condition.Type, condition.Status = ConditionStalled, "True"
		d.setCondition(condition, nil)
	default:
		d.removeCondition(ConditionStalled)
	}
}

// Paused returns the status to store for a paused object.
func Paused(stored map[string]any, stamp Stamp, message string) map[string]any {
	d := newDraft(stored, stamp)
	d.setCondition(abi.Condition{Type: ConditionPaused, Status: "True", Reason: reasonPaused, Message: message}, nil)
	return d.finish()
}

// mergePatch is RFC 7386 on decoded JSON.
func mergePatch(target, patch map[string]any) {
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(target, key)
		case map[string]any:
			nested, isObject := target[key].(map[string]any)
			if !isObject {
				nested = map[string]any{}
			}
			mergePatch(nested, value)
			target[key] = nested
		default:
			target[key] = runtime.DeepCopyJSONValue(value)
		}
	}
}

// Difference returns the path of a field in which two statuses differ, or "" if they would be stored alike.
func Difference(a, b map[string]any) string { return difference("status", a, b) }

func difference(path string, a, b any) string {
	switch x := a.(type) {
	case map[string]any:
		y, isObject := b.(map[string]any)
		if !isObject {
			return path
		}
		keys := slices.AppendSeq(slices.Collect(maps.Keys(x)), maps.Keys(y))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if found := difference(path+"."+key, x[key], y[key]); found != "" {
				return found
			}
		}
		return ""
	case []any:
		y, isList := b.([]any)
		if !isList || len(x) != len(y) {
			return path
		}
		for i := range x {
			if found := difference(path+"["+textOf(x[i], "type")+"]", x[i], y[i]); found != "" {
				return found
			}
		}
		return ""
	case int64:
		if y, isFloat := b.(float64); isFloat && float64(x) == y {
			return ""
		}
	case float64:
		if y, isInt := b.(int64); isInt && x == float64(y) {
			return ""
		}
	}
	if reflect.DeepEqual(a, b) {
		return ""
	}
	return path
}
