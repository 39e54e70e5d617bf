package main

import (
	"slices"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/sdktest"
)

func TestCopiesGoOnlyWhereInvited(t *testing.T) {
	namespace := func(name, from string) sdk.Metadata {
		return sdk.Metadata{APIVersion: "v1", Kind: "Namespace", ObjectMeta: sdk.ObjectMeta{Name: name, Labels: map[string]string{optInLabel: from}}}
	}
	login := sdk.ObjectMeta{Namespace: "home", Name: "login"}
	sync := &SecretSync{Metadata: sdk.Metadata{APIVersion: "examples.stagehost.dev/v1", Kind: "SecretSync", ObjectMeta: login}}
	sync.Spec.SecretName = "login"
	host := sdktest.New(t, namespace("home", "home"), namespace("friend", "home"), namespace("stranger", "elsewhere"))
	if result := host.Run(abi.StageNormal, "copy", sync); result.Reason != "SecretMissing" {
		t.Errorf("with no Secret: %+v", result)
	}

	host.Put(secret{Metadata: sdk.Metadata{APIVersion: "v1", Kind: "Secret", ObjectMeta: login}, Data: map[string]string{"k": "MQ=="}})
	result := host.Run(abi.StageNormal, "copy", sync)
	var copied secret
	if len(result.Applied) != 1 || !host.Get(result.Applied[0], &copied) || copied.Data["k"] != "MQ==" || !slices.Equal(sync.Status.Namespaces, []string{"friend"}) {
		t.Errorf("%+v, copy %+v, status %+v", result, copied, sync.Status)
	}
}
