//go:build !wasip1

package metrics

// Outside a guest, package sdktest answers.
var importMetric func(uint64) uint64
