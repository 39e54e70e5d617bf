package sdktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

func (r *phaseRun) resolve(ref abi.ObjectRef) abi.ObjectRef {
	ref.Namespace = cmp.Or(ref.Namespace, r.self.Namespace)
	if slices.Contains(r.ClusterScoped, ref.Kind) {
		ref.Namespace = ""
	}
	return ref
}

func (r *phaseRun) reach(name string) error {
	switch i := slices.IndexFunc(r.Clusters, func(c abi.Cluster) bool { return c.Name == name }); {
	case name == "":
	case i < 0:
		return fail(abi.ReasonNoSuchCluster, "the fleet has no cluster %s", name)
	case !r.Clusters[i].Connected:
		return fail("ServiceUnavailable", "cluster %s is not connected: %s", name, r.Clusters[i].Message)
	}
	return nil
}

func (r *phaseRun) clusters(request abi.ClustersRequest) (abi.ClustersResult, error) {
	result := abi.ClustersResult{Items: []abi.Cluster{}}
	for _, cluster := range r.Clusters {
		if selected, err := request.LabelSelector.Matches(cluster.Labels); err != nil {
			return result, fail(abi.ReasonBadRequest, "%v", err)
		} else if selected {
			result.Items = append(result.Items, cluster)
		}
	}
	return result, nil
}

func (r *phaseRun) get(ref abi.ObjectRef) (json.RawMessage, error) {
	object, exists := r.objects[r.resolve(ref)]
	if !exists {
		return nil, fail(abi.ReasonNotFound, "%s %q not found", ref.Kind, ref.Name)
	}
	return object, nil
}

func (r *phaseRun) sortedRefs() []abi.ObjectRef {
	return slices.SortedFunc(maps.Keys(r.objects), func(a, b abi.ObjectRef) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
}

func (r *phaseRun) list(request abi.ListRequest) (abi.ListResult, error) {
	scope := r.resolve(abi.ObjectRef{Kind: request.Kind, Namespace: request.Namespace})
	result := abi.ListResult{Items: []json.RawMessage{}}
	for _, ref := range r.sortedRefs() {
		if ref.Cluster != request.Cluster || ref.APIVersion != request.APIVersion || ref.Kind != request.Kind || !request.AllNamespaces && ref.Namespace != scope.Namespace {
			continue
		}
		var object sdk.Metadata
		r.decode(r.objects[ref], &object)
		if selected, err := request.LabelSelector.Matches(object.Labels); err != nil {
			return result, fail(abi.ReasonBadRequest, "%v", err)
		} else if selected {
			result.Items = append(result.Items, r.objects[ref])
		}
	}
	skipped, _ := strconv.Atoi(request.Continue)
	result.Items = result.Items[min(max(skipped, 0), len(result.Items)):]
	if request.Limit > 0 && len(result.Items) > request.Limit {
		result.Items, result.Continue = result.Items[:request.Limit], strconv.Itoa(skipped+request.Limit)
	}
	return result, nil
}

func (r *phaseRun) listChildren(request abi.ObjectRef) (abi.ListResult, error) {
	result := abi.ListResult{Items: []json.RawMessage{}}
	for _, ref := range r.sortedRefs() {
		if r.children[ref] && ref.Cluster == request.Cluster {
			result.Items = append(result.Items, r.objects[ref])
		}
	}
	return result, nil
}

// named gives an object its namespace and, if it asks for one, a generated name.
func (r *phaseRun) named(cluster string, object json.RawMessage) (abi.ObjectRef, json.RawMessage, error) {
	ref := r.resolve(parseRef(object))
	ref.Cluster = cluster
	if prefix := gjson.GetBytes(object, "metadata.generateName").Str; ref.Name == "" && prefix != "" {
		r.created++
		ref.Name = fmt.Sprintf("%s%05d", prefix, r.created)
	}
	if ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
		return ref, nil, fail(abi.ReasonBadRequest, "an object needs apiVersion, kind and metadata.name: %s", object)
	}
	object, err := jsonpatch.MergePatch(object, r.encode(sdk.Metadata{ObjectMeta: sdk.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace}}))
	return ref, object, err
}

func (r *phaseRun) apply(request abi.ApplyRequest) (abi.ApplyResult, error) {
	var result abi.ApplyResult
	if key := request.ObjectsFrom; key != "" && (json.Unmarshal(r.state[key], &request.Objects) != nil || request.Objects == nil) {
		return result, fail(abi.ReasonBadRequest, "state key %s does not hold a list of objects", key)
	}
	for _, desired := range request.Objects {
		ref, object, err := r.named(request.Cluster, desired)
		if err != nil {
			return result, err
		}
		stored, exists := r.objects[ref]
		switch status := gjson.GetBytes(stored, "status"); {
		case exists && !r.children[ref] && !request.Adopt:
			return result, fail(abi.ReasonConflict, "%s %q exists and is not a child of this object", ref.Kind, ref.Name)
		case exists && request.CreateOnly:
			object = stored
		case status.Exists():
			if object, err = jsonpatch.MergePatch(object, []byte(`{"status":`+status.Raw+`}`)); err != nil {
				return result, err
			}
		}
		r.objects[ref], r.children[ref] = object, true
		r.result.Applied, result.Objects = append(r.result.Applied, ref), append(result.Objects, object)
	}
	return result, nil
}

func (r *phaseRun) create(request abi.CreateRequest) (json.RawMessage, error) {
	ref, object, err := r.named(request.Cluster, request.Object)
	if err != nil {
		return nil, err
	}
	if _, exists := r.objects[ref]; exists {
		return nil, fail(abi.ReasonAlreadyExists, "%s %q already exists", ref.Kind, ref.Name)
	}
	r.objects[ref] = object
	return object, nil
}

func (r *phaseRun) patch(request abi.PatchRequest) (json.RawMessage, error) {
	object, err := r.get(request.ObjectRef)
	if err != nil {
		return nil, err
	}
	if request.Type == abi.PatchJSON {
		var patch jsonpatch.Patch
		if patch, err = jsonpatch.DecodePatch(request.Patch); err == nil {
			object, err = patch.Apply(object)
		}
	} else {
		object, err = jsonpatch.MergePatch(object, request.Patch)
	}
	if err != nil {
		return nil, fail(abi.ReasonInvalid, "%v", err)
	}
	r.objects[r.resolve(request.ObjectRef)] = object
	return object, nil
}

func (r *phaseRun) delete(request abi.DeleteRequest) (abi.DeleteResult, error) {
	switch request.Propagation {
	case "", abi.PropagationBackground, abi.PropagationForeground, abi.PropagationOrphan:
	default:
		return abi.DeleteResult{}, fail(abi.ReasonBadRequest, "propagation %q is not background, foreground or orphan", request.Propagation)
	}
	ref := r.resolve(request.ObjectRef)
	if gjson.GetBytes(r.objects[ref], "metadata.finalizers.#").Int() > 0 {
		return abi.DeleteResult{}, nil
	}
	delete(r.objects, ref)
	delete(r.children, ref)
	return abi.DeleteResult{Gone: true}, nil
}

func (r *phaseRun) discover(ref abi.ObjectRef) (abi.DiscoverResult, error) {
	return abi.DiscoverResult{Resource: strings.ToLower(ref.Kind) + "s", Namespaced: !slices.Contains(r.ClusterScoped, ref.Kind)}, nil
}
