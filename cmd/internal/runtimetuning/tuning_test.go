package runtimetuning

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

func TestAHeapGrowsByItsOwnSizeOrByTheMinimum(t *testing.T) {
	for heap, want := range map[uint64]int{0: 600, 8 << 20: 300, minHeapGrowth: 100, 1 << 30: 100} {
		if got := gcPercent(heap); got != want {
			t.Errorf("for %d bytes, GOGC is %d, want %d", heap, got, want)
		}
	}
}

func TestAProcessIsBusyAtOnceAndQuietOnlyAfterAWhile(t *testing.T) {
	var l load
	for i, sample := range []struct {
		cores   float64
		elapsed time.Duration
		busy    bool
	}{
		{0.4, time.Minute, false},
		{0.9, shortestSample, true},
		{0.3, time.Minute, true},
		{0.1, quietFor * 2 / 3, true},
		{0.3, time.Second, true},
		{0.1, quietFor * 2 / 3, true},
		{0.1, quietFor * 2 / 3, false},
		{0.3, time.Second, false},
	} {
		if l = l.after(time.Duration(sample.cores*float64(sample.elapsed)), sample.elapsed); l.busy != sample.busy {
			t.Fatalf("after sample %d, the load is %+v", i, l)
		}
	}
}

func TestEveryCollectionIsFollowedUp(t *testing.T) {
	var calls atomic.Int32
	afterEachCollection(func() { calls.Add(1) })
	for deadline := time.Now().Add(time.Minute); calls.Load() < 3; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("only %d calls", calls.Load())
		}
	}
}
