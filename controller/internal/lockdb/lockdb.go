package lockdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/database"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/permit"
)

const (
	// timeout bounds one read or transaction.
	timeout = 10 * time.Second
	// maxIdle is how long the server lets a frozen replica keep rows locked.
	maxIdle = "5s"
	// maxName is the length of the tables' column.
	maxName = 256
	// rolledBack is the class of the errors for a transaction that met another, and may be tried again.
	rolledBack = "40"
	// now is the time as the tables hold it.
	now = "(now() at time zone 'utc')"
)

// Tables is one installation's part of a database.
type Tables struct {
	db       *database.DB
	settings *config.Synchronization
}

// Open makes no request. The tables are set up at first use. Its errors are locks.Faults.
func Open(settings *config.Synchronization, secrets database.Secrets) (*Tables, error) {
	if settings == nil || settings.PostgreSQL == nil {
		return nil, locks.Fault("database locks need synchronization.postgresql in the controller's ConfigMap")
	}
	t, err := &Tables{settings: settings}, settings.Check()
	if err == nil {
		t.db, err = database.Open(settings.Database, secrets, timeout)
	}
	if err != nil {
		return nil, locks.Fault("synchronization in the controller's ConfigMap: " + err.Error())
	}
	if !settings.SkipMigration {
		t.db.Require(schema(settings))
	}
	return t, nil
}

func schema(s *config.Synchronization) database.Schema {
	table := func(name, columns string) string { return "create table if not exists " + name + " (" + columns + ")" }
	stateIndex := func(column string) string {
		return "create index istate_" + column + " on " + s.StateTableName + " (" + column + ")"
	}
	return database.Schema{History: "sync_schema_history", BaseVersion: -1, Steps: []string{
		table(s.LimitTableName, "name varchar(256) primary key, sizelimit int"),
		"create unique index ilimit_name on " + s.LimitTableName + " (name)",
		table(s.ControllerTableName, "controller varchar(64) primary key, time timestamp"),
		"create unique index icontroller_name on " + s.ControllerTableName + " (controller)",
		table(s.StateTableName, "name varchar(256), workflowkey varchar(256), controller varchar(64), held boolean, priority int, time timestamp, "+
			"primary key (name, workflowkey, controller)"),
		stateIndex("name"), stateIndex("workflowkey"), stateIndex("controller"), stateIndex("held"),
		// Only Argo's controllers use this one.
		table(s.LockTableName, "name varchar(256) primary key, controller varchar(64) not null, time timestamp"),
		"create unique index ilock_name on " + s.LockTableName + " (name)",
	}}
}

// Close closes the connections.
func (t *Tables) Close() { _ = t.db.Close() }

// Beat tells the other installations that this one's waiters still count.
func (t *Tables) Beat(ctx context.Context) error {
	return t.db.Run(ctx, "insert into "+t.settings.ControllerTableName+" (controller, time) values (?, "+now+") "+
		"on conflict (controller) do update set time = excluded.time", t.settings.ControllerName)
}

// fits reports whether the tables can hold a lock's name.
func fits(lock permit.Lock) bool {
	return utf8.RuneCountInString(lock.Row()) <= maxName && !strings.Contains(lock.Row(), "\x00")
}

// Supply implements locks.Database.
func (t *Tables) Supply(ctx context.Context, lock permit.Lock, rank permit.Rank) (supply locks.Supply, err error) {
	if !fits(lock) {
		return supply, locks.Fault(fmt.Sprintf("the name of a database lock has at most %d characters with its prefix and namespace, and no NUL", maxName))
	}
	s := t.settings
	err = t.db.Use(ctx, func(ctx context.Context) (err error) {
		if supply.Limit, err = t.limit(ctx, t.db.QueryRowContext, lock); err != nil {
			return err
		}
		// Argo orders equals at random, so giving way to one could leave both waiting.
		return t.db.QueryRowContext(ctx, "select count(*) from "+s.StateTableName+" where name = $1 and controller <> $2 and not held "+
			"and (priority > $3 or priority = $3 and time < $4) "+
			"and controller in (select controller from "+s.ControllerTableName+" where time > "+now+" - make_interval(secs => $5))",
			lock.Row(), s.ControllerName, rank.Priority, time.Unix(rank.Created, 0).UTC(), float64(s.InactiveControllerSeconds)).Scan(&supply.Ahead)
	})
	if err == nil {
		supply.Holders, err = t.db.Column(ctx, "select workflowkey || '@' || controller from "+s.StateTableName+
			" where name = ? and controller <> ? and held order by 1", lock.Row(), s.ControllerName)
	}
	if err != nil {
		return locks.Supply{}, err
	}
	return supply, nil
}

func (t *Tables) limit(ctx context.Context, query func(context.Context, string, ...any) *sql.Row, lock permit.Lock) (limit int, err error) {
	if lock.IsMutex() {
		return 1, nil
	}
	namespace, _, name := lock.Parts()
	err = query(ctx, "select greatest(sizelimit, 0) from "+t.settings.LimitTableName+" where name = $1", namespace+"/"+name).Scan(&limit)
	if errors.Is(err, sql.ErrNoRows) {
		err = locks.Fault(fmt.Sprintf("table %s has no limit for %s/%s", t.settings.LimitTableName, namespace, name))
	}
	return limit, err
}

// Rows implements locks.Database. It leaves their ranks out.
func (t *Tables) Rows(ctx context.Context) (all []locks.Row, err error) {
	err = t.db.Each(ctx, func(rows *sql.Rows) error {
		var name string
		var row locks.Row
		err := rows.Scan(&name, &row.Key, &row.Held)
		if lock, ok := permit.LockOfRow(name); ok {
			row.Lock = lock
			all = append(all, row)
		}
		return err
	}, "select name, workflowkey, held from "+t.settings.StateTableName+" where controller = ? and held is not null order by 1, 2", t.settings.ControllerName)
	return all, err
}

// Write implements locks.Database.
func (t *Tables) Write(ctx context.Context, change locks.Change, confirm func() error) error {
	level := sql.LevelReadCommitted
	if len(change.Claim) > 0 {
		level = sql.LevelSerializable
	}
	err := t.db.Transact(ctx, level, func(ctx context.Context, tx *sql.Tx) error {
		if err := (transaction{t, tx}).apply(ctx, change); err != nil {
			return err
		}
		return confirm()
	})
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, rolledBack) {
		return locks.ErrBehind
	}
	return err
}

type transaction struct {
	*Tables
	tx *sql.Tx
}

func (t transaction) apply(ctx context.Context, change locks.Change) error {
	if _, err := t.tx.ExecContext(ctx, "set local idle_in_transaction_session_timeout = '"+maxIdle+"'"); err != nil {
		return err
	}
	for _, part := range []struct {
		rows []locks.Row
		do   func(context.Context, locks.Row) error
	}{{change.Remove, t.remove}, {change.Claim, t.claim}, {change.Add, t.add}} {
		for _, row := range part.rows {
			if err := part.do(ctx, row); err != nil {
				return err
			}
		}
	}
	return nil
}

const sameRow = " where name = $1 and workflowkey = $2 and controller = $3 and held = $4"

// exec runs a statement whose first four parameters are those of sameRow, and reports whether it touched the row.
func (t transaction) exec(ctx context.Context, statement string, row locks.Row, more ...any) (bool, error) {
	// Nobody holds such a lock, but one may wait for it.
	if !fits(row.Lock) {
		return false, nil
	}
	result, err := t.tx.ExecContext(ctx, statement, append([]any{row.Lock.Row(), row.Key, t.settings.ControllerName, row.Held}, more...)...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func (t transaction) remove(ctx context.Context, row locks.Row) error {
	_, err := t.exec(ctx, "delete from "+t.settings.StateTableName+sameRow, row)
	return err
}

// add never turns a holder into a waiter.
func (t transaction) add(ctx context.Context, row locks.Row) error {
	_, err := t.exec(ctx, "insert into "+t.settings.StateTableName+" (name, workflowkey, controller, held, priority, time) values ($1, $2, $3, $4, $5, $6) "+
		"on conflict (name, workflowkey, controller) do update set held = true where excluded.held", row, row.Priority, time.Unix(row.Created, 0).UTC())
	return err
}

func (t transaction) claim(ctx context.Context, row locks.Row) error {
	// A read would not wait for a removal that is under way.
	if had, err := t.exec(ctx, "update "+t.settings.StateTableName+" set held = true"+sameRow, row); had || err != nil {
		return err
	}
	limit, err := t.limit(ctx, t.tx.QueryRowContext, row.Lock)
	if err != nil {
		return err
	}
	var holders int
	if err := t.tx.QueryRowContext(ctx, "select count(*) from "+t.settings.StateTableName+" where name = $1 and held", row.Lock.Row()).Scan(&holders); err != nil {
		return err
	}
	if holders >= limit {
		return locks.ErrBehind
	}
	return t.add(ctx, row)
}
