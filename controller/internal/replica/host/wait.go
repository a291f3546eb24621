package host

import (
	"context"
	"sync"
	"time"
)

// stopGrace is how long work that has been cancelled is waited for. It can write nothing more, so it is safe to leave.
const stopGrace = 250 * time.Millisecond

func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// join waits for a group that works under ctx. It reports false if the group is still going stopGrace after ctx has ended.
func join(ctx context.Context, group *sync.WaitGroup) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	if await(ctx, done) {
		return true
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	return await(grace, done)
}
