package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/review"
)

func parseConversion(body []byte) (*apiextensionsv1.ConversionReview, error) {
	var parsed apiextensionsv1.ConversionReview
	if err := json.Unmarshal(body, &parsed); err != nil {
		return nil, err
	}
	switch {
	case parsed.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("ConversionReview"):
		return nil, fmt.Errorf("it is a %.80q of %.80q, not a ConversionReview of apiextensions.k8s.io/v1", parsed.Kind, parsed.APIVersion)
	case parsed.Request == nil || parsed.Request.UID == "" || parsed.Request.DesiredAPIVersion == "":
		return nil, errors.New("it lacks request.uid or request.desiredAPIVersion")
	}
	return &parsed, nil
}

func (s *Server) convert(ctx context.Context, pluginName string, body []byte) (any, error) {
	parsed, err := parseConversion(body)
	if err != nil {
		return nil, err
	}
	response := &apiextensionsv1.ConversionResponse{UID: parsed.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for i, object := range parsed.Request.Objects {
		request := review.Request{Stage: abi.StageConvert, Request: abi.Request{APIVersion: parsed.Request.DesiredAPIVersion}}
		request.Resource, request.Object, err = review.ParseObject(object.Raw, "")
		if err != nil {
			return nil, fmt.Errorf("request.objects[%d]: %w", i, err)
		}
		converted, err := s.convertOne(ctx, pluginName, request)
		if err != nil {
			response.ConvertedObjects = nil
			response.Result = metav1.Status{Status: metav1.StatusFailure, Message: fmt.Sprintf("%s: %v", request.Object, err)}
			break
		}
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Raw: converted})
	}
	return apiextensionsv1.ConversionReview{TypeMeta: parsed.TypeMeta, Response: response}, nil
}

func (s *Server) convertOne(ctx context.Context, pluginName string, request review.Request) ([]byte, error) {
	if request.Resource.APIVersion() == request.APIVersion {
		return request.Object.Body, nil
	}
	c := s.choose(ctx, question{
		route: route{stage: abi.StageConvert, plugin: pluginName},
		kind:  request.Resource.GroupKind(), from: request.Resource.Version, to: path.Base(request.APIVersion),
	})
	if c.err != nil {
		return nil, c.err
	}
	request.Type, request.Plan = c.typeName, c.plan
	result := s.options.Reviewer.Review(ctx, request)
	if !result.IsAllowed() {
		return nil, errors.New(result.Verdict.Message)
	}
	return result.Object, nil
}
