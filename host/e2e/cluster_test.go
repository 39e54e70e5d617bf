package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func TestLocalClusterBehavesAsARealOne(t *testing.T) {
	e := newEnv(t)
	if version, err := e.cluster.Clientset.Discovery().ServerVersion(); err != nil || !strings.HasPrefix(version.GitVersion, "v1.") {
		t.Errorf("version %v, error %v", version, err)
	}
	pod := obj{"restartPolicy": "Never", "containers": []obj{{"name": "c", "image": "x", "securityContext": obj{"privileged": true}}}}
	e.create(ref{"v1", "Pod", e.ns, "privileged"}, obj{"spec": pod})
	job := e.create(ref{"batch/v1", "Job", e.ns, "job"}, obj{"spec": obj{"template": obj{"spec": pod}}})
	e.gets(job, `status.conditions.#(type=="Complete").message`, "~Faked")
	workload := obj{"spec": obj{
		"selector": obj{"matchLabels": obj{"a": "b"}},
		"template": obj{"metadata": obj{"labels": obj{"a": "b"}}, "spec": obj{"containers": pod["containers"]}},
	}}
	e.gets(e.create(ref{"apps/v1", "StatefulSet", e.ns, "set"}, workload), "status.readyReplicas", "1", "status.observedGeneration", "1")
	e.gets(e.create(ref{"apps/v1", "DaemonSet", e.ns, "set"}, workload), "status.numberReady", "1", "status.observedGeneration", "1")

	role := func(name string) ref { return ref{"rbac.authorization.k8s.io/v1", "ClusterRole", "", e.ns + name} }
	labels := obj{"into": e.ns}
	whole := e.create(role("whole"), obj{"aggregationRule": obj{"clusterRoleSelectors": []obj{{"matchLabels": labels}}}})
	e.create(role("part"), obj{"metadata": obj{"labels": labels}, "rules": []obj{{"apiGroups": []string{""}, "resources": []string{"pods"}, "verbs": []string{"get"}}}})
	e.gets(whole, "rules.0.resources.0", "pods")

	e.delete(namespace(e.ns))
	e.goes(job, namespace(e.ns))

	binary, err := testenv.ClusterBinary(t.Context())
	e.must(err)
	second, err := testenv.Start(binary, "--dir", e.cluster.Dir)
	e.must(err)
	e.until(func() error { return unless(second.Exited(), "a second cluster runs in the same directory") })
	if !strings.Contains(second.Output(), "another cluster is running") {
		t.Error(second.Output())
	}

	e.must(e.cluster.Stop())
	if _, err := os.Stat(e.cluster.Kubeconfig); err == nil {
		t.Error("the kubeconfig outlives the cluster")
	}
	e.must(e.cluster.Restart(t.Context()))
	e.has(whole)
}

func TestCommandLineMistakes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for want, args := range map[string][]string{
		"--shard-name needs":                  {"run", "--shard-name", "a"},
		"--watch-label-selector: ":            {"run", "--watch-label-selector", "a in"},
		"whole seconds":                       {"run", "--leader-election-lease-duration", "1s"},
		"--trusted-key: open":                 {"run", "--trusted-key", dir + "/missing"},
		"needs --trusted-root":                {"run", "--trusted-identity", "https://issuer.test=.*"},
		`allowed source "http://a.test"`:      {"run", "--allowed-sources", "http://a.test"},
		"image must be set":                   {"install"},
		"--namespace: ":                       {"install", "--image", "i", "-n", "Bad"},
		"must be NAMESPACE/NAME":              {"rbac", "x.wasm", "--host-account", "x"},
		"missing registry or repository":      {"pull", "greeter"},
		"it has no tag or digest":             {"pull", "a.test/greeter"},
		`invalid repository "Greeter"`:        {"pull", "a.test/Greeter:1"},
		"has no scheme":                       {"pull", "http://a.test/greeter:1"},
		"main_test.go is not a public key":    {"run", "--trusted-key", "main_test.go"},
		"2 arguments are too many":            {"replay", "a.zip", "b.zip"},
		"an argument is missing":              {"replay"},
		"the plugin directory cannot be read": {"run", "--plugins", dir + "/missing"},
		"reading the kubeconfig":              {"run", "--plugins", dir, "--kubeconfig", dir + "/missing"},
		"--workers and":                       {"run", "--plugins", dir, "--workers", "0"},
		"--memory-budget is":                  {"run", "--plugins", dir, "--memory-budget", "lots"},
	} {
		if output, ok := command(t, args...); ok || !strings.Contains(output, want) {
			t.Errorf("%v: %s", args, output)
		}
	}
}
