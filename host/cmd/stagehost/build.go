package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/preview"
	"github.com/stagehost/stagehost/host/internal/project"
)

func buildCommand() *cobra.Command {
	var output, cacheDir string
	cmd := &cobra.Command{
		Use:   "build DIR [-o FILE]",
		Short: "Build a plugin in Go, TypeScript or Rust",
		Long: `Build a plugin in Go, TypeScript or Rust.

If a Go plugin embeds crd.yaml, that file is written from the types marked
+kubebuilder:object:root=true. controller-gen's markers for CRDs all apply.
Versions of a kind that have different fields need a convert stage.`,
		Example: "  stagehost build greeter -o plugins/greeter.wasm",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			if info, err := os.Stat(cmp.Or(output, ".")); err == nil && info.IsDir() || os.IsPathSeparator(output[len(output)-1]) {
				output = filepath.Join(output, filepath.Base(dir)+".wasm")
			}
			options := preview.Options{CacheDir: cacheDir}
			builder := project.Builder{Dir: dir, Describe: options.ShippedCRDs, Vet: options.CheckVersions}
			built, err := builder.Build(cmd.Context(), output)
			if built.NewCRD {
				fmt.Println("Updated", filepath.Join(args[0], "crd.yaml"))
			}
			if err != nil {
				return err
			}
			fmt.Println("Built", output)
			if !strings.EqualFold(filepath.Ext(output), ".wasm") {
				note("Note: -o names the module's file, and a host reads only files that end in .wasm.")
			}
			return nil
		},
	}
	takes(cmd, 1, 1)
	addCacheDirFlag(cmd, &cacheDir)
	cmd.Flags().StringVarP(&output, "output", "o", "", "`FILE` or directory to write (default the name of DIR with .wasm)")
	return cmd
}
