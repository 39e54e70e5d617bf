package sdk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Kube reaches the API server through the host, under the plugin's grants. Objects are any values that encode to
// JSON with apiVersion and kind set. Every read becomes a watch: when its answer changes, the object gets a pass.
type Kube struct {
	host    bridge.Host
	cluster string
}

// In returns a client for a cluster of the fleet. A request that names a cluster itself still goes there.
func (k Kube) In(cluster string) Kube { return Kube{k.host, cluster} }

// Clusters returns those of the fleet that the selector picks and the plugin is granted, connected or not. The
// object gets a pass when any changes.
func (k Kube) Clusters(_ context.Context, selector abi.Selector) ([]abi.Cluster, error) {
	var result abi.ClustersResult
	err := invoke(k.host, kubeClustersImport, abi.ClustersRequest{LabelSelector: selector}, &result)
	return result.Items, err
}

// Get decodes an object into a value. See [IsNotFound].
func (k Kube) Get(_ context.Context, ref abi.ObjectRef, into any) error {
	ref.Cluster = cmp.Or(ref.Cluster, k.cluster)
	return invoke(k.host, kubeGetImport, ref, into)
}

// List decodes the matching objects, sorted by namespace and name, into a pointer to a slice.
func (k Kube) List(ctx context.Context, request abi.ListRequest, into any) error {
	_, err := k.ListPage(ctx, request, into)
	return err
}

// ListPage is [Kube.List] for a request with a limit. It returns the token for the next page, or "" after the last.
func (k Kube) ListPage(_ context.Context, request abi.ListRequest, into any) (next string, err error) {
	request.Cluster = cmp.Or(request.Cluster, k.cluster)
	result, err := ask(k.host, kubeListImport, request)
	if err != nil {
		return "", err
	}
	if request.FieldSelector != "" && !result.Get("fieldSelector").Exists() {
		return "", &abi.Error{Reason: abi.ReasonBadRequest, Message: "this host is too old to know field selectors; upgrade it"}
	}
	return result.Get("continue").Str, decode(result.Get("items"), into)
}

// Apply makes objects children of the reconciled object: the host keeps them as given, and prunes them once a
// complete pass no longer applies them. Each object that is passed as a pointer is replaced by what is stored, and any
// change to it then gives the reconciled object a pass. With no pointer, others' changes to the status, labels and
// annotations do not.
func (k Kube) Apply(ctx context.Context, objects ...any) error {
	return k.ApplyWith(ctx, abi.ApplyOptions{}, objects...)
}

type applyRequest struct {
	Cluster  string `json:"cluster,omitempty"`
	NoResult bool   `json:"noResult,omitempty"`
	abi.ApplyOptions
}

// encodeWith takes objects that are raw JSON past encoding/json.
func (r applyRequest) encodeWith(objects []any) ([]byte, error) {
	request, err := appendJSON([]byte(`{"objects":`), objects)
	if err != nil {
		return nil, err
	}
	others, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if len(others) > len("{}") {
		request = append(request, ',')
	}
	return append(request, others[len("{"):]...), nil
}

// ApplyWith is [Kube.Apply] with options.
func (k Kube) ApplyWith(_ context.Context, options abi.ApplyOptions, objects ...any) error {
	request, err := applyRequest{k.cluster, !slices.ContainsFunc(objects, isPointer), options}.encodeWith(objects)
	if err != nil {
		// The host refuses this, and so keeps the phase's children even if the error is ignored.
		_, _ = askJSON(k.host, kubeApplyImport, []byte(`{"objects":"unencodable"}`))
		return fmt.Errorf("encoding the request of %s: %w", kubeApplyImport.name, err)
	}
	result, err := askJSON(k.host, kubeApplyImport, request)
	if err != nil {
		return err
	}
	var stored []gjson.Result
	for i, object := range objects {
		if !isPointer(object) {
			continue
		}
		if stored == nil {
			stored = result.Get("objects").Array()
		}
		if err := replace(object, stored[i]); err != nil {
			return err
		}
	}
	return nil
}

// ApplyState is [Kube.ApplyWith] for the list of objects in a state key. They do not pass through the guest.
func (k Kube) ApplyState(_ context.Context, options abi.ApplyOptions, key string) error {
	if key == "" {
		return errors.New("the state key to apply is empty")
	}
	return invoke(k.host, kubeApplyImport, abi.ApplyRequest{Cluster: k.cluster, ObjectsFrom: key, ApplyOptions: options}, nil)
}

// Children returns this plugin's children of the reconciled object.
func (k Kube) Children(_ context.Context) ([]Metadata, error) {
	result, err := ask(k.host, kubeChildrenImport, Object{"cluster": k.cluster})
	if err != nil {
		return nil, err
	}
	var children []Metadata
	err = decode(result.Get("items"), &children)
	return children, err
}

// Create creates an object that the host does not track. A pointer is replaced by what is stored.
func (k Kube) Create(_ context.Context, object any) error {
	result, err := ask(k.host, kubeCreateImport, Object{"cluster": k.cluster, "object": object})
	if err != nil || !isPointer(object) {
		return err
	}
	return replace(object, result)
}

// Patch changes an object at once, and decodes the result into a value unless that is nil. A provider may patch
// its own object with no grant. For another object, the result needs the get verb.
func (k Kube) Patch(_ context.Context, request abi.PatchRequest, into any) error {
	request.Cluster = cmp.Or(request.Cluster, k.cluster)
	return invoke(k.host, kubePatchImport, request, into)
}

type mergePatchRequest struct {
	abi.ObjectRef
	Type  abi.PatchType `json:"type"`
	Patch any           `json:"patch"`
}

// MergePatch is [Kube.Patch] with a value as the merge patch, and no result.
func (k Kube) MergePatch(_ context.Context, ref abi.ObjectRef, patch any) error {
	ref.Cluster = cmp.Or(ref.Cluster, k.cluster)
	return invoke(k.host, kubePatchImport, mergePatchRequest{ref, abi.PatchMerge, patch}, nil)
}

// Delete deletes an object, and reports whether it is gone. If it is not, the object gets a pass when it goes.
func (k Kube) Delete(_ context.Context, request abi.DeleteRequest) (gone bool, err error) {
	request.Cluster = cmp.Or(request.Cluster, k.cluster)
	result, err := ask(k.host, kubeDeleteImport, request)
	return result.Get("gone").Bool(), err
}

// Discover looks a kind up. One that is not served fails with [abi.ReasonNoKindMatch].
func (k Kube) Discover(_ context.Context, apiVersion, kind string) (abi.DiscoverResult, error) {
	var result abi.DiscoverResult
	err := invoke(k.host, kubeDiscoverImport, abi.ObjectRef{Cluster: k.cluster, APIVersion: apiVersion, Kind: kind}, &result)
	return result, err
}

func isPointer(value any) bool { return reflect.ValueOf(value).Kind() == reflect.Pointer }

func replace(pointer any, stored gjson.Result) error {
	reflect.ValueOf(pointer).Elem().SetZero()
	return decode(stored, pointer)
}
