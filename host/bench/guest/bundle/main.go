// Command bundle is the plugin that the benchmarks run: a Bundle becomes a status and some ConfigMaps, by default three.
package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

type bundle struct {
	sdk.Metadata
	Spec struct {
		Value    string `json:"value"`
		Children int    `json:"children"`
		// Reads names a ConfigMap to get first.
		Reads string `json:"reads"`
	} `json:"spec"`
	Status struct {
		Build string `json:"build"`
	} `json:"status"`
}

type configMap struct {
	sdk.Metadata
	Data map[string]string `json:"data"`
}

// The benchmarks rewrite these in the built module. The number is in its code, so that each copy must be compiled.
var (
	name = "bundle00"
	kind = "Bundle00"
)

//go:noinline
func build() int64 { return 0x5eed5eed5eed00 }

func init() {
	sdk.Register(sdk.Plugin{
		Name:        name,
		Permissions: abi.Permissions{Kube: []abi.KubeRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "apply"}}}},
	}, sdk.Provider[*bundle]{
		APIVersion: "bench.stagehost.dev/v1", Kind: kind, OwnsStatus: new(true),
		ReconcileNormal: sdk.Phases(sdk.Named("apply", apply)),
	})
}

func main() {}

func apply(ctx context.Context, g *sdk.Group[*bundle]) error {
	if name := g.Object.Spec.Reads; name != "" {
		if err := g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Name: name}, nil); err != nil {
			return err
		}
	}
	var children []any
	for i := range cmp.Or(g.Object.Spec.Children, 3) {
		children = append(children, configMap{
			Metadata: sdk.Metadata{APIVersion: "v1", Kind: "ConfigMap", ObjectMeta: sdk.ObjectMeta{Name: g.Object.Name + "-" + strconv.Itoa(i)}},
			Data:     map[string]string{"value": g.Object.Spec.Value},
		})
	}
	g.Object.Status.Build = strconv.FormatInt(build()&0x7f, 10)
	return g.Kube.Apply(ctx, children...)
}
