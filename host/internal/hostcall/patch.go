package hostcall

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// patchFacts is what can be told of a patch without the object.
type patchFacts struct {
	// reads is set if the patch's success or effect depends on stored values.
	reads bool
	// touchesProtected is set if it may touch metadata beyond ordinary labels and annotations.
	touchesProtected bool
}

func (p *Phase) patch(ctx context.Context, request abi.PatchRequest) (json.RawMessage, error) {
	patch, facts, err := parsePatch(request)
	if err != nil {
		return nil, err
	}
	t, err := p.locate(ctx, request.ObjectRef)
	if err != nil {
		return nil, err
	}
	if t.Key.Name == "" {
		return nil, badRequest("the %s to patch has no name", request.Kind)
	}
	whole := *t
	t.subresource = request.Subresource
	isSelf := t.cluster == "" && t.Resource.GroupKind() == p.pass.Resource.GroupKind() && t.Key == p.pass.Object.Key()

	var mayNotRead, mayNotDelete error
	if !isSelf || p.plugin.Name != p.pass.Provider || t.subresource != "" && t.subresource != "status" {
		if err := p.authorize(ctx, t, grant.Patch); err != nil {
			return nil, err
		}
		if err := p.vetStoredBinding(ctx, t); err != nil {
			return nil, err
		}
		_, mayNotRead = p.check(t, grant.Get)
		if mayNotRead != nil {
			_, mayNotRead = p.check(&whole, grant.Get)
		}
		_, mayNotDelete = p.check(&whole, grant.Delete)
	} else {
		t.session = t.session.As(kube.Host) // what needs no grant needs no role either
	}
	if isSelf {
		mayNotRead = nil // the phase was given the object
	}
	if facts.reads && mayNotRead != nil {
		return nil, fmt.Errorf("a patch with test, copy or move reads the object: %w", mayNotRead)
	}

	var result *kube.Object
	if facts.touchesProtected {
		result, err = patchProtectedMetadata(ctx, t, patch, mayNotDelete)
	} else {
		result, err = t.session.Patch(ctx, t.Ref, patch)
	}
	if err != nil {
		return nil, err
	}
	if isSelf {
		if err := p.refreshSelf(ctx, result); err != nil {
			return nil, err
		}
	}
	if mayNotRead != nil {
		return empty, nil
	}
	return result.Body, nil
}

func (p *Phase) refreshSelf(ctx context.Context, patched *kube.Object) (err error) {
	if patched.TypeMeta != p.pass.Object.TypeMeta { // another version, or a subresource
		patched, err = p.pass.Children.Session().GetLive(ctx, kube.Ref{Resource: p.pass.Resource, Key: p.pass.Object.Key()})
	}
	if patched != nil && patched.UID == p.pass.Object.UID {
		p.pass.Object = patched
	}
	return err
}

// patchProtectedMetadata works out what a patch would do, and sends it only for the version that it was judged on.
func patchProtectedMetadata(ctx context.Context, t *target, patch kube.Patch, mayNotDelete error) (result *kube.Object, _ error) {
	live, err := t.session.GetLive(ctx, t.Ref)
	if err != nil {
		return nil, err
	}
	err = t.session.RetryOnConflict(ctx, t.Ref, live, func(live *kube.Object) (err error) {
		if live == nil {
			return apierrors.NewNotFound(t.Resource.GroupResource(), t.Key.Name)
		}
		if err := vetPatch(live, patch, mayNotDelete); err != nil {
			return err
		}
		patch.IfVersion = live.ResourceVersion
		result, err = t.session.Patch(ctx, t.Ref, patch)
		return err
	})
	return result, err
}

func vetPatch(live *kube.Object, patch kube.Patch, mayNotDelete error) error {
	var after metav1.PartialObjectMetadata
	patched, err := patch.ApplyTo(live.Body)
	if err == nil {
		err = utiljson.Unmarshal(patched, &after)
	}
	if err != nil {
		return &abi.Error{Reason: abi.ReasonInvalid, Message: fmt.Sprintf("the patch does not apply to %s: %v", live, err)}
	}
	if err := vetMetadataChange(live.ObjectMeta, after.ObjectMeta, mayNotDelete); err != nil {
		return err
	}
	if after.ResourceVersion != "" && after.ResourceVersion != live.ResourceVersion {
		return &abi.Error{Reason: abi.ReasonConflict, Message: fmt.Sprintf("%s is no longer at the patch's resourceVersion", live)}
	}
	return nil
}

func vetMetadataChange(before, after metav1.ObjectMeta, mayNotDelete error) error {
	if len(after.ManagedFields) > 0 {
		return forbidden("a patch may not set managedFields")
	}
	if !maps.Equal(kube.ReservedKeys(before), kube.ReservedKeys(after)) {
		return forbidden("a patch may not change labels, annotations or finalizers that begin with %s", kube.ReservedPrefix)
	}
	sameOwners := len(before.OwnerReferences)+len(after.OwnerReferences) == 0 || reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences)
	if mayNotDelete != nil && (!sameOwners || !slices.Equal(before.Finalizers, after.Finalizers)) {
		return fmt.Errorf("a change to owners or finalizers can delete the object: %w", mayNotDelete)
	}
	return nil
}

// parsePatch encodes the patch anew from what it judged, so that the API server cannot read it another way.
func parsePatch(request abi.PatchRequest) (patch kube.Patch, facts patchFacts, err error) {
	if request.Subresource != "" && len(content.IsDNS1123Label(request.Subresource)) > 0 {
		return patch, facts, badRequest("%q is not the name of a subresource", request.Subresource)
	}
	patch.Subresource = request.Subresource
	var parsed any
	switch request.Type {
	case abi.PatchMerge, "":
		var fields map[string]any
		if utiljson.Unmarshal(request.Patch, &fields) != nil || fields == nil {
			return patch, facts, badRequest("a merge patch must be a JSON object")
		}
		parsed, patch.Type, facts.touchesProtected = fields, types.MergePatchType, mergesProtected(fields)
	case abi.PatchJSON:
		var operations []map[string]any
		if utiljson.Unmarshal(request.Patch, &operations) != nil || operations == nil {
			return patch, facts, badRequest("a JSON patch must be a list of operations")
		}
		parsed, patch.Type = operations, types.JSONPatchType
		facts, err = studyOperations(operations)
		if err != nil {
			return patch, facts, err
		}
	default:
		return patch, facts, badRequest(`the patch type is %q, not "merge" or "json"`, request.Type)
	}
	patch.Data, err = json.Marshal(parsed)
	return patch, facts, err
}

func mergesProtected(patch map[string]any) bool {
	value, touched := patch["metadata"]
	metadata, isObject := value.(map[string]any)
	for field, value := range metadata {
		if field == "resourceVersion" || field == "uid" {
			continue // preconditions
		}
		keys, isObject := value.(map[string]any)
		if field != "labels" && field != "annotations" || !isObject {
			return true
		}
		for key := range keys {
			if strings.HasPrefix(key, kube.ReservedPrefix) {
				return true
			}
		}
	}
	return touched && !isObject
}

func studyOperations(operations []map[string]any) (facts patchFacts, err error) {
	for _, operation := range operations {
		op, _ := operation["op"].(string)
		facts.reads = facts.reads || op != "add" && op != "remove" && op != "replace"
		fields := []string{"path"}
		if op == "move" {
			fields = append(fields, "from")
		}
		for _, field := range fields {
			pointer, isText := operation[field].(string)
			if !isText || pointer != "" && pointer[0] != '/' {
				return facts, badRequest("the %s of a JSON patch operation must be a JSON pointer", field)
			}
			facts.touchesProtected = facts.touchesProtected || op != "test" && isProtectedPointer(pointer)
		}
	}
	return facts, nil
}

func isProtectedPointer(pointer string) bool {
	path := strings.Split(pointer, "/")[1:]
	switch {
	case len(path) == 0 || path[0] == "":
		return true
	case path[0] != "metadata":
		return false
	case len(path) != 3 || path[1] != "labels" && path[1] != "annotations":
		return true
	}
	return path[2] == "" || strings.HasPrefix(strings.ReplaceAll(path[2], "~1", "/"), kube.ReservedPrefix)
}
