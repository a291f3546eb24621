package jsonsize

import "testing"

func TestOf(t *testing.T) {
	for text, want := range map[string]Size{
		`{"a": [{}, {}, true], "b": 1e300}`: {Values: 4, Outer: 2, Large: 4},
		`["{,1e1\",", "\\", false]`:         {Values: 3, Outer: 3},
	} {
		if got := Of([]byte(text)); got != want {
			t.Errorf("%s measures %+v, want %+v", text, got, want)
		}
	}
}
