// Package lists has a helper for slices that the standard library lacks.
package lists

import "slices"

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
