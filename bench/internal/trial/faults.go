package trial

import (
	"context"
	"time"

	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/internal/sleep"
)

// failLeader makes the leader fail when a fifth of the workflows are due, so that the rest show the effect.
func (t *trial) failLeader(ctx context.Context) error {
	if !sleep.For(ctx, t.Main.Due(t.Main.Count/5)) {
		return context.Cause(ctx)
	}
	if t.Freeze == 0 {
		return t.killLeader(ctx)
	}
	thaw, err := t.fleet.FreezeLeader(ctx)
	t.failed = time.Now()
	if err != nil {
		return err
	}
	if !sleep.For(ctx, t.Freeze) {
		return context.Cause(ctx)
	}
	return thaw()
}

func (t *trial) killLeader(ctx context.Context) error {
	err := t.fleet.KillLeader(ctx)
	t.failed = time.Now()
	return err
}

// takeover returns the time from a failure until the end of the last wait that the failure affected.
func takeover(waits []track.Wait, failed time.Time) (_ time.Duration, ok bool) {
	var longest track.Wait
	for _, w := range waits {
		if w.To.After(failed) && w.Length() > longest.Length() {
			longest = w
		}
	}
	return longest.To.Sub(failed), !failed.IsZero() && !longest.To.IsZero()
}
