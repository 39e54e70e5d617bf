package project

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Language is one that has an SDK.
type Language string

// The languages, as --language takes them.
const (
	Go         Language = "go"
	TypeScript Language = "typescript"
	Rust       Language = "rust"
)

// Languages lists them all.
var Languages = []Language{Go, TypeScript, Rust}

// LanguageOf fails if a directory cannot be built, whatever its code.
func LanguageOf(dir string) (language Language, _ error) {
	switch {
	case len(goFilesIn(dir)) > 0:
		language = Go
	case exists(filepath.Join(dir, cargoFile)):
		language = Rust
	case exists(filepath.Join(dir, npmFile)):
		language = TypeScript
	default:
		return "", fmt.Errorf("there is no Go file, %s or %s in %s; stagehost new makes a plugin", npmFile, cargoFile, dir)
	}
	return language, language.CheckTools()
}

// CheckTools says what to install, if the language's programs are not on the PATH.
func (l Language) CheckTools() error {
	switch {
	case l == Go && !onPath("go"):
		return errors.New("building a plugin needs Go on the PATH; see https://go.dev/dl")
	case l == TypeScript && (!onPath("node") || !onPath("npm")):
		return errors.New("building a TypeScript plugin needs Node.js 20 or later and npm on the PATH; see https://nodejs.org/en/download")
	case l == Rust && (!onPath("cargo") || !onPath("rustc")):
		return errors.New("building a Rust plugin needs cargo on the PATH; install it from https://rustup.rs, and run: " + addRustTarget)
	}
	return nil
}

// CheckToolchain is [Language.CheckTools], and also looks for Rust's wasm target.
func (l Language) CheckToolchain(ctx context.Context) error {
	err := l.CheckTools()
	if err == nil && l == Rust {
		_, err = rustTarget(ctx, "")
	}
	return err
}

// TestCommand runs a project's tests.
func (l Language) TestCommand() string {
	return map[Language]string{Go: "go test", TypeScript: "npm install && npm test", Rust: "cargo test"}[l]
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
