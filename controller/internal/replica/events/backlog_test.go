package events

import (
	"strings"
	"testing"
)

func TestAFloodDelaysAndDisplacesOnlyItsOwn(t *testing.T) {
	// An item's first letter is its namespace, and the limit is 4.
	for added, want := range map[string]string{
		"a1 a2 a3":             "a1 a2 a3",
		"a1 a2 a3 b1":          "a1 b1 a2 a3",
		"a1 a2 a3 a4 a5 b1 a6": "a1 b1 a2 a3",
		"a1 a2 a3 a4 b1 b2 b3": "a1 b1 a2 b2",
		"a1 b1 c1 d1 e1":       "a1 b1 c1 d1",
	} {
		b, dropped := newFairBacklog[string](4), 0
		for item := range strings.FieldsSeq(added) {
			if _, lost := b.add(item[:1], item); lost {
				dropped++
			}
		}
		var taken []string
		for item, ok := b.take(); ok; item, ok = b.take() {
			taken = append(taken, item)
			b.done(item[:1])
		}
		if got := strings.Join(taken, " "); got != want || len(taken)+dropped != len(strings.Fields(added)) || len(b.queues) > 0 {
			t.Errorf("%s gave %s, with %d dropped and %v left; want %s", added, got, dropped, b.queues, want)
		}
	}
}
