package locks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/lease"
)

// Rows are keyed by name, as Argo's are, so two workflows of one name would count as one holder.
var errNamesake = errors.New("a deleted workflow of the same name still holds it")

// Database is where installations meet over the locks that they share. Waiting does not mend an error that is a [Fault].
type Database interface {
	// Supply reads a lock as a waiter of the given rank finds it.
	Supply(ctx context.Context, lock permit.Lock, rank permit.Rank) (Supply, error)
	// Rows returns this installation's rows.
	Rows(ctx context.Context) ([]Row, error)
	// Write makes a change and, with its rows locked, calls confirm. It commits only if that succeeds,
	// so a deposed owner changes nothing. It fails with ErrBehind if a claim finds no room.
	Write(ctx context.Context, change Change, confirm func() error) error
}

// Supply is a lock's limit, and what other installations have of it.
type Supply struct {
	Limit   int
	Holders []string
	// Ahead counts their waiters who come first.
	Ahead int
}

func (s Supply) left() int { return max(0, s.Limit-len(s.Holders)-s.Ahead) }

// A Row is one holder of a database lock, or one workflow that waits for it.
type Row struct {
	Lock permit.Lock
	// Key is a permit.HolderName.
	Key      string
	Held     bool
	Priority int32
	Created  int64
}

// identity is the row without its rank.
func (r Row) identity() Row { return Row{Lock: r.Lock, Key: r.Key, Held: r.Held} }

// A Change is made in the order of its fields.
type Change struct {
	Remove []Row
	// AddIfRoom adds holders if their locks have room for them, and Add whether they have or not.
	AddIfRoom, Add []Row
}

func (t *ticket) row(lock permit.Lock, holder string, held bool) Row {
	return Row{Lock: lock, Key: permit.HolderName(t.key.Namespace, t.key.Name, holder), Held: held, Priority: t.Priority, Created: t.Created}
}

func (t *ticket) heldRows(permits []permit.Permit) (rows []Row) {
	for _, p := range permits {
		if p.Lock.InDatabase() {
			rows = append(rows, t.row(p.Lock, p.Holder, true))
		}
	}
	return rows
}

func (t *ticket) waitingRows() (rows []Row) {
	for _, w := range t.Waiting {
		for _, lock := range w.Locks {
			if lock.InDatabase() {
				rows = append(rows, t.row(lock, permit.Workflow, false))
			}
		}
	}
	return rows
}

// write replaces the ticket, and its rows along with it. Only a grant needs the database: any other
// change goes ahead without it, and the next Sweep brings the rows into line.
func (a *WorkflowLocks) write(ctx context.Context, old, next *ticket, turns map[string]int64, granted []permit.Permit) error {
	if err := a.checkQuota(old, next); err != nil {
		return err
	}
	change := Change{
		Remove:    old.heldRows(without(old.Held, next.Held)),
		AddIfRoom: next.heldRows(granted),
		Add:       next.heldRows(without(without(next.Held, old.Held), union(granted))),
	}
	if before, after := old.waitingRows(), next.waitingRows(); !slices.Equal(before, after) {
		change.Remove, change.Add = append(change.Remove, before...), append(change.Add, after...)
	}
	var tried bool
	var failure error
	confirm := func() error {
		if !tried {
			tried, failure = true, a.writeTicket(ctx, old, next, turns)
		}
		return failure
	}
	if len(change.AddIfRoom) > 0 {
		return a.desk.Database.Write(ctx, change, confirm)
	}
	if len(change.Remove)+len(change.Add) > 0 {
		_ = a.desk.Database.Write(ctx, change, confirm)
	}
	return confirm()
}

// heldByNamesake returns one of the database locks that another workflow of this name holds.
func (q *queues) heldByNamesake(key store.Key, locks []permit.Lock) (permit.Lock, bool) {
	for _, lock := range locks {
		if !lock.InDatabase() {
			continue
		}
		for t := range q.locks[lock].holders {
			if t.key != key && t.key.String() == key.String() {
				return lock, true
			}
		}
	}
	return "", false
}

// SyncDatabase removes the installation's rows that no ticket accounts for, and adds those that waiters lack:
// the database may have been down, and Argo's controllers drop the waiters that they do not know.
// If it fails with ErrBehind, a permit was granted meanwhile, and nothing has changed.
func (d *ShardLocks) SyncDatabase(ctx context.Context) error {
	rows, err := d.Database.Rows(ctx)
	if err != nil {
		return err
	}
	change, noGrantSince := d.strays(rows)
	if len(change.Remove)+len(change.Add) == 0 {
		return nil
	}
	return d.Database.Write(ctx, change, func() error {
		_, err := d.commit(ctx, lease.Txn{If: noGrantSince})
		return err
	})
}

func (d *ShardLocks) strays(rows []Row) (change Change, noGrantSince []lease.Condition) {
	t := d.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if !d.current || t.unrestored() >= 0 {
		return Change{}, nil
	}
	due := map[Row]Row{}
	for _, ticket := range t.tickets {
		for _, row := range append(ticket.heldRows(ticket.Held), ticket.waitingRows()...) {
			due[row.identity()] = row
		}
	}
	turns := map[string]bool{}
	for _, row := range rows {
		if _, ok := due[row.identity()]; ok {
			// A waiter whose key is a holder's can have no row of its own.
			delete(due, Row{Lock: row.Lock, Key: row.Key})
			continue
		}
		if change.Remove = append(change.Remove, row); row.Held {
			turns[turnKey(row.Lock)] = true
		}
	}
	for _, row := range due {
		// A holder's row that is missing may be a release that the table has yet to see.
		if !row.Held {
			change.Add = append(change.Add, row)
		}
	}
	slices.SortFunc(change.Add, func(a, b Row) int { return cmp.Or(cmp.Compare(a.Lock, b.Lock), cmp.Compare(a.Key, b.Key)) })
	for _, key := range slices.Sorted(maps.Keys(turns)) {
		noGrantSince = append(noGrantSince, lease.Condition{Key: key, VersionBelow: t.turns[key] + 1})
	}
	return change, noGrantSince
}
