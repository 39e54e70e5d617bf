package app

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/events"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/reconcile"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// Preview runs the host's passes one at a time, for a command. It keeps no Plugin or ProviderType, sends no Event,
// and holds back connections, commands and all HTTP but GET. It is not safe for concurrent use.
type Preview struct {
	// Network is for the plugins that are served from then on. Its certificates are filled in.
	Network plugin.Network

	// session holds the watches of planning.
	session *session.Session
	dryRun  bool
	log     logr.Logger
	serving map[string]*plugin.Serving
	// inventories last from one call of Types to the next.
	inventories map[plugin.TypeKey]reconcile.Inventory
}

// NewPreview returns a preview that lasts until ctx ends. In a dry run the API server stores none of its writes.
func NewPreview(ctx context.Context, config *rest.Config, dryRun bool, log logr.Logger) (*Preview, error) {
	sess, err := Connect(ctx, config, log.V(1))
	if err != nil {
		return nil, err
	}
	return &Preview{
		session: sess, dryRun: dryRun, log: log,
		serving:     map[string]*plugin.Serving{},
		inventories: map[plugin.TypeKey]reconcile.Inventory{},
	}, nil
}

// Reconnect starts again with empty caches, which last until ctx ends.
func (v *Preview) Reconnect(ctx context.Context, config *rest.Config) (err error) {
	v.session, err = Connect(ctx, config, v.log.V(1))
	return err
}

func (v *Preview) begin() (_ *session.Session, end func()) {
	sess, end := session.Open(v.session.Cache(), kube.Host)
	if v.dryRun {
		return sess.DryRun(), end
	}
	return sess, end
}

// Plugins returns the cluster's, if it has any.
func (v *Preview) Plugins(ctx context.Context) ([]*v1alpha1.Plugin, error) {
	return typed.List[v1alpha1.Plugin](ctx, v.session, "Plugin")
}

// ProviderTypes returns the cluster's, if it has any.
func (v *Preview) ProviderTypes(ctx context.Context) ([]*v1alpha1.ProviderType, error) {
	return typed.List[v1alpha1.ProviderType](ctx, v.session, "ProviderType")
}

// Get returns an object as it is stored, or nil.
func (v *Preview) Get(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	return v.session.GetLive(ctx, ref)
}

// Serve puts an artifact into service.
func (v *Preview) Serve(artifact *plugin.Artifact, spec v1alpha1.PluginSpec) error {
	network := v.Network
	network.Certificates = secrets{v.session.Client()}.certificate
	version, err := artifact.Under(spec, network)
	if err != nil {
		return fmt.Errorf("plugin %s does not load: %w", artifact.Name, err)
	}
	v.serving[artifact.Name] = &plugin.Serving{State: plugin.Running, Current: version}
	return nil
}

// InstallCRDs does for an artifact's CRDs what the host does in the end. losses would need approval first.
func (v *Preview) InstallCRDs(ctx context.Context, artifact *plugin.Artifact) (_ []session.Write, losses []string, _ error) {
	sess, end := v.begin()
	defer end()
	install := installer.ForPlugin(sess, artifact.Name)
	check, err := install.Check(ctx, artifact.CRDs, artifact.Provides)
	if err == nil {
		err = install.Replace(ctx, artifact.CRDs)
	}
	return sess.Writes(), check.Losses, err
}

// Types returns the types that the plugins provide or are bound to, by kind.
func (v *Preview) Types(ctx context.Context) ([]*providertype.Preview, error) {
	all, err := providertype.Previews(ctx, v.session, v.serving, !v.dryRun)
	for _, t := range all {
		if earlier := v.inventories[t.Key]; earlier != nil && t.Problem == nil {
			err = cmp.Or(err, t.Inventory.Record(ctx, earlier.Entries()))
		}
		v.inventories[t.Key] = t.Inventory
	}
	return all, err
}

// MarkBound carries out [providertype.Preview.MarkBound] for each type.
func (v *Preview) MarkBound(ctx context.Context, types []*providertype.Preview) error {
	for _, t := range types {
		if err := t.MarkBound(ctx, v.session); err != nil {
			return err
		}
	}
	return nil
}

// Objects returns the type's objects in a namespace, or in all.
func (v *Preview) Objects(ctx context.Context, t *providertype.Preview, namespace string) (refs []kube.Ref, _ error) {
	if !t.Plan.Resource.Namespaced {
		namespace = ""
	}
	objects, _, err := v.session.List(ctx, session.Query{Resource: t.Plan.Resource, Namespace: namespace})
	for _, object := range objects {
		refs = append(refs, kube.Ref{Resource: t.Plan.Resource, Key: object.Key()})
	}
	return refs, err
}

// PreviewPass is what one pass did.
type PreviewPass struct {
	v1alpha1.PassReport
	Changes  []session.Write
	Children []kube.Ref
	// Counts says, for each plugin, what the pass would do to the number of its children.
	Counts map[string]rollout.Children
	// HeldBack is as in [hostcall.Pass].
	HeldBack bool
	// Tape is set for a replay.
	Tape *record.Tape
}

// Pass runs one, as a replay if there is a player. It returns nil for an object that the host would leave alone.
func (v *Preview) Pass(ctx context.Context, t *providertype.Preview, object kube.Ref, player *record.Player) (*PreviewPass, error) {
	sess, end := v.begin()
	defer end()
	reconciler := reconcile.Reconciler{
		Type:      t.Name,
		Resource:  t.Plan.Resource,
		Inventory: t.Inventory,
		Plugins:   catalog.New(catalog.Options{}), // in which nothing is on trial
		Events:    events.NewLogger(v.log),
		Tracer:    tracerOf(nil),
		Log:       v.log,
		Stopping:  ctx,
		IsPreview: true,
	}
	request := reconcile.Request{Key: object.Key, Plan: t.Plan, Session: sess, State: &reconcile.ObjectState{}, Player: player, HadChildren: player != nil}
	result, err := reconciler.Reconcile(ctx, request)
	if err != nil || result.Report == nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	pass := &PreviewPass{PassReport: *result.Report, Changes: sess.Writes(), HeldBack: result.HeldBack, Tape: result.Tape}
	children, _ := result.Children.Children(ctx) // the pass has reported a kind that cannot be read
	for _, child := range children {
		pass.Children = append(pass.Children, child.Ref())
	}
	if v.dryRun && result.Children.Parent().DeletionTimestamp == nil {
		pass.Counts = reconcile.CountChanges(children, pass.Changes, t.Plan.Plugins())
	}
	return pass, nil
}
