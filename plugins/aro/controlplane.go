package main

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
	"time"

	"github.com/stagehost/stagehost/plugins/aro/api/azure"
	"github.com/stagehost/stagehost/plugins/aro/internal/arm"
	"github.com/stagehost/stagehost/plugins/aro/internal/request"
	"github.com/stagehost/stagehost/sdk"
)

func clusterResource(ctx context.Context, g *sdk.Group[*controlPlane]) (*resource, error) {
	return resourceOf(ctx, g, &g.Object.ObjectMeta, &g.Object.Status.Resource, g.Object)
}

// validateCluster leaves a cluster that is up to the update phase, so that a bad edit cannot let its kubeconfig expire.
func validateCluster(_ context.Context, g *sdk.Group[*controlPlane]) error {
	if g.Object.Status.Version != "" {
		return nil
	}
	return request.CheckCluster(g.Object.Spec, "")
}

func renderCluster(ctx context.Context, g *sdk.Group[*controlPlane]) error {
	spec, id := g.Object.Spec, g.Object.Status.ID
	if g.Object.Status.Version == "" { // what is referred to is only sent at creation
		if err := resolvePlatform(ctx, g.Kube, &spec.Platform); err != nil {
			return err
		}
	}
	return want(g.State, &g.Object.ObjectMeta, cmp.Or(id, request.ClusterID(spec)), request.Cluster(spec))
}

func provisionCluster(ctx context.Context, g *sdk.Group[*controlPlane]) error {
	r, err := clusterResource(ctx, g)
	if err != nil {
		return err
	}
	status := &g.Object.Status
	status.ExternalManagedControlPlane = true
	if err := r.provision(ctx, false); errors.Is(err, errVanished) {
		status.Ready, status.FailureReason = false, "Vanished"
		status.FailureMessage = r.id + " was deleted by another hand; an empty cluster is not made in its place, so delete the Cluster"
		return sdk.After(r.config.ResyncInterval.Duration, sdk.Stop(status.FailureReason, "%s", status.FailureMessage))
	} else if err != nil {
		return err
	}
	live, _, err := compared[arm.ClusterProperties](r)
	if err != nil {
		return err
	}
	p := live.Properties
	status.FailureReason, status.FailureMessage = "", ""
	status.APIURL, status.ConsoleURL, status.DomainPrefix = p.API.URL, p.Console.URL, p.DNS.BaseDomainPrefix
	if p.ProvisioningState == arm.Succeeded {
		status.ChannelGroup = p.Version.ChannelGroup
	}
	api, err := url.Parse(p.API.URL)
	if err != nil || api.Hostname() == "" {
		_ = g.Cache.Set(r.seenKey(), nil, 0)
		return r.hold.Set(r.config.PollInterval.Duration, "WaitingForEndpoint", "Azure gives %q as the URL of the cluster's API", p.API.URL)
	}
	port, _ := strconv.ParseUint(cmp.Or(api.Port(), "443"), 10, 16)
	return setEndpoint(ctx, g, g.Object.Spec.ControlPlaneEndpoint, azure.Endpoint{Host: api.Hostname(), Port: int32(port)})
}

func updateCluster(ctx context.Context, g *sdk.Group[*controlPlane]) error {
	r, err := clusterResource(ctx, g)
	if err != nil {
		return err
	}
	g.RequeueAfter(r.config.ResyncInterval.Duration)
	r.reportUpgrades(ctx, request.Version.Minor)
	if err := request.CheckCluster(g.Object.Spec, r.status.Version); err != nil {
		return err
	}
	return r.update(ctx, arm.Patch{})
}

// reportAvailable looks at the kubeconfig itself, since whatever keeps that from being renewed also ends the pass before it.
func reportAvailable(ctx context.Context, g *sdk.Group[*controlPlane]) error {
	if o, err := ownersOf(ctx, g); err == nil && g.Object.Status.Ready {
		if credential, err := storedCredential(ctx, g.Kube, o.cluster.Name+"-kubeconfig"); err == nil {
			if g.Object.Status.Ready = time.Now().Before(credential.Expires); g.Object.Status.Ready {
				g.RequeueAfter(time.Until(credential.Expires))
			}
		}
	}
	if g.Object.Status.Ready {
		g.SetCondition("Available", true, "Available", "")
	} else {
		g.SetCondition("Available", false, cmp.Or(g.Previous.Reason, "NotAvailable"), g.Previous.Message)
	}
	return nil
}

func deleteCluster(ctx context.Context, g *sdk.Group[*controlPlane]) error {
	if !wasSubmitted(&g.Object.ObjectMeta, &g.Object.Status.Resource) {
		return nil
	}
	r, err := clusterResource(ctx, g)
	if err != nil {
		return err
	}
	g.Object.Status.Ready = false
	return r.remove(ctx, nil)
}
