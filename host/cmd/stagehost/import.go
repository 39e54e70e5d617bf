package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/importer"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/preview"
)

func importCommand() *cobra.Command {
	options := importer.Options{Note: note}
	var output string
	var accepted []string
	cmd := &cobra.Command{
		Use:   "import DIR -o FILE [-- ARGUMENTS]",
		Short: "Build a controller-runtime operator into a plugin",
		Long: `Build a controller-runtime operator into a plugin, with no change to its source.

DIR is the root of the operator's Go module, and is left as it is. The paths
that --main, --crds, --rbac and --webhooks take are relative to it. The
arguments after -- are the operator's own, and are built into the plugin.

The command runs the operator's main up to the start of its manager, in the
sandbox. It names what would not work in a plugin, and then writes no file,
unless --accept has each type of finding.`,
		Example: "  stagehost import memcached-operator -o plugins/memcached.wasm\n" +
			"  stagehost import . -o op.wasm --env POD_NAMESPACE=op-system -- --zap-log-level=info",
		Args: func(cmd *cobra.Command, args []string) error {
			if own := cmd.ArgsLenAtDash(); own != 1 && (own >= 0 || len(args) != 1) {
				return fmt.Errorf("name one directory, and put the operator's own arguments after --; usage: %s", cmd.UseLine())
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Dir, options.Args = args[0], args[1:]
			for _, name := range accepted {
				options.Accepted = append(options.Accepted, wire.FindingType(name))
			}
			return runImport(cmd, options, output)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "`FILE` to write")
	flags.StringVar(&options.Name, "name", "", "the plugin's `NAME` (default the last part of the module's path)")
	flags.StringVar(&options.Version, "plugin-version", "", "the `VERSION` that its Plugin shows")
	flags.StringVar(&options.Main, "main", "", "`DIR` of the main package (default cmd, DIR itself, or the one directory in cmd)")
	flags.StringArrayVar(&options.CRDs, "crds", nil, "`PATH` of a file or directory with its CRDs (default config/crd/bases)")
	flags.StringArrayVar(&options.RBAC, "rbac", nil, "`PATH` of its ClusterRoles and Roles (default config/rbac/role.yaml)")
	flags.StringArrayVar(&options.Webhooks, "webhooks", nil, "`PATH` of its webhook configurations (default config/webhook/manifests.yaml)")
	flags.StringArrayVar(&options.Env, "env", nil, "environment variable, as `NAME=VALUE`; anyone with the module can read it")
	flags.StringArrayVar(&options.Origins, "http", nil, "`ORIGIN` that it may send HTTP requests to, such as https://api.example.com")
	flags.StringVar(&options.Program, "program", "", "`NAME` of its native binary, which is its field manager (default manager, or the directory in cmd)")
	flags.BoolVar(&options.KeepsMemory, "keep-memory", false, "keep its memory from one reconcile to the next, and run one at a time")
	flags.StringSliceVar(&accepted, "accept", nil, "`TYPES` of finding that it may run with, such as runnable,goroutine")
	addCacheDirFlag(cmd, &options.CacheDir)
	_ = cmd.MarkFlagRequired("output")
	return cmd
}

func runImport(cmd *cobra.Command, options importer.Options, output string) error {
	if filepath.Ext(output) != ".wasm" {
		return fmt.Errorf("-o %s does not end in .wasm, and a host loads only such files", output)
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return fmt.Errorf("-o %s: %w", output, err)
	}
	module, err := importer.Build(cmd.Context(), options)
	if err != nil {
		return err
	}
	note("Compiling its %d MB, and running its start-up.", len(module)/1e6)
	var log bytes.Buffer
	logger := logr.New(console{print: func(line string) { fmt.Fprintln(&log, line) }})
	imported, err := preview.Options{CacheDir: options.CacheDir, Log: logger}.Imported(cmd.Context(), module)
	if _, isRefusal := errors.AsType[*wire.Refusal](err); err != nil && !isRefusal && log.Len() > 0 {
		return fmt.Errorf("%w\nThe operator's output was:\n%s", err, strings.TrimSpace(log.String()))
	}
	if err != nil {
		return err
	}
	if err := replaceFile(output, module); err != nil {
		return err
	}
	fmt.Println("Built", output)
	for _, line := range imported {
		fmt.Println(" ", line)
	}
	return nil
}

// replaceFile takes one step, since a host may be watching the directory.
func replaceFile(name string, content []byte) error {
	part := filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".part")
	if err := os.WriteFile(part, content, 0o644); err != nil {
		return errors.Join(err, os.Remove(part))
	}
	return os.Rename(part, name)
}
