package locks

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestEveryReplicaFindsADeadlockFromTheTickets(t *testing.T) {
	a, b := twoOwners(t)
	x, y, z := a.workflow("x"), b.workflow("y"), b.workflow("z")
	ask := func(w *WorkflowLocks, holder, lock string, within ...string) {
		r := request(lock)
		r.Requests[0].Holder, r.Requests[0].Within = holder, within
		_, err := w.Acquire(t.Context(), r)
		check(t, err)
		a.sync()
		b.sync()
	}
	expect := func(when string, want int) {
		for _, o := range []*owner{a, b} {
			if found := o.cache.deadlocked(); len(found) != want || found[z.key] {
				t.Errorf("%s, shard %d finds %v", when, o.shard, found)
			}
		}
	}
	ask(x, "outer", "a")
	ask(y, permit.Workflow, "b")
	ask(z, permit.Workflow, "a")
	ask(y, "step", "a")
	ask(x, "beside", "b")
	expect("while the holder can end", 0)
	ask(x, "inner", "b", "outer")
	expect("once it cannot", 2)
	check(t, x.Sync(t.Context(), Usage{}))
	a.sync()
	b.sync()
	expect("after one has gone", 0)
}

func TestATicketListsOnlySoManyHoldersThatWait(t *testing.T) {
	requests := make([]permit.Request, 10_000)
	for i := range requests {
		requests[i] = permit.Request{Locks: named("a"), Within: []string{"shared", fmt.Sprintf("%0200d", i)}}
	}
	own, room := &ticket{}, maxWithinBytes
	own.addWait(requests, []int{1}, &room)
	if size := len(own.value()); size > maxWithinBytes+200 || size < maxWithinBytes/2 || own.Waiting[0].Count != len(requests) {
		t.Errorf("it takes %d bytes, and counts %d", size, own.Waiting[0].Count)
	}
}

// Under a limit on parallelism, every workflow in a queue holds a permit. A scrape must not cost in proportion to those.
func TestAHealthyQueueIsNotSearchedForDeadlocks(t *testing.T) {
	c, parallelism := NewCache(nil, 1), permit.ParallelismLock("")
	for i := range 1000 {
		own := &ticket{key: store.Key{Namespace: "n", Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i))}}
		switch {
		case i == 0:
			own.Held = []permit.Permit{{Lock: named("a")[0], Holder: permit.Workflow}}
		case i < 900:
			own.Held = []permit.Permit{{Lock: parallelism, Holder: permit.Admission}}
			own.Waiting = []waitEntry{{Locks: named("a"), Limits: []int{1}, Count: 1}}
		default:
			own.Waiting = []waitEntry{{Locks: []permit.Lock{parallelism}, Limits: []int{899}, Count: 1}}
		}
		c.add(own)
	}
	if tickets, _ := c.waitingHolders(); len(tickets) != 0 || len(c.deadlocked()) != 0 {
		t.Errorf("%d tickets are searched, and these are found: %v", len(tickets), c.deadlocked())
	}
}
