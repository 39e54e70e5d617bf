// Package lists has two helpers for slices and maps that the standard library lacks.
package lists

import (
	"maps"
	"slices"
)

// Union keeps the order of a, and then of what b adds.
func Union[T comparable](a []T, b ...T) []T {
	all := slices.Clone(a)
	for _, item := range b {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// Merged returns a new map, in which the later maps win.
func Merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, values := range all {
		maps.Copy(result, values)
	}
	return result
}
