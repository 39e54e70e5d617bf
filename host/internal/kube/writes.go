package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// FieldManager is the manager of all the host's writes, whatever the plugin or its version.
const FieldManager = "stagehost"

func (s *Session) write(verb string, ref Ref, contentType string, body []byte) *rest.Request {
	request := s.client.request(verb, ref.Resource, ref.Key).
		SetHeader("Content-Type", contentType).Param("fieldManager", FieldManager).Body(body)
	if s.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return request
}

func (s *Session) wrote(verb Verb, resource Resource, object *Object, before string) {
	if object.UID != "" && (s.dryRun || object.ResourceVersion != before) {
		s.note(verb, Ref{Resource: resource, Key: object.Key()}, object)
	}
	s.publish(resource, object, before)
}

// publish makes a write visible to every reader, as this session's own if it made a version other than before.
func (s *Session) publish(resource Resource, object *Object, before string) {
	switch {
	case s.dryRun || object.UID == "": // the second is a review, which is not stored
	case object.DeletionTimestamp != nil && !isHeld(resource, object):
		s.deleted(resource, object.Key(), object.UID) // it lost its last finalizer
	default:
		if object.ResourceVersion != before {
			s.claim(change{object.UID, object.ResourceVersion})
		}
		s.client.stored(resource, object)
	}
}

func (s *Session) deleted(resource Resource, key types.NamespacedName, uid types.UID) {
	s.claim(change{uid: uid})
	s.client.removed(resource, key, uid)
}

// isHeld reports whether something keeps a deleted object from going.
func isHeld(resource Resource, o *Object) bool {
	grace := o.DeletionGracePeriodSeconds
	return o.DeletionTimestamp != nil && (len(o.Finalizers) > 0 || grace != nil && *grace > 0 || resource.IsNamespace())
}

// Create creates an object in a namespace.
func (s *Session) Create(ctx context.Context, resource Resource, namespace string, body []byte) (*Object, error) {
	ref := Ref{Resource: resource, Key: types.NamespacedName{Namespace: namespace}}
	if s.isImagined(ref) {
		return s.imagine(Created, ref, body)
	}
	object, err := sendForObject(ctx, resource, s.write(http.MethodPost, ref, runtime.ContentTypeJSON, body))
	if err == nil {
		s.wrote(Created, resource, object, "")
	}
	return object, err
}

// Update replaces an object, or its subresource "status". The body must carry a resource version.
func (s *Session) Update(ctx context.Context, ref Ref, subresource string, value any) (*Object, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return s.put(ctx, ref, subresource, body)
}

// UpdateStatus replaces the status of an object, if it is still at that version. It costs the API server less than
// a patch.
func (s *Session) UpdateStatus(ctx context.Context, ref Ref, object *Object, status []byte) (*Object, error) {
	return s.put(ctx, ref, "status", object.WithStatus(status))
}

func (s *Session) put(ctx context.Context, ref Ref, subresource string, body []byte) (*Object, error) {
	request := s.write(http.MethodPut, ref, runtime.ContentTypeJSON, body).SubResource(segments(subresource)...).
		Param("fieldValidation", metav1.FieldValidationIgnore)
	object, err := sendForObject(ctx, ref.Resource, request)
	if earlier, _ := s.held(ref); err == nil && earlier.Object != nil && subresource == "status" {
		return s.imagine(Changed, ref, earlier.Object.WithStatus([]byte(cmp.Or(gjson.GetBytes(object.Body, "status").Raw, "null"))))
	}
	if err == nil {
		s.wrote(Changed, ref.Resource, object, gjson.GetBytes(body, "metadata.resourceVersion").Str)
	}
	return object, err
}

func segments(subresource string) []string {
	if subresource == "" {
		return nil
	}
	return []string{subresource}
}

// Patch is a merge patch or a JSON patch.
type Patch struct {
	Type        types.PatchType
	Data        []byte
	Subresource string
	// IfVersion makes the patch fail with Conflict unless the object has this resource version.
	IfVersion string
}

// ApplyTo returns an object's JSON as the patch would leave it.
func (p Patch) ApplyTo(object []byte) ([]byte, error) {
	if p.Type == types.MergePatchType {
		return jsonpatch.MergePatch(object, p.Data)
	}
	operations, err := jsonpatch.DecodePatch(p.Data)
	if err != nil {
		return nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = 3 << 20 // the API server's own; copies can double an object each time
	return operations.ApplyWithOptions(object, options)
}

func (p Patch) body() ([]byte, error) {
	switch {
	case p.IfVersion == "":
		return p.Data, nil
	case p.Type == types.MergePatchType:
		return jsonpatch.MergeMergePatches(p.Data, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, p.IfVersion))
	}
	var operations []json.RawMessage
	if err := json.Unmarshal(p.Data, &operations); err != nil {
		return nil, Errorf(metav1.StatusReasonBadRequest, "a JSON patch is a list of operations: %v", err)
	}
	return json.Marshal(append(operations, fmt.Appendf(nil, `{"op":"add","path":"/metadata/resourceVersion","value":%q}`, p.IfVersion)))
}

// Patch changes an object, and returns the API server's answer: the object, or for a subresource such as scale
// an object of another kind.
func (s *Session) Patch(ctx context.Context, ref Ref, patch Patch) (*Object, error) {
	if patch.Subresource != "" && patch.Subresource != "status" {
		return s.patchSubresource(ctx, ref, patch)
	}
	if patch.IfVersion != "" || bytes.Contains(patch.Data, []byte("resourceVersion")) {
		return s.sendPatch(ctx, ref, patch)
	}
	known := s.alreadyRead(ctx, ref)
	if known == nil {
		return s.sendPatch(ctx, ref, patch)
	}
	if patched, err := patch.ApplyTo(known.Body); err == nil && jsonpatch.Equal(patched, known.Body) {
		return known, nil // if the cache is behind, the session is woken
	}
	// A patch that changes nothing answers with someone else's version, which would pass for this session's own.
	guarded := patch
	guarded.IfVersion = known.ResourceVersion
	object, err := s.sendPatch(ctx, ref, guarded)
	if !apierrors.IsConflict(err) {
		return object, err
	}
	s.changed(change{})
	return s.sendPatch(ctx, ref, patch)
}

func (s *Session) patchRequest(ref Ref, patch Patch) (*rest.Request, error) {
	body, err := patch.body()
	if err != nil {
		return nil, err
	}
	return s.write(http.MethodPatch, ref, string(patch.Type), body).SubResource(segments(patch.Subresource)...), nil
}

func (s *Session) sendPatch(ctx context.Context, ref Ref, patch Patch) (*Object, error) {
	if earlier, _ := s.held(ref); earlier.Object != nil { // the API server would patch the object without that write
		patched, err := patch.ApplyTo(earlier.Object.Body)
		if err != nil {
			return nil, Errorf(metav1.StatusReasonInvalid, "the patch does not apply to %s: %v", ref, err)
		}
		return s.imagine(Changed, ref, patched)
	}
	request, err := s.patchRequest(ref, patch)
	if err != nil {
		return nil, err
	}
	object, err := sendForObject(ctx, ref.Resource, request)
	if err == nil {
		s.wrote(Changed, ref.Resource, object, patch.IfVersion)
	}
	return object, err
}

func (s *Session) patchSubresource(ctx context.Context, ref Ref, patch Patch) (*Object, error) {
	request, err := s.patchRequest(ref, patch)
	if err != nil {
		return nil, err
	}
	body, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	answer := &Object{Body: body}
	if err := json.Unmarshal(body, &answer.PartialObjectMetadata); err != nil {
		return nil, err
	}
	if s.dryRun {
		s.note(Changed, Ref{Resource: Resource{Group: ref.Resource.Group, Kind: ref.Resource.Kind + "/" + patch.Subresource}, Key: ref.Key}, answer)
		return answer, nil
	}
	s.claim(change{answer.UID, answer.ResourceVersion})
	s.note(Changed, ref, answer)
	_, err = s.GetLive(ctx, ref) // so that later reads see the write
	return answer, err
}

// Delete deletes an object, and reports whether it is gone.
func (s *Session) Delete(ctx context.Context, ref Ref, preconditions metav1.Preconditions, propagation metav1.DeletionPropagation) (gone bool, err error) {
	options := metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		PropagationPolicy: &propagation, Preconditions: &preconditions,
	}
	request := s.client.request(http.MethodDelete, ref.Resource, ref.Key)
	if s.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
		request.Param("dryRun", metav1.DryRunAll) // the server goes by the body, and an audit log shows only this
	}
	encoded, err := json.Marshal(options)
	if err != nil {
		return false, err
	}
	body, err := send(ctx, request.Body(encoded))
	if err == nil || s.isImagined(ref) {
		s.note(Deleted, ref, nil)
	}
	if apierrors.IsNotFound(err) || err == nil && s.dryRun {
		return true, nil
	}
	if err != nil {
		return false, err
	}

	answer := gjson.ParseBytes(body)
	if uid := answer.Get("details.uid"); answer.Get("kind").Str == "Status" {
		s.deleted(ref.Resource, ref.Key, types.UID(uid.Str))
		return true, nil
	}
	object, err := parseObject(ref.Resource, answer)
	if err != nil {
		return false, err
	}
	if isHeld(ref.Resource, object) {
		s.publish(ref.Resource, object, "")
		return false, nil
	}
	s.deleted(ref.Resource, ref.Key, object.UID)
	return true, nil
}
