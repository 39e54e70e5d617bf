package sandbox

import "context"

// keptInstance is the one instance of a module whose memory goes on from pass to pass.
type keptInstance struct {
	// turn holds a token while the instance is in use.
	turn     chan struct{}
	instance *Instance
}

// KeptInstance waits for the module's one instance that is not rewound. After a fault, or once the module is retired, the next
// one starts afresh. Close it after the pass.
func (m *Module) KeptInstance(ctx context.Context, limits Limits) (*Instance, error) {
	select {
	case m.kept.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	instance := m.takeKept()
	if instance == nil {
		fresh, err := m.Instance(ctx, limits)
		if err != nil {
			<-m.kept.turn
			return nil, err
		}
		fresh.isKept = true
		return fresh, nil
	}
	if err := instance.open(ctx, limits); err != nil {
		instance.Close()
		return nil, err
	}
	return instance, nil
}

func (m *Module) takeKept() *Instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	instance := m.kept.instance
	if instance != nil {
		m.kept.instance = nil
		m.busy++
		m.engine.snapshots.Add(-instance.heldSize())
	}
	return instance
}

// keep is [Instance.Close] for that instance.
func (m *Module) keep(instance *Instance) {
	defer func() { <-m.kept.turn }()
	defer m.giveBack(nil)
	if instance.fault != nil {
		instance.destroy()
		return
	}
	instance.senses = senses{}
	m.engine.snapshots.Add(instance.heldSize()) // it cannot be done without, so it is counted whether or not there is room
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept.instance = instance
}

// dropKept needs the module's lock.
func (m *Module) dropKept() {
	if instance := m.kept.instance; instance != nil {
		m.engine.snapshots.Add(-instance.heldSize())
		instance.destroy()
		m.kept.instance = nil
	}
}
