package plan

import "strings"

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

func isWordByte(c byte) bool { return isAlphanumeric(c) || c == '-' || c == '_' }

// isParameterName matches [-a-zA-Z0-9_]+.
func isParameterName(name string) bool {
	for i := range len(name) {
		if !isWordByte(name[i]) {
			return false
		}
	}
	return name != ""
}

// isName matches [a-zA-Z0-9][-a-zA-Z0-9]*, the name of a template, step or task.
func isName(name string) bool {
	return isParameterName(name) && name[0] != '-' && !strings.Contains(name, "_")
}

// hasTag reports whether the text may change when the workflow runs.
func hasTag(text string) bool { return strings.Contains(text, "{{") }
