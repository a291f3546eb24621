package locks

import (
	"fmt"
	"testing"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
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
