package e2e

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func (e *env) runIn(dir string, command ...string) string {
	e.Helper()
	cmd := exec.CommandContext(e.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	e.must(unless(err == nil, "%v: %v\n%s", command, err, output))
	return string(output)
}

// startIn runs a program with no environment, so that it finds neither Go nor a checkout.
func (e *env) startIn(dir string, command ...string) *testenv.Process {
	e.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(e.Context()), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
	process, err := testenv.StartCommand(cmd)
	e.must(err)
	e.Cleanup(process.Kill)
	return process
}

func TestTheMainJobRunsFromAnUnpackedArchive(t *testing.T) {
	e := newOfflineEnv(t)
	e.slow = true
	dist, name := t.TempDir(), "stagehost-v1.2.3-"+runtime.GOOS+"-"+runtime.GOARCH
	e.runIn(testenv.Root(), "make", "dist", "DIST="+dist, "VERSION=v1.2.3", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	if got, want := e.file(dist, "checksums.txt"), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(e.file(dist, name+".tar.gz"))), name); got != want {
		t.Errorf("the checksums are %q, want %q", got, want)
	}
	e.runIn(dist, "tar", "xzf", name+".tar.gz")
	dir := filepath.Join(dist, name)
	if version := e.runIn(dir, "./stagehost", "version"); !strings.HasPrefix(version, "stagehost v1.2.3, ABI 1") {
		t.Error(version)
	}
	for _, path := range []string{"LICENSE", "plugins/aro.wasm", "plugins/capi-operator.wasm", "plugins/resource-graph.wasm", "host/deploy/chart/files/crds/stagehost.dev_plugins.yaml"} {
		e.file(dir, path)
	}

	e.untilPrinted(e.startIn(dir, "./stagehost-cluster", "--dir", "cluster", "--fake-workloads"), "Cluster ready")
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "cluster", "kubeconfig"))
	e.must(err)
	e.cluster = &testenv.Cluster{}
	e.cluster.Client, err = client.NewWithWatch(config, client.Options{})
	e.must(err)
	e.host = e.startIn(dir, "./stagehost", "run", "--plugins", "examples", "--kubeconfig", "cluster/kubeconfig")
	e.untilPrinted(e.host, "Plugin is ready")
	e.applyAll(e.file(dir, "examples", "website", "sample.yaml"))
	e.settles(ref{examples, "Website", "default", "hello"}, ready, "True")
	e.stop()
}

func TestTheMainJobRunsAfterGoInstallFromAClone(t *testing.T) {
	if err := exec.CommandContext(t.Context(), "git", "-C", testenv.Root(), "rev-parse", "HEAD").Run(); err != nil {
		t.Skip("this is no git checkout:", err)
	}
	e := newEnv(t)
	e.slow = true
	dir, clone := t.TempDir(), filepath.Join(t.TempDir(), "clone")
	e.runIn(dir, "git", "clone", "--depth=1", "file://"+testenv.Root(), clone)
	e.runIn(clone, "env", "GOBIN="+dir, "go", "install", "./host/cmd/stagehost")
	e.must(os.RemoveAll(clone))

	e.runIn(dir, "./stagehost", "install", "--image", "i")
	e.runIn(dir, "./stagehost", "new", "greeter", "--group", e.group)
	e.runIn(dir, "./stagehost", "build", "greeter", "-o", "plugins/")
	e.host = e.startIn(dir, "./stagehost", "run", "--plugins", "plugins", "--kubeconfig", e.kubeconfig, "--cache-dir", e.cacheDir)
	e.settles(e.create(ref{e.group + "/v1", "Greeter", e.ns, "a"}, obj{"spec": obj{"message": "hi"}}), ready, "True")
	e.has(e.configMap("a"), "data.message", "hi")
	e.stop()
}
