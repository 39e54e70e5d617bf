package budget

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Sizes are the host's bounds on memory, in bytes.
type Sizes struct {
	// Guests is for all running passes, Caches for a [Budget], and Compiler for each module that is being compiled.
	Guests, Caches, Compiler int64
}

// ContainerLimit is the memory limit of this process's cgroup, or zero if it has none.
func ContainerLimit() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil || limit > math.MaxInt64 {
		return 0
	}
	return int64(limit)
}

// Defaults divides a container's limit, which is zero if there is none.
func Defaults(limit int64) Sizes {
	const gibibyte, mostCompiler, leastCompiler = 1 << 30, 768 << 20, 256 << 20
	if limit == 0 {
		return Sizes{Guests: gibibyte, Caches: gibibyte, Compiler: mostCompiler}
	}
	return Sizes{Guests: min(limit/3, gibibyte), Caches: limit / 3, Compiler: max(min(limit/4, mostCompiler), leastCompiler)}
}

// Heap is the size that Go's garbage collector should keep the heap under: what the guests and one compiler, which lie outside it,
// leave of a limit. It always has room for the caches, or the collector would never rest.
func (s Sizes) Heap(limit int64) int64 {
	const besidesCaches = 128 << 20
	return max(limit-s.Guests-s.Compiler, s.Caches+besidesCaches)
}
