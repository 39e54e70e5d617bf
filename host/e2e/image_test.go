package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// TestTheImageRunsAsTheChartSays stands in for a kubelet with skopeo, umoci, bubblewrap and setpriv.
func TestTheImageRunsAsTheChartSays(t *testing.T) {
	image := os.Getenv("STAGEHOST_IMAGE")
	if image == "" {
		t.Skip("make test-image runs this")
	}
	e := newDeployEnv(t)
	dir, reference := t.TempDir(), "docker://"+e.distribution()+"/team/stagehost:1"
	e.shell(dir, "skopeo --insecure-policy copy --all --dest-tls-verify=false oci-archive:"+image+" "+reference)
	e.shell(dir, "skopeo --insecure-policy copy --src-tls-verify=false "+reference+" oci:pulled:1 && umoci unpack --image pulled:1 bundle")
	config := gjson.Parse(e.shell(dir, "skopeo inspect --config oci:pulled:1"))

	// This is how Docker reads the same file.
	forDocker := gjson.Parse(e.shell(dir, "skopeo --insecure-policy copy -q docker-archive:"+image+":@0 dir:loaded && skopeo inspect --config dir:loaded"))
	if forDocker.Get("rootfs.diff_ids.0").Str != config.Get("rootfs.diff_ids.0").Str || config.Get("architecture").Str != runtime.GOARCH {
		t.Errorf("the registry has %s, and Docker would load %s", config, forDocker)
	}

	for _, platform := range gjson.Get(e.shell(dir, "skopeo inspect --raw --tls-verify=false "+reference), "manifests.#.platform.architecture").Array() {
		e.hasProgramFor(platform.Str, reference)
	}

	root, deployment := filepath.Join(dir, "bundle", "rootfs"), ref{"apps/v1", "Deployment", home, "stagehost"}
	e.applyAll(e.cli(0, "install", "--image", "stagehost:1", "-f", e.saved("values.yaml", []byte("bundledPlugins: [resource-graph]"))).stdout)
	e.applyAll(e.cli(0, "rbac", filepath.Join(root, "bundled", "resource-graph.wasm"), "--bind", "*.kro.run").stdout)
	e.startInRoot(root, config.Get("config"), deployment)
	e.gets(plugin("resource-graph"), ready, "True")
	e.isAbsent(plugin("aro"))

	e.define("note", simpleGraph("Note", "text: string", "${schema.spec.text}"))
	e.settles(e.create(ref{kroVersion, "Note", e.ns, "n"}, obj{"spec": obj{"text": "hi"}}), ready, "True")
	wrong := rgd("wrong").empty()
	wrong.Object["spec"] = e.definitionOf(simpleGraph("Wrong", "text: string", "${schema.spec.txet}"))["spec"]
	e.until(func() error {
		err := e.cluster.Client.Create(e.Context(), wrong.DeepCopy(), client.DryRunAll)
		return unless(err != nil && strings.Contains(err.Error(), "txet"), "a wrong definition gives %v", err)
	})
	if compiled, _ := filepath.Glob(filepath.Join(root, "var", "cache", "stagehost", "compiled", "v1", "*")); len(compiled) == 0 {
		t.Error("the host has kept no compiled code")
	}
	e.neverForbidden()
}

// hasProgramFor checks all that can be checked of a platform that this machine cannot run.
func (e *env) hasProgramFor(architecture, reference string) {
	e.Helper()
	dir := e.TempDir()
	e.shell(dir, "skopeo --insecure-policy --override-arch "+architecture+" copy --src-tls-verify=false "+reference+" oci:pulled:1")
	e.shell(dir, "umoci unpack --image pulled:1 bundle")
	program, err := elf.Open(filepath.Join(dir, "bundle", "rootfs", "stagehost"))
	e.must(err)
	defer func() { _ = program.Close() }()
	if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[architecture]; program.Machine != want {
		e.Errorf("the program for %s is for %s", architecture, program.Machine)
	}
}

// startInRoot runs an image's entry point as its user, with the arguments and the account of a workload's Pods. Only
// the cache can be written.
func (e *env) startInRoot(root string, config gjson.Result, workload ref) {
	e.Helper()
	user, group, _ := strings.Cut(config.Get("User").Str, ":")
	e.must(os.Chmod(root, 0o755))
	e.must(os.Mkdir(filepath.Join(root, "proc"), 0o755))
	e.must(os.WriteFile(filepath.Join(root, "kubeconfig"), e.accountOf(workload), 0o644))
	for dir := filepath.Dir(root); dir != os.TempDir(); dir = filepath.Dir(dir) {
		e.must(os.Chmod(dir, 0o755)) // so that the user reaches the root
	}
	args := []string{
		"--reuid", user, "--regid", group, "--clear-groups", "--pdeathsig", "KILL",
		"bwrap", "--die-with-parent", "--clearenv", "--unshare-pid",
		"--ro-bind", root, "/", "--proc", "/proc", "--bind", filepath.Join(root, "var", "cache", "stagehost"), "/var/cache/stagehost",
	}
	for _, arg := range slices.Concat(config.Get("Entrypoint").Array(), e.get(workload).Get("spec.template.spec.containers.0.args").Array()) {
		args = append(args, arg.Str)
	}
	// There is no Pod network, so the host listens on loopback and is not called through its Service.
	address := e.freeAddress()
	args = append(args, "--kubeconfig=/kubeconfig", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--leader-election-namespace="+workload.namespace,
		"--webhook-service=", "--webhook-bind-address="+address, "--webhook-url=https://"+address)
	host, err := testenv.Start("setpriv", args...)
	e.must(err)
	e.hosts = append(e.hosts, host)
	e.untilPrinted(host, "Host is running")
}
