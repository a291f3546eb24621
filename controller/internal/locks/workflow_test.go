package locks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/lease"
	"oarlock.dev/oarlock/shard"
)

const testShards = 2

// owner is one term of one shard, on a real etcd. Its cache learns nothing until it is told to catch up.
type owner struct {
	*ShardLocks
	t       *testing.T
	client  *clientv3.Client
	session *lease.Session
	changes chan lease.Changes
	// woken and restoreWoken are the wake-ups since the last sync began.
	woken        []store.Key
	restoreWoken bool
	// lose, if set, takes each transaction in place of etcd.
	lose func(lease.Txn)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newOwner(t *testing.T, client *clientv3.Client, number int) *owner {
	t.Helper()
	return newOwnerAmong(t, client, number, testShards)
}

func newOwnerAmong(t *testing.T, client *clientv3.Client, number, shards int) *owner {
	t.Helper()
	session, err := lease.Open(t.Context(), client, "/test", time.Minute, lease.Profile{Name: "r"})
	check(t, err)
	claim, err := session.Claim(t.Context(), number)
	check(t, err)
	o := &owner{t: t, client: client, session: session, changes: make(chan lease.Changes, 1000)}
	var mirror sync.WaitGroup
	mirror.Go(func() { session.Mirror(func(c lease.Changes) { o.changes <- c }) })
	t.Cleanup(func() { _ = session.Close(); mirror.Wait() })
	o.ShardLocks = NewCache(o, shards).ForShard(number, claim)
	t.Cleanup(o.Start(Options{
		Wake:        func(keys []store.Key) { o.woken = append(o.woken, keys...) },
		WakeRestore: func() { o.restoreWoken = true },
	}))
	return o.sync()
}

// twoOwners returns the owners of both shards, which have restored them.
func twoOwners(t *testing.T) (a, b *owner) {
	t.Parallel()
	client := etcdtest.Start(t).Client()
	a, b = newOwner(t, client, 0), newOwner(t, client, 1)
	for _, o := range []*owner{a, b} {
		o.ExpectFrom(allLists, nil)
		check(t, o.MarkRestored(t.Context()))
	}
	return a.sync(), b.sync()
}

func (o *owner) Commit(ctx context.Context, txn lease.Txn) (lease.Outcome, error) {
	if o.lose != nil {
		o.lose(txn)
		return lease.Outcome{}, errors.New("no reply")
	}
	return o.session.Commit(ctx, txn)
}

func (o *owner) sync() *owner {
	o.t.Helper()
	o.woken, o.restoreWoken = nil, false
	put, err := o.client.Put(o.t.Context(), "/test/probe", "")
	check(o.t, err)
	for o.cache.revision < put.Header.Revision {
		select {
		case changes := <-o.changes:
			o.cache.Apply(changes)
		case <-time.After(time.Minute):
			o.t.Fatal("the mirror does not catch up")
		}
	}
	return o
}

// key returns a workflow of the owner's shard.
func (o *owner) key(name string) store.Key {
	for i := 0; ; i++ {
		if uid := fmt.Sprint(i, name); shard.Of(uid, o.cache.shards) == o.shard {
			return store.Key{Namespace: "ns", Name: name, UID: types.UID(uid)}
		}
	}
}

func (o *owner) workflow(name string) *WorkflowLocks { return o.ForWorkflow(o.key(name)) }

func request(locks string) Request {
	return Request{
		Requests: []permit.Request{{Locks: named(locks)}}, Marked: true,
		Limit: func(_ context.Context, lock permit.Lock) (int, error) { return limitOf(lock), nil },
	}
}

func holdingA() []permit.Permit { return permit.Request{Locks: named("a")}.Permits() }

func expectGrant(t *testing.T, a *WorkflowLocks, r Request, want bool) Reply {
	t.Helper()
	reply, err := a.Acquire(t.Context(), r)
	check(t, err)
	if got := reply.Verdicts[""]; got.Granted != want {
		t.Fatalf("%s got %+v, want granted = %t", a.key, got, want)
	}
	return reply
}

func TestAReleaseWakesTheNextInAnotherShard(t *testing.T) {
	a, b := twoOwners(t)
	x, y, z := a.workflow("x"), b.workflow("y"), b.workflow("z")
	expectGrant(t, x, request("a"), true)
	b.sync()
	expectGrant(t, z, request("a"), false)
	b.sync()
	if reply := expectGrant(t, y, request("a"), false); !slices.Equal(reply.Verdicts[""].Holders[named("a")[0]], []string{"ns/x"}) ||
		reply.Poll == 0 {
		t.Errorf("the head of the queue is told %+v", reply)
	}
	b.sync()
	check(t, x.Sync(t.Context(), Usage{}))
	if !slices.Equal(b.sync().woken, []store.Key{y.key}) || b.restoreWoken {
		t.Errorf("the release woke %v", b.woken)
	}
	expectGrant(t, z, request("a"), false)
	expectGrant(t, y, request("a"), true)
}

// A workflow whose commits are refused is granted the same again in every reconcile, and must not wake itself by that.
func TestAnOwnersOwnWritesWakeNobody(t *testing.T) {
	a, _ := twoOwners(t)
	x := a.workflow("x")
	for range 3 {
		expectGrant(t, x, request("a"), true)
	}
	if a.sync(); len(a.woken) > 0 || a.restoreWoken {
		t.Errorf("they woke %v, and the restore task: %t", a.woken, a.restoreWoken)
	}
}

func TestACacheThatIsBehindGrantsNoneTooMany(t *testing.T) {
	for _, lock := range []string{"a", "s3", "p5"} {
		t.Run(lock, func(t *testing.T) {
			a, b := twoOwners(t)
			granted := 0
			for i := range 10 {
				reply, err := []*owner{a, b}[i%2].workflow(strconv.Itoa(i)).Acquire(t.Context(), request(lock))
				if check(t, err); reply.Verdicts[""].Granted {
					granted++
				}
			}
			// Parallelism permits are taken one at a time, so those to spare are granted unseen.
			if want := map[string]int{"a": 1, "s3": 1, "p5": 5}[lock]; granted != want {
				t.Errorf("%d were granted, want %d", granted, want)
			}
			if got := len(a.sync().cache.tickets); got != 10 {
				t.Errorf("%d of 10 hold or wait", got)
			}
		})
	}
}

func TestNothingIsGrantedUnmarkedOrOnAnOldLimit(t *testing.T) {
	a, _ := twoOwners(t)
	x, y, r := a.workflow("x"), a.workflow("y"), request("s3")
	r.Marked = false
	if _, err := x.Acquire(t.Context(), r); !errors.Is(err, ErrUnmarked) {
		t.Fatalf("an unmarked workflow got %v", err)
	}
	expectGrant(t, x, request("s3"), true)
	expectGrant(t, y, request("s3"), false) // It raced x, and waits with a limit of 3.
	a.sync()
	r = request("s3")
	r.Limit = func(context.Context, permit.Lock) (int, error) { return 1, nil }
	expectGrant(t, y, r, false)
	expectGrant(t, y, request("s3"), true)
}

func TestADeposedOwnerChangesNothing(t *testing.T) {
	old, b := twoOwners(t)
	x := old.workflow("x")
	expectGrant(t, x, request("a"), true)
	check(t, old.session.Release(t.Context(), 0, old.claim.Revision))
	heir := newOwner(t, old.client, 0)
	if !slices.Contains(heir.woken, x.key) {
		t.Errorf("the new owner is not told of the holder: %v", heir.woken)
	}
	expectGrant(t, old.workflow("w"), request("b"), false)
	if err := x.Sync(t.Context(), Usage{}); !errors.Is(err, ErrBehind) {
		t.Errorf("its release got %v", err)
	}

	// The old owner's commit could still take the grant up.
	inherited := heir.workflow("x")
	if !inherited.NeedsVerifying(Usage{}) || inherited.Sync(t.Context(), Usage{}) == nil {
		t.Fatal("an inherited grant is released unverified")
	}
	y := b.sync().workflow("y")
	expectGrant(t, y, request("a"), false)
	inherited.MarkVerified()
	check(t, inherited.Sync(t.Context(), Usage{}))
	b.sync()
	expectGrant(t, y, request("a"), true)
}

func TestWritesThatLandLate(t *testing.T) {
	a, _ := twoOwners(t)
	x := a.workflow("x")
	var late lease.Txn
	a.lose = func(txn lease.Txn) { late = txn }
	land := func() bool {
		outcome, err := a.session.Commit(t.Context(), late)
		check(t, err)
		return outcome.Written
	}
	if !expectGrant(t, x, request("a"), false).Retry || !land() || !slices.Contains(a.sync().woken, x.key) {
		t.Fatal("a late grant goes unnoticed")
	}
	if x.Sync(t.Context(), Usage{}) == nil {
		t.Fatal("the release was to be lost")
	}
	a.lose = nil
	if expectGrant(t, x, request("a"), true); land() {
		t.Error("a late release took a permit that is in use")
	}
}

func TestAPermitStaysWhileItMayBeUsed(t *testing.T) {
	a, _ := twoOwners(t)
	x := a.workflow("x")
	expectGrant(t, x, request("a"), true)
	for _, s := range []Usage{{Unsure: true}, {InUse: holdingA()}, {Gated: holdingA()}} {
		check(t, x.Sync(t.Context(), s))
		if !a.sync().NeedsSync(x.key) {
			t.Fatalf("it was released at %+v", s)
		}
	}
	retried := request("a")
	retried.Running = holdingA()
	expectGrant(t, x, retried, false)
	check(t, x.Sync(t.Context(), Usage{}))
	check(t, x.Sync(t.Context(), Usage{Gated: holdingA()}))
	if a.sync().NeedsSync(x.key) {
		t.Error("a pod that never passed its gate got a permit back")
	}
}

func TestAGrantThatIsNotUsedKeepsItsPlace(t *testing.T) {
	a, _ := twoOwners(t)
	x, y, r := a.workflow("x"), a.workflow("y"), request("a")
	expectGrant(t, x, r, true)
	a.sync()
	expectGrant(t, y, r, false)
	check(t, x.Sync(t.Context(), Usage{Requests: r.Requests}))
	a.sync()
	expectGrant(t, y, r, false)
	expectGrant(t, x, r, true)
}

func TestAnEmptyEtcdGrantsNothingUntilEveryShardIsRestored(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t).Client()
	a, b := newOwner(t, client, 0), newOwner(t, client, 1)
	b.ExpectFrom(allLists, nil)
	check(t, b.MarkRestored(t.Context()))
	a.ExpectFrom(allLists, []store.Key{a.key("x")})
	check(t, a.MarkRestored(t.Context()))
	y := b.sync().workflow("y")
	if reply := expectGrant(t, y, request("a"), false); reply.Verdicts[""].Obstacle == "" {
		t.Error("the wait is not named")
	}

	x, held := a.sync().workflow("x"), Usage{InUse: holdingA()}
	if !x.NeedsVerifying(held) {
		t.Error("an earlier owner's commit may still land")
	}
	x.MarkVerified()
	if check(t, x.Sync(t.Context(), held)); !a.restoreWoken {
		t.Fatal("the shard is not asked to say that it is restored")
	}
	check(t, a.MarkRestored(t.Context()))
	b.sync()
	expectGrant(t, y, request("a"), false)
	expectGrant(t, b.workflow("z"), request("b"), true)

	_, err := client.Delete(t.Context(), "/test/permits/", clientv3.WithPrefix())
	if check(t, err); !a.sync().restoreWoken || !errors.Is(a.MarkRestored(t.Context()), ErrErased) {
		t.Error("a term goes on after its permits were deleted")
	}
}

func TestAWorkflowThatCannotBeVerifiedHoldsUpOnlyItsOwnLocks(t *testing.T) {
	a, b := restoringOwners(t, "x")
	x, forged := a.sync().workflow("x"), permit.Permit{Lock: permit.Lock(strings.Repeat("x", 2<<20))}
	check(t, a.Reserve(t.Context(), x.key, Reservation{InUse: []permit.Permit{forged}, Possible: holdingA()}))
	check(t, a.MarkRestored(t.Context()))
	expectGrant(t, b.sync().workflow("z"), request("b"), true)
	y := b.workflow("y")
	if obstacle := expectGrant(t, y, request("a"), false).Verdicts[""].Obstacle; !strings.Contains(obstacle, "ns/x") {
		t.Errorf("the wait is explained as %q", obstacle)
	}
	a.sync()
	expectGrant(t, x, request("a"), false)

	if !x.NeedsVerifying(Usage{}) {
		t.Fatal("the reservation could be freed while an earlier owner's commit may land")
	}
	x.MarkVerified()
	check(t, x.Sync(t.Context(), Usage{Gated: holdingA()}))
	b.sync()
	expectGrant(t, y, request("a"), false)
	check(t, x.Sync(t.Context(), Usage{}))
	b.sync()
	expectGrant(t, y, request("a"), true)
}

func TestShardsShareOneRateLimit(t *testing.T) {
	a, b := twoOwners(t)
	now, limit := time.Unix(1e9, 0), config.RateLimit{Limit: 0.5, Burst: 2}
	var waits []time.Duration
	for _, o := range []*owner{a, b, a} {
		times, err := o.Book(t.Context(), now, limit, 3)
		check(t, err)
		for _, at := range times {
			waits = append(waits, max(0, at.Sub(now))/time.Second)
		}
	}
	if want := []time.Duration{0, 0, 2, 4, 6, 8, 10}; !slices.Equal(waits, want) {
		t.Errorf("pods are due after %d seconds, want %d", waits, want)
	}
	if times, err := b.Book(t.Context(), now, config.RateLimit{Limit: 9, Burst: 1}, 1); err != nil || !times[0].Equal(now) {
		t.Errorf("a raised limit gave %v, %v", times, err)
	}
}

func TestAReplicasBookingsDoNotFailEachOther(t *testing.T) {
	a, _ := twoOwners(t)
	now, times := time.Unix(1e9, 0), make([]time.Time, 200)
	var reconciles sync.WaitGroup
	for i := range times {
		reconciles.Go(func() {
			if booked, err := a.Book(t.Context(), now, config.RateLimit{Limit: 100, Burst: 1}, 1); len(booked) == 1 {
				times[i] = booked[0]
			} else {
				t.Errorf("got %v, %v", booked, err)
			}
		})
	}
	reconciles.Wait()
	slices.SortFunc(times, time.Time.Compare)
	for i, at := range times {
		if want := time.Duration(i) * 10 * time.Millisecond; at.Sub(now) != want {
			t.Fatalf("pod %d is due after %s, want %s", i, at.Sub(now), want)
		}
	}
}

// This is the example in the package's doc: 30 of 100 are held, and a grant of 4 leaves room for two unseen grants of 32.
func TestSparePermitsCoverUnseenGrants(t *testing.T) {
	for unseen, want := range []bool{true, true, true, false} {
		t.Run(strconv.Itoa(unseen), func(t *testing.T) {
			a, b := twoOwners(t)
			steps := func(count int) Request {
				r := request("s100")
				for i := 1; i < count; i++ {
					r.Requests = append(r.Requests, permit.Request{Holder: strconv.Itoa(i), Locks: named("s100")})
				}
				return r
			}
			expectGrant(t, b.workflow("earlier"), steps(30), true)
			a.sync()
			for i := range unseen {
				expectGrant(t, b.sync().workflow(strconv.Itoa(i)), steps(maxGrants), true)
			}
			expectGrant(t, a.workflow("train"), steps(4), want)
		})
	}
}
