package kube

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = 30 * time.Second
	pageSize       = 500

	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// IsOutage reports whether an error says nothing about the request: the server was unreachable, slow or failing.
func IsOutage(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err != nil
	}
	switch status.Status().Reason {
	case metav1.StatusReasonServiceUnavailable, metav1.StatusReasonTimeout, metav1.StatusReasonServerTimeout,
		metav1.StatusReasonTooManyRequests, metav1.StatusReasonUnauthorized:
		return true
	default:
		// The API server answers 500 to an apply with a field that is unknown or of the wrong type.
		isMistyped := strings.Contains(status.Status().Message, "failed to create typed patch object")
		return status.Status().Code >= http.StatusInternalServerError && !isMistyped
	}
}

func apiPath(group, version string) string {
	if group == "" {
		return "/api/" + version
	}
	return "/apis/" + group + "/" + version
}

// request addresses an object, or with no name a collection. client-go refuses names that would change the path.
func (c *Client) request(verb string, resource Resource, key types.NamespacedName) *rest.Request {
	request := c.rest.Verb(verb).AbsPath(apiPath(resource.Group, resource.Version)).
		NamespaceIfScoped(key.Namespace, key.Namespace != "").Resource(resource.Plural)
	if key.Name != "" {
		request.Name(key.Name)
	}
	return request
}

func (c *Client) collection(resource Resource, scope Scope) *rest.Request {
	request := c.request(http.MethodGet, resource, types.NamespacedName{Namespace: scope.Namespace})
	if scope.Name != "" {
		request.Param("fieldSelector", "metadata.name="+scope.Name)
	}
	return request
}

func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func sendForObject(ctx context.Context, resource Resource, request *rest.Request) (*Object, error) {
	body, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	return parseObject(resource, gjson.ParseBytes(body))
}

// GetLive reads an object from the API server, and brings the caches up to date with it. It is nil if there is none.
func (c *Client) GetLive(ctx context.Context, resource Resource, key types.NamespacedName) (*Object, error) {
	object, err := sendForObject(ctx, resource, c.request(http.MethodGet, resource, key))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	c.stored(resource, object)
	return object, nil
}

type listQuery struct {
	resource     Resource
	scope        Scope
	selector     string
	metadataOnly bool
	// pageLimit defaults to pageSize.
	pageLimit int
}

// listLive is a consistent read, so it holds every write that came before it.
func (c *Client) listLive(ctx context.Context, query listQuery, each func(*Object)) (version string, err error) {
	limit := query.pageLimit
	if limit == 0 {
		limit = pageSize
	}
	for next := ""; ; {
		request := c.collection(query.resource, query.scope).Param("limit", strconv.Itoa(limit))
		if next != "" {
			request.Param("continue", next)
		}
		if selector := strings.Trim(query.selector+","+query.scope.Labels, ","); selector != "" {
			request.Param("labelSelector", selector)
		}
		if query.metadataOnly {
			request.SetHeader("Accept", acceptMetadataList)
		}
		body, err := send(ctx, request)
		if err != nil {
			return "", err
		}
		page := gjson.ParseBytes(body)
		for _, item := range page.Get("items").Array() {
			object, err := parseObject(query.resource, item)
			if err != nil {
				return "", err
			}
			if query.metadataOnly {
				object.Body = nil
			}
			each(object)
		}
		metadata := gjson.GetBytes(body, "metadata") // a copy, which does not hold on to the page
		if next = metadata.Get("continue").Str; next == "" {
			return metadata.Get("resourceVersion").Str, nil
		}
	}
}

// ListLive reads the metadata of a resource's objects in all namespaces from the API server.
func (c *Client) ListLive(ctx context.Context, resource Resource) ([]*Object, error) {
	var objects []*Object
	_, err := c.listLive(ctx, listQuery{resource: resource, metadataOnly: true}, func(o *Object) { objects = append(objects, o) })
	return objects, err
}
