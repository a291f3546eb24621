package locks

import (
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// A permit may pass from one step of a workflow to the next in one transaction, before the first step's result is
// committed. One commit then stores both that result and the grant. docs/design/locks.md says why that is safe.

// passable returns those of the ended permits that a grant may take over. Should the commit never land, the status goes on
// listing the permit, and Sync can put back only one of the workflow's own namespace. A database's rows follow the commit.
// If one cannot pass, none does, or a workflow that waits for both would lose its turn.
func passable(ended []permit.Permit, t *ticket) []permit.Permit {
	held := slices.DeleteFunc(union(ended), func(p permit.Permit) bool { return !t.holds(p) })
	if slices.ContainsFunc(held, func(p permit.Permit) bool {
		namespace, _, _ := p.Lock.Parts()
		return namespace != t.key.Namespace || p.Lock.InDatabase()
	}) {
		return nil
	}
	return held
}

// passed returns, sorted, the permits that the grants take over: one of the same lock for each, while there are any.
// The rest are released after the commit, like any other.
func (a *acquisition) passed() (passed []permit.Permit) {
	wanted := map[permit.Lock]int{}
	for _, p := range a.granted(nil) {
		wanted[p.Lock]++
	}
	for _, p := range a.passable {
		if wanted[p.Lock]--; wanted[p.Lock] >= 0 {
			passed = append(passed, p)
		}
	}
	return passed
}

// awaitsResult reports whether a grant that was never committed may have been passed on from a step that is still open.
// It must then not be used yet, or the status would list both as holders.
func (r Request) awaitsResult(granted permit.Request) bool {
	return slices.ContainsFunc(r.Exited, func(p permit.Permit) bool {
		return slices.Contains(granted.Locks, p.Lock) && !slices.Contains(r.Ended, p)
	})
}
