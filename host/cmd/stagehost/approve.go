package main

import (
	"fmt"

	"github.com/spf13/cobra"

	plugincontroller "github.com/stagehost/stagehost/host/internal/controller/plugin"
)

func approveCommand() *cobra.Command {
	var c connection
	var approval plugincontroller.Approval
	cmd := &cobra.Command{
		Use:   "approve NAME",
		Short: "Let a plugin's new version delete children or drop stored fields",
		Long: `Let a plugin's new version delete children or drop stored fields.

It lists what the Plugin NAME is waiting to do, and sets its spec.rollout.approved.
What is then deleted cannot be brought back, so look first with --dry-run. To refuse,
put the old version back.`,
		Example: "  stagehost approve website --dry-run\n  stagehost approve website",
		RunE: func(cmd *cobra.Command, args []string) error {
			sess, err := c.session(cmd.Context())
			if err != nil {
				return err
			}
			approval.Plugin = args[0]
			err = approval.Run(cmd.Context(), sess, func(version string, losses []string) {
				fmt.Println(plain("Version " + version + " of plugin " + approval.Plugin + " would:"))
				for _, loss := range losses {
					fmt.Println(plain("  " + loss))
				}
			})
			if err == nil && !approval.DryRun {
				fmt.Println("Approved.")
			}
			return err
		},
	}
	takes(cmd, 1, 1)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	c.addFlags(cmd, "")
	cmd.Flags().BoolVar(&approval.DryRun, "dry-run", false, "list what would be approved, and change nothing")
	return cmd
}
