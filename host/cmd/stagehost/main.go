// Command stagehost runs wasm plugins as Kubernetes controllers, and helps to write them.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
)

// exitCode ends a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// findsWithExitCode marks a command whose exit code 1 is a finding, so that its errors need another.
const findsWithExitCode = "finds-with-exit-code"

func main() {
	klog.SetLogger(logr.Discard())
	cmd, err := rootCommand().ExecuteContextC(signals.SetupSignalHandler())
	if code, isCode := errors.AsType[exitCode](err); isCode {
		os.Exit(int(code))
	}
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "stagehost:", err)
	if cmd.Annotations[findsWithExitCode] != "" {
		os.Exit(2)
	}
	os.Exit(1)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "stagehost", Short: "Run wasm plugins as Kubernetes controllers",
		Example:      "  stagehost new greeter\n  stagehost dev greeter",
		SilenceUsage: true, SilenceErrors: true,
	}
	cobra.EnableCommandSorting = false
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	add("Write a plugin:", newCommand(), devCommand(), buildCommand(), importCommand())
	add("See what it would do:", inspectCommand(), renderCommand(), diffCommand())
	add("Share it:", pushCommand(), pullCommand())
	add("Run plugins:", runCommand(), installCommand(), rbacCommand(), approveCommand(), releaseCommand())
	add("See what they did:", pipelineCommand(), explainCommand(), replayCommand())
	root.AddCommand(versionCommand(), testHostCommand())
	for _, cmd := range root.Commands() {
		if cmd.ValidArgsFunction == nil { // otherwise the shell offers every file
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
	return root
}

// takes checks the number of arguments, and completes them with files that have the extensions, or with none with directories.
func takes(cmd *cobra.Command, least, most int, extensions ...string) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; usage: %s", cmd.UseLine())
		case most > 0 && len(args) > most:
			return fmt.Errorf("%d arguments are too many; usage: %s", len(args), cmd.UseLine())
		}
		return nil
	}
	directive := cobra.ShellCompDirectiveFilterFileExt
	if len(extensions) == 0 {
		directive = cobra.ShellCompDirectiveFilterDirs
	}
	cmd.ValidArgsFunction = cobra.FixedCompletions(extensions, directive)
}

func addCacheDirFlag(cmd *cobra.Command, dir *string) {
	if userCache, err := os.UserCacheDir(); err == nil {
		*dir = filepath.Join(userCache, "stagehost")
	}
	cmd.Flags().StringVar(dir, "cache-dir", *dir, "directory for compiled code and last good modules")
	_ = cmd.MarkFlagDirname("cache-dir")
}

func addConnectToFlag(cmd *cobra.Command, addresses *map[string]string) {
	cmd.Flags().StringToStringVar(addresses, "connect-to", nil, "dial another address for plugins, given as `FROM=TO`, such as db.default.svc:5432=127.0.0.1:15432")
}
