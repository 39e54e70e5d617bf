package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	cargoFile     = "Cargo.toml"
	addRustTarget = "rustup target add wasm32-wasip1"
)

// rustTarget returns the name that the toolchain of a directory has for WASI preview 1. Before Rust 1.78 it was the second.
func rustTarget(ctx context.Context, dir string) (string, error) {
	for _, target := range []string{"wasm32-wasip1", "wasm32-wasi"} {
		ask := exec.CommandContext(ctx, "rustc", "--print", "target-libdir", "--target", target)
		ask.Dir = dir
		if libraries, err := ask.Output(); err == nil && exists(strings.TrimSpace(string(libraries))) {
			return target, nil
		}
	}
	return "", errors.New("this Rust has no standard library for WASI; run " + addRustTarget)
}

func buildRust(ctx context.Context, dir, output string) error {
	target, err := rustTarget(ctx, dir)
	if err != nil {
		return err
	}
	var diagnostics bytes.Buffer
	build := exec.CommandContext(ctx, "cargo", "build", "--quiet", "--release", "--lib", "--target", target, "--message-format", "json-render-diagnostics")
	build.Dir, build.Stderr = dir, &diagnostics
	messages, err := build.Output()
	if err != nil {
		return fmt.Errorf("%scargo build: %w", &diagnostics, err)
	}
	// The project's own crate is built last.
	built := gjson.GetBytes(messages, `..#.filenames|@flatten|#(%"*.wasm")#|@reverse|0`).Str
	if built == "" {
		return fmt.Errorf(`cargo has built no module; %s needs crate-type = ["cdylib"] under [lib]`, filepath.Join(dir, cargoFile))
	}
	module, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	return writeFile(output, module)
}
