package ratelimit

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/lease"
)

// Package locks tests bookings against a real etcd.

var (
	noon  = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	limit = config.RateLimit{Limit: 10, Burst: 2}
)

// This is the example in the package's doc.
func TestABurstIsDueAtOnceAndTheRestAtTheRate(t *testing.T) {
	var b bucket
	var waits []time.Duration
	for _, at := range b.take(noon, limit, 4) {
		waits = append(waits, max(0, at.Sub(noon))/time.Millisecond)
	}
	if want := []time.Duration{0, 0, 100, 200}; !slices.Equal(waits, want) || b.Full.Sub(noon) != 400*time.Millisecond {
		t.Errorf("pods are due after %d ms, want %d; the bucket is full after %s", waits, want, b.Full.Sub(noon))
	}
}

func TestOnlyARefusedBookingIsTriedAgain(t *testing.T) {
	failure := errors.New("not written")
	for name, c := range map[string]struct {
		outcome lease.Outcome
		want    int
	}{
		"refused":   {lease.Outcome{Read: []lease.Entry{{Key: Key}}}, maxAttempts},
		"no answer": {lease.Outcome{}, 1},
	} {
		attempts := 0
		commit := func(context.Context, lease.Txn) (lease.Outcome, error) {
			attempts++
			return c.outcome, failure
		}
		times, err := New().Book(t.Context(), commit, noon, limit, 1)
		if len(times) > 0 || !errors.Is(err, failure) || attempts != c.want {
			t.Errorf("%s: got %v and %v after %d attempts, want %d attempts", name, times, err, attempts, c.want)
		}
	}
}
