package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func TestTutorial(t *testing.T) {
	r := newReader(t)
	r.follow(r.page("docs/tutorial.md"))
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(r.dir, ".stagehost", "cluster", "kubeconfig"))
	r.must(err)
	r.cluster = &testenv.Cluster{}
	r.cluster.Client, err = client.NewWithWatch(config, client.Options{})
	r.must(err)
	r.gets(ref{"example.com/v1", "Greeter", "default", "sample"}, ready, "True", "spec.to", "world")
	r.gets(ref{"v1", "ConfigMap", "default", "sample"}, "data.to", "world")
	blank := ref{"example.com/v1", "Greeter", "default", "blank"}
	r.getsRefused(blank, obj{"spec": obj{"message": " "}}, `admission webhook "validate.stagehost.dev" denied the request: spec.message is blank`)

	r.edit("--- main.go\n-func main() {}\n+func main() { mistake }\n")
	r.sees("undefined: mistake")
	r.edit("--- main.go\n-func main() { mistake }\n+func main() {}\n")
	r.sees("It builds again")
	r.must(os.WriteFile(filepath.Join(r.dir, "plugin.yaml"), []byte("kind: Plugn"), 0o600))
	r.sees("plugin.yaml cannot be used")
	r.run("env stagehost dev . --kubeconfig $KUBECONFIG # exits with 1")
	r.sees("a host is running in that cluster")

	r.must(os.Remove(filepath.Join(r.dir, "plugin.yaml")))
	r.must(r.dev.Stop())
	r.run("stagehost dev .")
	if r.sees("no writes"); strings.Contains(r.dev.Output(), "not ready") {
		t.Error("a second run reports the plugin of the first")
	}
}

func TestScaffoldsBuildAndPassTheirTests(t *testing.T) {
	r := newReader(t)
	r.run("stagehost new 'My Caches' --group demo.test")
	r.run("cd My Caches")
	r.run("stagehost build . -o ../plugins/")
	if r.printed != "Built ../plugins/My Caches.wasm\n" {
		t.Errorf("the CRD is not the one that the types give: %s", r.printed)
	}
	r.run("cd ..")
	r.run("stagehost new 'My Caches' # exits with 1")
	r.run("stagehost new notes --extends MyCache.demo.test")
	r.run("go -C notes vet")
	r.run("go -C notes test")
	r.run("rm -r notes/third_party")
	r.run("stagehost build notes -o plugins")
	r.run("sed -i.old s/{}/'{message: hi}'/ notes/sample.yaml")
	r.run("stagehost render --plugins plugins notes/sample.yaml")
	if !strings.Contains(r.printed, "message: hi\nkind: ConfigMap") || !strings.Contains(r.printed, "name: sample-note") {
		t.Errorf("got:\n%s", r.printed)
	}
}
