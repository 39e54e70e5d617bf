package plugin

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

func TestPluginHealth(t *testing.T) {
	revision := v1alpha1.Revision{Version: "1", Digest: "d"}
	running := &plugin.Serving{State: plugin.Running, Current: &plugin.Version{Revision: revision}}
	onTrial := &plugin.Serving{State: plugin.Running, Current: running.Current, OnTrial: true}
	broken, proven := &plugin.Serving{State: plugin.Broken}, catalog.History{LastGood: &revision}
	waits := func(reason rollout.WaitReason) rollout.Wait {
		return rollout.Wait{Reason: reason, Message: "the cause"}
	}
	for name, c := range map[string]struct {
		progress catalog.Progress
		problem  *health.Report
		want     string
	}{
		"serving":            {progress: catalog.Progress{Serving: running}, want: "true Serving version 1 (d) serves"},
		"no file":            {progress: catalog.Progress{Serving: &plugin.Serving{State: plugin.Absent}}, want: "false Absent it has no spec.source"},
		"does not load":      {progress: catalog.Progress{Serving: broken, Refusal: errors.New("junk")}, want: "false LoadFailed"},
		"the next does not":  {progress: catalog.Progress{Serving: running, Refusal: errors.New("junk")}, want: "false RolledBack rolled back to version 1"},
		"ungranted":          {progress: catalog.Progress{Serving: running, Refusal: &plugin.MissingGrants{}}, want: "false GrantsMissing"},
		"nothing to go back": {progress: catalog.Progress{Serving: broken, History: catalog.History{RolledBack: &v1alpha1.Rollback{}}}, want: "false RolledBack"},
		"a type's problem":   {progress: catalog.Progress{Serving: running}, problem: new(health.NotReady("Conflict", "taken")), want: "false Conflict taken"},
		"on probation":       {progress: catalog.Progress{Serving: onTrial, Wait: waits(rollout.WaitTime)}, want: "true Probation"},
		"needs approval":     {progress: catalog.Progress{Serving: onTrial, Wait: waits(rollout.WaitApproval)}, want: "false ApprovalNeeded"},
		"a crashing first":   {progress: catalog.Progress{Serving: onTrial, Wait: waits(rollout.WaitCrashes)}, want: "false Probation"},
		"poisoned objects":   {progress: catalog.Progress{Serving: onTrial, Wait: waits(rollout.WaitCrashes), History: proven}, want: "true Probation"},
	} {
		report := pluginHealth(&v1alpha1.Plugin{}, catalog.Offer{}, c.progress, c.problem)
		if got := fmt.Sprintln(report.IsReady, report.Reason, report.Message); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheBackupCountsOnlyWithNoStatus(t *testing.T) {
	backup := backupOf(v1alpha1.PluginStatus{LastGood: &v1alpha1.Revision{Digest: "backup"}})
	obj := &v1alpha1.Plugin{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{annotationRollout: backup}}}
	for want, own := range map[string]v1alpha1.ShardStatus{"backup": {}, "status": {LastGood: &v1alpha1.Revision{Digest: "status"}}} {
		if got := historyOf(obj, own).LastGood.Digest; got != want {
			t.Errorf("got the version of the %s, want that of the %s", got, want)
		}
	}
}
