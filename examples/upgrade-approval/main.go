// Command upgrade-approval extends capi-operator, so that an upgrade of a provider waits until a person approves it.
package main

import (
	"context"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

const (
	upgrade            = "capi-operator/hold-upgrade"
	annotationApproved = "examples.stagehost.dev/approved-version"
)

type provider struct {
	sdk.Metadata
	Spec struct {
		Version string `json:"version"`
	} `json:"spec"`
}

func init() {
	var parts []sdk.Part
	for _, kind := range []string{"Core", "Bootstrap", "ControlPlane", "Infrastructure", "Addon", "IPAM", "RuntimeExtension"} {
		parts = append(parts, sdk.Extension[*provider]{
			Group: "operator.cluster.x-k8s.io", Kind: kind + "Provider", Stage: abi.StagePreflight, Before: "version",
			Phase: sdk.Named("approval", requireApproval),
		})
	}
	sdk.Register(sdk.Plugin{
		Name: "upgrade-approval", Version: "0.1.0",
		Permissions: abi.Permissions{State: []abi.StateRule{{Key: upgrade, Write: true}}},
	}, parts...)
}

func main() {}

// requireApproval need not know whether there is an upgrade: a hold changes nothing else.
func requireApproval(_ context.Context, g *sdk.Group[*provider]) error {
	switch wanted := g.Object.Spec.Version; wanted {
	case "":
		return g.Hold(upgrade, "ApprovalNeeded", "set spec.version, since the latest version cannot be approved in advance")
	case g.Object.Annotations[annotationApproved]:
		return nil
	default:
		return g.Hold(upgrade, "ApprovalNeeded", "to upgrade, set annotation %s to %s", annotationApproved, wanted)
	}
}
