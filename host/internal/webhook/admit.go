package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/review"
	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

// maxWarnings bounds those of one answer, and its fields.
const maxWarnings = 50

// admissionRequest is the part of an AdmissionReview's request that the host uses.
type admissionRequest struct {
	UID      types.UID                   `json:"uid"`
	Resource metav1.GroupVersionResource `json:"resource"`
	Object   json.RawMessage             `json:"object"`
	abi.Request
}

func parseAdmission(body []byte) (*admissionRequest, error) {
	var parsed struct {
		metav1.TypeMeta
		Request *admissionRequest `json:"request"`
	}
	if err := json.Unmarshal(body, &parsed); err != nil {
		return nil, err
	}
	switch {
	case parsed.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"):
		return nil, fmt.Errorf("it is a %.80q of %.80q, not an AdmissionReview of admission.k8s.io/v1", parsed.Kind, parsed.APIVersion)
	case parsed.Request == nil || parsed.Request.UID == "":
		return nil, errors.New("it has no request.uid")
	}
	return parsed.Request, nil
}

// reviewOf has no plan and no stage yet.
func (a *admissionRequest) reviewOf() (request review.Request, err error) {
	request.Request = abi.Request{Operation: a.Operation, UserInfo: a.UserInfo, DryRun: a.DryRun}
	switch a.Operation {
	case abi.OperationCreate:
	case abi.OperationUpdate, abi.OperationDelete:
		request.Resource, request.Object, err = review.ParseObject(a.OldObject, a.Resource.Resource)
		if err != nil {
			return request, fmt.Errorf("request.oldObject: %w", err)
		}
		request.OldObject = request.Object.Body
	default:
		return request, fmt.Errorf("request.operation %.40q is not CREATE, UPDATE or DELETE", a.Operation)
	}
	if a.Operation != abi.OperationDelete {
		request.Resource, request.Object, err = review.ParseObject(a.Object, a.Resource.Resource)
		if err != nil {
			return request, fmt.Errorf("request.object: %w", err)
		}
	}
	return request, nil
}

func (s *Server) admit(ctx context.Context, r route, body []byte) (any, error) {
	parsed, err := parseAdmission(body)
	if err != nil {
		return nil, err
	}
	request, err := parsed.reviewOf()
	if err != nil {
		return nil, err
	}
	answer := pipeline.Allow(nil)
	switch c := s.choose(ctx, question{route: r, kind: request.Resource.GroupKind()}); {
	case c.err != nil:
		return nil, unavailable{c.err}
	case c.plan != nil:
		request.Type, request.Plan, request.Stage = c.typeName, c.plan, r.stage
		answer = s.options.Reviewer.Review(ctx, request).Answer
	}
	response, err := responseTo(request, answer)
	return reply(parsed.UID, response), err
}

func responseTo(request review.Request, answer pipeline.Answer) (response *admissionv1.AdmissionResponse, err error) {
	response = &admissionv1.AdmissionResponse{Allowed: answer.IsAllowed()}
	for _, warning := range answer.Warnings[:min(len(answer.Warnings), maxWarnings)] {
		// The API server drops a warning that has a line break.
		response.Warnings = append(response.Warnings, pipeline.Shorten(strings.Join(strings.Fields(warning), " "), 1024))
	}
	status := &metav1.Status{Status: metav1.StatusFailure, Message: pipeline.Shorten(answer.Verdict.Message, health.MaxMessage)}
	switch {
	case answer.IsAllowed() && len(answer.Patch) > 0:
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(answer.Patch)
		return response, err
	case answer.IsAllowed():
		return response, nil
	case answer.Verdict.Outcome != abi.OutcomeStop:
		status.Code, status.Reason = http.StatusInternalServerError, metav1.StatusReasonInternalError
	case len(answer.Fields) == 0:
		status.Code, status.Reason = http.StatusForbidden, metav1.StatusReasonForbidden
	default:
		status.Code, status.Reason = http.StatusUnprocessableEntity, metav1.StatusReasonInvalid
		status.Details = &metav1.StatusDetails{
			Group: request.Resource.Group, Kind: request.Resource.Kind, Name: cmp.Or(request.Object.Name, request.Object.GenerateName),
		}
		for _, field := range answer.Fields[:min(len(answer.Fields), maxWarnings)] {
			status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{
				Type: metav1.CauseTypeFieldValueInvalid, Field: pipeline.Shorten(field.Field, 256), Message: pipeline.Shorten(field.Message, 1024),
			})
		}
	}
	response.Result = status
	return response, nil
}

func reply(uid types.UID, response *admissionv1.AdmissionResponse) admissionv1.AdmissionReview {
	response.UID = uid
	return admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	}
}

func answerProbe(body []byte) (any, error) {
	parsed, err := parseAdmission(body)
	if err != nil {
		return nil, err
	}
	return reply(parsed.UID, &admissionv1.AdmissionResponse{Result: &metav1.Status{Message: registrar.ProbeAnswer}}), nil
}
