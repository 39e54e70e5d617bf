package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/preview"
)

// typePipeline is the output of stagehost pipeline.
type typePipeline struct {
	Type   string                   `json:"type"`
	Kind   string                   `json:"kind"`
	Phases []v1alpha1.PipelinePhase `json:"phases"`

	group string
}

func pipelineCommand() *cobra.Command {
	var c connection
	var flags previewFlags
	var plugins string
	var output format
	cmd := &cobra.Command{
		Use:   "pipeline TYPE",
		Short: "Show a type's phases in the order in which they run",
		Long:  "Show a type's phases in the order in which they run.\n\nTYPE is the name of a ProviderType, or its kind or plural.",
		Example: `  stagehost pipeline websites.examples.stagehost.dev
  stagehost pipeline website --plugins plugins -o mermaid`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var all []typePipeline
			if plugins != "" {
				all, err = pipelinesOf(cmd.Context(), preview.Render{Options: flags.options(), Plugins: plugins})
			} else {
				all, err = c.pipelines(cmd.Context())
			}
			if err != nil {
				return err
			}
			found, err := pick(all, args[0])
			if err != nil {
				return err
			}
			if output.value == "mermaid" {
				return output.print(found, found.printMermaid)
			}
			return output.print(found, found.printTree)
		},
	}
	takes(cmd, 1, 1)
	cmd.ValidArgsFunction = c.completeType
	c.addFlags(cmd, "")
	flags.addFlags(cmd)
	output.addFlag(cmd, "tree", "mermaid", formatJSON)
	cmd.Flags().StringVar(&plugins, "plugins", "", "work it out from this plugin `DIR`, with no cluster")
	return cmd
}

func (c *connection) pipelines(ctx context.Context) (all []typePipeline, _ error) {
	types, err := c.providerTypes(ctx)
	for _, t := range types {
		all = append(all, typePipeline{t.Name, t.Status.Kind, t.Status.Pipeline, schema.FromAPIVersionAndKind(t.Status.APIVersion, "").Group})
	}
	return all, err
}

func pipelinesOf(ctx context.Context, render preview.Render) (all []typePipeline, _ error) {
	types, err := render.Types(ctx)
	for _, t := range types {
		if t.Problem != nil {
			note("Note: %s is left out: %v", t.Key.GroupKind, t.Problem)
			continue
		}
		for _, plugin := range slices.Sorted(maps.Keys(t.Refused)) {
			note("Note: plugin %s is left out of %s: %v", plugin, t.Name, t.Refused[plugin])
		}
		all = append(all, typePipeline{t.Name, t.Key.Kind, t.Plan.Newest().Phases(), t.Key.Group})
	}
	return all, err
}

func pick(all []typePipeline, name string) (typePipeline, error) {
	if i := slices.IndexFunc(all, func(t typePipeline) bool { return t.Type == name }); i >= 0 {
		return all[i], nil
	}
	names := func(types []typePipeline) (names []string) {
		for _, t := range types {
			names = append(names, t.Type)
		}
		return names
	}
	kind, group, _ := strings.Cut(strings.ToLower(name), ".")
	matches := slices.DeleteFunc(slices.Clone(all), func(t typePipeline) bool {
		return !strings.HasSuffix(t.Type, group) || !strings.EqualFold(t.Kind, kind) && !strings.HasPrefix(t.Type, kind+".")
	})
	switch len(matches) {
	case 0:
		return typePipeline{}, fmt.Errorf("there is no type %s among %q", name, names(all))
	case 1:
		return matches[0], nil
	}
	return typePipeline{}, fmt.Errorf("%s may be any of %q", name, names(matches))
}

// stages returns those that have phases, and a label for each phase.
func (t typePipeline) stages() (stages []abi.Stage, labels map[abi.Stage][]string) {
	labels = map[abi.Stage][]string{}
	for _, phase := range t.Phases {
		remarks := []string{phase.Plugin}
		if phase.Replaces != "" {
			remarks = append(remarks, "in place of "+phase.Replaces)
		}
		if phase.Disabled {
			remarks = append(remarks, "disabled")
		}
		if phase.Unavailable {
			remarks = append(remarks, "unavailable")
		}
		if phase.LeftOut != "" {
			remarks = append(remarks, "left out")
		}
		stage := abi.Stage(phase.Stage)
		labels[stage] = append(labels[stage], fmt.Sprintf("%s (%s)", phase.Name, strings.Join(remarks, ", ")))
	}
	return slices.DeleteFunc(slices.Clone(pipeline.Stages), func(stage abi.Stage) bool { return labels[stage] == nil }), labels
}

func (t typePipeline) printTree() {
	branch := func(i, count int) (own, below string) {
		if i == count-1 {
			return "└── ", "    "
		}
		return "├── ", "│   "
	}
	fmt.Println(t.Type)
	stages, labels := t.stages()
	for i, stage := range stages {
		own, below := branch(i, len(stages))
		fmt.Println(own + string(stage))
		for j, label := range labels[stage] {
			own, _ := branch(j, len(labels[stage]))
			fmt.Println(below + own + label)
		}
	}
}

func (t typePipeline) printMermaid() {
	fmt.Println("flowchart LR")
	stages, labels := t.stages()
	for _, stage := range stages {
		var nodes []string
		for i, label := range labels[stage] {
			nodes = append(nodes, fmt.Sprintf("%s%d[%q]", stage, i, label))
		}
		fmt.Printf("  subgraph %s\n    direction TB\n    %s\n  end\n", stage, strings.Join(nodes, " --> "))
	}
	for _, path := range [][]abi.Stage{
		{abi.StageConvert, abi.StageMutate, abi.StageValidate},
		{abi.StagePreflight, abi.StageNormal, abi.StageStatus},
		{abi.StageDelete, abi.StageStatus},
	} {
		path = slices.DeleteFunc(path, func(stage abi.Stage) bool { return labels[stage] == nil })
		for i := 1; i < len(path); i++ {
			fmt.Printf("  %s --> %s\n", path[i-1], path[i])
		}
	}
}
