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

// compileGo returns the compiler's messages with its error.
func compileGo(ctx context.Context, dir, output string) (messages []byte, _ error) {
	work, err := os.MkdirTemp("", "stagehost-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(work) }()
	goRoot, err := findGoRoot(ctx, dir, work)
	if err != nil {
		return nil, err
	}
	overlay, err := writePBKDF2Overlay(work, goRoot)
	if err != nil {
		return nil, err
	}

	// With no paths and no commit in it, the same source gives the same digest anywhere. Stacks do not need the symbols.
	build := exec.CommandContext(ctx, filepath.Join(goRoot, "bin", "go"), "build",
		"-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlay, "-o", output, ".")
	build.Dir = dir
	build.Env = append(build.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOROOT="+goRoot, "GOTOOLCHAIN=local")
	return build.CombinedOutput()
}

// findGoRoot returns the directory of the Go that a project asks for. One that the go command has downloaded lies in its
// module cache, where it allows no overlay, so that one is reached through a link in work.
func findGoRoot(ctx context.Context, dir, work string) (string, error) {
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOMODCACHE")
	cmd.Dir, cmd.Stderr = dir, &messages
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s%w", &messages, err)
	}
	var env struct{ GOROOT, GOMODCACHE string }
	if err := json.Unmarshal(output, &env); err != nil {
		return "", err
	}
	if !strings.HasPrefix(env.GOROOT, filepath.Clean(env.GOMODCACHE)) {
		return env.GOROOT, nil
	}
	link := filepath.Join(work, "goroot")
	return link, os.Symlink(env.GOROOT, link)
}
