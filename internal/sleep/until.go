package sleep

import "context"

// Until reports whether done received, or was closed, before ctx ended.
func Until(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
