package pod

import (
	"errors"
	"strings"
	"testing"
)

func TestAPatchIsBoundedWithItsAliasesExpanded(t *testing.T) {
	got, err := patchJSON([]byte("{a: &x [1, '*'], b: *x}"))
	if want := `{"a":[1,"*"],"b":[1,"*"]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for name, text := range map[string]string{
		"a long value, often": "a: &x " + strings.Repeat("y", 100_000) + "\nb: [" + strings.Repeat("*x,", 500) + "]",
		"an alias of itself":  "a: &x [*x]",
		"plain JSON":          `"` + strings.Repeat("y", maxPatchSize) + `"`,
	} {
		if _, err := patchJSON([]byte(text)); !errors.Is(err, errPatchTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
