package ttl

import (
	"context"
	"sync/atomic"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

// Archive is where finished workflows are kept.
type Archive interface {
	// Ready fails while the database cannot be used.
	Ready(ctx context.Context) error
	Put(ctx context.Context, wf *store.Object) error
}

// An Archiver is an Archive that several Controllers share. When one finds the database down, all leave it alone for a while.
// Otherwise they would take turns to wait for it, and leave no worker for deletions.
type Archiver struct {
	Archive
	// retryAt is when to try a database that was down again.
	retryAt atomic.Pointer[time.Time]
}

// archiveIsUp reports whether the database answers. Asking first spares the API server a read of every waiting workflow while it does not.
func (c *Controller) archiveIsUp(ctx context.Context) bool {
	if at := c.Archive.retryAt.Load(); at != nil && c.Now().Before(*at) {
		return false
	}
	err := c.Archive.Ready(ctx)
	if err != nil && ctx.Err() == nil {
		c.Archive.retryAt.Store(new(c.Now().Add(recheckInterval)))
		c.mu.Lock()
		waiting := len(c.archivals.tasks)
		c.mu.Unlock()
		c.Log.WarnContext(ctx, "The archive cannot be reached, so finished workflows are kept", "error", err, "waiting", waiting)
	}
	return err == nil
}
