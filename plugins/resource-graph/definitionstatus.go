package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

const (
	conditionReady     = "Ready"
	conditionAccepted  = "GraphAccepted"
	conditionRevisions = "GraphRevisionsResolved"
	reasonAwaiting     = "AwaitingReconciliation"
)

// step is one of kro's conditions of a definition, and the phases that it stands for.
type step struct {
	phases                  []string
	condition, done, failed string
}

var steps = []step{
	{[]string{"compile", "accept"}, conditionAccepted, "Valid", reasonInvalid},
	{[]string{"install"}, "KindReady", "Ready", "Failed"},
	{[]string{"bind"}, "ControllerReady", "Running", "FailedToStart"},
	{[]string{"revise"}, conditionRevisions, "Resolved", "Failed"},
}

// serving is how many of the steps make a definition Active.
const serving = 3

func reportDefinition(_ context.Context, g *definitionGroup) error {
	g.OmitHostStatus()
	status, ended := &g.Object.Status, g.Previous
	var isJustMade bool
	if _, err := g.State.Get(keyJustMade, &isJustMade); err != nil {
		return err
	}
	// The next pass is a moment away. As with kro, a new definition's first status is then its last.
	if isJustMade && status.State == "" {
		status.TopologicalOrder, status.Resources = nil, nil
		return nil
	}
	g.RemoveCondition("Stalled")
	// After an extension's phase or the host's own step has failed, there is no telling which of ours ran.
	passed := slices.IndexFunc(steps, func(s step) bool { return slices.Contains(s.phases, ended.Phase) })
	if ended.Outcome == abi.OutcomeContinue {
		passed = len(steps)
	}
	status.State, status.ObservedGeneration = "Inactive", g.Object.Generation
	if passed >= serving {
		status.State = "Active"
	}
	hasCondition := func(conditionType string) bool {
		return slices.ContainsFunc(status.Conditions, func(c sdk.Condition) bool { return c.Type == conditionType })
	}
	messages, err := stepMessages(g)
	for i, s := range steps {
		switch {
		case i < passed:
			g.SetCondition(s.condition, true, s.done, messages[s.condition])
		case i == passed && s.condition == conditionAccepted && ended.Outcome == abi.OutcomeRetry && hasCondition(s.condition):
			// It says whether the spec was accepted before, which an outage does not change.
		case i == passed:
			reportUnfinished(g, s.condition, s.failed)
		case s.condition == conditionRevisions && status.LastIssuedRevision > 0:
			g.SetCondition(s.condition, true, s.done, revisionServes(status.LastIssuedRevision))
		case !hasCondition(s.condition):
			g.SetConditionUnknown(s.condition, reasonAwaiting, "")
		}
	}
	switch {
	case passed < 0:
		g.SetCondition(conditionReady, false, ended.Reason, ended.Message)
	case passed < len(steps):
		reportUnfinished(g, conditionReady, steps[passed].failed)
	case messages[conditionReady] != "":
		g.SetCondition(conditionReady, false, "ApprovalNeeded", messages[conditionReady])
	default:
		g.SetCondition(conditionReady, true, conditionReady, "")
	}
	return err
}

func reportUnfinished(g *definitionGroup, condition, failed string) {
	if g.Previous.Reason == reasonAwaiting {
		g.SetConditionUnknown(condition, reasonAwaiting, g.Previous.Message)
	} else {
		g.SetCondition(condition, false, failed, g.Previous.Message)
	}
}

// stepMessages returns what the phases that have passed have to say, by condition.
func stepMessages(g *definitionGroup) (map[string]string, error) {
	var mistakes []string
	var approval, revision string
	_, mistakesErr := g.State.Get(keyMistakes, &mistakes)
	_, approvalErr := g.State.Get(keyApproval, &approval)
	_, revisionErr := g.State.Get(keyRevision, &revision)
	messages := map[string]string{conditionReady: approval, conditionRevisions: revision}
	if len(mistakes) > 0 {
		messages[conditionAccepted] = fmt.Sprint("it serves, though a new definition would be refused for this: ", summary(mistakes))
	}
	return messages, errors.Join(mistakesErr, approvalErr, revisionErr)
}
