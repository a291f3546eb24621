package yamltext

import (
	"errors"
	"strings"
	"testing"
)

func TestLimits(t *testing.T) {
	long := strings.Repeat("x", 64<<10)
	for text, want := range map[string]error{
		"a: &a " + long + "\nb: [*a, *a]":                            nil,
		"a: &a " + long + "\nb: [" + strings.Repeat("*a,", 30) + "]": errTooLarge,
		"a: &a [*a]":                                   errTooLarge,
		strings.Repeat("x", MaxSize+1):                 errTooLarge,
		"[" + strings.Repeat("{},", maxValues) + "{}]": errTooManyValues,
		strings.Repeat("- {}\n", maxValues+1):          errTooManyValues,
	} {
		if _, err := ToJSON([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%.20q gives %v, want %v", text, err, want)
		}
	}
}
