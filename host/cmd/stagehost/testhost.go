package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/preview"
)

func testHostCommand() *cobra.Command {
	var options preview.Options
	cmd := &cobra.Command{
		Use:    "test-host",
		Short:  "Serve an sdktest.Cluster on standard input and output",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return preview.ServeTest(cmd.Context(), options, os.Stdin, os.Stdout)
		},
	}
	addCacheDirFlag(cmd, &options.CacheDir)
	return cmd
}
