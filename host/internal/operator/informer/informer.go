// Package informer gives an imported operator what its own cache would: the host's watches, kept open, and indexes by the
// values that the operator's code works out. It calls packages session and cache.
//
// Lock order: Set.mu, the cache's locks, Informer.mu.
package informer

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// idleTime is how long an informer outlasts its last read. So one of a version that has gone needs nobody to close it.
const idleTime = 10 * time.Minute

// KeyOf returns the watch for an informer, if the grants allow it. The session has the plugin's identity.
func KeyOf(ctx context.Context, sess *session.Session, grants grant.Set, spec wire.Informer) (cache.Key, error) {
	resource, err := sess.Resolve(ctx, spec.APIVersion, spec.Kind)
	if err != nil {
		return cache.Key{}, err
	}
	if _, err := labels.Parse(spec.Labels); err != nil {
		return cache.Key{}, kube.Errorf(metav1.StatusReasonBadRequest, "the cache's label selector: %v", err)
	}
	byField, err := fields.ParseSelector(spec.Fields)
	if err != nil {
		return cache.Key{}, kube.Errorf(metav1.StatusReasonBadRequest, "the cache's field selector: %v", err)
	}
	scope := kube.Scope{Labels: spec.Labels, Fields: spec.Fields, Verbatim: true, MetadataOnly: spec.MetadataOnly}
	if resource.Namespaced {
		scope.Namespace = spec.Namespace
	}
	access := grant.Access{Verb: grant.List, Group: resource.Group, Resource: resource.Plural, Namespace: scope.Namespace, Namespaced: resource.Namespaced}
	access.Name, _ = byField.RequiresExactMatch("metadata.name") // as the API server authorizes it
	_, err = grants.Kube(access)
	return cache.Key{Resource: resource, Scope: scope, Identity: sess.Identity()}, err
}

// Set is the informers of one version of an operator. The zero value has none. It is safe for concurrent use.
type Set struct {
	mu        sync.Mutex
	informers map[location]*Informer
}

type location struct {
	cache *cache.Cache
	key   cache.Key
}

// Get returns an informer, which it starts if need be. It returns nil if there are that many others already.
func (s *Set) Get(objects *cache.Cache, key cache.Key, most int) *Informer {
	at := location{objects, key}
	s.mu.Lock()
	defer s.mu.Unlock()
	if running := s.informers[at]; running != nil && running.expiry.Stop() {
		running.expiry.Reset(idleTime)
		return running
	}
	if len(s.informers) >= most {
		return nil
	}
	i := &Informer{versions: map[types.NamespacedName]string{}, indexes: map[string]*index{}}
	subscription := objects.Subscribe(key, i.changed)
	i.expiry = time.AfterFunc(idleTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		subscription.Close()
		if s.informers[at] == i {
			delete(s.informers, at)
		}
	})
	if s.informers == nil {
		s.informers = map[location]*Informer{}
	}
	s.informers[at] = i
	return i
}
