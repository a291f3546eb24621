package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/backpressure"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxWorkers bounds the reconciles that a Pool runs at once, over all namespaces.
const maxWorkers = 512

// So that no key starves, every lowTurn-th turn of a namespace goes to a Low key, and every mediumTurn-th to a Medium one.
// A short workflow takes fewer than mediumTurn reconciles. So during a burst, workflows finish faster than new ones are started.
const (
	lowTurn    = 4
	mediumTurn = 15
)

// A Pool runs the reconciles of several Queues. A worker is a goroutine, which lives only while there is work.
type Pool struct {
	// name labels the metrics.
	name string

	mu           sync.Mutex
	perNamespace int
	namespaces   map[string]*namespaceQueue
	// turns holds the namespaces that have a key waiting and room to run it. The first is served next.
	turns   []*namespaceQueue
	workers int
}

// A namespaceQueue holds one namespace's waiting items, from all Queues, in a list for each priority.
// An item whose priority rises is in two lists. Whichever entry comes up second is skipped.
type namespaceQueue struct {
	name            string
	waiting         [High + 1][]*item
	served, running int
	hasTurn         bool
	// yielded holds the items to add again once the namespace is no longer busy.
	yielded []*item
}

// NewPool returns a Pool that runs up to perNamespace reconciles of each namespace at once.
func NewPool(name string, perNamespace int) *Pool {
	return &Pool{name: name, perNamespace: perNamespace, namespaces: map[string]*namespaceQueue{}}
}

// Limit returns how many reconciles of each namespace may run at once.
func (p *Pool) Limit() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.perNamespace
}

// SetLimit changes that number. Reconciles that are in flight go on.
func (p *Pool) SetLimit(perNamespace int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	raised := perNamespace > p.perNamespace
	if p.perNamespace = perNamespace; raised {
		for _, name := range slices.Sorted(maps.Keys(p.namespaces)) {
			p.offerTurn(p.namespaces[name])
		}
		p.startWorkers()
	}
}

// NewQueue returns a Queue that collects keys, and reconciles none until it is opened.
func (p *Pool) NewQueue() *Queue { return &Queue{pool: p, items: map[store.Key]*item{}} }

func (p *Pool) push(it *item) {
	ns := p.namespaces[it.key.Namespace]
	if ns == nil {
		ns = &namespaceQueue{name: it.key.Namespace}
		p.namespaces[ns.name] = ns
	}
	ns.waiting[it.priority] = append(ns.waiting[it.priority], it)
	p.offerTurn(ns)
}

// offerTurn gives a namespace a turn if it can use one, and forgets the namespace if it has no work at all.
func (p *Pool) offerTurn(ns *namespaceQueue) {
	waiting := ns.highest() != notDue
	switch {
	case ns.hasTurn:
	case waiting && ns.running < p.perNamespace:
		ns.hasTurn, p.turns = true, append(p.turns, ns)
	case !waiting && ns.running == 0:
		delete(p.namespaces, ns.name)
	}
}

// startWorkers starts a worker for each item that may run now.
func (p *Pool) startWorkers() {
	for p.workers < maxWorkers {
		it := p.take()
		if it == nil {
			return
		}
		p.workers++
		go p.work(it)
	}
}

// take marks the next item as running and returns it, or nil if none may run.
func (p *Pool) take() (it *item) {
	for it == nil && len(p.turns) > 0 {
		ns := p.turns[0]
		ns.hasTurn, p.turns = false, p.turns[1:]
		if it = ns.pop(); it != nil {
			it.priority, it.running, it.startedAt = notDue, true, time.Now()
			metrics.QueueLatency.Observe(it.startedAt.Sub(it.dueAt), p.name)
			it.stopTimer()
			it.queue.inFlight.Add(1)
			ns.running++
		} else {
			p.resume(ns)
		}
		p.offerTurn(ns)
	}
	return it
}

// work is one worker. It reconciles an item, and then whatever may run next, until nothing may.
func (p *Pool) work(it *item) {
	for it != nil {
		backpressure.Wait(context.Background(), it.key.Namespace)
		next := it.queue.reconcile(it.key)
		metrics.QueueDuration.Observe(time.Since(it.startedAt), p.name)
		p.mu.Lock()
		ns := p.namespaces[it.key.Namespace]
		ns.running--
		it.queue.finish(it, next)
		p.resume(ns)
		p.offerTurn(ns)
		if it = p.take(); it == nil {
			p.workers--
		}
		p.startWorkers()
		p.mu.Unlock()
	}
}

// highest returns the highest priority that has an entry, or notDue.
func (ns *namespaceQueue) highest() Priority {
	priority := High
	for priority > notDue && len(ns.waiting[priority]) == 0 {
		priority--
	}
	return priority
}

// pop removes and returns the item that goes next, or nil if every entry was out of date.
func (ns *namespaceQueue) pop() *item {
	for priority := ns.highest(); priority != notDue; priority = ns.highest() {
		ns.served++
		switch {
		case ns.served%mediumTurn == 0 && len(ns.waiting[Medium]) > 0:
			priority = Medium
		case ns.served%lowTurn == 0 && len(ns.waiting[Low]) > 0:
			priority = Low
		}
		list := ns.waiting[priority]
		it := list[0]
		list[0], ns.waiting[priority] = nil, list[1:]
		if it.priority != notDue && !it.running {
			return it
		}
	}
	return nil
}
