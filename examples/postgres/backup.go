package main

import (
	"cmp"
	"context"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/metrics"
	"github.com/stagehost/stagehost/sdk/schedule"
)

// dump gives a file its name only once it is whole.
const dump = `pg_dumpall --file "/backups/$0.part" && mv "/backups/$0.part" "/backups/$0.sql"`

type job struct {
	sdk.Metadata
	Spec   o `json:"spec"`
	Status struct {
		CompletionTime *time.Time `json:"completionTime"`
	} `json:"status,omitzero"`
}

// backUp applies the Job of the last time that has come, and so has the host prune the one before.
func backUp(ctx context.Context, g *group) error {
	backup := g.Object.Spec.Backup
	if backup == nil {
		return nil
	}
	times, err := schedule.Parse(backup.Schedule, backup.TimeZone)
	if err != nil {
		return err
	}
	due := schedule.Requeue(g, times)
	if due.Before(g.Object.CreationTimestamp) {
		return nil
	}
	volume, err := applyClaim(ctx, g, "backups")
	if err != nil {
		return err
	}
	name := g.Object.Name + "-" + due.UTC().Format("20060102-1504")
	container := o{
		"name": "dump", "image": image(g), "command": []string{"sh", "-c", dump, name},
		"env":          []o{{"name": "PGHOST", "value": host(g)}, {"name": "PGUSER", "value": superuser}, passwordVariable(g, "PGPASSWORD")},
		"volumeMounts": []o{{"name": "backups", "mountPath": "/backups"}},
	}
	latest := &job{
		Metadata: sdk.Metadata{APIVersion: "batch/v1", Kind: "Job", ObjectMeta: sdk.ObjectMeta{Name: name}},
		Spec:     o{"template": o{"spec": o{"restartPolicy": "Never", "containers": []o{container}, "volumes": []o{volume}}}},
	}
	err = g.Kube.ApplyWith(ctx, abi.ApplyOptions{CreateOnly: true}, latest)
	g.Object.Status.LastBackup = cmp.Or(latest.Status.CompletionTime, g.Object.Status.LastBackup)
	return err
}

// reportBackupAge is a status phase, so it runs however the others have ended.
func reportBackupAge(_ context.Context, g *group) error {
	if g.Object.Spec.Backup == nil && g.Object.Status.LastBackup == nil {
		return nil
	}
	since := cmp.Or(g.Object.Status.LastBackup, &g.Object.CreationTimestamp)
	metrics.Set(g, "postgres_backup_age_seconds", time.Since(*since).Seconds(), nil)
	g.RequeueAfter(time.Minute)
	return nil
}
