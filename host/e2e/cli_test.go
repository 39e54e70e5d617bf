package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// printed is what a command left.
type printed struct {
	*env
	stdout, stderr string
}

// cli runs stagehost with the test's cluster and cache, and checks its exit code.
func (e *env) cli(wantCode int, args ...string) printed {
	e.Helper()
	if !slices.Contains([]string{"approve", "explain", "install", "pull", "__complete"}, args[0]) {
		args = append(args, "--cache-dir", e.cacheDir)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(e.Context(), shared.host, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+e.kubeconfig), &stdout, &stderr
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != wantCode {
		e.Fatalf("stagehost %s: %s, want %d\n%s%s", strings.Join(args, " "), cmd.ProcessState, wantCode, &stdout, &stderr)
	}
	return printed{e, stdout.String(), stderr.String()}
}

func (p printed) says(parts ...string) printed {
	p.Helper()
	for _, part := range parts {
		if !strings.Contains(p.stdout+p.stderr, part) {
			p.Errorf("%q is not in:\n%s%s", part, p.stdout, p.stderr)
		}
	}
	return p
}

func (p printed) doesNotSay(part string) {
	p.Helper()
	if strings.Contains(p.stdout+p.stderr, part) {
		p.Errorf("%q is in:\n%s%s", part, p.stdout, p.stderr)
	}
}

// gives checks pairs of a gjson path into the output and its value.
func (p printed) gives(pairs ...string) printed {
	p.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := gjson.Get(p.stdout, pairs[i]+"|@ugly").String(); got != pairs[i+1] {
			p.Errorf("%s is %s, want %s, in:\n%s", pairs[i], got, pairs[i+1], p.stdout)
		}
	}
	return p
}

// saved returns the path of a file outside the plugin directory.
func (e *env) saved(name string, content []byte) string {
	e.Helper()
	path := filepath.Join(e.TempDir(), name)
	e.must(os.WriteFile(path, content, 0o600))
	return path
}

// newOfflineEnv is for commands that need no cluster.
func newOfflineEnv(t *testing.T) *env {
	t.Parallel()
	return &env{T: t, ns: "default", group: "offline.test", dir: t.TempDir(), cacheDir: filepath.Join(shared.dir, "cache"), kubeconfig: "/nonexistent"}
}
