package reconciler

import (
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// lagLife is how long the watch's last lag is shown while no write measures it again.
const lagLife = time.Minute

// probe times one write at a time on its way back through the shard's watch. Operator.mu guards it.
type probe struct {
	watched, awaited store.Version
	sentAt           time.Time
	lag              time.Duration
}

func (p *pass) probeWatch(stored *store.Object) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The finishing commit takes a workflow out of the watch's sight.
	if p.probe.awaited <= p.probe.watched && stored.Labels[api.LabelCompleted] != "true" {
		p.probe.awaited, p.probe.sentAt = store.VersionOf(stored.ResourceVersion), p.Env.Now()
		if p.probe.awaited <= p.probe.watched {
			p.probe.lag = 0
		}
	}
}

// noteWatched takes how far the shard's watch of workflows has come.
func (o *Reconciler) noteWatched(version store.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.probe.watched < o.probe.awaited && version >= o.probe.awaited {
		o.probe.lag = o.Env.Now().Sub(o.probe.sentAt)
	}
	o.probe.watched = max(o.probe.watched, version)
}

func (p probe) lagAt(now time.Time) time.Duration {
	switch age := now.Sub(p.sentAt); {
	case p.watched < p.awaited:
		return max(age, p.lag)
	case age-p.lag < lagLife:
		return p.lag
	}
	return 0
}
