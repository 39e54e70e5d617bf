package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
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

// Migration rewrites the objects of one CRD in its storage version, and then trims status.storedVersions. It also takes a
// dropped version out of their managedFields, where it would make every server-side apply fail.
//
// It goes over the objects until a round finds none to rewrite. If the host dies, the next one starts again. The zero
// value has not begun.
type Migration struct {
	Status v1alpha1.Migration

	// definition stands for the CRD's spec, and began is when that was first seen.
	definition string
	began      time.Time
	// resumes is when the next round is due.
	resumes time.Time

	// trims is unset if only managedFields are to be mended. apiVersions are those that the CRD has.
	trims       bool
	apiVersions []string

	// What follows belongs to a round.
	pending []*kube.Object
	isFinal bool
	failure error
}

// Migrate takes a step, and returns when to take the next. That is zero if there is nothing to migrate.
// isPromoted says that the storage version is that of a promoted plugin.
func (i Installer) Migrate(ctx context.Context, name string, isPromoted bool, m *Migration) (again time.Duration) {
	stored, err := i.own(ctx, name, func(summary *kube.Object) bool {
		return isPromoted && len(summary.CRD.StoredVersions) > 1 || summary.Annotations[annotationDropped] != ""
	})
	if stored == nil && err == nil {
		*m = Migration{}
		return 0
	}
	if err == nil {
		err = i.migrate(ctx, stored, isPromoted && len(stored.Status.StoredVersions) > 1, m)
	}
	if err != nil {
		m.pending, m.resumes = nil, time.Now().Add(time.Second)
		if !apierrors.IsConflict(err) {
			m.Status.Problem, m.resumes = err.Error(), time.Now().Add(migrateRetry)
		}
	}
	return max(time.Until(m.resumes), time.Millisecond)
}

func (i Installer) migrate(ctx context.Context, stored *definition, trims bool, m *Migration) error {
	storage := crd.StorageVersion(stored.Spec)
	if id := fmt.Sprint(stored.UID, stored.Generation, trims); m.definition != id {
		*m = Migration{Status: v1alpha1.Migration{CRD: stored.Name, To: storage}, definition: id, began: time.Now(), trims: trims}
		for _, name := range crd.VersionNames(stored.Spec) {
			m.apiVersions = append(m.apiVersions, stored.Spec.Group+"/"+name)
		}
	}
	if time.Now().Before(m.resumes) {
		return nil
	}
	if a, b := crd.Unconverted(stored.Spec); a != "" && len(stored.Status.StoredVersions) > 1 {
		return fmt.Errorf("versions %s and %s have different fields and nothing converts them, so rewriting an object could lose some", a, b)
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
		m.rewrite(ctx, i.session.Client(), kube.Ref{Resource: resource, Key: m.pending[0].Key()})
	}
	if len(m.pending) > 0 {
		return nil
	}
	m.pending, m.resumes, m.Status.Problem = nil, m.began.Add(settleTime), ""
	if m.failure != nil || !m.isFinal {
		return m.failure
	}
	// The resource version makes sure that the CRD is still the one that the objects were written under.
	if stored.Annotations[annotationDropped] != "" {
		delete(stored.Annotations, annotationDropped)
		return i.update(ctx, stored) // another round comes if there is more to do
	}
	stored.Status.StoredVersions = []string{storage}
	_, err = i.session.Update(ctx, kube.Ref{Resource: kube.CRDs, Key: types.NamespacedName{Name: stored.Name}}, "status", stored)
	return err
}

func (m *Migration) beginRound(ctx context.Context, client kube.Client, resource kube.Resource) (err error) {
	m.isFinal, m.failure = time.Since(m.began) >= settleTime, nil
	m.pending, err = client.List(ctx, kube.Collection{Resource: resource, MetadataOnly: true})
	m.Status.Total = int32(len(m.pending))
	m.Status.Migrated = min(m.Status.Migrated, m.Status.Total)
	return err
}

func (m *Migration) rewrite(ctx context.Context, client kube.Client, ref kube.Ref) {
	isChanged, err := m.patch(ctx, client, ref)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		m.failure = cmp.Or(m.failure, fmt.Errorf("rewriting %s: %w", ref, err))
	case isChanged:
		m.isFinal = false
	}
	if m.failure == nil {
		m.Status.Migrated = max(m.Status.Migrated, m.Status.Total-int32(len(m.pending))+1)
	}
}

// patch changes no field of an object. The API server stores it again only if it would now encode it otherwise.
func (m *Migration) patch(ctx context.Context, client kube.Client, ref kube.Ref) (isChanged bool, _ error) {
	object, err := client.GetManagedFields(ctx, ref)
	if err != nil {
		return false, err
	}
	change := map[string]any{}
	for i, entry := range object.ManagedFields {
		if !slices.Contains(m.apiVersions, entry.APIVersion) { // its manager keeps the fields that have not moved
			object.ManagedFields[i].APIVersion = ref.Resource.APIVersion()
			change["metadata"] = map[string]any{"managedFields": object.ManagedFields}
		}
	}
	if len(change) == 0 && !m.trims {
		return false, nil
	}
	data, err := json.Marshal(change)
	if err != nil {
		return false, err
	}
	written, err := client.Patch(ctx, ref, kube.Patch{Type: types.MergePatchType, Data: data, IfVersion: object.ResourceVersion})
	if apierrors.IsConflict(err) {
		return len(change) > 0, nil // whoever has written it has stored it anew, but left its managedFields
	}
	return err == nil && written.ResourceVersion != object.ResourceVersion, err
}
