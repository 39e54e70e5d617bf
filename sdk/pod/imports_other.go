//go:build !wasip1

package pod

// Outside a guest, package sdktest answers.
var importExec func(uint64) uint64
