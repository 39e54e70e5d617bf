package main

import (
	"fmt"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/preview"
)

func diffCommand() *cobra.Command {
	var c connection
	var flags previewFlags
	var diff preview.Diff
	var output format
	cmd := &cobra.Command{
		Use:   "diff FILE",
		Short: "Show what a new module would create, change, prune or crash on",
		Long: `Show what a new module would create, change, prune or crash on.

Each live object gets one pass, with the config, limits and grants of the module's
Plugin, or of the NAME.yaml beside it. The API server checks every write and stores
none, and only GET requests go out over HTTP. Lines that begin with "# needs approval"
are the deletions and CRD changes that would wait for stagehost approve.

The exit code is 0 for no differences, 1 for some, and 2 on an error.`,
		Example:     "  stagehost diff website.wasm\n  stagehost diff website.wasm --plugins /var/lib/plugins -n shop -o json",
		Annotations: map[string]string{findsWithExitCode: "yes"},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			diff.Config, err = c.config()
			if err != nil {
				return err
			}
			diff.Options, diff.Candidate, diff.Namespace = flags.options(), args[0], c.overrides.Context.Namespace
			found, err := diff.Run(cmd.Context())
			if err == nil {
				err = output.print(found, func() { printDifferences(found) })
			}
			if err == nil && len(found.Changes)+len(found.Crashes) > 0 {
				err = exitCode(1)
			}
			return err
		},
	}
	takes(cmd, 1, 1, "wasm")
	c.addFlags(cmd, "only objects in this namespace (default all)")
	flags.addFlags(cmd)
	output.addFlag(cmd, "text", formatJSON)
	cmd.Flags().StringVar(&diff.Plugins, "plugins", "", "`DIR` with the other plugins of the same types (default their copies in the cache directory)")
	return cmd
}

func printDifferences(found *preview.Differences) {
	for _, change := range found.Changes {
		heading := "# " + change.Action + " " + change.Object
		if change.By != "" && change.By != change.Object {
			heading += ", for " + change.By
		}
		fmt.Print(plain(heading + "\n" + udiff.Unified("live", "candidate", asYAML(change.Before), asYAML(change.After))))
	}
	for _, pass := range found.Crashes {
		fmt.Println(plain("# crash on " + subjectOf(pass) + ": " + pass.Message))
	}
	for _, loss := range found.NeedsApproval {
		fmt.Println(plain("# needs approval: " + loss))
	}
	for _, pass := range found.Failures {
		note("%s: %s", subjectOf(pass), describeVerdict(pass.Verdict))
	}
	for _, text := range found.Notes {
		note("Note: %s", text)
	}
	note("Objects: %d. Changes: %d. Crashes: %d.", found.Objects, len(found.Changes), len(found.Crashes))
}
