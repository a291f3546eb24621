package replica

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/lease"
)

// A TermID identifies a term, which is one unbroken ownership of a shard, as the shard's Lease records it.
type TermID struct {
	Shard int
	// Epoch is higher than that of every earlier term under the same LeaseUID.
	Epoch    int64
	LeaseUID types.UID
	// Abandoned says that the previous owner did not vacate the Lease, so it probably died.
	Abandoned bool
}

// An Action is something for the Machine's driver to do, without making it wait.
// All but WindDown and Abort are answered by exactly one Answer.
type Action struct {
	Op Op
	// Term names the shard for every action on one. Its other fields are set once the shard has an epoch.
	Term TermID
	// Revision is the etcd revision of the claim, for Work and GiveUp.
	Revision int64
	// From and Assignment are what to Publish.
	From       lease.View
	Assignment []string
	// Limited says why each member that the Assignment limits may have so few shards.
	Limited map[string]string
}

// An Op is a kind of Action.
type Op string

// The actions on a session, then those on a shard.
const (
	// Open opens a session. Its Answer comes before its first Viewed.
	Open Op = "open"
	// Announce tells the other members that this one is leaving.
	Announce Op = "announce"
	// Publish writes the assignment of shards to members. Only the leader does it.
	Publish Op = "publish"
	// Close ends the session and whatever is still being done in it. No Viewed or Lost follows its Answer.
	Close Op = "close"

	// Claim creates the shard's key in etcd, unless there is one.
	Claim Op = "claim"
	// TakeEpoch counts the shard's Lease up by one, which begins a term.
	TakeEpoch Op = "take epoch"
	// Work is answered when the work has stopped.
	Work Op = "work"
	// WindDown lets the reconciles in flight finish. Abort does not.
	WindDown Op = "drain"
	Abort    Op = "abort"
	// GiveUp vacates the shard's Lease, if the Term has an epoch, and then deletes the claim. Its value is also the name of a span's event.
	GiveUp Op = "release"
)

// An Event is something that the Machine is told.
type Event interface{ event() }

type (
	// Answer is the outcome of an Action.
	Answer struct {
		Op Op
		// Term is the Action's, completed by TakeEpoch.
		Term TermID
		Err  error
		// Member is the ID of the session that Open opened.
		Member string
		// Claim is the shard's claim after a Claim action. It may be another member's.
		Claim lease.Claim
	}
	// Viewed brings the session's latest view.
	Viewed struct{ View lease.View }
	// Lost says that the session has ended by itself.
	Lost struct{}
	// Working says that a shard's caches are filled. It comes before the Answer to Work.
	Working struct{ Shard int }
	// Permitted says whether Oarlock holds Argo's leader Lease. Until it does, the replica stays out.
	Permitted struct{ Held bool }
	// Gossiped brings all that gossip knows. The keys are gossip IDs.
	Gossiped struct {
		// LostAt says when each peer that gossip has lost touch with stopped answering.
		LostAt map[string]time.Time
		// HeavyShards has an entry for each replica that reports a heavy shard, this one included.
		HeavyShards map[string]int
	}
	// Leave asks the replica to hand its shards over and finish.
	Leave struct{}
	// Tick says only that time has passed.
	Tick struct{}
)

func (Answer) event()    {}
func (Viewed) event()    {}
func (Lost) event()      {}
func (Working) event()   {}
func (Permitted) event() {}
func (Gossiped) event()  {}
func (Leave) event()     {}
func (Tick) event()      {}
