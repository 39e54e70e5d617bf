package project

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// goEnv is what go env says in a project, where go.mod may ask for another Go than that on the PATH.
type goEnv struct{ GOROOT, GOMODCACHE, GOCACHE, GOFLAGS string }

// compileGo returns the compiler's messages with its error.
func compileGo(ctx context.Context, dir, output string) (messages []byte, _ error) {
	// Go looks for go.mod and go.work above the path that it is given.
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	env, err := readGoEnv(ctx, dir)
	if err != nil {
		return nil, err
	}
	goRoot, err := env.rootForOverlays()
	if err != nil {
		return nil, err
	}
	work, err := os.MkdirTemp("", "stagehost-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(work) }()

	// With no paths and no commit in it, the same source gives the same digest anywhere. Stacks do not need the symbols.
	args := []string{"build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", output}
	if !strings.Contains(env.GOFLAGS, "-overlay") { // Go takes one only, and the author's matters more
		overlay, err := writePBKDF2Overlay(work, goRoot)
		if err != nil {
			return nil, err
		}
		args = append(args, "-overlay", overlay)
	}
	build := exec.CommandContext(ctx, filepath.Join(goRoot, "bin", "go"), append(args, ".")...)
	build.Dir = dir
	build.Env = append(build.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOROOT="+goRoot, "GOTOOLCHAIN=local")
	return build.CombinedOutput()
}

func readGoEnv(ctx context.Context, dir string) (env goEnv, _ error) {
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOMODCACHE", "GOCACHE", "GOFLAGS")
	cmd.Dir, cmd.Stderr = dir, &messages
	output, err := cmd.Output()
	if err != nil {
		return env, fmt.Errorf("%s%w", &messages, err)
	}
	err = json.Unmarshal(output, &env)
	return env, err
}

// rootForOverlays returns GOROOT, or a link to one that the go command has downloaded.
func (e goEnv) rootForOverlays() (string, error) {
	if !strings.HasPrefix(e.GOROOT, filepath.Clean(e.GOMODCACHE)) {
		return e.GOROOT, nil
	}
	return LinkForOverlay(e.GOCACHE, "stagehost-goroot", e.GOROOT)
}
