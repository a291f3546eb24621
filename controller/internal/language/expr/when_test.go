package expr

import (
	"errors"
	"strings"
	"testing"
)

func TestWhen(t *testing.T) {
	for text, want := range map[string]bool{
		"":                                   true,
		"heads == heads":                     true,
		"heads == tails":                     false,
		"heads != tails && (1 < 2 || false)": true,
		"1.0 == 1":                           true,
		"'1' == 1":                           false,
		"7 % 2 == 1":                         true,
		"!true":                              false,
		"b in (a, b)":                        true,
		"[two words] == 'two words'":         true,
		`'it\'s' == "it\'s"`:                 true,
		"'' == ''":                           true,
		"heads =~ hea":                       true,
		"'v1.2' =~ '^v[0-9]{1,3}' && a !~ b": true,
		"(true ? a : b) == a":                true,

		"'2020-01-02' == '2020-01-02T00:00:00Z'":           true,
		"'2020-01-02 09:00' > '2020-01-02T09:00:00+09:00'": true,

		"'" + strings.Repeat("a", 500_000) + "' =~ '^a' && '" + strings.Repeat("b", 500_000) + "' != ''": true,
	} {
		if got, err := When(text); got != want || err != nil {
			t.Errorf("When(%q) = %v, %v", Excerpt(text), got, err)
		}
	}
}

func TestBadWhen(t *testing.T) {
	for _, text := range []string{" ", "heads", "1 + 1", " == a", "a-b == a-b", "two words == x", "a.B == 1", "'a", `a\`, "()", ")(", "a =~ '('", "{{x}} == 1"} {
		if got, err := When(text); got || err == nil {
			t.Errorf("When(%q) = %v, %v", text, got, err)
		}
	}
}

func TestCostlyWhenIsRefused(t *testing.T) {
	long := "'" + strings.Repeat("a", 1<<20) + "'"
	for _, text := range []string{
		strings.Repeat("(", 1<<20),
		strings.Repeat("''", 1<<20),
		long + strings.Repeat("+a", 5000) + " == a",
		long + " =~ '(a?){1000}b'",
		long + " =~ ('(a?){10' + '00}b')",
		"a =~ '" + strings.Repeat("a{1000}", 3000) + "'",
	} {
		_, err := When(text)
		if _, ok := errors.AsType[*LimitError](err); !ok {
			t.Errorf("When(%q): %v", Excerpt(text), err)
		}
	}
}

func FuzzWhen(f *testing.F) {
	for _, seed := range []string{"a == a", `'a\'' =~ "b" || [x] in (1, 2)`, "'2020-01-01' < '3:04PM' ? true : -1 ** 2 > 0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if holds, err := When(text); holds && err != nil {
			t.Fatalf("it holds, and fails with %v", err)
		}
	})
}
