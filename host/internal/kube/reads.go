package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const (
	defaultPageSize = 500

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
	// PageSize defaults to 500.
	PageSize int
}

func (c Client) collection(of Collection, metadataType string) *rest.Request {
	request := c.request(http.MethodGet, of.Resource, types.NamespacedName{Namespace: of.Scope.Namespace})
	if of.Scope.Name != "" {
		request.Param("fieldSelector", "metadata.name="+of.Scope.Name)
	}
	if of.Scope.Labels != "" {
		request.Param("labelSelector", of.Scope.Labels)
	}
	if of.MetadataOnly {
		request.SetHeader("Accept", metadataType)
	}
	return request
}

// Each lists a page at a time. It is a consistent read, so it holds every write that came before it.
func (c Client) Each(ctx context.Context, of Collection, visit func(*Object)) (resourceVersion string, _ error) {
	var next string
	for {
		request := c.collection(of, acceptMetadataList).Param("limit", strconv.Itoa(cmp.Or(of.PageSize, defaultPageSize)))
		if next != "" {
			request.Param("continue", next)
		}
		body, err := send(ctx, request)
		if err != nil {
			return "", err
		}
		for _, item := range gjson.ParseBytes(body).Get("items").Array() {
			object, err := parseObject(of.Resource, item)
			if err != nil {
				return "", err
			}
			if of.MetadataOnly {
				object.Body = nil
			}
			visit(object)
		}
		metadata := gjson.GetBytes(body, "metadata") // a copy, which does not hold on to the page
		next = metadata.Get("continue").Str
		if next == "" {
			return metadata.Get("resourceVersion").Str, nil
		}
	}
}

// List is [Client.Each] for a collection that fits in memory.
func (c Client) List(ctx context.Context, of Collection) (objects []*Object, err error) {
	_, err = c.Each(ctx, of, func(o *Object) { objects = append(objects, o) })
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
	return &EventStream{resource: of.Resource, body: body, json: json.NewDecoder(body)}, nil
}

// EventStream decodes a watch into Objects, which costs a fraction of decoding to unstructured.
type EventStream struct {
	resource Resource
	body     io.Closer
	json     *json.Decoder
	isClosed atomic.Bool
}

// Close ends the watch.
func (s *EventStream) Close() {
	s.isClosed.Store(true)
	_ = s.body.Close()
}

// Decode returns the next event. It holds an [Object], or for an error a status. An orderly end is [io.EOF].
func (s *EventStream) Decode() (apiwatch.EventType, runtime.Object, error) {
	var raw json.RawMessage
	err := s.json.Decode(&raw)
	if errors.Is(err, context.Canceled) || s.isClosed.Load() {
		err = io.EOF
	}
	if err != nil {
		return "", nil, err
	}
	event := gjson.ParseBytes(raw)
	eventType := apiwatch.EventType(event.Get("type").Str)
	content := event.Get("object")
	if eventType == apiwatch.Error {
		status := &metav1.Status{}
		return eventType, status, json.Unmarshal([]byte(content.Raw), status)
	}
	object, err := parseObject(s.resource, content)
	if err != nil {
		return "", nil, err
	}
	return eventType, object, nil
}
