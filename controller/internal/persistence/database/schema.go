package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// lockID names the lock that lets one replica at a time change a schema.
const lockID = 0x6f61726c

// alreadyDone are MySQL's errors for a column or index that is there already, or is gone already.
// MySQL commits each change of a schema on its own, so after a crash one may be ahead of the version.
var alreadyDone = []uint16{1060, 1061, 1091}

// A Schema is some of Argo's tables, with Argo's numbers for their versions.
type Schema struct {
	// History is the table that holds the version.
	History string
	// Base makes the tables as they are at BaseVersion, which is the oldest that can be taken over.
	Base        []string
	BaseVersion int
	// Steps has the change that leads to each later version.
	Steps []string
}

// migrate brings the tables up to the schema's last version, and leaves a later one alone. Each step is committed
// by itself, so a table is locked for one step at a time, and a restart loses at most that step.
func (db *DB) migrate(ctx context.Context, schema *Schema) error {
	// The lock makes sure that no other replica takes a step at the same time.
	lock := fmt.Sprintf(db.Either("select pg_advisory_xact_lock(%d)", "do get_lock('%d', 86400)"), lockID)
	for done := false; !done; {
		err := db.transact(ctx, sql.LevelReadCommitted, func(ctx context.Context, tx *sql.Tx) (err error) {
			m := migration{schema, tx}
			if err := m.run(ctx, lock); err != nil {
				return err
			}
			done, err = m.step(ctx)
			// MySQL's lock outlasts a transaction, so it has to be unlocked. If that fails the connection is closed, which unlocks it too.
			if db.MySQL {
				err = errors.Join(err, m.run(ctx, "commit", fmt.Sprintf("do release_lock('%d')", lockID)))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("setting up the tables: %w", err)
		}
	}
	return nil
}

type migration struct {
	*Schema
	tx *sql.Tx
}

func (m migration) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		_, err := m.tx.ExecContext(ctx, statement)
		if refusal, ok := errors.AsType[*mysql.MySQLError](err); err != nil && (!ok || !slices.Contains(alreadyDone, refusal.Number)) {
			return err
		}
	}
	return nil
}

// step makes the tables, or takes them to their next version. It is done if they have the last.
func (m migration) step(ctx context.Context) (done bool, err error) {
	err = m.run(ctx, "create table if not exists "+m.History+" (schema_version int not null, primary key (schema_version))")
	if err != nil {
		return false, err
	}
	var version int
	switch err := m.tx.QueryRowContext(ctx, "select schema_version from "+m.History).Scan(&version); {
	case errors.Is(err, sql.ErrNoRows):
		return false, m.run(ctx, append(slices.Clone(m.Base), fmt.Sprintf("insert into %s values (%d)", m.History, m.BaseVersion))...)
	case err != nil:
		return false, err
	case version < m.BaseVersion:
		return false, fmt.Errorf("%s is at version %d, and %d is the oldest that can be taken over; run Argo's controller on it once",
			m.History, version, m.BaseVersion)
	case version-m.BaseVersion >= len(m.Steps):
		return true, nil
	}
	return false, m.run(ctx, m.Steps[version-m.BaseVersion], fmt.Sprintf("update %s set schema_version = %d", m.History, version+1))
}
