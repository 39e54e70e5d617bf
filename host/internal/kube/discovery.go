package kube

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// maxDiscovered bounds the cache against a guest that makes up API groups.
const maxDiscovered = 1024

var apiVersionPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[a-z][a-z0-9-]*$`)

// discoveryCache holds built-in and aggregated kinds. Custom ones come from the CRDs themselves, which are never
// stale and never behind their Established condition.
type discoveryCache struct {
	fetching singleflight.Group
	mu       sync.Mutex
	versions map[schema.GroupVersion]*discovered
}

type discovered struct {
	kinds map[string]Resource
	// apiService is the resource version of the APIService when this was fetched, if it was known.
	apiService *string
}

func (d *discoveryCache) get(gv schema.GroupVersion) *discovered {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.versions[gv]
}

func (d *discoveryCache) put(gv schema.GroupVersion, found *discovered) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.versions == nil {
		d.versions = map[schema.GroupVersion]*discovered{}
	}
	if len(d.versions) >= maxDiscovered {
		maps.DeleteFunc(d.versions, func(_ schema.GroupVersion, old *discovered) bool { return len(old.kinds) == 0 })
	}
	d.versions[gv] = found
}

func (d *discoveryCache) forgetGroup(group string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.versions, func(gv schema.GroupVersion, _ *discovered) bool { return gv.Group == group })
}

// Resolve looks a kind up. If it is not served the reason is [ReasonNoKindMatch], and the reader wakes when it is.
func (s *Session) Resolve(ctx context.Context, apiVersion, kind string) (Resource, error) {
	return s.resolve(ctx, apiVersion, kind, false)
}

// resolve with anyVersion settles for another version of a custom kind.
func (s *Session) resolve(ctx context.Context, apiVersion, kind string, anyVersion bool) (Resource, error) {
	if !apiVersionPattern.MatchString(apiVersion) || kind == "" {
		return Resource{}, Errorf(metav1.StatusReasonBadRequest, "apiVersion %q and kind %q do not name a kind; both must be set", apiVersion, kind)
	}
	ctx = AsHost(ctx)
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	known := s.client.discovery.get(gvk.GroupVersion())
	if resource, found := known.kind(kind); found {
		return resource, nil
	}
	noMatch := Errorf(ReasonNoKindMatch, "the cluster does not serve kind %s in %s", kind, apiVersion)

	// Where the host may not list CRDs, discovery still finds their kinds.
	if definitions, _ := s.indexed(ctx, s.client.crds.key, gvk.GroupKind().String()); len(definitions) > 0 {
		if resource, served := servedBy(definitions, gvk.Version, anyVersion); served {
			return resource, nil
		}
		return Resource{}, noMatch
	}

	var err error
	if known == nil {
		if known, err = s.client.discover(ctx, gvk.GroupVersion(), nil); err != nil {
			return Resource{}, err
		}
	}
	if _, found := known.kind(kind); !found {
		// An aggregated API comes with a change to its APIService.
		var version string
		ref := Ref{Resource: apiServices, Key: types.NamespacedName{Name: gvk.Version + "." + gvk.Group}}
		if apiService, _ := s.Metadata(ctx, ref); apiService != nil {
			version = apiService.ResourceVersion
		}
		if known.apiService == nil || *known.apiService != version {
			if known, err = s.client.discover(ctx, gvk.GroupVersion(), &version); err != nil {
				return Resource{}, err
			}
		}
	}
	if resource, found := known.kind(kind); found {
		return resource, nil
	}
	return Resource{}, noMatch
}

func (d *discovered) kind(name string) (Resource, bool) {
	if d == nil {
		return Resource{}, false
	}
	resource, found := d.kinds[name]
	return resource, found
}

func servedBy(definitions []*Object, version string, anyVersion bool) (Resource, bool) {
	for _, definition := range definitions {
		crd := definition.CRD
		i := slices.IndexFunc(crd.versions, func(v crdVersion) bool { return v.name == version })
		if i < 0 && anyVersion && len(crd.versions) > 0 {
			i = 0
		}
		if crd.Established && i >= 0 {
			return Resource{
				Group: crd.Group, Version: crd.versions[i].name, Kind: crd.Kind, Plural: crd.Plural,
				Namespaced: crd.Namespaced, HasStatus: crd.versions[i].hasStatus, CRD: definition.UID,
			}, true
		}
	}
	return Resource{}, false
}

func (c *Client) discover(ctx context.Context, gv schema.GroupVersion, apiService *string) (*discovered, error) {
	fetched := c.discovery.fetching.DoChan(gv.String(), func() (any, error) {
		body, err := send(c.ctx, c.rest.Get().AbsPath(apiPath(gv.Group, gv.Version)))
		var list metav1.APIResourceList
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		found := &discovered{kinds: map[string]Resource{}, apiService: apiService}
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") {
				continue
			}
			found.kinds[r.Kind] = Resource{
				Group: gv.Group, Version: gv.Version, Kind: r.Kind, Plural: r.Name, Namespaced: r.Namespaced,
				HasStatus:   slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" }),
				Unwatchable: !slices.Contains(r.Verbs, "watch") || !slices.Contains(r.Verbs, "list"),
				Unlistable:  !slices.Contains(r.Verbs, "list"),
			}
		}
		c.discovery.put(gv, found)
		return found, nil
	})
	select {
	case result := <-fetched:
		found, _ := result.Val.(*discovered)
		return found, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Definition returns the summary of the named CRD, with no body, or nil if there is none.
func (s *Session) Definition(ctx context.Context, name string) (*Object, error) {
	return s.cached(AsHost(ctx), s.client.crds.key, types.NamespacedName{Name: name})
}

// WholeDefinition is [Session.Definition] with the body.
func (s *Session) WholeDefinition(ctx context.Context, name string) (*Object, error) {
	crd, err := s.Definition(ctx, name)
	if crd == nil {
		return nil, err
	}
	return s.withBody(ctx, CRDs, crd)
}

// isAggregated reports whether another server than the API server itself serves a resource.
func (s *Session) isAggregated(ctx context.Context, resource Resource) bool {
	ref := Ref{Resource: apiServices, Key: types.NamespacedName{Name: resource.Version + "." + resource.Group}}
	apiService, _ := s.Get(AsHost(ctx), ref)
	return apiService != nil && gjson.GetBytes(apiService.Body, "spec.service").IsObject()
}
