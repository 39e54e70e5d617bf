package main

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/stagehost/stagehost/host/internal/preview"
	"github.com/stagehost/stagehost/host/internal/project"
)

func newCommand() *cobra.Command {
	var scaffold project.Scaffold
	var lookup kindLookup
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Make a plugin, with its types, CRD, sample and test",
		Long: `Make a plugin, with its types, CRD, sample and test. It is named after DIR.

It gets its own copy of the SDK, so it builds anywhere with just Go, npm or cargo.

The kind that --extends names is looked up in the modules of --plugins, or else in the cluster.`,
		Example: `  stagehost new greeter --kind Greeting --group demo.example.com
  stagehost new greeter --language typescript
  stagehost new website-notes --extends websites.examples.stagehost.dev`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			scaffold.Dir = args[0]
			if scaffold.Extends != "" {
				scaffold.Known, err = lookup.kinds(cmd.Context())
			}
			if err != nil {
				return err
			}
			plan, err := scaffold.Write()
			if err != nil {
				return err
			}
			role, provider := "provides", ""
			if plan.IsExtension {
				role, provider = "extends", " --plugins DIR    # DIR holds the provider's module"
			}
			fmt.Printf("Plugin %s %s kind %s of %s.\n", plan.Name, role, plan.Kind, plan.APIVersion())
			if plan.IsGuessed {
				fmt.Println("That is a guess, since the kind was not found. To look it up, start again with --plugins or --context.")
			}
			if err := plan.Language.CheckToolchain(cmd.Context()); err != nil {
				fmt.Println("Note:", err)
			}
			fmt.Printf("\n  cd %s\n  %s\n  stagehost dev .%s\n", scaffold.Dir, plan.Language.TestCommand(), provider)
			return nil
		},
	}
	takes(cmd, 1, 1)
	cmd.Flags().StringVar((*string)(&scaffold.Language), "language", "go", "go, typescript or rust")
	_ = cmd.RegisterFlagCompletionFunc("language", cobra.FixedCompletions([]string{"go", "typescript", "rust"}, cobra.ShellCompDirectiveNoFileComp))
	cmd.Flags().StringVar(&scaffold.Kind, "kind", "", "kind to provide or extend (default from the name of DIR or TYPE)")
	cmd.Flags().StringVar(&scaffold.Group, "group", "", "API group of the kind to provide (default example.com)")
	cmd.Flags().StringVar(&scaffold.Extends, "extends", "", "extend this `TYPE` of another plugin, given as plural.group or Kind.group")
	cmd.Flags().StringVar(&lookup.plugins, "plugins", "", "the provider's module, or a directory that holds it, to look TYPE up in")
	lookup.addFlags(cmd, "")
	addCacheDirFlag(cmd, &lookup.cacheDir)
	return cmd
}

// kindLookup finds the kinds that an extension could be for.
type kindLookup struct {
	connection
	plugins, cacheDir string
}

// kinds is empty if there is no cluster, unless a flag has named one.
func (l *kindLookup) kinds(ctx context.Context) ([]project.Kind, error) {
	if l.plugins != "" {
		return l.inModules(ctx)
	}
	kinds, err := l.inCluster(ctx)
	if !l.isExplicit() {
		return kinds, nil
	}
	return kinds, err
}

func (l *kindLookup) inModules(ctx context.Context) (kinds []project.Kind, _ error) {
	resources, err := preview.Options{CacheDir: l.cacheDir, Log: logr.Discard()}.Provided(ctx, l.plugins)
	for _, r := range resources {
		kinds = append(kinds, project.Kind{Group: r.Group, Version: r.Version, Kind: r.Kind, Plural: r.Plural})
	}
	return kinds, err
}

// inCluster prefers the version that a provider is given, since an extension gets the same.
func (l *kindLookup) inCluster(ctx context.Context) (kinds []project.Kind, _ error) {
	l.overrides.Timeout = completionTimeout.String()
	config, err := l.config()
	if err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := client.ServerPreferredResources()
	if len(lists) == 0 {
		return nil, fmt.Errorf("listing the cluster's kinds: %w", err)
	}
	types, _ := l.providerTypes(ctx) // there may be no host yet
	for _, list := range lists {
		for _, resource := range list.APIResources {
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			for _, t := range types {
				if served := schema.FromAPIVersionAndKind(t.Status.APIVersion, t.Status.Kind); served.GroupKind() == kind.GroupKind() {
					kind = served
				}
			}
			kinds = append(kinds, project.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: resource.Name})
		}
	}
	return kinds, nil
}
