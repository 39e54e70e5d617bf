package webhook

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"

	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
)

const (
	admission  = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":`
	conversion = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","request":`
	thing      = `{"apiVersion":"a.test/v1","kind":"Thing"}`
)

var requests = []struct{ path, body, want string }{
	{"/validate/p", ``, "400 the review cannot be read: unexpected end"},
	{"/validate/p", `{"kind":"Pod"}`, `400 the review cannot be read: it is a "Pod" of ""`},
	{"/validate/p", admission + `null}`, "no request.uid"},
	{"/mutate/p/n", admission + `{"uid":"u","operation":"CONNECT"}}`, `operation "CONNECT" is not`},
	{"/mutate/p", admission + `{"uid":"u","operation":"CREATE","object":[]}}`, "request.object: it is not a JSON object"},
	{"/mutate/p", admission + `{"uid":"u","operation":"DELETE"}}`, "request.oldObject: it is not a JSON object"},
	{"/mutate/p", admission + `{"uid":"u","operation":"CREATE","object":` + thing + `}}`, `"uid":"u","allowed":true`},
	{"/convert/p", admission + `{}}`, "not a ConversionReview"},
	{"/convert/p", conversion + `{"uid":"u"}}`, "desiredAPIVersion"},
	{"/convert/p", conversion + `{"uid":"u","desiredAPIVersion":"a.test/v2","objects":[1]}}`, "request.objects[0]"},
	{"/convert/p", conversion + `{"uid":"u","desiredAPIVersion":"a.test/v2","objects":[` + thing + `]}}`, "there is no plugin p"},
}

// serverWithNoPlugins returns a function that gives the status and the body of an answer.
func serverWithNoPlugins(t testing.TB) func(path, body string) string {
	plugins := catalog.New(catalog.Options{})
	ctx := t.Context()
	plugins.Start(ctx)
	connected := make(chan struct{})
	close(connected)
	s := New(Options{Catalog: plugins, Records: &typed.ProviderTypes{}, Connected: connected, Log: logr.Discard()})
	return func(path, body string) string {
		answer := httptest.NewRecorder()
		s.http.Handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body)))
		return fmt.Sprint(answer.Code, " ", answer.Body)
	}
}

func TestAMalformedReviewIsExplained(t *testing.T) {
	post := serverWithNoPlugins(t)
	for _, r := range requests {
		if got := post(r.path, r.body); !strings.Contains(got, r.want) {
			t.Errorf("%s %s: %s", r.path, r.body, got)
		}
	}
}

func FuzzReviews(f *testing.F) {
	for _, r := range requests {
		f.Add(r.body)
	}
	post := serverWithNoPlugins(f)
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{"/mutate/p", "/convert/p", "/probe"} {
			if got := post(path, body); !strings.HasPrefix(got, "200 {") && !strings.HasPrefix(got, "400 the review") {
				t.Errorf("%s: %s", path, got)
			}
		}
	})
}
