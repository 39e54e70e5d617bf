// Package e2e runs the stagehost command against the real API server.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// shared is what all tests use: one build of the host and of each guest, one compile cache, and a few clusters.
var shared struct {
	dir, host string

	mu       sync.Mutex
	guests   map[string]func() ([]byte, error)
	clusters []*testenv.Cluster
	idle     []*testenv.Cluster
}

var otherHost = flag.String("host", "", "a stagehost to test in place of the one that this source gives, to see a fault in it")

func TestMain(m *testing.M) {
	// Tests mostly wait, so more of them than there are cores can run. Each needs a cluster, so not many more.
	_ = flag.Set("test.parallel", "4")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	code, err := runAll(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runAll(m *testing.M) (code int, err error) {
	if shared.dir, err = os.MkdirTemp("", "stagehost-e2e-"); err != nil {
		return 0, err
	}
	defer func() {
		for _, cluster := range shared.clusters {
			cluster.Kill()
		}
		_ = os.RemoveAll(shared.dir)
	}()
	shared.host, shared.guests = filepath.Join(shared.dir, "stagehost"), map[string]func() ([]byte, error){}
	if err := shareCompiled(filepath.Join(shared.dir, "cache")); err != nil {
		return 0, err
	}
	var flags []string
	if underRace() {
		flags = append(flags, "-race")
	}
	if *otherHost != "" {
		shared.host = *otherHost
	} else if err := testenv.BuildProgram(context.Background(), "host/cmd/stagehost", shared.host, flags...); err != nil {
		return 0, err
	}
	if _, err := testenv.ClusterBinary(context.Background()); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// shareCompiled has a cache directory keep its machine code where later runs find it too. An entry is named after the code.
func shareCompiled(cacheDir string) error {
	kept := filepath.Join(testenv.Root(), "bin", "e2e-compiled")
	return errors.Join(os.MkdirAll(kept, 0o700), os.MkdirAll(cacheDir, 0o700), os.Symlink(kept, filepath.Join(cacheDir, "compiled")))
}

func underRace() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func guest(t *testing.T, g testenv.Guest) []byte {
	t.Helper()
	key := fmt.Sprint(g)
	shared.mu.Lock()
	if shared.guests[key] == nil {
		shared.guests[key] = sync.OnceValues(func() ([]byte, error) { return g.Build(context.WithoutCancel(t.Context())) })
	}
	build := shared.guests[key]
	shared.mu.Unlock()
	wasm, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return wasm
}

// leaseCluster gives a test a cluster to itself until it ends, since a host takes every Plugin for its own.
func leaseCluster(t *testing.T) *testenv.Cluster {
	t.Helper()
	shared.mu.Lock()
	var cluster *testenv.Cluster
	if last := len(shared.idle) - 1; last >= 0 {
		cluster, shared.idle = shared.idle[last], shared.idle[:last]
	}
	shared.mu.Unlock()
	if cluster != nil {
		return cluster
	}
	return startCluster(t)
}

func startCluster(t *testing.T) (cluster *testenv.Cluster) {
	t.Helper()
	dir, err := os.MkdirTemp(shared.dir, "cluster-") //nolint:usetesting // the cluster outlives this test
	if err == nil {
		// The suite is short of CPU, and an API server with a small heap spends much of that collecting it.
		cluster, err = testenv.StartCluster(t.Context(), dir, true, "GOGC=400")
	}
	if err != nil {
		t.Fatal(err)
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.clusters = append(shared.clusters, cluster)
	return cluster
}

func returnCluster(cluster *testenv.Cluster) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.idle = append(shared.idle, cluster)
}

// command runs stagehost to its end.
func command(t *testing.T, args ...string) (output string, ok bool) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), shared.host, args...).CombinedOutput()
	return string(out), err == nil
}
