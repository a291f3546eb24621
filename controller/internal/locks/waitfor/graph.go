package waitfor

import (
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Workflow is what one workflow holds and waits for. Results name it by its index in the list that New was given.
type Workflow struct {
	// Held lists each permit once.
	Held  []permit.Permit
	Waits []Wait
}

// Wait asks for one permit of each of some locks, all or none.
type Wait struct {
	Locks []permit.Lock
	// Within lists the nodes that cannot end before it is granted. The workflow itself goes without saying.
	Within []string
}

// A Link says that a lock is held by a part of a workflow.
type Link struct {
	Lock     permit.Lock
	Workflow int
	Holder   string
	// WaitsFor is a lock without which that holder cannot end. It is empty if there is none.
	WaitsFor permit.Lock
}

// A vertex is a lock, whose edges lead to its holders, or a holder, whose edges lead to the locks that it waits for.
type vertex struct {
	// lock is empty for a holder.
	lock     permit.Lock
	workflow int
	holder   string

	out, in []*vertex
	// deadlock is the one that it is in or behind, or nil if it is not stuck.
	deadlock *Deadlock
	// next is the following vertex of its chain. end is the lock of the chain's last link, which is locksLeft links further on.
	next, end *vertex
	locksLeft int
}

// Graph answers questions about one state of the locks.
type Graph struct {
	vertices  []*vertex
	locks     map[permit.Lock]*vertex
	readLimit func(permit.Lock) int
	limits    map[permit.Lock]int
	deadlocks []*Deadlock
	// passedOver has the waits that are stuck only because permits are set aside for stuck waiters ahead of them.
	passedOver map[waiter]*Deadlock
}

type waiter struct {
	workflow int
	lock     permit.Lock
}

// New takes the workflows in the order in which queues serve them. It calls limit at most once for a lock, and only if
// a deadlock may depend on the answer. A limit of 0, which also stands for an unknown one, is part of no deadlock.
func New(workflows []Workflow, limit func(permit.Lock) int) *Graph {
	g := &Graph{locks: map[permit.Lock]*vertex{}, readLimit: limit, limits: map[permit.Lock]int{}}
	for i, wf := range workflows {
		g.add(i, wf)
	}
	g.findDeadlocks()
	g.findChains()
	g.findPassedOver(workflows)
	return g
}

func (g *Graph) add(index int, wf Workflow) {
	holders := map[string]*vertex{}
	for _, p := range wf.Held {
		if holders[p.Holder] == nil {
			holders[p.Holder] = &vertex{workflow: index, holder: p.Holder}
			g.vertices = append(g.vertices, holders[p.Holder])
		}
		connect(g.lock(p.Lock), holders[p.Holder])
	}
	for _, wait := range wf.Waits {
		for _, name := range wait.Locks {
			lock := g.lock(name)
			// A workflow that has yet to be admitted holds only what the pods of an earlier run do.
			if name.IsParallelism() {
				continue
			}
			for _, id := range append([]string{permit.Admission, permit.Workflow}, wait.Within...) {
				if holders[id] != nil {
					connect(holders[id], lock)
				}
			}
		}
	}
}

func connect(from, to *vertex) { from.out, to.in = append(from.out, to), append(to.in, from) }

// lock returns a lock's vertex, which it makes the first time.
func (g *Graph) lock(name permit.Lock) *vertex {
	if g.locks[name] == nil {
		g.locks[name] = &vertex{lock: name}
		g.vertices = append(g.vertices, g.locks[name])
	}
	return g.locks[name]
}

// usedUp reports whether that many permits, which never come back, leave a lock with none to give.
func (g *Graph) usedUp(lock permit.Lock, permits int) bool {
	if permits == 0 || lock.IsMutex() {
		return permits > 0
	}
	limit, known := g.limits[lock]
	if !known {
		limit = g.readLimit(lock)
		g.limits[lock] = limit
	}
	return limit > 0 && permits >= limit
}
