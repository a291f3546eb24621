package queue

import "oarlock.dev/oarlock/controller/internal/store"

// maxYielded bounds the keys of one namespace that have put work off, since each holds memory meanwhile.
const maxYielded = 1024

// Yield is for a reconcile with work that nobody waits for. It reports whether the key's namespace is busy, so that the work
// had better be put off. The key is then added again once the namespace is no longer busy.
func (q *Queue) Yield(key store.Key) bool {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	it, ns := q.items[key], p.namespaces[key.Namespace]
	// The caller is among those that are running.
	if it == nil || !it.running || ns.highest() == notDue && ns.running <= p.busyAbove() {
		return false
	}
	if !it.yielded && len(ns.yielded) < maxYielded {
		it.yielded, ns.yielded = true, append(ns.yielded, it)
	}
	return it.yielded
}

// busyAbove is how many reconciles of a namespace may be in flight before it is busy. They pile up when the API server is slow.
func (p *Pool) busyAbove() int { return max(1, p.perNamespace/4) }

// resume adds keys that have yielded, if the namespace has room. It takes so few that they do not make it busy again.
func (p *Pool) resume(ns *namespaceQueue) {
	if ns.highest() != notDue {
		return
	}
	for room := max(1, p.busyAbove()/2) - ns.running; room > 0 && len(ns.yielded) > 0; {
		it := ns.yielded[0]
		ns.yielded[0], ns.yielded = nil, ns.yielded[1:]
		if it.yielded = false; !it.queue.closed && it.queue.items[it.key] == it {
			it.queue.add(it, Low)
			room--
		}
	}
}
