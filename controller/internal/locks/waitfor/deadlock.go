package waitfor

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// maxRounds keeps the cost linear. Each round after the first takes out cycles that are stuck only behind another
// deadlock. Any that are nested more deeply are still stuck for good, and are named as deadlocks too.
const maxRounds = 8

// A Deadlock is locks and holders that wait for each other, and so never end by themselves.
type Deadlock struct {
	// Workflows and Locks are sorted.
	Workflows []int
	Locks     []permit.Lock
	// Links has each of its permits, in the order in which they lead to each other.
	Links []Link
}

// Has reports whether a workflow is in the deadlock, and not merely behind it.
func (d *Deadlock) Has(workflow int) bool {
	_, found := slices.BinarySearch(d.Workflows, workflow)
	return found
}

// Deadlocks returns all of them. A workflow may be in several, through different steps.
func (g *Graph) Deadlocks() []*Deadlock { return g.deadlocks }

// Stuck returns the deadlock because of which nobody gets a lock, or nil.
func (g *Graph) Stuck(lock permit.Lock) *Deadlock {
	if v := g.locks[lock]; v != nil {
		return v.deadlock
	}
	return nil
}

// Blocking returns the deadlock because of which a workflow that waits for a lock never gets it, or nil.
func (g *Graph) Blocking(workflow int, lock permit.Lock) *Deadlock {
	return cmp.Or(g.Stuck(lock), g.passedOver[waiter{workflow, lock}])
}

// A partition puts some vertices in groups, which are numbered from 1.
type partition map[*vertex]int

func (g *Graph) findDeadlocks() {
	groups := partition{}
	for _, v := range g.vertices {
		if len(v.out) > 0 {
			groups[v] = 1
		}
	}
	g.keepStuck(groups)
	if len(groups) == 0 {
		return
	}
	stuck := groups
	for range maxRounds {
		groups = g.components(groups)
		if !g.keepStuck(groups) {
			break
		}
	}
	var members []*vertex
	for _, v := range g.vertices {
		if groups[v] != 0 && v.lock != "" && v.deadlock == nil {
			members = g.addDeadlock(v, groups, members)
		}
	}
	spread(members, func(v *vertex) bool { return stuck[v] != 0 })
}

// keepStuck takes out each vertex that the others of its own group do not keep stuck, and reports whether there was any.
func (g *Graph) keepStuck(groups partition) (changed bool) {
	blockers := make(map[*vertex]int, len(groups))
	var unsure []*vertex
	for _, v := range g.vertices {
		if groups[v] == 0 {
			continue
		}
		unsure = append(unsure, v)
		for _, to := range v.out {
			if groups[to] == groups[v] {
				blockers[v]++
			}
		}
	}
	// Limits are left until mere counting frees nothing more. So a graph with no cycle needs none.
	for _, withLimits := range []bool{false, true} {
		for todo := slices.Clone(unsure); len(todo) > 0; todo = todo[1:] {
			v := todo[0]
			group := groups[v]
			if group == 0 || blockers[v] > 0 && (v.lock == "" || !withLimits || g.usedUp(v.lock, blockers[v])) {
				continue
			}
			delete(groups, v)
			changed = true
			for _, from := range v.in {
				if groups[from] == group {
					blockers[from]--
					todo = append(todo, from)
				}
			}
		}
	}
	return changed
}

// components splits each group into its strongly connected components, by Kosaraju's algorithm.
func (g *Graph) components(groups partition) partition {
	var finished []*vertex
	seen, split := map[*vertex]bool{}, partition{}
	var forward func(v *vertex)
	forward = func(v *vertex) {
		seen[v] = true
		for _, to := range v.out {
			if groups[to] == groups[v] && !seen[to] {
				forward(to)
			}
		}
		finished = append(finished, v)
	}
	var backward func(v *vertex, number int)
	backward = func(v *vertex, number int) {
		split[v] = number
		for _, from := range v.in {
			if groups[from] == groups[v] && split[from] == 0 {
				backward(from, number)
			}
		}
	}
	for _, v := range g.vertices {
		if groups[v] != 0 && !seen[v] {
			forward(v)
		}
	}
	for i, v := range slices.Backward(finished) {
		if split[v] == 0 {
			backward(v, i+1)
		}
	}
	return split
}

// addDeadlock records the group of a lock as a deadlock, and appends its vertices to members.
func (g *Graph) addDeadlock(first *vertex, groups partition, members []*vertex) []*vertex {
	d := &Deadlock{}
	inGroup := func(v *vertex) bool { return groups[v] == groups[first] }
	join := func(v *vertex) {
		v.deadlock, v.end = d, v
		members = append(members, v)
	}
	join(first)
	for i := len(members) - 1; i < len(members); i++ {
		v := members[i]
		if v.lock != "" {
			d.Locks = append(d.Locks, v.lock)
		} else {
			d.Workflows = append(d.Workflows, v.workflow)
			v.next = v.out[slices.IndexFunc(v.out, inGroup)]
			for _, held := range v.in {
				if inGroup(held) {
					d.Links = append(d.Links, Link{Lock: held.lock, Workflow: v.workflow, Holder: v.holder, WaitsFor: v.next.lock})
				}
			}
		}
		for _, to := range v.out {
			if inGroup(to) && to.deadlock == nil {
				join(to)
			}
		}
	}
	slices.Sort(d.Locks)
	slices.Sort(d.Workflows)
	d.Workflows = slices.Compact(d.Workflows)
	g.deadlocks = append(g.deadlocks, d)
	return members
}
