package installer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
)

const (
	// settleTime is how long an API server may go on writing in the old storage version, for requests that it had begun.
	settleTime = 6 * time.Second
	// stepTime bounds one call of Migrate, so that a rollout goes on meanwhile.
	stepTime     = 500 * time.Millisecond
	migrateRetry = 30 * time.Second
)

// Migration rewrites the objects of one CRD in its storage version, and then trims status.storedVersions. It goes over them
// until a round finds none to rewrite. If the host dies, the next one starts again. The zero value has not begun.
type Migration struct {
	Status v1alpha1.Migration

	// definition stands for the CRD's spec, and began is when that was first seen.
	definition string
	began      time.Time
	// resumes is when the next round is due.
	resumes time.Time

	// What follows belongs to a round.
	pending []*kube.Object
	isFinal bool
	failure error
}

// Migrate takes a step, and returns when to take the next. That is zero if there is nothing to migrate.
func (i Installer) Migrate(ctx context.Context, name string, m *Migration) (again time.Duration) {
	stored, err := i.own(ctx, name, func(summary *kube.CRD) bool { return len(summary.StoredVersions) > 1 })
	if stored == nil && err == nil {
		*m = Migration{}
		return 0
	}
	if err == nil {
		err = i.migrate(ctx, stored, m)
	}
	if err != nil {
		m.pending, m.resumes = nil, time.Now().Add(time.Second)
		if !apierrors.IsConflict(err) {
			m.Status.Problem, m.resumes = err.Error(), time.Now().Add(migrateRetry)
		}
	}
	return max(time.Until(m.resumes), time.Millisecond)
}

func (i Installer) migrate(ctx context.Context, stored *definition, m *Migration) error {
	storage := crd.StorageVersion(stored.Spec)
	if id := fmt.Sprint(stored.UID, stored.Generation); m.definition != id {
		*m = Migration{Status: v1alpha1.Migration{CRD: stored.Name, To: storage}, definition: id, began: time.Now()}
	}
	if time.Now().Before(m.resumes) {
		return nil
	}
	resource, err := i.session.ResolveAnyVersion(ctx, stored.Spec.Group+"/"+storage, stored.Spec.Names.Kind)
	if err != nil {
		return err
	}
	if m.pending == nil {
		if err := m.beginRound(ctx, i.session.Client(), resource); err != nil {
			return err
		}
	}
	for end := time.Now().Add(stepTime); len(m.pending) > 0 && time.Now().Before(end); m.pending = m.pending[1:] {
		m.rewrite(ctx, i.session.Client(), kube.Ref{Resource: resource, Key: m.pending[0].Key()}, m.pending[0].ResourceVersion)
	}
	if len(m.pending) > 0 {
		return nil
	}
	m.pending, m.resumes, m.Status.Problem = nil, m.began.Add(settleTime), ""
	if m.failure != nil || !m.isFinal {
		return m.failure
	}
	// The resource version makes sure that the storage version is still the one that the objects were written in.
	stored.Status.StoredVersions = []string{storage}
	ref := kube.Ref{Resource: kube.CRDs, Key: types.NamespacedName{Name: stored.Name}}
	_, err = i.session.Update(ctx, ref, "status", stored)
	return err
}

func (m *Migration) beginRound(ctx context.Context, client kube.Client, resource kube.Resource) (err error) {
	m.isFinal, m.failure = time.Since(m.began) >= settleTime, nil
	m.pending, err = client.List(ctx, kube.Collection{Resource: resource, MetadataOnly: true})
	m.Status.Total = int32(len(m.pending))
	m.Status.Migrated = min(m.Status.Migrated, m.Status.Total)
	return err
}

// rewrite changes nothing of an object. The API server stores it again only if it would now encode it otherwise.
func (m *Migration) rewrite(ctx context.Context, client kube.Client, ref kube.Ref, resourceVersion string) {
	written, err := client.Patch(ctx, ref, kube.Patch{Type: types.MergePatchType, Data: []byte("{}"), IfVersion: resourceVersion})
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err): // whoever has written it has done the work
	case err != nil:
		m.failure = cmp.Or(m.failure, fmt.Errorf("rewriting %s: %w", ref, err))
		return
	case written.ResourceVersion != resourceVersion:
		m.isFinal = false
	}
	if m.failure == nil {
		m.Status.Migrated = max(m.Status.Migrated, m.Status.Total-int32(len(m.pending))+1)
	}
}
