package review

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	jsondiff "gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
)

const (
	reasonBadRequest    = "BadRequest"
	reasonCannotConvert = "CannotConvert"
)

// ParseObject reads an object that says what it is. plural may be empty.
func ParseObject(data []byte, plural string) (kube.Resource, *kube.Object, error) {
	parsed := gjson.ParseBytes(data)
	kind := schema.FromAPIVersionAndKind(parsed.Get("apiVersion").Str, parsed.Get("kind").Str)
	if !parsed.IsObject() || kind.Version == "" || kind.Kind == "" {
		return kube.Resource{}, nil, errors.New("it is not a JSON object with an apiVersion and a kind")
	}
	if !parsed.Get("metadata").Exists() { // server-side apply converts parts of objects
		data, _ = sjson.SetRawBytes(data, "metadata", []byte("{}"))
	}
	resource := kube.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: plural}
	object, err := kube.ParseObject(resource, data)
	if err != nil {
		return kube.Resource{}, nil, err
	}
	resource.Namespaced = object.Namespace != "" && !resource.IsNamespace()
	return resource, object, nil
}

// versions are those that a conversion goes between.
func (r Request) versions() []string { return []string{r.Resource.Version, path.Base(r.APIVersion)} }

func cannotConvert(request Request) pipeline.Answer {
	const format = "plugin %s does not convert kind %s from %s to %s"
	return pipeline.Fail(reasonCannotConvert, format, request.Plan.Provider, request.Resource.Kind, request.Resource.APIVersion(), request.APIVersion)
}

// checkConverted takes it for a crash of the provider's if the phases have not reached the version.
func checkConverted(request Request, result *Result) {
	got := gjson.GetBytes(result.Object, "apiVersion").Str
	if result.IsAllowed() && got != request.APIVersion {
		const format = "plugin %s: its convert stage gave apiVersion %.80q, and not %s"
		result.Answer = pipeline.Fail(pipeline.ReasonCrashed, format, request.Plan.Provider, got, request.APIVersion)
		result.crashes[request.Plan.Provider] = result.Verdict.Message
	}
}

// blameForNewLoss takes it for a crash if a provider on probation cannot convert an object back, and its last good version
// does not lose the same. The check of the stored objects cannot have seen what is written since.
func (r *Reviewer) blameForNewLoss(ctx context.Context, request Request, result *Result) {
	provider := request.Plan.Provider
	previous := request.Plan.Serving[provider].Previous
	if previous == nil || result.ran.Versions[provider] == previous {
		return
	}
	lost := r.lostBy(ctx, request, *result)
	if lastGood := request.Plan.WithLastGood(result.ran, provider); len(lost) > 0 && request.Plan.Converts(lastGood, request.versions()...) {
		already := r.lostBy(ctx, request, r.run(ctx, request, lastGood))
		lost = slices.DeleteFunc(lost, func(field string) bool { return slices.Contains(already, field) })
	}
	if len(lost) > 0 {
		const format = "plugin %s: converting to %s and back would lose %s"
		result.Answer = pipeline.Fail(reasonCannotConvert, format, provider, request.APIVersion, strings.Join(lost, ", "))
		result.crashes[provider] = result.Verdict.Message
	}
}

// lostBy converts a result back with the versions that made it. It finds nothing if either way fails, since that is seen.
func (r *Reviewer) lostBy(ctx context.Context, request Request, there Result) []string {
	way := request
	way.APIVersion = request.Resource.APIVersion()
	var err error
	way.Resource, way.Object, err = ParseObject(there.Object, "")
	if err != nil {
		return nil
	}
	var before, after map[string]any
	if utiljson.Unmarshal(request.Object.Body, &before) != nil || utiljson.Unmarshal(r.run(ctx, way, there.ran).Object, &after) != nil {
		return nil
	}
	return crd.Lost(before, after)
}

// Convert returns an object in another version of its kind. As on a cluster, only its apiVersion changes if the
// provider has no convert stage.
func (r *Reviewer) Convert(ctx context.Context, typeName string, p *plan.Plan, data []byte, apiVersion string) ([]byte, error) {
	resource, object, err := ParseObject(data, "")
	if err != nil || resource.APIVersion() == apiVersion {
		return data, err
	}
	if plan.Converting(p.Key.GroupKind, p.Serving[p.Provider]) == nil && !p.Converts(p.Newest()) {
		return sjson.SetBytes(data, "apiVersion", apiVersion)
	}
	request := Request{Type: typeName, Plan: p, Stage: abi.StageConvert, Resource: resource, Object: object}
	request.APIVersion = apiVersion
	result := r.Review(ctx, request)
	if !result.IsAllowed() {
		return nil, fmt.Errorf("converting %s to %s: %s", object, apiVersion, result.Verdict.Message)
	}
	return result.Object, nil
}

// runInItsVersion gives phases the version of the kind that they were written for. During a rollout the API server may
// send another.
func (r *Reviewer) runInItsVersion(ctx context.Context, request Request, assembly *plan.Assembly) Result {
	wanted := request.Plan.APIVersionOf(assembly.Entry)
	if request.Stage == abi.StageConvert || wanted == request.Resource.APIVersion() || len(stepsOf(request, assembly)) == 0 {
		return r.run(ctx, request, assembly)
	}
	converted, err := r.convertRequest(ctx, request, wanted)
	if err != nil {
		return Result{Answer: pipeline.Fail(reasonCannotConvert, "%v", err)}
	}
	result := r.run(ctx, converted, assembly)
	if len(result.Patch) == 0 {
		result.Object = request.Object.Body
		return result
	}
	result.Object, err = r.Convert(ctx, request.Type, request.Plan, result.Object, request.Resource.APIVersion())
	if err == nil {
		result.Patch, err = diff(request.Object.Body, result.Object)
	}
	if err != nil {
		result.Answer = pipeline.Fail(reasonCannotConvert, "%v", err)
	}
	return result
}

func (r *Reviewer) convertRequest(ctx context.Context, request Request, apiVersion string) (_ Request, err error) {
	if request.OldObject != nil {
		request.OldObject, err = r.Convert(ctx, request.Type, request.Plan, request.OldObject, apiVersion)
		if err != nil {
			return request, err
		}
	}
	body, err := r.Convert(ctx, request.Type, request.Plan, request.Object.Body, apiVersion)
	if err != nil {
		return request, err
	}
	request.Resource, request.Object, err = ParseObject(body, request.Resource.Plural)
	return request, err
}

func diff(before, after []byte) (jsonpatch.Patch, error) {
	operations, err := jsondiff.CreatePatch(before, after)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	return jsonpatch.DecodePatch(encoded)
}
