package shard

import (
	"fmt"
	"testing"
)

// The hashes are FNV's published test values. Stored labels depend on this mapping.
func TestOfTakesTheTopBitsOfFNV1a(t *testing.T) {
	for uid, hash := range map[string]uint64{"": 0xcbf29ce484222325, "a": 0xaf63dc4c8601ec8c, "foobar": 0x85944171f73967e8} {
		for bits := range 9 {
			if got, want := Of(uid, 1<<bits), int(hash>>(64-bits)); got != want {
				t.Errorf("Of(%q, %d) = %d, want %d", uid, 1<<bits, got, want)
			}
		}
	}
}

func ExamplePlace() {
	three := Place(make([]string, 16), []string{"a", "b", "c"}, nil)
	four := Place(three, []string{"a", "b", "c", "d"}, nil)
	fmt.Println(three)
	fmt.Println(four)
	fmt.Println(Place(four, []string{"b", "c", "d"}, nil))
	// Output:
	// [b c b b a a c a b b a c c a c a]
	// [b c b b a a d a b d d c c d c a]
	// [b c b b c b d b b d d c c d c d]
}
