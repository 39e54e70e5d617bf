package tcp

//go:wasmimport extism:host/user tcp_open
func importOpen(uint64) uint64

//go:wasmimport extism:host/user tcp_write
func importWrite(uint64) uint64

//go:wasmimport extism:host/user tcp_read
func importRead(uint64) uint64

//go:wasmimport extism:host/user tcp_close
func importClose(uint64) uint64
