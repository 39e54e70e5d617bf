package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Builder builds one project, as often as it changes.
type Builder struct {
	// Dir is absolute.
	Dir string
	// Vet, if set, may refuse a new module before it is written. It is given the text of the crd.yaml that is in it.
	Vet func(ctx context.Context, module, crds []byte) error
	// generated is what crd was made from.
	generated declarations
	crd       []byte
}

// Built says what a build has changed.
type Built struct{ NewCRD, NewModule bool }

func goFilesIn(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".go") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// Check says why a directory cannot be built, whatever its code.
func Check(dir string) error {
	if len(goFilesIn(dir)) == 0 {
		return fmt.Errorf("there is no Go file in %s; stagehost new makes a plugin", dir)
	}
	if _, err := exec.LookPath("go"); err != nil {
		return errors.New("building a plugin needs Go on the PATH; see https://go.dev/dl")
	}
	return nil
}

// Build brings crd.yaml up to date. It then writes the module in one step, so that a host never sees half of it.
func (b *Builder) Build(ctx context.Context, output string) (built Built, err error) {
	if err := Check(b.Dir); err != nil {
		return built, err
	}
	if err := restoreSDK(b.Dir); err != nil {
		return built, err
	}
	var crdErr error
	built.NewCRD, crdErr = b.syncCRD()

	output, err = filepath.Abs(output)
	if err != nil {
		return built, err
	}
	part := filepath.Join(filepath.Dir(output), "."+filepath.Base(output)+".part")
	defer func() { _ = os.Remove(part) }()
	// With no paths and no commit in it, the same source gives the same digest anywhere. Stacks do not need the symbols.
	build := exec.CommandContext(ctx, "go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", part, ".")
	build.Dir, build.Env = b.Dir, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	// The compiler explains best, also what kept the CRD from being made.
	if messages, err := build.CombinedOutput(); err != nil && (crdErr == nil || !bytes.Contains(messages, []byte(crdFile))) {
		return built, fmt.Errorf("%sgo build: %w", messages, err)
	}
	if crdErr != nil {
		return built, crdErr
	}
	old, _ := os.ReadFile(output)
	module, err := os.ReadFile(part)
	built.NewModule = !bytes.Equal(old, module)
	if err != nil || !built.NewModule {
		return built, err
	}
	if crds, err := os.ReadFile(filepath.Join(b.Dir, crdFile)); err == nil && b.Vet != nil && b.embedsCRD() {
		if err := b.Vet(ctx, module, crds); err != nil {
			return Built{NewCRD: built.NewCRD}, err
		}
	}
	return built, os.Rename(part, output)
}

// syncCRD leaves alone a project that marks no type as a kind, and a crd.yaml that somebody else wrote.
func (b *Builder) syncCRD() (changed bool, err error) {
	found, err := readDeclarations(b.Dir)
	path := filepath.Join(b.Dir, crdFile)
	old, _ := os.ReadFile(path)
	old = bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n"))
	if err != nil || len(found.roots) == 0 || !b.embedsCRD() {
		return false, err
	}
	if len(old) > 0 && !bytes.HasPrefix(old, []byte(crdHeading)) {
		return false, fmt.Errorf("%s was not generated, and a type is marked +%s; remove the file to have it generated, or the marker to keep it", path, rootMarker)
	}
	if found.digest != b.generated.digest {
		b.crd, err = generateCRDs(b.Dir, found.roots)
		if err != nil {
			return false, fmt.Errorf("generating %s: %w", crdFile, err)
		}
		b.generated = found
	}
	if bytes.Equal(old, b.crd) {
		return false, nil
	}
	return true, writeFile(path, b.crd)
}

// embedsCRD is false for a project that makes its CRDs some other way.
func (b *Builder) embedsCRD() (embeds bool) {
	for _, path := range goFilesIn(b.Dir) {
		source, _ := os.ReadFile(path)
		embeds = embeds || bytes.Contains(source, []byte("//go:embed "+crdFile))
	}
	return embeds
}

// walkSource visits the files that may go into a build.
func walkSource(dir string, visit func(path string) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == dir:
			return err
		case !isSource(entry.Name()) && entry.IsDir():
			return filepath.SkipDir
		case !isSource(entry.Name()) || entry.IsDir():
			return nil
		}
		return visit(path)
	})
}

// isSource is false for editors' and others' files, and for what is built.
func isSource(name string) bool {
	return !strings.ContainsAny(name[:1], ".#_") && !strings.HasSuffix(name, "~") && !strings.HasSuffix(name, ".wasm") &&
		name != "third_party" && name != "vendor" && name != "testdata"
}
