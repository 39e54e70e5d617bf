package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/sdktest"
)

var (
	shop   = abi.ObjectRef{APIVersion: "examples.stagehost.dev/v1", Kind: "Postgres", Name: "shop"}
	server = abi.ObjectRef{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "shop"}
	claim  = abi.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: "shop-data"}
	secret = abi.ObjectRef{APIVersion: "v1", Kind: "Secret", Name: "shop.postgres"}
)

// shopWith is from long ago, so that a backup is due.
func shopWith(spec string) string {
	return `{apiVersion: examples.stagehost.dev/v1, kind: Postgres, metadata: {name: shop, creationTimestamp: "2020-01-01T00:00:00Z"}, spec: {` + spec + `}}`
}

func start(t *testing.T, spec string) *sdktest.Cluster {
	t.Parallel()
	cluster := sdktest.NewCluster(t, sdktest.Options{})
	cluster.Apply(shopWith(spec))
	if passes := cluster.Settle(); passes[0].Reason != "Starting" {
		t.Fatalf("%+v", passes)
	}
	return cluster
}

func passwordIn(cluster *sdktest.Cluster) string {
	var stored struct{ Data map[string][]byte }
	cluster.Get(secret, &stored)
	return string(stored.Data["password"])
}

func TestDataSurvivesADelete(t *testing.T) {
	cluster := start(t, "")
	before := passwordIn(cluster)
	cluster.Delete(shop)
	cluster.Settle()
	if cluster.Get(shop, nil) || cluster.Get(server, nil) || !cluster.Get(claim, nil) {
		t.Error("the object and its server should go, and the claim should stay")
	}

	cluster.Apply(shopWith(""))
	cluster.Settle()
	if after := passwordIn(cluster); !cluster.Get(server, nil) || after != before || after == "" {
		t.Errorf("a new object of the same name has password %q, and not %q", after, before)
	}
}

func TestThePolicyCanDeleteTheData(t *testing.T) {
	cluster := start(t, "deletionPolicy: Delete")
	cluster.Delete(shop)
	cluster.Settle()
	for _, ref := range []abi.ObjectRef{shop, server, claim, secret} {
		if cluster.Get(ref, nil) {
			t.Errorf("the %s is still there", ref.Kind)
		}
	}
}

func TestALostPasswordIsNotReplaced(t *testing.T) {
	cluster := start(t, "")
	cluster.Delete(secret)
	if passes := cluster.Settle(); passes[0].Reason != "PasswordLost" || cluster.Get(secret, nil) || !cluster.Get(server, nil) {
		t.Errorf("%+v", passes)
	}
}

func TestALostClaimIsNotReplacedByAnEmptyOne(t *testing.T) {
	cluster := start(t, "")
	cluster.Delete(claim)
	if passes := cluster.Settle(); passes[0].Reason != "DataLost" || cluster.Get(claim, nil) {
		t.Errorf("%+v", passes)
	}
	cluster.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shop-data}, spec: {volumeName: restored}}`)
	if passes := cluster.Settle(); passes[0].Reason != "Starting" {
		t.Errorf("with a restored claim: %+v", passes)
	}
}

func TestAnotherVersionDoesNotStartOnOldData(t *testing.T) {
	cluster := start(t, "version: 15")
	cluster.Delete(shop)
	cluster.Settle()
	cluster.Apply(shopWith(""))
	if passes := cluster.Settle(); passes[0].Reason != "OtherVersion" || cluster.Get(server, nil) {
		t.Errorf("%+v", passes)
	}
}

func TestAResizeLeavesTheServerAlone(t *testing.T) {
	cluster := start(t, "")
	var before, after sdk.Metadata
	var resized struct {
		Spec struct {
			Resources struct{ Requests map[string]string }
		}
	}
	cluster.Get(server, &before)
	cluster.Apply(shopWith("storage: 5Gi"))
	cluster.Settle()
	cluster.Get(server, &after)
	cluster.Get(claim, &resized)
	if after.ResourceVersion != before.ResourceVersion || resized.Spec.Resources.Requests["storage"] != "5Gi" {
		t.Errorf("the StatefulSet went from version %s to %s, and the claim has %v", before.ResourceVersion, after.ResourceVersion, resized)
	}
}

func TestWhatIsRefused(t *testing.T) {
	cluster := start(t, "")
	for spec, want := range map[string]string{
		"storage: 500Mi":                      "a claim cannot shrink",
		"version: 18":                         "another major version",
		"storageClassName: fast":              "cannot change its class",
		"roles: [postgres]":                   "spec.roles[0]",
		"roles: ['a; DROP']":                  "should match",
		"databases: [{name: a, owner: b}]":    "b is not in spec.roles",
		"backup: {schedule: daily}":           "is not a schedule",
		"backup: {schedule: '@daily', tz: x}": "has no field spec.backup.tz",
	} {
		if err := cluster.TryApply(shopWith(spec)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", spec, err)
		}
	}
}

func TestBackupsAndTheirAge(t *testing.T) {
	cluster := start(t, "backup: {schedule: '@yearly'}")
	var jobs []sdk.Metadata
	cluster.List("batch/v1", "Job", &jobs)
	if len(jobs) != 1 || !strings.HasSuffix(jobs[0].Name, "0101-0000") {
		t.Fatalf("%+v", jobs)
	}
	cluster.SetStatus(abi.ObjectRef{APIVersion: "batch/v1", Kind: "Job", Name: jobs[0].Name}, o{"completionTime": time.Now().Add(-time.Hour)})
	cluster.Settle()
	age := cluster.Metrics()[`postgres_backup_age_seconds{name="shop",namespace="default",plugin="postgres"}`]
	if age < 3600 || age > 7200 {
		t.Errorf("%v", cluster.Metrics())
	}

	cluster.Delete(shop)
	cluster.Settle()
	if len(cluster.Metrics()) > 0 || !cluster.Get(abi.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: "shop-backups"}, nil) {
		t.Errorf("the gauge should go and the backups stay: %v", cluster.Metrics())
	}
}
