package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

func (s *Session) read(ctx context.Context, key watchKey, want interest) ([]*Object, error) {
	key.account = s.client.accountOf(ctx)
	s.reading.Lock()
	u := s.watches[key]
	if u == nil {
		u = &use{watch: s.client.acquire(key)}
		s.watches[key] = u
	}
	if u.topics == nil {
		u.topics = map[topic]struct{}{}
	}
	if !want.passive {
		u.topics[want.topic()] = struct{}{}
	}
	s.reading.Unlock()
	return u.watch.read(ctx, s.Reader, want)
}

// alreadyRead returns the cached object if this session depends on it by name.
func (s *Session) alreadyRead(ctx context.Context, ref Ref) *Object {
	if write, written := s.held(ref); written {
		return write.Object
	}
	s.reading.Lock()
	var through *watchKey
	for key, u := range s.watches {
		if _, read := u.topics[topic{key: ref.Key}]; read && key.resource == ref.Resource && key.account == s.client.accountOf(ctx) {
			through = &key
		}
	}
	s.reading.Unlock()
	if through == nil {
		return nil
	}
	object, _ := s.cached(ctx, *through, ref.Key)
	return object
}

func (s *Session) cached(ctx context.Context, key watchKey, name types.NamespacedName) (*Object, error) {
	found, err := s.read(ctx, key, interest{key: name})
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func (s *Session) indexed(ctx context.Context, key watchKey, value string) ([]*Object, error) {
	return s.read(ctx, key, interest{index: value})
}

// Metadata returns an object, perhaps with no body, or nil if there is none.
func (s *Session) Metadata(ctx context.Context, ref Ref) (*Object, error) {
	if write, written := s.held(ref); written {
		return write.Object, nil
	}
	if ref.Resource.Unwatchable {
		return s.client.GetLive(ctx, ref.Resource, ref.Key)
	}
	return s.cached(ctx, watchKey{resource: ref.Resource, scope: ref.Scope}, ref.Key)
}

// Get returns an object with its body, or nil if there is none.
func (s *Session) Get(ctx context.Context, ref Ref) (*Object, error) {
	object, err := s.Metadata(ctx, ref)
	if object == nil {
		return nil, err
	}
	return s.withBody(ctx, ref.Resource, object)
}

// GetLive is [Client.GetLive].
func (s *Session) GetLive(ctx context.Context, ref Ref) (*Object, error) {
	if write, written := s.held(ref); written {
		return write.Object, nil
	}
	return s.client.GetLive(ctx, ref.Resource, ref.Key)
}

// withBody fetches a body that the watch does not carry. It stays cached until the resource version changes.
func (s *Session) withBody(ctx context.Context, resource Resource, object *Object) (*Object, error) {
	if object.Body != nil {
		return object, nil
	}
	return s.client.GetLive(ctx, resource, object.Key())
}

// Query is a list: the objects of a resource in a namespace, or in all, that a selector picks.
type Query struct {
	Resource  Resource
	Namespace string
	Selector  labels.Selector
	Scope     Scope
	// After and Limit page through the result, which is sorted by namespace and name.
	After types.NamespacedName
	Limit int
}

// List returns objects with their bodies, and whether the limit cut the list short.
func (s *Session) List(ctx context.Context, query Query) (objects []*Object, more bool, err error) {
	live := listQuery{resource: query.Resource, scope: Scope{Namespace: query.Namespace, Name: query.Scope.Name}, selector: query.Selector.String()}
	if query.Resource.Unwatchable {
		_, err = s.client.listLive(ctx, live, func(o *Object) { objects = append(objects, o) })
		slices.SortFunc(objects, byKey)
	} else {
		want := interest{key: types.NamespacedName{Namespace: query.Namespace}, selector: query.Selector}
		objects, err = s.read(ctx, watchKey{resource: query.Resource, scope: query.Scope}, want)
	}
	if err != nil {
		return nil, false, err
	}
	objects = s.withHeld(query, objects)
	after := &Object{}
	after.Namespace, after.Name = query.After.Namespace, query.After.Name
	for len(objects) > 0 && byKey(objects[0], after) <= 0 {
		objects = objects[1:]
	}
	if more = query.Limit > 0 && len(objects) > query.Limit; more {
		objects = objects[:query.Limit]
	}
	objects, err = s.withBodies(ctx, live, objects)
	return objects, more, err
}

// withBodies fetches a few missing bodies one by one, and many in one list.
func (s *Session) withBodies(ctx context.Context, live listQuery, objects []*Object) ([]*Object, error) {
	const few = 3
	missing := map[types.NamespacedName]int{}
	for i, object := range objects {
		if object.Body == nil {
			missing[object.Key()] = i
		}
	}
	if len(missing) > few {
		_, err := s.client.listLive(ctx, live, func(object *Object) {
			if i, wanted := missing[object.Key()]; wanted {
				objects[i] = object
				s.client.stored(live.resource, object)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	whole := objects[:0]
	for _, object := range objects {
		object, err := s.withBody(ctx, live.resource, object)
		if err != nil {
			return nil, err
		}
		if object != nil {
			whole = append(whole, object)
		}
	}
	return whole, nil
}

// CanWatch returns why a resource cannot be watched in a scope, and wakes the reader when that changes.
func (s *Session) CanWatch(ctx context.Context, resource Resource, scope Scope) error {
	if resource.Unwatchable {
		return Errorf(metav1.StatusReasonMethodNotAllowed, "the API server does not offer to watch %s", resource.GroupResource())
	}
	_, err := s.indexed(ctx, watchKey{resource: resource, scope: scope}, "(no parent)")
	return err
}
