// Command demo shows Stagehost at work on a local cluster. Run it with make demo, which builds what it needs.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stagehost/stagehost/host/internal/project"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

const (
	ready   = `status.conditions.#(type=="Ready").status`
	reason  = `status.conditions.#(type=="Ready").reason`
	message = `status.conditions.#(type=="Ready").message`
)

const whatNext = `Now write a plugin of your own, in any directory outside this one:

   export PATH="$PWD/bin:$PATH"
   cd "$(mktemp -d)"
   stagehost new greeter
   stagehost dev greeter

   docs/tutorial.md goes on from there, and docs/concepts.md explains what you have just seen.`

var (
	hello      = object{"examples.stagehost.dev/v1", "Website", "default", "hello"}
	shop       = object{"examples.stagehost.dev/v1", "Website", "default", "shop"}
	greeting   = object{"examples.stagehost.dev/v1", "Greeting", "default", "world"}
	configMap  = object{"v1", "ConfigMap", "default", "hello"}
	deployment = object{"apps/v1", "Deployment", "default", "hello"}
	service    = object{"v1", "Service", "default", "hello"}
	ingress    = object{"networking.k8s.io/v1", "Ingress", "default", "shop"}
	blogPages  = object{"v1", "ConfigMap", "default", "blog"}
	budget     = object{"policy/v1", "PodDisruptionBudget", "default", "hello"}
	website    = object{"stagehost.dev/v1alpha1", "Plugin", "", "website"}
	websites   = object{"stagehost.dev/v1alpha1", "ProviderType", "", "websites.examples.stagehost.dev"}
)

func main() {
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "stagehost-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	d := &demo{ctx: ctx, plugins: filepath.Join(dir, "plugins")}
	d.step("Start a real kube-apiserver and etcd. There is no kubelet, so Deployments are only marked available.")
	if d.cluster, err = testenv.StartCluster(ctx, filepath.Join(dir, "cluster"), false); err != nil {
		return err
	}
	defer d.cluster.Kill()
	if err := os.Mkdir(d.plugins, 0o700); err != nil {
		return err
	}

	d.step("Put website.wasm in a directory, and run: stagehost run --plugins DIR")
	d.drop("website")
	host, err := testenv.Start(filepath.Join(testenv.Root(), "bin", "stagehost"),
		"run", "--plugins", d.plugins, "--kubeconfig", d.cluster.Kubeconfig, "--cache-dir", filepath.Join(dir, "cache"))
	if err != nil {
		return err
	}
	d.await(website, ready, "True", message)
	d.tour()
	if d.err != nil {
		d.err = fmt.Errorf("%w\nThe host's log:\n%s", d.err, host.Output())
	}
	return errors.Join(d.err, host.Stop())
}

func (d *demo) tour() {
	d.step("Create a Website. The plugin makes its children, and the host keeps its status.")
	d.create("website")
	d.await(hello, ready, "True", "status.url")
	for _, child := range []object{configMap, deployment, service} {
		d.await(child, "metadata.ownerReferences.0.name", "hello", "")
	}

	d.step("Delete its Service. The plugin declared no watch, and the Service comes back.")
	d.delete(service)
	d.await(service, "metadata.name", "hello", "metadata.uid")

	d.step("Drop in a second provider, with the host running.")
	d.drop("bare-pdk")
	d.create("bare-pdk")
	d.await(greeting, ready, "True", "status.text")

	d.step("Upgrade: change the plugin's source, build it, and copy it over the old file.")
	d.rebuild("website", `version = "1.0.0"`, `version = "1.1.0"`)
	d.await(service, `metadata.annotations.examples\.stagehost\.dev/rendered-by`, "1.1.0", `metadata.annotations.examples\.stagehost\.dev/rendered-by`)
	d.await(website, "status.serving.version", "1.1.0", message)
	d.await(website, "status.lastGood.version", "1.1.0", message)

	d.step("Extend it without a fork: website-tls.wasm inserts one phase and replaces another.")
	d.drop("website-tls")
	d.await(websites, "status.members.#", "2", `status.pipeline.#(stage=="normal")#.name`)
	d.create("website-tls")
	d.await(ingress, "spec.rules.0.host", "shop.example.com", "")
	d.await(shop, ready, "True", "status.url")

	d.step("Extend it in other languages too. Each adds a phase to the same pipeline.")
	if d.build("website-sitemap", project.TypeScript) {
		d.create("website-sitemap")
		d.await(blogPages, `data.sitemap\.txt`, "https://blog.example.com/\n", "data.@keys")
	}
	if d.build("website-budget", project.Rust) {
		d.await(budget, "spec.maxUnavailable", "1", `metadata.labels.stagehost\.dev/plugin`)
	}

	d.step("Ship a version that panics. The host rolls it back by itself.")
	d.rebuild("website", `version = "1.0.0"`, `version = "1.2.0"`, "site := g.Object", "var site *Website")
	d.await(website, reason, "RolledBack", message)
	d.await(hello, ready, "True", "")

	d.step("Delete the Website. Its delete phase drains the Deployment, and then the host removes the children.")
	d.delete(hello)
	for _, gone := range []object{hello, configMap, deployment, service} {
		d.awaitGone(gone)
	}
	d.step("Done. " + whatNext)
}
