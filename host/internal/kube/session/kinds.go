package session

import (
	"context"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
)

var apiVersionPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[a-z][a-z0-9-]*$`)

// Resolve looks a kind up, always as the host. If it is not served the reason is [kube.ReasonNoKindMatch], and the tracker
// wakes when it is.
func (s *Session) Resolve(ctx context.Context, apiVersion, kind string) (kube.Resource, error) {
	return s.resolve(ctx, apiVersion, kind, false)
}

// ResolveAnyVersion is [Session.Resolve], but settles for another version of a custom kind.
func (s *Session) ResolveAnyVersion(ctx context.Context, apiVersion, kind string) (kube.Resource, error) {
	return s.resolve(ctx, apiVersion, kind, true)
}

func (s *Session) resolve(ctx context.Context, apiVersion, kind string, anyVersion bool) (kube.Resource, error) {
	if !apiVersionPattern.MatchString(apiVersion) || kind == "" {
		return kube.Resource{}, kube.Errorf(metav1.StatusReasonBadRequest, "apiVersion %q and kind %q do not name a kind; both must be set", apiVersion, kind)
	}
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	if resource, found := s.Cache().Discovery().Cached(gvk.GroupVersion()).Kinds[kind]; found {
		return resource, nil
	}
	definitions, unlisted := s.tracker.Read(ctx, cache.Definitions, cache.Interest{Index: gvk.GroupKind().String()})
	for _, definition := range definitions {
		if resource, served := kube.ResourceOf(definition, gvk.Version, anyVersion); served {
			return resource, nil
		}
	}
	// Where the host may not list CRDs, discovery still finds their kinds.
	if len(definitions) == 0 && (unlisted != nil || !s.isOfCRDs(ctx, gvk.GroupVersion())) {
		resource, found, err := s.discover(ctx, gvk)
		if found || err != nil {
			return resource, err
		}
	}
	return kube.Resource{}, kube.Errorf(kube.ReasonNoKindMatch, "the cluster does not serve kind %s in %s", kind, apiVersion)
}

// isOfCRDs reports whether CRDs alone serve a group version. Discovery lags behind those, so its cache could keep a kind that has gone.
func (s *Session) isOfCRDs(ctx context.Context, gv schema.GroupVersion) bool {
	if !strings.Contains(gv.Group, ".") {
		return false
	}
	apiService, _ := s.As(kube.Host).Metadata(ctx, apiServiceOf(gv))
	return apiService != nil && apiService.Labels["kube-aggregator.kubernetes.io/automanaged"] == "true" // built-in groups have "onstart"
}

func (s *Session) discover(ctx context.Context, gvk schema.GroupVersionKind) (resource kube.Resource, found bool, err error) {
	discovery := s.Cache().Discovery()
	known := discovery.Cached(gvk.GroupVersion())
	if known.Kinds == nil {
		known, err = discovery.Fetch(ctx, gvk.GroupVersion(), nil)
	}
	resource, found = known.Kinds[gvk.Kind]
	if found || err != nil {
		return resource, found, err
	}

	// An aggregated API comes with a change to its APIService.
	var version string
	if apiService, _ := s.As(kube.Host).Metadata(ctx, apiServiceOf(gvk.GroupVersion())); apiService != nil {
		version = apiService.ResourceVersion
	}
	if known.APIService == nil || *known.APIService != version {
		known, err = discovery.Fetch(ctx, gvk.GroupVersion(), &version)
	}
	resource, found = known.Kinds[gvk.Kind]
	return resource, found, err
}

func apiServiceOf(gv schema.GroupVersion) kube.Ref {
	return kube.Ref{Resource: kube.APIServices, Key: types.NamespacedName{Name: gv.Version + "." + gv.Group}}
}

// IsAggregated reports whether another server than the API server itself serves a resource.
func (s *Session) IsAggregated(ctx context.Context, resource kube.Resource) bool {
	apiService, _ := s.As(kube.Host).Get(ctx, apiServiceOf(schema.GroupVersion{Group: resource.Group, Version: resource.Version}))
	return apiService != nil && gjson.GetBytes(apiService.Body, "spec.service").IsObject()
}

// Definition returns the summary of the named CRD, with no body, or nil if there is none.
func (s *Session) Definition(ctx context.Context, name string) (*kube.Object, error) {
	return s.cached(ctx, cache.Definitions, cache.Interest{Key: types.NamespacedName{Name: name}})
}

// WholeDefinition is [Session.Definition] with the body.
func (s *Session) WholeDefinition(ctx context.Context, name string) (*kube.Object, error) {
	definition, err := s.Definition(ctx, name)
	if definition == nil {
		return nil, err
	}
	return s.WithBody(ctx, kube.CRDs, definition)
}
