package replica

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"oarlock.dev/oarlock/lease"
)

const testShards = 16

var errInjected = errors.New("injected")

// A world runs Machines against a model of etcd, in simulated time, with seeded delays and faults.
type world struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	timers []timer
	// lossy is the share of requests that fail. Half of those are carried out anyway, perhaps late.
	lossy float64
	// drainTakes is how long a shard needs to drain.
	drainTakes time.Duration

	replicas   []*simulated
	etcd       lease.View
	assignedAt int64
	epochs     [testShards]int64
}

type timer struct {
	at time.Time
	do func()
}

// simulated is one replica and its driver.
type simulated struct {
	*Machine
	name, member string
	sessions     int
	work         map[int]*TermID // the terms being worked
	viewedAt     time.Time       // of the last view on its way, since views keep their order
	wakeAt       time.Time
	dead, done   bool
}

func newWorld(t *testing.T, seed uint64) *world {
	return &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0), etcd: lease.View{Claims: map[int]lease.Claim{}}}
}

func (w *world) at(at time.Time, do func()) {
	i, _ := slices.BinarySearchFunc(w.timers, at, func(a timer, at time.Time) int { return cmp.Or(a.at.Compare(at), -1) })
	w.timers = slices.Insert(w.timers, i, timer{at, do})
}

func (w *world) delay() time.Duration {
	return time.Duration(w.random.Int64N(int64(10 * time.Millisecond)))
}
func (w *world) soon(do func()) { w.at(w.now.Add(w.delay()), do) }

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.timers) > 0 && !w.timers[0].at.After(end) {
		next := w.timers[0]
		w.timers, w.now = w.timers[1:], next.at
		next.do()
	}
	w.now = end
}

func (w *world) start(shards int) *simulated {
	r := &simulated{Machine: NewMachine(shards), name: fmt.Sprint("r", len(w.replicas)), work: map[int]*TermID{}}
	w.replicas = append(w.replicas, r)
	w.tell(r, Permitted{Held: true})
	return r
}

func (w *world) tell(r *simulated, event Event) {
	if r.dead || r.done {
		return
	}
	decision := r.Step(w.now, event)
	for _, action := range decision.Actions {
		w.do(r, action)
	}
	if r.done = decision.Done; r.done && len(r.work) > 0 {
		w.t.Fatalf("%s is done, but still works %v", r.name, r.work)
	}
	if wakeAt := decision.WakeAt; !wakeAt.Equal(r.wakeAt) {
		if r.wakeAt = wakeAt; !wakeAt.IsZero() {
			w.at(wakeAt, func() {
				if r.wakeAt.Equal(wakeAt) {
					w.tell(r, Tick{})
				}
			})
		}
	}
}

// commit moves etcd to its next revision, and tells every session.
func (w *world) commit() {
	w.etcd.Revision++
	view := w.etcd
	view.Members, view.Claims = slices.Clone(view.Members), maps.Clone(view.Claims)
	for _, r := range w.replicas {
		if member := r.member; w.isMember(member) {
			w.sendView(r, member, view)
		}
	}
}

func (w *world) sendView(r *simulated, member string, view lease.View) {
	if at := w.now.Add(w.delay()); at.After(r.viewedAt) {
		r.viewedAt = at
	}
	w.at(r.viewedAt, func() {
		if r.member == member {
			w.tell(r, Viewed{view})
		}
	})
}

func (w *world) isMember(id string) bool {
	return slices.ContainsFunc(w.etcd.Members, func(m lease.Member) bool { return m.ID == id })
}

func (w *world) revoke(id string) {
	w.etcd.Members = slices.DeleteFunc(w.etcd.Members, func(m lease.Member) bool { return m.ID == id })
	maps.DeleteFunc(w.etcd.Claims, func(_ int, c lease.Claim) bool { return c.Member == id })
	w.commit()
}

func (w *world) kill(r *simulated) {
	r.dead = true
	clear(r.work)
	member := r.member
	w.at(w.now.Add(leaseTTL), func() { w.revoke(member) })
}

// endSession stops a replica's work, as the end of a session's context does.
func (w *world) endSession(r *simulated) {
	for _, shard := range slices.Sorted(maps.Keys(r.work)) {
		w.endWork(r, r.work[shard], nil)
	}
	member := r.member
	r.member = ""
	w.soon(func() { w.revoke(member) })
}

func (w *world) loseSession(r *simulated) {
	if r.member != "" {
		w.endSession(r)
		w.tell(r, Lost{})
	}
}

func (w *world) endWork(r *simulated, term *TermID, err error) {
	if term != nil && r.work[term.Shard] == term {
		delete(r.work, term.Shard)
		w.soon(func() { w.tell(r, Answer{Op: Work, Term: *term, Err: err}) })
	}
}

func (w *world) do(r *simulated, action Action) {
	term := r.work[action.Term.Shard]
	switch action.Op {
	case Open:
		w.soon(func() { w.open(r) })
	case Close:
		w.endSession(r)
		w.soon(func() { w.tell(r, Answer{Op: Close}) })
	case Work:
		w.beginWork(r, &action.Term)
	case WindDown:
		w.at(w.now.Add(w.drainTakes+w.delay()), func() { w.endWork(r, term, nil) })
	case Abort:
		w.soon(func() { w.endWork(r, term, nil) })
	default:
		w.request(r, action)
	}
}

func (w *world) open(r *simulated) {
	if r.dead || w.random.Float64() < w.lossy {
		w.tell(r, Answer{Op: Open, Err: errInjected})
		return
	}
	r.sessions++
	r.member = fmt.Sprint(r.name, ".", r.sessions)
	profile := lease.Profile{Name: r.name, Shards: r.shards, GossipID: r.name}
	w.etcd.Members = append(w.etcd.Members, lease.Member{ID: r.member, Profile: profile})
	w.commit()
	w.tell(r, Answer{Op: Open, Member: r.member})
}

func (w *world) beginWork(r *simulated, term *TermID) {
	for _, other := range w.replicas {
		if other.work[term.Shard] != nil {
			w.t.Fatalf("%s starts shard %d, which %s works", r.name, term.Shard, other.name)
		}
	}
	if term.Epoch == 0 || w.etcd.Claims[term.Shard].Member != r.member {
		w.t.Fatalf("%s starts %+v under the claim %+v", r.name, *term, w.etcd.Claims[term.Shard])
	}
	r.work[term.Shard] = term
	w.soon(func() {
		if r.work[term.Shard] == term {
			w.tell(r, Working{term.Shard})
		}
	})
}

func (w *world) request(r *simulated, action Action) {
	member := r.member
	failure := Answer{Op: action.Op, Term: action.Term, Err: errInjected}
	if w.random.Float64() < w.lossy {
		w.soon(func() { w.tell(r, failure) })
		if w.random.IntN(2) == 0 {
			w.at(w.now.Add(20*w.delay()), func() { w.serve(member, action) })
		}
		return
	}
	w.soon(func() {
		answer := w.serve(member, action)
		w.soon(func() { w.tell(r, answer) })
	})
}

// serve does what package lease and Epochs promise.
func (w *world) serve(member string, action Action) Answer {
	answer, shard := Answer{Op: action.Op, Term: action.Term}, action.Term.Shard
	i := slices.IndexFunc(w.etcd.Members, func(m lease.Member) bool { return m.ID == member })
	switch claim := w.etcd.Claims[shard]; {
	case i < 0:
		answer.Err = errInjected
	case action.Op == Announce:
		w.etcd.Members[i].Leaving = true
		w.commit()
	case action.Op == Publish && action.From.Revision >= w.assignedAt:
		w.etcd.Assignment, w.assignedAt = action.Assignment, w.etcd.Revision+1
		w.commit()
	case action.Op == Claim:
		if claim.Revision == 0 {
			w.etcd.Claims[shard] = lease.Claim{Member: member, Revision: w.etcd.Revision + 1}
			w.commit()
		}
		answer.Claim = w.etcd.Claims[shard]
	case action.Op == TakeEpoch:
		w.epochs[shard]++
		answer.Term.Epoch = w.epochs[shard]
	case action.Op == GiveUp && claim == lease.Claim{Member: member, Revision: action.Revision}:
		delete(w.etcd.Claims, shard)
		w.commit()
	}
	return answer
}

// shares returns how many shards each replica works, in ascending order.
func shares(replicas ...*simulated) string {
	var counts []int
	for _, r := range replicas {
		counts = append(counts, len(r.Status().Working))
	}
	slices.Sort(counts)
	return fmt.Sprint(counts)
}

func (w *world) expect(want string, replicas ...*simulated) {
	w.t.Helper()
	if got := shares(replicas...); got != want {
		w.t.Fatalf("at %s the shares are %s, want %s", w.now.Sub(time.Unix(0, 0)), got, want)
	}
}
