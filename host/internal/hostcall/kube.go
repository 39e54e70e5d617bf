package hostcall

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

type watched struct {
	resource schema.GroupResource
	scope    kube.Scope
}

// target is what a call is about, before any grant is checked.
type target struct {
	kube.Ref
	site
	subresource string
	entry       childset.InventoryEntry // set by authorize, as is the Ref's scope
}

func (p *Phase) home() string { return kube.HomeNamespace(p.pass.Resource, p.pass.Object.Key()) }

func (p *Phase) resolve(ctx context.Context, ref abi.ObjectRef) (t *target, err error) {
	t = &target{}
	t.site, err = p.siteOf(ref.Cluster)
	if err == nil {
		t.Resource, err = t.session.Resolve(ctx, ref.APIVersion, ref.Kind)
	}
	return t, err
}

// locate resolves the kind and defaults the namespace.
func (p *Phase) locate(ctx context.Context, ref abi.ObjectRef) (*target, error) {
	t, err := p.resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	t.Key.Name = ref.Name
	if problems := content.IsPathSegmentName(ref.Name); len(problems) > 0 {
		return nil, badRequest("name %q %s", ref.Name, problems[0])
	}
	if !t.Resource.Namespaced {
		return t, nil
	}
	t.Key.Namespace = cmp.Or(ref.Namespace, p.home())
	if t.Key.Namespace == "" {
		return nil, badRequest("a %s needs a namespace, and the reconciled object has none to lend it", ref.Kind)
	}
	if len(content.IsDNS1123Label(t.Key.Namespace)) > 0 {
		return nil, badRequest("%q is not the name of a namespace", t.Key.Namespace)
	}
	return t, nil
}

// locateNamed is locate, then authorize, for one object.
func (p *Phase) locateNamed(ctx context.Context, ref abi.ObjectRef, verb string) (*target, error) {
	t, err := p.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	if ref.Name == "" {
		return nil, badRequest("the %s to %s has no name", ref.Kind, verb)
	}
	return t, p.authorize(ctx, t, verb)
}

// check is the one grant check for kube access.
func (p *Phase) check(t *target, verb string) (grant.Reach, error) {
	resource := t.Resource
	p.pass.MetSecrets = p.pass.MetSecrets || resource.IsSecret()
	if _, group, _ := strings.Cut(t.Key.Name, "."); resource.GroupKind() == kube.CRDs.GroupKind() && group == v1alpha1.GroupVersion.Group && verb != grant.Get {
		return grant.Reach{}, forbidden("no grant covers changes to the host's own CRD %s", t.Key.Name)
	}
	return p.plugin.Grants.Kube(grant.Access{
		Verb: verb, Group: resource.Group, Resource: strings.TrimSuffix(resource.Plural+"/"+t.subresource, "/"), Name: t.Key.Name,
		Namespace: kube.HomeNamespace(resource, t.Key), Namespaced: resource.Namespaced, Home: p.home(), Cluster: t.cluster, Tenant: p.tenant(),
	})
}

// authorize checks a verb, and picks the watch that reaches no further than the grant.
func (p *Phase) authorize(ctx context.Context, t *target, verb string) error {
	reach, err := p.check(t, verb)
	if err != nil {
		return err
	}
	watches := verb != grant.Create && verb != grant.Patch
	// An account's role may reach less far than the grant, and a watch must stay within both.
	if watches && p.plugin.Identity != kube.Host && reach.Namespace == childset.AnyNamespace && t.Key.Namespace != "" && t.cluster == "" && p.pass.Cluster == "" {
		if t.Resource.Unwatchable || apierrors.IsForbidden(t.session.CanWatch(ctx, t.Resource, kube.Scope{Name: reach.Name, OnDemand: true})) {
			reach.Namespace = t.Key.Namespace
			if reach.Namespace == p.home() {
				reach.Namespace = ""
			}
		}
	}
	t.entry = childset.InventoryEntry{APIVersion: t.Resource.APIVersion(), Kind: t.Resource.Kind, Namespace: reach.Namespace, Name: reach.Name}
	t.Scope = childset.ScopeOf(t.Resource, t.entry, p.home())
	if !watches {
		return nil
	}
	p.usage.watches[watched{t.Resource.GroupResource(), t.Scope}] = struct{}{}
	if len(p.usage.watches) > p.plugin.Limits.Watches {
		return sandbox.OverLimit("watches", strconv.Itoa(p.plugin.Limits.Watches))
	}
	return nil
}

func (p *Phase) get(ctx context.Context, request abi.ObjectRef) (json.RawMessage, error) {
	t, err := p.locateNamed(ctx, request, grant.Get)
	if err != nil {
		return nil, err
	}
	t.children.NoteRead(t.Ref)
	object, err := t.session.Get(ctx, t.Ref)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return nil, apierrors.NewNotFound(t.Resource.GroupResource(), t.Key.Name)
	}
	return object.Body, nil
}

func (p *Phase) list(ctx context.Context, request abi.ListRequest) (json.RawMessage, error) {
	selector, err := labels.Parse(string(request.LabelSelector))
	if err != nil {
		return nil, badRequest("labelSelector: %v", err)
	}
	byField, err := kube.ParseFieldSelector(request.FieldSelector)
	if err != nil {
		return nil, badRequest("fieldSelector: %v", err)
	}
	ref := abi.ObjectRef{Cluster: request.Cluster, APIVersion: request.APIVersion, Kind: request.Kind, Namespace: request.Namespace}
	var t *target
	if request.AllNamespaces {
		t, err = p.resolve(ctx, ref)
	} else {
		t, err = p.locate(ctx, ref)
	}
	if err == nil {
		err = p.authorize(ctx, t, grant.List)
	}
	if err != nil {
		return nil, err
	}

	query := session.Query{Resource: t.Resource, Namespace: t.Key.Namespace, Selector: selector, Fields: byField, Scope: t.Scope, Limit: request.Limit}
	if request.Continue != "" {
		var valid bool
		query.After.Namespace, query.After.Name, valid = strings.Cut(request.Continue, "/")
		if !valid {
			return nil, badRequest("continue is not a token that kube_list returned")
		}
	}
	objects, more, err := t.session.List(ctx, query)
	if err != nil {
		return nil, err
	}
	var size int64
	bodies := make([][]byte, len(objects))
	for i, object := range objects {
		bodies[i], size = object.Body, size+int64(len(object.Body))
	}
	if size > p.plugin.Limits.Memory {
		return nil, sandbox.OverLimit("memory", sandbox.Size(p.plugin.Limits.Memory))
	}
	result := joinArray(`{"items":`, bodies)
	if more && len(objects) > 0 {
		token, _ := json.Marshal(objects[len(objects)-1].Key().String()) // a string
		result = slices.Concat(result, []byte(`,"continue":`), token)
	}
	if request.FieldSelector != "" {
		result = gjson.AppendJSONString(append(result, `,"fieldSelector":`...), request.FieldSelector)
	}
	return append(result, '}'), nil
}

// joinArray writes JSON that is already valid without checking it again.
func joinArray[Item ~[]byte](prefix string, items []Item) []byte {
	size := len(prefix) + 3
	for _, item := range items {
		size += len(item) + 1
	}
	joined := append(append(make([]byte, 0, size), prefix...), '[')
	for i, item := range items {
		if i > 0 {
			joined = append(joined, ',')
		}
		joined = append(joined, item...)
	}
	return append(joined, ']')
}

func (p *Phase) discover(ctx context.Context, request abi.ObjectRef) (json.RawMessage, error) {
	t, err := p.resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	return json.Marshal(abi.DiscoverResult{Resource: t.Resource.Plural, Namespaced: t.Resource.Namespaced})
}

var propagations = map[abi.Propagation]metav1.DeletionPropagation{
	abi.PropagationBackground: metav1.DeletePropagationBackground,
	abi.PropagationForeground: metav1.DeletePropagationForeground,
	abi.PropagationOrphan:     metav1.DeletePropagationOrphan,
}

func (p *Phase) delete(ctx context.Context, request abi.DeleteRequest) (json.RawMessage, error) {
	propagation, known := propagations[cmp.Or(request.Propagation, abi.PropagationBackground)]
	if !known {
		return nil, badRequest("propagation %.40q is not background, foreground or orphan", request.Propagation)
	}
	t, err := p.locateNamed(ctx, request.ObjectRef, grant.Delete)
	if err == nil {
		err = p.vetStoredBinding(ctx, t)
	}
	if err == nil {
		err = t.children.CheckDelete(ctx, p.plugin.Identity, t.Ref)
	}
	if err != nil {
		return nil, err
	}
	var preconditions metav1.Preconditions
	if request.UID != "" {
		preconditions.UID = new(types.UID(request.UID))
	}
	gone, err := t.session.Delete(ctx, t.Ref, preconditions, propagation)
	if err != nil {
		return nil, err
	}
	if !gone {
		// The read wakes the object when this one goes, unless it already has.
		held, err := t.session.Metadata(ctx, t.Ref)
		gone = held == nil && err == nil
	}
	return json.Marshal(abi.DeleteResult{Gone: gone})
}
