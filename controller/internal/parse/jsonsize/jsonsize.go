// Package jsonsize measures JSON without decoding it.
//
// The length of a JSON text says little about what decoding it costs: the three bytes of "{}," can become a struct of
// 400.
package jsonsize

// Size counts the parts of a JSON text.
type Size struct {
	// Values is about the number of members and items, at any depth.
	Values int
	// Outer is the same for the outermost object or list alone.
	Outer int
	// Large counts what takes far more memory than text: objects, and numbers with an exponent, which may be written out.
	Large int
}

// Of measures data in one pass. It need not be valid.
func Of(data []byte) Size {
	size, depth, quoted := Size{Values: 1, Outer: 1}, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ',':
			size.Values++
			if depth == 1 {
				size.Outer++
			}
		case c == '{':
			size.Large++
			depth++
		case c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case (c == 'e' || c == 'E') && i > 0 && '0' <= data[i-1] && data[i-1] <= '9':
			size.Large++
		}
	}
	return size
}
