// Command stagehost-cluster runs a real kube-apiserver and etcd on loopback, for tests, demos and plugin
// development. It has no kubelet, so nothing that is scheduled ever runs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/klog/v2"
)

type settings struct {
	dir           string
	auditLog      string
	program       string
	fakeWorkloads bool
}

func main() {
	var s settings
	flags := flag.NewFlagSet("stagehost-cluster", flag.ExitOnError)
	flags.StringVar(&s.dir, "dir", "", "directory for the kubeconfig, data and log; reuse it to restart the same cluster (required)")
	flags.StringVar(&s.auditLog, "audit-log", "", "write a JSON line for every request to this file")
	flags.BoolVar(&s.fakeWorkloads, "fake-workloads", false, "mark Deployments, StatefulSets and DaemonSets ready and Jobs complete, though no Pod runs")
	flags.StringVar(&s.program, "kube-apiserver", "", "run this kube-apiserver in place of the built-in one, to try another version")
	_ = flags.Parse(os.Args[1:]) // exits on error
	if s.dir == "" || flags.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: stagehost-cluster --dir DIR [--audit-log FILE] [--fake-workloads] [--kube-apiserver FILE]")
		os.Exit(2)
	}

	// client-go derives its default user agent from this. A prefix of "stagehost" marks the host's requests.
	os.Args[0] = "kube-apiserver"

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx, s)
	stop()
	klog.Flush()
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "stagehost-cluster:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) error {
	dir, err := openStateDir(s.dir)
	if err != nil {
		return err
	}
	defer dir.close()
	if err := logTo(dir.path("cluster.log")); err != nil {
		return err
	}

	etcd, err := startEtcd(ctx, dir)
	if err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	defer etcd.Close()

	// The server outlives ctx until it is ready, because its start-up hooks end the process when cancelled.
	serverCtx, stopServer := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServer()
	server, err := startAPIServer(serverCtx, dir, "http://"+etcd.Clients[0].Addr().String(), s)
	if err != nil {
		return fmt.Errorf("starting kube-apiserver (see %s): %w", dir.path("cluster.log"), err)
	}
	if err := startControllers(ctx, server.config, s.fakeWorkloads); err != nil {
		return fmt.Errorf("starting controllers: %w", err)
	}
	if err := dir.writeKubeconfig(server.config); err != nil {
		return err
	}
	if s.fakeWorkloads {
		fmt.Println("Workloads are faked: Deployments and Jobs are marked done, and no Pod runs.")
	}
	fmt.Printf("Cluster ready at %s\nexport KUBECONFIG=%s\n", server.config.Host, dir.path("kubeconfig"))

	select {
	case err := <-server.done:
		return fmt.Errorf("kube-apiserver stopped: %w", err)
	case <-ctx.Done():
		stopServer()
		return <-server.done
	}
}

// logTo keeps Kubernetes' own logging off the terminal.
func logTo(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	klog.SetOutput(file)
	return flags.Parse([]string{"-logtostderr=false", "-stderrthreshold=FATAL", "-one_output=true"})
}
