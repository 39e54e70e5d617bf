// Command website-policy extends the website example, without a change to it: it has every Website take its image from
// one registry, and keeps a protected one from being deleted.
package main

import (
	"context"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

const protectedLabel = "examples.stagehost.dev/protected"

// website holds just the fields that this plugin uses. The rest of an object is left as it is.
type website struct {
	sdk.Metadata
	Spec struct {
		Server struct {
			Image string `json:"image"`
		} `json:"server"`
	} `json:"spec"`
}

type group = sdk.Group[*website]

type config struct {
	// Registry is the one that images must come from.
	Registry string `json:"registry"`
}

func init() {
	extend := func(stage abi.Stage, phase sdk.Phase[*website]) sdk.Part {
		return sdk.Extension[*website]{Group: "examples.stagehost.dev", Kind: "Website", Stage: stage, Phase: phase}
	}
	sdk.Register(sdk.Plugin{Name: "website-policy", Version: "1.0.0"},
		extend(abi.StageMutate, sdk.Named("add-registry", addRegistry)),
		extend(abi.StageValidate, sdk.Named("check-registry", checkRegistry)),
		extend(abi.StageValidate, sdk.Named("protect", protect).On(abi.OnDelete)),
	)
}

func main() {}

func registryOf(g *group) (string, error) {
	settings := config{Registry: "registry.example.com"}
	err := g.Config(&settings)
	return settings.Registry + "/", err
}

func addRegistry(_ context.Context, g *group) error {
	registry, err := registryOf(g)
	if server := &g.Object.Spec.Server; !strings.Contains(server.Image, "/") {
		server.Image = registry + server.Image
	}
	return err
}

func checkRegistry(_ context.Context, g *group) error {
	registry, err := registryOf(g)
	if image := g.Object.Spec.Server.Image; err == nil && !strings.HasPrefix(image, registry) {
		return sdk.Invalid("spec.server.image", "%s is not from %s", image, registry)
	}
	return err
}

func protect(_ context.Context, g *group) error {
	if g.Object.Labels[protectedLabel] == "true" {
		return sdk.Stop("Protected", "Website %s is protected; first remove its label %s", g.Object.Name, protectedLabel)
	}
	return nil
}
