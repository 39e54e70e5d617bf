package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// completionTimeout keeps a shell from hanging on a cluster that does not answer.
const completionTimeout = 3 * time.Second

// connection holds kubectl's flags that pick a cluster.
type connection struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

// addFlags leaves the rarer flags out of the help. With no usage for it, there is no --namespace.
func (c *connection) addFlags(cmd *cobra.Command, namespaceUsage string) {
	names, kubectl := clientcmd.RecommendedConfigOverrideFlags(""), pflag.NewFlagSet("", pflag.ContinueOnError)
	names.ContextOverrideFlags.Namespace.Description = namespaceUsage
	if namespaceUsage == "" {
		names.ContextOverrideFlags.Namespace.LongName = ""
	}
	names.CurrentContext.Description = "kubeconfig context (default the current one); kubectl's --as, --server, --token and the like work too"
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&c.overrides, kubectl, names)
	kubectl.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != clientcmd.FlagContext && flag.Name != clientcmd.FlagNamespace
	})
	cmd.Flags().AddFlagSet(kubectl)
	cmd.Flags().StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG, ~/.kube/config, or the Pod's service account)")
	_ = cmd.RegisterFlagCompletionFunc(clientcmd.FlagContext, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		raw, _ := c.loader().RawConfig()
		return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	if namespaceUsage != "" {
		_ = cmd.RegisterFlagCompletionFunc(clientcmd.FlagNamespace, c.completeNames(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}))
	}
}

// isExplicit reports whether a flag names the cluster.
func (c *connection) isExplicit() bool {
	return c.kubeconfig+c.overrides.CurrentContext+c.overrides.Context.Cluster+c.overrides.ClusterInfo.Server != ""
}

func (c *connection) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
}

func (c *connection) config() (*rest.Config, error) {
	config, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured; pass --kubeconfig, or set %s", clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent, config.QPS = "stagehost", -1
	return config, nil
}

// namespace is the flag's, or else the context's.
func (c *connection) namespace() string {
	namespace, _, _ := c.loader().Namespace() // config has reported what is wrong
	return namespace
}

func (c *connection) client() (client.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NoWarnings{}
	return client.New(config, client.Options{Scheme: scheme})
}

func (c *connection) providerTypes(ctx context.Context) ([]v1alpha1.ProviderType, error) {
	cluster, err := c.client()
	if err != nil {
		return nil, err
	}
	var list v1alpha1.ProviderTypeList
	err = cluster.List(ctx, &list)
	if meta.IsNoMatchError(err) {
		err = errNoHostYet
	}
	return list.Items, err
}

var errNoHostYet = errors.New("the cluster does not have Stagehost's CRDs, so no host has run in it")

// completeType completes the first argument with the names of the cluster's ProviderTypes.
func (c *connection) completeType(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return c.completeNames(v1alpha1.GroupVersion.WithKind("ProviderType"))(cmd, args, typed)
}

// completeNames completes with the names of the objects of a cluster-scoped kind.
func (c *connection) completeNames(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return c.namesToComplete(cmd.Context(), kind, ""), cobra.ShellCompDirectiveNoFileComp
	}
}

// namesToComplete returns none if it fails, since a shell has no place for an error.
func (c *connection) namesToComplete(ctx context.Context, kind schema.GroupVersionKind, namespace string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	c.overrides.Timeout = completionTimeout.String()
	cluster, err := c.client()
	if err != nil {
		return nil
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind)
	_ = cluster.List(ctx, &list, client.InNamespace(namespace))
	for _, object := range list.Items {
		names = append(names, object.Name)
	}
	return names
}

// session lasts until ctx ends.
func (c *connection) session(ctx context.Context) (*session.Session, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	return app.Connect(ctx, config, logr.Discard())
}
