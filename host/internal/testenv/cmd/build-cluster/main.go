// Command build-cluster puts stagehost-cluster at the given path, from the user's cache if it was built before.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func main() {
	if err := run(os.Args[len(os.Args)-1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(target string) error {
	cached, err := testenv.ClusterBinary(context.Background())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	_ = os.Remove(target)
	if os.Link(cached, target) == nil {
		return nil
	}
	binary, err := os.ReadFile(cached)
	if err != nil {
		return err
	}
	return os.WriteFile(target, binary, 0o755)
}
