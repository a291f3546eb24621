package linearizability

import (
	"slices"

	"github.com/anishathalye/porcupine"
)

// Ownership is the history of one shard. Its rules are:
//
//   - One replica at a time holds the claim in etcd.
//   - Only the holder takes an epoch, and that is higher than any before it.
//   - A workflow is written only under an epoch whose claim still stands.
//
// A conditional write counts from any moment at which the version that it replaces was current. So a deposed owner's
// late write is legal, as the fence allows it, but a write from a version that it read when deposed is not.
// The holder of a claim that etcd lost in a wipe may go on until its own deadline.
type Ownership struct {
	events []porcupine.Operation
	writes map[int64]extremes // by epoch
}

// extremes are the two writes that stand for all the writes of an epoch. Writes change no state, and an epoch is legal for
// one unbroken period, so all of them fit if these two do. That spares Porcupine a search through every subset.
type extremes struct{ firstToEnd, lastToBegin Span }

type (
	claimed  struct{ replica string }
	released struct{ replica string }
	took     struct {
		replica string
		epoch   int64
	}
	wrote  struct{ epoch int64 }
	wiped  struct{}
	lapsed struct{}
)

// The rows of a drawing.
const (
	claimRow = iota
	epochRow
	writeRow
)

// Claimed notes that the shard's key was put in etcd.
func (o *Ownership) Claimed(replica string, at Span) { o.add(claimRow, claimed{replica}, at) }

// Released notes that the key was deleted, or ran out with its lease.
func (o *Ownership) Released(replica string, at Span) { o.add(claimRow, released{replica}, at) }

// Wiped notes that etcd lost its data at the span's start, and that every session of that etcd was over by its end.
func (o *Ownership) Wiped(at Span) {
	o.add(claimRow, wiped{}, Span{at.From, at.From})
	o.add(claimRow, lapsed{}, Span{at.To, at.To})
}

// Took notes a new epoch in the shard's Lease.
func (o *Ownership) Took(replica string, epoch int64, at Span) {
	o.add(epochRow, took{replica, epoch}, at)
}

// Wrote notes a write to one of the shard's workflows.
func (o *Ownership) Wrote(epoch int64, at Span) {
	if o.writes == nil {
		o.writes = map[int64]extremes{}
	}
	e, seen := o.writes[epoch]
	if !seen || at.To < e.firstToEnd.To {
		e.firstToEnd = at
	}
	if !seen || at.From > e.lastToBegin.From {
		e.lastToBegin = at
	}
	o.writes[epoch] = e
}

func (o *Ownership) add(row int, event any, at Span) {
	o.events = append(o.events, operation(row, event, at))
}

// Check draws a history that breaks the rules in the given HTML file.
func (o *Ownership) Check(drawing string) error {
	all := slices.Clone(o.events)
	for epoch, e := range o.writes {
		all = append(all, operation(writeRow, wrote{epoch}, e.firstToEnd), operation(writeRow+1, wrote{epoch}, e.lastToBegin))
	}
	return check(owners.after, all, drawing)
}

// owners is the state of a shard.
type owners struct {
	// forgotten held the claim when etcd was wiped.
	holder, forgotten term
	highest           int64
}

// term has no epoch until one is taken.
type term struct {
	replica string
	epoch   int64
}

func (s owners) after(event any) (next owners, legal bool) {
	next = s
	switch e := event.(type) {
	case claimed:
		next.holder = term{replica: e.replica}
		if s.forgotten.replica == e.replica {
			next.forgotten = term{}
		}
		return next, s.holder == term{}
	case released:
		next.holder = term{}
		return next, s.holder.replica == e.replica
	case took:
		taker := &next.holder
		if s.forgotten.replica == e.replica {
			taker = &next.forgotten
		}
		taker.epoch, next.highest = e.epoch, e.epoch
		return next, taker.replica == e.replica && e.epoch > s.highest
	case wrote:
		return next, e.epoch > 0 && (e.epoch == s.holder.epoch || e.epoch == s.forgotten.epoch)
	case wiped:
		next.holder, next.forgotten = term{}, s.holder
	case lapsed:
		next.forgotten = term{}
	}
	return next, true
}
