package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host"
	"github.com/stagehost/stagehost/host/internal/preview"
	"github.com/stagehost/stagehost/host/internal/source"
)

const credentialsHelp = "Credentials are those of docker login, in $DOCKER_CONFIG or ~/.docker."

// registryFlags say how to reach a registry.
type registryFlags struct {
	caFile    string
	plainHTTP bool
}

func (f *registryFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.caFile, "ca-file", "", "PEM certificates to trust besides the system's")
	cmd.Flags().BoolVar(&f.plainHTTP, "plain-http", false, "reach the registry with no TLS")
}

func (f *registryFlags) open(reference string) (from v1alpha1.Source, _ *source.Repository, err error) {
	from.OCI = &v1alpha1.OCISource{Reference: reference, PlainHTTP: f.plainHTTP}
	if f.caFile != "" {
		bundle, err := os.ReadFile(f.caFile)
		if err != nil {
			return from, nil, fmt.Errorf("--ca-file: %w", err)
		}
		from.CABundle = string(bundle)
	}
	client, err := source.NewClient(from.CABundle)
	if err != nil {
		return from, nil, fmt.Errorf("--ca-file: %w", err)
	}
	store, err := dockerCredentials(context.Background(), v1alpha1.SecretReference{}, reference)
	if err != nil {
		return from, nil, err
	}
	repository, err := source.Open(reference, client, store, f.plainHTTP)
	return from, repository, err
}

func dockerCredentials(context.Context, v1alpha1.SecretReference, string) (credentials.Store, error) {
	if _, err := os.UserHomeDir(); err != nil && os.Getenv("DOCKER_CONFIG") == "" {
		return credentials.NewMemoryStore(), nil
	}
	return credentials.NewStoreFromDocker(credentials.StoreOptions{})
}

func pushCommand() *cobra.Command {
	var flags previewFlags
	var registry registryFlags
	var output format
	cmd := &cobra.Command{
		Use:   "push FILE REF",
		Short: "Store a module in an OCI registry",
		Long: "Store a module in an OCI registry, and print its reference with the digest.\n\n" +
			"With -o yaml it prints a Plugin that follows the tag and grants all that the module asks for. Read it before you apply it.\n" + credentialsHelp,
		Example: "  cosign sign --key cosign.key $(stagehost push greeter.wasm registry.example.com/team/greeter:1.0)\n" +
			"  stagehost push greeter.wasm registry.example.com/team/greeter:1.0 -o yaml > greeter-plugin.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			from, repository, err := registry.open(args[1])
			if err != nil {
				return err
			}
			found, err := preview.Inspect(cmd.Context(), flags.options(), args[0])
			if err != nil {
				return err
			}
			wasm, readErr := os.ReadFile(args[0])
			info, err := os.Stat(args[0])
			if err := cmp.Or(readErr, err); err != nil {
				return err
			}
			// With the file's time, pushing it to another tag gives the digest that was signed.
			pin, err := repository.Push(cmd.Context(), wasm, found.Name, found.Version, info.ModTime())
			if err != nil {
				return source.Explain(err, "--ca-file", "--plain-http", "docker login")
			}
			if output.value != "yaml" {
				fmt.Println(pin)
				return nil
			}
			note("Pushed %s", pin)
			text, err := yaml.Marshal(v1alpha1.Plugin{
				TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Plugin"}, ObjectMeta: metav1.ObjectMeta{Name: found.Name},
				Spec: v1alpha1.PluginSpec{Source: &from, Grants: &found.Permissions},
			})
			fmt.Print(string(text))
			return err
		},
	}
	takes(cmd, 2, 2, "wasm")
	flags.addFlags(cmd)
	registry.addFlags(cmd)
	output.addFlag(cmd, "text", "yaml")
	return cmd
}

func pullCommand() *cobra.Command {
	var registry registryFlags
	var signers signerFlags
	var file string
	cmd := &cobra.Command{
		Use:     "pull REF",
		Short:   "Get a module from an OCI registry",
		Long:    "Get a module from an OCI registry, checked as a host would, and print its reference with the digest.\n\n" + credentialsHelp,
		Example: "  stagehost pull registry.example.com/team/greeter:1.0 --trusted-key cosign.pub && stagehost inspect greeter.wasm",
		RunE: func(cmd *cobra.Command, args []string) error {
			var demands host.SourcePolicy
			if err := signers.addTo(&demands); err != nil {
				return err
			}
			policy, err := source.NewPolicy(source.PolicyOptions{Of: "this command", Signers: demands.Signers, TrustedRoot: demands.TrustedRoot})
			if err != nil {
				return err
			}
			from, repository, err := registry.open(args[0])
			if err != nil {
				return err
			}
			from.OCI.PullSecret.Name, file = "docker", cmp.Or(file, path.Base(repository.Reference.Repository)+".wasm")
			var wasm []byte
			pin, err := repository.Pin(cmd.Context())
			if err == nil {
				puller := source.Puller{Policy: policy, Credentials: dockerCredentials}
				wasm, err = puller.Pull(cmd.Context(), source.Request{Pin: pin, Source: from, MaxSize: 2 << 30})
			}
			err = source.Explain(err, "--ca-file", "--plain-http", "docker login")
			if errors.Is(err, errdef.ErrNotFound) {
				return err // which names what is not found
			} else if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if err := os.WriteFile(file, wasm, 0o644); err != nil {
				return err
			}
			note("Wrote %s", file)
			fmt.Println(pin)
			return nil
		},
	}
	takes(cmd, 1, 1)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	registry.addFlags(cmd)
	signers.addFlags(cmd)
	cmd.Flags().StringVarP(&file, "output", "o", "", "file to write (default the repository's name with .wasm)")
	return cmd
}
