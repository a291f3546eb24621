package locks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

const (
	// maxGrants bounds the requests that one transaction grants. Other replicas rely on it: see turnBounds.
	maxGrants = 32
	// maxQueues bounds the queues that one workflow waits in at once, and so the size of its ticket.
	maxQueues = 500
	// maxHoldersNamed bounds the holders that each waiter's status repeats.
	maxHoldersNamed = 10
)

// ErrUnmarked says that there is something to grant, but the workflow's permit.Mark must be committed first.
var ErrUnmarked = errors.New("the workflow has yet to be marked")

// A Request is all that a workflow waits for.
type Request struct {
	Priority int32
	Created  time.Time
	// Requests are served in their order.
	Requests []permit.Request
	// Marked says that the stored workflow bears its permit.Mark.
	Marked bool
	// Running lists the permits of the workflow's pods that may be running. If a node is being
	// retried and its earlier run is among them, the new run waits for that to end.
	Running []permit.Permit
	// Exited lists the permits that the stored workflow records, and under which nothing can run again whatever is
	// committed. Ended lists those of them that the next commit drops. Those may pass to the workflow's own requests.
	Exited, Ended []permit.Permit
	// Limit reads afresh the limit of a lock that is not in the database. It may return a [PermanentError].
	Limit func(context.Context, permit.Lock) (int, error)
}

// A PermanentError says why a lock cannot be used until someone acts. Waiting does not mend it.
type PermanentError string

func (e PermanentError) Error() string { return string(e) }

// A requestGroup is those of a workflow's requests that are for the same locks. They share one place in one queue.
type requestGroup struct {
	// key is the permit.SetKey of the locks.
	key      string
	locks    []permit.Lock
	requests []permit.Request
	// limits has the limit of each lock. It is nil while the group is new to its queue.
	limits []int

	// allocation is what the group can have. If a waiter ahead of it is blocked, only blockedOn is set.
	allocation
	// granted is how many of the requests, from the first, are being granted.
	granted int
	// err is why the group can have nothing, whatever its allocation. errLock is the lock that it is about.
	err     error
	errLock permit.Lock
	// reservedFor names a workflow for which the lock blockedOn is reserved. It is set only at the head of a queue.
	reservedFor string
}

// groupRequests groups the requests that the ticket does not hold. It leaves out groups for which a ticket has no room.
func groupRequests(requests []permit.Request, t *ticket) (groups []*requestGroup) {
	byKey, bytes := map[string]*requestGroup{}, 0
	for _, r := range requests {
		if t.holdsAll(r) {
			continue
		}
		key := permit.SetKey(r.Locks)
		if byKey[key] == nil {
			if len(groups) == maxQueues || bytes+len(key) > maxWaitingBytes {
				continue
			}
			bytes += len(key)
			byKey[key] = &requestGroup{key: key, locks: r.Locks}
			groups = append(groups, byKey[key])
		}
		byKey[key].requests = append(byKey[key].requests, r)
	}
	return groups
}

// isNext reports whether the group heads its queue or can be granted something.
func (g *requestGroup) isNext() bool { return g.first || g.grantable > 0 }

// needsLimits reports whether the group must read its limits afresh. A limit of 0 may stand for a read that failed.
func (g *requestGroup) needsLimits() bool { return g.isNext() || slices.Contains(g.limits, 0) }

// An acquisition is the working state of one call of Acquire.
type acquisition struct {
	Request
	// old is the workflow's ticket before the call.
	old    *ticket
	groups []*requestGroup
	// regranted are the requests that the ticket holds already, from a grant that the workflow never committed.
	regranted []permit.Request
	// passable are the ticket's permits that count as free, sorted.
	passable []permit.Permit
	// supplies has what was read afresh of each lock. Nothing is granted on an older limit.
	supplies map[permit.Lock]Supply

	// These are copied from the cache together with the allocations, so that they belong to the same revision.
	unrestoredShard int
	turns           map[string]int64
	holders         map[permit.Lock][]string
}

// Acquire puts a workflow's requests in their queues, and grants those whose turn has come. A grant
// stands until Sync finds that the workflow is not using it. The only error is ErrUnmarked.
func (w *WorkflowLocks) Acquire(ctx context.Context, r Request) (Reply, error) {
	old := w.ticket()
	if old == nil {
		return Reply{}, nil
	}
	a := newAcquisition(r, old)

	// A workflow that is far back in all its queues reads no limit: those on its ticket show that it has to wait.
	joining := slices.ContainsFunc(a.groups, func(g *requestGroup) bool { return g.limits == nil })
	if !joining {
		a.allocate(w.cache)
	}
	if joining || slices.ContainsFunc(a.groups, (*requestGroup).needsLimits) {
		a.readLimits(ctx, w.shard.options)
		a.allocate(w.cache)
	}
	granting := a.chooseGrants() > 0 || len(a.regranted) > 0
	if granting && !r.Marked {
		return Reply{}, ErrUnmarked
	}

	// A regrant leaves the ticket as it is, and is written all the same. The new revision voids a release that may be on its way.
	var err error
	if next := a.nextTicket(); granting || next.value() != old.value() {
		err = w.write(ctx, old, next, a.turnBounds(), a.granted(a.regranted))
	}
	if err != nil {
		lostRace := errors.Is(err, ErrBehind) && len(a.turnBounds()) > 0
		a.cancelGrants()
		// If another replica's grant came first, the requests still join their queues.
		if next := a.nextTicket(); lostRace && next.value() != old.value() {
			_ = w.write(ctx, old, next, nil, nil) // The reply asks for another try either way.
		}
	}
	countTaken(w.key.Namespace, a.granted(nil))
	return a.reply(err), nil
}

func newAcquisition(r Request, old *ticket) *acquisition {
	a := &acquisition{Request: r, old: old, passable: passable(r.Ended, old)}
	running := map[string]bool{}
	for _, p := range r.Running {
		running[p.Holder] = true
	}
	requests := slices.DeleteFunc(slices.Clone(r.Requests), func(r permit.Request) bool { return running[r.Holder] })
	for _, request := range requests {
		if old.holdsAll(request) && !r.awaitsResult(request) {
			a.regranted = append(a.regranted, request)
		}
	}
	a.groups = groupRequests(requests, old)
	limits := old.limits()
	for _, g := range a.groups {
		g.limits = limits[g.key]
	}
	return a
}

// readLimits reads the limit of each lock once. A group of which one lock cannot be read gets an error.
func (a *acquisition) readLimits(ctx context.Context, o Options) {
	a.supplies = map[permit.Lock]Supply{}
	failures := map[permit.Lock]error{}
	// A database that does not answer may cost a reconcile one time-out, but not one for each lock.
	var outage error
	read := func(lock permit.Lock) (s Supply, err error) {
		switch home, _, _ := lock.Parts(); {
		case !lock.IsParallelism() && !o.Sides.OarlockGrants(a.old.key.Namespace, home):
			return s, fmt.Errorf("Argo's controller grants the locks of namespace %s, until that is adopted", home) //nolint:staticcheck // A name.
		case !lock.InDatabase():
			s.Limit, err = a.Limit(ctx, lock)
			return s, err
		case outage != nil:
			return s, outage
		}
		s, err = o.Database.Supply(ctx, lock, permit.Rank{Priority: a.Priority, Created: a.Created.Unix()})
		if _, permanent := errors.AsType[PermanentError](err); !permanent {
			outage = err
		}
		if a.old.holdsBesides([]permit.Lock{lock}) {
			s.Ahead = 0 // Those waiters may need what this workflow holds, and giving way to them would be a deadlock.
		}
		return s, err
	}
	for _, g := range a.groups {
		g.limits = make([]int, len(g.locks))
		for i, lock := range g.locks {
			if _, done := a.supplies[lock]; !done {
				a.supplies[lock], failures[lock] = read(lock)
			}
			g.limits[i] = a.supplies[lock].Limit
			if failures[lock] != nil && g.err == nil {
				g.err, g.errLock = failures[lock], lock
			}
		}
	}
}

// allocate finds what each group can have, by allocating among all waiters in the cache.
func (a *acquisition) allocate(c *Cache) {
	own := a.nextTicket()
	own.Held = without(own.Held, a.passable)
	c.mu.Lock()
	defer c.mu.Unlock()
	// The groups have to stand in their queues for this. So the ticket as it would be takes
	// the place of the stored one, which is put back before anybody else can look.
	stored := c.replace(own.key, own)
	defer c.replace(own.key, stored)

	undecided := map[*queue]*requestGroup{}
	var locks []permit.Lock
	for i, g := range a.groups {
		g.allocation, g.reservedFor = allocation{}, ""
		undecided[c.queues[own.queueKey(&own.Waiting[i])]] = g
		locks = append(locks, g.locks...)
		if lock, taken := c.heldByNamesake(own.key, g.locks); taken && g.err == nil {
			g.err, g.errLock = errNamesake, lock
		}
	}
	for next := range c.allocate(c.competing(map[permit.Lock]bool{}, locks...), a.supplies) {
		switch g := undecided[next.queue]; {
		case g == nil:
		case next.ticket == own:
			g.allocation = next
			if g.first && g.blockedOn != "" {
				g.reservedFor = c.reservedFor(g.blockedOn)
			}
			delete(undecided, next.queue)
		case next.blockedOn != "": // A waiter ahead has to wait, so this one does too.
			g.blockedOn = next.blockedOn
			delete(undecided, next.queue)
		}
		if len(undecided) == 0 {
			break
		}
	}
	a.unrestoredShard, a.turns = c.unrestoredShard(), maps.Clone(c.turns)
	a.holders = map[permit.Lock][]string{}
	for _, lock := range locks {
		if !lock.IsParallelism() && a.holders[lock] == nil {
			names := append(c.holderNames(lock), a.supplies[lock].Holders...)
			a.holders[lock] = slices.Clone(names[:min(len(names), maxHoldersNamed)])
		}
	}
}

// chooseGrants decides how many of each group's requests to grant, and returns their sum.
// That is the group's allocation, as far as maxGrants and the room on the ticket allow.
func (a *acquisition) chooseGrants() (total int) {
	room := maxHeldBytes - sizeOf(a.old.Held)
	for _, g := range a.groups {
		if a.unrestoredShard >= 0 || g.err != nil {
			continue
		}
		for _, r := range g.requests[:min(g.grantable, maxGrants-total)] {
			size := sizeOf(r.Permits())
			if size > room {
				g.err, g.errLock = errTicketFull, g.locks[0]
				break
			}
			room -= size
			g.granted++
		}
		total += g.granted
	}
	return total
}

func (a *acquisition) cancelGrants() {
	a.regranted = nil
	for _, g := range a.groups {
		g.granted = 0
	}
}

// granted returns the permits of some other requests, followed by those of the requests that are being granted.
func (a *acquisition) granted(others []permit.Request) (permits []permit.Permit) {
	requests := slices.Clone(others)
	for _, g := range a.groups {
		requests = append(requests, g.requests[:g.granted]...)
	}
	for _, r := range requests {
		permits = append(permits, r.Permits()...)
	}
	return permits
}

// nextTicket returns the ticket on which the requests that are granted so far are held, and the rest wait.
func (a *acquisition) nextTicket() *ticket {
	next := *a.old
	next.Priority, next.Created, next.Waiting = a.Priority, a.Created.Unix(), nil
	room := maxWithinBytes
	for _, g := range a.groups {
		if left := g.requests[g.granted:]; len(left) > 0 {
			next.addWait(left, g.limits, &room)
		}
	}
	next.Held = union(without(a.old.Held, a.passed()), a.granted(nil))
	return &next
}

// turnBounds returns the conditions under which the grants keep every limit, however far behind the cache is.
//
// Each version of a turn key beyond the cache's is one grant that the allocation did not count. The bound lets
// through as many of those as the spare permits are sure to cover. With the cache at version 7 and room for
// two unseen grants, it is 10: versions 7, 8 and 9 are safe. The package's doc works through that example.
func (a *acquisition) turnBounds() turnBounds {
	bounds := turnBounds{}
	for _, g := range a.groups {
		if g.granted == 0 {
			continue
		}
		for _, lock := range g.locks {
			key := turnKey(lock)
			bound := a.turns[key] + int64(safeUnseenGrants(lock, g.spare)) + 1
			// Where locks share a turn key, the strictest bound holds.
			if other, shared := bounds[key]; !shared || bound < other {
				bounds[key] = bound
			}
		}
	}
	return bounds
}

// safeUnseenGrants returns how many transactions of other workflows the spare permits of a lock are sure to cover.
func safeUnseenGrants(lock permit.Lock, spare int) int {
	switch {
	case lock.InDatabase():
		return 0 // Even one could be for a workflow of the same name, whose row would be this one's too.
	case lock.IsParallelism():
		return spare // A workflow takes one permit.
	}
	return spare / maxGrants
}
