package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	_ "github.com/stagehost/stagehost/host/deploy" // sets install.Files
	"github.com/stagehost/stagehost/host/internal/install"
)

func installCommand() *cobra.Command {
	var image, namespace string
	var files []string
	cmd := &cobra.Command{
		Use:   "install --image IMAGE",
		Short: "Print the manifests that run the host in a cluster",
		Long: "Print the manifests that run the host in a cluster. They are those of the Helm chart, and take its values.\n\n" +
			"The host gets no rights for any plugin; stagehost rbac prints those. No image is published, so make one with make image.",
		Example: "  stagehost install --image registry.example.com/stagehost:1.0 | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
				return fmt.Errorf("--namespace: %s", problems[0])
			}
			var overrides [][]byte
			for _, file := range files {
				text, err := os.ReadFile(file)
				if err != nil {
					return fmt.Errorf("--values: %w", err)
				}
				overrides = append(overrides, text)
			}
			if image != "" {
				overrides = append(overrides, fmt.Appendf(nil, "image: %q", image))
			}
			manifests, err := install.Manifests(namespace, overrides...)
			if err != nil {
				return err
			}
			if namespace != install.OwnNamespace {
				note("Note: namespace %s must exist, and stagehost rbac needs --host-account %[1]s/stagehost.", namespace)
			}
			_, err = os.Stdout.Write(manifests)
			return err
		},
	}
	cmd.Flags().StringVar(&image, "image", "", "image of the host")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", install.OwnNamespace, "namespace to run in; any but the default must exist")
	cmd.Flags().StringArrayVarP(&files, "values", "f", nil, "file with values of the chart")
	_ = cmd.MarkFlagFilename("values", "yaml", "yml")
	return cmd
}
