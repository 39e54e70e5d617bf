package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

type finder func(context.Context, Resource, Scope) ([]*Object, error)

// collect returns the children that it could find, even if some places fail.
//
// A ServiceAccount may have rights in some namespaces only, and loses them first when one is deleted. So where
// accounts are in use, a place that is closed counts as empty, and what was left there is kept. To be released, though,
// a child must be found wherever the garbage collector would take it.
func (f *Family) collect(ctx context.Context, find finder, toRelease bool) ([]Child, error) {
	var found []Child
	var failures []error
	seen, accounts, home := map[types.UID]bool{}, f.ledger.Accounts(), HomeNamespace(f.resource, f.parent.Key())
	for _, place := range f.ledger.Places() {
		if place.Fleet != f.isAbroad() {
			continue
		}
		resource, err := f.session.resolve(ctx, place.APIVersion, place.Kind, true)
		if resource.Unlistable {
			continue // an earlier host may have put such a kind on record
		}
		var objects []*Object
		if err == nil {
			objects, err = find(As(ctx, place.ServiceAccount), resource, ScopeOf(resource, place, home))
		}
		if apierrors.IsNotFound(err) && resource.CRD == "" { // an aggregated API that was removed after it was discovered
			f.session.client.discovery.forgetGroup(resource.Group)
			continue
		}
		if apierrors.IsForbidden(err) && !place.Fleet {
			hasAccounts := place.ServiceAccount != ""
			for _, view := range otherViews(place, accounts) {
				hasAccounts = hasAccounts || view.ServiceAccount != ""
				if visible, failure := find(As(ctx, view.ServiceAccount), resource, ScopeOf(resource, view, home)); !apierrors.IsForbidden(failure) {
					place, objects, err = view, visible, failure
					break
				}
			}
			// Roles are taken away along with a kind that is no longer applied.
			if apierrors.IsForbidden(err) && (!f.ledger.MayApply(resource) || hasAccounts && (!toRelease || !f.mayOwnIn(ctx, ScopeOf(resource, place, home).Namespace))) {
				continue
			}
		}
		if err != nil && apierrors.ReasonForError(err) != ReasonNoKindMatch { // its objects went with the kind
			failures = append(failures, fmt.Errorf("looking for children of kind %s: %w", place.Kind, err))
		}
		for _, object := range objects {
			if !f.isMember(object) || seen[object.UID] {
				continue
			}
			child := Child{object, Ref{resource, object.Key(), ScopeOf(resource, place, home)}, place.ServiceAccount}
			if account, known := accounts[child.Author().Plugin]; known {
				child.account = account
			}
			seen[object.UID] = true
			found = append(found, child)
		}
	}
	return found, errors.Join(failures...)
}

// otherViews are how to look at a place that is closed to whom it is on record for: as the accounts that the plugins have
// now, and with those in the parent's namespace alone.
func otherViews(place Place, accounts map[string]string) (views []Place) {
	for _, account := range slices.Compact(slices.Sorted(maps.Values(accounts))) {
		view := place
		if view.ServiceAccount = account; view != place {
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
func (f *Family) mayOwnIn(ctx context.Context, namespace string) bool {
	if f.resource.Namespaced {
		if namespace != "" && namespace != f.parent.Namespace {
			return false
		}
		namespace = f.parent.Namespace
	}
	return namespace == "" || !f.home.client.isGoing(ctx, namespace)
}

// isGoing tries out an Event, since the host may send those and need not be able to read Namespaces.
func (c *Client) isGoing(ctx context.Context, namespace string) bool {
	request := c.request(http.MethodPost, Resource{Version: "v1", Plural: "events", Namespaced: true}, types.NamespacedName{Namespace: namespace}).
		Param("dryRun", metav1.DryRunAll).SetHeader("Content-Type", runtime.ContentTypeJSON).Body([]byte(`{"metadata":{"name":"probe"}}`))
	_, err := send(AsHost(ctx), request)
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// Parents returns the objects of a resource that have children of a provider in the places. An account that may not look in
// all namespaces looks in each of the homes.
func (s *Session) Parents(ctx context.Context, parents Resource, provider string, places []Place, homes []string) (keys []types.NamespacedName, _ error) {
	var failures []error
	for _, place := range places {
		if place.Fleet {
			continue // their parents hold the finalizer
		}
		resource, err := s.resolve(ctx, place.APIVersion, place.Kind, true)
		look := func(home string) error {
			query := listQuery{resource: resource, scope: ScopeOf(resource, place, home), selector: labelParent, metadataOnly: true}
			_, err := s.client.listLive(As(ctx, place.ServiceAccount), query, func(child *Object) {
				if _, _, key := namedParent(child); parentID(child) == familyID(provider, parents, key) {
					keys = append(keys, key)
				}
			})
			return err
		}
		if resource.Unlistable {
			continue
		}
		if err == nil {
			err = look("")
		}
		if apierrors.IsForbidden(err) && place.ServiceAccount != "" {
			for i := 0; i < len(homes) && place.Namespace == ""; i++ {
				if err := look(homes[i]); !apierrors.IsForbidden(err) {
					failures = append(failures, err)
				}
			}
		} else if apierrors.ReasonForError(err) != ReasonNoKindMatch {
			failures = append(failures, err)
		}
	}
	return keys, errors.Join(failures...)
}
