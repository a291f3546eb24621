package database

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
)

// DB is a pool of connections to PostgreSQL, or else to MySQL.
type DB struct {
	*sql.DB
	MySQL bool

	// timeout bounds one Use, so that a server that hangs holds no worker for ever.
	timeout time.Duration
	// pending is the schema that has yet to be set up, if any.
	pending atomic.Pointer[Schema]
}

// Require makes the first Use set up a schema.
func (db *DB) Require(schema Schema) { db.pending.Store(&schema) }

// Use calls do once the tables are set up.
func (db *DB) Use(ctx context.Context, do func(context.Context) error) error {
	// A slow server is not a reconcile that hangs.
	defer watchdog.Request(ctx)()
	// This has no time-out, as an index over a large archive may take long to build.
	if schema := db.pending.Load(); schema != nil {
		if err := db.migrate(ctx, schema); err != nil {
			return err
		}
		db.pending.Store(nil)
	}
	ctx, cancel := context.WithTimeout(ctx, db.timeout)
	defer cancel()
	return do(ctx)
}

// Run carries out one statement.
func (db *DB) Run(ctx context.Context, statement string, args ...any) error {
	return db.Use(ctx, func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, db.SQL(statement), args...)
		return err
	})
}

// Each calls scan for each row of a query.
func (db *DB) Each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	return db.Use(ctx, func(ctx context.Context) error {
		rows, err := db.QueryContext(ctx, db.SQL(query), args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

// Column returns the values of a query that has one column.
func (db *DB) Column(ctx context.Context, query string, args ...any) (values []string, err error) {
	err = db.Each(ctx, func(rows *sql.Rows) error {
		values = append(values, "")
		return rows.Scan(&values[len(values)-1])
	}, query, args...)
	return values, err
}

// Transact calls do in a transaction, and commits that unless do fails.
func (db *DB) Transact(ctx context.Context, level sql.IsolationLevel, do func(context.Context, *sql.Tx) error) error {
	return db.Use(ctx, func(ctx context.Context) error { return db.transact(ctx, level, do) })
}

func (db *DB) transact(ctx context.Context, level sql.IsolationLevel, do func(context.Context, *sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails only once the transaction is over.
	if err := do(ctx, tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Conflicted reports whether the server undid a transaction because it met another, so that it may be tried again.
func Conflicted(err error) bool {
	const class = "40" // Of SQLSTATE: transaction rollback.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return strings.HasPrefix(refusal.Code, class)
	}
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && string(refusal.SQLState[:len(class)]) == class
}

// SQL returns a statement, in which each ? is a parameter, as the server wants it.
func (db *DB) SQL(statement string) string {
	for n := 1; !db.MySQL && strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", "$"+strconv.Itoa(n), 1)
	}
	return statement
}

// Either returns the text for this kind of server.
func (db *DB) Either(postgreSQL, mySQL string) string {
	if db.MySQL {
		return mySQL
	}
	return postgreSQL
}
