package cleanup

import (
	"hash/maphash"
	"slices"
	"sync"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// countedPhases are the phases that phaseCounts reports. The first stands for any other.
var countedPhases = [...]api.Phase{"", api.Succeeded, api.Failed, api.Error}

var uidSeed = maphash.MakeSeed()

// phaseCounts counts the finished workflows of each phase. It must remember each one, since the event of a retry
// does not say what the workflow was before. Its zero value is ready to use.
type phaseCounts struct {
	mu sync.Mutex
	// phases maps the hash of a UID, which takes far less memory than the UID, to an index of countedPhases.
	phases map[uint64]uint8
	counts [len(countedPhases)]int
}

// set counts a workflow under its present phase, and reports whether it was counted before.
func (c *phaseCounts) set(wf *store.Object) (known bool) {
	id := maphash.String(uidSeed, string(wf.UID))
	phase := uint8(max(slices.Index(countedPhases[:], api.Phase(wf.Labels[api.LabelPhase])), 0))
	c.mu.Lock()
	defer c.mu.Unlock()
	known = c.forget(id)
	if c.phases == nil {
		c.phases = map[uint64]uint8{}
	}
	c.phases[id] = phase
	c.counts[phase]++
	return known
}

// remove reports whether the workflow was counted.
func (c *phaseCounts) remove(wf *store.Object) (known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.forget(maphash.String(uidSeed, string(wf.UID)))
}

func (c *phaseCounts) forget(id uint64) bool {
	phase, known := c.phases[id]
	if known {
		delete(c.phases, id)
		c.counts[phase]--
	}
	return known
}

func (c *phaseCounts) collectGauges(reading metrics.Reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := 1; i < len(countedPhases); i++ {
		reading.Add(metrics.Workflows, float64(c.counts[i]), string(countedPhases[i]))
	}
}
