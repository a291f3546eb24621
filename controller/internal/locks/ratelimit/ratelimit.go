// Package ratelimit paces the creation of pods for the whole installation, as resourceRateLimit asks.
//
// All replicas share one token bucket, which is one key in etcd. A replica does not wait for a token. It books
// the time at which the token will be there, and creates the pod then. A booking is one compare-and-swap of the key.
//
// For example, the limit is 10 pods a second with a burst of 2, the bucket is full, and a workflow asks for 4 pods.
// The first two are due at once, the third in 100 ms and the fourth in 200 ms. The key then says that the bucket
// is full again in 400 ms.
package ratelimit

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/lease"
)

const (
	// Key holds the bucket, under the installation's prefix in etcd.
	Key = "permits/rate"
	// Horizon is how far ahead a pod's creation may be booked. A booking that is not used is
	// lost, so this is also the longest that deleted workflows can hold up the rest.
	Horizon = 10 * time.Second
	// maxAttempts is how often a booking is tried while other replicas keep changing the bucket first.
	maxAttempts = 8
)

// bucket is the value of Key: a token bucket, stored as the time at which it is full again.
type bucket struct {
	Limit config.RateLimit `json:"limit"`
	Full  time.Time        `json:"full"`
}

// take takes up to n tokens, and returns when each may be used.
func (b *bucket) take(now time.Time, limit config.RateLimit, n int) (times []time.Time) {
	if b.Limit != limit || b.Full.Before(now) {
		*b = bucket{Limit: limit, Full: now}
	}
	interval := limit.Interval()
	for len(times) < n {
		at := b.Full.Add(-time.Duration(limit.Burst-1) * interval)
		if at.Sub(now) > Horizon {
			break
		}
		times, b.Full = append(times, at), b.Full.Add(interval)
	}
	return times
}

// Commit runs a transaction in etcd. If etcd refuses it, Commit returns an error, and an outcome with the keys of Txn.Else.
type Commit func(context.Context, lease.Txn) (lease.Outcome, error)

// A Limiter is one replica's access to the bucket. Its methods may be called concurrently.
type Limiter struct {
	// writer has room for one call of Book, which is then the only one that writes to etcd.
	writer chan struct{}

	mu sync.Mutex
	// stored is the latest that is known of Key.
	stored lease.Entry
	// pending holds the bookings that the next writer will make.
	pending []*booking
}

// A booking is one call of Book, and its result.
type booking struct {
	pods  int
	times []time.Time
	err   error
}

// New returns a Limiter that takes the bucket to be full, until it observes otherwise.
func New() *Limiter { return &Limiter{writer: make(chan struct{}, 1)} }

// Observe records a state of Key, unless a later one is known. States come from the watch and from etcd's replies, in any order.
func (l *Limiter) Observe(entry lease.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry.Revision > l.stored.Revision {
		l.stored = entry
	}
}

// Forget drops what is known of Key. It is for when the watch starts over, since etcd's revisions may have too.
func (l *Limiter) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stored = lease.Entry{}
}

// Book returns the times at which the given number of pods may be created. It returns fewer if the rest would lie past the Horizon.
//
// Concurrent calls would only fail each other's transactions. So one call at a time writes, and it books for all that are waiting.
func (l *Limiter) Book(ctx context.Context, commit Commit, now time.Time, limit config.RateLimit, pods int) ([]time.Time, error) {
	own := &booking{pods: pods}
	l.mu.Lock()
	l.pending = append(l.pending, own)
	l.mu.Unlock()
	select {
	case l.writer <- struct{}{}:
		defer func() { <-l.writer }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	// The batch stays empty if an earlier writer has made this booking already.
	var batch []*booking
	l.mu.Lock()
	if slices.Contains(l.pending, own) {
		batch, l.pending = l.pending, nil
	}
	l.mu.Unlock()
	total := 0
	for _, b := range batch {
		total += b.pods
	}
	times, err := l.takeTokens(ctx, commit, now, limit, total)
	for _, b := range batch {
		n := min(b.pods, len(times))
		b.times, b.err = times[:n], err
		times = times[n:]
	}
	return own.times, own.err
}

// takeTokens takes up to n tokens from the bucket in etcd.
func (l *Limiter) takeTokens(ctx context.Context, commit Commit, now time.Time, limit config.RateLimit, n int) ([]time.Time, error) {
	for attempt := 1; ; attempt++ {
		l.mu.Lock()
		entry := l.stored
		l.mu.Unlock()
		if entry.Version == 0 {
			entry.Revision = 0 // The key was deleted, and etcd compares a missing key as revision 0.
		}
		var b bucket
		_ = json.Unmarshal([]byte(entry.Value), &b) // A bucket that cannot be read is a full one.
		times := b.take(now.UTC(), limit, n)
		if len(times) == 0 {
			return nil, nil
		}
		value, _ := json.Marshal(b) // The limit was checked to be finite.
		outcome, err := commit(ctx, lease.Txn{
			If:   []lease.Condition{{Key: Key, Revision: entry.Revision}},
			Then: []lease.Write{{Key: Key, Value: string(value)}},
			Else: []string{Key},
		})
		if err == nil {
			l.Observe(lease.Entry{Key: Key, Value: string(value), Revision: outcome.Revision, Version: entry.Version + 1})
			return times, nil
		}
		if len(outcome.Read) == 0 {
			return nil, err // etcd did not answer.
		}
		l.Observe(outcome.Read[0])
		if attempt == maxAttempts {
			return nil, err
		}
	}
}
