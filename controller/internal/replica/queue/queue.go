// Package queue is a replica's work queue. It decides which object is reconciled next, and runs the reconcile on a worker.
//
// It stands in for client-go's workqueue, which is not fair between namespaces. It makes the same promises: a burst of
// calls to [Queue.Add] for one key gives one reconcile, no key is reconciled twice at once, and a key that is added
// during its reconcile is reconciled once more.
//
// Each term of a shard has its own [Queue], and all of a replica's Queues share one [Pool] of workers. In the Pool,
// namespaces take turns, and each has a limit on its reconciles in flight. Suppose that the limit is 32, and that namespace
// a submits 5,000 workflows just before namespace b submits one. Then 32 of a's are reconciled at a time, and b's starts at once.
// Without the limit, a's requests would queue inside the API server, and b's would wait behind them.
//
// Within a namespace, the key with the highest [Priority] goes first. Work that nobody waits for can wait for a quiet moment, by [Queue.Yield].
package queue

import (
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Priority says how soon a key needs a reconcile.
type Priority int

const (
	// notDue is a key that needs no reconcile yet.
	notDue Priority = iota
	// Low is for an object that was only seen in a list. Most of those need nothing.
	Low
	// Medium is for a workflow that has yet to start. A busy replica first gets on with those that have started.
	Medium
	// High is for an object that has changed, or whose timer has fired.
	High
)

// A Queue holds the keys of one term of one shard. Its Pool's lock guards it.
type Queue struct {
	pool *Pool
	// reconcile is nil until Open.
	reconcile func(store.Key) (next time.Time)
	items     map[store.Key]*item
	closed    bool
	// early holds the items that were added before Open.
	early    []*item
	inFlight sync.WaitGroup
}

// An item is a key that waits for a worker or for its timer, or is being reconciled.
type item struct {
	queue    *Queue
	key      store.Key
	priority Priority
	running  bool
	// yielded says that it is among its namespace's yielded items.
	yielded bool
	timer   *time.Timer
	// dueAt is when its next reconcile was first asked for, and startedAt when its last one began.
	dueAt, startedAt time.Time
}

// Add asks for a reconcile of each key. A key that waits already keeps the higher of the two priorities.
func (q *Queue) Add(keys []store.Key, priority Priority) {
	if len(keys) == 0 {
		return
	}
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	if q.closed {
		return
	}
	for _, key := range keys {
		it := q.items[key]
		if it == nil {
			it = &item{queue: q, key: key}
			q.items[key] = it
		}
		q.add(it, priority)
	}
	q.pool.startWorkers()
}

func (q *Queue) add(it *item, priority Priority) {
	if it.priority == notDue {
		it.dueAt = time.Now()
		metrics.QueueAdds.Inc(q.pool.name)
	}
	if priority > it.priority {
		it.priority = priority
		q.enqueue(it)
	}
}

// Open lets the workers call reconcile, which returns when its key is next due. The zero time means "only if it is added again".
func (q *Queue) Open(reconcile func(store.Key) (next time.Time)) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.reconcile = reconcile
	for _, it := range q.early {
		q.enqueue(it)
	}
	q.early = nil
	q.pool.startWorkers()
}

// Close waits for the reconciles in flight, and drops the keys that still wait. The shard's next owner will list them.
func (q *Queue) Close() {
	q.pool.mu.Lock()
	q.closed = true
	for _, it := range q.items {
		it.priority = notDue
		it.stopTimer()
	}
	q.pool.mu.Unlock()
	q.inFlight.Wait()
}

func (it *item) stopTimer() {
	if it.timer != nil {
		it.timer.Stop()
		it.timer = nil
	}
}

// enqueue hands an item that is due to the Pool. One that is running is handed over by finish.
func (q *Queue) enqueue(it *item) {
	if q.reconcile == nil {
		q.early = append(q.early, it)
	} else if !it.running {
		q.pool.push(it)
	}
}

// finish follows an item's reconcile, which asked for another at next.
func (q *Queue) finish(it *item, next time.Time) {
	it.running = false
	switch {
	case q.closed:
	case it.priority != notDue:
		q.enqueue(it)
	case next.IsZero():
		delete(q.items, it.key)
	default:
		it.timer = time.AfterFunc(time.Until(next), func() { q.Add([]store.Key{it.key}, High) })
	}
	q.inFlight.Done()
}

// CollectGauges adds the Queue's part to its Pool's gauges. It returns the longest that any key has been waiting for
// a worker, or that any reconcile has been running.
func (q *Queue) CollectGauges(reading metrics.Reading) time.Duration {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	var due, busy float64
	var waited, longest, unfinished time.Duration
	now := time.Now()
	for _, it := range q.items {
		if it.priority != notDue {
			due++
			waited = max(waited, now.Sub(it.dueAt))
		}
		if it.running {
			busy++
			longest = max(longest, now.Sub(it.startedAt))
			unfinished += now.Sub(it.startedAt)
		}
	}
	reading.Add(metrics.QueueDepth, due, q.pool.name)
	reading.Add(metrics.WorkersBusy, busy, q.pool.name)
	reading.Add(metrics.QueueUnfinished, unfinished.Seconds(), q.pool.name)
	reading.Max(metrics.QueueLongest, longest.Seconds(), q.pool.name)
	return max(waited, longest)
}
