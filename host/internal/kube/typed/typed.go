// Package typed reads and writes the host's own kinds as Go values. It calls packages session and cache.
//
// A store's lock comes after that of its watch, and is never held during a call.
package typed

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// Plugins holds the cluster's Plugin objects.
type Plugins = Store[v1alpha1.Plugin, *v1alpha1.Plugin]

// ProviderTypes holds the cluster's ProviderType objects.
type ProviderTypes = Store[v1alpha1.ProviderType, *v1alpha1.ProviderType]

type pointerTo[T any] interface {
	*T
	metav1.Object
	runtime.Object
}

// Store holds the decoded objects of one kind. They are shared, and must not be changed. The zero value is empty.
type Store[T any, P pointerTo[T]] struct {
	mu       sync.Mutex
	resource kube.Resource
	objects  map[string]P
	watch    atomic.Pointer[cache.Subscription]
}

// Open fills the store from a watch that is already in sync, and keeps it current for good. changed is given nil for an
// object that was not there, or is gone.
func (s *Store[T, P]) Open(objects *cache.Cache, resource kube.Resource, log logr.Logger, changed func(old, current P)) {
	s.mu.Lock()
	s.resource = resource
	s.objects = map[string]P{}
	s.mu.Unlock()
	watch := objects.Subscribe(cache.Key{Resource: resource, Identity: kube.Host}, func(change cache.Change) {
		if change.Overtaken {
			return
		}
		name := change.Latest().Name
		current, err := Decode[T](change.New, nil)
		if err != nil {
			log.Error(err, "Cannot read an object; keeping what was known of it", "kind", resource.Kind, "name", name)
			return
		}
		old := s.swap(name, current)
		if old != nil || current != nil {
			changed(old, current)
		}
	})
	s.watch.Store(watch)
}

// MayBeUndone reports whether the objects may be from before a restore of etcd.
func (s *Store[T, P]) MayBeUndone() bool {
	watch := s.watch.Load()
	return watch != nil && watch.MayBeUndone()
}

func (s *Store[T, P]) swap(name string, current P) (old P) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old = s.objects[name]
	if current == nil {
		delete(s.objects, name)
	} else {
		s.objects[name] = current
	}
	return old
}

// Get returns nil if there is no such object.
func (s *Store[T, P]) Get(name string) P {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[name]
}

// All returns the objects in no order.
func (s *Store[T, P]) All() []P {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.objects))
}

// Ref is where an object is.
func (s *Store[T, P]) Ref(name string) kube.Ref {
	return kube.Ref{Resource: s.resource, Key: types.NamespacedName{Name: name}}
}

// Create returns the object as stored.
func (s *Store[T, P]) Create(ctx context.Context, sess *session.Session, object P) (P, error) {
	object.GetObjectKind().SetGroupVersionKind(s.resource.GroupKind().WithVersion(s.resource.Version))
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return Decode[T](sess.Create(ctx, s.resource, "", body))
}

// Edit stores a change to an object, or to its subresource, unless it changes nothing. After a conflict it makes the
// change again on the newer object.
func (s *Store[T, P]) Edit(ctx context.Context, sess *session.Session, object P, subresource string, change func(P)) (P, error) {
	ref := s.Ref(object.GetName())
	known := &kube.Object{}
	err := sess.RetryOnConflict(ctx, ref, known, func(live *kube.Object) (err error) {
		if live != known {
			if live == nil || live.UID != object.GetUID() {
				return kube.Errorf(metav1.StatusReasonConflict, "%s has been deleted", ref)
			}
			object, err = Decode[T](live, nil)
			if err != nil {
				return err
			}
		}
		edited := object.DeepCopyObject().(P)
		change(edited)
		if SameJSON(edited, object) {
			return nil
		}
		edited, err = Decode[T](sess.Update(ctx, ref, subresource, edited))
		if err == nil {
			object = edited
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return object, nil
}

// Decode takes the result of a request. It returns nil for no object.
func Decode[T any](object *kube.Object, err error) (*T, error) {
	if object == nil || err != nil {
		return nil, err
	}
	value := new(T)
	return value, object.Decode(value)
}

// Resolve returns the resource of one of the host's own kinds.
func Resolve(ctx context.Context, sess *session.Session, kind string) (kube.Resource, error) {
	return sess.Resolve(ctx, v1alpha1.GroupVersion.String(), kind)
}

// List returns the objects of one of the host's own kinds. There are none if the cluster does not serve it.
func List[T any](ctx context.Context, sess *session.Session, kind string) (all []*T, _ error) {
	resource, err := Resolve(ctx, sess, kind)
	if kube.IsNoKindMatch(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	objects, _, err := sess.List(ctx, session.Query{Resource: resource})
	for _, object := range objects {
		one, err := Decode[T](object, nil)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, err
}

// SameJSON reports whether two values would be stored alike.
func SameJSON(a, b any) bool {
	if reflect.DeepEqual(a, b) { // the usual case, and far quicker to tell
		return true
	}
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && jsonpatch.Equal(x, y)
}
