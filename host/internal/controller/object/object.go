// Package object gives each type a queue and workers in each cluster, and remembers what each object's last pass showed.
// It calls packages reconcile, plan and loop.
//
// Lock order: multiClusterController.mu, ClusterController.mu, the loop's. A watch's lock comes before the second.
package object

import (
	"cmp"
	"context"
	"fmt"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/reconcile"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// Options are what the controllers of all types share.
type Options struct {
	// Cache is that of the host's own cluster.
	Cache *cache.Cache
	// Reconciler lacks the fields that name a type or a cluster.
	Reconciler reconcile.Reconciler
	// Life is the context of passes in the host's own cluster. It outlasts that of [Start] by the drain.
	Life context.Context
	// Observe, if set, is told of every pass by its worker.
	Observe func(v1alpha1.PassReport)
}

// Type is what one type is served with, in whatever cluster.
type Type struct {
	// Name is that of its ProviderType.
	Name      string
	Workers   int
	Inventory reconcile.Inventory
	// Changed says that [Controller.Problem] may have a new answer. It must not block.
	Changed func()
}

// Controller serves the objects of one type: in the host's own cluster, or in every cluster of the fleet.
type Controller interface {
	// CanTake reports whether a plan can be swapped in with no restart.
	CanTake(*plan.Plan) bool
	// SetPlan swaps the plan, and if objects could fare differently gives each a pass.
	SetPlan(*plan.Plan)
	// Clusters returns the controller of each cluster in which the type is served.
	Clusters() []*ClusterController
	// Problem says where it is not, or is empty.
	Problem() string
	// AddEvidence takes in what the objects say of a plugin's trial.
	AddEvidence(evidence *rollout.TypeEvidence, plugin string, trial rollout.TrialID)
	// Stop returns when the running passes have finished.
	Stop()
}

// Start serves a type until the controller is stopped, or the host is, which ends ctx.
func Start(ctx context.Context, options Options, t Type, p *plan.Plan) Controller {
	options.Reconciler.Type = t.Name
	options.Reconciler.Inventory = t.Inventory
	options.Reconciler.Stopping = ctx
	options.Reconciler.Log = options.Reconciler.Log.WithValues("type", t.Name)
	if p.OnlyReviews() {
		return noController{}
	}
	if p.InFleet {
		return startMultiCluster(ctx, options, t, p)
	}
	return startCluster(ctx, options, t, p)
}

// noController serves a type that has no passes.
type noController struct{}

func (noController) CanTake(p *plan.Plan) bool                                  { return p.OnlyReviews() }
func (noController) SetPlan(*plan.Plan)                                         {}
func (noController) Clusters() []*ClusterController                             { return nil }
func (noController) Problem() string                                            { return "" }
func (noController) AddEvidence(*rollout.TypeEvidence, string, rollout.TrialID) {}
func (noController) Stop()                                                      {}

// ResolveKind returns a kind as a cluster serves it, or why it cannot be served there. If it is being served, an outage
// is an error instead, so that it goes on being so.
func ResolveKind(ctx context.Context, sess *session.Session, scope kube.Scope, key plugin.TypeKey, apiVersion string, v *plugin.Version, isServed bool) (plan.Kind, *health.Report, error) {
	shipped := v.Ships(key.GroupKind)
	var unready *health.Report
	if shipped != nil {
		unready = installer.Problem(ctx, sess, v.Name, []crd.Shipped{*shipped})
	}
	resource, err := sess.Resolve(ctx, apiVersion, key.Kind)
	if err != nil && unready != nil {
		return plan.Kind{}, unready, nil
	}
	if err == nil && shipped != nil && shipped.Plural != resource.Plural {
		message := fmt.Sprintf("kind %s belongs to CRD %s, not to the plugin's %s; rename one of the two", key.GroupKind, resource.GroupResource(), shipped.Name)
		return plan.Kind{}, new(health.NotReady(health.ReasonNameClash, message)), nil
	}
	if entry := cmp.Or(v.Entry(key, false), v.Entry(key, true)); err == nil && !plugin.OnlyReviews(entry) {
		err = sess.CanWatch(ctx, resource, scope)
	}
	switch {
	case kube.IsNoKindMatch(err):
		return plan.Kind{}, new(health.NotReady(health.ReasonKindNotServed, fmt.Sprintf("%v; check the spelling, or install a CRD that serves it", err))), nil
	case kube.IsOutage(err) && isServed:
		return plan.Kind{}, nil, err
	case err != nil:
		return plan.Kind{}, new(health.NotReady(health.ReasonCannotWatch, err.Error())), nil
	}

	kind := plan.Kind{Resource: resource}
	if resource.CRD != "" {
		definition, err := sess.WholeDefinition(ctx, resource.GroupResource().String())
		if err != nil {
			return kind, nil, err
		}
		kind.Status = plan.StatusSchemaOf(definition, resource.Version)
	}
	return kind, nil, nil
}
