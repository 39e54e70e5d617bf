// Command golang is the Go guest of TestTheSDKsConform. Its siblings do the same with the other SDKs.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

const language = "golang"

//go:embed crd.yaml
var crd string

type probe struct {
	sdk.Metadata
	Spec struct {
		Do    string `json:"do,omitempty"`
		Items []item `json:"items,omitempty"`
	} `json:"spec"`
	Status struct {
		Items int        `json:"items"`
		Seen  sdk.Object `json:"seen,omitempty"`
	} `json:"status"`
}

type probeV1 struct {
	sdk.Metadata
	Spec struct {
		Action string `json:"action,omitempty"`
		Items  []item `json:"items,omitempty"`
	} `json:"spec"`
	Status struct {
		Items int        `json:"items"`
		Seen  sdk.Object `json:"seen,omitempty"`
	} `json:"status"`
}

type item struct {
	Name string `json:"name"`
	Size int    `json:"size,omitempty"`
}

type group = sdk.Group[*probe]

func init() {
	sdk.Register(sdk.Plugin{
		Name: language, CRDs: []string{strings.ReplaceAll(crd, "LANGUAGE", language)},
		Permissions: abi.Permissions{
			Kube: []abi.KubeRule{{APIGroups: []string{""}, Resources: []string{"configmaps", "pods/exec"}, Verbs: []string{"*"}}},
			HTTP: []abi.HTTPRule{{Origin: "http://web.{namespace}.svc"}},
			TCP:  []abi.TCPRule{{Address: "echo.{namespace}.svc:6379"}},
		},
	}, sdk.Provider[*probe]{
		APIVersion: language + ".test/v2", Kind: "Probe",
		Convert:         sdk.Spokes(sdk.Spoke(language+".test/v1", fromV1, toV1)),
		Mutate:          sdk.Phases(sdk.Named("default", setDefaults)),
		Validate:        sdk.Phases(sdk.Named("check", check)),
		PreflightChecks: sdk.Phases(sdk.Named("end", end)),
		ReconcileNormal: sdk.Phases(sdk.Named("apply", apply), sdk.Named("call", callEveryImport)),
		ReportStatus:    sdk.Phases(sdk.Named("report", report)),
		ReconcileDelete: sdk.Phases(sdk.Named("linger", linger)),
	}, sdk.Extension[sdk.Object]{
		Group: "examples.stagehost.dev", Kind: "Website", Stage: abi.StageNormal, Before: "publish", Phase: sdk.Named("sign", sign),
	})
}

func main() {}

func fromV1(from *probeV1, to *probe) error {
	to.Spec.Do, to.Spec.Items, to.Status = from.Spec.Action, from.Spec.Items, from.Status
	return nil
}

func toV1(from *probe, to *probeV1) error {
	to.Spec.Action, to.Spec.Items, to.Status = from.Spec.Do, from.Spec.Items, from.Status
	return nil
}

func setDefaults(_ context.Context, g *group) error {
	for i, each := range g.Object.Spec.Items {
		g.Object.Spec.Items[i].Size = cmp.Or(each.Size, 1)
	}
	if g.Request.Operation == abi.OperationCreate {
		g.Object.Annotations = map[string]string{"a.test/created": "yes"}
	}
	return nil
}

func check(_ context.Context, g *group) error {
	old, err := g.Old()
	if old != nil && len(old.Spec.Items) > len(g.Object.Spec.Items) {
		g.Warning("", "it has fewer items")
	}
	if g.Object.Spec.Do == "refuse" {
		return errors.Join(sdk.Invalid("spec.do", "is refused"), sdk.Invalid("spec.items", "are too"))
	}
	return err
}

func end(_ context.Context, g *group) error {
	g.SetLabel("probed", "yes")
	g.SetAnnotation("example.com/probed", "once")
	g.Object.Status.Items = len(g.Object.Spec.Items)
	switch g.Object.Spec.Do {
	case "wait":
		return sdk.Wait("Asked", "it waits")
	case "stop":
		return sdk.Stop("Asked", "it stops")
	case "skip":
		g.Log.Info(language + " skips")
		return sdk.Skip("Asked", "it skips")
	case "retry":
		return sdk.Retry("Asked", "it retries")
	case "fail":
		return g.Kube.Get(context.Background(), abi.ObjectRef{APIVersion: "v1", Kind: "Secret", Name: "a"}, nil)
	case "crash":
		panic("it was asked to")
	}
	return nil
}

func configMap(name, value string) sdk.Object {
	return sdk.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": sdk.Object{"name": name}, "data": sdk.Object{"v": value}}
}

func apply(ctx context.Context, g *group) error {
	var config struct{ Value string }
	if err := g.Config(&config); err != nil {
		return err
	}
	var children []any
	for _, each := range g.Object.Spec.Items {
		children = append(children, configMap(language+"-"+each.Name, config.Value))
	}
	return g.Kube.Apply(ctx, children...)
}

func report(_ context.Context, g *group) error {
	if g.Previous.Outcome == abi.OutcomeContinue {
		g.RemoveCondition("Ended")
	} else {
		g.SetConditionUnknown("Ended", "Early", string(g.Previous.Outcome)+" in "+g.Previous.Phase)
	}
	return nil
}

func linger(_ context.Context, g *group) error {
	if g.Object.Labels["linger"] != "" {
		return sdk.Wait("Lingering", "it has the label")
	}
	return nil
}

func sign(_ context.Context, g *sdk.Group[sdk.Object]) error {
	g.SetCondition(language, true, "Signed", g.Ref().Name)
	return nil
}
