package replica

import (
	"context"
	"sync/atomic"
	"time"
)

// The bounds on a read of a Lease and the write that follows.
const (
	minLeaseTimeout = 3 * time.Second
	maxLeaseTimeout = 10 * time.Second
)

// A leaseTimeout gives each call on a Lease twice as long as the one before took. It starts short, so that a lost
// request is soon made again. It grows, so that an API server which is only slow does not leave every shard unowned.
type leaseTimeout struct{ lastTook atomic.Int64 }

// bound returns the context of one call. Call done when the call has ended.
func (t *leaseTimeout) bound(ctx context.Context) (_ context.Context, done func()) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(max(2*time.Duration(t.lastTook.Load()), minLeaseTimeout), maxLeaseTimeout))
	return ctx, func() {
		cancel()
		t.lastTook.Store(int64(time.Since(start)))
	}
}
