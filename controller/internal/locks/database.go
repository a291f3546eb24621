package locks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/split"
	"oarlock.dev/oarlock/lease"
)

// errNamesake keeps a workflow waiting. Rows are keyed by name, as Argo's are, so two workflows of one name would count as one holder.
var errNamesake = errors.New("a deleted workflow of the same name still holds it")

// Database has the rows of the locks that several installations share. Its methods may return a [PermanentError].
type Database interface {
	// Supply reads a lock as a waiter of the given rank finds it.
	Supply(ctx context.Context, lock permit.Lock, rank permit.Rank) (Supply, error)
	// Rows returns this installation's rows.
	Rows(ctx context.Context) ([]Row, error)
	// Write makes a change and, with its rows locked, calls confirm. It commits only if that succeeds,
	// so a deposed owner changes nothing. It fails with ErrBehind if a row of AddIfRoom finds no room.
	Write(ctx context.Context, change Change, confirm func() error) error
}

// Supply is a lock's limit, and what other installations have of it.
type Supply struct {
	Limit int
	// Holders names their holders.
	Holders []string
	// Ahead counts their waiters that come before the one who asks.
	Ahead int
}

// left returns how many permits that leaves for this installation.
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

// A Change is a set of writes to the rows. They are made in the order of its fields.
type Change struct {
	Remove []Row
	// AddIfRoom adds holders if their locks have room for them, and Add whether they have or not.
	AddIfRoom, Add []Row
}

func (t *ticket) row(lock permit.Lock, holder string) Row {
	return Row{Lock: lock, Key: permit.HolderName(t.key.Namespace, t.key.Name, holder), Priority: t.Priority, Created: t.Created}
}

func (t *ticket) heldRows(permits []permit.Permit) (rows []Row) {
	for _, p := range permits {
		if p.Lock.InDatabase() {
			row := t.row(p.Lock, p.Holder)
			row.Held = true
			rows = append(rows, row)
		}
	}
	return rows
}

func (t *ticket) waitingRows() (rows []Row) {
	for _, w := range t.Waiting {
		for _, lock := range w.Locks {
			if lock.InDatabase() {
				rows = append(rows, t.row(lock, permit.Workflow))
			}
		}
	}
	return rows
}

// rowChange returns what happens to a workflow's rows when its ticket goes from old to next, with the given permits newly granted.
func rowChange(old, next *ticket, granted []permit.Permit) Change {
	gained := without(next.Held, old.Held)
	change := Change{
		Remove:    old.heldRows(without(old.Held, next.Held)),
		AddIfRoom: next.heldRows(granted),
		Add:       next.heldRows(without(gained, union(granted))),
	}
	if before, after := old.waitingRows(), next.waitingRows(); !slices.Equal(before, after) {
		change.Remove, change.Add = append(change.Remove, before...), append(change.Add, after...)
	}
	return change
}

// heldByNamesake returns one of the database locks that another workflow of this name holds.
func (x *index) heldByNamesake(key store.Key, locks []permit.Lock) (permit.Lock, bool) {
	for _, lock := range locks {
		if !lock.InDatabase() {
			continue
		}
		for t := range x.locks[lock].holders {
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
func (s *ShardLocks) SyncDatabase(ctx context.Context) error {
	rows, err := s.options.Database.Rows(ctx)
	if err != nil {
		return err
	}
	change, noGrantSince := s.rowRepairs(rows)
	if len(change.Remove)+len(change.Add) == 0 {
		return nil
	}
	return s.options.Database.Write(ctx, change, func() error {
		_, err := s.commit(ctx, lease.Txn{If: noGrantSince})
		return err
	})
}

// rowRepairs compares the rows with the tickets. A holder's row that no ticket accounts for may be from a grant that the
// cache has yet to see. So the change may be made only under the conditions, which fail if there has been such a grant.
func (s *ShardLocks) rowRepairs(rows []Row) (change Change, noGrantSince []lease.Condition) {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.caughtUp || !c.granting() {
		return Change{}, nil
	}
	wanted := map[Row]Row{}
	for _, t := range c.tickets {
		for _, row := range append(t.heldRows(t.Held), t.waitingRows()...) {
			wanted[row.identity()] = row
		}
	}
	turns := map[string]bool{}
	for _, row := range rows {
		if _, ok := wanted[row.identity()]; ok {
			// The waiter's row with this key is not missing: either this is it, or a holder's row has taken its primary key.
			delete(wanted, Row{Lock: row.Lock, Key: row.Key})
			continue
		}
		// Argo's controller writes its rows under the same name as we do.
		if home, _, _ := row.Lock.Parts(); s.options.Sides.Of(home).Phase != split.Oarlock {
			continue
		}
		change.Remove = append(change.Remove, row)
		if row.Held {
			turns[turnKey(row.Lock)] = true
		}
	}
	for _, row := range wanted {
		// A holder's row that is missing may be a release that the cache has yet to see.
		if !row.Held {
			change.Add = append(change.Add, row)
		}
	}
	slices.SortFunc(change.Add, func(a, b Row) int { return cmp.Or(cmp.Compare(a.Lock, b.Lock), cmp.Compare(a.Key, b.Key)) })
	for _, key := range slices.Sorted(maps.Keys(turns)) {
		noGrantSince = append(noGrantSince, lease.Condition{Key: key, VersionBelow: c.turns[key] + 1})
	}
	return change, noGrantSince
}
