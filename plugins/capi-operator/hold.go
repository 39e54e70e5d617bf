package main

import (
	"context"
	"fmt"

	"github.com/stagehost/stagehost/sdk"
)

// holdUpgrade has the later phases keep the installed version in repair, if an extension holds an upgrade back.
func holdUpgrade(_ context.Context, g *group) error {
	hold, err := g.Held(keyHoldUpgrade)
	if err != nil {
		return err
	}
	installed := g.Object.Status.InstalledVersion
	if hold == nil || installed == "" || installed == g.Object.Spec.Version {
		g.RemoveCondition(conditionUpgradeHeld)
		return nil
	}
	g.SetCondition(conditionUpgradeHeld, true, hold.Reason, fmt.Sprintf("%s stays installed: %s", installed, hold.Message))
	if hasCondition(g.Object.Status, conditionUpgraded, "False") { // applying the installed version could be a downgrade
		return sdk.Wait(hold.Reason, "an earlier upgrade has failed, perhaps halfway, so nothing is applied: %s, or set spec.version back to %s", hold.Message, installed)
	}
	return g.State.Set(keyHeldVersion, installed)
}

// keepHeldVersion makes the object ask for the installed version, for one phase.
func keepHeldVersion(g *group) (isHeld bool, err error) {
	return g.State.Get(keyHeldVersion, &g.Object.Spec.Version)
}

// checkHold catches a replacement of phase fetch that has taken no notice of the hold.
func checkHold(g *group, to fetched) error {
	isHeld, err := keepHeldVersion(g)
	if isHeld && to.Version != g.Object.Spec.Version {
		return sdk.Stop(reasonFetch, "the upgrade is held, but %s was fetched; fetch the version in state key capi-operator/%s", to.Version, keyHeldVersion)
	}
	return err
}
