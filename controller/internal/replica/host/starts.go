package host

import (
	"context"
	"sync"
	"time"

	"oarlock.dev/oarlock/internal/sleep"
)

// maxStartWait bounds how long one shard's start holds up another's background work.
const maxStartWait = 2 * time.Second

// shardStarts follows the shards that are filling their caches. Several start at once when a replica dies, and
// the first to finish should not take the CPU and the API server from the rest for work that can wait.
type shardStarts struct {
	mu    sync.Mutex
	count int
	// none is closed when count falls to zero.
	none chan struct{}
}

// begin counts a shard until end is first called. The channel closes once no shard is starting.
func (s *shardStarts) begin() (end func(), none <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count++; s.count == 1 {
		s.none = make(chan struct{})
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.count--; s.count == 0 {
			close(s.none)
		}
	}), s.none
}

// awaitStarts waits for a channel from begin, for at most maxStartWait.
func awaitStarts(ctx context.Context, none <-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, maxStartWait)
	defer cancel()
	sleep.Until(ctx, none)
}
