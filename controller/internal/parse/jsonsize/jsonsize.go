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
	var c Counter
	_, _ = c.Write(data)
	return c.Size()
}

// A Counter measures a text that is written to it in parts. Its zero value is ready.
type Counter struct {
	size            Size
	depth           int
	quoted, escaped bool
	previous        byte
}

// Size returns the size of what has been written.
func (c *Counter) Size() Size {
	return Size{Values: c.size.Values + 1, Outer: c.size.Outer + 1, Large: c.size.Large}
}

// Write never fails.
func (c *Counter) Write(data []byte) (int, error) {
	for _, b := range data {
		switch {
		case c.escaped:
			c.escaped = false
		case b == '\\':
			c.escaped = true
		case b == '"':
			c.quoted = !c.quoted
		case c.quoted:
		case b == ',':
			c.size.Values++
			if c.depth == 1 {
				c.size.Outer++
			}
		case b == '{':
			c.size.Large++
			c.depth++
		case b == '[':
			c.depth++
		case b == '}' || b == ']':
			c.depth--
		case (b == 'e' || b == 'E') && '0' <= c.previous && c.previous <= '9':
			c.size.Large++
		}
		c.previous = b
	}
	return len(data), nil
}
