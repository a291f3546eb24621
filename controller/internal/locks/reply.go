package locks

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// pollInterval is how often the head of a queue reads a limit that no watch covers.
const pollInterval = time.Second

// A Reply answers a Request.
type Reply struct {
	// Verdicts are keyed by holder. A request that has none waits as it did before.
	Verdicts map[string]permit.Verdict
	// Poll is how soon to ask again if the workflow is not woken first, or 0 to wait until it is.
	Poll time.Duration
	// Retry says that a write did not go through, so the caller should ask again soon.
	Retry bool
}

// reply returns the verdicts, given how the write of the ticket went.
func (a *acquisition) reply(writeErr error) Reply {
	reply := Reply{Verdicts: make(map[string]permit.Verdict, len(a.Requests)), Retry: writeErr != nil}
	give := func(requests []permit.Request, v permit.Verdict) {
		for _, r := range requests {
			reply.Verdicts[r.Holder] = v
		}
	}
	a.nameNewHolders()
	give(a.regranted, permit.Verdict{Granted: true})
	for _, g := range a.groups {
		give(g.requests[:g.granted], permit.Verdict{Granted: true})
		give(g.requests[g.granted:], a.whyWaiting(g, writeErr))
		if g.granted < len(g.requests) && g.isNext() && slices.ContainsFunc(g.locks, unwatched) {
			reply.Poll = pollInterval
		}
	}
	return reply
}

// nameNewHolders adds the permits that were just granted to the holders that the remaining requests are told of.
func (a *acquisition) nameNewHolders() {
	for _, p := range a.granted(nil) {
		if names, named := a.holders[p.Lock]; named && len(names) < maxHoldersNamed {
			a.holders[p.Lock] = append(names, permit.HolderName(a.old.key.Namespace, a.old.key.Name, p.Holder))
		}
	}
}

// unwatched reports whether a lock can gain a free permit without any change in etcd or in the settings.
func unwatched(l permit.Lock) bool { return l.Kind() == permit.Semaphore || l.InDatabase() }

// whyWaiting returns the verdict on those of a group's requests that are not granted.
func (a *acquisition) whyWaiting(g *requestGroup, writeErr error) permit.Verdict {
	i := max(0, slices.Index(g.locks, g.blockedOn))
	v := permit.Verdict{Lock: g.locks[i], Limit: g.limits[i], Holders: a.holders}
	switch {
	case g.err != nil:
		_, v.Permanent = errors.AsType[PermanentError](g.err)
		v.Lock, v.Obstacle = g.errLock, g.err.Error()
	case writeErr != nil && !errors.Is(writeErr, ErrBehind):
		v.Obstacle = writeErr.Error()
	case a.unrestoredShard >= 0 && g.first:
		// Only the head of the queue is told. Each workflow that is told costs two commits: one to say it, one to take it back.
		v.Obstacle = fmt.Sprintf("shard %d has yet to tell etcd which permits it holds", a.unrestoredShard)
	case g.reservedFor != "":
		v.Obstacle = statustext.Reservation(v.Lock.Name(), g.reservedFor)
	}
	return v
}
