package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/stagehost/stagehost/host/internal/budget"
)

// Options configure an [Engine].
type Options struct {
	// Imports are the functions of module extism:host/user. Calls to them go to [Host.Call].
	Imports []string
	// CacheDir keeps compiled modules. If it is empty or cannot be written, they are kept in memory only.
	CacheDir string
	// CacheSize bounds CacheDir. The default is 1 GiB.
	CacheSize int64
	// MemoryBudget bounds the memory of all instances in use, and CompileMemory that of compiling one module. They
	// default to [budget.Defaults].
	MemoryBudget, CompileMemory int64
	// Caches bounds snapshots and idle instances. It may be nil.
	Caches *budget.Budget
	// CompileConcurrency is how many modules are compiled at once. The default is 2.
	CompileConcurrency int
	// IdleAfter is how long a module goes unused before it gives memory back. The default is 10 s. One that is not
	// among the most recently used gets a tenth of that, and longer each time that it had to be loaded again.
	IdleAfter time.Duration
	Reset     ResetMode
	// StartUp is what modules are to read as they start. It is for replays.
	StartUp Readings
	// Random, if set, takes the place of real randomness in passes. It is for renders.
	Random io.Reader
	Log    logr.Logger
}

// ResetMode is how an instance gets fresh memory.
type ResetMode int

// The reset modes. Tests and benchmarks pick the slower ones.
const (
	// ResetDirtyPages restores only what was written. Off Linux it is ResetByCopy.
	ResetDirtyPages ResetMode = iota
	ResetByCopy
	ResetByNewInstance
)

// residentModules is how many of the most recently used modules stay compiled however long they are idle.
const residentModules = 8

// Engine loads modules. It is safe for concurrent use.
type Engine struct {
	options   Options
	cache     *diskCache
	budget    *runningMemory
	compiling chan struct{} // slots for compiling
	reading   chan struct{} // slots for loading from the cache, which must not queue behind compiles
	// snapshots and idleInstances are the accounts of all modules. One that finds no room runs without.
	snapshots, idleInstances *budget.Account

	mu       sync.Mutex
	modules  map[*Module]struct{} // those that are compiled
	resident []*Module            // most recently used last
	willTrim bool
}

// NewEngine returns an engine. Close it to unload its modules.
func NewEngine(options Options) *Engine {
	options.IdleAfter = cmp.Or(options.IdleAfter, 10*time.Second)
	defaults := budget.Defaults(budget.ContainerLimit())
	options.CompileMemory = cmp.Or(options.CompileMemory, defaults.Compiler)
	slots := cmp.Or(options.CompileConcurrency, 2)
	return &Engine{
		options:       options,
		cache:         newDiskCache(options.CacheDir, cmp.Or(options.CacheSize, 1<<30), options.Log),
		budget:        &runningMemory{total: cmp.Or(options.MemoryBudget, defaults.Guests)},
		snapshots:     options.Caches.Required(),
		idleInstances: options.Caches.Optional(),
		compiling:     make(chan struct{}, slots),
		reading:       make(chan struct{}, slots),
		modules:       map[*Module]struct{}{},
	}
}

// Digest identifies a module by its bytes.
func Digest(wasm []byte) string {
	sum := sha256.Sum256(wasm)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Load vets and compiles a module, then runs its start-up and stagehost_describe under the limits.
// The error says what is wrong with the module and how to mend it.
func (e *Engine) Load(ctx context.Context, wasm []byte, limits Limits) (*Module, error) {
	if int64(len(wasm)) > limits.ModuleSize {
		return nil, OverLimit("moduleSize", Size(limits.ModuleSize))
	}
	m := &Module{engine: e, digest: Digest(wasm), size: int64(len(wasm)), startLimits: limits, idleAfter: e.firstIdle()}
	m.kept.turn = make(chan struct{}, 1)
	image, err := m.load(ctx, wasm)
	if err != nil {
		return nil, err
	}
	m.description, m.cacheKey, m.source = image.description, image.cacheKey, e.cache.spool(wasm)
	m.startMemory = image.startMemory
	e.cache.use(m.cacheKey)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setImage(image)
	return m, nil
}

// Close retires every module, and unloads those that are not in use.
func (e *Engine) Close() {
	e.mu.Lock()
	modules := e.modules
	e.modules = map[*Module]struct{}{}
	e.mu.Unlock()
	for m := range modules {
		m.Retire()
		m.rest()
	}
}

// Usage reports how many modules are compiled in memory, and the bytes that running instances hold.
func (e *Engine) Usage() (modules int, bytes int64) {
	e.mu.Lock()
	modules = len(e.modules)
	e.mu.Unlock()
	e.budget.mu.Lock()
	defer e.budget.mu.Unlock()
	return modules, e.budget.used
}

// MemoryBudget is the bound on those bytes.
func (e *Engine) MemoryBudget() int64 { return e.budget.total }

func (e *Engine) firstIdle() time.Duration { return e.options.IdleAfter / 10 }

// touch marks a module as the most recently used.
func (e *Engine) touch(m *Module) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.modules[m] = struct{}{}
	e.resident = append(slices.DeleteFunc(e.resident, func(other *Module) bool { return other == m }), m)
	if len(e.resident) > residentModules {
		// Its own timer may have fired while it was resident.
		time.AfterFunc(0, e.resident[0].restLater)
		e.resident = slices.Delete(e.resident, 0, 1)
	}
}

func (e *Engine) isResident(m *Module) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Contains(e.resident, m)
}

func (e *Engine) unloaded(m *Module) {
	e.mu.Lock()
	delete(e.modules, m)
	e.resident = slices.DeleteFunc(e.resident, func(other *Module) bool { return other == m })
	e.mu.Unlock()
	e.trimSoon()
}

// trimSoon returns memory to the system after loading and unloading. wazero unmaps code in finalizers, and an idle host
// would not collect garbage for minutes.
func (e *Engine) trimSoon() {
	const period = 2 * time.Second
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.willTrim {
		return
	}
	e.willTrim = true
	time.AfterFunc(period, func() {
		e.mu.Lock()
		e.willTrim = false
		e.mu.Unlock()
		runtime.GC()
		debug.FreeOSMemory()
	})
}
