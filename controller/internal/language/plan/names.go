package plan

import (
	"strings"
)

// isParameterName matches [-a-zA-Z0-9_]+.
func isParameterName(name string) bool {
	return name != "" && strings.TrimLeftFunc(name, isWordRune) == ""
}

func isWordRune(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// isParameterNameWithTags is isParameterName for a name of which tags may decide some parts.
func isParameterNameWithTags(name string) bool { return isParameterName(withoutTags(name)) }

// isName matches [a-zA-Z0-9][-a-zA-Z0-9]*, the name of a template, step or task.
func isName(name string) bool {
	return isParameterName(name) && name[0] != '-' && !strings.Contains(name, "_")
}

// hasTag reports whether the text has a {{tag}}, and so may change when the workflow runs.
func hasTag(text string) bool { return strings.Contains(text, "{{") }
