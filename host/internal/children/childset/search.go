package childset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

type finder func(ctx context.Context, as *session.Session, resource kube.Resource, scope kube.Scope) ([]*kube.Object, error)

// Children returns the children that the caches know of. The parent is woken when one comes or goes, or loses a mark or
// a field that was applied.
func (s *Set) Children(ctx context.Context) ([]Child, error) {
	return s.collect(ctx, s.listCached, false)
}

// WatchedChildren is [Set.Children] for a plugin, which may look at all of their metadata. Any change wakes the parent.
func (s *Set) WatchedChildren(ctx context.Context) ([]Child, error) {
	return s.collect(ctx, s.listWatched, false)
}

// unappliedChildren is [Set.Children] without those that this pass has applied.
func (s *Set) unappliedChildren(ctx context.Context) ([]Child, error) {
	return s.collect(ctx, func(ctx context.Context, as *session.Session, resource kube.Resource, scope kube.Scope) ([]*kube.Object, error) {
		objects, err := s.listCached(ctx, as, resource, scope)
		return slices.DeleteFunc(objects, func(o *kube.Object) bool { return s.IsApplied(Child{Object: o}) }), err
	}, false)
}

// followConflict is for a write that was refused because the child had changed. That change must wake the parent,
// whatever it was.
func (s *Set) followConflict(ctx context.Context, child Child) {
	now, err := s.session.As(child.foundAs).Metadata(ctx, child.ref)
	if err == nil && (now == nil || now.ResourceVersion != child.ResourceVersion) {
		s.session.Tracker().Invalidate()
	}
}

// IsVisibleTo reports whether an identity may itself see a child, which may have been found through another's watch.
func (s *Set) IsVisibleTo(ctx context.Context, identity kube.Identity, child Child) (bool, error) {
	caller := s.session.As(identity)
	if caller.Identity() == child.foundAs {
		return true, nil
	}
	ref := child.ref
	ref.Scope.Namespace = child.Namespace // its role may reach no further
	_, err := caller.Metadata(ctx, ref)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil, err
}

// LiveChildren asks the API server, which also knows of a write whose answer was lost.
func (s *Set) LiveChildren(ctx context.Context) ([]Child, error) {
	return s.collect(ctx, s.listAll, false)
}

func (s *Set) listCached(ctx context.Context, as *session.Session, resource kube.Resource, scope kube.Scope) ([]*kube.Object, error) {
	return s.listIndexed(ctx, as, resource, scope, cache.Interest{Index: s.id, OnlyApplied: true})
}

func (s *Set) listWatched(ctx context.Context, as *session.Session, resource kube.Resource, scope kube.Scope) ([]*kube.Object, error) {
	return s.listIndexed(ctx, as, resource, scope, cache.Interest{Index: s.id})
}

func (s *Set) listIndexed(ctx context.Context, as *session.Session, resource kube.Resource, scope kube.Scope, want cache.Interest) ([]*kube.Object, error) {
	if resource.Unwatchable {
		return s.listLive(ctx, as, resource, scope)
	}
	labelled, err := as.Find(ctx, resource, scope, want)
	if err != nil {
		return nil, err
	}
	// The loss of a child's labels has woken the parent already.
	unlabelled, err := as.Find(ctx, resource, scope, cache.Interest{Index: s.parent.Object.String(), Passive: true})
	return append(labelled, unlabelled...), err
}

func (s *Set) listLive(ctx context.Context, as *session.Session, resource kube.Resource, scope kube.Scope) ([]*kube.Object, error) {
	scope.Labels = labelParent + "=" + s.id
	return as.Client().List(ctx, kube.Collection{Resource: resource, Scope: scope, MetadataOnly: true})
}

// listAll adds to a live list the children that only the cache can find, having lost their labels.
func (s *Set) listAll(ctx context.Context, as *session.Session, resource kube.Resource, scope kube.Scope) ([]*kube.Object, error) {
	live, err := s.listLive(ctx, as, resource, scope)
	if resource.Unwatchable {
		return live, err
	}
	cached, cacheErr := s.listCached(ctx, as, resource, scope)
	// An aggregated API that is down holds up only the parents that had children in it when it was last seen.
	hadNone := cacheErr == nil && len(cached) == 0
	if apierrors.IsServiceUnavailable(err) && resource.CRD == "" && hadNone && as.IsAggregated(ctx, resource) {
		return nil, nil
	}
	cached = slices.DeleteFunc(cached, func(o *kube.Object) bool { return o.Labels[labelParent] != "" })
	return append(live, cached...), err
}

// collect returns the children that it could find, even if some entries of the inventory fail.
func (s *Set) collect(ctx context.Context, find finder, toRelease bool) ([]Child, error) {
	var found []Child
	var failures []error
	seen := sets.New[types.UID]()
	identities := s.plugins.Identities()
	for _, entry := range s.inventory.Entries() {
		if entry.Fleet != s.isRemote() {
			continue
		}
		candidates, err := s.lookIn(ctx, entry, find, toRelease)
		if err != nil && !kube.IsNoKindMatch(err) { // its objects went with the kind
			failures = append(failures, fmt.Errorf("looking for children of kind %s: %w", entry.Kind, err))
		}
		found = slices.Grow(found, len(candidates))
		for _, child := range candidates {
			if !s.isMember(child.Object) || seen.Has(child.UID) {
				continue
			}
			if identity, known := identities[child.Author().Plugin]; known {
				child.identity = identity
			}
			seen.Insert(child.UID)
			found = append(found, child)
		}
	}
	return found, errors.Join(failures...)
}

// lookIn returns the objects that may be children, by one entry of the inventory.
//
// A ServiceAccount may have rights in some namespaces only, and loses them first when one is deleted. So where
// accounts are in use, a place that is closed counts as empty, and what was left there is kept. To be released, though,
// a child must be found wherever the garbage collector would take it.
func (s *Set) lookIn(ctx context.Context, entry InventoryEntry, find finder, toRelease bool) ([]Child, error) {
	resource, err := s.session.ResolveAnyVersion(ctx, entry.APIVersion, entry.Kind)
	if err != nil || resource.Unlistable { // an earlier host may have put such a kind on record
		return nil, err
	}
	home := kube.HomeNamespace(s.parent.Resource, s.parent.Object.Key())
	look := func(view InventoryEntry) (found []Child, _ error) {
		as := s.session.As(kube.IdentityOf(view.ServiceAccount))
		scope := ScopeOf(resource, view, home)
		objects, err := find(ctx, as, resource, scope)
		found = make([]Child, 0, len(objects))
		for _, object := range objects {
			ref := kube.Ref{Resource: resource, Key: object.Key(), Scope: scope}
			found = append(found, Child{Object: object, ref: ref, identity: as.Identity(), foundAs: as.Identity()})
		}
		return found, err
	}

	found, err := look(entry)
	if apierrors.IsNotFound(err) && resource.CRD == "" { // an aggregated API that was removed after it was discovered
		s.session.Cache().Discovery().ForgetGroup(resource.Group)
		return nil, nil
	}
	if !apierrors.IsForbidden(err) || entry.Fleet {
		return found, err
	}
	hasAccounts := entry.ServiceAccount != ""
	for _, view := range otherViews(entry, s.plugins.Identities()) {
		hasAccounts = hasAccounts || view.ServiceAccount != ""
		if visible, err := look(view); !apierrors.IsForbidden(err) {
			return visible, err
		}
	}
	if !s.plugins.MayApply(resource) { // roles are taken away along with a kind that is no longer applied
		return nil, nil
	}
	if hasAccounts && (!toRelease || !s.mayOwnIn(ctx, ScopeOf(resource, entry, home).Namespace)) {
		return nil, nil
	}
	return found, err
}

// otherViews are how to look at a place that is closed to whom it is on record for: as the accounts that the plugins have
// now, and with those in the parent's namespace alone.
func otherViews(entry InventoryEntry, identities map[string]kube.Identity) (views []InventoryEntry) {
	accounts := sets.New[string]()
	for _, identity := range identities {
		accounts.Insert(identity.Account())
	}
	for _, account := range sets.List(accounts) {
		view := entry
		view.ServiceAccount = account
		if view != entry {
			views = append(views, view)
		}
		if view.Namespace == AnyNamespace && account != "" {
			view.Namespace = ""
			views = append(views, view)
		}
	}
	return views
}

// mayOwnIn reports whether a namespace, or with none the cluster, can hold a child that would go with the parent, and not
// with the namespace anyway.
func (s *Set) mayOwnIn(ctx context.Context, namespace string) bool {
	if s.parent.Resource.Namespaced {
		if namespace != "" && namespace != s.parent.Object.Namespace {
			return false
		}
		namespace = s.parent.Object.Namespace
	}
	return namespace == "" || !s.parent.Session.Client().IsNamespaceTerminating(ctx, namespace)
}

// FindParents returns the objects of a resource that have children of a provider. An account that may not look in all
// namespaces looks in each of the homes.
func FindParents(ctx context.Context, host *session.Session, parents kube.Resource, provider string, entries []InventoryEntry, homes []string) (keys []types.NamespacedName, _ error) {
	var failures []error
	for _, entry := range entries {
		if entry.Fleet {
			continue // their parents hold the finalizer
		}
		resource, err := host.ResolveAnyVersion(ctx, entry.APIVersion, entry.Kind)
		if resource.Unlistable {
			continue
		}
		look := func(home string) error {
			collection := kube.Collection{Resource: resource, Scope: ScopeOf(resource, entry, home), MetadataOnly: true}
			collection.Scope.Labels = labelParent
			_, err := host.As(kube.IdentityOf(entry.ServiceAccount)).Client().Each(ctx, collection, func(child *kube.Object) error {
				if _, _, key := namedParent(child); parentID(child) == setID(provider, parents, key) {
					keys = append(keys, key)
				}
				return nil
			})
			return err
		}
		if err == nil {
			err = look("")
		}
		switch {
		case kube.IsNoKindMatch(err):
		case !apierrors.IsForbidden(err) || entry.ServiceAccount == "":
			failures = append(failures, err)
		case entry.Namespace == "":
			for _, home := range homes {
				if err := look(home); !apierrors.IsForbidden(err) {
					failures = append(failures, err)
				}
			}
		}
	}
	return keys, errors.Join(failures...)
}
