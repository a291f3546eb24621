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

// Load returns the share of the time that the shard has lately spent in reconciles of huge workflows.
// Two that are reconciled all the time make 2, and one that only waits makes 0.
func (r *Reconciler) Load() float64 { return r.load.add(0, r.Env.Now()) }

// A loadMeter is an exponential moving average.
type loadMeter struct {
	mu   sync.Mutex
	load float64
	at   time.Time
}

// count adds a reconcile. The workflow is nil if it was not loaded.
func (m *loadMeter) count(w *loaded, began, ended time.Time) {
	if w != nil && len(w.wf.Status.Nodes) >= hugeNodes {
		m.add(ended.Sub(began), ended)
	}
}

func (m *loadMeter) add(busy time.Duration, now time.Time) (load float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.After(m.at) {
		m.load, m.at = m.load*math.Exp(-now.Sub(m.at).Seconds()/loadWindow.Seconds()), now
	}
	m.load += busy.Seconds() / loadWindow.Seconds()
	return m.load
}
