package controller

import (
	"context"
	"errors"
	"time"
)

// ErrHung is what Run returns once it has handed its shards over because a reconcile has hung.
// That reconcile may be using a whole core, and only the end of the process stops it: start the replica afresh.
var ErrHung = errors.New("a reconcile has hung, so the replica must be restarted")

// leaveTimeout bounds that hand-over, since the hung reconcile may hold something that it needs.
const leaveTimeout = 10 * time.Second

// serveUntilHung is serve, unless the watchdog asks for a restart first.
func (p *process) serveUntilHung(ctx context.Context) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	left := make(chan struct{})
	go func() {
		defer close(left)
		p.serve(ctx)
	}()
	select {
	case <-left:
		return nil
	case <-p.watchdog.Restart():
	}
	leave()
	select {
	case <-left:
	case <-time.After(leaveTimeout):
	}
	return ErrHung
}
