package locks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

const (
	// maxGrants bounds the wishes that one transaction grants, and so what a turn can have taken.
	maxGrants = 32
	// maxWants bounds the queues that one workflow waits in at once, and so the size of its ticket.
	maxWants = 500
	// maxHoldersNamed bounds the holders that each waiter's status repeats.
	maxHoldersNamed = 10
	// pollInterval is how often the head of a line reads a limit that no watch covers.
	pollInterval = time.Second
)

// ErrUnmarked says that there is something to grant, once the workflow's mark is committed.
var ErrUnmarked = errors.New("the workflow has yet to be marked")

// A Request is all that a workflow waits for.
type Request struct {
	Priority int32
	Created  time.Time
	// Requests are served in their order.
	Requests []permit.Request
	// Marked says that the stored workflow bears its permit.Mark.
	Marked bool
	// Running lists the permits of its pods that may be running. An earlier run of a node that
	// is being retried may be among them, and then the new one waits for it.
	Running []permit.Permit
	// Limit reads afresh the limit of a lock that is not in the database. Waiting does not mend an error that is a [Fault].
	Limit func(context.Context, permit.Lock) (int, error)
}

// A Fault is a reason why a lock cannot be used until someone acts.
type Fault string

func (f Fault) Error() string { return string(f) }

// A bid is those of a request's wishes that are for the same locks.
type bid struct {
	key    string
	locks  []permit.Lock
	wishes []permit.Request
	limits []int
	// turn is what the first of them came to. It is zero, but for short, if their line is stopped further up.
	turn turn
	// granted is how many of the wishes, from the first, are being granted.
	granted int
	// trouble is why troubled cannot be had.
	trouble  error
	troubled permit.Lock
	// reserver names a workflow for which the lock that it is short of is reserved. Only the head of a line looks.
	reserver string
}

// group returns a bid for each list of locks that is wished for, and that the ticket does not hold.
func group(wishes []permit.Request, t *ticket) []*bid {
	var bids []*bid
	byKey, bytes := map[string]*bid{}, 0
	for _, w := range wishes {
		if t.holdsAll(w) {
			continue
		}
		key := permit.SetKey(w.Locks)
		if byKey[key] == nil {
			if len(bids) == maxWants || bytes+len(key) > maxWantedBytes {
				continue
			}
			bytes += len(key)
			byKey[key] = &bid{key: key, locks: w.Locks}
			bids = append(bids, byKey[key])
		}
		byKey[key].wishes = append(byKey[key].wishes, w)
	}
	return bids
}

// An auction is one call of Acquire.
type auction struct {
	*WorkflowLocks
	Request
	old  *ticket
	bids []*bid
	// reclaimed are the wishes that the ticket holds already, from a grant that was never committed.
	reclaimed []permit.Request
	// read holds the limits that were read afresh, less what other installations have of them.
	// Nothing is granted on any other.
	read map[permit.Lock]int
	// supplies holds all that was read.
	supplies map[permit.Lock]Supply

	// These are the table's, as of the last look.
	unrestored int
	turns      map[string]int64
	holders    map[permit.Lock][]string
}

// Acquire puts a workflow's wishes in their queues, and grants those whose turn has come. A
// grant stands until Settle finds that the workflow has not taken it up. The only error is ErrUnmarked.
func (a *WorkflowLocks) Acquire(ctx context.Context, r Request) (Reply, error) {
	x := &auction{WorkflowLocks: a, Request: r, old: a.ticket()}
	if x.old == nil {
		return Reply{}, nil
	}
	newcomer := x.sort()
	if !newcomer {
		x.look()
	}
	if newcomer || slices.ContainsFunc(x.bids, (*bid).needsLimits) {
		x.readLimits(ctx)
		x.look()
	}
	granting := x.award() > 0 || len(x.reclaimed) > 0
	if granting && !r.Marked {
		return Reply{}, ErrUnmarked
	}

	var err error
	// Rewriting the ticket for a reclaimed grant voids a release of it that may be on its way.
	if next := x.ticketAfter(); granting || next.value() != x.old.value() {
		err = a.write(ctx, x.old, next, x.bounds(), x.granted(x.reclaimed))
	}
	if err != nil {
		x.withdraw(ctx, err)
	}
	countTaken(a.key.Namespace, x.granted(nil))
	return x.reply(err), nil
}

// sort makes bids of the wishes, and reports whether any is new to its queue.
func (x *auction) sort() (newcomer bool) {
	running := map[string]bool{}
	for _, p := range x.Running {
		running[p.Holder] = true
	}
	wishes := slices.DeleteFunc(slices.Clone(x.Requests), func(w permit.Request) bool { return running[w.Holder] })
	for _, w := range wishes {
		if x.old.holdsAll(w) {
			x.reclaimed = append(x.reclaimed, w)
		}
	}
	x.bids = group(wishes, x.old)
	limits := x.old.limits()
	for _, b := range x.bids {
		b.limits = limits[b.key]
		newcomer = newcomer || b.limits == nil
	}
	return newcomer
}

func (b *bid) needsLimits() bool {
	return b.turn.first || b.turn.share > 0 || slices.Contains(b.limits, 0)
}

func (x *auction) readLimits(ctx context.Context) {
	x.read, x.supplies = map[permit.Lock]int{}, map[permit.Lock]Supply{}
	failures := map[permit.Lock]error{}
	// A silent database may cost a pass one time-out, and not one for each lock.
	var outage error
	supply := func(lock permit.Lock) (Supply, error) {
		if lock.InDatabase() && outage != nil {
			return Supply{}, outage
		}
		s, err := x.supply(ctx, lock)
		if _, lasting := errors.AsType[Fault](err); lock.InDatabase() && !lasting {
			outage = err
		}
		return s, err
	}
	for _, b := range x.bids {
		b.limits = make([]int, len(b.locks))
		for i, lock := range b.locks {
			if _, known := x.read[lock]; !known {
				x.supplies[lock], failures[lock] = supply(lock)
				x.read[lock] = x.supplies[lock].left()
			}
			if b.limits[i] = x.supplies[lock].Limit; failures[lock] != nil && b.trouble == nil {
				b.trouble, b.troubled = failures[lock], lock
			}
		}
	}
}

func (x *auction) supply(ctx context.Context, lock permit.Lock) (Supply, error) {
	if lock.InDatabase() {
		s, err := x.desk.Database.Supply(ctx, lock, permit.Rank{Priority: x.Priority, Created: x.Created.Unix()})
		if x.old.holdsBesides([]permit.Lock{lock}) {
			s.Ahead = 0 // They may be waiting for what this workflow holds.
		}
		return s, err
	}
	limit, err := x.Limit(ctx, lock)
	return Supply{Limit: limit}, err
}

// granted returns the permits of the wishes that are being granted, and of some more.
func (x *auction) granted(more []permit.Request) (permits []permit.Permit) {
	wishes := slices.Clone(more)
	for _, b := range x.bids {
		wishes = append(wishes, b.wishes[:b.granted]...)
	}
	for _, w := range wishes {
		permits = append(permits, w.Permits()...)
	}
	return permits
}

// ticketAfter returns the ticket with the bids in it, as granted so far.
func (x *auction) ticketAfter() *ticket {
	next := *x.old
	next.Priority, next.Created, next.Waiting = x.Priority, x.Created.Unix(), nil
	for _, b := range x.bids {
		if left := len(b.wishes) - b.granted; left > 0 {
			next.Waiting = append(next.Waiting, want{Locks: b.locks, Limits: b.limits, Count: left})
		}
	}
	next.Held = union(x.old.Held, x.granted(nil))
	return &next
}

// look finds each bid's turn, by dealing with the bids in the table.
func (x *auction) look() {
	table, own := x.desk.table, x.ticketAfter()
	table.mu.Lock()
	defer table.mu.Unlock()
	defer table.swap(x.key, table.swap(x.key, own))

	open := map[*line]*bid{}
	var locks []permit.Lock
	for i, b := range x.bids {
		b.turn, open[table.lines[own.lineKey(&own.Waiting[i])]] = turn{}, b
		locks = append(locks, b.locks...)
		if lock, taken := table.heldByNamesake(x.key, b.locks); taken && b.trouble == nil {
			b.trouble, b.troubled = errNamesake, lock
		}
	}
	for t := range table.deal(table.rivals(map[permit.Lock]bool{}, locks...), x.read) {
		switch b := open[t.line]; {
		case b == nil:
		case t.ticket == own:
			b.turn = t
			delete(open, t.line)
		case t.short != "":
			b.turn.short = t.short
			delete(open, t.line)
		}
		if len(open) == 0 {
			break
		}
	}
	for _, b := range x.bids {
		if b.reserver = ""; b.turn.first && b.turn.short != "" {
			b.reserver = table.reserver(b.turn.short)
		}
	}
	x.unrestored, x.turns, x.holders = table.unrestored(), maps.Clone(table.turns), map[permit.Lock][]string{}
	for _, lock := range locks {
		if !lock.IsParallelism() && x.holders[lock] == nil {
			names := append(table.holderNames(lock), x.supplies[lock].Holders...)
			x.holders[lock] = slices.Clone(names[:min(len(names), maxHoldersNamed)])
		}
	}
}

// award decides how many of each bid's wishes to grant, and returns their sum.
func (x *auction) award() (total int) {
	room := maxHeldBytes - sizeOf(x.old.Held)
	for _, b := range x.bids {
		if x.unrestored < 0 && b.trouble == nil {
			b.granted = min(b.turn.share, maxGrants-total)
			room = b.fit(room)
			total += b.granted
		}
	}
	return total
}

// fit takes back the grants for which the ticket has no room, and returns what room is left.
func (b *bid) fit(room int) int {
	for i, w := range b.wishes[:b.granted] {
		size := sizeOf(w.Permits())
		if size > room {
			b.granted, b.trouble, b.troubled = i, errTicketFull, b.locks[0]
			break
		}
		room -= size
	}
	return room
}

// bounds returns, for the turn key of each lock that is being granted, the version from which
// the grant could be one too many. With permits to spare, grants need not wait to see each other.
func (x *auction) bounds() map[string]int64 {
	bounds := map[string]int64{}
	for _, b := range x.bids {
		if b.granted == 0 {
			continue
		}
		for _, lock := range b.locks {
			unseen := b.turn.spare
			if lock.InDatabase() {
				unseen = 0 // One of them could be a namesake's.
			} else if !lock.IsParallelism() {
				unseen /= maxGrants
			}
			key := turnKey(lock)
			if bound := x.turns[key] + int64(unseen) + 1; bounds[key] == 0 || bound < bounds[key] {
				bounds[key] = bound
			}
		}
	}
	return bounds
}

// withdraw takes back the grants of a write that failed. If another's grant came first, the
// wishes still join their queues.
func (x *auction) withdraw(ctx context.Context, cause error) {
	raced := errors.Is(cause, ErrBehind) && len(x.bounds()) > 0
	x.reclaimed = nil
	for _, b := range x.bids {
		b.granted = 0
	}
	if next := x.ticketAfter(); raced && next.value() != x.old.value() {
		_ = x.write(ctx, x.old, next, nil, nil) // The request is made again either way.
	}
}
