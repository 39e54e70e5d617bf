package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/install"
	"github.com/stagehost/stagehost/host/internal/preview"
	"github.com/stagehost/stagehost/host/internal/rbac"
	"github.com/stagehost/stagehost/host/internal/source"
)

type rbacFlags struct {
	previewFlags
	plugin, host      string
	namespaces, bound []string
}

func rbacCommand() *cobra.Command {
	var f rbacFlags
	cmd := &cobra.Command{
		Use:   "rbac FILE",
		Short: "Print the roles that a plugin needs",
		Long: "Print the roles that a plugin needs, with their bindings.\n\n" +
			"They cover all that the module asks for, or with its Plugin no more than that grants.\n" +
			"If the Plugin names a ServiceAccount, those rights go to it, and the host may impersonate it.",
		Example: "  stagehost rbac greeter.wasm | kubectl apply -f -\n  stagehost rbac greeter.wasm --plugin greeter-plugin.yaml --namespaces team-a,team-b",
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := f.rbacOptions()
			if err != nil {
				return err
			}
			description, spec, err := preview.Describe(cmd.Context(), f.options(), args[0])
			if err != nil {
				return err
			}
			if f.plugin != "" {
				spec, err = readPluginSpec(f.plugin, description.Name)
				if err != nil {
					return fmt.Errorf("--plugin: %s: %w", f.plugin, err)
				}
			}
			objects, notes := rbac.For(description, spec, options)
			for _, text := range notes {
				note("Note: %s.", text)
			}
			for _, object := range objects {
				text, err := yaml.Marshal(object)
				if err != nil {
					return err
				}
				fmt.Printf("---\n%s", text)
			}
			return nil
		},
	}
	takes(cmd, 1, 1, "wasm")
	f.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.plugin, "plugin", "", "file with its Plugin, for the grants, ServiceAccount and Secrets (default NAME.yaml beside the module)")
	flags.StringVar(&f.host, "host-account", install.OwnNamespace+"/stagehost", "ServiceAccount of the host, as NAMESPACE/NAME")
	flags.StringSliceVar(&f.namespaces, "namespaces", nil, "where its objects may be, for the rules that hold in an object's namespace (default all)")
	flags.StringSliceVar(&f.bound, "bind", nil, "resources that it will be bound to, such as widgets.example.com or *.kro.run")
	_ = cmd.MarkFlagFilename("plugin", "yaml", "yml")
	return cmd
}

func (f *rbacFlags) rbacOptions() (options rbac.Options, _ error) {
	options.Namespaces = f.namespaces
	options.Host.Namespace, options.Host.Name, _ = strings.Cut(f.host, "/")
	if options.Host.Namespace == "" || options.Host.Name == "" {
		return options, fmt.Errorf("--host-account is %q, and must be NAMESPACE/NAME", f.host)
	}
	for _, namespace := range f.namespaces {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			return options, fmt.Errorf("--namespaces: %q: %s", namespace, problems[0])
		}
	}
	for _, text := range f.bound {
		if text == "" || text != strings.ToLower(text) || strings.Contains(text, "/") {
			return options, fmt.Errorf("--bind is %q, and must be a plural with its group, such as widgets.example.com", text)
		}
		options.Bound = append(options.Bound, schema.ParseGroupResource(text))
	}
	return options, nil
}

func readPluginSpec(path, name string) (v1alpha1.PluginSpec, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return v1alpha1.PluginSpec{}, err
	}
	plugin, err := source.ParsePlugin(text)
	if err == nil && plugin.Name != "" && plugin.Name != name {
		err = fmt.Errorf("it is Plugin %s, and the module calls itself %s", plugin.Name, name)
	}
	return plugin.Spec, err
}
