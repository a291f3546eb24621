package backoff

import (
	"math"
	"testing"
	"time"
)

func TestDelaysDoubleUpToTheMaximumAndVary(t *testing.T) {
	e := Exponential{First: 10 * time.Millisecond, Max: 5 * time.Second}
	for failures, longest := range map[int]time.Duration{1: e.First, 2: 2 * e.First, 9: 256 * e.First, 10: e.Max, math.MaxInt: e.Max} {
		seen := map[time.Duration]bool{}
		for nanosecond := range int64(100) {
			failedAt := time.Unix(0, nanosecond)
			delay := e.Jittered(failures, failedAt)
			if again := e.Jittered(failures, failedAt); again != delay {
				t.Fatalf("one failure gave the delays %s and %s", delay, again)
			}
			if delay > longest || delay < longest*4/5 {
				t.Fatalf("after %d failures: %s, want up to a fifth less than %s", failures, delay, longest)
			}
			seen[delay] = true
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures the delay has no jitter", failures)
		}
	}
}

func TestWithoutJitterDelaysAreExact(t *testing.T) {
	e := Exponential{First: time.Second, Max: 5 * time.Second}
	for i, seconds := range []time.Duration{1, 2, 4, 5, 5} {
		if got := e.Delay(i + 1); got != seconds*time.Second {
			t.Errorf("after %d failures: %s, want %d s", i+1, got, seconds)
		}
	}
}
