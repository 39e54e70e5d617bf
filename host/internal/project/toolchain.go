package project

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// compileGo returns the compiler's messages with its error.
func compileGo(ctx context.Context, dir, output string) (messages []byte, _ error) {
	// Go looks for go.mod and go.work above the path that it is given.
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	work, err := os.MkdirTemp("", "stagehost-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(work) }()
	goRoot, err := findGoRoot(ctx, dir)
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
// module cache, where it allows no overlay, so that one is reached through a link.
func findGoRoot(ctx context.Context, dir string) (string, error) {
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOMODCACHE", "GOCACHE")
	cmd.Dir, cmd.Stderr = dir, &messages
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s%w", &messages, err)
	}
	var env struct{ GOROOT, GOMODCACHE, GOCACHE string }
	if err := json.Unmarshal(output, &env); err != nil {
		return "", err
	}
	if !strings.HasPrefix(env.GOROOT, filepath.Clean(env.GOMODCACHE)) {
		return env.GOROOT, nil
	}
	// Go indexes packages by their path, so the link is the same in every build.
	link := filepath.Join(env.GOCACHE, fmt.Sprintf("stagehost-goroot-%.8x", sha256.Sum256([]byte(env.GOROOT))))
	if err := os.Symlink(env.GOROOT, link); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return link, nil
}
