// Command build-dist makes what a release publishes: the archives with their checksums, or the image.
package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// release is what to make, and where.
type release struct {
	dir, version string
	platforms    []platform
	// work is a directory that is removed afterwards.
	work string
}

type platform struct{ system, architecture string }

// fixedTime is that of every file, so that the same source gives the same bytes.
var fixedTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) < 4 || args[0] != "archives" && args[0] != "image" {
		return errors.New("usage: build-dist archives|image DIR VERSION OS/ARCH [OS/ARCH ...]")
	}
	r := release{dir: args[1], version: args[2]}
	for _, name := range args[3:] {
		system, architecture, _ := strings.Cut(name, "/")
		r.platforms = append(r.platforms, platform{system, architecture})
	}
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "stagehost-dist-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	r.work = work
	if args[0] == "image" {
		return r.writeImage(ctx)
	}
	return r.writeArchives(ctx)
}

func (r release) buildHost(ctx context.Context, p platform) (entry, error) {
	output := filepath.Join(r.work, "stagehost")
	variables := []string{"CGO_ENABLED=0", "GOOS=" + p.system, "GOARCH=" + p.architecture}
	err := testenv.GoBuild(ctx, testenv.Root(), variables, "-trimpath", "-ldflags", "-s -w -X main.version="+r.version, "-o", output, "./host/cmd/stagehost")
	if err != nil {
		return entry{}, err
	}
	return readEntry(output, 0o755)
}

func (r release) buildPlugin(ctx context.Context, pkg string) (entry, error) {
	output := filepath.Join(r.work, "plugin.wasm")
	err := testenv.GoBuild(ctx, testenv.Root(), []string{"GOOS=wasip1", "GOARCH=wasm"}, "-trimpath", "-buildmode=c-shared", "-o", output, "./"+pkg)
	if err != nil {
		return entry{}, err
	}
	return readEntry(output, 0o644)
}

// bundledPlugins returns their packages, such as "plugins/aro".
func bundledPlugins() (packages []string) {
	mains, _ := filepath.Glob(filepath.Join(testenv.Root(), "plugins", "*", "main.go"))
	for _, main := range mains {
		packages = append(packages, "plugins/"+filepath.Base(filepath.Dir(main)))
	}
	return packages
}

// entry is a file, or a directory if its path ends in a slash.
type entry struct {
	data  []byte
	mode  int64
	owner int
}

func readEntry(path string, mode int64) (entry, error) {
	data, err := os.ReadFile(path)
	return entry{data: data, mode: mode}, err
}

// tree has entries by path.
type tree map[string]entry

func (t tree) writeTar(to io.Writer, prefix string) error {
	archive := tar.NewWriter(to)
	for _, path := range slices.Sorted(maps.Keys(t)) {
		e := t[path]
		header := &tar.Header{Name: prefix + path, Size: int64(len(e.data)), Mode: e.mode, Uid: e.owner, Gid: e.owner, ModTime: fixedTime}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
