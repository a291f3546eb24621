package locks

import (
	"slices"
	"testing"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// forSteps asks for the same locks for each of some nodes.
func forSteps(locks []permit.Lock, nodes ...string) Request {
	r := request("a")
	r.Requests = nil
	for _, node := range nodes {
		r.Requests = append(r.Requests, permit.Request{Holder: node, Locks: locks})
	}
	return r
}

// after says that the nodes have ended, with their permits still recorded.
func (r Request) after(nodes ...string) Request {
	for _, node := range nodes {
		r.Exited = append(r.Exited, permit.Request{Holder: node, Locks: r.Requests[0].Locks}.Permits()...)
	}
	r.Ended = r.Exited
	return r
}

// expectSteps checks which nodes are granted their locks, and which the ticket then has as holders.
func expectSteps(t *testing.T, w *WorkflowLocks, r Request, wantGranted, wantHeld string) Reply {
	t.Helper()
	reply, err := w.Acquire(t.Context(), r)
	check(t, err)
	var granted, held string
	for _, asked := range r.Requests {
		if reply.Verdicts[asked.Holder].Granted {
			granted += asked.Holder
		}
	}
	for _, p := range w.ticket().Held {
		held += p.Holder
	}
	if granted != wantGranted || held != wantHeld {
		t.Fatalf("%q were granted and %q hold, want %q and %q", granted, held, wantGranted, wantHeld)
	}
	return reply
}

func TestAPermitPassesToTheNextStepInItsTurn(t *testing.T) {
	a, b := twoOwners(t)
	x, y, lock := a.workflow("x"), b.workflow("y"), named("s2")
	expectSteps(t, x, forSteps(lock, "1", "2", "3", "4", "5"), "12", "12")
	b.sync()
	waiter := forSteps(lock, "9")
	expectSteps(t, y, waiter, "", "")
	a.sync()

	reply := expectSteps(t, x, forSteps(lock, "3", "4", "5").after("1"), "3", "23")
	if got := reply.Verdicts["4"].Holders[lock[0]]; !slices.Equal(got, []string{"ns/x/2", "ns/x/3"}) {
		t.Errorf("the next waiter is told of the holders %v", got)
	}
	b.sync()
	waiter.Priority = 1
	expectSteps(t, y, waiter, "", "")
	a.sync()

	// The permit that is another's stays on the ticket until the result is committed.
	expectSteps(t, x, forSteps(lock, "4", "5").after("2"), "", "23")
	expectSteps(t, x, forSteps(lock, "4", "5").after("2", "3"), "4", "34")
}

func TestAPermitPassesOnlyWhereItCanBePutBack(t *testing.T) {
	inDatabase, local, foreign := permit.Permit{Holder: "1", Lock: "ns/Database/m"},
		permit.Permit{Holder: "1", Lock: "ns/Mutex/m"}, permit.Permit{Holder: "1", Lock: "other/Mutex/m"}
	own := parseTicket("x", 0)
	own.key.Namespace, own.Held = "ns", []permit.Permit{inDatabase, local, foreign}
	for _, c := range []struct{ ended, want []permit.Permit }{
		{[]permit.Permit{local, {Holder: "2", Lock: local.Lock}}, []permit.Permit{local}},
		{[]permit.Permit{local, inDatabase}, nil},
		{[]permit.Permit{local, foreign}, nil},
	} {
		if got := passable(c.ended, own); !slices.Equal(got, c.want) {
			t.Errorf("of %v, %v may pass", c.ended, got)
		}
	}
}

func TestAPassedPermitIsNotUsedBeforeTheResultIsKnown(t *testing.T) {
	a, _ := twoOwners(t)
	x, lock := a.workflow("x"), named("a")
	expectSteps(t, x, forSteps(lock, "1", "2", "3"), "1", "1")
	a.sync()
	next := forSteps(lock, "2", "3").after("1")
	expectSteps(t, x, next, "2", "2")

	// The commit is lost, and a new owner starts from the same workflow.
	x, undecided := a.sync().workflow("x"), next
	undecided.Ended = nil
	expectSteps(t, x, undecided, "", "2")
	expectSteps(t, x, next, "2", "2")
}
