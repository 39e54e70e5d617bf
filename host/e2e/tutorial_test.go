package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	times     = regexp.MustCompile(`\d\d:\d\d:\d\d |[\d.]+(µs|ms|s) \|`)
)

// reader does as a page says, in a directory outside the repository.
type reader struct {
	*env
	dir       string
	variables []string
	dev       *testenv.Process
	// seen is how much of dev's output came before the last edit, and printed what the last command printed.
	seen    int
	printed string
}

func newReader(t *testing.T) *reader {
	t.Parallel()
	r := &reader{env: &env{T: t}, dir: t.TempDir()}
	cluster, err := testenv.ClusterBinary(t.Context())
	r.must(err)
	goCache, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output()
	r.must(err)
	r.variables = append(os.Environ(), "KUBECONFIG=/nonexistent", "XDG_CACHE_HOME="+t.TempDir(), "GOCACHE="+strings.TrimSpace(string(goCache)),
		"PATH="+strings.Join([]string{filepath.Dir(shared.host), filepath.Dir(cluster), os.Getenv("PATH")}, ":"))
	return r
}

func (r *reader) run(line string) {
	r.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(r.Context()), "sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = r.dir, r.variables
	switch verb, rest, _ := strings.Cut(line, " "); {
	case verb == "cd":
		r.dir = filepath.Join(r.dir, rest)
	case verb == "export":
		r.variables = append(r.variables, strings.ReplaceAll(rest, "$PWD", r.dir))
	case strings.HasPrefix(line, "stagehost dev"):
		var err error
		r.dev, err = testenv.StartCommand(cmd)
		r.seen, r.printed = 0, ""
		r.must(err)
		r.Cleanup(func() {
			if err := r.dev.Stop(); err != nil || r.Failed() {
				r.Errorf("dev ended with %v, after:\n%s", err, r.dev.Output())
			}
		})
	default:
		output, err := cmd.CombinedOutput()
		r.printed = string(output)
		r.must(unless((err != nil) == strings.Contains(line, "# exits with 1"), "%s: %v\n%s", line, err, output))
	}
}

// edit takes hunks of one line of context, or one line removed, and then lines added.
func (r *reader) edit(diff string) {
	r.Helper()
	r.seen = len(r.dev.Output())
	for _, hunk := range strings.Split(diff, "--- ")[1:] {
		name, lines, _ := strings.Cut(hunk, "\n")
		var before, after string
		for line := range strings.Lines(lines) {
			if line[0] != '+' {
				before += line[1:]
			}
			if line[0] != '-' {
				after += line[1:]
			}
		}
		text := r.file(r.dir, name)
		r.must(unless(strings.Contains(text, before), "%s does not have %q", name, before))
		r.must(os.WriteFile(filepath.Join(r.dir, name), []byte(strings.Replace(text, before, after, 1)), 0o600))
	}
}

func (r *reader) sees(text string) {
	r.Helper()
	r.until(func() error {
		if r.dev.Exited() {
			r.FailNow()
		}
		shown := times.ReplaceAllString(r.printed+r.dev.Output()[r.seen:], "")
		return unless(strings.Contains(shown, times.ReplaceAllString(strings.TrimSuffix(text, "\n"), "")), "%q is not in:\n%s", text, shown)
	})
}

func TestTutorial(t *testing.T) {
	r := newReader(t)
	r.slow = true
	for _, block := range codeBlock.FindAllStringSubmatch(r.file(testenv.Root(), "docs", "tutorial.md"), -1) {
		switch language, text := block[1], block[2]; language {
		case "sh":
			for line := range strings.Lines(text) {
				r.run(strings.TrimSpace(line))
			}
		case "diff":
			r.edit(text)
		default:
			r.sees(text)
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(r.dir, ".stagehost", "cluster", "kubeconfig"))
	r.must(err)
	r.cluster = &testenv.Cluster{}
	r.cluster.Client, err = client.NewWithWatch(config, client.Options{})
	r.must(err)
	r.gets(ref{"example.com/v1", "Greeter", "default", "sample"}, ready, "True", "spec.to", "world")
	r.gets(ref{"v1", "ConfigMap", "default", "sample"}, "data.to", "world")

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
