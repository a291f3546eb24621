package waitfor

import "oarlock.dev/oarlock/controller/internal/locks/permit"

// findChains gives each vertex that is not stuck the shortest way to a holder that waits for no lock. If there is no
// such way, it leads to a lock that nobody holds, or else to one that has a permit left, as far as is known.
func (g *Graph) findChains() {
	anywhere := func(*vertex) bool { return true }
	var working, unheld []*vertex
	for _, v := range g.vertices {
		switch {
		case len(v.out) > 0:
		case v.lock == "":
			v.end, working = v, append(working, v)
		default:
			v.end, unheld = v, append(unheld, v)
		}
	}
	spread(working, anywhere)
	spread(unheld, anywhere)
	for _, v := range g.vertices {
		if v.end == nil && v.lock != "" {
			v.end = v
			spread([]*vertex{v}, anywhere)
		}
	}
}

// spread extends chains backwards from their ends, to each allowed vertex that has none yet.
func spread(todo []*vertex, allowed func(*vertex) bool) {
	for ; len(todo) > 0; todo = todo[1:] {
		v := todo[0]
		for _, from := range v.in {
			if from.end != nil || !allowed(from) {
				continue
			}
			from.next, from.end, from.locksLeft, from.deadlock = v, v.end, v.locksLeft, v.deadlock
			switch {
			case from.lock == "":
			case v.next != nil && !v.next.isEnd():
				from.locksLeft++
			default:
				from.end = from
			}
			todo = append(todo, from)
		}
	}
}

// isEnd reports whether a chain stops at a lock without naming a holder of it.
func (v *vertex) isEnd() bool { return v.next == nil }

// Chain follows a lock to a holder, that to a lock which it waits for, and so on. The last link waits for nothing, or for
// a lock that is in a deadlock or has no holder to follow. Of a chain with more than limit links, which must be at least 1,
// those before the last are cut short, and omitted counts them.
func (g *Graph) Chain(lock permit.Lock, limit int) (links []Link, omitted int) {
	v := g.locks[lock]
	if v == nil || v.isEnd() {
		return nil, 0
	}
	for ; v != v.end && len(links) < limit-1; v = v.next.next {
		links = append(links, v.link())
	}
	return append(links, v.end.link()), v.locksLeft
}

func (v *vertex) link() Link {
	link := Link{Lock: v.lock, Workflow: v.next.workflow, Holder: v.next.holder}
	if next := v.next.next; next != nil {
		link.WaitsFor = next.lock
	}
	return link
}
