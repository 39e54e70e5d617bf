package project

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Builder builds one project, as often as it changes.
type Builder struct {
	// Dir is absolute.
	Dir string
	// Describe, if set, loads a module that is not in Go, and returns the JSON of each CRD that it ships.
	Describe func(ctx context.Context, module []byte) (crds [][]byte, err error)
	// Vet, if set, may refuse a new module before it is written. It is given the text of CRDs that are in it.
	Vet func(ctx context.Context, module, crds []byte) error
	// generated is what crd was made from.
	generated declarations
	crd       []byte
}

// Built says what a build has changed.
type Built struct{ NewCRD, NewModule bool }

// Build writes the module in one step, so that a host never sees half of it.
func (b *Builder) Build(ctx context.Context, output string) (built Built, err error) {
	language, err := LanguageOf(b.Dir)
	if err != nil {
		return built, err
	}
	if err := language.restoreSDK(b.Dir); err != nil {
		return built, err
	}
	output, err = filepath.Abs(output)
	if err != nil {
		return built, err
	}
	part := filepath.Join(filepath.Dir(output), "."+filepath.Base(output)+".part")
	defer func() { _ = os.Remove(part) }()
	switch language {
	case Go:
		built.NewCRD, err = b.buildGo(ctx, part)
	case TypeScript:
		err = buildTypeScript(ctx, b.Dir, part)
	case Rust:
		err = buildRust(ctx, b.Dir, part)
	}
	if err != nil {
		return built, err
	}

	old, _ := os.ReadFile(output)
	module, err := os.ReadFile(part)
	if err != nil || bytes.Equal(old, module) {
		return built, err
	}
	if err := b.vet(ctx, language, module); err != nil {
		return built, err
	}
	built.NewModule = true
	return built, os.Rename(part, output)
}

func (b *Builder) vet(ctx context.Context, language Language, module []byte) error {
	all, err := b.crdsOf(ctx, language, module)
	if err != nil || b.Vet == nil {
		return err
	}
	for _, crds := range all {
		if err := b.Vet(ctx, module, crds); err != nil {
			return err
		}
	}
	return nil
}

// crdsOf does not load a module in Go, which takes seconds, and whose CRDs have been checked as they were generated.
func (b *Builder) crdsOf(ctx context.Context, language Language, module []byte) ([][]byte, error) {
	if language == Go {
		return b.embeddedCRDs(), nil
	}
	if b.Describe == nil {
		return nil, nil
	}
	all, err := b.Describe(ctx, module)
	if err != nil {
		return nil, fmt.Errorf("the module does not load: %w", err)
	}
	for _, text := range all {
		if err := checkShipped(text); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// walkSource visits the files that may go into a build.
func walkSource(dir string, visit func(path string) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == dir:
			return err
		case !isSource(path) && entry.IsDir():
			return filepath.SkipDir
		case !isSource(path) || entry.IsDir():
			return nil
		}
		return visit(path)
	})
}

// isSource is false for editors' and others' files, and for what is built.
func isSource(path string) bool {
	switch name := filepath.Base(path); name {
	case "third_party", "vendor", "testdata", "node_modules":
		return false
	case "target":
		return !exists(filepath.Join(filepath.Dir(path), cargoFile))
	default:
		return !strings.ContainsAny(name[:1], ".#_") && !strings.HasSuffix(name, "~") && !strings.HasSuffix(name, ".wasm")
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
