package sdk

import (
	"log/slog"
	"unsafe"

	"github.com/extism/go-pdk"

	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

type wasmHost struct{}

// Call is never used: [hostImport.call] goes to the import itself.
func (wasmHost) Call(name string, _ []byte) []byte { panic("import " + name + " is not linked") }

// hostImport is one import. Nothing may list them all, so that the linker keeps only those that a plugin uses, and the
// plugin loads on a host that lacks the others.
type hostImport struct {
	name   string
	linked func(request uint64) uint64
}

func importOf(i bridge.Import) hostImport { return hostImport{i.Name, i.Linked} }

func (i hostImport) call(host bridge.Host, request []byte) []byte {
	if _, isWasm := host.(wasmHost); !isWasm {
		return host.Call(i.name, request)
	}
	sent := store(request)
	received := pdk.FindMemory(i.linked(sent.Offset()))
	response := load(received)
	received.Free()
	sent.Free()
	return response
}

func (wasmHost) Log(level slog.Level, message string) {
	extismLevel := pdk.LogError
	switch {
	case level < slog.LevelInfo:
		extismLevel = pdk.LogDebug
	case level < slog.LevelWarn:
		extismLevel = pdk.LogInfo
	case level < slog.LevelError:
		extismLevel = pdk.LogWarn
	}
	pdk.LogMemory(extismLevel, store([]byte(message)))
}

// load and store move a block in one host call, where the PDK takes one for every 8 bytes.
func load(block pdk.Memory) []byte {
	data := make([]byte, block.Length())
	bulkLoad(block.Offset(), unsafe.Pointer(unsafe.SliceData(data)), uint32(len(data)))
	return data
}

func store(data []byte) pdk.Memory {
	block := pdk.Allocate(len(data))
	bulkStore(block.Offset(), unsafe.Pointer(unsafe.SliceData(data)), uint32(len(data)))
	return block
}

//go:wasmimport extism:host/env input_offset
func inputOffset() uint64

//go:wasmimport extism:host/env input_length
func inputLength() uint64

//go:wasmimport extism:host/user bulk_load
func bulkLoad(offset uint64, into unsafe.Pointer, length uint32)

//go:wasmimport extism:host/user bulk_store
func bulkStore(offset uint64, from unsafe.Pointer, length uint32)
