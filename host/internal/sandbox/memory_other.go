//go:build !linux || !(amd64 || arm64)

package sandbox

func newLinearMemory(ResetMode, uint64) linearMemory { return &copiedMemory{} }
