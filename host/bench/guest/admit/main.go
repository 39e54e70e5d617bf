// Command admit defaults, validates and converts a Widget, as the webhook in host/bench/native does.
package main

import (
	"context"
	_ "embed"

	"github.com/stagehost/stagehost/sdk"
)

type widget struct {
	sdk.Metadata
	Spec struct {
		Value string `json:"value"`
		Size  int    `json:"size,omitempty"`
	} `json:"spec"`
}

type widgetV2 struct {
	sdk.Metadata
	Spec struct {
		Text string `json:"text"`
		Size int    `json:"size,omitempty"`
	} `json:"spec"`
}

//go:embed crd.yaml
var crd string

func init() {
	sdk.Register(sdk.Plugin{Name: "admit", CRDs: []string{crd}}, sdk.Provider[*widget]{
		APIVersion: "plugin.bench.stagehost.dev/v1", Kind: "Widget",
		Mutate:   sdk.Phases(sdk.Named("default", setDefaults)),
		Validate: sdk.Phases(sdk.Named("check", check)),
		Convert:  sdk.Spokes(sdk.Spoke("plugin.bench.stagehost.dev/v2", fromV2, toV2)),
	})
}

func main() {}

func setDefaults(_ context.Context, g *sdk.Group[*widget]) error {
	if g.Object.Spec.Size == 0 {
		g.Object.Spec.Size = 3
	}
	return nil
}

func check(_ context.Context, g *sdk.Group[*widget]) error {
	if g.Object.Spec.Value == "" {
		return sdk.Invalid("spec.value", "is empty")
	}
	return nil
}

func fromV2(from *widgetV2, to *widget) error {
	to.Spec.Value, to.Spec.Size = from.Spec.Text, from.Spec.Size
	return nil
}

func toV2(from *widget, to *widgetV2) error {
	to.Spec.Text, to.Spec.Size = from.Spec.Value, from.Spec.Size
	return nil
}
