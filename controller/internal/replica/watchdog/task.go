package watchdog

import (
	"context"
	"sync"
	"time"
)

type taskKey struct{}

// A task is one reconcile, as the watchdog follows it.
type task struct {
	id      uint64
	subject Subject
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// overdue is closed when the reconcile has been cancelled and has still not returned after the grace period.
	overdue chan struct{}

	mu       sync.Mutex
	requests int // in flight
	// charged is the time that it could have spent computing since its last request.
	charged time.Duration
}

// Request tells the reconcile that ctx belongs to, if any, of a request to the API server or a database.
// The reconcile's time starts afresh when done is called, and does not run until then.
func Request(ctx context.Context) (done func()) {
	t, ok := ctx.Value(taskKey{}).(*task)
	// A reconcile that has been cancelled gains no time by trying.
	if !ok || ctx.Err() != nil {
		return func() {}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.requests, t.charged = t.requests-1, 0
	})
}

func (t *task) cancelled() bool { return t.ctx.Err() != nil }

func (t *task) charge(share, timeout, grace time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.requests > 0 {
		return
	}
	t.charged += share
	if t.charged >= timeout {
		t.cancel(errTimeout)
	}
	select {
	case <-t.overdue:
	default:
		if t.charged >= timeout+grace {
			close(t.overdue)
		}
	}
}
