package main

import (
	"context"
	"slices"

	"github.com/stagehost/stagehost/plugins/capi-operator/internal/release"
	"github.com/stagehost/stagehost/sdk"
)

const coreProviderName = "cluster-api"

func checkVersion(ctx context.Context, g *group) error {
	if err := holdUpgrade(ctx, g); err != nil {
		return err
	}
	if _, err := keepHeldVersion(g); err != nil {
		return err
	}
	if g.Object.Spec.Version == "" {
		return nil
	}
	if _, err := release.ParseVersion(g.Object.Spec.Version); err != nil {
		return sdk.Stop(reasonVersionFormat, "spec.version: %w", err)
	}
	return refuseDowngrade(g.Object.Status.InstalledVersion, g.Object.Spec.Version)
}

// refuseDowngrade lets an earlier patch of the same minor version pass.
func refuseDowngrade(installed, wanted string) error {
	from, _ := release.ParseVersion(installed)
	to, _ := release.ParseVersion(wanted)
	if to.Major < from.Major || to.Major == from.Major && to.Minor < from.Minor {
		return sdk.Stop(reasonDowngrade, "%s is installed, and cannot go back to an earlier minor version such as %s", installed, wanted)
	}
	return nil
}

func (k kind) checkSource(_ context.Context, g *group) error {
	if fetch := g.Object.Spec.FetchConfig; fetch != nil && fetch.Selector != nil {
		if fetch.URL != "" || fetch.OCI != "" {
			return sdk.Stop(reasonFetchConfig, "spec.fetchConfig may have only one of oci, url and selector")
		}
		return nil
	}
	_, _, err := k.remote(g, nil)
	return err
}

func coreName(_ context.Context, g *group) error {
	if g.Object.Name != coreProviderName {
		return sdk.Stop(reasonCoreName, "a CoreProvider must be named %s", coreProviderName)
	}
	return nil
}

func coreSingleton(ctx context.Context, g *group) error {
	cores, err := core.list(ctx, g)
	if err == nil && len(cores) > 0 && cores[0].UID != g.Object.UID {
		return sdk.Stop(reasonDuplicate, "a cluster has one CoreProvider, and %s came first", cores[0])
	}
	return err
}

func (k kind) noNamesake(ctx context.Context, g *group) error {
	peers, err := k.list(ctx, g)
	if i := slices.IndexFunc(peers, func(p peer) bool { return p.Name == g.Object.Name }); i >= 0 && peers[i].UID != g.Object.UID {
		return sdk.Stop(reasonDuplicate, "a provider can be installed once, and %s came first", peers[i])
	}
	return err
}

// coreIsReady holds up an install or an upgrade. What is installed is kept in repair whatever the core does.
func coreIsReady(ctx context.Context, g *group) error {
	if isHeld, err := keepHeldVersion(g); isHeld || err != nil {
		return err
	}
	if installed := g.Object.Status.InstalledVersion; installed != "" && installed == g.Object.Spec.Version {
		return nil
	}
	cores, err := core.list(ctx, g)
	switch {
	case err != nil:
		return err
	case len(cores) == 0:
		return sdk.Wait(reasonWaitingForCore, "there is no CoreProvider yet")
	case hasCondition(cores[0].Status, conditionReady, "True"):
		return nil
	case cores[0].Status.InstalledVersion != "":
		// A core whose new spec is refused still runs.
		deployments, err := core.deployments(ctx, g, &provider{Metadata: cores[0].Metadata})
		if err != nil || len(deployments) > 0 && firstProblem(deployments) == nil {
			return err
		}
	}
	return sdk.Wait(reasonWaitingForCore, "%s is not ready", cores[0])
}
