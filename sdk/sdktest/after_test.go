package sdktest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/sdktest"
)

func later(context.Context, *sdk.Group[sdk.Object]) error {
	return fmt.Errorf("asking: %w", sdk.After(time.Minute, sdk.Wait("Busy", "not now")))
}

func TestADelaySurvivesWrapping(t *testing.T) {
	got := sdktest.New(t).Run(abi.StageNormal, "later", &sdk.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": sdk.Object{"name": "a", "namespace": "default"}})
	if got.Outcome != abi.OutcomeWait || got.Reason != "Busy" || got.Message != "asking: not now" || got.RequeueAfter == nil || *got.RequeueAfter != time.Minute {
		t.Errorf("got %+v", got)
	}
}
