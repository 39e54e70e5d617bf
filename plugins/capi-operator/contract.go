package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/stagehost/stagehost/plugins/capi-operator/internal/release"
)

// maxMinorSteps is how far Cluster API's own providers support going in one upgrade, from v1.10 on.
const maxMinorSteps = 3

// contractCheck refuses an upgrade to a contract that does not fit the other providers'.
type contractCheck func(ctx context.Context, g *group, contract string) error

func isUpgrade(p *provider, to fetched) bool {
	return p.Status.InstalledVersion != "" && p.Status.InstalledVersion != to.Version
}

// contract returns the phase that decides whether the release may be installed.
func (k kind) contract(fits contractCheck) step {
	return func(ctx context.Context, g *group) error {
		var to fetched
		if err := need(g, keyRelease, &to); err != nil {
			return report(g, conditionInstalled, reasonFetch, err)
		}
		if err := checkHold(g, to); err != nil {
			return err
		}
		contract, err := to.Metadata.Contract(to.Version)
		if err != nil || !isUpgrade(g.Object, to) {
			return report(g, conditionInstalled, reasonIncompatible, err)
		}
		if err = k.checkStep(g.Object, to); err == nil {
			err = fits(ctx, g, contract)
		}
		if err != nil {
			err = fmt.Errorf("cannot go from %s to %s: %w", g.Object.Status.InstalledVersion, to.Version, err)
		}
		return report(g, conditionUpgraded, reasonUpgrade, err)
	}
}

func (k kind) checkStep(p *provider, to fetched) error {
	installed := p.Status.InstalledVersion
	if err := refuseDowngrade(installed, to.Version); err != nil { // preflight has not seen a version that fetch chose
		return err
	}
	from, _ := release.ParseVersion(installed)
	next, _ := release.ParseVersion(to.Version)
	builtIn := []string{coreProviderName, bootstrap.LabelPrefix + "kubeadm", controlPlane.LabelPrefix + "kubeadm"}
	if slices.Contains(builtIn, k.label(p)) && from.Major == 1 && from.Minor >= 10 && next.Minor > from.Minor+maxMinorSteps {
		return fmt.Errorf("it can advance at most %d minor versions at a time", maxMinorSteps)
	}
	return to.Metadata.CheckUpgradeFrom(installed)
}

func coreSupportsDependants(ctx context.Context, g *group, contract string) error {
	for _, k := range dependants {
		peers, err := k.list(ctx, g)
		if err != nil {
			return err
		}
		for _, p := range peers {
			// One that the installed core does not support either is no reason to stay.
			if theirs := p.Status.Contract; theirs != "" && !release.Supports(contract, theirs) && release.Supports(g.Object.Status.Contract, theirs) {
				return fmt.Errorf("%s has contract %s, which a core of contract %s does not support", p, theirs, contract)
			}
		}
	}
	return nil
}

func supportedByCore(ctx context.Context, g *group, contract string) error {
	cores, err := core.list(ctx, g)
	if len(cores) > 0 && cores[0].Status.Contract != "" && !release.Supports(cores[0].Status.Contract, contract) {
		return fmt.Errorf("it has contract %s, and %s has %s; upgrade the core first", contract, cores[0], cores[0].Status.Contract)
	}
	return err
}
