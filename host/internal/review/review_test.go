package review

import (
	"testing"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

const widget = `{"apiVersion":"plugin.bench.stagehost.dev/v1","kind":"Widget","metadata":{"creationTimestamp":"2026-01-02T03:04:05Z",` +
	`"generation":1,"name":"w1","namespace":"default","uid":"0a7d6f0e-5c2b-4c57-9d55-2f1f1c3a7b10"},"spec":{"value":"some value"}}`

func BenchmarkReview(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	wasm, err := testenv.Guest{Package: "host/bench/guest/admit"}.Build(b.Context())
	must(err)
	engine := sandbox.NewEngine(sandbox.Options{Imports: hostcall.Imports()})
	defer engine.Close()
	limits, err := plugin.ResolveLimits(v1alpha1.Limits{})
	must(err)
	artifact, err := plugin.Load(b.Context(), engine, wasm, limits.Sandbox)
	must(err)
	version, err := artifact.Under(v1alpha1.PluginSpec{}, plugin.Network{})
	must(err)
	reviewer := Reviewer{Tracer: noop.Tracer{}, Log: logr.Discard()}
	reviewer.Cache, err = cache.New(b.Context(), offline.New().Config(), cache.Options{})
	must(err)

	for stage, asked := range map[abi.Stage]abi.Request{
		abi.StageMutate:   {Operation: abi.OperationCreate, UserInfo: abi.UserInfo{Username: "admin", Groups: []string{"a", "b"}}},
		abi.StageValidate: {Operation: abi.OperationCreate, UserInfo: abi.UserInfo{Username: "admin", Groups: []string{"a", "b"}}},
		abi.StageConvert:  {APIVersion: "plugin.bench.stagehost.dev/v2"},
	} {
		request := Request{Stage: stage, Request: asked}
		request.Resource, request.Object, err = ParseObject([]byte(widget), "widgets")
		must(err)
		request.Plan = plan.Converting(request.Resource.GroupKind(), &plugin.Serving{State: plugin.Running, Current: version})
		b.Run(string(stage), func(b *testing.B) {
			for b.Loop() {
				if result := reviewer.Review(b.Context(), request); !result.IsAllowed() || len(result.Phases) != 1 {
					b.Fatal(result.Verdict)
				}
			}
		})
	}
}
