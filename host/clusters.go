package host

import (
	"context"
	"net/http"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/fleet"
	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/clusters"
)

// fleetAdapter tells the host's passes what a provider does.
type fleetAdapter struct {
	fleet *clusters.Fleet
	// lister is nil for a provider that says nothing of clusters which it has not engaged.
	lister lister
}

type lister interface {
	Watch(context.Context, func([]fleet.Status))
}

func newFleetAdapter(provider multicluster.Provider, memory *budget.Budget, log logr.Logger) *fleetAdapter {
	lister, listsAll := provider.(lister)
	return &fleetAdapter{clusters.NewFleet(listsAll, memory, log.WithName("stagehost")), lister}
}

func (c *fleetAdapter) Engage(ctx context.Context, name multicluster.ClusterName, engaged cluster.Cluster) error {
	transport := engaged.GetHTTPClient().Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	server, _, err := rest.DefaultServerUrlFor(engaged.GetConfig())
	if err == nil {
		c.fleet.Engage(ctx, name.String(), server.String(), transport)
	}
	return err
}

func (c *fleetAdapter) Start(ctx context.Context) error {
	if c.lister == nil {
		return nil
	}
	c.lister.Watch(ctx, func(all []fleet.Status) {
		known := make([]abi.Cluster, len(all))
		for i, s := range all {
			known[i] = abi.Cluster{Name: s.Name.String(), Labels: s.Labels, Deleting: s.Deleting, Reason: s.Reason, Message: s.Message}
		}
		c.fleet.Know(known)
	})
	return nil
}
