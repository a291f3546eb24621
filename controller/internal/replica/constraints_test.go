package replica

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
)

// longestRamp is how long it takes at most until a replica may have all of testShards again.
const longestRamp = 4 * firstRampStep << (maxLosses - 2)

// regain has a replica lose its session, and returns how long it then takes to work five shards again.
func (w *world) regain(r *simulated) time.Duration {
	w.t.Helper()
	began := w.now
	w.loseSession(r)
	for w.run(moment); len(r.work) < 5; w.run(moment) {
		if len(r.work) == 0 || w.worked() != testShards {
			w.run(moment)
		}
		if len(r.work) == 0 || w.worked() != testShards || w.now.Sub(began) > longestRamp {
			w.t.Fatalf("after %s the shares are %s", w.now.Sub(began), shares(w.replicas...))
		}
	}
	return w.now.Sub(began).Truncate(time.Second)
}

func (w *world) worked() (shards int) {
	for _, r := range w.replicas {
		shards += len(r.work)
	}
	return shards
}

func TestEachLossSlowsTheReturnOfShardsUntilItIsForgotten(t *testing.T) {
	w, _, b, _ := three(t)
	var took []time.Duration
	for range 4 {
		took = append(took, w.regain(b))
	}
	w.run(4 * forgiveEvery)
	if took = append(took, w.regain(b)); fmt.Sprint(took) != "[0s 6s 12s 24s 0s]" {
		t.Errorf("it took %v", took)
	}
}

func TestANewLeaderKnowsOfLosses(t *testing.T) {
	w, leader, b, c := three(t)
	w.regain(c)
	w.tell(leader, Leave{})
	w.run(moment)
	w.loseSession(c)
	w.run(moment)
	w.expect("[1 15]", b, c)
}

func TestAReplicaThatIsBackBeforeItsSessionEndsIsLimitedToo(t *testing.T) {
	w, _, _, c := three(t)
	w.regain(c)
	w.regain(c)
	w.kill(c)
	reborn := w.start(testShards)
	reborn.name, reborn.sessions = c.name, c.sessions
	w.run(moment)
	w.expect("[1]", reborn)
}

func TestLeavingIsNoLoss(t *testing.T) {
	w, leader, b, c := three(t)
	for range 3 {
		w.tell(c, Leave{})
		w.run(moment)
		reborn := w.start(testShards)
		reborn.name, reborn.sessions, c = c.name, c.sessions, reborn
		w.run(moment)
		w.expect("[5 5 6]", leader, b, c)
	}
}

func TestLossesLeaveNoShardWithoutAnOwner(t *testing.T) {
	w, leader, b, c := three(t)
	for range 3 {
		w.loseSession(b)
		w.run(moment)
		w.loseSession(c)
		w.run(moment)
	}
	w.expect("[1 1 14]", leader, b, c)
	w.tell(leader, Leave{})
	w.run(moment)
	w.expect("[8 8]", b, c)
	w.tell(b, Leave{})
	w.run(moment)
	w.expect("[16]", c)
}

// gossip runs for a while in which the owners of the heavy shards report them, and returns how many terms began.
func (w *world) gossip(d time.Duration, heavy ...int) (terms int64) {
	before := w.epochs
	for end := w.now.Add(d); w.now.Before(end); w.run(2 * time.Second) {
		reports := map[string]int{}
		for _, r := range w.replicas {
			for _, i := range w.random.Perm(len(heavy)) {
				if r.work[heavy[i]] != nil {
					reports[r.name] = heavy[i]
				}
			}
		}
		for _, r := range w.replicas {
			w.tell(r, Gossiped{HeavyShards: reports})
		}
	}
	for shard, epoch := range w.epochs {
		terms += epoch - before[shard]
	}
	return terms
}

func TestAHeavyShardGetsAReplicaToItselfForAsLongAsItIsHeavy(t *testing.T) {
	for heavy := range testShards {
		w, leader, b, c := three(t)
		epoch := w.epochs[heavy]
		w.gossip(heavyAfter+2*time.Second, heavy)
		w.expect("[1 7 8]", leader, b, c)
		w.gossip(2 * time.Second)
		w.run(lightAfter)
		w.expect("[5 5 6]", leader, b, c)
		if w.epochs[heavy] != epoch {
			t.Errorf("the heavy shard %d moved", heavy)
		}
	}
}

func TestALoadThatComesAndGoesMovesNoShard(t *testing.T) {
	w, _, _, _ := three(t)
	upTo := func(d time.Duration) time.Duration { return time.Duration(1 + w.random.Int64N(int64(d-2*time.Second))) }
	for range 50 {
		if n := w.gossip(upTo(heavyAfter), 0) + w.gossip(upTo(lightAfter)); n != 0 {
			t.Fatalf("a short load moved %d shards", n)
		}
	}
	w.gossip(2*heavyAfter, 0)
	for range 50 {
		if n := w.gossip(upTo(lightAfter)) + w.gossip(upTo(heavyAfter), 0); n != 0 {
			t.Fatalf("a short pause moved %d shards", n)
		}
	}
}

func TestNobodyShedsIfMostAreLoaded(t *testing.T) {
	w, _, b, c := three(t)
	first, second := b.Status().Working[0], c.Status().Working[0]
	if n := w.gossip(heavyAfter/2, first) + w.gossip(10*heavyAfter, first, second); n != 0 {
		t.Errorf("%d shards moved", n)
	}
}

func TestAnyHeavyShardsComeToRest(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(t, seed)
		for range 1 + w.random.IntN(8) {
			w.start(testShards)
		}
		w.run(time.Second)
		heavy := w.random.Perm(testShards)[:1+w.random.IntN(6)]
		w.gossip(time.Duration(len(heavy)+1)*(heavyAfter+4*time.Second), heavy...)
		if n := w.gossip(2*lightAfter, heavy...); n != 0 || w.worked() != testShards {
			t.Fatalf("seed %d: %d shards moved late, and the shares are %s", seed, n, shares(w.replicas...))
		}
		for _, r := range w.replicas {
			if len(r.work) == 0 || (len(r.work)-1)*len(w.replicas) >= 2*testShards {
				t.Errorf("seed %d: %s of %d replicas works %v", seed, r.name, len(w.replicas), slices.Sorted(maps.Keys(r.work)))
			}
		}
	}
}
