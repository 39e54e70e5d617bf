package metrics

//go:wasmimport extism:host/user metric
func importMetric(uint64) uint64
