package sandbox

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/sandbox/instrument"
)

const buildCommand = "GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared"

// vet rewrites a module, and refuses one that could not run as a plugin.
func (e *Engine) vet(wasm []byte, limits Limits) (*instrument.Module, error) {
	m, err := instrument.Rewrite(wasm, map[string]string{extismEnv: ownEnv})
	switch {
	case errors.Is(err, instrument.ErrNotWasm):
		return nil, fmt.Errorf("%w; a Go plugin is built with %s", err, buildCommand)
	case errors.Is(err, instrument.ErrTruncated):
		return nil, fmt.Errorf("the module is truncated at %d bytes; copy or build it again", len(wasm))
	case err != nil:
		return nil, fmt.Errorf("it is not a module that the host can run (%w); build it for WebAssembly 2.0 and WASI preview 1", err)
	}

	for _, imported := range m.Imports {
		if err := e.vetImport(imported); err != nil {
			return nil, err
		}
	}
	if _, reactor := m.Functions["_initialize"]; m.BuiltByGo && !reactor {
		return nil, errors.New("it was built as a program, without -buildmode=c-shared; build it with " + buildCommand)
	}
	for _, name := range []string{abi.ExportDescribe, abi.ExportRun} {
		fits, exported := m.Functions[name]
		if !exported {
			return nil, fmt.Errorf("it does not export %s; use the Stagehost SDK, or export the functions of docs/abi.md", name)
		}
		if !fits {
			return nil, fmt.Errorf("its export %s must take no parameters and return an i32", name)
		}
	}
	if int64(m.MemoryPages)*pageSize+int64(m.TableEntries)*tableEntrySize > limits.Memory {
		return nil, OverLimit("memory", Size(limits.Memory))
	}
	return m, nil
}

func (e *Engine) vetImport(imported instrument.Import) error {
	var known bool
	switch imported.Module {
	case wasi_snapshot_preview1.ModuleName:
		return nil // wazero checks these when it links
	case extismEnv:
		_, known = envFunctions[imported.Name]
	case extismUser:
		_, known = memoryFunctions[imported.Name]
		known = known || slices.Contains(e.options.Imports, imported.Name)
	default:
		return fmt.Errorf("it imports from %q, and the host has only WASI preview 1 and Extism; a Go plugin is built with %s",
			imported.Module, buildCommand)
	}
	if !known {
		return fmt.Errorf("it imports %s from %s, which this host does not have; check the name, or upgrade Stagehost",
			imported.Name, imported.Module)
	}
	return nil
}
