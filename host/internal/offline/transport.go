package offline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

var apiPath = regexp.MustCompile(`^/(?:api|apis/([^/]+))/([^/]+)(?:/namespaces/([^/]+))?(?:/([^/]+))?(?:/([^/]+))?(?:/([^/]+))?$`)

type transport struct{ *Cluster }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Request: request}
	if request.URL.Query().Get("watch") == "true" {
		silence, end := io.Pipe()
		context.AfterFunc(request.Context(), func() { _ = end.Close() })
		response.Body = silence
		return response, nil
	}
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body) // it is in memory
		_ = request.Body.Close()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	answer, err := t.answer(request, body)
	if err != nil {
		failure, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			failure = apierrors.NewBadRequest(err.Error())
		}
		failure.ErrStatus.APIVersion, failure.ErrStatus.Kind = "v1", "Status"
		answer, response.StatusCode = failure.ErrStatus, int(failure.ErrStatus.Code)
	}
	data, err := json.Marshal(answer)
	response.Body = io.NopCloser(bytes.NewReader(data))
	return response, err
}

func (c *Cluster) answer(request *http.Request, body []byte) (any, error) {
	unknown := apierrors.NewNotFound(schema.GroupResource{}, request.URL.Path)
	parts, query := apiPath.FindStringSubmatch(request.URL.Path), request.URL.Query()
	if parts == nil {
		return nil, unknown
	}
	version, namespace, plural, name, subresource := schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3], parts[4], parts[5], parts[6]
	if namespace != "" && (plural == "" || plural == "status") {
		namespace, plural, name, subresource = "", "namespaces", namespace, plural
	}
	if plural == "" {
		return c.discover(version), nil
	}
	w := write{name: types.NamespacedName{Namespace: namespace, Name: name}, subresource: subresource, manager: query.Get("fieldManager"), dryRun: query.Has("dryRun"), body: body}
	for _, kind := range c.kinds {
		if kind.GroupVersion() == version && kind.Plural == plural {
			w.kind = kind
		}
	}
	switch patchType := types.PatchType(request.Header.Get("Content-Type")); {
	case w.kind == nil:
		return nil, unknown
	case subresource != "" && subresource != "status":
		return nil, apierrors.NewBadRequest("subresource " + subresource + " needs a real cluster")
	case request.Method == http.MethodGet && name == "":
		return c.selectFrom(c.list(w.kind, namespace), query.Get("labelSelector"), query.Get("fieldSelector"))
	case request.Method == http.MethodGet:
		return c.get(w.kind, w.name)
	case request.Method == http.MethodPost:
		return c.create(w)
	case request.Method == http.MethodDelete:
		var options metav1.DeleteOptions
		if err := json.Unmarshal(body, &options); err != nil {
			return nil, err
		}
		return c.delete(w, options)
	case patchType == types.ApplyPatchType:
		return c.apply(w)
	default:
		return c.update(w, patchType)
	}
}

func (c *Cluster) discover(version schema.GroupVersion) (list metav1.APIResourceList) {
	for _, kind := range c.kinds {
		if kind.GroupVersion() != version || kind.schema != nil { // clients find those by their CRDs
			continue
		}
		resource := metav1.APIResource{Name: kind.Plural, Kind: kind.Kind, Namespaced: kind.Namespaced, Verbs: []string{"list", "watch"}}
		list.APIResources = append(list.APIResources, resource)
		if kind.HasStatus {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: kind.Plural + "/status"})
		}
	}
	return list
}

type objectList struct {
	Metadata metav1.ListMeta              `json:"metadata"`
	Items    []*unstructured.Unstructured `json:"items"`
}

func (c *Cluster) selectFrom(objects []*unstructured.Unstructured, labelSelector, fieldSelector string) (*objectList, error) {
	byLabel, labelErr := labels.Parse(labelSelector)
	byField, fieldErr := fields.ParseSelector(fieldSelector)
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return nil, err
	}
	return &objectList{metav1.ListMeta{ResourceVersion: strconv.Itoa(c.version)}, slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		return !byLabel.Matches(labels.Set(o.GetLabels())) || !byField.Matches(fields.Set{"metadata.name": o.GetName()})
	})}, nil
}
