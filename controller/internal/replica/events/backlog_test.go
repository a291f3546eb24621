package events

import (
	"strings"
	"testing"
)

// placeOf reads an item. Its first letter is its namespace. It may end in a mark of its rank, and is a success otherwise.
func placeOf(item string) place {
	r, marked := map[byte]rank{'.': progress, '-': failure, '!': urgent}[item[len(item)-1]]
	if !marked {
		r = success
	}
	return place{namespace: item[:1], rank: r}
}

func takeAll(b *fairBacklog[string]) (taken []string) {
	for item, from, ok := b.take(); ok; item, from, ok = b.take() {
		taken = append(taken, item)
		b.done(from)
	}
	return taken
}

// expectTaken adds items to a backlog of 4, and checks which are taken in which order.
func expectTaken(t *testing.T, cases map[string]string) {
	for added, want := range cases {
		b, dropped := newFairBacklog[string](4), 0
		for item := range strings.FieldsSeq(added) {
			if _, lost := b.add(placeOf(item), item); lost {
				dropped++
			}
		}
		taken := takeAll(b)
		if got := strings.Join(taken, " "); got != want || len(taken)+dropped != len(strings.Fields(added)) || !b.idle() || b.size != 0 {
			t.Errorf("%s gave %s, with %d dropped and %v left; want %s", added, got, dropped, b.namespaces, want)
		}
	}
}

func TestAFloodDelaysAndDisplacesOnlyItsOwn(t *testing.T) {
	expectTaken(t, map[string]string{
		"a1 a2 a3":             "a1 a2 a3",
		"a1 a2 a3 b1":          "a1 b1 a2 a3",
		"a1 a2 a3 a4 a5 b1 a6": "a1 b1 a2 a3",
		"a1 a2 a3 a4 b1 b2 b3": "a1 b1 a2 b2",
		"a1 b1 c1 d1 e1":       "a1 b1 c1 d1",
		"a1! a2! a3! a4! b1.":  "a1! b1. a2! a3!",
		"a1. b1 b2 b3 b4!":     "a1. b4! b1 b2",
	})
}

func TestWhatMattersMostIsSentFirstAndDroppedLast(t *testing.T) {
	expectTaken(t, map[string]string{
		"a1! a2. a3- a4!":          "a1! a4! a2. a3-",
		"a1. a2 a3. a4 a5-":        "a1. a2 a4 a5-",
		"a1. a2 a3- a4 a5! a6!":    "a5! a6! a2 a3-",
		"a1- a2- a3- a4- a5 a6!":   "a6! a1- a2- a3-",
		"a1! a2! a3! a4! a5! a6-":  "a1! a2! a3! a4!",
		"a1. a2! a3! a4! b1. b2. ": "a2! b1. a3! b2.",
	})
}

func TestALaneHasOneItemInFlightAndHoldsUpNoOther(t *testing.T) {
	b := newFairBacklog[string](4)
	b.add(place{namespace: "a"}, "first")
	b.add(place{namespace: "a"}, "second")
	b.add(place{namespace: "a", lane: 1, rank: urgent}, "beside")
	_, slow, _ := b.take()
	if got := strings.Join(takeAll(b), " "); got != "beside" || b.idle() {
		t.Errorf("with the first in flight, %q was taken", got)
	}
	b.done(slow)
	if dropped := b.dropBelow(failure); dropped != 1 || len(takeAll(b)) > 0 || !b.idle() {
		t.Errorf("%d were dropped, and %v is left", dropped, b.namespaces)
	}
}
