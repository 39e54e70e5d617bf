package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// ledger is a type's child kinds, as stored on its ProviderType.
type ledger struct {
	// records is nil in a preview, which stores nothing.
	records *records[v1alpha1.ProviderType, *v1alpha1.ProviderType]
	name    string

	storing sync.Mutex // one write serves all the workers that meet a new kind at once
	mu      sync.Mutex
	known   atomic.Pointer[[]childset.InventoryEntry]
}

func (l *ledger) places() []childset.InventoryEntry {
	if known := l.known.Load(); known != nil {
		return *known
	}
	return nil
}

func (l *ledger) kinds() (kinds []v1alpha1.ChildKind) {
	for _, place := range l.places() {
		kinds = append(kinds, v1alpha1.ChildKind(place))
	}
	return kinds
}

// learn takes in kinds that are stored.
func (l *ledger) learn(kinds []v1alpha1.ChildKind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	places := l.places()
	for _, kind := range kinds {
		places = union(places, []childset.InventoryEntry{childset.InventoryEntry(kind)})
	}
	l.known.Store(&places)
}

func (l *ledger) record(ctx context.Context, home func() *session.Session, places []childset.InventoryEntry) error {
	var kinds []v1alpha1.ChildKind
	for _, place := range places {
		if !slices.Contains(l.places(), place) {
			kinds = union(kinds, []v1alpha1.ChildKind{v1alpha1.ChildKind(place)})
		}
	}
	if len(kinds) == 0 {
		return nil
	}
	if l.records == nil {
		l.learn(kinds)
		return nil
	}
	l.storing.Lock()
	defer l.storing.Unlock()
	record := l.records.get(l.name)
	if record == nil {
		return kube.Errorf(metav1.StatusReasonServiceUnavailable, "ProviderType %s, which records child kinds, is being created again", l.name)
	}
	stored, err := l.records.edit(ctx, home(), record, "status", func(record *v1alpha1.ProviderType) {
		record.Status.ChildKinds = union(record.Status.ChildKinds, kinds)
	})
	if err != nil {
		return fmt.Errorf("recording kind %s on ProviderType %s: %w", kinds[0].Kind, l.name, err)
	}
	l.learn(stored.Status.ChildKinds)
	return nil
}
