package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// FirstRelease is the commit whose stored formats every later host must open.
const FirstRelease = "25d8910"

// ErrNoHistory means that the repository is not a clone that has a commit.
var ErrNoHistory = errors.New("this needs git, and a clone with its history")

// Release is the programs of an earlier commit.
type Release struct {
	// Host is the path of stagehost, and the others those of modules.
	Host, Website, ResourceGraph string
}

// BuildRelease builds a commit of this repository, unless the user's cache directory has its programs.
func BuildRelease(ctx context.Context, commit string) (Release, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = filepath.Join(Root(), "bin")
	}
	dir := filepath.Join(cache, "stagehost-releases", commit+"-"+runtime.Version())
	release := Release{Host: filepath.Join(dir, "stagehost"), Website: filepath.Join(dir, "website.wasm"), ResourceGraph: filepath.Join(dir, "resource-graph.wasm")}
	_, hostErr := os.Stat(release.Host)
	_, moduleErr := os.Stat(release.ResourceGraph)
	if hostErr == nil && moduleErr == nil {
		return release, nil
	}

	archive, err := exec.CommandContext(ctx, "git", "-C", Root(), "archive", commit).Output()
	if err != nil {
		return Release{}, fmt.Errorf("%w: git archive %s: %w", ErrNoHistory, commit, err)
	}
	source, err := os.MkdirTemp("", "stagehost-release-")
	if err != nil {
		return Release{}, err
	}
	defer func() { _ = os.RemoveAll(source) }()
	unpack := exec.CommandContext(ctx, "tar", "-x", "-C", source)
	unpack.Stdin = bytes.NewReader(archive)
	if out, err := unpack.CombinedOutput(); err != nil {
		return Release{}, fmt.Errorf("tar: %w\n%s", err, out)
	}
	for module, pkg := range map[string]string{release.Website: "./examples/website", release.ResourceGraph: "./plugins/resource-graph"} {
		if err := GoBuild(ctx, source, []string{"GOOS=wasip1", "GOARCH=wasm"}, "-buildmode=c-shared", "-o", module, pkg); err != nil {
			return Release{}, err
		}
	}
	part := fmt.Sprint(release.Host, ".", os.Getpid())
	if err := GoBuild(ctx, source, nil, "-o", part, "./host/cmd/stagehost"); err != nil {
		return Release{}, err
	}
	return release, os.Rename(part, release.Host)
}
