package expr

import (
	"iter"
	"strings"
	"time"
)

// Vars are the variables in scope, by dotted name.
type Vars interface {
	// Lookup returns one variable.
	Lookup(name string) (string, bool)
	// Absent reports whether a name that Lookup lacks is an output of a step that did not run.
	// An expression reads it as nil.
	Absent(name string) bool
	// Names yields, in any order, the full names that start with prefix, which ends in a dot.
	// Expressions ask it of every name that they read, and often stop at the first answer,
	// so it should not visit unrelated variables.
	Names(prefix string) iter.Seq[string]
}

// Map is a Vars for a handful of variables.
type Map map[string]string

// Lookup implements Vars.
func (m Map) Lookup(name string) (string, bool) {
	value, ok := m[name]
	return value, ok
}

// Absent implements Vars.
func (Map) Absent(string) bool { return false }

// Names implements Vars.
func (m Map) Names(prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range m {
			if strings.HasPrefix(name, prefix) && !yield(name) {
				return
			}
		}
	}
}

// Env is all that a result may depend on.
type Env struct {
	Vars Vars
	// Typed holds what expressions read in place of Vars' text, for the few variables that are not text.
	Typed map[string]any
	Now   time.Time
	// Seed seeds the random functions. They start from it again in each call of this package.
	Seed uint64
	// Strict makes an error of a missing Reserved variable, and of an expression that fails.
	// Otherwise their tags stay in the text.
	Strict bool
	// Meter, if not nil, is charged besides the call's own budget.
	Meter *Meter
}

// MissingError reports a variable that is needed and not in scope.
type MissingError struct{ Name string }

func (e *MissingError) Error() string { return "failed to resolve {{" + Excerpt(e.Name) + "}}" }

// Reserved reports whether a name is under one of Argo's prefixes. Any other
// unknown name is taken to belong to another tool, such as Jinja.
func Reserved(name string) bool {
	root, _, dotted := strings.Cut(name, ".")
	switch root {
	case "workflow", "inputs", "outputs", "steps", "tasks", "item", "pod":
		return dotted
	}
	return false
}

// maxExcerpt keeps users' text from filling a status message.
const maxExcerpt = 200

// Excerpt cuts a user's text to a length that a message can quote.
func Excerpt(text string) string {
	if len(text) <= maxExcerpt {
		return text
	}
	return strings.ToValidUTF8(text[:maxExcerpt], "") + "..."
}
