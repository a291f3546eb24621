package manifest

import (
	"iter"

	"oarlock.dev/oarlock/controller/internal/language/plan"
)

// Nearest returns the name that word is most likely a misspelling of, as Lint would suggest it, or "".
func Nearest(word string, names iter.Seq[string]) string { return plan.Nearest(word, names) }
