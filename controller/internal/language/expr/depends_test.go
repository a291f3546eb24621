package expr

import (
	"slices"
	"strings"
	"testing"
)

func onlyA(task string, result Result) bool {
	return task == "a" && (result == Bare || result == Succeeded)
}

func TestDepends(t *testing.T) {
	for text, want := range map[string]bool{
		"a":                        true,
		"a.Failed":                 false,
		"a || b && c":              true,
		"(a || b) && c":            false,
		"!b&&!!a.Succeeded":        true,
		" a\n&& !(b || 1-c)\n":     true,
		"a.Failed == b.AllFailed":  true,
		"a == b != b":              false,
		"b ? b : a":                true,
		"a || b ? (a ? b : a) : a": false,
		"a != a":                   false,

		strings.Repeat("a && ", 50_000) + "a": true,
	} {
		if d, err := ParseDepends(text); err != nil || d.Eval(onlyA) != want {
			t.Errorf("%q: %v; want %v", Excerpt(text), err, want)
		}
	}
}

func TestDependsTerms(t *testing.T) {
	d, err := ParseDepends("task-1 && !(b.AnySucceeded || task-1.Omitted)")
	if want := []Term{{"task-1", Bare}, {"b", AnySucceeded}, {"task-1", Omitted}}; err != nil || !slices.Equal(d.Terms(), want) {
		t.Errorf("got %v, %v", d, err)
	}
}

func TestBadDepends(t *testing.T) {
	for text, want := range map[string]string{
		"":          "expected a task's name at the end",
		"a &&":      "expected a task's name at the end",
		"a, b":      `expected && or || at ", b"`,
		"a ? b":     `expected ":"`,
		"(a":        `expected ")"`,
		"a.Success": "task result 'Success' for task 'a' is invalid",

		strings.Repeat("(", 1<<20):    "levels of nesting",
		strings.Repeat("a?a:", 1<<18): "levels of nesting",
		strings.Repeat("a==", 1<<18):  "levels of nesting",
	} {
		if _, err := ParseDepends(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %q", Excerpt(text), err, want)
		}
	}
}

func FuzzDepends(f *testing.F) {
	f.Add("a && !(b.Failed || c == d)")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDepends(text)
		if err != nil {
			return
		}
		if negated, err := ParseDepends("!(" + text + ")"); err == nil && negated.Eval(onlyA) == d.Eval(onlyA) {
			t.Fatal("it equals its negation")
		}
	})
}
