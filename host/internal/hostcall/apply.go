package hostcall

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// maxNamedFailures keeps the message of a large apply readable. The error's failures list them all.
const maxNamedFailures = 10

func refIn(cluster string, name abi.ObjectRef) abi.ObjectRef {
	name.Cluster = cluster
	return name
}

// applyRequest notes a misspelt list of objects, since applying nothing would prune everything.
type applyRequest struct {
	fields  abi.ApplyRequest
	mistake error
}

func (r *applyRequest) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &r.fields); err != nil {
		return err
	}
	if len(r.fields.Objects) > 0 || r.fields.ObjectsFrom != "" || gjson.GetBytes(data, "objects").Exists() {
		return nil
	}
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	r.mistake = strict.Decode(&abi.ApplyRequest{})
	return nil
}

func (p *Phase) apply(ctx context.Context, decoded applyRequest) (json.RawMessage, error) {
	if decoded.mistake != nil {
		message := fmt.Sprintf(`the request has no "objects", which is a list even of one object (%.100v)`, decoded.mistake)
		return nil, &abi.Error{Reason: abi.ReasonInvalid, Message: message}
	}
	request := decoded.fields
	p.independent = request.Independent
	where, err := p.siteOf(request.Cluster)
	if err != nil {
		return nil, err
	}
	objects, err := p.objectsOf(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := p.count(max(len(objects)-1, 0)); err != nil {
		return nil, err
	}
	application := childset.Application{
		Author: childset.Author{Plugin: p.plugin.Name, Phase: p.name}, Identity: p.plugin.Identity, Options: request.ApplyOptions,
		Superseded: p.pass.Superseded, IsResultUnseen: request.NoResult || request.ObjectsFrom != "",
	}
	for _, object := range objects {
		item := where.children.Add(&application, object)
		if item.Err == nil {
			item.Err = p.admit(ctx, request, item)
		}
		if fault, isFault := errors.AsType[*sandbox.Fault](item.Err); isFault {
			return nil, fault
		}
	}
	if err := where.children.Apply(ctx, application); err != nil {
		return nil, err
	}

	var stored [][]byte
	var failures []abi.ApplyFailure
	var heldBack string
	for i, item := range application.Items {
		if item.Err == nil {
			if item.Stored == nil {
				heldBack = "nothing was written: "
			} else if !application.IsResultUnseen {
				stored = append(stored, item.Stored.Body)
			}
			continue
		}
		explained := p.explain(item.Err)
		failure := abi.ApplyFailure{Index: i, Reason: explained.Reason, Message: explained.Message}
		if item.Name != (abi.ObjectRef{}) {
			failure.ObjectRef = refIn(request.Cluster, item.Name)
		}
		failures = append(failures, failure)
	}
	if len(failures) > 0 {
		return nil, &abi.Error{Reason: failures[0].Reason, Message: heldBack + summarize(failures), Failures: failures}
	}
	return append(joinArray(`{"objects":`, stored), '}'), nil
}

// objectsOf refuses a key that is not set, since applying nothing would prune everything.
func (p *Phase) objectsOf(ctx context.Context, request abi.ApplyRequest) (objects []json.RawMessage, err error) {
	if request.ObjectsFrom == "" {
		return request.Objects, nil
	}
	value, err := p.stateGet(ctx, abi.KeyRequest{Key: request.ObjectsFrom})
	list := gjson.ParseBytes(value)
	switch {
	case err != nil:
		return nil, err
	case len(request.Objects) > 0:
		return nil, badRequest("a request has objects or objectsFrom, not both")
	case !list.IsArray():
		return nil, badRequest("state key %s does not hold a list of objects", request.ObjectsFrom)
	}
	list.ForEach(func(_, item gjson.Result) bool {
		objects = append(objects, json.RawMessage(item.Raw))
		return len(objects) <= p.plugin.Limits.HostCalls
	})
	return objects, nil
}

func (p *Phase) admit(ctx context.Context, request abi.ApplyRequest, item *childset.Item) error {
	t, err := p.locateNamed(ctx, refIn(request.Cluster, item.Name), grant.Apply)
	if err != nil {
		return err
	}
	item.Ref, item.Entry = t.Ref, t.entry
	if request.Adopt {
		_, item.AdoptErr = p.check(t, grant.Adopt)
	}
	if request.Recreate {
		_, item.DeleteErr = p.check(t, grant.Delete)
	}
	if !isProviderType(t) {
		return nil
	}
	return p.vetBinding(t, item.Manifest())
}

// vetBinding lets a plugin make ProviderTypes only to bind its own entries.
func (p *Phase) vetBinding(t *target, m *childset.Manifest) error {
	if !isProviderType(t) {
		return nil
	}
	if plugin, _, _ := unstructured.NestedString(m.Object, "spec", "binding", "plugin"); plugin != p.plugin.Name {
		return forbidden("plugin %s may bind only its own entries, and write only ProviderTypes whose spec.binding.plugin is its name", p.plugin.Name)
	}
	return nil
}

// vetStoredBinding is vetBinding for a ProviderType that is patched or deleted. A binding's plugin never changes.
func (p *Phase) vetStoredBinding(ctx context.Context, t *target) error {
	if !isProviderType(t) {
		return nil
	}
	live, err := t.session.GetLive(ctx, t.Ref)
	if live == nil {
		return err
	}
	manifest, err := childset.ParseManifest(live.Body)
	if err != nil {
		return err
	}
	return p.vetBinding(t, manifest)
}

func isProviderType(t *target) bool {
	return t.Resource.Group == v1alpha1.GroupVersion.Group && t.Resource.Kind == "ProviderType"
}

func summarize(failures []abi.ApplyFailure) string {
	var parts []string
	for _, f := range failures[:min(len(failures), maxNamedFailures)] {
		what := fmt.Sprint("object ", f.Index)
		if f.Kind != "" && f.Name != "" {
			what = f.Kind + " " + strings.TrimPrefix(f.Namespace+"/"+f.Name, "/")
		}
		parts = append(parts, "cannot apply "+what+": "+f.Message)
	}
	if more := len(failures) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprint("and ", more, " more"))
	}
	return strings.Join(parts, "; ")
}

func (p *Phase) children(ctx context.Context, request abi.ChildrenRequest) (json.RawMessage, error) {
	where, err := p.siteOf(request.Cluster)
	if err != nil {
		return nil, err
	}
	children, err := where.children.WatchedChildren(ctx)
	if err != nil {
		return nil, err
	}
	var items [][]byte
	for _, child := range children {
		if child.Author().Plugin != p.plugin.Name {
			continue
		}
		isVisible, err := where.children.IsVisibleTo(ctx, p.plugin.Identity, child)
		if err != nil {
			return nil, err
		}
		if isVisible {
			items = append(items, child.MetadataJSON())
		}
	}
	return append(joinArray(`{"items":`, items), '}'), nil
}

func (p *Phase) create(ctx context.Context, request abi.CreateRequest) (json.RawMessage, error) {
	manifest, err := childset.ParseManifest(request.Object)
	if err != nil {
		return nil, err
	}
	t, err := p.locate(ctx, refIn(request.Cluster, manifest.Name()))
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(p.authorize(ctx, t, grant.Create), manifest.RefuseReserved(), p.vetBinding(t, manifest)); err != nil {
		return nil, err
	}
	manifest.SetNamespace(t.Key.Namespace)
	body, err := json.Marshal(manifest.Object)
	if err != nil {
		return nil, err
	}
	created, err := t.session.Create(ctx, t.Resource, t.Key.Namespace, body)
	if err != nil {
		return nil, err
	}
	return created.Body, nil
}
