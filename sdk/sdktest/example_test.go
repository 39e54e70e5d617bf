package sdktest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/sdktest"
)

type Greeting struct {
	sdk.Metadata
	Spec struct {
		Text string `json:"text"`
	} `json:"spec"`
}

func publish(ctx context.Context, g *sdk.Group[*Greeting]) error {
	g.RemoveCondition("Draft")
	return g.Kube.Apply(ctx, sdk.Object{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": sdk.Object{"name": g.Object.Name},
		"data":     sdk.Object{"text": g.Object.Spec.Text},
	})
}

// A module holds one plugin, so the package's other tests use this one too.
func init() {
	sdk.Register(sdk.Plugin{Name: "greeter"},
		sdk.Provider[*Greeting]{APIVersion: "example.com/v1", Kind: "Greeting", ReconcileNormal: sdk.Phases(sdk.Named("publish", publish))},
		sdk.Provider[sdk.Object]{APIVersion: "v1", Kind: "ConfigMap", ReconcileNormal: sdk.Phases(sdk.Named("later", later))},
		sdk.Provider[*sdk.Metadata]{
			APIVersion: "v1", Kind: "Service",
			PreflightChecks: sdk.Phases(sdk.Named("label", label)),
			ReconcileNormal: sdk.Phases(sdk.Named("expire", expire)),
		},
	)
}

func Example() {
	greeting := &Greeting{}
	greeting.APIVersion, greeting.Kind = "example.com/v1", "Greeting"
	greeting.Namespace, greeting.Name = "default", "hello"
	greeting.Spec.Text = "Hello!"

	host := sdktest.New(t) // t is the test's *testing.T
	result := host.Run(abi.StageNormal, "publish", greeting)

	var child struct{ Data map[string]string }
	host.Get(result.Applied[0], &child)
	fmt.Println(result.Outcome, result.Applied[0].Kind, child.Data["text"], result.RemovedConditions)
	// Output: continue ConfigMap Hello! [Draft]
}

// t stands in for the one that an example does not have.
var t exampleT

type exampleT struct{ testing.TB }

func (exampleT) Helper()                  {}
func (exampleT) Context() context.Context { return context.Background() }
