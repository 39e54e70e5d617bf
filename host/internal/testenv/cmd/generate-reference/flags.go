package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"
)

// describeFlags copies the help of each command that the program completes.
func describeFlags(ctx context.Context, p *page, program string) error {
	ask := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env = []string{"HOME=~"} // for the default of --cache-dir
		output, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("%s: %w", cmd, err)
		}
		return strings.TrimSpace(string(output)), nil
	}
	commands, err := ask(cobra.ShellCompNoDescRequestCmd, "")
	if err != nil {
		return err
	}
	p.paragraph("# Flags")
	p.paragraph("This is what `stagehost COMMAND --help` prints on Linux. [Commands](../commands.md) explains how each one behaves.")
	for command := range strings.FieldsSeq(commands) {
		if command == "help" || strings.HasPrefix(command, ":") { // the last line is for the shell
			continue
		}
		help, err := ask(command, "--help")
		if err != nil {
			return err
		}
		p.paragraph("## stagehost " + command)
		p.paragraph("```text", help, "```")
	}
	return nil
}
