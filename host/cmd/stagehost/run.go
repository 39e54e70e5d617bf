package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/stagehost/stagehost/host"
	"github.com/stagehost/stagehost/host/fleet"
)

type runFlags struct {
	connection
	host       host.Options
	manager    manager.Options
	memory     memoryFlags
	recordSize string
	fleet      fleet.Options
	signers    signerFlags
	replica    replicaFlags
	telemetry  telemetryFlags
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [--plugins DIR]",
		Short: "Reconcile the types that plugins provide",
		Long: `Reconcile the types that plugins provide: those in a directory, and the Plugins that have a spec.source.

Adding, replacing or removing a NAME.wasm file starts, swaps or stops its plugin.
An optional NAME.yaml beside it holds a Plugin object with config, limits and narrower grants.`,
		Example: "  stagehost run --plugins ./plugins\n  kubectl get plugins,providertypes",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	f.addFlags(cmd, "")
	addCacheDirFlag(cmd, &f.host.CacheDir)
	flags := cmd.Flags()
	flags.StringVar(&f.host.PluginDir, "plugins", "", "directory of NAME.wasm files")
	flags.StringArrayVar(&f.host.PluginFiles, "plugin-file", nil, "a module from elsewhere to run as if it were in --plugins; may be repeated")
	flags.IntVar(&f.host.Workers, "workers", 4, "objects of each type to reconcile at once")
	f.memory.addFlags(cmd)
	flags.IntVar(&f.host.CompileConcurrency, "compile-concurrency", 2, "modules to compile at once")
	flags.StringVar(&f.host.RecordDir, "record-dir", "", "directory for recordings of failed and annotated passes (default recordings in the cache directory)")
	flags.StringVar(&f.recordSize, "record-size", "256Mi", "how much of them to keep; 0 for none")
	flags.BoolVar(&f.host.RecordSecrets, "record-secrets", false, "keep secrets in recordings, so that they replay exactly")
	flags.StringVar((*string)(&f.fleet.Source), "fleet", "", "connect to workload clusters: cluster-api, or secrets for labelled kubeconfig Secrets")
	flags.BoolVar(&f.fleet.AllowInsecure, "fleet-insecure", false, "accept kubeconfigs that skip TLS checks")
	flags.StringVar(&f.manager.Metrics.BindAddress, "metrics-bind-address", "0", "address for /metrics, such as :8080; 0 for off")
	flags.StringVar(&f.manager.HealthProbeBindAddress, "health-probe-bind-address", "0", "address for /healthz and /readyz, such as :8081; 0 for off")
	flags.StringVar(&f.manager.PprofBindAddress, "pprof-bind-address", "0", "address for /debug/pprof, such as 127.0.0.1:8082; 0 for off")
	flags.DurationVar(&f.host.DrainTimeout, "drain-timeout", 10*time.Second, "how long running passes may go on after SIGTERM")
	flags.StringSliceVar(&f.host.Sources.Allowed, "allowed-sources", nil, "pull only from below these OCI repositories and https URLs")
	flags.BoolVar(&f.host.Sources.RequireSignatures, "require-signatures", false, "refuse a pulled module that no trusted key, or none of its Plugin's, has signed")
	addConnectToFlag(cmd, &f.host.ConnectTo)
	addWebhookFlags(cmd, &f.host.Webhooks)
	flags.StringVar(&f.host.Webhooks.Service, "webhook-service", "", "Service in the host's namespace whose port 443 leads to --webhook-bind-address, in place of a URL")
	f.signers.addFlags(cmd)
	f.replica.addFlags(cmd)
	f.telemetry.addFlags(cmd)
	_ = cmd.MarkFlagDirname("plugins")
	_ = cmd.MarkFlagFilename("plugin-file", "wasm")
	_ = cmd.RegisterFlagCompletionFunc("fleet", cobra.FixedCompletions([]string{string(fleet.ClusterAPI), string(fleet.Secrets)}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *runFlags) run(ctx context.Context) error {
	if err := f.memory.addTo(&f.host); err != nil {
		return err
	}
	if f.host.Workers < 1 || f.host.CompileConcurrency < 1 {
		return errors.New("--workers and --compile-concurrency must be at least 1")
	}
	if f.host.DrainTimeout <= 0 {
		return errors.New("--drain-timeout must be above zero")
	}
	recordSize, err := resource.ParseQuantity(f.recordSize)
	if err != nil || recordSize.Sign() < 0 {
		return fmt.Errorf("--record-size is %q, and must be 0 or a size such as 256Mi", f.recordSize)
	}
	f.host.RecordSize = recordSize.Value()
	switch {
	case f.host.RecordSize == 0:
		f.host.RecordDir = ""
	case f.host.RecordDir == "" && f.host.CacheDir != "":
		f.host.RecordDir = filepath.Join(f.host.CacheDir, "recordings")
	}
	var clusters *fleet.Fleet
	if f.fleet.Source != "" || f.fleet.AllowInsecure {
		clusters, err = fleet.New(f.fleet)
		if err != nil {
			return fmt.Errorf("--fleet: %w", err)
		}
		f.host.Fleet = clusters
	}
	f.host.Webhooks.Namespace = ownNamespace(f.replica.lease.Namespace)
	f.host.Shard, err = f.replica.shard(f.namespace())
	if err != nil {
		return err
	}
	if err := f.signers.addTo(&f.host.Sources); err != nil {
		return err
	}
	h, err := host.New(f.host)
	if err != nil {
		return err
	}
	config, err := f.config()
	if err != nil {
		return err
	}

	log := f.telemetry.logger()
	flush, err := f.telemetry.startTracing(ctx, log)
	if err != nil {
		return err
	}
	log.Info("Host is starting", "version", ownVersion())
	followContainerLimit(f.host, log)
	options := f.manager
	options.Metrics.BindAddress = cmp.Or(options.Metrics.BindAddress, "0") // a manager takes none for every interface
	options.Scheme, options.Logger, options.GracefulShutdownTimeout = runtime.NewScheme(), log, new(f.host.DrainTimeout+20*time.Second)
	if err := f.replica.configure(ctx, &options, config); err != nil {
		return err
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return err
	}
	if clusters != nil {
		err = clusters.SetupWithManager(mgr)
	}
	if err := errors.Join(err, mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("host", h.Ready), h.SetupWithManager(mgr)); err != nil {
		return err
	}
	if err := mgr.Start(ctx); err != nil {
		return err // at once, since passes go on after a lost Lease
	}
	flush()
	return nil
}
