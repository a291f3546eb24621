package replica

import (
	"context"
	"sync/atomic"
	"time"
)

// The bounds on a read of a Lease and the write that follows.
const (
	leastPatience = 3 * time.Second
	mostPatience  = 10 * time.Second
)

// A patience times calls on Leases out. It is short, so that a lost request is soon made again, and grows
// with the time that calls take, so that an API server which is only slow does not leave every shard unowned.
type patience struct{ lastTook atomic.Int64 }

// bound limits one call, which ends with done.
func (p *patience) bound(ctx context.Context) (_ context.Context, done func()) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(max(2*time.Duration(p.lastTook.Load()), leastPatience), mostPatience))
	return ctx, func() {
		cancel()
		p.lastTook.Store(int64(time.Since(start)))
	}
}
