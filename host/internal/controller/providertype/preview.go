package providertype

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/reconcile"
)

// Preview is a provider type, as some plugins would have it.
type Preview struct {
	// Name is that of its ProviderType.
	Name string
	Key  plugin.TypeKey
	// Problem says why it cannot be served. The rest is then empty.
	Problem error
	Plan    *plan.Plan
	// Refused are the plugins that cannot have a part in it.
	Refused map[string]error
	// Inventory stores nothing.
	Inventory reconcile.Inventory

	record *v1alpha1.ProviderType
}

// Previews returns the types that plugins provide or are bound to, by kind. It makes no write. With fleetIsLocal the
// objects of a type of the fleet are taken from the session's cluster.
func Previews(ctx context.Context, sess *session.Session, serving map[string]*plugin.Serving, fleetIsLocal bool) (all []*Preview, _ error) {
	records, err := typed.List[v1alpha1.ProviderType](ctx, sess, "ProviderType")
	if err != nil {
		return nil, err
	}
	var keys []plugin.TypeKey
	for _, record := range records {
		if key, _ := keyOf(record); record.Spec.Binding != nil && serving[record.Spec.Binding.Plugin] != nil {
			keys = lists.Union(keys, key)
		}
	}
	for _, s := range serving {
		keys = lists.Union(keys, s.Types()...)
	}
	slices.SortFunc(keys, func(a, b plugin.TypeKey) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.Provider, b.Provider))
	})
	for _, key := range keys {
		t, err := planner{key: key, plugins: &pluginView{serving: serving}, records: records, session: sess}.preview(ctx, fleetIsLocal)
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

func (p planner) preview(ctx context.Context, fleetIsLocal bool) (*Preview, error) {
	record, _ := chooseRecord(p.key, p.records, p.plugins.serving, resolverOf(ctx, p.session))
	provider, conflicts := p.chooseProvider(record)
	entry, _ := p.plugins.serving[provider].Entry(p.key, bindingOf(record) != nil)
	if entry == nil {
		return &Preview{Key: p.key, Problem: fmt.Errorf("plugin %s has no kindless provides entry named %s", provider, p.key.Provider)}, nil
	}
	if entry.Fleet && !fleetIsLocal {
		return &Preview{Key: p.key, Problem: errors.New("its objects are in the fleet's clusters, which this command does not reach")}, nil
	}
	planned, err := p.plan(ctx, record, provider)
	if planned.problem != nil {
		return &Preview{Key: p.key, Problem: errors.New(planned.problem.Message)}, nil
	}
	if err != nil {
		return nil, err
	}
	kinds := &previewInventory{}
	if planned.record != nil {
		kinds.learn(lists.Union(planned.record.Status.ChildKinds, planned.childKinds...))
	}
	t := &Preview{Name: planned.name, Key: p.key, Plan: planned.plan, Refused: planned.plan.Refusals(), Inventory: kinds, record: planned.record}
	for name, conflict := range conflicts {
		t.Refused[name] = errors.New(conflict.Message)
	}
	return t, nil
}

// MarkBound writes what a host would for a binding that it serves, since the plugin that made it may wait for that. It is
// for an offline cluster.
func (t *Preview) MarkBound(ctx context.Context, sess *session.Session) error {
	if bindingOf(t.record) == nil {
		return nil
	}
	if err := offerConversion(ctx, sess, t.Plan, crd.Nowhere(t.Plan.Provider)); err != nil {
		return err
	}
	if t.record.Status.ObservedGeneration == t.record.Generation {
		return nil
	}
	record := t.record.DeepCopy()
	record.Status.ObservedGeneration = record.Generation
	health.Ready(health.ReasonServing, "").Set(&record.Status.Conditions, record.Generation)
	resource, err := sess.Resolve(ctx, v1alpha1.GroupVersion.String(), "ProviderType")
	if err == nil {
		_, err = sess.Update(ctx, kube.Ref{Resource: resource, Key: types.NamespacedName{Name: record.Name}}, "status", record)
	}
	return err
}

// previewInventory is a [reconcile.Inventory] that stores nothing.
type previewInventory struct{ childKinds }

func (i *previewInventory) Record(_ context.Context, entries []v1alpha1.ChildKind) error {
	i.learn(entries)
	return nil
}

func (*previewInventory) ConditionOwners() []v1alpha1.ConditionOwner { return nil }
func (*previewInventory) MayBeUndone() bool                          { return false }
func (*previewInventory) Outdates(*plan.Plan) bool                   { return false }

func (*previewInventory) RecordConditionOwners(context.Context, []v1alpha1.ConditionOwner) error {
	return nil
}
