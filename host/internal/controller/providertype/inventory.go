package providertype

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/plan"
)

// inventory is a type's child kinds and condition owners, as stored on its ProviderType. It is the type's [reconcile.Inventory].
type inventory struct {
	childKinds
	name    string
	records *typed.ProviderTypes
	plugins *typed.Plugins
	cache   *cache.Cache

	storing sync.Mutex // one write serves all the workers that meet a new kind at once
}

// childKinds are those that are known to be stored.
type childKinds struct {
	mu      sync.Mutex
	entries []v1alpha1.ChildKind
}

func (i *childKinds) Entries() []v1alpha1.ChildKind {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.entries
}

func (i *childKinds) learn(entries []v1alpha1.ChildKind) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.entries = lists.Union(i.entries, entries...)
}

func (i *inventory) Record(ctx context.Context, entries []v1alpha1.ChildKind) error {
	known := i.Entries()
	first := slices.IndexFunc(entries, func(entry v1alpha1.ChildKind) bool { return !slices.Contains(known, entry) })
	if first < 0 {
		return nil
	}
	stored, err := i.store(ctx, func(status *v1alpha1.ProviderTypeStatus) {
		status.ChildKinds = lists.Union(status.ChildKinds, entries...)
	})
	if err != nil {
		return fmt.Errorf("recording kind %s on ProviderType %s: %w", entries[first].Kind, i.name, err)
	}
	i.learn(stored.Status.ChildKinds)
	return nil
}

func (i *inventory) ConditionOwners() []v1alpha1.ConditionOwner {
	return cmp.Or(i.records.Get(i.name), &v1alpha1.ProviderType{}).Status.ConditionOwners
}

func (i *inventory) RecordConditionOwners(ctx context.Context, owners []v1alpha1.ConditionOwner) error {
	_, err := i.store(ctx, func(status *v1alpha1.ProviderTypeStatus) {
		status.ConditionOwners = lists.Union(status.ConditionOwners, owners...)
	})
	return err
}

func (i *inventory) MayBeUndone() bool {
	return i.records.MayBeUndone() || i.plugins.MayBeUndone()
}

func (i *inventory) Outdates(p *plan.Plan) bool {
	record := i.records.Get(i.name)
	return record != nil && (!reflect.DeepEqual(record.Spec.Binding, p.Binding) || !slices.Equal(record.Spec.DisabledPhases, p.Disabled))
}

func (i *inventory) store(ctx context.Context, change func(*v1alpha1.ProviderTypeStatus)) (*v1alpha1.ProviderType, error) {
	i.storing.Lock()
	defer i.storing.Unlock()
	record := i.records.Get(i.name)
	if record == nil {
		return nil, kube.Errorf(metav1.StatusReasonServiceUnavailable, "it is being created again")
	}
	host, release := session.Open(i.cache, kube.Host)
	defer release()
	return i.records.Edit(ctx, host, record, "status", func(record *v1alpha1.ProviderType) { change(&record.Status) })
}
