//go:build linux

package node

import (
	"context"
	"log/slog"
	"time"

	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/internal/sleep"
)

// retry calls try until it succeeds, and reports whether it did before the context ended.
// It tries at once, and then at most every few seconds.
func retry(ctx context.Context, try func() error) bool {
	delays := backoff.Exponential{First: 100 * time.Millisecond, Max: 3 * time.Second}.Start()
	for ctx.Err() == nil {
		err := try()
		if err == nil {
			return true
		}
		slog.Info("Trying again", "error", err)
		sleep.For(ctx, delays.Step())
	}
	return false
}
