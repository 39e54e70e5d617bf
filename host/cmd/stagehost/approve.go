package main

import (
	"fmt"

	"github.com/spf13/cobra"

	plugincontroller "github.com/stagehost/stagehost/host/internal/controller/plugin"
)

func approveCommand() *cobra.Command {
	var c connection
	var output format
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
			report := approvalReport{Plugin: approval.Plugin, Approved: !approval.DryRun}
			err = approval.Run(cmd.Context(), sess, func(version string, losses []string) {
				report.Version, report.Losses = version, losses
			})
			if err != nil {
				return err
			}
			return output.print(report, report.print)
		},
	}
	takes(cmd, 1, 1)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	c.addFlags(cmd, "")
	cmd.Flags().BoolVar(&approval.DryRun, "dry-run", false, "list what would be approved, and change nothing")
	output.addFlag(cmd, "text", formatJSON)
	return cmd
}

type approvalReport struct {
	Plugin   string   `json:"plugin"`
	Version  string   `json:"version"`
	Losses   []string `json:"losses"`
	Approved bool     `json:"approved"`
}

func (r approvalReport) print() {
	fmt.Println(plain("Version " + r.Version + " of plugin " + r.Plugin + " would:"))
	for _, loss := range r.Losses {
		fmt.Println(plain("  " + loss))
	}
	if r.Approved {
		fmt.Println("Approved.")
	}
}
