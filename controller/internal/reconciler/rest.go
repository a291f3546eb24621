package reconciler

import "time"

// A commit costs the API server in proportion to the workflow's size, and a pass costs the replica
// in proportion to its pods. So a large workflow rests after each, and its changes pile up for the
// next. That keeps the cost of a fan-out of n near n, not n squared.
const (
	restFreeSize = 32 << 10
	restPerMiB   = 500 * time.Millisecond
	restFreePods = 64
	restPerPod   = 50 * time.Microsecond
	maxRest      = 2 * time.Second
)

// unloadAfter is how long a workflow with no pods must expect to wait for its decoded form to be
// dropped, which takes several times the memory of its JSON.
const unloadAfter = 10 * time.Second

func restAfter(size int) time.Duration {
	return min(time.Duration(max(0, size-restFreeSize))*restPerMiB>>20, maxRest)
}

// rest ends a pass over an unfinished workflow.
func (p *pass) rest() {
	if len(p.pods) == 0 && (p.next.IsZero() || p.next.Sub(p.now) >= unloadAfter) {
		p.loaded = nil
	}
	if over := len(p.pods) - restFreePods; over > 0 {
		if until := p.now.Add(min(time.Duration(over)*restPerPod, maxRest)); until.After(p.restUntil) {
			p.restUntil = until
		}
	}
}
