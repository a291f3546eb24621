package simulation

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/internal/install"
)

// releasedLease takes the place of the Lease's UID in the stamp that a hand-back writes.
const releasedLease = "released"

// terms holds every term of every shard, by the stamp that it writes.
type terms map[stamp]term

type term struct {
	// number counts the terms, of any shard, that began before this one.
	number int
	// shards is the installation's shard count when the term began.
	shards int
}

// leaseChanged records that a term has begun or ended. A replica's next term remembers nothing of the last one's writes.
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
	for _, wh := range w.workflows {
		if wh.writer == c.User {
			wh.writer = ""
		}
	}
	w.webhook.forget(c.User)
}

// checkSuccession checks a commit that replaces one stamp with another.
func (w *world) checkSuccession(workflow string, was, is stamp) {
	earlier, known := w.terms[was]
	writer := w.terms[is]
	switch {
	case was == is:
	case was.lease == releasedLease && w.desired.releasing:
		w.fail(noOverwrite, "epoch %d wrote %s after it was handed back", is.epoch, workflow)
	case was.lease == releasedLease:
		w.Counts[takenBack]++
	case !known:
	case was.lease == is.lease && is.epoch < was.epoch:
		w.fail(noOverwrite, "epoch %d wrote %s after epoch %d", is.epoch, workflow, was.epoch)
	case writer.number < earlier.number && !w.desired.cameBack(writer.shards):
		w.fail(noOverwrite, "a term under %d shards wrote %s after a later one under %d", writer.shards, workflow, earlier.shards)
	case writer.shards != earlier.shards:
		w.Counts[reshardedCommits]++
	}
}

// cameBack reports whether the shard count went back to this value after a different one. A term that missed the change in
// between is then valid again.
func (o desiredState) cameBack(count int) bool {
	return slices.Contains(o.counts[slices.Index(o.counts, count)+1:], count)
}
