// Package sleep waits for a while or for a signal, unless a context ends first. It is for a wait whose length varies, and for
// oarlock-exec, which links no library. To poll, use package wait of k8s.io/apimachinery.
package sleep

import (
	"context"
	"time"
)

// For reports whether the time passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Until reports whether done received, or was closed, before ctx ended.
func Until(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
