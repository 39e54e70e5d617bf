package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/source"
)

// These are a test's own requests to its cluster. Objects are held in the version that their provider is given.

// testUser is the field manager of a test's writes, and who admission is told has made them.
const testUser = "sdktest"

func (h *testHost) apply(text []byte) (any, error) {
	documents, err := source.Objects(text)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		err := h.withTypes(func(ctx context.Context, served []*providertype.Preview) error {
			return h.applyOne(ctx, served, document.JSON)
		})
		if err != nil {
			return nil, fmt.Errorf("%s %s is refused: %w", gjson.GetBytes(document.JSON, "kind"), gjson.GetBytes(document.JSON, "metadata.name"), err)
		}
	}
	return nil, nil
}

func (h *testHost) applyOne(ctx context.Context, served []*providertype.Preview, object []byte) error {
	served = typesOf(served, object)
	if len(served) > 0 && gjson.GetBytes(object, "apiVersion").Str != served[0].Plan.Resource.APIVersion() {
		defaulted, err := h.cluster.Default(object, metav1.NamespaceDefault)
		if err != nil {
			return err
		}
		object, err = h.convert(ctx, defaulted, served[0].Plan.Resource.APIVersion())
		if err != nil {
			return err
		}
	}
	return h.cluster.Apply(object, metav1.NamespaceDefault, testUser, func(stage abi.Stage, old, object []byte) ([]byte, error) {
		request := abi.Request{Operation: abi.OperationCreate}
		if old != nil {
			request = abi.Request{Operation: abi.OperationUpdate, OldObject: old}
		}
		return h.admit(ctx, served, stage, request, object)
	})
}

// typesOf returns those that serve an object's kind, with any that reconcile it first.
func typesOf(all []*providertype.Preview, object []byte) (served []*providertype.Preview) {
	kind := schema.FromAPIVersionAndKind(gjson.GetBytes(object, "apiVersion").Str, gjson.GetBytes(object, "kind").Str)
	for _, onlyReviews := range []bool{false, true} {
		for _, t := range all {
			if t.Problem == nil && t.Key.GroupKind == kind.GroupKind() && t.Plan.OnlyReviews() == onlyReviews {
				served = append(served, t)
			}
		}
	}
	return served
}

func (h *testHost) admit(ctx context.Context, served []*providertype.Preview, stage abi.Stage, request abi.Request, object []byte) ([]byte, error) {
	request.UserInfo.Username = testUser
	for _, t := range served {
		result, err := h.preview.Review(ctx, t, stage, request, object)
		if err != nil {
			return nil, err
		}
		if !result.IsAllowed() {
			return nil, &abi.Error{Reason: abi.ReasonInvalid, Message: result.Verdict.Message}
		}
		for _, warning := range result.Warnings {
			h.options.Log.Info("Warning: " + warning)
		}
		object = result.Object
	}
	return object, nil
}

// convert changes only the apiVersion of a kind that no plugin converts.
func (h *testHost) convert(ctx context.Context, object []byte, apiVersion string) ([]byte, error) {
	kind := schema.FromAPIVersionAndKind(apiVersion, gjson.GetBytes(object, "kind").Str)
	converted, err := h.preview.Convert(ctx, kube.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}, object)
	if converted == nil && err == nil {
		return sjson.SetBytes(object, "apiVersion", apiVersion)
	}
	return converted, err
}

func nameOf(ref abi.ObjectRef) offline.Name {
	return offline.Name{
		GroupVersionKind: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind),
		NamespacedName:   types.NamespacedName{Namespace: cmp.Or(ref.Namespace, metav1.NamespaceDefault), Name: ref.Name},
	}
}

func (h *testHost) setStatus(request abi.PatchRequest) (any, error) {
	return nil, h.cluster.PatchStatus(nameOf(request.ObjectRef), request.Patch, testUser)
}

func (h *testHost) delete(ref abi.ObjectRef) (any, error) {
	object, err := h.cluster.Get(nameOf(ref))
	if err != nil {
		return nil, err
	}
	err = h.withTypes(func(ctx context.Context, served []*providertype.Preview) error {
		_, err := h.admit(ctx, typesOf(served, object), abi.StageValidate, abi.Request{Operation: abi.OperationDelete, OldObject: object}, object)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("deleting %s %s is refused: %w", ref.Kind, ref.Name, err)
	}
	return nil, h.cluster.Delete(nameOf(ref))
}

func (h *testHost) get(ref abi.ObjectRef) (json.RawMessage, error) {
	object, err := h.cluster.Get(nameOf(ref))
	if apierrors.IsNotFound(err) {
		return json.RawMessage("null"), nil
	}
	if err != nil {
		return nil, err
	}
	return h.convert(h.ctx, object, ref.APIVersion)
}

func (h *testHost) list(ref abi.ObjectRef) ([]json.RawMessage, error) {
	objects, err := h.cluster.List(nameOf(ref).GroupVersionKind)
	converted := make([]json.RawMessage, len(objects))
	for i := 0; i < len(objects) && err == nil; i++ {
		converted[i], err = h.convert(h.ctx, objects[i], ref.APIVersion)
	}
	return converted, err
}
