package locks

import (
	"cmp"
	"iter"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// An allocation is what one waiter gets when the free permits are shared out in order.
type allocation struct {
	waiter
	queue *queue
	// position is the waiter's index in its queue.
	position int
	// first says that it heads the queue, leaving aside waiters whose shard has no owner.
	first bool

	// grantable is how many of its requests can be granted, and spare is how many more could be if it had them.
	grantable, spare int
	// blockedOn is the lock for which the rest of its requests have to wait, and so all behind it. It is empty if none do.
	blockedOn permit.Lock
}

// allocate shares out the free permits among the waiters of some queues, and yields each one's allocation.
// It goes by the waiters' order across all the queues, and leaves a queue at its first waiter that is blocked.
// A lock's limit comes from fresh if it is there, and otherwise from the ticket of its first waiter. Nothing is changed.
//
// For example, a semaphore has 3 free permits, and x, y and z ask for 2, 2 and 1. Then x gets 2 with 1 to spare,
// y gets 1 and is blocked, and z is not looked at.
func (x *index) allocate(queues []*queue, fresh map[permit.Lock]Supply) iter.Seq[allocation] {
	return func(yield func(allocation) bool) {
		// fronts has the next waiter of each queue that is not blocked yet, in order.
		var fronts []allocation
		for _, q := range queues {
			if a, ok := x.nextWaiter(q, 0); ok {
				a.first = true
				fronts = append(fronts, a)
			}
		}
		slices.SortFunc(fronts, inOrder)
		free, setAside := map[permit.Lock]int{}, map[permit.Lock]int{}
		for len(fronts) > 0 {
			a := fronts[0]
			fronts = fronts[1:]
			x.countFree(free, a.entry, fresh)
			a.take(free, setAside)
			if !yield(a) {
				return
			}
			if a.blockedOn != "" {
				continue
			}
			if next, ok := x.nextWaiter(a.queue, a.position+1); ok {
				i, _ := slices.BinarySearchFunc(fronts, next, inOrder)
				fronts = slices.Insert(fronts, i, next)
			}
		}
	}
}

// inOrder orders by workflow, and a workflow that waits in several queues by their locks.
func inOrder(a, b allocation) int {
	return cmp.Or(a.compare(b.ticket), cmp.Compare(a.queue.set, b.queue.set))
}

// nextWaiter returns the first waiter from a position on whose shard has an owner. Nobody would take the turn of any other.
func (x *index) nextWaiter(q *queue, from int) (allocation, bool) {
	for i := from; i < len(q.waiters); i++ {
		if x.hasOwner[q.waiters[i].shard] {
			return allocation{waiter: q.waiters[i], queue: q, position: i}, true
		}
	}
	return allocation{}, false
}

// countFree adds to free the number of free permits of each of an entry's locks that it does not have yet.
func (x *index) countFree(free map[permit.Lock]int, entry *waitEntry, fresh map[permit.Lock]Supply) {
	for i, lock := range entry.Locks {
		if _, counted := free[lock]; counted {
			continue
		}
		limit := entry.Limits[i]
		if supply, ok := fresh[lock]; ok {
			limit = supply.left()
		}
		if _, reserved := x.wholeReservation(lock); reserved {
			limit = 0
		}
		free[lock] = limit - x.locks[lock].held
	}
}

// take gives the waiter as much as its scarcest lock allows, and subtracts that from free.
//
// A waiter that is blocked has one permit of each of its locks set aside. Otherwise a waiter for A and B could be
// starved by a stream of waiters for A alone. There are two exceptions:
//   - A workflow that holds some other lock may take what is set aside, since the blocked waiter may need that very lock.
//   - No parallelism permit is set aside, since a namespace at its limit must not stall the others.
func (a *allocation) take(free, setAside map[permit.Lock]int) {
	var available int
	var scarcest permit.Lock
	for _, lock := range a.entry.Locks {
		n := free[lock]
		if !a.queue.holdsOthers {
			n -= setAside[lock]
		}
		n = max(0, n)
		if scarcest == "" || n < available {
			available, scarcest = n, lock
		}
	}
	a.grantable = min(available, a.entry.Count)
	a.spare = available - a.grantable
	if a.grantable < a.entry.Count {
		a.blockedOn = scarcest
	}
	for _, lock := range a.entry.Locks {
		free[lock] -= a.grantable
		if a.blockedOn != "" && !lock.IsParallelism() {
			setAside[lock]++
		}
	}
}
