package reconciler

import (
	"math"
	"sync"
	"time"
)

const (
	// hugeNodes is the size from which a workflow counts towards its shard's load.
	// Smaller ones are many or cheap, so hashing spreads their cost well enough.
	hugeNodes = 1000
	// loadWindow is the time constant of the load's moving average.
	loadWindow = 5 * time.Second
)

// Load returns how many nodes of huge workflows the shard has lately reconciled in a second.
// A reconcile goes through all of a workflow's nodes, so a huge workflow that only waits adds nothing.
func (r *Reconciler) Load() float64 { return r.load.add(0, r.Env.Now()) }

// A loadMeter is an exponential moving average.
type loadMeter struct {
	mu        sync.Mutex
	perSecond float64
	at        time.Time
}

// count adds a reconcile. The workflow is nil if it was not loaded.
func (m *loadMeter) count(w *loaded, now time.Time) {
	if w != nil && len(w.wf.Status.Nodes) >= hugeNodes {
		m.add(len(w.wf.Status.Nodes), now)
	}
}

func (m *loadMeter) add(nodes int, now time.Time) (perSecond float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.After(m.at) {
		m.perSecond, m.at = m.perSecond*math.Exp(-now.Sub(m.at).Seconds()/loadWindow.Seconds()), now
	}
	m.perSecond += float64(nodes) / loadWindow.Seconds()
	return m.perSecond
}
