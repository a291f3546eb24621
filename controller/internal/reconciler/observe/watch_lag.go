package observe

import (
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// lagLife is how long the last lag is shown while no commit measures it again.
const lagLife = time.Minute

// WatchLag measures how far a shard's watch of workflows is behind. It times one commit at a time, from the reply
// until the watch brings the same version. Its methods may be called concurrently.
type WatchLag struct {
	mu sync.Mutex
	// watched is the newest version that the watch has brought, and awaited is that of the commit being timed.
	watched, awaited store.Version
	sentAt           time.Time
	lag              time.Duration
}

// Committed takes the reply to a commit.
func (l *WatchLag) Committed(stored *store.Object, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The finishing commit takes a workflow out of the watch, so it cannot be timed.
	if l.awaited <= l.watched && stored.Labels[api.LabelCompleted] != "true" {
		l.awaited, l.sentAt = store.VersionOf(stored.ResourceVersion), now
		if l.awaited <= l.watched {
			l.lag = 0
		}
	}
}

// Watched takes the version that the watch has come to.
func (l *WatchLag) Watched(version store.Version, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watched < l.awaited && version >= l.awaited {
		l.lag = now.Sub(l.sentAt)
	}
	l.watched = max(l.watched, version)
}

// At returns the lag to show at a time.
func (l *WatchLag) At(now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch age := now.Sub(l.sentAt); {
	case l.watched < l.awaited:
		return max(age, l.lag)
	case age-l.lag < lagLife:
		return l.lag
	}
	return 0
}
