package locks

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/etcdtest"
)

// in returns the locks of a workflow of another namespace.
func (o *owner) in(namespace, name string) *WorkflowLocks {
	key := o.key(name)
	key.Namespace = namespace
	return o.ForWorkflow(key)
}

// bulkyPermits returns permits of about a kilobyte each.
func bulkyPermits(tag string, count int) []permit.Permit {
	permits := make([]permit.Permit, count)
	for i := range permits {
		permits[i] = permit.Permit{Lock: permit.NewLock("ns", permit.Mutex, fmt.Sprint(tag, i, strings.Repeat("x", 1000)))}
	}
	return permits
}

// restoringOwners returns the owners of both shards of an empty etcd. The first waits for its workflows of these names.
func restoringOwners(t *testing.T, awaited ...string) (a, b *owner) {
	t.Parallel()
	client := etcdtest.Start(t).Client()
	a, b = newOwner(t, client, 0), newOwner(t, client, 1)
	b.ExpectFrom(allLists, nil)
	check(t, b.MarkRestored(t.Context()))
	var keys []store.Key
	for _, name := range awaited {
		keys = append(keys, a.key(name))
	}
	a.ExpectFrom(allLists, keys)
	return a.sync(), b.sync()
}

func TestAForgedRecordTakesNoLockOfAnotherNamespace(t *testing.T) {
	a, b := twoOwners(t)
	check(t, a.in("bad", "forger").Sync(t.Context(), Usage{InUse: holdingA()}))
	expectGrant(t, b.sync().workflow("honest"), request("a"), true)
}

func TestWhatOneWorkflowRecordsIsBounded(t *testing.T) {
	a, _ := twoOwners(t)
	forger := a.workflow("forger")
	check(t, forger.Sync(t.Context(), Usage{InUse: bulkyPermits("", 1200)}))
	if size := a.sync().cache.tickets[forger.key].size; size > maxHeldBytes+1<<10 {
		t.Errorf("a forged record takes %d bytes", size)
	}
	long := request("a")
	long.Requests[0].Locks = []permit.Lock{bulkyPermits("more", 1)[0].Lock}
	if v := expectGrant(t, forger, long, false).Verdicts[""]; v.Obstacle != errTicketFull.Error() {
		t.Errorf("a full ticket is told %q", v.Obstacle)
	}

	// A pod can name any owner.
	stray := a.ForWorkflow(store.Key{Namespace: "ns", Name: "a/b", UID: forger.key.UID})
	check(t, stray.Sync(t.Context(), Usage{InUse: holdingA()}))
	if reply, err := a.client.Get(t.Context(), "/test/"+ticketKey(stray.key)); err != nil || reply.Count > 0 {
		t.Errorf("a key that cannot be read back was written: %v", err)
	}

	waiter, many := a.workflow("waiter"), request("a")
	many.Requests = nil
	for i, p := range bulkyPermits("", maxQueues) {
		many.Requests = append(many.Requests, permit.Request{Holder: strconv.Itoa(i), Locks: []permit.Lock{p.Lock}})
	}
	expectGrant(t, waiter, many, false)
	if size := a.sync().cache.tickets[waiter.key].size; size > 2*maxWaitingBytes {
		t.Errorf("its requests take %d bytes", size)
	}
}

// The quotas are filled by hand, to spare etcd the megabytes.
func TestANamespaceOverItsQuotaHoldsUpOnlyItself(t *testing.T) {
	a, _ := twoOwners(t)
	now, quotas := time.Unix(1e9, 0), &a.cache.quotas
	quotas.now = func() time.Time { return now }
	expectObstacle := func(x *WorkflowLocks, lock string, want error) {
		t.Helper()
		if reply := expectGrant(t, x, request(lock), false); reply.Verdicts[""].Obstacle != want.Error() || !reply.Retry {
			t.Errorf("%s is told %+v, want %q", x.key, reply, want)
		}
	}
	holder := a.workflow("holder")
	expectGrant(t, holder, request("a"), true)
	if a.sync(); quotas.stored["ns"] == 0 || !quotas.fullAt["ns"].After(now) {
		t.Fatalf("a write is not counted: %+v", quotas)
	}

	quotas.resize("ns", maxQueuedBytes)
	expectObstacle(a.workflow("waiter"), "a", errNamespaceFull)
	expectGrant(t, a.workflow("goes-ahead"), request("b"), true)
	expectGrant(t, a.sync().in("good", "x"), request("c"), true)
	quotas.resize("ns", -maxQueuedBytes)

	a.sync()
	quotas.countWrite("ns", writeBurst)
	expectObstacle(a.workflow("late"), "d", errTooManyWrites)
	if err := a.workflow("churn").Sync(t.Context(), Usage{InUse: bulkyPermits("", 1)}); !errors.Is(err, errTooManyWrites) {
		t.Errorf("a forged record is written: %v", err)
	}
	check(t, holder.Sync(t.Context(), Usage{}))
	expectGrant(t, a.sync().in("good", "y"), request("a"), true)
	now = now.Add(time.Second)
	expectGrant(t, a.sync().workflow("late"), request("d"), true)
}

func TestAReshardHoldsUpNoLock(t *testing.T) {
	a, b := twoOwners(t)
	expectGrant(t, a.workflow("holder"), request("a"), true)
	for _, o := range []*owner{a, b} {
		check(t, o.session.Release(t.Context(), o.shard, o.claim.Revision))
	}
	// Each new owner replaces a mark of the old count, and a third shard has no owner at all.
	for number, lock := range []string{"b", "c"} {
		o := newOwnerAmong(t, a.client, number, 3)
		o.ExpectFrom(allLists, []store.Key{o.key("unwritable")})
		check(t, o.MarkRestored(t.Context()))
		expectGrant(t, o.sync().workflow("free"+lock), request(lock), true)
		expectGrant(t, o.sync().workflow("held"+lock), request("a"), false)
		if !o.cache.marks.has(number, 3) {
			t.Errorf("shard %d is not marked for the replicas of the first release", number)
		}
	}
}

func TestAReservationKeepsAllThatATemplateCouldTake(t *testing.T) {
	a, b := restoringOwners(t, "x")
	x := a.workflow("x")
	check(t, a.Reserve(t.Context(), x.key, Reservation{Possible: []permit.Permit{
		{Holder: permit.AnyNode, Lock: named("s3")[0]}, {Holder: permit.AnyName, Lock: named("t")[0]},
	}}))
	check(t, a.MarkRestored(t.Context()))
	expectGrant(t, b.sync().workflow("other"), request("u3"), true)
	for _, lock := range []string{"s3", "t3"} {
		obstacle := expectGrant(t, b.sync().workflow(lock), request(lock), false).Verdicts[""].Obstacle
		if _, name, _ := statustext.ReservedFor(named(lock)[0].Name(), obstacle); name != "x" {
			t.Errorf("the wait for %s is explained as %q", lock, obstacle)
		}
	}
	b.sync()
	if a.sync(); !x.NeedsVerifying(Usage{}) {
		t.Fatal("the reservation could be freed while an earlier owner's commit may land")
	}
	x.MarkVerified()
	check(t, x.Sync(t.Context(), Usage{}))
	if !slices.Contains(b.sync().woken, b.key("t3")) {
		t.Errorf("its end woke %v", b.woken)
	}
	expectGrant(t, b.workflow("t3"), request("t3"), true)
}

func TestAReconcileThatMissesAReservationIsFollowedByAnother(t *testing.T) {
	a, b := restoringOwners(t, "x")
	x := a.workflow("x")
	check(t, a.Reserve(t.Context(), x.key, Reservation{Possible: holdingA()}))
	x.NeedsVerifying(Usage{})
	x.MarkVerified()
	check(t, x.Sync(t.Context(), Usage{}))
	if !slices.Contains(a.sync().woken, x.key) {
		t.Fatal("the reservation has reached the cache, and nothing will free it")
	}
	check(t, errors.Join(x.Sync(t.Context(), Usage{}), a.MarkRestored(t.Context())))
	expectGrant(t, b.sync().workflow("next"), request("a"), true)
}

func TestAQueueThatCannotBeWrittenReservesNoMorePermitsThanItsNamespaceHas(t *testing.T) {
	names := strings.Fields("a b c d e")
	a, _ := restoringOwners(t, names...)
	possible := permit.Request{Holder: permit.Admission,
		Locks: []permit.Lock{permit.ParallelismLock(""), permit.ParallelismLock("ns")}}.Permits()
	for len(a.sync().Awaited()) > 0 {
		for _, key := range a.Awaited() {
			if err := a.Reserve(t.Context(), key, Reservation{Possible: possible, NamespaceParallelism: 2}); !errors.Is(err, ErrBehind) {
				check(t, err)
			}
		}
	}
	if held := a.cache.locks[permit.ParallelismLock("")].held; held != 2 {
		t.Errorf("%d of the installation's parallelism permits are reserved, want 2", held)
	}
}

func TestAHolderThatBearsAnotherShardsLabelIsRestoredToo(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t).Client()
	a, b := newOwner(t, client, 0), newOwner(t, client, 1)
	holder := b.key("holder")
	a.ExpectFrom(allLists, []store.Key{holder})
	b.ExpectFrom(allLists, nil)
	check(t, errors.Join(a.MarkRestored(t.Context()), b.MarkRestored(t.Context())))
	y := b.sync().workflow("y")
	expectGrant(t, y, request("a"), false)

	check(t, a.sync().Reserve(t.Context(), holder, Reservation{InUse: holdingA()}))
	check(t, a.MarkRestored(t.Context()))
	if a.sync().NeedsSync(holder) || !slices.Contains(b.sync().woken, holder) {
		t.Errorf("its ticket is not left to its own shard, which woke %v", b.woken)
	}
	expectGrant(t, y, request("a"), false)
	expectGrant(t, b.sync().workflow("z"), request("b"), true)
}

func TestTheListsOfATermMayComeInAnyOrder(t *testing.T) {
	t.Parallel()
	o := newOwner(t, etcdtest.Start(t).Client(), 0)
	for _, lists := range [][]List{
		{WorkflowList, PodList, IntakeList}, {IntakeList, WorkflowList, PodList}, {PodList, PodList, IntakeList, WorkflowList},
	} {
		s := o.cache.ForShard(0, o.claim)
		stop := s.Start(o.options)
		for i, list := range lists {
			if early := s.Awaited(); len(early) > 0 {
				t.Errorf("after the lists %v, the shard takes %v for all that it awaits", lists[:i], early)
			}
			s.ExpectFrom(list, []store.Key{o.key(strconv.Itoa(i))})
		}
		if got := s.Awaited(); len(got) != len(lists) {
			t.Errorf("after the lists %v, the shard awaits %v", lists, got)
		}
		stop()
	}
}
