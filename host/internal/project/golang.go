package project

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func goFilesIn(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".go") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// buildGo brings crd.yaml up to date first.
func (b *Builder) buildGo(ctx context.Context, output string) (isCRDNew bool, _ error) {
	isCRDNew, crdErr := b.syncCRD()
	messages, err := compileGo(ctx, b.Dir, output)
	// The compiler explains best, also what kept the CRD from being made.
	if err != nil && (crdErr == nil || !bytes.Contains(messages, []byte(crdFile))) {
		return isCRDNew, fmt.Errorf("%sgo build: %w", messages, err)
	}
	return isCRDNew, crdErr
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

func (b *Builder) embeddedCRDs() [][]byte {
	text, err := os.ReadFile(filepath.Join(b.Dir, crdFile))
	if err != nil || !b.embedsCRD() {
		return nil
	}
	return [][]byte{text}
}
