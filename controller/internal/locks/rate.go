package locks

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/lease"
)

const (
	// Horizon is how far ahead a pod's creation may be booked. A booking that is not used is
	// lost, so this is also the longest that deleted workflows can hold up the rest.
	Horizon = 10 * time.Second
	// bookingTries is how often a booking may lose the race for the bucket.
	bookingTries = 8
)

// bucket is the value of rateKey: a token bucket, kept as the time at which it is full again.
type bucket struct {
	Limit config.RateLimit `json:"limit"`
	Full  time.Time        `json:"full"`
}

// book takes up to n tokens, and returns when each may be used.
func (b *bucket) book(now time.Time, limit config.RateLimit, n int) (times []time.Time) {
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

// A booking is one call of Book.
type booking struct {
	n     int
	times []time.Time
	err   error
}

// Book reserves the creation of up to n pods under the installation's rate limit, and returns
// when each is due. It returns fewer if the rest would lie past the Horizon.
//
// A replica's passes would only fail each other's transactions, so one books for all that wait.
func (d *ShardLocks) Book(ctx context.Context, now time.Time, limit config.RateLimit, n int) ([]time.Time, error) {
	t, own := d.table, &booking{n: n}
	t.mu.Lock()
	t.bookings = append(t.bookings, own)
	t.mu.Unlock()
	select {
	case t.booker <- struct{}{}:
		defer func() { <-t.booker }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	t.mu.Lock()
	var batch []*booking
	if slices.Contains(t.bookings, own) {
		batch, t.bookings = t.bookings, nil
	}
	t.mu.Unlock()
	total := 0
	for _, b := range batch {
		total += b.n
	}
	times, err := d.takeTokens(ctx, now, limit, total)
	for _, b := range batch {
		share := min(b.n, len(times))
		b.times, b.err, times = times[:share], err, times[share:]
	}
	return own.times, own.err
}

func (d *ShardLocks) takeTokens(ctx context.Context, now time.Time, limit config.RateLimit, n int) ([]time.Time, error) {
	t := d.table
	for try := 1; ; try++ {
		t.mu.Lock()
		entry := t.rate
		t.mu.Unlock()
		if entry.Version == 0 {
			entry.Revision = 0
		}
		var b bucket
		_ = json.Unmarshal([]byte(entry.Value), &b) // A bucket that cannot be read is a full one.
		times := b.book(now.UTC(), limit, n)
		if len(times) == 0 {
			return nil, nil
		}
		value, _ := json.Marshal(b) // The limit was checked to be finite.
		outcome, err := d.commit(ctx, lease.Txn{
			If:   []lease.Condition{{Key: rateKey, Revision: entry.Revision}},
			Then: []lease.Write{{Key: rateKey, Value: string(value)}},
			Else: []string{rateKey},
		})
		if err == nil {
			outcome.Read = []lease.Entry{{Key: rateKey, Value: string(value), Revision: outcome.Revision, Version: entry.Version + 1}}
		}
		t.mu.Lock()
		for _, current := range outcome.Read {
			t.noteRate(current)
		}
		t.mu.Unlock()
		if err == nil {
			return times, nil
		}
		if !errors.Is(err, ErrBehind) || try == bookingTries {
			return nil, err
		}
	}
}

// noteRate keeps the later of what the watch and the replies bring.
func (t *Cache) noteRate(entry lease.Entry) {
	if entry.Revision > t.rate.Revision {
		t.rate = entry
	}
}
