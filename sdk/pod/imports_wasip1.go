package pod

//go:wasmimport extism:host/user kube_exec
func importExec(uint64) uint64
