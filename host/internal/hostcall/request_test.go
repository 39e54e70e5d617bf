package hostcall

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

var requests = []struct{ request, want string }{
	{"GET /api/v1/namespaces/a/secrets/b", "get /secrets/ a/b"},
	{"GET /api/v1/secrets?fieldSelector=metadata.name%3Db", "list /secrets/ /"},
	{"GET /api/v1/namespaces/a", "get /namespaces/ /a"},
	{"PUT /api/v1/namespaces/a/finalize", "update /namespaces/finalize /a"},
	{"POST /apis/apps/v1/namespaces/a/deployments", "create apps/deployments/ a/"},
	{"PATCH /apis/apps/v1/namespaces/a/deployments/b/scale", "patch apps/deployments/scale a/b"},
	{"DELETE /api/v1/namespaces/a/pods/b", "delete /pods/ a/b"},
	{"DELETE /api/v1/namespaces/a/pods", "deletecollection /pods/ a/"},
	{"GET /apis/apps/v1", " // /"},
	{"GET /version", " // /"},

	{"GET /api/v1/secrets?watch=true", "only through a controller's sources"},
	{"GET /api/v1/watch/secrets", "only through a controller's sources"},
	{"POST /api/v1/namespaces/a/pods/b/exec", "cannot make the request"},
	{"GET /api/v1/nodes/a/proxy", "cannot make the request"},
	{"GET /api/v1/proxy/nodes/a", "cannot make the request"},
	{"GET /api/v1/nodes/a/proxy/pods", "only for resources and discovery"},
	{"GET /api/v1/namespaces/a/configmaps/../secrets/b", "only for resources and discovery"},
	{"GET /metrics", "only for resources and discovery"},
	{"POST /apis/apps", "only for resources and discovery"},
	{"POST /api/v1/namespaces/a/pods?fieldManager=stagehost", "is the host's"},
}

func sentAs(line string) wire.Request {
	method, target, _ := strings.Cut(line, " ")
	path, query, _ := strings.Cut(target, "?")
	return wire.Request{Method: method, Path: path, Query: query}
}

func TestARequestIsReadAsRBACWouldReadIt(t *testing.T) {
	for _, test := range requests {
		request, verb, err := parseRequest(sentAs(test.request))
		ref := request.Ref
		got := fmt.Sprintf("%s %s/%s/%s %s", verb, ref.Resource.Group, ref.Resource.Plural, request.Subresource, ref.Key)
		if err != nil && !strings.Contains(err.Error(), test.want) || err == nil && got != test.want {
			t.Errorf("%s gives %q, %v; want %q", test.request, got, err, test.want)
		}
	}
}

func FuzzParseRequest(f *testing.F) {
	for _, test := range requests {
		f.Add(test.request)
	}
	f.Fuzz(func(t *testing.T, line string) {
		request, verb, err := parseRequest(sentAs(line))
		if err != nil {
			return
		}
		isRead := verb == "" || verb == grant.Get || verb == grant.List
		if isRead != (request.Method == http.MethodGet) {
			t.Errorf("%q has verb %q", line, verb)
		}
		if ref := request.Ref; strings.Contains(ref.Resource.Plural+ref.Key.Namespace+ref.Key.Name+request.Subresource, "/") {
			t.Errorf("%q gives %+v", line, request)
		}
	})
}

func TestOtherPluginsCannotCallAnOperatorsImports(t *testing.T) {
	for _, name := range []string{wire.ImportRead, wire.ImportGet, wire.ImportWrite, wire.ImportEvent, wire.ImportMetrics} {
		f := newFixture(t, "*", false)
		f.plugin.Informers = nil
		if reason := f.call(t, abi.StageNormal, name); reason != abi.ReasonForbidden || f.effects > 0 {
			t.Errorf("%s gives reason %q, and has %d effects", name, reason, f.effects)
		}
	}
}

func TestDeletesAreComparedByWhatTheyTake(t *testing.T) {
	parsed := func(line, body string) kube.Request {
		sent := sentAs(line)
		sent.Text = body
		request, _, err := parseRequest(sent)
		if err != nil {
			t.Fatal(err)
		}
		return request
	}
	const pods = "DELETE /api/v1/namespaces/a/pods"
	if parsed(pods, "").DeletedRef() == parsed(pods+"?labelSelector=app", "").DeletedRef() {
		t.Error("a delete of all Pods is taken for one of some")
	}
	if parsed(pods+"/b?dryRun=All", `{"dryRun":["All"],"dryRun":[]}`).IsDryRun() {
		t.Error("a delete that the API server would carry out is taken for a dry run")
	}
}
