package sandbox

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// retiredIdle lets passes that were planned before a swap finish without loading the module again.
	retiredIdle = time.Second
	maxIdle     = 10 * time.Minute
)

// Module is a loaded plugin. It is safe for concurrent use, and stays usable for as long as it is referenced:
// an idle module drops its code, and loads it from the disk cache when it is next needed.
type Module struct {
	engine      *Engine
	digest      string
	size        int64
	startMemory int64
	description []byte
	cacheKey    string
	source      *spooled
	startLimits Limits
	account     account

	loading   sync.Mutex
	mu        sync.Mutex
	image     *image
	idle      []*Instance
	kept      keptInstance
	busy      int
	retired   bool
	hasRun    bool
	idleAfter time.Duration
	timer     *time.Timer
}

// Digest is the [Digest] of the module's bytes.
func (m *Module) Digest() string { return m.digest }

// Size is the length of the module's bytes.
func (m *Module) Size() int64 { return m.size }

// Fits checks that the module could so much as start a pass under the limits.
func (m *Module) Fits(limits Limits) error {
	switch {
	case m.size > limits.ModuleSize:
		return OverLimit("moduleSize", Size(limits.ModuleSize))
	case m.startMemory > limits.Memory:
		return OverLimit("memory", Size(limits.Memory))
	}
	return nil
}

// Description is the output of stagehost_describe.
func (m *Module) Description() []byte { return m.description }

// Bytes returns the module as it was loaded.
func (m *Module) Bytes() ([]byte, error) { return m.source.read() }

// Retire says that the module is no longer wanted. It unloads once its passes have finished.
func (m *Module) Retire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.retired {
		return
	}
	m.retired, m.idleAfter = true, retiredIdle
	m.timer.Reset(m.idleAfter)
	m.engine.cache.release(m.cacheKey)
}

// Revive undoes [Module.Retire].
func (m *Module) Revive() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.retired {
		m.retired, m.idleAfter = false, m.engine.firstIdle()
		m.engine.cache.use(m.cacheKey)
	}
}

// Instance returns an instance with the memory that start-up and stagehost_describe left. Close it after the pass.
func (m *Module) Instance(ctx context.Context, limits Limits) (*Instance, error) {
	image, instance, err := m.borrow(ctx)
	if err == nil && instance == nil {
		instance, err = image.restored(ctx, limits)
	}
	if err != nil {
		m.giveBack(nil)
		return nil, err
	}
	if err := instance.open(ctx, limits); err != nil {
		instance.Close()
		return nil, err
	}
	return instance, nil
}

func (m *Module) borrow(ctx context.Context) (*image, *Instance, error) {
	m.mu.Lock()
	m.busy++
	image := m.image
	var instance *Instance
	if last := len(m.idle) - 1; last >= 0 {
		instance, m.idle = m.idle[last], m.idle[:last]
		m.engine.idleInstances.Add(-instance.heldSize())
	}
	m.mu.Unlock()
	if image == nil {
		image, err := m.reload(ctx)
		return image, nil, err
	}
	m.engine.touch(m)
	return image, instance, nil
}

func (m *Module) reload(ctx context.Context) (*image, error) {
	m.loading.Lock()
	defer m.loading.Unlock()
	m.mu.Lock()
	image := m.image
	m.mu.Unlock()
	if image != nil {
		return image, nil
	}

	wasm, err := m.Bytes()
	if err == nil {
		image, err = m.load(ctx, wasm)
	}
	if err != nil {
		return nil, fmt.Errorf("loading the module again after it was idle: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hasRun && !m.retired {
		// A module that is polled now and then should not pay for a load each time.
		m.idleAfter = min(4*m.idleAfter, maxIdle)
	}
	m.setImage(image)
	return image, nil
}

func (m *Module) setImage(image *image) {
	m.image = image
	if m.timer == nil {
		m.timer = time.AfterFunc(m.idleAfterUse(), m.rest)
	}
	m.engine.touch(m)
	m.engine.trimSoon()
}

func (m *Module) giveBack(instance *Instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.busy--
	m.hasRun = true
	if instance != nil {
		m.idle = append(m.idle, instance)
	}
	m.timer.Reset(m.idleAfterUse())
}

// idleAfterUse is for a module that is among the most recently used.
func (m *Module) idleAfterUse() time.Duration {
	if m.retired {
		return m.idleAfter
	}
	return max(m.idleAfter, m.engine.options.IdleAfter)
}

func (m *Module) restLater() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer.Reset(m.idleAfter)
}

// rest gives back the memory of an idle module.
func (m *Module) rest() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.busy > 0 || m.image == nil {
		return
	}
	for _, instance := range m.idle {
		m.engine.idleInstances.Add(-instance.heldSize())
		instance.destroy()
	}
	m.idle = nil
	if m.retired {
		m.dropKept()
	}
	if m.retired || m.kept.instance == nil && m.image.cached && !m.engine.isResident(m) {
		m.image.close()
		m.image = nil
		m.engine.unloaded(m)
	}
}
