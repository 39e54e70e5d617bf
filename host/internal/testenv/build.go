// Package testenv builds and runs the real programs for the tests, the demo and the benchmarks.
package testenv

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/stagehost/stagehost/host/internal/project"
)

// Root returns the directory of the repository.
var Root = sync.OnceValue(func() string {
	out, err := exec.CommandContext(context.Background(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/stagehost/stagehost").Output()
	if err != nil {
		panic(fmt.Errorf("run this from inside the Stagehost repository: %w", err))
	}
	return strings.TrimSpace(string(out))
})

// GoBuild runs go build in a directory, with more variables.
func GoBuild(ctx context.Context, dir string, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

// BuildProgram builds a package of the repository, such as "host/cmd/stagehost".
func BuildProgram(ctx context.Context, pkg, output string, flags ...string) error {
	return GoBuild(ctx, Root(), nil, append(flags, "-o", output, "./"+pkg)...)
}

// Guest is a plugin to build.
type Guest struct {
	// Package is relative to the repository, such as "examples/website". The other fields are only for one in Go.
	Package string
	// Edits are pairs of old and new text to replace in its main.go, for this build only.
	Edits []string
	// Files are added to the repository, by path, for this build only.
	Files map[string]string
	// AsProgram leaves out -buildmode=c-shared, which is a mistake that people make.
	AsProgram bool
	// AsProject builds it as stagehost build does, which heeds none of the above.
	AsProject bool
}

// Build returns the module.
func (g Guest) Build(ctx context.Context) ([]byte, error) {
	dir, err := os.MkdirTemp("", "stagehost-guest-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	output := filepath.Join(dir, "guest.wasm")
	if source := filepath.Join(Root(), g.Package); g.AsProject || !isGo(source) {
		return buildProject(ctx, source, output)
	}
	args := []string{"-o", output}
	if !g.AsProgram {
		args = append(args, "-buildmode=c-shared")
	}
	if len(g.Edits)+len(g.Files) > 0 {
		overlay, err := g.overlay(dir)
		if err != nil {
			return nil, err
		}
		args = append(args, "-overlay", overlay)
	}
	if err := GoBuild(ctx, Root(), []string{"GOOS=wasip1", "GOARCH=wasm"}, append(args, "./"+g.Package)...); err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

func (g Guest) overlay(dir string) (string, error) {
	original := filepath.Join(g.Package, "main.go")
	source, err := os.ReadFile(filepath.Join(Root(), original))
	if err != nil {
		return "", err
	}
	for i := 0; i < len(g.Edits); i += 2 {
		if !strings.Contains(string(source), g.Edits[i]) {
			return "", fmt.Errorf("%s does not hold %q", original, g.Edits[i])
		}
	}
	files := map[string][]byte{filepath.Join(Root(), original): []byte(strings.NewReplacer(g.Edits...).Replace(string(source)))}
	for path, content := range g.Files {
		files[filepath.Join(Root(), path)] = []byte(content)
	}
	return project.WriteOverlay(dir, files)
}

// ClusterBinary returns the path of stagehost-cluster in the user's cache, building it if its sources are new.
func ClusterBinary(ctx context.Context) (string, error) {
	dir := filepath.Join(Root(), "host", "controlplane")
	sources, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	_, _ = fmt.Fprintln(sum, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	for _, entry := range sources {
		if name := entry.Name(); strings.HasSuffix(name, ".go") || strings.HasPrefix(name, "go.") {
			data, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return "", err
			}
			_, _ = sum.Write(data)
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = filepath.Join(Root(), "bin")
	}
	binary := filepath.Join(cache, "stagehost-cluster", fmt.Sprintf("%x", sum.Sum(nil)[:12]), "stagehost-cluster")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}

	fmt.Fprintln(os.Stderr, "Building stagehost-cluster (kube-apiserver and etcd). The first build takes several minutes; it is then kept in", filepath.Dir(binary))
	flags, err := versionFlags(ctx, dir)
	if err != nil {
		return "", err
	}
	part := fmt.Sprint(binary, ".", os.Getpid())
	if err := GoBuild(ctx, dir, []string{"CGO_ENABLED=0"}, "-trimpath", "-ldflags", "-s -w "+flags, "-o", part, "."); err != nil {
		return "", err
	}
	return binary, os.Rename(part, binary)
}

// versionFlags stamps the Kubernetes version, without which kubectl rejects the server's.
func versionFlags(ctx context.Context, dir string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", err
	}
	version := strings.TrimSpace(string(out))
	parts := strings.Split(strings.TrimPrefix(version, "v"), ".")
	return fmt.Sprintf("-X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", "k8s.io/component-base/version", version, parts[0], parts[1]), nil
}
