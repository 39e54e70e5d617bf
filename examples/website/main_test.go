package main

import (
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/sdktest"
)

func newWebsite(name string) *Website {
	site := &Website{Metadata: sdk.Metadata{
		APIVersion: "examples.stagehost.dev/v1", Kind: "Website", ObjectMeta: sdk.ObjectMeta{Namespace: "shop", Name: name},
	}}
	site.Spec.HTML, site.Spec.Replicas = "hello", 2
	return site
}

func TestValidate(t *testing.T) {
	for name, want := range map[string]abi.Outcome{"front": abi.OutcomeContinue, "www.front": abi.OutcomeStop, "1st": abi.OutcomeStop} {
		if result := sdktest.New(t).Run(abi.StagePreflight, "validate", newWebsite(name)); result.Outcome != want {
			t.Errorf("%s: %+v", name, result)
		}
	}
}

func TestLifecycle(t *testing.T) {
	host, site := sdktest.New(t), newWebsite("front")
	host.Run(abi.StageNormal, "render", site)
	applied := host.Run(abi.StageNormal, "apply", site).Applied
	if len(applied) != 3 {
		t.Fatalf("applied %v", applied)
	}
	if result := host.Run(abi.StageStatus, "report", site); result.Reason != "RollingOut" {
		t.Errorf("with no replicas: %+v", result)
	}

	var d deployment
	host.Get(applied[1], &d)
	d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.ReadyReplicas = 2, 2, 2
	host.Put(d)
	if result := host.Run(abi.StageStatus, "report", site); result.Outcome != abi.OutcomeContinue || site.Status.ReadyReplicas != 2 {
		t.Errorf("with all replicas: %+v, status %+v", result, site.Status)
	}
	if result := host.Run(abi.StageDelete, "drain", site); result.Reason != "Draining" {
		t.Errorf("with running replicas: %+v", result)
	}
}
