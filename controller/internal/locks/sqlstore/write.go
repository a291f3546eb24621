package sqlstore

import (
	"context"
	"database/sql"
	"errors"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/persistence/database"
)

// maxIdleSeconds is how long the server lets a frozen replica keep rows locked.
const maxIdleSeconds = "5"

// Write implements locks.Database.
func (t *Tables) Write(ctx context.Context, change locks.Change, confirm func() error) error {
	level := sql.LevelReadCommitted
	if len(change.AddIfRoom) > 0 {
		level = sql.LevelSerializable
	}
	err := t.db.Transact(ctx, level, func(ctx context.Context, tx *sql.Tx) error {
		if err := (transaction{t, tx}).apply(ctx, change); err != nil {
			return err
		}
		return confirm()
	})
	if database.Conflicted(err) {
		return locks.ErrBehind
	}
	return err
}

type transaction struct {
	*Tables
	tx *sql.Tx
}

func (t transaction) apply(ctx context.Context, change locks.Change) error {
	// MySQL's limit outlasts the transaction. So the server closes this connection once it is idle, and the pool opens another.
	limitIdling := t.db.Either("set local idle_in_transaction_session_timeout = '"+maxIdleSeconds+"s'",
		"set session wait_timeout = "+maxIdleSeconds)
	if _, err := t.tx.ExecContext(ctx, limitIdling); err != nil {
		return err
	}
	for _, part := range []struct {
		rows []locks.Row
		do   func(context.Context, locks.Row) error
	}{{change.Remove, t.remove}, {change.AddIfRoom, t.addIfRoom}, {change.Add, t.add}} {
		for _, row := range part.rows {
			if err := part.do(ctx, row); err != nil {
				return err
			}
		}
	}
	return nil
}

// sameRow picks a row by the values that identify gives.
const sameRow = " where name = ? and workflowkey = ? and controller = ? and held = ?"

func (t transaction) identify(row locks.Row) []any {
	return []any{row.Lock.Row(), row.Key, t.settings.ControllerName, row.Held}
}

// exec runs a statement whose first parameters identify a row.
func (t transaction) exec(ctx context.Context, statement string, row locks.Row, more ...any) error {
	// A lock whose name does not fit has no rows. It is never granted, but a workflow may wait for it.
	if !fits(row.Lock) {
		return nil
	}
	_, err := t.tx.ExecContext(ctx, t.db.SQL(statement), append(t.identify(row), more...)...)
	return err
}

func (t transaction) remove(ctx context.Context, row locks.Row) error {
	return t.exec(ctx, "delete from "+t.settings.StateTableName+sameRow, row)
}

// add inserts a row. If its key is taken, a waiter becomes a holder, but a holder never becomes a waiter.
func (t transaction) add(ctx context.Context, row locks.Row) error {
	const insert = " (name, workflowkey, controller, held, priority, time) values (?, ?, ?, ?, ?, ?) "
	orUpdate := t.db.Either("on conflict (name, workflowkey, controller) do update set held = true where excluded.held",
		"on duplicate key update held = held or values(held)")
	return t.exec(ctx, "insert into "+t.settings.StateTableName+insert+orUpdate, row, row.Priority, timeOf(row.Created))
}

// addIfRoom inserts a holder's row unless it is there. It returns locks.ErrBehind if the lock is full.
func (t transaction) addIfRoom(ctx context.Context, row locks.Row) error {
	// A plain read would not wait for a removal that is under way.
	table := t.settings.StateTableName
	err := t.tx.QueryRowContext(ctx, t.db.SQL("select 1 from "+table+sameRow+" for update"), t.identify(row)...).Scan(new(int))
	if !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	limit, err := t.limit(ctx, t.tx.QueryRowContext, row.Lock)
	if err != nil {
		return err
	}
	var holders int
	err = t.tx.QueryRowContext(ctx, t.db.SQL("select count(*) from "+table+" where name = ? and held"), row.Lock.Row()).Scan(&holders)
	if err != nil {
		return err
	}
	if holders >= limit {
		return locks.ErrBehind
	}
	return t.add(ctx, row)
}
