package session

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// ResolvePlural is [Session.Resolve] for a resource as a request's path names it.
func (s *Session) ResolvePlural(ctx context.Context, wanted schema.GroupVersionResource) (kube.Resource, error) {
	if strings.Contains(wanted.Group, ".") { // as the group of every CRD does
		definition, _ := s.Definition(ctx, wanted.GroupResource().String()) // where CRDs may not be listed, discovery finds their kinds
		if definition != nil {
			return s.Resolve(ctx, wanted.GroupVersion().String(), definition.CRD.Kind)
		}
	}
	discovery := s.Cache().Discovery()
	if resource, found := discovery.Cached(wanted.GroupVersion()).ByPlural(wanted.Resource); found {
		return resource, nil
	}
	known, err := discovery.Fetch(ctx, wanted.GroupVersion(), nil)
	resource, found := known.ByPlural(wanted.Resource)
	if err == nil && !found {
		err = kube.Errorf(kube.ReasonNoKindMatch, "the cluster does not serve %s in %s", wanted.Resource, wanted.GroupVersion())
	}
	return resource, err
}
