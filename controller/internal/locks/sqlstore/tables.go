package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/persistence/database"
)

const (
	// timeout bounds one read or transaction.
	timeout = 10 * time.Second
	// maxName is the length of the column that holds a lock's name.
	maxName = 256
)

// Tables is one installation's part of a database.
type Tables struct {
	db       *database.DB
	settings *config.Synchronization
}

// Open makes no request. The tables are set up at first use. Its errors are of type locks.PermanentError.
func Open(settings *config.Synchronization, secrets database.Secrets) (*Tables, error) {
	if settings == nil || settings.Server() == nil {
		return nil, locks.PermanentError(
			"database locks need synchronization.postgresql or synchronization.mysql in the controller's ConfigMap")
	}
	t := &Tables{settings: settings}
	err := settings.Check()
	if err == nil {
		t.db, err = database.Open(settings.Database, secrets, timeout)
	}
	if err != nil {
		return nil, locks.PermanentError("synchronization in the controller's ConfigMap: " + err.Error())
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
		table(s.StateTableName, "name varchar(256), workflowkey varchar(256), controller varchar(64), held boolean, "+
			"priority int, time timestamp, primary key (name, workflowkey, controller)"),
		stateIndex("name"), stateIndex("workflowkey"), stateIndex("controller"), stateIndex("held"),
		// Only Argo's controllers use this one.
		table(s.LockTableName, "name varchar(256) primary key, controller varchar(64) not null, time timestamp"),
		"create unique index ilock_name on " + s.LockTableName + " (name)",
	}}
}

// Close closes the connections.
func (t *Tables) Close() { _ = t.db.Close() }

// Heartbeat tells the other installations that this one's waiters still count.
func (t *Tables) Heartbeat(ctx context.Context) error {
	// Argo's controllers also write and judge heartbeats by their own clocks.
	now := time.Now().UTC()
	return t.db.Run(ctx, "insert into "+t.settings.ControllerTableName+" (controller, time) values (?, ?) "+
		t.db.Either("on conflict (controller) do update set", "on duplicate key update")+" time = ?", t.settings.ControllerName, now, now)
}

// fits reports whether the tables can hold a lock's name.
func fits(lock permit.Lock) bool {
	return utf8.RuneCountInString(lock.Row()) <= maxName && !strings.Contains(lock.Row(), "\x00")
}

// timeOf returns a Unix time as the tables hold it. MySQL's timestamp has no room for the first hours of 1970.
func timeOf(seconds int64) time.Time { return time.Unix(max(seconds, 24*60*60), 0).UTC() }

// Supply implements locks.Database.
func (t *Tables) Supply(ctx context.Context, lock permit.Lock, rank permit.Rank) (supply locks.Supply, err error) {
	if !fits(lock) {
		return supply, locks.PermanentError(fmt.Sprintf(
			"the name of a database lock has at most %d characters with its prefix and namespace, and no NUL", maxName))
	}
	s := t.settings
	err = t.db.Use(ctx, func(ctx context.Context) (err error) {
		if supply.Limit, err = t.limit(ctx, t.db.QueryRowContext, lock); err != nil {
			return err
		}
		// A waiter of equal rank is not ahead. Argo orders equals at random, so giving way to one could leave both waiting.
		ahead := "select count(*) from " + s.StateTableName + " where name = ? and controller <> ? and not held " +
			"and (priority > ? or priority = ? and time < ?) " +
			"and controller in (select controller from " + s.ControllerTableName + " where time > ?)"
		aliveSince := time.Now().UTC().Add(-time.Duration(s.InactiveControllerSeconds) * time.Second)
		return t.db.QueryRowContext(ctx, t.db.SQL(ahead),
			lock.Row(), s.ControllerName, rank.Priority, rank.Priority, timeOf(rank.Created), aliveSince).Scan(&supply.Ahead)
	})
	if err == nil {
		// MySQL usually takes two names that differ only in case for one lock, while etcd has them as two.
		// So this installation's holders under another spelling are counted here, as if they were another's.
		exactName := t.db.Either("name", "convert(name using utf8mb4) collate utf8mb4_bin")
		supply.Holders, err = t.db.Column(ctx, "select concat(workflowkey, '@', controller) from "+s.StateTableName+
			" where name = ? and held and (controller <> ? or "+exactName+" <> ?) order by 1", lock.Row(), s.ControllerName, lock.Row())
	}
	if err != nil {
		return locks.Supply{}, err
	}
	return supply, nil
}

// queryRow is QueryRowContext of a pool or of a transaction.
type queryRow func(context.Context, string, ...any) *sql.Row

func (t *Tables) limit(ctx context.Context, run queryRow, lock permit.Lock) (limit int, err error) {
	if lock.IsMutex() {
		return 1, nil
	}
	namespace, _, name := lock.Parts()
	query := "select greatest(coalesce(sizelimit, 0), 0) from " + t.settings.LimitTableName + " where name = ?"
	err = run(ctx, t.db.SQL(query), namespace+"/"+name).Scan(&limit)
	if errors.Is(err, sql.ErrNoRows) {
		err = locks.PermanentError(fmt.Sprintf("table %s has no limit for %s/%s", t.settings.LimitTableName, namespace, name))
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
	}, "select name, workflowkey, held from "+t.settings.StateTableName+" where controller = ? and held is not null order by 1, 2",
		t.settings.ControllerName)
	return all, err
}
