package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// baseVersion is the oldest version in Argo's schema_history that can be taken over. Argo 3.0 has it.
const baseVersion = 56

// lockID names the lock that lets one replica at a time change the schema.
const lockID = 0x6f61726c

// alreadyDone are MySQL's errors for a column or index that is there already, or is gone already.
// It commits each change of a schema on its own, so after a crash one may be ahead of the version.
var alreadyDone = []uint16{1060, 1061, 1091}

// base makes the tables as they are at baseVersion.
var base = []string{
	`create table if not exists {nodes} (
		uid varchar(128) not null, namespace varchar(256) not null, creationtimestamp timestamp default current_timestamp,
		clustername varchar(64) not null, version varchar(64) not null, nodes json not null,
		updatedat timestamp not null default current_timestamp, primary key (clustername, uid, version))`,
	`create table if not exists argo_archived_workflows (
		uid varchar(128) not null, name varchar(256) not null, phase varchar(25) not null, namespace varchar(256) not null, workflow json not null,
		startedat timestamp not null default current_timestamp, finishedat timestamp not null default current_timestamp,
		clustername varchar(64) not null, instanceid varchar(64) not null, primary key (clustername, uid))`,
	`create table if not exists argo_archived_workflows_labels (
		clustername varchar(64) not null, uid varchar(128) not null, name varchar(317) not null, value varchar(63) not null,
		primary key (clustername, uid, name),
		foreign key (clustername, uid) references argo_archived_workflows (clustername, uid) on delete cascade)`,
	"create index {nodes}_i1 on {nodes} (clustername, namespace, updatedat)",
	index("i1", "clustername, instanceid, namespace"),
	index("i2", "clustername, instanceid, finishedat"),
}

func index(name, columns string) string {
	return "create index argo_archived_workflows_" + name + " on argo_archived_workflows (" + columns + ")"
}

// steps returns the change that leads to each version after baseVersion. The numbers are Argo's.
func (a *Archive) steps() []string {
	const alter = "alter table argo_archived_workflows "
	drop := func(name string) string {
		return "drop index argo_archived_workflows_" + name + a.either("", " on argo_archived_workflows")
	}
	return []string{
		index("i3", "clustername, instanceid, name"),
		index("i4", "startedat"),
		"create index argo_archived_workflows_labels_i1 on argo_archived_workflows_labels (name, value)",
		a.either(alter+"alter workflow type jsonb", "do 0"),
		drop("i4"),
		index("i4", "clustername, startedat"),
		alter + "add creationtimestamp timestamp null",
		"update argo_archived_workflows set creationtimestamp = startedat where creationtimestamp is null",
		alter + a.either("alter creationtimestamp set", "modify creationtimestamp timestamp not null") + " default current_timestamp",
		index("i5", "creationtimestamp"),
		drop("i1"),
		index("i1", "clustername, instanceid, namespace, startedat desc"),
	}
}

// migrate brings the tables up to the last version that is known here, and leaves a later one alone.
func (a *Archive) migrate(ctx context.Context) (err error) {
	tx, err := a.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails only once the transaction is over.
	m := migration{a, tx}
	// MySQL's lock outlasts a transaction. If releasing it fails, the connection is closed, which does so too.
	err = m.run(ctx, fmt.Sprintf(a.either("select pg_advisory_xact_lock(%d)", "do get_lock('%d', 86400)"), lockID))
	if err == nil {
		if err = m.upgrade(ctx); a.db.MySQL {
			err = errors.Join(err, m.run(ctx, "commit", fmt.Sprintf("do release_lock('%d')", lockID)))
		}
	}
	if err != nil {
		return fmt.Errorf("setting up the tables: %w", err)
	}
	return tx.Commit()
}

type migration struct {
	*Archive
	tx *sql.Tx
}

func (m migration) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		_, err := m.tx.ExecContext(ctx, m.sql(statement))
		if refusal, ok := errors.AsType[*mysql.MySQLError](err); err != nil && (!ok || !slices.Contains(alreadyDone, refusal.Number)) {
			return err
		}
	}
	return nil
}

func (m migration) upgrade(ctx context.Context) error {
	err := m.run(ctx, "create table if not exists schema_history (schema_version int not null, primary key (schema_version))")
	if err != nil {
		return err
	}
	var version int
	switch err = m.tx.QueryRowContext(ctx, "select schema_version from schema_history").Scan(&version); {
	case errors.Is(err, sql.ErrNoRows):
		version = baseVersion
		err = m.run(ctx, append(slices.Clone(base), fmt.Sprintf("insert into schema_history values (%d)", version))...)
	case err == nil && version < baseVersion:
		err = fmt.Errorf("schema_history is at version %d, and %d is the oldest that can be taken over; run Argo's controller on it once", version, baseVersion)
	}
	for steps := m.steps(); err == nil && version-baseVersion < len(steps); version++ {
		err = m.run(ctx, steps[version-baseVersion], fmt.Sprintf("update schema_history set schema_version = %d", version+1))
	}
	return err
}
