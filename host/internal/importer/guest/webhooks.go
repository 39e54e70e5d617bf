package guest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/stagehost/stagehost/api/abi"
)

// convertPath is where controller-runtime serves conversion.
const convertPath = "/convert"

// hookID is what the host says of a phase when it calls it.
type hookID struct {
	kind  schema.GroupVersionKind
	stage abi.Stage
	phase string
}

// webhookServer is called by the host, and listens nowhere.
type webhookServer struct {
	mux   *http.ServeMux
	paths []string
	// given is the server in the manager's options, or nil.
	given webhook.Server
}

// has also finds a handler that the operator has registered with its own server, and not through the manager.
func (s *webhookServer) has(path string) bool {
	if !slices.Contains(s.paths, path) && s.given != nil && s.given.WebhookMux() != nil {
		if handler, pattern := s.given.WebhookMux().Handler(&http.Request{URL: &url.URL{Path: path}}); pattern == path && path != "" {
			s.Register(path, handler)
		}
	}
	return slices.Contains(s.paths, path)
}

func (s *webhookServer) Register(path string, handler http.Handler) {
	s.mux.Handle(path, handler)
	s.paths = append(s.paths, path)
}

func (s *webhookServer) WebhookMux() *http.ServeMux    { return s.mux }
func (*webhookServer) NeedLeaderElection() bool        { return false }
func (*webhookServer) Start(context.Context) error     { return nil }
func (*webhookServer) StartedChecker() healthz.Checker { return healthz.Ping }

type responseBuffer struct {
	bytes.Buffer
	header http.Header
}

func (b *responseBuffer) Header() http.Header { return b.header }
func (*responseBuffer) WriteHeader(int)       {}

// post sends a review to the operator's handler, and reads the answer into it.
func (o *Operator) post(path string, review any) error {
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(o.manager.ctx, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = jsonHeader()
	response := &responseBuffer{header: http.Header{}}
	o.manager.webhooks.mux.ServeHTTP(response, request)
	if err := json.Unmarshal(response.Bytes(), review); err != nil {
		return fmt.Errorf("webhook %s answers %.200q: %w", path, response, err)
	}
	return nil
}

func (o *Operator) review(data []byte, object identity) (output, error) {
	var input abi.RunInput
	if err := json.Unmarshal(data, &input); err != nil {
		return output{}, err
	}
	if input.Stage == abi.StageConvert {
		return o.convert(input)
	}
	return o.admit(input, object)
}

func (o *Operator) admit(input abi.RunInput, object identity) (out output, _ error) {
	hook := o.hooks[hookID{object.GroupVersionKind(), input.Stage, input.Phase}]
	if !slices.Contains(hook.Operations, string(input.Request.Operation)) { // the host calls a mutate phase for both
		return out, nil
	}
	kind := metav1.GroupVersionKind(object.GroupVersionKind())
	resource := metav1.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: hook.Resource}
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID:  uuid.NewUUID(),
		Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
		Namespace: object.Metadata.Namespace, Name: object.Metadata.Name,
		Operation: admissionv1.Operation(input.Request.Operation),
		UserInfo:  userOf(input.Request.UserInfo),
		Object:    runtime.RawExtension{Raw: input.Object},
		OldObject: runtime.RawExtension{Raw: input.Request.OldObject},
		DryRun:    &input.Request.DryRun,
	}}
	review.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	if input.Request.Operation == abi.OperationDelete {
		review.Request.Object.Raw, review.Request.OldObject.Raw = nil, input.Object
	}
	if err := o.post(hook.Path, &review); err != nil {
		return out, err
	}
	if review.Response == nil {
		return out, fmt.Errorf("webhook %s gives no response", hook.Path)
	}
	out.Warnings = review.Response.Warnings
	if review.Response.Allowed {
		out.Patch = review.Response.Patch
		return out, nil
	}
	refusal := cmp.Or(review.Response.Result, &metav1.Status{})
	out.Outcome, out.Reason, out.Message = abi.OutcomeStop, string(refusal.Reason), cmp.Or(refusal.Message, string(refusal.Reason))
	return out, nil
}

func userOf(given abi.UserInfo) authenticationv1.UserInfo {
	user := authenticationv1.UserInfo{Username: given.Username, UID: given.UID, Groups: given.Groups, Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range given.Extra {
		user.Extra[key] = values
	}
	return user
}

func (o *Operator) convert(input abi.RunInput) (out output, _ error) {
	review := apiextensionsv1.ConversionReview{Request: &apiextensionsv1.ConversionRequest{
		UID:               uuid.NewUUID(),
		DesiredAPIVersion: input.Request.APIVersion,
		Objects:           []runtime.RawExtension{{Raw: input.Object}},
	}}
	review.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("ConversionReview"))
	if err := o.post(convertPath, &review); err != nil {
		return out, err
	}
	response := cmp.Or(review.Response, &apiextensionsv1.ConversionResponse{})
	if response.Result.Status != metav1.StatusSuccess || len(response.ConvertedObjects) != 1 {
		return out, fmt.Errorf("the operator cannot convert it: %s", response.Result.Message)
	}
	out.Object = response.ConvertedObjects[0].Raw
	return out, nil
}
