package sdktest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/sdktest"
)

func label(_ context.Context, g *sdk.Group[*sdk.Metadata]) error {
	g.SetLabel("tier", "web")
	g.SetAnnotation("note", "kept")
	return nil
}

func TestWhatPreflightSetsIsOnTheObject(t *testing.T) {
	service := &sdk.Metadata{APIVersion: "v1", Kind: "Service"}
	service.Namespace, service.Name, service.Labels = "default", "a", map[string]string{"own": "yes"}
	sdktest.New(t).Run(abi.StagePreflight, "label", service)
	if got := fmt.Sprint(service.Labels, service.Annotations); got != "map[own:yes tier:web] map[note:kept]" {
		t.Errorf("it has %s", got)
	}
}

func expire(ctx context.Context, g *sdk.Group[*sdk.Metadata]) error {
	_, err := g.Kube.Delete(ctx, abi.DeleteRequest{ObjectRef: g.Ref()})
	return err
}

func TestAPhaseMayDeleteItsOwnObject(t *testing.T) {
	service := &sdk.Metadata{APIVersion: "v1", Kind: "Service"}
	service.Namespace, service.Name = "default", "a"
	host := sdktest.New(t)
	result := host.Run(abi.StageNormal, "expire", service)
	isLeft := host.Get(abi.ObjectRef{APIVersion: "v1", Kind: "Service", Namespace: "default", Name: "a"}, &sdk.Metadata{})
	if result.Outcome != abi.OutcomeContinue || isLeft {
		t.Errorf("got %+v, and the object is left: %v", result, isLeft)
	}
}
