package main

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/sdktest"
)

func newWebsite(name string) *Website {
	site := &Website{Metadata: sdk.Metadata{
		APIVersion: apiVersion, Kind: "Website", ObjectMeta: sdk.ObjectMeta{Namespace: "shop", Name: name},
	}}
	site.Spec.HTML, site.Spec.Server.Image, site.Spec.Server.Replicas = "hello", "nginx", 2
	return site
}

func TestValidate(t *testing.T) {
	for name, want := range map[string]abi.Outcome{"front": abi.OutcomeContinue, "www.front": abi.OutcomeStop, "1st": abi.OutcomeStop} {
		if result := sdktest.New(t).Run(abi.StagePreflight, "validate", newWebsite(name)); result.Outcome != want {
			t.Errorf("%s: %+v", name, result)
		}
	}
}

func TestValidationNamesEveryField(t *testing.T) {
	site := newWebsite("1st")
	site.Spec.Server.Image = "nginx latest"
	result := sdktest.New(t).Run(abi.StageValidate, "validate", site)
	if len(result.Fields) != 2 || result.Fields[0].Field != "metadata.name" || result.Fields[1].Field != "spec.server.image" {
		t.Errorf("%+v", result)
	}
}

func TestARoundTripLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string { return []string{"", "a", "<p>\"é\"\n&\u2028</p>", "~/"}[random.IntN(4)] }
	for range 500 {
		server := sdk.Object{"image": text(), "replicas": float64(random.IntN(3))}
		object := sdk.Object{
			"apiVersion": apiVersion, "kind": "Website",
			"metadata": sdk.Object{"name": "a", "uid": "u", "annotations": sdk.Object{"k": text()}, "deletionGracePeriodSeconds": 0.0},
			"spec":     sdk.Object{"html": text(), "server": server},
			"status": sdk.Object{
				"url": "u" + text(), "readyReplicas": float64(random.IntN(3)), "observedGeneration": float64(random.IntN(3)),
				"conditions": []any{sdk.Object{"type": "Ready", "message": text()}},
			},
		}
		home, away := apiVersion, apiVersionV1
		if random.IntN(2) == 0 {
			home, away = away, home
			object["apiVersion"], object["spec"] = home, server
			server["html"] = text()
		}
		var there, back sdk.Object
		host := sdktest.New(t)
		host.Convert(object, away, &there)
		host.Convert(there, home, &back)
		if there["apiVersion"] != away || !reflect.DeepEqual(back, object) {
			t.Fatalf("from %v\nthrough %v\nto %v", object, there, back)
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

func TestWholePassesInEitherVersion(t *testing.T) {
	cluster := sdktest.NewCluster(t, sdktest.Options{})
	cluster.Apply(`{apiVersion: examples.stagehost.dev/v1, kind: Website, metadata: {name: front}, spec: {html: hello, replicas: 2}}`)
	if passes := cluster.Settle(); len(passes) != 1 || passes[0].Reason != "RollingOut" || passes[0].RequeueAfter == 0 {
		t.Fatalf("%+v", passes)
	}
	pods := abi.ObjectRef{APIVersion: "apps/v1", Kind: "Deployment", Name: "front"}
	cluster.SetStatus(pods, sdk.Object{"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2})
	cluster.Settle()
	site := abi.ObjectRef{APIVersion: apiVersionV1, Kind: "Website", Name: "front"}
	var old struct {
		Spec   struct{ Replicas int }
		Status status
	}
	if cluster.Get(site, &old); old.Spec.Replicas != 2 || old.Status.ReadyReplicas != 2 {
		t.Errorf("%+v", old)
	}

	cluster.Delete(site)
	if passes := cluster.Settle(); passes[0].Reason != "Draining" {
		t.Errorf("%+v", passes)
	}
	cluster.SetStatus(pods, sdk.Object{"replicas": 0})
	if cluster.Settle(); cluster.Get(site, nil) || cluster.Get(pods, nil) {
		t.Error("the Website or its Deployment is still there")
	}
}
