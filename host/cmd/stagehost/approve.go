package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/api/v1alpha1"
	plugincontroller "github.com/stagehost/stagehost/host/internal/controller/plugin"
	"github.com/stagehost/stagehost/host/internal/plugin"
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
			err = approval.Run(cmd.Context(), sess, func(wanted v1alpha1.Revision, losses []string) {
				report.Version, report.Digest, report.Losses = wanted.Version, wanted.Digest, losses
			})
			if err != nil {
				return err
			}
			return output.print(report, report.print)
		},
	}
	takes(cmd, 1, 1)
	cmd.ValidArgsFunction = c.completeNames(v1alpha1.GroupVersion.WithKind("Plugin"))
	c.addFlags(cmd, "")
	cmd.Flags().BoolVar(&approval.DryRun, "dry-run", false, "list what would be approved, and change nothing")
	output.addFlag(cmd, "text", formatJSON)
	return cmd
}

type approvalReport struct {
	Plugin   string   `json:"plugin"`
	Version  string   `json:"version"`
	Digest   string   `json:"digest"`
	Losses   []string `json:"losses"`
	Approved bool     `json:"approved"`
}

func (r approvalReport) print() {
	version := plugin.NameRevision(v1alpha1.Revision{Version: r.Version, Digest: r.Digest})
	fmt.Println(plain("Version " + version + " of plugin " + r.Plugin + " would:"))
	for _, loss := range r.Losses {
		fmt.Println(plain("  " + loss))
	}
	if r.Approved {
		fmt.Println("Approved.")
	}
}
