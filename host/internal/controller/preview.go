package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	eventrecord "k8s.io/client-go/tools/record"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// Preview runs the host's passes one at a time, for a command. It keeps no Plugin or ProviderType, sends no Event,
// and holds back all HTTP but GET. It is not safe for concurrent use.
type Preview struct {
	host   *Controller
	dryRun bool
	// session holds the watches of planning.
	session *session.Session
	serving map[string]*plugin.Serving
	ledgers map[plugin.TypeKey]*ledger
}

// NewPreview returns a preview that lasts until ctx ends. In a dry run the API server stores none of its writes.
func NewPreview(ctx context.Context, config *rest.Config, dryRun bool, log logr.Logger) (*Preview, error) {
	client, err := cache.New(ctx, config, cache.Options{Log: log.V(1)})
	if err != nil {
		return nil, err
	}
	v := &Preview{
		host: New(Options{Log: log}), dryRun: dryRun, session: session.Begin(client.NewTracker(func() {}), kube.Host).DryRun(),
		serving: map[string]*plugin.Serving{}, ledgers: map[plugin.TypeKey]*ledger{},
	}
	v.host.preview, v.host.client, v.host.events = v, client, &events{host: &eventLog{log: log}, plugins: &eventLog{log: log}}
	context.AfterFunc(ctx, v.host.plugins.loop.queue.ShutDown)
	context.AfterFunc(ctx, v.host.types.loop.queue.ShutDown)
	return v, nil
}

type eventLog struct {
	eventrecord.FakeRecorder
	log logr.Logger
}

func (e *eventLog) Event(_ runtime.Object, eventType, reason, message string) {
	e.log.Info(fmt.Sprintf("%s Event %s: %s", eventType, reason, message))
}

func (v *Preview) begin() (s *session.Session, end func()) {
	reader := v.host.client.NewTracker(func() {})
	if v.dryRun {
		return session.Begin(reader, kube.Host).DryRun(), reader.Close
	}
	return session.Begin(reader, kube.Host), reader.Close
}

func listRecords[T any](ctx context.Context, s *session.Session, kind string) (all []*T, _ error) {
	resource, err := s.Resolve(ctx, v1alpha1.GroupVersion.String(), kind)
	if apierrors.ReasonForError(err) == kube.ReasonNoKindMatch {
		return nil, nil
	}
	var objects []*kube.Object
	if err == nil {
		objects, _, err = s.List(ctx, session.Query{Resource: resource, Selector: labels.Everything()})
	}
	for _, object := range objects {
		one, decodeErr := decoded[T](object, nil)
		all, err = append(all, one), cmp.Or(err, decodeErr)
	}
	return all, err
}

// Plugins returns the cluster's, if it has any.
func (v *Preview) Plugins(ctx context.Context) ([]*v1alpha1.Plugin, error) {
	return listRecords[v1alpha1.Plugin](ctx, v.session, "Plugin")
}

// ProviderTypes returns the cluster's, if it has any.
func (v *Preview) ProviderTypes(ctx context.Context) ([]*v1alpha1.ProviderType, error) {
	return listRecords[v1alpha1.ProviderType](ctx, v.session, "ProviderType")
}

// Get returns an object as it is stored, or nil.
func (v *Preview) Get(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	return v.host.client.Connection().As(kube.Host).Get(ctx, kube.Ref{Resource: ref.Resource, Key: ref.Key})
}

// Serve puts an artifact into service.
func (v *Preview) Serve(artifact *plugin.Artifact, spec v1alpha1.PluginSpec) error {
	version, err := artifact.Under(spec, v.host.certificate)
	if err != nil {
		return fmt.Errorf("plugin %s does not load: %w", artifact.Name, err)
	}
	v.serving[artifact.Name] = &plugin.Serving{State: plugin.Running, Current: version}
	return nil
}

// InstallCRDs does for an artifact's CRDs what the host does in the end. losses would need approval first.
func (v *Preview) InstallCRDs(ctx context.Context, artifact *plugin.Artifact) (_ []session.Write, losses []string, _ error) {
	s, end := v.begin()
	defer end()
	install := installerFor(s, artifact.Name)
	check, err := install.check(ctx, artifact.CRDs, artifact.Provides)
	if err == nil {
		err = install.replace(ctx, artifact.CRDs)
	}
	return s.Writes(), check.Losses, err
}

// PreviewType is a provider type, as the plugins in service would have it.
type PreviewType struct {
	// Name is that of its ProviderType.
	Name string
	Key  plugin.TypeKey
	// Problem says why it cannot be served. The rest is then empty.
	Problem error
	// Plugins are those that have a part in it, Former the extensions on record, and Refused those that cannot have one.
	Plugins  []string
	Former   []string
	Refused  map[string]error
	Pipeline []v1alpha1.PipelinePhase

	runner *runner
}

// Types returns the types that the plugins provide or are bound to, by kind.
func (v *Preview) Types(ctx context.Context) (all []*PreviewType, _ error) {
	stored, err := v.ProviderTypes(ctx)
	if err != nil {
		return nil, err
	}
	var keys []plugin.TypeKey
	v.host.types.records.objects = map[string]*v1alpha1.ProviderType{}
	for _, each := range stored {
		v.host.types.records.objects[each.Name] = each
		if key, _ := keyOfRecord(each); each.Spec.Binding != nil && v.serving[each.Spec.Binding.Plugin] != nil {
			keys = union(keys, []plugin.TypeKey{key})
		}
	}
	for _, serving := range v.serving {
		for _, entry := range serving.Current.Provides {
			if entry.Kind != "" {
				keys = union(keys, []plugin.TypeKey{plugin.KeyOf(entry.APIVersion, entry.Kind, entry.Name)})
			}
		}
	}
	slices.SortFunc(keys, func(a, b plugin.TypeKey) int {
		return cmp.Compare(a.String()+" "+a.Provider, b.String()+" "+b.Provider)
	})
	for _, key := range keys {
		t, err := v.plan(ctx, key)
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

func (v *Preview) plan(ctx context.Context, key plugin.TypeKey) (*PreviewType, error) {
	r := &typeReconcile{providerTypes: v.host.types, typeState: typeState{involved: map[string]*health{}}, session: v.session, key: key, serving: v.serving}
	if err := r.findRecord(ctx); err != nil {
		return nil, err
	}
	provider := r.chooseProvider()
	entry, version := r.entryOf(v.serving[provider])
	if entry == nil {
		return &PreviewType{Key: key, Problem: fmt.Errorf("plugin %s has no kindless provides entry named %s", provider, key.Provider)}, nil
	}
	if entry.Fleet && v.dryRun {
		return &PreviewType{Key: key, Problem: errors.New("its objects are in the fleet's clusters, which this command does not reach")}, nil
	}
	p, problem, err := r.makePlan(ctx, provider, entry, version)
	if problem != nil {
		return &PreviewType{Key: key, Problem: errors.New(problem.message)}, nil
	}
	if err != nil {
		return nil, err
	}
	if v.ledgers[key] == nil {
		v.ledgers[key] = &ledger{}
	}
	if r.record != nil {
		v.ledgers[key].learn(union(r.record.Status.ChildKinds, r.status.ChildKinds))
	}
	t := &PreviewType{
		Name: r.name, Key: key, Plugins: slices.Sorted(maps.Keys(p.serving)), Former: slices.Sorted(maps.Keys(p.stored)),
		Refused: p.refusals(), Pipeline: describePipeline(p.newest().pipeline),
		runner: &runner{
			Controller: v.host, service: service{name: r.name, ledger: v.ledgers[key]}, client: v.host.client, events: v.host.events,
			resource: p.resource, log: v.host.log,
		},
	}
	for pluginName, conflict := range r.involved {
		t.Refused[pluginName] = errors.New(conflict.message)
	}
	t.runner.plan.Store(p)
	return t, nil
}

// Objects returns the type's objects in a namespace, or in all.
func (v *Preview) Objects(ctx context.Context, t *PreviewType, namespace string) (refs []kube.Ref, _ error) {
	if !t.runner.resource.Namespaced {
		namespace = ""
	}
	objects, _, err := v.session.List(ctx, session.Query{Resource: t.runner.resource, Namespace: namespace, Selector: labels.Everything()})
	for _, object := range objects {
		refs = append(refs, kube.Ref{Resource: t.runner.resource, Key: object.Key()})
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
	// HeldBack is set if an HTTP request was not sent.
	HeldBack bool
	// Tape is set for a replay.
	Tape *record.Tape
}

// Pass runs one, as a replay if there is a player. It returns nil for an object that the host would leave alone.
func (v *Preview) Pass(ctx context.Context, t *PreviewType, object kube.Ref, player *record.Player) (*PreviewPass, error) {
	s, end := v.begin()
	defer end()
	p := &pass{runner: t.runner, session: s, plan: t.runner.plan.Load(), key: object.Key, memory: &memory{}, player: player, hadChildren: player != nil}
	if _, err := p.run(ctx); err != nil || p.report == nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	result := &PreviewPass{PassReport: *p.report, Changes: s.Writes(), HeldBack: p.calls.HeldBack, Tape: p.tape}
	children, _ := p.family.Children(ctx) // the pass has reported a kind that cannot be read
	for _, child := range children {
		result.Children = append(result.Children, child.Ref())
	}
	if v.dryRun && p.began.DeletionTimestamp == nil {
		result.Counts = countChanges(children, result.Changes, slices.Concat(t.Plugins, t.Former))
	}
	return result, nil
}

// countChanges counts as a trial does: each plugin has a say in its own children, and in all that are pruned.
func countChanges(before []childset.Child, writes []session.Write, plugins []string) map[string]rollout.Children {
	deleted, created := map[kube.ObjectID]bool{}, map[string]int{}
	for _, write := range writes {
		deleted[write.Ref.ID()] = write.Verb == session.Deleted
		if child := (childset.Child{Object: write.Object}); write.Verb == session.Created && !child.IsKept() {
			created[child.Author().Plugin]++
		}
	}
	counts := map[string]rollout.Children{}
	for _, obj := range plugins {
		var count rollout.Children
		for _, child := range before {
			if deleted[child.ID()] {
				count.Hold(child.Kind, child.ID().Path())
			}
			if deleted[child.ID()] || child.Author().Plugin == obj && !child.IsKept() {
				count.Before++
			}
		}
		count.Now = count.Before + created[obj]
		counts[obj] = count
	}
	return counts
}
