package simulation

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// releasedLease stands for the Lease in the stamp that a release writes.
const releasedLease = "released"

// terms holds every term of every shard, by the stamp that it writes.
type terms map[stamp]term

type term struct {
	// number says how many terms began before it, of whichever shard.
	number int
	// shards is the count that it began under.
	shards int
}

// leaseChanged notes that a term has begun or ended. A replica's next one knows nothing of what it did before.
func (w *world) leaseChanged(c apimodel.Change) {
	if !strings.HasPrefix(c.Name, shardLeases) {
		return
	}
	if lease, ok := c.After.(*coordinationv1.Lease); ok {
		owner := install.OwnerOf(0, lease)
		if name := (stamp{string(lease.UID), int(owner.Epoch)}); w.terms[name] == (term{}) {
			w.terms[name] = term{number: len(w.terms), shards: owner.Scope.Shards}
		}
	}
	for _, s := range w.stories {
		if s.writer == c.User {
			s.writer = ""
		}
	}
	w.webhook.forget(c.User)
}

// checkSuccession judges a commit that replaces one stamp with another.
func (w *world) checkSuccession(workflow string, was, is stamp) {
	earlier, known := w.terms[was]
	writer := w.terms[is]
	switch {
	case was == is:
	case was.lease == releasedLease && w.orders.releasing:
		w.fail(noOverwrite, "epoch %d wrote %s after it was handed back", is.epoch, workflow)
	case was.lease == releasedLease:
		w.Counts[takenBack]++
	case !known:
	case was.lease == is.lease && is.epoch < was.epoch:
		w.fail(noOverwrite, "epoch %d wrote %s after epoch %d", is.epoch, workflow, was.epoch)
	case writer.number < earlier.number && !w.orders.cameBack(writer.shards):
		w.fail(noOverwrite, "a term under %d shards wrote %s after a later one under %d", writer.shards, workflow, earlier.shards)
	case writer.shards != earlier.shards:
		w.Counts[reshardedCommits]++
	}
}

// cameBack reports whether a shard count was ordered anew. A term that missed the one between is then in force again.
func (o orders) cameBack(count int) bool {
	return slices.Contains(o.counts[slices.Index(o.counts, count)+1:], count)
}
