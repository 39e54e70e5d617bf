// Package reconcile is one pass of one object: it reads the object, runs the pipeline, prunes, and reports in the status,
// in Events and to the rollouts. It calls packages plan, pipeline, invoke, childset, clusters and session.
//
// A pass belongs to one worker. It holds no lock while it calls another package.
package reconcile

import (
	"context"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/trace"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/clusters"
	"github.com/stagehost/stagehost/host/internal/events"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/operator"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/shard"
)

// Reconciler runs the passes of one type in one cluster. It is safe for concurrent use on different objects.
type Reconciler struct {
	// Type is the name of the ProviderType, and Cluster that of the fleet's cluster, if it is one.
	Type, Cluster string
	// Resource is the version of the kind that is watched.
	Resource  kube.Resource
	Inventory Inventory
	Plugins   Plugins
	Shard     shard.Shard
	// Fleet and Recordings may be nil.
	Fleet      *clusters.Fleet
	Recordings *record.Store
	Events     *events.Recorder
	Tracer     trace.Tracer
	Log        logr.Logger
	// Stopping ends when the host is told to stop. The context of a pass may outlast it by the drain.
	Stopping context.Context
	// IsPreview is set for the passes of a command, which send nothing but HTTP GET and tell of no child.
	IsPreview bool
}

// Inventory is where a type's children may be, and whose its conditions are, as stored on its ProviderType.
type Inventory interface {
	Entries() []childset.InventoryEntry
	Record(ctx context.Context, entries []childset.InventoryEntry) error
	ConditionOwners() []v1alpha1.ConditionOwner
	RecordConditionOwners(ctx context.Context, owners []v1alpha1.ConditionOwner) error
	// MayBeUndone reports whether what plans are made from may be from before a restore of etcd.
	MayBeUndone() bool
	// Outdates reports whether the ProviderType's spec has changed since a plan was made.
	Outdates(*plan.Plan) bool
}

// Plugins is how the plugins stand now, which may be later than a pass's plan.
type Plugins interface {
	// Serving is nil for a plugin that is not known.
	Serving(name string) *plugin.Serving
	HasPlugin(name string) bool
	WasDeleted(name string) bool
}

// Request is one object to reconcile.
type Request struct {
	Key  types.NamespacedName
	Plan *plan.Plan
	// Session is the host's.
	Session *session.Session
	State   *ObjectState
	// Orphaned is the object as seen while it was being deleted with --cascade=orphan, if it was.
	Orphaned *kube.Object
	// IsNew is set if it came after the type was first listed, and HadChildren if it had some before that.
	IsNew, HadChildren bool
	// Observed says how each plugin that is on trial has fared on it so far.
	Observed map[string]rollout.Observation
	// Imported returns a version's imported controller, if it is running. It is nil in a preview.
	Imported func(*plugin.Version) *operator.Controller
	// Player is set for a replay.
	Player *record.Player
}

// Result is how a pass ended. With an error only Report, Observed and IsConclusive count.
type Result struct {
	// RequeueAfter is zero for never. Forget is set if the type has no more to do with the object as it is.
	RequeueAfter time.Duration
	Forget       bool
	// Report is nil if the object was left alone.
	Report *v1alpha1.PassReport
	// IsHeld is set if more is to be done once a version is proven, or a plugin is loaded.
	IsHeld bool
	// Released is set once the children of Request.Orphaned have lost their marks.
	Released bool
	// Observed replaces that of the request. Unless IsConclusive, no plugin may be promoted before another pass.
	Observed     map[string]rollout.Observation
	IsConclusive bool

	// Children, Tape and HeldBack are for previews.
	Children *childset.Set
	Tape     *record.Tape
	HeldBack bool
}

// Reconcile makes one pass.
func (r *Reconciler) Reconcile(ctx context.Context, request Request) (Result, error) {
	found, err := r.admit(ctx, request)
	result := Result{RequeueAfter: found.requeueAfter, Forget: found.step == stepForget, IsHeld: found.step == stepHold}
	var p *pass
	if found.object != nil && err == nil {
		p = newPass(r, request, found.assembly, found.object, found.step == stepDelete)
		p.turn, p.isAlone = found.turn, found.step == stepImportedAlone
	}
	if p != nil && found.step != stepHold {
		result, err = p.run(ctx)
	}
	found.turn.schedule(request, found, &result)
	result.Released = result.Released || found.released
	if result.Forget {
		r.forgetGauges(request.Key)
	}

	result.Observed = request.Observed
	if found.step != stepPutOff && ctx.Err() == nil && !apierrors.IsConflict(err) {
		trial := trialPass{reconciler: r, request: request, admitted: found, pass: p, report: result.Report, err: err}
		result.Observed, result.IsConclusive = trial.observe(ctx)
	}
	return result, err
}

func (r *Reconciler) forgetGauges(key types.NamespacedName) {
	metrics.OfPlugins.ForgetObject(metrics.Object{Type: r.Type, Cluster: r.Cluster, Key: key})
}

// Subject is how messages and recordings name an object.
func (r *Reconciler) Subject(key types.NamespacedName) string {
	return kube.InCluster(strings.TrimPrefix(key.String(), "/"), r.Cluster)
}

func (r *Reconciler) ref(resource kube.Resource, key types.NamespacedName) kube.Ref {
	return kube.Ref{Resource: resource, Key: key, Scope: r.Shard.Scope()}
}
