//go:build linux

package node

import (
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	var env environment
	env.set("A", "$(B)")
	env.set("B", "b")
	for text, want := range map[string]string{
		"$(A)-$(B)":    "$(B)-b",
		"$$(B) $$$(B)": "$(B) $b",
		"$(none) $B $": "$(none) $B $",
		"$(x$(B))":     "$(x$(B))",
		"$(B) $(B $$":  "b $(B $",
		"$()":          "$()",
	} {
		if got := env.expand(text); got != want {
			t.Errorf("expand(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("$(A) $$ $( é")
	f.Fuzz(func(t *testing.T, text string) {
		var env environment
		env.set("A", "value")
		env.expand(text)
		if got := env.expand(strings.ReplaceAll(text, "$", "$$")); got != text {
			t.Errorf("%q, escaped, came back as %q", text, got)
		}
	})
}
