package passes

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/fetch"
	"github.com/stagehost/stagehost/sdk/pod"
	"github.com/stagehost/stagehost/sdk/sdktest"
	"github.com/stagehost/stagehost/sdk/tcp"
)

const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.a.test}, spec: {
  group: a.test, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {
    spec: {type: object, required: [owner], properties: {owner: {type: string}, children: {type: array, items: {type: string}}}},
    status: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}]}}`

type thing struct {
	sdk.Metadata
	Spec struct {
		Owner    string   `json:"owner,omitempty"`
		Children []string `json:"children,omitempty"`
	} `json:"spec"`
	Status struct {
		Result string `json:"result,omitempty"`
	} `json:"status"`
}

type group = sdk.Group[*thing]

var (
	a = abi.ObjectRef{APIVersion: "a.test/v1", Kind: "Thing", Name: "a"}
	// phase is what the running test has the plugin do.
	phase func(ctx context.Context, g *group) (string, error)
)

func init() {
	sdk.Register(sdk.Plugin{Name: "things", CRDs: []string{crd}, Permissions: abi.Permissions{
		Kube: []abi.KubeRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"apply", "list"}},
			{APIGroups: []string{""}, Resources: []string{"pods/exec"}, Verbs: []string{"create"}},
		},
		HTTP: []abi.HTTPRule{{Origin: "https://api.test"}},
		TCP:  []abi.TCPRule{{Address: "*.{namespace}.svc:80"}},
	}}, sdk.Provider[*thing]{
		APIVersion: a.APIVersion, Kind: a.Kind,
		Mutate:   sdk.Phases(sdk.Named("default", setOwner)),
		Validate: sdk.Phases(sdk.Named("protect", protect).On(abi.OnDelete)),
		ReconcileNormal: sdk.Phases(sdk.Named("run", func(ctx context.Context, g *group) (err error) {
			g.Object.Status.Result, err = phase(ctx, g)
			return err
		})),
	})
}

func setOwner(_ context.Context, g *group) error {
	if g.Object.Spec.Owner == "" {
		g.Object.Spec.Owner = g.Request.UserInfo.Username
	}
	return nil
}

func protect(_ context.Context, g *group) error {
	if g.Object.Spec.Owner == "root" {
		return sdk.Stop("Protected", "it is root's")
	}
	return nil
}

func with(spec string) string {
	return "{apiVersion: a.test/v1, kind: Thing, metadata: {name: a}, spec: {" + spec + "}}"
}

func TestPruningGenerationsAndDeletion(t *testing.T) {
	phase = func(ctx context.Context, g *group) (string, error) {
		for _, name := range g.Object.Spec.Children {
			child := sdk.Metadata{APIVersion: "v1", Kind: "ConfigMap", ObjectMeta: sdk.ObjectMeta{Name: name}}
			if err := g.Kube.ApplyWith(ctx, abi.ApplyOptions{Retain: new(name == "kept")}, child); err != nil {
				return "", err
			}
		}
		return "", nil
	}
	cluster := sdktest.NewCluster(t, sdktest.Options{})
	expect := func(want string) {
		t.Helper()
		cluster.Settle()
		var object thing
		var children []sdk.Metadata
		cluster.Get(a, &object)
		cluster.List("v1", "ConfigMap", &children)
		got := fmt.Sprint(object.Generation, " ", object.Spec.Owner, ":")
		for _, child := range children {
			got += " " + child.Name
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	cluster.Apply(with("children: [kept, owned, pruned]"))
	expect("1 sdktest: kept owned pruned")
	cluster.Apply(with("children: [owned], owner: root"))
	expect("2 root: kept owned")
	if err := cluster.TryDelete(a); err == nil || !strings.Contains(err.Error(), "it is root's") {
		t.Errorf("the deletion gives %v", err)
	}
	cluster.Apply(with("children: [owned], owner: me"))
	cluster.Delete(a)
	expect("0 : kept")
}

func get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPut, url, nil)
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestWhatAPhaseCanReach(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "over TCP to "+r.Host) }))
	defer server.Close()
	cluster := sdktest.NewCluster(t, sdktest.Options{
		Limits:    sdk.Object{"events": 1},
		ConnectTo: map[string]string{"web.default.svc:80": server.Listener.Addr().String()},
		Fetch: func(r abi.FetchRequest) (abi.FetchResult, error) {
			return abi.FetchResult{Status: http.StatusOK, Body: []byte(r.Method + " " + r.URL)}, nil
		},
		Exec: func(r abi.ExecRequest) (abi.ExecResult, error) {
			return abi.ExecResult{Stdout: []byte("ran in " + r.Namespace + "/" + r.Name)}, nil
		},
	})
	cluster.Apply(with(""), "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}, data: {k: v}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: two}}")
	overTCP := func(url string) func(context.Context, *group) (string, error) {
		return func(ctx context.Context, g *group) (string, error) {
			return get(ctx, &http.Client{Transport: &http.Transport{DialContext: tcp.NewDialer(g).DialContext}}, url)
		}
	}
	overHTTP := func(url string) func(context.Context, *group) (string, error) {
		return func(ctx context.Context, g *group) (string, error) { return get(ctx, fetch.NewClient(g), url) }
	}
	for want, run := range map[string]func(context.Context, *group) (string, error){
		"over TCP to web.default.svc":         overTCP("http://web.default.svc"),
		"only what is in Options.ConnectTo":   overTCP("http://other.default.svc"),
		"no grant to connect to web.else.svc": overTCP("http://web.else.svc"),
		"PUT https://api.test/x":              overHTTP("https://api.test/x"),
		"no grant to reach https://else.test": overHTTP("https://else.test"),
		"ran in default/db": func(ctx context.Context, g *group) (string, error) {
			result, err := pod.Exec(ctx, g, abi.ExecRequest{Name: "db", Command: []string{"true"}})
			return string(result.Stdout), err
		},
		"no grant to get secrets": func(ctx context.Context, g *group) (string, error) {
			return "", g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "v1", Kind: "Secret", Name: "s"}, nil)
		},
		"[{{one}}]": func(ctx context.Context, g *group) (string, error) {
			var found []struct{ Metadata struct{ Name string } }
			err := g.Kube.List(ctx, abi.ListRequest{APIVersion: "v1", Kind: "ConfigMap", FieldSelector: "data.k=v"}, &found)
			return fmt.Sprint(found), err
		},
		"42": func(_ context.Context, g *group) (string, error) {
			values, err := g.CEL.Eval([]string{"6 * 7"})
			return string(values[0].Value), err
		},
		"spec.limits.events": func(_ context.Context, g *group) (string, error) {
			g.Event("One", "")
			g.Event("Two", "")
			return "", nil
		},
	} {
		phase = run
		var object thing
		message := cluster.Settle()[0].Message
		if cluster.Get(a, &object); !strings.Contains(message+object.Status.Result, want) {
			t.Errorf("want %q, got %q and %q", want, message, object.Status.Result)
		}
	}
}

// failing keeps the failure of a test.
type failing struct {
	testing.TB
	message string
}

func (f *failing) Fatal(args ...any) {
	f.message = fmt.Sprint(args...)
	runtime.Goexit()
}

func TestWhatFailsATest(t *testing.T) {
	for want, c := range map[string]struct {
		options sdktest.Options
		phase   func(context.Context, *group) (string, error)
	}{
		"a phase panicked: oh":     {phase: func(context.Context, *group) (string, error) { panic("oh") }},
		"still change after":       {phase: func(context.Context, *group) (string, error) { return time.Now().String(), nil }},
		"more than it is granted":  {options: sdktest.Options{Grants: sdk.Object{}}},
		`unknown field "limits.x"`: {options: sdktest.Options{Limits: sdk.Object{"x": 1}}},
	} {
		phase = c.phase
		f, done := &failing{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			cluster := sdktest.NewCluster(f, c.options)
			cluster.Apply(with(""))
			cluster.Settle()
		}()
		if <-done; !strings.Contains(f.message, want) {
			t.Errorf("want %q, got %q", want, f.message)
		}
	}
}
