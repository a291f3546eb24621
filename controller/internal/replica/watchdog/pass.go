package watchdog

import (
	"context"
	"sync"
	"time"
)

type passKey struct{}

// pass is what the watchdog knows of one.
type pass struct {
	id      uint64
	subject Subject
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// overdue is closed when the pass has had its grace.
	overdue chan struct{}

	mu       sync.Mutex
	requests int
	charged  time.Duration
}

// Request tells the pass that ctx belongs to, if any, of a request to the API server or a database.
// The pass's time starts afresh when done is called, and does not run until then.
func Request(ctx context.Context) (done func()) {
	p, ok := ctx.Value(passKey{}).(*pass)
	// A pass that has been cancelled gains no time by trying.
	if !ok || ctx.Err() != nil {
		return func() {}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests++
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.requests, p.charged = p.requests-1, 0
	})
}

func (p *pass) cancelled() bool { return p.ctx.Err() != nil }

func (p *pass) charge(share, timeout, grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requests > 0 {
		return
	}
	if p.charged += share; p.charged >= timeout {
		p.cancel(errTimeout)
	}
	select {
	case <-p.overdue:
	default:
		if p.charged >= timeout+grace {
			close(p.overdue)
		}
	}
}
