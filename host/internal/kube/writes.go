package kube

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// FieldManager is the manager of all the host's writes, whatever the plugin or its version.
const FieldManager = "stagehost"

func (c Client) write(verb string, ref Ref, subresource, contentType string, body []byte) *rest.Request {
	request := c.request(verb, ref.Resource, ref.Key).
		SetHeader("Content-Type", contentType).
		Param("fieldManager", FieldManager).
		Body(body)
	if subresource != "" {
		request.SubResource(subresource)
	}
	if c.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return request
}

// Create creates an object in a namespace.
func (c Client) Create(ctx context.Context, resource Resource, namespace string, body []byte) (*Object, error) {
	ref := Ref{Resource: resource, Key: types.NamespacedName{Namespace: namespace}}
	return sendForObject(ctx, resource, c.write(http.MethodPost, ref, "", runtime.ContentTypeJSON, body))
}

// Update replaces an object, or its subresource "status". The body must carry a resource version.
func (c Client) Update(ctx context.Context, ref Ref, subresource string, body []byte) (*Object, error) {
	request := c.write(http.MethodPut, ref, subresource, runtime.ContentTypeJSON, body).
		Param("fieldValidation", metav1.FieldValidationIgnore)
	return sendForObject(ctx, ref.Resource, request)
}

// Apply is a forced server-side apply.
func (c Client) Apply(ctx context.Context, ref Ref, body []byte) (*Object, error) {
	// An apply refuses unknown fields regardless. Validation would only parse the body again, for repeated keys.
	request := c.write(http.MethodPatch, ref, "", string(types.ApplyPatchType), body).
		Param("force", "true").
		Param("fieldValidation", metav1.FieldValidationIgnore)
	return sendForObject(ctx, ref.Resource, request)
}

// Patch returns the API server's answer: the object, or for a subresource such as scale an object of another kind.
func (c Client) Patch(ctx context.Context, ref Ref, patch Patch) (*Object, error) {
	body, err := patch.body()
	if err != nil {
		return nil, err
	}
	request := c.write(http.MethodPatch, ref, patch.Subresource, string(patch.Type), body)
	if patch.AnswersWithObject() {
		return sendForObject(ctx, ref.Resource, request)
	}
	body, err = send(ctx, request)
	if err != nil {
		return nil, err
	}
	answer := &Object{Body: body}
	return answer, json.Unmarshal(body, &answer.PartialObjectMetadata)
}

// Delete returns the object as the API server answered with it. If it did not, only the UID is set.
func (c Client) Delete(ctx context.Context, ref Ref, preconditions metav1.Preconditions, propagation metav1.DeletionPropagation) (*Object, error) {
	options := metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		PropagationPolicy: &propagation,
		Preconditions:     &preconditions,
	}
	request := c.request(http.MethodDelete, ref.Resource, ref.Key)
	if c.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
		request.Param("dryRun", metav1.DryRunAll) // the server goes by the body, and an audit log shows only this
	}
	encoded, err := json.Marshal(options)
	if err != nil {
		return nil, err
	}
	body, err := send(ctx, request.Body(encoded))
	if err != nil {
		return nil, err
	}
	answer := gjson.ParseBytes(body)
	if answer.Get("kind").Str != "Status" {
		return ParseObject(ref.Resource, body)
	}
	gone := &Object{}
	gone.UID = types.UID(answer.Get("details.uid").Str)
	return gone, nil
}

// IsNamespaceTerminating tries out an Event, since the host may send those and need not be able to read Namespaces.
func (c Client) IsNamespaceTerminating(ctx context.Context, namespace string) bool {
	events := Resource{Version: "v1", Kind: "Event", Plural: "events", Namespaced: true}
	_, err := c.DryRun().Create(ctx, events, namespace, []byte(`{"metadata":{"name":"probe"}}`))
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
