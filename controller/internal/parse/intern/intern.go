// Package intern lets equal long texts share their memory, as thousands of nodes may have the same input.
package intern

import "unique"

// minLength is the length from which that saves more than it costs.
const minLength = 512

// Long returns an equal text, which is shared with others if it is long.
func Long[T ~string](text T) T {
	if len(text) < minLength {
		return text
	}
	return T(unique.Make(string(text)).Value())
}
