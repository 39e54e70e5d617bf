package main

import (
	"context"
	"errors"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/capi-operator/api"
	"github.com/stagehost/stagehost/sdk"
)

// The condition types and reasons are cluster-api-operator's, down to those that end in "Reason".
const (
	conditionPreflight   = "PreflightCheckPassed"
	conditionInstalled   = "ProviderInstalled"
	conditionUpgraded    = "ProviderUpgraded"
	conditionUpgradeHeld = "UpgradeHeld" // the plugin's own
	conditionReady       = "Ready"

	reasonChecksPassed   = "PreflightChecksPassed"
	reasonVersionFormat  = "IncorrectVersionFormat"
	reasonDowngrade      = "UnsupportedProviderDowngradeReason"
	reasonCoreName       = "IncorrectCoreProviderNameReason"
	reasonFetchConfig    = "FetchConfigValidationError"
	reasonGitHubToken    = "InvalidGithubTokenError"
	reasonDuplicate      = "MoreThanOneExists"
	reasonWaitingForCore = "WaitingForCoreProviderReady"

	reasonFetch         = "ComponentsFetchError"
	reasonIncompatible  = "CAPIVersionIncompatibility"
	reasonCustomisation = "ComponentsCustomizationError"
	reasonPatch         = "ComponentsPatchError"
	reasonImageOverride = "ComponentsImageOverrideError"
	reasonInstallFailed = "InstallFailed"
	reasonUpgrade       = "ComponentsUpgradeError"
	reasonDeletion      = "OldComponentsDeletionError"

	reasonAvailable   = "DeploymentAvailable"
	reasonNoCondition = "NoDeploymentAvailableConditionReason"
	reasonRollingOut  = "DeploymentRollingOut"
)

// report sets a condition to False if there is an error. One with no reason of its own gets the given one: it is
// retried if a host call failed, and otherwise waits for its input to change.
func report(g *group, conditionType, reason string, err error) error {
	if err == nil {
		return nil
	}
	switch outcome, own := sdk.OutcomeOf(err); {
	case outcome != abi.OutcomeRetry || own != sdk.ReasonOf(err):
		reason = own
	case errors.As(err, new(*abi.Error)):
		err = sdk.Retry(reason, "%w", err)
	default:
		err = sdk.Stop(reason, "%w", err)
	}
	g.SetCondition(conditionType, false, reason, err.Error())
	return err
}

func reporting(conditionType, reason string, run step) step {
	return func(ctx context.Context, g *group) error { return report(g, conditionType, reason, run(ctx, g)) }
}

// check makes a preflight phase. The last one to run decides the condition.
func check(name string, run step) sdk.Phase[*provider] {
	return sdk.Named(name, func(ctx context.Context, g *group) error {
		g.SetCondition(conditionPreflight, true, reasonChecksPassed, "")
		return report(g, conditionPreflight, "PreflightCheckError", run(ctx, g))
	})
}

func hasCondition(status api.Status, conditionType, value string) bool {
	return slices.ContainsFunc(status.Conditions, func(c api.Condition) bool { return c.Type == conditionType && c.Status == value })
}
