package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/stagehost/stagehost/plugins/aro/api/azure"
	"github.com/stagehost/stagehost/plugins/aro/internal/arm"
	"github.com/stagehost/stagehost/plugins/aro/internal/request"
	"github.com/stagehost/stagehost/sdk"
)

// family is what a pool takes from other objects.
type family struct {
	owners
	controlPlane *controlPlane
}

func familyOf(ctx context.Context, g *sdk.Group[*pool]) (f family, err error) {
	if f.owners, err = ownersOf(ctx, g); err == nil {
		f.controlPlane, err = initializedControlPlane(ctx, g.Kube, f.cluster)
	}
	return f, err
}

func poolResource(ctx context.Context, g *sdk.Group[*pool]) (*resource, family, error) {
	f, err := familyOf(ctx, g)
	if err != nil {
		return nil, f, err
	}
	r, err := resourceOf(ctx, g, &g.Object.ObjectMeta, &g.Object.Status.Resource, f.controlPlane)
	return r, f, err
}

func validatePool(ctx context.Context, g *sdk.Group[*pool]) error {
	if err := request.CheckPool(g.Object.Spec); err != nil {
		return err
	}
	f, err := familyOf(ctx, g)
	if err != nil {
		return err
	}
	if err := request.CheckSkew(g.Object.Spec.Version, g.Object.Status.Version, f.controlPlane.Status.Version); err != nil {
		return err
	}
	switch cp := f.controlPlane; {
	case !cp.Status.Ready && cp.Status.FailureReason != "", !cp.DeletionTimestamp.IsZero():
		return sdk.Wait("WaitingForControlPlane", "the cluster of %s %s is going or gone", cp.Kind, cp.Name)
	case g.Object.Status.Version == "":
		return f.awaitVersion(g.Object)
	}
	return nil
}

func (f family) awaitVersion(p *pool) error {
	if cp, wanted := f.controlPlane, request.ParseVersion(p.Spec.Version).Minor(); request.ParseVersion(cp.Status.Version).Before(wanted) {
		return sdk.Wait("WaitingForControlPlane", "a pool cannot be newer than its control plane, and %s %s has not reached %s", cp.Kind, cp.Name, wanted)
	}
	return nil
}

func renderPool(ctx context.Context, g *sdk.Group[*pool]) error {
	f, err := familyOf(ctx, g)
	if err != nil {
		return err
	}
	spec, cluster := g.Object.Spec, f.controlPlane.Spec
	if cluster.ChannelGroup = cmp.Or(f.controlPlane.Status.ChannelGroup, cluster.ChannelGroup); f.awaitVersion(g.Object) != nil {
		spec.Version = g.Object.Status.Version // all else goes ahead
	}
	if spec.Platform.Subnet, err = resolveSubnet(ctx, g.Kube, spec.Platform.Subnet, spec.Platform.SubnetRef); err != nil {
		return err
	}
	id := cmp.Or(g.Object.Status.ID, f.controlPlane.Status.ID+"/nodePools/"+spec.NodePoolName)
	return want(g.State, &g.Object.ObjectMeta, id, request.Pool(spec, cluster, f.machinePool.replicas()))
}

func provisionPool(ctx context.Context, g *sdk.Group[*pool]) error {
	r, _, err := poolResource(ctx, g)
	if err != nil {
		return err
	}
	err = r.provision(ctx, true)
	status := &g.Object.Status
	status.Ready = status.Version != ""
	status.Initialization.Provisioned = status.Initialization.Provisioned || status.Ready
	return err
}

func updatePool(ctx context.Context, g *sdk.Group[*pool]) error {
	r, f, err := poolResource(ctx, g)
	if err != nil {
		return err
	}
	live, wanted, err := compared[arm.PoolProperties](r)
	if err != nil {
		return err
	}
	g.RequeueAfter(r.config.ResyncInterval.Duration)
	newest := request.ParseVersion(f.controlPlane.Status.Version)
	r.reportUpgrades(ctx, func(v request.Version) request.Version {
		if len(v) != 3 || newest.Before(v.Minor()) {
			return nil
		}
		return v
	})

	// A patch cannot take replicas or autoScaling away, so a change from one to the other sends the whole pool.
	if (live.Properties.AutoScaling == nil) != (wanted.Properties.AutoScaling == nil) {
		wanted.Tags = r.tagsAfter(live.Tags, wanted.Tags)
		wanted.Properties.Platform, wanted.Properties.NodeDrainTimeoutMinutes = live.Properties.Platform, live.Properties.NodeDrainTimeoutMinutes
		body, err := json.Marshal(wanted)
		if err != nil {
			return err
		}
		return r.send(ctx, azure.Update, "PUT", body)
	}
	if f.machinePool.isScaledByOthers() && wanted.Properties.AutoScaling == nil {
		wanted.Properties.Replicas = cmp.Or(live.Properties.Replicas, new(int32))
	}
	if err := r.update(ctx, request.PoolChanges(live.Properties, wanted.Properties)); err != nil {
		return err
	}
	return f.awaitVersion(g.Object)
}

func deletePool(ctx context.Context, g *sdk.Group[*pool]) error {
	if !wasSubmitted(&g.Object.ObjectMeta, &g.Object.Status.Resource) {
		return nil
	}
	o, err := ownersOf(ctx, g)
	if err != nil && !errors.Is(err, errNoOwner) {
		return err
	}
	name := cmp.Or(g.Object.Annotations[annotationControlPlane], o.cluster.Spec.ControlPlaneRef.Name)
	if name == "" {
		return sdk.Wait("WaitingForControlPlane", "nothing says whose identity is to delete the pool; set annotation %s", annotationControlPlane)
	}
	// A pool goes with its cluster, or stays with one that is orphaned. Draining it first would only take longer.
	cp, err := getControlPlane(ctx, g.Kube, name)
	if sdk.IsNotFound(err) || err == nil && !isManagedElsewhere(cp) && (!cp.DeletionTimestamp.IsZero() || !o.cluster.DeletionTimestamp.IsZero()) {
		return nil
	} else if err != nil {
		return err
	}
	r, err := resourceOf(ctx, g, &g.Object.ObjectMeta, &g.Object.Status.Resource, cp)
	if err != nil {
		return err
	}
	return r.remove(ctx, r.awaitAnotherPool)
}

// awaitAnotherPool holds back the deletion of a cluster's last pool, which Azure would refuse.
func (r *resource) awaitAnotherPool(ctx context.Context) error {
	var page struct {
		NextLink string `json:"nextLink"`
		Value    []struct {
			Name       string     `json:"name"`
			Properties arm.Common `json:"properties"`
		} `json:"value"`
	}
	if _, err := r.azure.Get(ctx, r.azure.URL(path.Dir(r.id)), &page); err != nil || page.NextLink != "" {
		return err
	}
	for _, other := range page.Value {
		if !strings.EqualFold(other.Name, path.Base(r.id)) && other.Properties.ProvisioningState != arm.Deleting {
			return nil
		}
	}
	return sdk.After(r.config.PollInterval.Duration, sdk.Wait("LastPool", "Azure keeps the last pool of a cluster; it goes once there is another, or with the Cluster"))
}
