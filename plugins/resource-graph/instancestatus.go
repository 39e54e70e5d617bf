package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

const (
	conditionResources = "ResourcesReady"
	stateError         = "ERROR"
)

// standing is an instance's state and conditions.
type standing struct {
	state      string
	conditions []abi.Condition
	// isWhole is set if the instance is to have no other condition.
	isWhole bool
}

// standingAfter gives the states, types and reasons that kro has.
func standingAfter(ended abi.Previous, isDeleted bool) standing {
	managed := abi.Condition{Type: "InstanceManaged", Status: "True", Reason: "Managed"}
	resolved := abi.Condition{Type: "GraphResolved", Status: "True", Reason: "Resolved"}
	resources := abi.Condition{Type: conditionResources, Status: "False", Reason: reasonNotReady, Message: ended.Message}
	state, worst := stateError, &resources
	switch {
	case isDeleted:
		state, resources.Status, resources.Reason = "DELETING", "Unknown", "UnderDeletion"
	case ended.Outcome == abi.OutcomeContinue:
		state, resources.Status, resources.Reason = "ACTIVE", "True", "AllResourcesReady"
		worst = &abi.Condition{Status: "True", Reason: conditionReady}
	case ended.Reason == reasonSuspended:
		state, resources.Reason = "ACTIVE", reasonSuspended
	case ended.Reason == reasonDeleting:
		state, resources.Reason = "IN_PROGRESS", reasonDeleting
	case ended.Outcome == abi.OutcomeWait:
		state = "IN_PROGRESS"
	case ended.Reason == reasonUnmarked, ended.Reason == reasonNoFinalizer, ended.Reason == reasonNoMetadata:
		managed.Status, managed.Reason, managed.Message, worst = "False", reasonUnmarked, ended.Message, &managed
	case ended.Reason == reasonNoGraph:
		resolved.Status, resolved.Reason, resolved.Message, worst = "False", reasonUnresolved, ended.Message, &resolved
	}
	ready := *worst
	ready.Type = conditionReady
	return standing{state: state, conditions: []abi.Condition{managed, resolved, resources, ready}}
}

func reportInstance(_ context.Context, g *instanceGroup) (err error) {
	ended, isDeleted := g.Previous, !g.Object.DeletionTimestamp.IsZero()
	var waits unready
	if isUnready, err := g.State.Get(keyUnready, &waits); err != nil {
		return err
	} else if isUnready && ended.Outcome == abi.OutcomeContinue {
		ended = abi.Previous{Outcome: abi.OutcomeWait, Reason: waits.Reason, Message: waits.Message}
	}
	s := standingAfter(ended, isDeleted)
	stored := gjson.ParseBytes(g.Object.Status["conditions"])
	c, bound, _ := configOf(g) // the pass has failed for a bad one
	if !bound.Get("hasObservedGeneration").Bool() {
		g.Object.Status["observedGeneration"] = strconv.AppendInt(nil, g.Object.Generation, 10)
	}
	switch hasOwn := bound.Get("hasConditions").Bool(); {
	case hasOwn && isDeleted:
		s.conditions = slices.DeleteFunc(s.conditions, func(c abi.Condition) bool { return c.Type != conditionResources })
	case hasOwn:
		// No condition need say why.
		if s.state == stateError {
			g.Warning(reasonNotReady, "%s", ended.Message)
		} else if ended.Outcome == abi.OutcomeWait {
			g.Event(reasonNotReady, "%s", ended.Message)
		}
		s, err = withOwnConditions(g, bound, s)
	default:
		s.isWhole = stored.IsArray() && !stored.Get(`#(type=="InstanceManaged")`).Exists() // the definition has had its own
	}
	show(g, s, stored, c.ConditionEvents)
	if err == nil && ended != g.Previous {
		err = sdk.Wait(ended.Reason, "%s", ended.Message)
	}
	return err
}

func show(g *instanceGroup, s standing, stored gjson.Result, withEvents bool) {
	g.OmitHostStatus()
	g.Object.Status["state"] = json.RawMessage(strconv.Quote(s.state))
	was := map[string]string{}
	for _, c := range stored.Array() {
		conditionType := c.Get("type").Str
		was[conditionType] = c.Get("status").Str
		if s.isWhole || conditionType == "Stalled" && !slices.ContainsFunc(s.conditions, isOfType(conditionType)) {
			g.RemoveCondition(conditionType)
		}
	}
	for _, c := range s.conditions {
		event := g.Warning
		switch c.Status {
		case "True":
			g.SetCondition(c.Type, true, c.Reason, c.Message)
			event = g.Event
		case "False":
			g.SetCondition(c.Type, false, c.Reason, c.Message)
		default:
			g.SetConditionUnknown(c.Type, c.Reason, c.Message)
		}
		if withEvents && was[c.Type] != c.Status {
			event(c.Type, "%s -> %s: %s", cmp.Or(was[c.Type], "none"), c.Status, c.Reason)
		}
	}
}

func isOfType(conditionType string) func(abi.Condition) bool {
	return func(c abi.Condition) bool { return c.Type == conditionType }
}

// withOwnConditions puts the definition's conditions in place of the built-in ones, which those may read. One that cannot be
// evaluated stays as it is stored.
func withOwnConditions(g *instanceGroup, bound gjson.Result, builtIn standing) (standing, error) {
	s := standing{state: builtIn.state, isWhole: true}
	stored, err := graphOf(bound)
	if err != nil {
		return builtIn, err
	}
	e := evaluator{cel: g.CEL, graph: stored, values: map[string]json.RawMessage{}}
	if _, err := g.State.Get(keyValues, &e.values); err != nil {
		return builtIn, err
	}
	e.values[graph.Instance], _ = sjson.SetBytes(g.Object.whole, "status", sdk.Object{"conditions": builtIn.conditions}) // the path is valid
	found, err := e.eval(stored.Conditions, nil)
	if err != nil {
		return builtIn, err
	}
	var failures []error
	for _, expression := range stored.Conditions {
		conditions, err := conditionsIn(found, expression)
		s.conditions, s.isWhole = append(s.conditions, conditions...), s.isWhole && err == nil
		if !isWait(err) {
			failures = append(failures, err)
		}
	}
	s.conditions, err = withoutRepeats(s.conditions)
	if err := errors.Join(append(failures, err)...); err != nil {
		s.state, s.isWhole = stateError, false
		g.Warning("ConditionFailed", "%v", err)
	}
	if !s.isWhole {
		for _, conditionType := range graph.BuiltInConditions[:3] { // the definition may have a Ready of its own
			g.RemoveCondition(conditionType)
		}
	}
	return s, nil
}

func conditionsIn(found results, expression string) (conditions []abi.Condition, _ error) {
	value, err := found.valueOf(expression)
	if err != nil {
		return nil, err
	}
	for _, item := range gjson.ParseBytes(value).Array() { // of one value too
		var c abi.Condition
		if json.Unmarshal([]byte(item.Raw), &c) != nil || c.Type == "" || c.Status == "" {
			return nil, fmt.Errorf("${%s} gives %.80s, which is not a condition", expression, item.Raw)
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

// withoutRepeats drops every condition whose type another has too, since there is no telling which is right.
func withoutRepeats(conditions []abi.Condition) (_ []abi.Condition, err error) {
	count := map[string]int{}
	for _, c := range conditions {
		count[c.Type]++
		if count[c.Type] > 1 {
			err = fmt.Errorf("there is more than one condition of type %s", c.Type)
		}
	}
	return slices.DeleteFunc(conditions, func(c abi.Condition) bool { return count[c.Type] > 1 }), err
}
