package main

import (
	"context"
	"errors"
	"strings"

	"github.com/stagehost/stagehost/plugins/aro/internal/request"
	"github.com/stagehost/stagehost/sdk"
)

// admitCluster refuses at once what a pass would stop at, and the names that CAPZ's webhook does.
func admitCluster(_ context.Context, g *sdk.Group[*controlPlane]) error {
	cp := g.Object
	problems := []error{request.CheckCluster(cp.Spec, cp.Status.Version)}
	if strings.Contains(cp.Name, "microsoft") || strings.Contains(cp.Name, "windows") {
		problems = append(problems, sdk.Invalid("metadata.name", "Azure reserves the words microsoft and windows"))
	}
	if cp.Spec.IdentityRef.Name == "" {
		problems = append(problems, sdk.Invalid("spec.identityRef.name", "is missing"))
	}
	return errors.Join(problems...)
}

func admitPool(_ context.Context, g *sdk.Group[*pool]) error {
	return request.CheckPool(g.Object.Spec)
}
