package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// kept are the files of the repository that an archive holds, at the same paths.
var kept = []string{
	"LICENSE", "*.md", "docs/*.md", "docs/*/*.md", "plugins/*/README.md", "plugins/*/sample.yaml", "examples/*/README.md", "examples/*/*.yaml",
	"host/deploy/chart/*.*", "host/deploy/chart/*/*.*", "host/deploy/chart/*/*/*.*",
}

func (r release) writeArchives(ctx context.Context) error {
	portable, err := r.portableFiles(ctx)
	if err != nil {
		return err
	}
	var checksums []byte
	for _, p := range r.platforms {
		files, err := r.programs(ctx, p)
		if err != nil {
			return err
		}
		maps.Copy(files, portable)
		name := strings.Join([]string{"stagehost", r.version, p.system, p.architecture}, "-")
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		if err := errors.Join(files.writeTar(zipped, name+"/"), zipped.Close()); err != nil {
			return err
		}
		path := filepath.Join(r.dir, name+".tar.gz")
		if err := os.WriteFile(path, archive.Bytes(), 0o644); err != nil {
			return err
		}
		fmt.Println(path)
		checksums = fmt.Appendf(checksums, "%x  %s.tar.gz\n", sha256.Sum256(archive.Bytes()), name)
	}
	return os.WriteFile(filepath.Join(r.dir, "checksums.txt"), checksums, 0o644)
}

// programs has the local cluster only for this machine's platform, since each build of that takes minutes.
func (r release) programs(ctx context.Context, p platform) (tree, error) {
	host, err := r.buildHost(ctx, p)
	if err != nil || p != (platform{runtime.GOOS, runtime.GOARCH}) {
		return tree{"stagehost": host}, err
	}
	path, err := testenv.ClusterBinary(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := readEntry(path, 0o755)
	return tree{"stagehost": host, "stagehost-cluster": cluster}, err
}

func (r release) portableFiles(ctx context.Context) (files tree, err error) {
	files = tree{}
	for _, pattern := range kept {
		names, _ := fs.Glob(os.DirFS(testenv.Root()), pattern)
		for _, name := range names {
			if files[name], err = readEntry(filepath.Join(testenv.Root(), name), 0o644); err != nil {
				return nil, err
			}
		}
	}
	for _, pkg := range append(bundledPlugins(), "examples/website") {
		if files[pkg+".wasm"], err = r.buildPlugin(ctx, pkg); err != nil {
			return nil, err
		}
	}
	return files, nil
}
