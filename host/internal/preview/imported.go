package preview

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// compileFactor is about how many times its size a module takes to compile.
const compileFactor = 20

// ImportedOperator is what sets such a plugin apart.
type ImportedOperator struct {
	KeepsMemory bool `json:"keepsMemory"`
	// Findings were accepted when it was imported.
	Findings []wire.Finding `json:"findings,omitempty"`
}

// Imported loads a module that stagehost import has built, however large. It returns a line for each controller and webhook, for
// each accepted finding, and for what a host needs beyond its defaults.
func (o Options) Imported(ctx context.Context, wasm []byte) (lines []string, _ error) {
	size := int64(len(wasm))
	engine := app.NewEngine(sandbox.Options{CacheDir: o.CacheDir, Log: o.Log, CompileMemory: max(2*compileFactor*size, 1<<30)})
	defer engine.Close()
	large := resource.NewQuantity(512<<20, resource.BinarySI)
	artifact, err := load(ctx, engine, wasm, v1alpha1.Limits{ModuleSize: large, Memory: large})
	if err != nil {
		return nil, err
	}
	for _, entry := range artifact.Provides {
		key := plugin.KeyOf(entry.APIVersion, entry.Kind, entry.Name)
		if c := artifact.ControllerOf(key); c != nil {
			lines = append(lines, fmt.Sprintf("Controller %s reconciles %s.", c.Name, key.GroupKind))
		}
		for _, stage := range slices.DeleteFunc(slices.Clone(pipeline.Stages), func(s abi.Stage) bool { return !pipeline.IsReview(s) }) {
			for _, phase := range entry.Stages[stage] {
				lines = append(lines, fmt.Sprintf("Webhook %s is a %s phase of %s.", phase.Name, stage, key.GroupKind))
			}
		}
	}
	for _, finding := range artifact.Operator.Findings {
		lines = append(lines, fmt.Sprintf("Accepted (%s): %s.", finding.Type, finding.What))
	}
	defaults, _ := plugin.ResolveLimits(v1alpha1.Limits{}) // those are valid
	if err := artifact.Module.Fits(defaults.Sandbox); err != nil {
		lines = append(lines, fmt.Sprintf("It needs more than the default limits. Give its Plugin spec.limits: {moduleSize: %dMi, memory: 256Mi}", (size>>20)*5/4))
	}
	if needed := compileFactor * size; needed > budget.Defaults(0).Compiler {
		lines = append(lines, fmt.Sprintf("A host needs about --compile-memory %dMi to compile it.", (needed>>20)*5/4))
	}
	return lines, nil
}
