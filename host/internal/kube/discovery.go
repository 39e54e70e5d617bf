package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// maxDiscovered bounds the cache against a guest that makes up API groups.
const maxDiscovered = 1024

// Discovery knows built-in and aggregated kinds. Custom ones come from the CRDs themselves, which are never stale and
// never behind their Established condition. It is safe for concurrent use.
type Discovery struct {
	ctx        context.Context // of requests, which several callers may wait for
	connection *Connection
	fetching   singleflight.Group

	mu       sync.Mutex
	versions map[schema.GroupVersion]Discovered
}

// Discovered is what one group version serves.
type Discovered struct {
	Kinds map[string]Resource
	// APIService is the resource version of the APIService when this was fetched, if it was known.
	APIService *string
}

// ByPlural looks a resource up by its name.
func (d Discovered) ByPlural(plural string) (_ Resource, found bool) {
	for _, resource := range d.Kinds {
		if resource.Plural == plural {
			return resource, true
		}
	}
	return Resource{}, false
}

// NewDiscovery returns one whose requests end with ctx.
func NewDiscovery(ctx context.Context, connection *Connection) *Discovery {
	return &Discovery{ctx: ctx, connection: connection, versions: map[schema.GroupVersion]Discovered{}}
}

// Cached makes no request. Kinds is nil if the version has not been fetched.
func (d *Discovery) Cached(gv schema.GroupVersion) Discovered {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.versions[gv]
}

// ForgetGroup drops what is cached of a group.
func (d *Discovery) ForgetGroup(group string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.versions, func(gv schema.GroupVersion, _ Discovered) bool { return gv.Group == group })
}

// Fetch asks the API server, and caches the answer.
func (d *Discovery) Fetch(ctx context.Context, gv schema.GroupVersion, apiService *string) (Discovered, error) {
	fetched := d.fetching.DoChan(gv.String(), func() (any, error) {
		var list metav1.APIResourceList
		body, err := send(d.ctx, d.connection.rest.Get().AbsPath(apiPath(gv.Group, gv.Version)))
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		found := Discovered{Kinds: kindsOf(gv, list.APIResources), APIService: apiService}
		d.put(gv, found)
		return found, nil
	})
	select {
	case result := <-fetched:
		found, _ := result.Val.(Discovered)
		return found, result.Err
	case <-ctx.Done():
		return Discovered{}, ctx.Err()
	}
}

func (d *Discovery) put(gv schema.GroupVersion, found Discovered) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.versions) >= maxDiscovered {
		maps.DeleteFunc(d.versions, func(_ schema.GroupVersion, old Discovered) bool { return len(old.Kinds) == 0 })
	}
	d.versions[gv] = found
}

func kindsOf(gv schema.GroupVersion, resources []metav1.APIResource) map[string]Resource {
	kinds := map[string]Resource{}
	for _, r := range resources {
		if strings.Contains(r.Name, "/") {
			continue
		}
		kinds[r.Kind] = Resource{
			Group: gv.Group, Version: gv.Version, Kind: r.Kind, Plural: r.Name, Namespaced: r.Namespaced,
			HasStatus:   slices.ContainsFunc(resources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" }),
			Unwatchable: !slices.Contains(r.Verbs, "watch") || !slices.Contains(r.Verbs, "list"),
			Unlistable:  !slices.Contains(r.Verbs, "list"),
		}
	}
	return kinds
}
