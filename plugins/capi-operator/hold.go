package main

import (
	"context"
	"fmt"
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
	return g.State.Set(keyHeldVersion, installed)
}

// keepHeldVersion makes the object ask for the installed version, for one phase.
func keepHeldVersion(g *group) (isHeld bool, err error) {
	return g.State.Get(keyHeldVersion, &g.Object.Spec.Version)
}
