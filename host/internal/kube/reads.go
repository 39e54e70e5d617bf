package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	pageSize = "500"
	// maxList bounds a list from a workload cluster or an aggregated API, whose pages may never stop coming.
	maxList = 128 << 20

	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Get returns an object, or nil if there is none.
func (c Client) Get(ctx context.Context, ref Ref) (*Object, error) {
	object, err := sendForObject(ctx, ref.Resource, c.request(http.MethodGet, ref.Resource, ref.Key))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// GetManagedFields returns an object's metadata with its managedFields, which an [Object] does not keep.
func (c Client) GetManagedFields(ctx context.Context, ref Ref) (*metav1.PartialObjectMetadata, error) {
	body, err := send(ctx, c.request(http.MethodGet, ref.Resource, ref.Key).SetHeader("Accept", acceptMetadata))
	if err != nil {
		return nil, err
	}
	metadata := &metav1.PartialObjectMetadata{}
	return metadata, json.Unmarshal(body, metadata)
}

// Collection is what to list or watch.
type Collection struct {
	Resource     Resource
	Scope        Scope
	MetadataOnly bool
	// WantsBody, if set, is asked of each object's metadata, so that no body is built only to be dropped.
	WantsBody func(*Object) bool
}

func (of Collection) parse(raw gjson.Result) (*Object, error) {
	if of.Scope.Verbatim {
		return parseVerbatim(of.Resource, raw)
	}
	if of.MetadataOnly { // an aggregated API may send all the same
		return parseObject(of.Resource, raw, func(*Object) bool { return false })
	}
	return parseObject(of.Resource, raw, of.WantsBody)
}

func (c Client) collection(of Collection, metadataType string) *rest.Request {
	request := c.request(http.MethodGet, of.Resource, types.NamespacedName{Namespace: of.Scope.Namespace})
	if of.Scope.Name != "" {
		request.Param("fieldSelector", "metadata.name="+of.Scope.Name)
	}
	if of.Scope.Fields != "" {
		request.Param("fieldSelector", of.Scope.Fields)
	}
	if of.Scope.Labels != "" {
		request.Param("labelSelector", of.Scope.Labels)
	}
	if of.MetadataOnly {
		request.SetHeader("Accept", metadataType)
	}
	return request
}

// Each lists one object at a time, until visit fails. It is a consistent read, so it holds every write that came
// before it.
func (c Client) Each(ctx context.Context, of Collection, visit func(*Object) error) (resourceVersion string, _ error) {
	var page metav1.ListMeta
	for {
		request := c.collection(of, acceptMetadataList).Param("limit", pageSize)
		if page.Continue != "" {
			request.Param("continue", page.Continue)
		}
		var err error
		page, err = readPage(ctx, request, of, visit)
		if err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
	}
}

func readPage(ctx context.Context, request *rest.Request, of Collection, visit func(*Object) error) (metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := request.Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer func() { _ = body.Close() }()
	return newStream(body).list(func(raw gjson.Result) error {
		object, err := of.parse(raw)
		if err != nil {
			return err
		}
		return visit(object)
	})
}

// List is [Client.Each] for a collection that should fit in memory.
func (c Client) List(ctx context.Context, of Collection) (objects []*Object, err error) {
	isBounded := c.connection.cluster != "" || of.Resource.Unwatchable
	var size int64
	_, err = c.Each(ctx, of, func(o *Object) error {
		size += o.Size().Metadata + o.Size().Body
		if isBounded && size > maxList {
			return Errorf(ReasonOverBudget, "a list of %s has over %d MiB; narrow it with a label selector", of.Resource.GroupResource(), maxList>>20)
		}
		objects = append(objects, o)
		return nil
	})
	return objects, err
}

// Watch opens a watch from the resource version of the options, until their timeout.
func (c Client) Watch(ctx context.Context, of Collection, options metav1.ListOptions) (*EventStream, error) {
	request := c.collection(of, acceptMetadata).
		Param("watch", "true").
		Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion)
	if options.TimeoutSeconds != nil {
		request.Param("timeoutSeconds", strconv.FormatInt(*options.TimeoutSeconds, 10))
	}
	body, err := request.MaxRetries(0).Stream(ctx) // a retry could reach another history of etcd
	if err != nil {
		return nil, err
	}
	return &EventStream{of: of, stream: newStream(body)}, nil
}
