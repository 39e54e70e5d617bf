package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/host/internal/preview"
)

var objectExtensions = []string{"yaml", "yml", "json"}

// objectList is what kubectl prints for several objects.
type objectList struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Items      []preview.Tidy `json:"items"`
}

func renderCommand() *cobra.Command {
	var flags previewFlags
	var render preview.Render
	var output format
	var marks bool
	cmd := &cobra.Command{
		Use:   "render --plugins DIR FILE...",
		Short: "Print the children and status that plugins would give objects, with no cluster",
		Long: `Print the children and status that plugins would give objects, with no cluster.

The objects in the files are the whole world. Those that a plugin reconciles get
passes until nothing changes. A FILE may be a directory, or - for standard input.

The exit code is 1 if a pass ends in retry or stop, and 2 on an error.`,
		Example: `  stagehost render --plugins plugins sample.yaml
  kubectl get websites,secrets -o yaml | stagehost render --plugins website.wasm -`,
		Annotations: map[string]string{findsWithExitCode: "yes"},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			render.Inputs, err = readInputs(args)
			if err != nil {
				return err
			}
			render.Options = flags.options()
			result, err := render.Run(cmd.Context())
			if err != nil {
				return err
			}
			list := objectList{"v1", "List", []preview.Tidy{}}
			for _, object := range result.Objects {
				list.Items = append(list.Items, preview.Tidied(object, marks))
			}
			err = output.print(list, func() {
				for _, object := range list.Items {
					fmt.Print("---\n", asYAML(object))
				}
			})
			if err != nil {
				return err
			}
			return reportRendering(result)
		},
	}
	takes(cmd, 1, 0, objectExtensions...)
	flags.addFlags(cmd)
	output.addFlag(cmd, "yaml", formatJSON)
	cmd.Flags().StringVar(&render.Plugins, "plugins", "", "plugin `DIR`, or one module (required)")
	cmd.Flags().StringVarP(&render.Namespace, "namespace", "n", "default", "namespace of the objects that have none")
	cmd.Flags().BoolVar(&marks, "marks", false, "keep the host's marks on children, so that the output can be edited and rendered again")
	_ = cmd.MarkFlagRequired("plugins")
	return cmd
}

func asYAML(object preview.Tidy) string {
	if object == nil {
		return ""
	}
	text, _ := yaml.Marshal(object) // decoded JSON
	return string(text)
}

func reportRendering(result *preview.Rendering) (err error) {
	for _, object := range result.Deleted {
		note("%s is deleted", object)
	}
	for _, text := range result.Notes {
		note("Note: %s", text)
	}
	for _, pass := range result.Passes {
		if pass.Outcome != "continue" {
			note("%s: %s", subjectOf(pass), describeVerdict(pass.Verdict))
		}
		if strings.Contains(pass.Message, "does not serve kind") { // a plugin may give its own reason
			note("Note: add that kind's CRD to the files")
		}
		if preview.Failed(pass.Verdict) {
			err = exitCode(1)
		}
	}
	return err
}

// readInputs takes paths as kubectl's --filename does.
func readInputs(paths []string) (inputs []preview.Input, _ error) {
	for _, path := range paths {
		if path == "-" {
			text, err := io.ReadAll(os.Stdin)
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, preview.Input{Name: "standard input", Text: text})
			continue
		}
		files := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			files = nil
			for _, entry := range entries {
				if name := entry.Name(); !entry.IsDir() && name[0] != '.' && slices.Contains(objectExtensions, strings.TrimPrefix(strings.ToLower(filepath.Ext(name)), ".")) {
					files = append(files, filepath.Join(path, name))
				}
			}
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, preview.Input{Name: file, Text: text})
		}
	}
	return inputs, nil
}
