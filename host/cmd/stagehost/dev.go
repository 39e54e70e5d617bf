package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stagehost/stagehost/api/v1alpha1"
	stagehost "github.com/stagehost/stagehost/host"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/preview"
	"github.com/stagehost/stagehost/host/internal/project"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/source"
)

// dev is one run of stagehost dev.
type dev struct {
	webhooks stagehost.Webhooks
	connection
	previewFlags
	dir, others   string
	samples       []string
	connectTo     map[string]string
	recordSecrets bool
	// stacks holds the first lines of those that this build has shown.
	stacks sync.Map
	// broken is set if the last build failed.
	broken bool
}

func devCommand() *cobra.Command {
	var d dev
	cmd := &cobra.Command{
		Use:   "dev DIR",
		Short: "Run a plugin, rebuild it on every save, and show each pass",
		Long: `Run a plugin, rebuild it on every save, and show each pass.

It starts a local cluster, kept in DIR/.stagehost, and applies DIR/sample.yaml to it.
Only --kubeconfig or --context makes it use another cluster, and then it applies only
what --apply names. DIR/plugin.yaml, if there is one, is the Plugin object.

A new build serves at once, with no probation and no rollback.`,
		Example: `  stagehost dev greeter
  stagehost dev website-notes --plugins website.wasm
  stagehost dev greeter --context kind-test --apply greeter/sample.yaml`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			d.dir, err = filepath.Abs(args[0])
			if err == nil {
				err = d.run(cmd.Context())
			}
			if cmd.Context().Err() != nil {
				return nil
			}
			return err
		},
	}
	takes(cmd, 1, 1)
	d.connection.addFlags(cmd, "namespace of applied objects that have none (default the context's)")
	d.previewFlags.addFlags(cmd)
	addConnectToFlag(cmd, &d.connectTo)
	addWebhookFlags(cmd, &d.webhooks)
	cmd.Flags().Lookup("kubeconfig").Usage = "use the cluster of this kubeconfig file, not a local one"
	cmd.Flags().Lookup("context").Usage = "use the cluster of this kubeconfig context, not a local one"
	cmd.Flags().StringVar(&d.others, "plugins", "", "also run the modules in this `DIR`, or this one module, such as the provider of an extension")
	cmd.Flags().StringArrayVar(&d.samples, "apply", nil, "apply this `FILE` at the start and when it changes; repeatable")
	cmd.Flags().BoolVar(&d.recordSecrets, "record-secrets", false, "keep secrets in recordings, so that they replay exactly")
	return cmd
}

func say(format string, args ...any) {
	fmt.Println(time.Now().Format(time.TimeOnly), plain(fmt.Sprintf(format, args...)))
}

// sayOnce spares the terminal the same stack at every retry.
func (d *dev) sayOnce(text string) {
	if first, rest, _ := strings.Cut(text, "\n"); strings.Contains(rest, "goroutine ") || strings.Contains(first, ": panic: ") {
		if _, shown := d.stacks.Swap(first, nil); shown {
			return
		}
	}
	say("%s", text)
}

func (d *dev) state(name string) string { return filepath.Join(d.dir, ".stagehost", name) }

func (d *dev) run(ctx context.Context) error {
	if _, err := project.LanguageOf(d.dir); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	changes, err := project.Watch(ctx, d.dir)
	if err == nil {
		err = d.connect(ctx, &running, fail)
	}
	if err == nil {
		err = d.linkOthers()
	}
	builder := &project.Builder{Dir: d.dir, Vet: preview.Options{CacheDir: d.cacheDir}.CheckVersions}
	if err == nil {
		d.rebuild(ctx, builder) // first, or the host would report the plugin of the last run as removed
		err = d.startHost(ctx, &running, fail)
	}
	if err != nil {
		return err
	}

	rebuilds := loop.NewSignal()
	running.Go(func() { d.keepApplied(ctx, rebuilds) })
	for {
		rebuilds.Send()
		select {
		case <-changes:
			d.rebuild(ctx, builder)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// connect starts the local cluster, or makes sure that the user's has no host: two would fight over every Plugin.
func (d *dev) connect(ctx context.Context, running *sync.WaitGroup, fail func(error)) (err error) {
	if d.isExplicit() {
		cluster, err := d.client()
		if err == nil {
			_, err = ask(ctx, cluster, v1alpha1.ExplanationSpec{}, 2*time.Second)
		}
		switch {
		case err == nil:
			return errors.New("a host is running in that cluster, and a cluster takes only one; stop it, or try the module with stagehost diff")
		case errors.Is(err, errNoAnswer), errors.Is(err, errNoHostYet):
			return nil
		}
		return err
	}
	say("Starting the local cluster")
	wait, err := startLocalCluster(ctx, d.state("cluster"))
	if err != nil {
		return err
	}
	running.Go(func() { fail(wait()) })
	d.kubeconfig = filepath.Join(d.state("cluster"), "kubeconfig")
	if sample := filepath.Join(d.dir, "sample.yaml"); len(d.samples) == 0 && exists(sample) {
		d.samples = []string{sample}
	}
	say("It runs no Pod. To reach it: export KUBECONFIG=%s", d.kubeconfig)
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// module is named so that the host's messages name plugin.yaml.
func (d *dev) module() string { return filepath.Join(d.state("plugins"), "plugin.wasm") }

// linkOthers makes the plugin directory anew. The host follows the targets of its links.
func (d *dev) linkOthers() error {
	dir := d.state("plugins")
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	links := map[string]string{"plugin.yaml": filepath.Join(d.dir, "plugin.yaml")}
	if d.others != "" {
		others, err := filepath.Abs(d.others)
		if _, statErr := os.Stat(d.others); err != nil || statErr != nil {
			return fmt.Errorf("--plugins: %w", errors.Join(err, statErr))
		}
		modules := []string{others}
		if entries, err := os.ReadDir(others); err == nil {
			modules = nil
			for _, entry := range entries {
				modules = append(modules, filepath.Join(others, entry.Name()))
			}
		}
		for _, module := range modules {
			if stem, isModule := strings.CutSuffix(module, ".wasm"); isModule && filepath.Base(stem) != filepath.Base(d.dir) { // that one is an older build
				for _, extension := range []string{".wasm", ".yaml", ".yml"} {
					links[filepath.Base(stem)+extension] = stem + extension
				}
			}
		}
	}
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (d *dev) startHost(ctx context.Context, running *sync.WaitGroup, fail func(error)) error {
	config, err := d.config()
	if err != nil {
		return err
	}
	log := logr.New(console{print: d.sayOnce, verbose: d.verbose})
	ctrllog.SetLogger(logr.Discard())
	directory, err := source.NewDirectory(d.state("plugins"), logr.Discard())
	if err != nil {
		return err
	}
	webhooks := app.Webhooks{BindAddress: d.webhooks.BindAddress, CertDir: d.webhooks.CertDir}
	webhooks.URL = d.webhooks.URL
	if err := webhooks.Check(); err != nil {
		return err
	}
	dialer, err := egress.NewDialer(d.connectTo)
	if err != nil {
		return err
	}
	host := app.New(app.Options{
		Dialer:     dialer,
		Config:     config,
		Directory:  directory,
		Sandbox:    sandbox.Options{CacheDir: d.cacheDir},
		Workers:    4,
		Recordings: record.Options{Dir: d.state("recordings"), KeepSecrets: d.recordSecrets},
		NoTrials:   true,
		Webhooks:   webhooks,
		Observe:    func(pass v1alpha1.PassReport) { say("%s", passLine(pass)) },
		Log:        log,
	})
	running.Go(func() { fail(host.Load(ctx)) })
	running.Go(func() { fail(host.Run(ctx)) })
	return nil
}

func (d *dev) rebuild(ctx context.Context, builder *project.Builder) {
	defer d.stacks.Clear()
	began := time.Now()
	built, err := builder.Build(ctx, d.module())
	switch {
	case ctx.Err() != nil:
	case err != nil:
		say("The build failed:\n%v", err)
	case built.NewCRD:
		say("Built in %s, with a new crd.yaml", brief(time.Since(began)))
	case built.NewModule:
		say("Built in %s", brief(time.Since(began)))
	case d.broken:
		say("It builds again, and is as it was")
	}
	d.broken = err != nil
}

// passLine is the object, its phases, its writes, the time and the outcome.
func passLine(pass v1alpha1.PassReport) string {
	const namedWrites = 5
	var phases []string
	for _, phase := range pass.Phases {
		name := phase.Name
		if phase.Plugin != pass.Phases[0].Plugin {
			name = phase.Plugin + "/" + name
		}
		if phase.Outcome != "continue" {
			name += "(" + phase.Outcome + ")"
		}
		phases = append(phases, name)
	}
	writes := strings.Join(pass.Writes[:min(len(pass.Writes), namedWrites)], ", ")
	switch {
	case len(pass.Writes) == 0:
		writes = "no writes"
	case len(pass.Writes) > namedWrites:
		writes += " and more"
	}
	writes = strings.ReplaceAll(strings.ReplaceAll(writes, " "+subjectOf(pass), " "+pass.Kind), " "+pass.Namespace+"/", " ")
	return strings.Join([]string{subjectOf(pass), strings.Join(phases, " > "), writes, brief(pass.Took.Duration), describeVerdict(pass.Verdict)}, " | ")
}
