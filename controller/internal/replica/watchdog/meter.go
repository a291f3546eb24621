package watchdog

import (
	"runtime/metrics"
	"time"

	"oarlock.dev/oarlock/internal/cputime"
)

// A meter tells how much of each tick a goroutine could have spent computing.
type meter interface {
	// reset comes before the first of a series of ticks.
	reset()
	share(tick time.Duration) time.Duration
}

// cpuMeter estimates that from the process's CPU time, since Go keeps none for a goroutine.
type cpuMeter struct{ used time.Duration }

func (m *cpuMeter) reset() { m.used = cputime.Used() }

func (m *cpuMeter) share(tick time.Duration) time.Duration {
	before := m.used
	m.used = cputime.Used()
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	// One of them is the watchdog's.
	return fairShare(tick, m.used-before, int(samples[0].Value.Uint64()+samples[1].Value.Uint64())-1)
}

// fairShare divides the CPU time of a tick among the goroutines that want it, as Go's scheduler does.
// If none does, a reconcile that has not returned is blocked, and lacks no CPU.
func fairShare(tick, used time.Duration, wanting int) time.Duration {
	if wanting <= 0 {
		return tick
	}
	return min(tick, used/time.Duration(wanting))
}
