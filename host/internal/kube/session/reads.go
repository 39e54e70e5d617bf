package session

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
)

func (s *Session) watchKey(resource kube.Resource, scope kube.Scope) cache.Key {
	return cache.Key{Resource: resource, Scope: scope, Identity: s.Identity()}
}

func (s *Session) cached(ctx context.Context, key cache.Key, want cache.Interest) (*kube.Object, error) {
	found, err := s.tracker.Read(ctx, key, want)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// AlreadyRead returns the cached object if this session depends on it by name.
func (s *Session) AlreadyRead(ctx context.Context, ref kube.Ref) *kube.Object {
	if write, written := s.simulated(ref); written {
		return write.Object
	}
	key, found := s.tracker.WatchOf(s.Identity(), ref)
	if !found {
		return nil
	}
	object, _ := s.cached(ctx, key, cache.Interest{Key: ref.Key})
	return object
}

// Find looks objects up in a cache. They may have no bodies.
func (s *Session) Find(ctx context.Context, resource kube.Resource, scope kube.Scope, want cache.Interest) ([]*kube.Object, error) {
	return s.tracker.Read(ctx, s.watchKey(resource, scope), want)
}

// Metadata returns an object, perhaps with no body, or nil if there is none.
func (s *Session) Metadata(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	return s.metadata(ctx, ref, cache.Interest{Key: ref.Key})
}

// Applied is [Session.Metadata] for one who looks only at what the host has applied. No other change wakes the tracker.
func (s *Session) Applied(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	return s.metadata(ctx, ref, cache.Interest{Key: ref.Key, OnlyApplied: true})
}

func (s *Session) metadata(ctx context.Context, ref kube.Ref, want cache.Interest) (*kube.Object, error) {
	if write, written := s.simulated(ref); written {
		return write.Object, nil
	}
	if ref.Resource.Unwatchable {
		return s.fetch(ctx, ref)
	}
	return s.cached(ctx, s.watchKey(ref.Resource, ref.Scope), want)
}

// Get returns an object with its body, or nil if there is none.
func (s *Session) Get(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	object, err := s.Metadata(ctx, ref)
	if object == nil {
		return nil, err
	}
	return s.WithBody(ctx, ref.Resource, object)
}

// GetLive reads an object from the API server, and brings the caches up to date with it. It is nil if there is none.
func (s *Session) GetLive(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	if write, written := s.simulated(ref); written {
		return write.Object, nil
	}
	return s.fetch(ctx, ref)
}

func (s *Session) fetch(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	object, err := s.client.Get(ctx, ref)
	if object != nil {
		s.Cache().Store(ref.Resource, object)
	}
	return object, err
}

// WithBody fetches a body that the watch does not carry. It stays cached until the resource version changes.
func (s *Session) WithBody(ctx context.Context, resource kube.Resource, object *kube.Object) (*kube.Object, error) {
	if object.Body != nil {
		return object, nil
	}
	return s.fetch(ctx, kube.Ref{Resource: resource, Key: object.Key()})
}

// Query is a list: the objects of a resource in a namespace, or in all, that its selectors pick.
type Query struct {
	Resource  kube.Resource
	Namespace string
	// Selector may be nil.
	Selector labels.Selector
	Fields   kube.FieldSelector
	Scope    kube.Scope
	// After and Limit page through the result, which is sorted by namespace and name.
	After types.NamespacedName
	Limit int
}

// live is what to ask the API server for. That knows few fields, so it may answer with more.
func (q Query) live() kube.Collection {
	live := kube.Collection{Resource: q.Resource, Scope: kube.Scope{Namespace: q.Namespace, Name: q.Scope.Name}}
	if q.Selector != nil {
		live.Scope.Labels = q.Selector.String()
	}
	return live
}

// List returns objects with their bodies, and whether the limit cut the list short.
func (s *Session) List(ctx context.Context, query Query) (objects []*kube.Object, more bool, err error) {
	if query.Resource.Unwatchable {
		objects, err = s.client.List(ctx, query.live())
		slices.SortFunc(objects, kube.CompareKeys)
	} else {
		want := cache.Interest{Key: types.NamespacedName{Namespace: query.Namespace}, Selector: query.Selector, Fields: query.Fields}
		objects, err = s.Find(ctx, query.Resource, query.Scope, want)
	}
	if err != nil {
		return nil, false, err
	}
	objects = s.withSimulated(query, objects)
	if len(query.Fields) > 0 { // the cache could not judge those that it has no body of
		objects, err = s.withBodies(ctx, query, objects)
		if err != nil {
			return nil, false, err
		}
		objects = slices.DeleteFunc(objects, func(o *kube.Object) bool { return !query.Fields.Matches(o) })
	}
	objects, more = pageOf(objects, query.After, query.Limit)
	objects, err = s.withBodies(ctx, query, objects)
	return objects, more, err
}

func pageOf(sorted []*kube.Object, after types.NamespacedName, limit int) (page []*kube.Object, more bool) {
	last := &kube.Object{}
	last.Namespace, last.Name = after.Namespace, after.Name
	for len(sorted) > 0 && kube.CompareKeys(sorted[0], last) <= 0 {
		sorted = sorted[1:]
	}
	if limit > 0 && len(sorted) > limit {
		return sorted[:limit], true
	}
	return sorted, false
}

// withBodies fetches a few missing bodies one by one, and many in one list.
func (s *Session) withBodies(ctx context.Context, query Query, objects []*kube.Object) ([]*kube.Object, error) {
	const few = 3
	missing := map[types.NamespacedName]int{}
	for i, object := range objects {
		if object.Body == nil {
			missing[object.Key()] = i
		}
	}
	if len(missing) > few && !query.Resource.Unwatchable {
		if err := s.listBodies(ctx, query, objects, missing); err != nil {
			return nil, err
		}
	}
	whole := objects[:0]
	for _, object := range objects {
		object, err := s.WithBody(ctx, query.Resource, object)
		if err != nil {
			return nil, err
		}
		if object != nil {
			whole = append(whole, object)
		}
	}
	return whole, nil
}

// listBodies fills in the objects at the missing indexes. A small list is answered even if the cache has no room for it.
func (s *Session) listBodies(ctx context.Context, query Query, objects []*kube.Object, missing map[types.NamespacedName]int) error {
	const small = 1 << 20
	room, share := s.tracker.RoomForBodies(s.watchKey(query.Resource, query.Scope))
	left := max(room, small)
	var fetched, later []*kube.Object
	_, err := s.client.Each(ctx, query.live(), func(object *kube.Object) error {
		i, isMissing := missing[object.Key()]
		switch {
		case isMissing:
			objects[i] = object
			fetched = append(fetched, object)
			left -= int64(len(object.Body))
		case query.Limit > 0 && int64(len(object.Body)) < room/2: // so that the next page needs no request
			later = append(later, object)
			room -= 2 * int64(len(object.Body))
		}
		if left < 0 {
			return kube.OverBudget("this list of "+query.Resource.GroupResource().String(), share, "narrow it with a label selector")
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, object := range append(fetched, later...) {
		s.Cache().Store(query.Resource, object)
	}
	return nil
}

// CanWatch returns why a resource cannot be watched in a scope, and wakes the tracker when that changes.
func (s *Session) CanWatch(ctx context.Context, resource kube.Resource, scope kube.Scope) error {
	if resource.Unwatchable {
		return kube.Errorf(metav1.StatusReasonMethodNotAllowed, "the API server does not offer to watch %s", resource.GroupResource())
	}
	_, err := s.Find(ctx, resource, scope, cache.Nothing)
	return err
}
