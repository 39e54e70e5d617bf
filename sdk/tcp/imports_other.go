//go:build !wasip1

package tcp

// Outside a guest, package sdktest answers.
var importOpen, importWrite, importRead, importClose func(uint64) uint64
