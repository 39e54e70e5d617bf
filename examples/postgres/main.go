// Command postgres runs a PostgreSQL server for each Postgres object, with its roles, databases and backups.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/schedule"
)

type (
	group = sdk.Group[*Postgres]
	o     = sdk.Object
)

//go:embed crd.yaml
var crd string

func init() {
	sdk.Register(sdk.Plugin{
		Name: "postgres", Version: "0.1.0", CRDs: []string{crd},
		Permissions: abi.Permissions{
			Kube: []abi.KubeRule{
				{APIGroups: []string{""}, Resources: []string{"secrets", "persistentvolumeclaims"}, Verbs: []string{"get", "apply", "delete"}},
				{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims"}, Verbs: []string{"adopt"}},
				{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"apply"}},
				{APIGroups: []string{"apps"}, Resources: []string{"statefulsets"}, Verbs: []string{"get", "apply"}},
				{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"apply"}},
			},
			TCP: []abi.TCPRule{{Address: "*.{namespace}.svc:5432"}},
		},
	}, sdk.Provider[*Postgres]{
		APIVersion: "examples.stagehost.dev/v1", Kind: "Postgres",
		Validate:        sdk.Phases(sdk.Named("validate", validate).AsValidation().Optional()),
		PreflightChecks: sdk.Phases(sdk.Named("validate", validate), sdk.Named("data", checkData)),
		ReconcileNormal: sdk.Phases(sdk.Named("server", applyServer), sdk.Named("backup", backUp), sdk.Named("sql", runSQL)),
		ReportStatus:    sdk.Phases(sdk.Named("report", reportBackupAge)),
		ReconcileDelete: sdk.Phases(sdk.Named("data", deleteData)),
	})
}

func main() {}

// validate has the rules that the markers in types.go cannot give.
func validate(_ context.Context, g *group) error {
	const maxName = 40 // a Job's name adds to it
	var problems []error
	if name := g.Object.Name; len(name) > maxName || strings.Contains(name, ".") || name[0] < 'a' {
		problems = append(problems, sdk.Invalid("metadata.name", "start with a letter, and use no dots and at most %d characters", maxName))
	}
	spec := g.Object.Spec
	for i, role := range spec.Roles {
		if role == superuser || role == "public" || role == "none" || strings.HasPrefix(role, "pg_") {
			problems = append(problems, sdk.Invalid(fmt.Sprintf("spec.roles[%d]", i), "%s is reserved by PostgreSQL", role))
		}
	}
	for i, database := range spec.Databases {
		if !slices.Contains(spec.Roles, database.Owner) {
			problems = append(problems, sdk.Invalid(fmt.Sprintf("spec.databases[%d].owner", i), "%s is not in spec.roles", database.Owner))
		}
		if database.Name == superuser || database.Name == "template0" || database.Name == "template1" {
			problems = append(problems, sdk.Invalid(fmt.Sprintf("spec.databases[%d].name", i), "%s is PostgreSQL's own", database.Name))
		}
	}
	if spec.Backup != nil {
		if _, err := schedule.Parse(spec.Backup.Schedule, spec.Backup.TimeZone); err != nil {
			problems = append(problems, sdk.Invalid("spec.backup", "%v", err))
		}
	}
	return errors.Join(problems...)
}
