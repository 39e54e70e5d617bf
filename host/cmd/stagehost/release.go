package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/controller/providertype"
)

func releaseCommand() *cobra.Command {
	var c connection
	var output format
	var release providertype.Release
	cmd := &cobra.Command{
		Use:   "release TYPE [NAME...]",
		Short: "Drop a removed provider's finalizer from its objects",
		Long: `Drop a removed provider's finalizer from its objects, so that they can be deleted.

TYPE is the name of a ProviderType. No delete phase runs, so whatever the plugin
made outside the cluster stays, and so do children that have no owner reference.`,
		Example: "  stagehost release websites.examples.stagehost.dev --dry-run\n  stagehost release websites.examples.stagehost.dev hello -n default",
		RunE: func(cmd *cobra.Command, args []string) error {
			sess, err := c.session(cmd.Context())
			if err != nil {
				return err
			}
			release.Type, release.Names, release.Namespace = args[0], args[1:], c.overrides.Context.Namespace
			report := releaseReport{Objects: []string{}, Released: !release.DryRun}
			err = release.Run(cmd.Context(), sess, func(object string) {
				report.add(object, output)
			})
			if err != nil && len(report.Objects) == 0 {
				return err
			}
			// Those that were released before a failure are reported too.
			return errors.Join(err, output.print(report, report.printEnd))
		},
	}
	takes(cmd, 1, 0)
	cmd.ValidArgsFunction = c.completeType
	c.addFlags(cmd, "release objects in this namespace only (default all)")
	cmd.Flags().BoolVar(&release.DryRun, "dry-run", false, "list the objects, and change nothing")
	cmd.Flags().BoolVar(&release.Force, "force", false, "go ahead though the ProviderType says that it is served")
	output.addFlag(cmd, "text", formatJSON)
	return cmd
}

type releaseReport struct {
	Objects  []string `json:"objects"`
	Released bool     `json:"released"`
}

// add prints an object at once, so that a run that is killed has named all that it released.
func (r *releaseReport) add(object string, output format) {
	r.Objects = append(r.Objects, object)
	switch {
	case output.value == formatJSON:
	case r.Released:
		fmt.Println(object, "released")
	default:
		fmt.Println(object, "would be released")
	}
}

func (r *releaseReport) printEnd() {
	if len(r.Objects) == 0 {
		fmt.Println("No object holds the finalizer.")
	}
}
