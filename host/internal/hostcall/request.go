package hostcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

var (
	// requestInfo reads a request as the API server's own authorizer does.
	requestInfo = &apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	// discoveryPath matches what every user may read.
	discoveryPath = regexp.MustCompile(`^/(version|api(/v1)?|apis(/[a-z0-9][a-z0-9.-]*(/v[a-z0-9]+)?)?)/?$`)
	// streams are the subresources that answer with something other than an object, or lead to another server.
	streams = []string{"exec", "attach", "portforward", "proxy", "log"}

	requestVerbs = []string{grant.Get, grant.List, grant.Create, grant.Update, grant.Patch, grant.Delete, grant.DeleteCollection}
)

// parseRequest returns a request that is made anew from the parts that the grants are asked about, and its verb. That is empty for
// discovery.
func parseRequest(sent wire.Request) (request kube.Request, verb string, _ error) {
	query, err := url.ParseQuery(sent.Query)
	if err != nil {
		return request, "", badRequest("the request's query: %v", err)
	}
	request = kube.Request{Method: sent.Method, Query: query, Accept: onlyJSON(sent.Accept), ContentType: sent.ContentType, Body: sent.Body}
	if sent.Text != "" {
		request.Body = []byte(sent.Text)
	}
	if sent.Method == http.MethodGet && discoveryPath.MatchString(sent.Path) {
		request.Path = sent.Path
		return request, "", nil
	}
	info, err := requestInfo.NewRequestInfo(&http.Request{Method: sent.Method, URL: &url.URL{Path: sent.Path, RawQuery: query.Encode()}})
	switch {
	case err != nil || !info.IsResourceRequest || len(info.Parts) > 3 || slices.Contains(info.Parts, "") || sent.Method == http.MethodHead:
		return request, "", forbidden("an imported operator can ask only for resources and discovery, and not for %s %.200s", sent.Method, sent.Path)
	case info.Verb == "watch" || query.Has("watch"):
		return request, "", forbidden("an imported operator can watch %s only through a controller's sources", info.Resource)
	case !slices.Contains(requestVerbs, info.Verb) || slices.Contains(streams, info.Subresource):
		return request, "", forbidden("an imported operator cannot make the request %s %.200s", sent.Method, sent.Path)
	}
	request.Ref.Resource = kube.Resource{Group: info.APIGroup, Version: info.APIVersion, Plural: info.Resource}
	request.Subresource = info.Subresource
	if len(info.Parts) > 1 {
		request.Ref.Key.Name = info.Parts[1]
	}
	if !request.Ref.Resource.IsNamespace() {
		request.Ref.Key.Namespace = info.Namespace
	}
	if sent.Method == http.MethodDelete && len(request.Body) > 0 {
		// Encoded anew, so that the API server cannot read a dry run as anything else.
		var options metav1.DeleteOptions
		if err := json.Unmarshal(request.Body, &options); err != nil {
			return request, "", badRequest("the options of the delete: %v", err)
		}
		request.ContentType = runtime.ContentTypeJSON
		request.Body, _ = json.Marshal(options) // an API type
	}
	if sent.Method == http.MethodGet || sent.Method == http.MethodDelete {
		return request, info.Verb, nil
	}
	if query.Get("fieldManager") == "" && sent.ContentType != string(types.ApplyYAMLPatchType) { // an apply must name its own
		query.Set("fieldManager", cmp.Or(sent.FieldManager, "operator"))
	}
	if manager := query.Get("fieldManager"); manager == kube.FieldManager || strings.HasPrefix(manager, kube.FieldManager+"-orphan") {
		return request, "", forbidden("field manager %s is the host's; import the operator with another --program", manager)
	}
	return request, info.Verb, nil
}

// onlyJSON leaves protobuf and CBOR out of an Accept header.
func onlyJSON(accept string) string {
	types := slices.DeleteFunc(strings.Split(accept, ","), func(t string) bool { return !strings.HasPrefix(strings.TrimSpace(t), runtime.ContentTypeJSON) })
	return strings.Join(types, ",")
}

// authorizeRequest fills in the request's resource.
func (p *Phase) authorizeRequest(ctx context.Context, request *kube.Request, verb string) (*target, error) {
	t := &target{Ref: request.Ref, subresource: request.Subresource}
	var err error
	t.site, err = p.siteOf("")
	if err != nil {
		return nil, err
	}
	named := t.Resource
	t.Resource, err = t.session.ResolvePlural(ctx, schema.GroupVersionResource{Group: named.Group, Version: named.Version, Resource: named.Plural})
	if err != nil {
		return nil, err
	}
	request.Ref.Resource = t.Resource
	if !t.Resource.Namespaced && t.Key.Namespace != "" {
		return nil, badRequest("%s are in no namespace", t.Resource.GroupResource())
	}
	if t.Resource.Group == v1alpha1.GroupVersion.Group && request.Method != http.MethodGet {
		return nil, forbidden("an imported operator cannot change the host's own %s", t.Resource.Plural)
	}
	if verb == grant.DeleteCollection && t.Resource.GroupKind() == kube.CRDs.GroupKind() {
		return nil, forbidden("an imported operator cannot delete CRDs by a selector, since that could take the host's own")
	}
	_, err = p.check(t, verb)
	return t, err
}

func (p *Phase) operatorGet(ctx context.Context, sent wire.Request) (json.RawMessage, error) {
	request, verb, err := parseRequest(sent)
	if err != nil {
		return nil, err
	}
	if sent.Method != http.MethodGet && (sent.Method != http.MethodPost || !wire.IsReview(sent.Path)) {
		return nil, badRequest("%s is not a read", sent.Method)
	}
	if verb != "" {
		if _, err := p.authorizeRequest(ctx, &request, verb); err != nil {
			return p.respond(request, nil, err)
		}
	}
	p.pass.MetSecrets = p.pass.MetSecrets || sent.Method == http.MethodPost // a TokenReview
	answer, err := p.pass.Children.Session().As(p.plugin.Identity).Client().Send(ctx, request, p.plugin.Limits.Memory)
	return p.respond(request, answer, err)
}

func (p *Phase) operatorWrite(ctx context.Context, sent wire.Request) (json.RawMessage, error) {
	request, verb, err := parseRequest(sent)
	if err != nil {
		return nil, err
	}
	if sent.Method == http.MethodGet {
		return nil, badRequest("GET is not a write")
	}
	t, err := p.authorizeRequest(ctx, &request, verb)
	if err == nil && request.Subresource == "" && (verb == grant.Update || request.ContentType == string(types.ApplyYAMLPatchType)) {
		err = p.checkMayCreate(ctx, t)
	}
	if err == nil && request.Deletes() && !request.IsDryRun() {
		err = t.children.CheckOperatorDelete(ctx, p.plugin.Identity, request)
	}
	if err != nil {
		return p.respond(request, nil, err)
	}
	p.pass.MetSecrets = p.pass.MetSecrets || request.Subresource == "token"
	answer, object, err := t.session.Write(ctx, request, p.plugin.Limits.Memory)
	if object != nil && object.TypeMeta == p.pass.Object.TypeMeta && object.UID == p.pass.Object.UID {
		p.pass.Object = object // for the phases that follow
	}
	return p.respond(request, answer, err)
}

// checkMayCreate is for an apply or an update, which RBAC holds to the verb create too if the object does not exist.
func (p *Phase) checkMayCreate(ctx context.Context, t *target) error {
	_, denied := p.check(t, grant.Create)
	if denied == nil || t.Resource.GroupKind() == p.pass.Resource.GroupKind() && t.Key == p.pass.Object.Key() && p.pass.Object.UID != "" {
		return nil
	}
	live, err := t.session.Client().Get(ctx, t.Ref)
	if err == nil && live == nil {
		return apierrors.NewNotFound(t.Resource.GroupResource(), t.Key.Name+" ("+denied.Error()+")")
	}
	return err
}

// respond gives the API server's errors to the operator whole, as a [wire.Response].
func (p *Phase) respond(request kube.Request, answer []byte, err error) (json.RawMessage, error) {
	code := http.StatusOK
	if request.Method == http.MethodPost {
		code = http.StatusCreated
	}
	if kube.IsNoKindMatch(err) {
		err = apierrors.NewGenericServerResponse(http.StatusNotFound, request.Method, request.Ref.Resource.GroupResource(), "", "", 0, false)
	}
	if failure, isFromServer := errors.AsType[*apierrors.StatusError](err); isFromServer {
		p.pass.Outage = p.pass.Outage || kube.IsOutage(err)
		status := failure.ErrStatus
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		code = int(status.Code)
		answer, err = json.Marshal(status)
	}
	if err != nil {
		return nil, err
	}
	if !gjson.ValidBytes(answer) {
		return nil, badRequest("the API server's answer is not JSON, which is all that an imported operator can be given")
	}
	return fmt.Appendf(nil, `{"status":%d,"body":%s}`, code, answer), nil
}
