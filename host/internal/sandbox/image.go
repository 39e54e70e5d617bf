package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/sandbox/instrument"
)

// image is a module in memory: its machine code, and its state after start-up.
type image struct {
	module      *Module
	facts       *instrument.Module
	cacheKey    string
	cached      bool
	code        *machineCode
	description []byte
	startMemory int64
	snapshot    *snapshot // nil if each instance starts up by itself
}

type snapshot struct {
	memory  memorySnapshot
	pages   uint32
	globals []uint64
	vars    map[string][]byte
	startUp Readings
}

func (m *Module) load(ctx context.Context, wasm []byte) (*image, error) {
	facts, err := m.engine.vet(wasm, m.startLimits)
	if err != nil {
		return nil, err
	}
	image := &image{module: m, facts: facts, cacheKey: strings.TrimPrefix(Digest(facts.Wasm), "sha256:")}
	if err := image.compileOrRead(ctx); err != nil {
		return nil, err
	}
	facts.Wasm = nil
	if err := image.takeSnapshot(ctx); err != nil {
		image.close()
		// Its code is kept like a retired module's, so that failed loads do not pile up on disk.
		m.engine.cache.use(image.cacheKey)
		m.engine.cache.release(image.cacheKey)
		return nil, err
	}
	return image, nil
}

func (i *image) takeSnapshot(ctx context.Context) error {
	instance, description, err := i.started(ctx, i.module.startLimits)
	if err != nil {
		return err
	}
	defer instance.destroy()
	i.description, i.startMemory = description, instance.visibleSize()
	if !i.facts.Rewindable || i.module.engine.options.Reset == ResetByNewInstance {
		return nil
	}
	engine := i.module.engine
	if !engine.snapshots.Take(i.startMemory) {
		engine.options.Log.Info("A module's snapshot has no room, so each of its passes starts it up anew; raise --cache-budget", "digest", i.module.digest)
		return nil
	}
	s := &snapshot{pages: instance.pages, vars: maps.Clone(instance.vars), startUp: instance.startUp}
	for _, global := range instance.globals {
		s.globals = append(s.globals, global.Get())
	}
	s.memory, err = instance.memory.snapshot()
	if err != nil {
		engine.snapshots.Add(-i.startMemory)
		return fmt.Errorf("taking a snapshot of its memory: %w", err)
	}
	i.snapshot, i.facts.Data = s, nil
	return nil
}

// started returns an instance that has run the module's start-up and stagehost_describe, and the description.
func (i *image) started(ctx context.Context, limits Limits) (_ *Instance, description []byte, err error) {
	instance, err := i.instantiate(ctx, limits)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		instance.releaseBudget()
		if err != nil {
			instance.destroy()
		}
	}()
	if err := instance.open(ctx, limits); err != nil {
		return nil, nil, err
	}
	for _, segment := range i.facts.Data {
		instance.guest.Memory().Write(segment.Offset, segment.Data)
	}
	instance.Play(i.module.engine.options.StartUp)
	host := startupHost{i.module.engine.options.Log.WithValues("digest", i.module.digest)}
	if _, err := instance.call(ctx, instrument.Start, nil, host); err != nil {
		return nil, nil, fmt.Errorf("its start-up %w", err)
	}
	if i.description != nil && i.module.engine.options.Reset == ResetByNewInstance {
		return instance, nil, nil // as a host with no snapshots would
	}
	instance.limits.Output = max(limits.Output, limits.ModuleSize) // a description carries whole CRDs
	description, err = instance.call(ctx, instrument.GuestPrefix+abi.ExportDescribe, nil, host)
	if err != nil {
		if reported := (*ReportedError)(nil); errors.As(err, &reported) {
			return nil, nil, fmt.Errorf("%s failed: %w", abi.ExportDescribe, err)
		}
		return nil, nil, fmt.Errorf("%s %w", abi.ExportDescribe, err)
	}
	instance.startUp = instance.TakeReadings()
	return instance, description, nil
}

// restored returns a new instance in the state after start-up.
func (i *image) restored(ctx context.Context, limits Limits) (*Instance, error) {
	if i.snapshot == nil {
		instance, _, err := i.started(ctx, limits)
		return instance, err
	}
	instance, err := i.instantiate(ctx, limits)
	if err != nil {
		return nil, err
	}
	if _, grown := instance.guest.Memory().Grow(i.snapshot.pages - instance.pages); !grown {
		err = errors.New("the system has no memory for an instance")
	} else {
		err = instance.rewind()
	}
	if err != nil {
		instance.destroy()
		return nil, err
	}
	return instance, nil
}

func (i *image) close() {
	i.code.close()
	if i.snapshot != nil {
		i.module.engine.snapshots.Add(-i.startMemory)
		i.snapshot.memory.close()
	}
}
