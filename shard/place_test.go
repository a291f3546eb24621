package shard

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func counts(placed []string) map[string]int {
	held := map[string]int{}
	for _, replica := range placed {
		held[replica]++
	}
	return held
}

func someOf(random *rand.Rand, n int) []string {
	var names []string
	for _, i := range random.Perm(n)[:1+random.IntN(n)] {
		names = append(names, fmt.Sprint("r", i))
	}
	return names
}

// fewestMoves is the least that any level placement needs: each replica keeps
// up to the floor of its share, and as many as the remainder allows keep one more.
func fewestMoves(previous, replicas []string) int {
	floor, spare := len(previous)/len(replicas), len(previous)%len(replicas)
	moves, held := len(previous), counts(previous)
	for _, replica := range replicas {
		moves -= min(held[replica], floor)
		if held[replica] > floor && spare > 0 {
			moves, spare = moves-1, spare-1
		}
	}
	return moves
}

func TestPlaceIsLevelWithTheFewestMoves(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		previous := make([]string, 1<<random.IntN(7))
		before := append(someOf(random, 10), "")
		for i := range previous {
			previous[i] = before[random.IntN(len(before))]
		}
		replicas := someOf(random, 10)
		placed := Place(previous, replicas, nil)

		moves, held := 0, counts(placed)
		for i := range placed {
			if !slices.Contains(replicas, placed[i]) {
				t.Fatalf("%q on %q: shard %d went to %q", previous, replicas, i, placed[i])
			}
			if placed[i] != previous[i] {
				moves++
			}
		}
		for _, replica := range replicas {
			if extra := held[replica] - len(placed)/len(replicas); extra != 0 && extra != 1 {
				t.Fatalf("%q on %q: not level: %v", previous, replicas, held)
			}
		}
		if want := fewestMoves(previous, replicas); moves != want {
			t.Fatalf("%q on %q: %d moves, want %d", previous, replicas, moves, want)
		}
		reordered := append(slices.Clone(replicas), replicas[0])
		slices.Reverse(reordered)
		if again := Place(previous, reordered, nil); !slices.Equal(again, placed) {
			t.Fatalf("%q on %q: order or a duplicate changed %q to %q", previous, replicas, placed, again)
		}
	}
}

func TestConstraintsHoldAndTheRestIsLevel(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 1000 {
		replicas := someOf(random, 10)
		previous := Place(make([]string, 1<<random.IntN(7)), someOf(random, 10), nil)
		pinned := random.IntN(len(previous))
		c, room := Constraints{Limits: map[string]int{}, Pinned: []int{pinned}}, 0
		limit := func(replica string) int { return cmp.Or(c.Limits[replica], len(previous)) }
		for _, replica := range replicas {
			if random.IntN(3) > 0 {
				c.Limits[replica] = 1 + random.IntN(4)
			}
			room += limit(replica)
		}
		placed := c.Place(previous, replicas)
		fail := func(what string) { t.Fatalf("%q on %q within %+v gave %q: %s", previous, replicas, c, placed, what) }

		held, before, moves, needed := counts(placed), counts(previous), 0, 0
		for _, a := range replicas {
			needed += max(0, held[a]-before[a])
			if held[a] > limit(a) && room >= len(placed) {
				fail(a + " is over its limit")
			}
			for _, b := range replicas {
				if held[a] > held[b]+1 && (held[b] < limit(b) || held[a] > limit(a)) {
					fail(b + " should have one of the shards of " + a)
				}
			}
		}
		for i := range placed {
			if placed[i] != previous[i] {
				moves++
			}
		}
		switch {
		case slices.ContainsFunc(placed, func(replica string) bool { return !slices.Contains(replicas, replica) }):
			fail("a shard has no replica")
		case moves != needed:
			fail("shards moved in vain")
		case slices.Contains(replicas, previous[pinned]) && placed[pinned] != previous[pinned]:
			fail("the pinned shard moved")
		case !slices.Equal(c.Place(placed, replicas), placed):
			fail("placing again moves shards")
		}
	}
}

func TestOnlyTheShardsOfALostReplicaMove(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		replicas := append(someOf(random, 9), "lost")
		before := Place(make([]string, 16), replicas, nil)
		for i, replica := range Place(before, replicas[:len(replicas)-1], nil) {
			if before[i] != "lost" && replica != before[i] {
				t.Fatalf("of %q, shard %d moved to %s", before, i, replica)
			}
		}
	}
}

func TestSuspectsNeitherGainNorLose(t *testing.T) {
	previous := []string{"a", "b", "gone", "gone"}
	for _, c := range []struct {
		replicas, suspects []string
		want               map[string]int
	}{
		{[]string{"a", "b"}, []string{"b"}, map[string]int{"a": 3, "b": 1}},
		{[]string{"a", "b", "new"}, []string{"new"}, map[string]int{"a": 2, "b": 2}},
		{[]string{"a", "b"}, []string{"a", "b"}, map[string]int{"a": 2, "b": 2}},
		{nil, nil, counts(previous)},
	} {
		placed := Place(previous, c.replicas, c.suspects)
		if fmt.Sprint(counts(placed)) != fmt.Sprint(c.want) || placed[0] != "a" || placed[1] != "b" {
			t.Errorf("on %q, suspecting %q: got %q, want %v", c.replicas, c.suspects, placed, c.want)
		}
	}
}
