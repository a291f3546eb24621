package replica

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/shard"
)

// moment is enough for a few rounds of requests, and too short for any timer to matter.
const moment = 250 * time.Millisecond

func three(t *testing.T) (w *world, leader, b, c *simulated) {
	w = newWorld(t, 1)
	leader = w.start(testShards)
	w.run(10 * time.Millisecond)
	b, c = w.start(testShards), w.start(testShards)
	w.run(moment)
	w.expect("[5 5 6]", leader, b, c)
	return w, leader, b, c
}

// undisturbed returns a check that the replicas are still in the terms that they are in now.
func undisturbed(t *testing.T, replicas ...*simulated) func() {
	var before []map[int]*TermID
	for _, r := range replicas {
		before = append(before, maps.Clone(r.work))
	}
	return func() {
		t.Helper()
		for i, r := range replicas {
			for shard, term := range before[i] {
				if r.work[shard] != term {
					t.Errorf("%s was interrupted on shard %d", r.name, shard)
				}
			}
		}
	}
}

func TestADeathCostsOneLeasePeriodAndOnlyItsOwnShards(t *testing.T) {
	for victim := range 3 {
		w, _, _, _ := three(t)
		others := slices.Delete(slices.Clone(w.replicas), victim, victim+1)
		check := undisturbed(t, others...)
		w.kill(w.replicas[victim])
		w.run(leaseTTL + moment)
		w.expect("[8 8]", others...)
		check()
	}
}

func TestJoiningAndLeavingWaitForNoTimer(t *testing.T) {
	w, leader, b, c := three(t)
	d := w.start(testShards)
	w.run(moment)
	w.expect("[4 4 4 4]", leader, b, c, d)

	check := undisturbed(t, b, c, d)
	w.tell(leader, Leave{})
	w.run(moment)
	w.expect("[5 5 6]", b, c, d)
	check()

	for _, r := range []*simulated{b, c, d} {
		w.tell(r, Leave{})
	}
	w.run(moment)
	if !leader.done || !b.done || !c.done || !d.done || len(w.etcd.Members)+len(w.etcd.Claims) > 0 {
		t.Errorf("not all have left: %+v", w.etcd)
	}
}

func TestASlowDrainIsCutShort(t *testing.T) {
	w, leader, b, c := three(t)
	w.drainTakes = time.Hour
	w.tell(c, Leave{})
	w.run(windDownLimit - time.Millisecond)
	if len(c.work) == 0 {
		t.Error("the drain was given no time")
	}
	w.run(moment)
	w.expect("[8 8]", leader, b)
}

func TestAFencedShardGetsANewEpoch(t *testing.T) {
	w, leader, b, c := three(t)
	term := b.work[b.Status().Working[0]]
	w.endWork(b, term, errInjected)
	w.run(moment)
	w.expect("[5 5 6]", leader, b, c)
	if now := b.work[term.Shard]; now.Epoch <= term.Epoch {
		t.Errorf("%+v followed %+v", *now, *term)
	}
}

func TestDeletedKeysAreRebuilt(t *testing.T) {
	w, leader, b, c := three(t)
	check := undisturbed(t, leader, b, c)
	w.etcd.Assignment = nil
	w.commit()
	w.run(moment)
	check()

	shard := b.Status().Working[0]
	term := b.work[shard]
	delete(w.etcd.Claims, shard)
	w.commit()
	w.run(moment)
	w.expect("[5 5 6]", leader, b, c)
	if b.work[shard] == term {
		t.Error("a term outlived its claim")
	}
}

func TestGossipOnlyPostponesPlacement(t *testing.T) {
	w, leader, b, c := three(t)
	check, held := undisturbed(t, b), len(b.work)
	w.tell(leader, Gossiped{LostAt: map[string]time.Time{b.name: w.now}})
	w.tell(c, Leave{})
	w.run(moment)
	w.expect(fmt.Sprint([]int{held, testShards - held}), leader, b)
	w.run(suspectFor)
	w.expect("[8 8]", leader, b)
	check()
}

func TestAnotherShardCountWaitsForTheOldToGo(t *testing.T) {
	w := newWorld(t, 1)
	old := w.start(testShards)
	w.run(moment)
	odd := w.start(8)
	w.run(moment)
	w.expect("[0 16]", odd, old)
	if waiting := odd.Status().Waiting; !strings.Contains(waiting, "works with 16 shards, not 8") {
		t.Errorf("it waits for %q", waiting)
	}
	w.tell(old, Leave{})
	w.run(moment)
	w.expect("[8]", odd)
}

func TestAReplicaWithNoShareIsReady(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.start(1), w.start(1)
	w.run(moment)
	w.expect("[0 1]", a, b)
	if a.Status().State != shard.Ready || b.Status().State != shard.Ready {
		t.Errorf("got %+v and %+v", a.Status(), b.Status())
	}
}

// The world checks, all along, that no shard is worked twice or without a claim.
func TestAnyHistoryEndsLevelAndQuiet(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.lossy = 0.2
			w.start(testShards)
			for range 20 {
				w.disturb()
				w.run(30 * w.delay())
			}
			w.lossy = 0
			w.start(testShards)
			for _, r := range w.replicas {
				w.tell(r, Permitted{Held: true})
			}
			w.run(leaseTTL + 3*retryBackoff.Max + longestRamp)

			live := slices.DeleteFunc(slices.Clone(w.replicas), func(r *simulated) bool { return r.dead || r.done })
			want := make([]int, len(live))
			for i := range testShards {
				want[len(live)-1-i%len(live)]++
			}
			w.expect(fmt.Sprint(want), live...)
			for _, r := range live {
				if status := r.Status(); status.State != shard.Ready {
					t.Errorf("%s ends as %+v", r.name, status)
				}
			}
			if len(w.timers) > 0 {
				t.Errorf("%d things are still to happen", len(w.timers))
			}
		})
	}
}

func (w *world) disturb() {
	r := w.replicas[w.random.IntN(len(w.replicas))]
	switch w.random.IntN(9) {
	case 0, 1:
		w.start(testShards)
	case 2:
		w.kill(r)
	case 3:
		w.tell(r, Leave{})
	case 4:
		w.loseSession(r)
	case 5:
		w.tell(r, Permitted{Held: w.random.IntN(2) == 0})
	case 6:
		w.endWork(r, r.work[w.random.IntN(testShards)], errInjected)
	case 7:
		w.tell(r, Gossiped{LostAt: map[string]time.Time{w.replicas[w.random.IntN(len(w.replicas))].name: w.now}})
	case 8:
		// It is heard for long enough to count, whoever owns the shard by then.
		w.tell(r, Gossiped{HeavyShards: map[string]int{w.replicas[w.random.IntN(len(w.replicas))].name: w.random.IntN(testShards)}})
		w.at(w.now.Add(2*heavyAfter), func() { w.tell(r, Gossiped{}) })
	}
}
