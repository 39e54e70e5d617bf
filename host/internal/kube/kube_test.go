package kube

import (
	"bytes"
	"errors"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

func TestOutagesAreToldFromRefusals(t *testing.T) {
	internal := func(message string) error { return apierrors.NewInternalError(errors.New(message)) }
	for err, want := range map[error]string{
		errors.New("connection refused"):                             "outage",
		apierrors.NewTooManyRequests("", 1):                          "outage",
		internal("failed calling webhook"):                           "outage",
		apierrors.NewConflict(schema.GroupResource{}, "a", nil):      "transient",
		apierrors.NewForbidden(schema.GroupResource{}, "a", nil):     "refusal",
		internal("failed to create typed patch object"):              "refusal",
		internal("etcdserver: request is too large"):                 "refusal",
		internal("trying to send message larger than max (3 vs. 2)"): "refusal",
	} {
		if IsOutage(err) != (want == "outage") || IsRefusal(err) != (want == "refusal") {
			t.Errorf("%v: outage %t, refusal %t; want %s", err, IsOutage(err), IsRefusal(err), want)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestARequestIsMadeAsItsIdentity(t *testing.T) {
	var got string
	config := &rest.Config{
		Host:        "http://offline.invalid",
		Impersonate: rest.ImpersonationConfig{UserName: "admin", Groups: []string{"masters"}},
		Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
			got = request.Header.Get("Impersonate-User") + " " + request.Header.Get("Impersonate-Group")
			return nil, errors.New("seen")
		}),
	}
	for _, c := range []struct {
		cluster  string
		identity Identity
		want     string
	}{
		{"", Host, "admin masters"},
		{"", IdentityOf("ns/a"), "system:serviceaccount:ns:a "},
		{"workload", IdentityOf("ns/a"), "admin masters"},
	} {
		connection, err := Connect(config, c.cluster, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = connection.As(c.identity).Get(t.Context(), Ref{Resource: Secrets})
		if got != c.want {
			t.Errorf("%v in cluster %q is %q, want %q", c.identity, c.cluster, got, c.want)
		}
	}
}

func TestThereIsNoDefaultIdentity(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("nobody was given a client")
		}
	}()
	(&Connection{}).As(Identity{})
}

func TestPrecondition(t *testing.T) {
	for want, patch := range map[string]Patch{
		"":  {Type: types.MergePatchType, Data: []byte(`{"data":{"resourceVersion":"9"}}`)},
		"1": {Type: types.MergePatchType, Data: []byte(`{}`), IfVersion: "1"},
		"2": {Type: types.MergePatchType, Data: []byte(`{"metadata":{"resourceVersion":"2"}}`)},
		"3": {Type: types.JSONPatchType, Data: []byte(`[{"path":"/a","value":"9"},{"op":"test","path":"/metadata/resourceVersion","value":"3"}]`)},
	} {
		if got := patch.Precondition(); got != want {
			t.Errorf("%s: got %q, want %q", patch.Data, got, want)
		}
	}
}

func withManagers(entries string) []byte {
	return []byte(`{"metadata":{"name":"a","labels":{"a":"b"},"managedFields":[` + entries + `]},"data":{"k":"dg=="}}`)
}

const hostsApply = `{"manager":"stagehost","operation":"Apply","fieldsV1":{"f:data":{"f:k":{}}}}`

func TestWhatManagedFieldsSayOfOrphaning(t *testing.T) {
	for entries, want := range map[string]OrphanWatch{
		``:                     Unwatched,
		hostsApply:             Unwatched,
		`{"manager":"velero"}`: NeverServed,
		`{"manager":"stagehost-orphan-watch","fieldsV1":` + orphanWatchFields + `}`: Watching,
		`{"manager":"stagehost-orphan-watch","fieldsV1":{}}`:                        Tripped,
	} {
		object, err := ParseObject(Secrets, withManagers(entries))
		if err != nil || object.Managers.OrphanWatch != want || bytes.Contains(object.Body, []byte("managedFields")) {
			t.Errorf("%s: got %+v, %v; want state %d", entries, object, err, want)
		}
	}
}

func BenchmarkParseObject(b *testing.B) {
	data := withManagers(hostsApply)
	for b.Loop() {
		if _, err := ParseObject(Secrets, data); err != nil {
			b.Fatal(err)
		}
	}
}
