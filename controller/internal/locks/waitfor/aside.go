package waitfor

import (
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// A queue is the waiters for the same locks. Those that hold other locks queue apart, and may take what is set aside.
type queue struct {
	locks       string
	holdsOthers bool
}

// findPassedOver finds the waiters that a deadlock holds up through a lock which is not stuck. The first waiter of each
// queue has one permit of each of its locks set aside, and a stuck one has it for ever.
func (g *Graph) findPassedOver(workflows []Workflow) {
	if len(g.deadlocks) == 0 {
		return
	}
	g.passedOver = map[waiter]*Deadlock{}
	// lost counts each lock's permits that never come back, and cause says why for those of which some are set aside.
	lost, cause, seen := g.stuckPermits(), map[permit.Lock]*Deadlock{}, map[queue]bool{}
	for i, wf := range workflows {
		held := heldLocks(wf)
		for _, wait := range wf.Waits {
			q := queue{permit.SetKey(wait.Locks), holdsBesides(held, wait.Locks)}
			var blocking *Deadlock
			for _, lock := range wait.Locks {
				if cause[lock] != nil && !q.holdsOthers && g.usedUp(lock, lost[lock]) {
					g.passedOver[waiter{i, lock}] = cause[lock]
				}
				if d := g.Blocking(i, lock); d != nil {
					blocking = d
				}
			}
			if blocking == nil || seen[q] || slices.ContainsFunc(wait.Locks, permit.Lock.IsParallelism) {
				continue
			}
			seen[q] = true
			for _, lock := range wait.Locks {
				lost[lock], cause[lock] = lost[lock]+1, blocking
			}
		}
	}
}

func (g *Graph) stuckPermits() map[permit.Lock]int {
	permits := map[permit.Lock]int{}
	for _, v := range g.vertices {
		if v.lock == "" && v.deadlock != nil {
			for _, held := range v.in {
				permits[held.lock]++
			}
		}
	}
	return permits
}

// heldLocks leaves out the limits on parallelism.
func heldLocks(wf Workflow) map[permit.Lock]bool {
	held := map[permit.Lock]bool{}
	for _, p := range wf.Held {
		if !p.Lock.IsParallelism() {
			held[p.Lock] = true
		}
	}
	return held
}

func holdsBesides(held map[permit.Lock]bool, locks []permit.Lock) bool {
	others := len(held)
	for _, lock := range locks {
		if held[lock] {
			others--
		}
	}
	return others > 0
}
