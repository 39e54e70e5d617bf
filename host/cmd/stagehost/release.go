package main

import (
	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/controller/providertype"
)

func releaseCommand() *cobra.Command {
	var c connection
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
			cmd.SetOut(cmd.OutOrStdout()) // cobra prints to standard error otherwise
			release.Type, release.Names, release.Namespace = args[0], args[1:], c.overrides.Context.Namespace
			verb, none := "released", true
			if release.DryRun {
				verb = "would be released"
			}
			err = release.Run(cmd.Context(), sess, func(object string) {
				cmd.Println(object, verb)
				none = false
			})
			if none && err == nil {
				cmd.Println("No object holds the finalizer.")
			}
			return err
		},
	}
	takes(cmd, 1, 0)
	cmd.ValidArgsFunction = c.completeType
	c.addFlags(cmd, "release objects in this namespace only (default all)")
	cmd.Flags().BoolVar(&release.DryRun, "dry-run", false, "list the objects, and change nothing")
	cmd.Flags().BoolVar(&release.Force, "force", false, "go ahead though the ProviderType says that it is served")
	return cmd
}
