//go:build linux

package node

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// retry calls try until it succeeds, and reports whether it did before the context ended.
// It tries at once, and then at most every few seconds.
func retry(ctx context.Context, try func() error) bool {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 3 * time.Second, Steps: 10, Jitter: 0.2}
	for ctx.Err() == nil {
		err := try()
		if err == nil {
			return true
		}
		slog.Info("Trying again", "error", err)
		sleep(ctx, backoff.Step())
	}
	return false
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
