package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stagehost/stagehost/host"
	"github.com/stagehost/stagehost/host/internal/budget"
)

// memoryFlags are empty for their defaults, which depend on the container.
type memoryFlags struct{ guests, caches, compiler string }

func (f *memoryFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.guests, "memory-budget", "", "memory of all running passes (default 1Gi, and at most a third of the container's limit)")
	flags.StringVar(&f.caches, "cache-budget", "", "memory for cached objects and idle modules (default a third of the container's limit, or 1Gi)")
	flags.StringVar(&f.compiler, "compile-memory", "", "memory for compiling one module (default a quarter of the container's limit, within 256Mi and 768Mi)")
}

func (f *memoryFlags) addTo(options *host.Options) error {
	return errors.Join(
		parseMemory("--memory-budget", f.guests, &options.MemoryBudget),
		parseMemory("--cache-budget", f.caches, &options.CacheBudget),
		parseMemory("--compile-memory", f.compiler, &options.CompileMemory),
	)
}

func parseMemory(flag, text string, into *int64) error {
	if text == "" {
		return nil
	}
	size, err := resource.ParseQuantity(text)
	if err != nil || size.Value() < 16<<20 {
		return fmt.Errorf("%s is %q, and must be a size of at least 16Mi, such as 1Gi", flag, text)
	}
	*into = size.Value()
	return nil
}

// followContainerLimit has Go collect garbage harder before the kernel would kill the host. It is a setting of the whole
// process, so package host leaves it to the program.
func followContainerLimit(options host.Options, log logr.Logger) {
	limit := budget.ContainerLimit()
	if limit == 0 || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defaults := budget.Defaults(limit)
	sizes := budget.Sizes{
		Guests:   cmp.Or(options.MemoryBudget, defaults.Guests),
		Caches:   cmp.Or(options.CacheBudget, defaults.Caches),
		Compiler: cmp.Or(options.CompileMemory, defaults.Compiler),
	}
	heap := sizes.Heap(limit)
	debug.SetMemoryLimit(heap)
	log.Info("Following the container's memory limit", "limitMiB", limit>>20, "heapMiB", heap>>20)
}
