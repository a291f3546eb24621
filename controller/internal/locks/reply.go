package locks

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// A Reply answers a Request.
type Reply struct {
	// Verdicts are keyed by holder. A wish may have none.
	Verdicts map[string]permit.Verdict
	// Poll is how soon to ask again if the desk has not called, or 0.
	Poll time.Duration
	// Retry says that a write did not go through, so the request is to be made again soon.
	Retry bool
}

func (x *auction) reply(failure error) Reply {
	r := Reply{Verdicts: make(map[string]permit.Verdict, len(x.Requests)), Retry: failure != nil}
	for _, w := range x.reclaimed {
		r.Verdicts[w.Holder] = permit.Verdict{Granted: true}
	}
	for _, b := range x.bids {
		waiting := x.refusal(b, failure)
		for i, w := range b.wishes {
			if r.Verdicts[w.Holder] = waiting; i < b.granted {
				r.Verdicts[w.Holder] = permit.Verdict{Granted: true}
			}
		}
		if b.granted < len(b.wishes) && b.polls() {
			r.Poll = pollInterval
		}
	}
	return r
}

// polls reports whether the bid's line could move without any change in etcd or in the settings.
func (b *bid) polls() bool {
	unwatched := func(l permit.Lock) bool { return l.Kind() == permit.Semaphore || l.InDatabase() }
	return (b.turn.first || b.turn.share > 0) && slices.ContainsFunc(b.locks, unwatched)
}

// refusal says why those of a bid's wishes that are not granted have to wait.
func (x *auction) refusal(b *bid, failure error) permit.Verdict {
	at := max(0, slices.Index(b.locks, b.turn.short))
	v := permit.Verdict{Lock: b.locks[at], Limit: b.limits[at], Holders: x.holders}
	switch {
	case b.trouble != nil:
		_, v.Permanent = errors.AsType[Fault](b.trouble)
		v.Lock, v.Obstacle = b.troubled, b.trouble.Error()
	case failure != nil && !errors.Is(failure, ErrBehind):
		v.Obstacle = failure.Error()
	case x.unrestored >= 0 && b.turn.first:
		// Saying so for every waiter would cost each two commits.
		v.Obstacle = fmt.Sprintf("shard %d has yet to tell etcd which permits it holds", x.unrestored)
	case b.reserver != "":
		v.Obstacle = permit.Reservation(v.Lock, b.reserver)
	}
	return v
}
