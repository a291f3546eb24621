package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/persistence/database"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// timeout bounds one read or write.
	timeout = time.Minute
	// expiryBatch bounds the workflows that one statement deletes, and so how long it holds locks.
	expiryBatch = 500

	nulMarker = "ARGO_POSTGRES_NULL_REPLACEMENT"
)

// withoutNUL replaces NUL, which PostgreSQL's jsonb cannot hold, by the marker that Argo Server expects.
// The first pair keeps an escaped backslash from being taken for the start of an escaped NUL.
var withoutNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, nulMarker)

// Scope is the part of a cluster's workflows that an installation answers for.
type Scope struct {
	InstanceID string
	// Namespace is empty for all.
	Namespace string
}

// Archive is one installation's part of a database.
type Archive struct {
	db       *database.DB
	settings *config.Persistence
	scope    Scope
}

// Open makes no request. The tables are set up at first use.
func Open(settings *config.Persistence, scope Scope, secrets database.Secrets) (*Archive, error) {
	db, err := database.Open(settings.Database, secrets, timeout)
	if err != nil {
		return nil, err
	}
	a := &Archive{db: db, settings: settings, scope: scope}
	if !settings.SkipMigration {
		db.Require(a.schema())
	}
	return a, nil
}

// Close closes the connections.
func (a *Archive) Close() { _ = a.db.Close() }

// Ready fails unless the server answers and the tables are set up.
func (a *Archive) Ready(ctx context.Context) error {
	return a.db.Use(ctx, a.db.PingContext)
}

// sql returns a statement as the server wants it, with the name of the table of nodes in place of {nodes}.
func (a *Archive) sql(statement string) string {
	return a.db.SQL(strings.ReplaceAll(statement, "{nodes}", a.settings.Server().TableName))
}

// Put archives a finished workflow with all its nodes, in place of an earlier run of it.
func (a *Archive) Put(ctx context.Context, o *store.Object) error {
	doc := store.Decode(o)
	wf := doc.Workflow
	if version := wf.Status.OffloadNodeStatusVersion; version != "" {
		nodes, err := a.LoadNodes(ctx, o.Key(), version)
		if err != nil {
			return err
		}
		// If they are lost, the rest is still worth keeping.
		doc.Restore(nodes)
	}
	metav1.SetMetaDataLabel(&wf.ObjectMeta, api.LabelArchiving, api.ArchivePersisted)
	text, err := doc.EncodeExpanded()
	if err != nil {
		return err
	}
	// At MySQL's default level, deleting rows that are not there locks the gaps, and writers deadlock.
	return a.db.Transact(ctx, sql.LevelReadCommitted, func(ctx context.Context, tx *sql.Tx) error {
		return a.replace(ctx, tx, wf, string(text))
	})
}

// replace inserts a workflow's row in place of that of an earlier run. It does nothing if a later run has one.
func (a *Archive) replace(ctx context.Context, tx *sql.Tx, wf *api.Workflow, text string) error {
	cluster, uid := a.settings.ClusterName, string(wf.UID)
	// MySQL has no zero time.
	started := cmp.Or(wf.Status.StartedAt.UTC(), wf.CreationTimestamp.UTC())
	finished := cmp.Or(wf.Status.FinishedAt.UTC(), started)
	if !a.db.MySQL {
		text = withoutNUL.Replace(text)
	}
	const own = " from argo_archived_workflows where clustername = ? and uid = ?"
	// The foreign key deletes its labels too.
	if _, err := tx.ExecContext(ctx, a.sql("delete"+own+" and finishedat <= ?"), cluster, uid, finished); err != nil {
		return err
	}
	var later int
	err := tx.QueryRowContext(ctx, a.sql("select count(*)"+own+" and finishedat > ?"), cluster, uid, finished).Scan(&later)
	if err != nil || later > 0 {
		return err
	}
	_, err = tx.ExecContext(ctx, a.sql(`insert into argo_archived_workflows
		(clustername, uid, instanceid, namespace, name, phase, creationtimestamp, startedat, finishedat, workflow)
		values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`),
		cluster, uid, a.scope.InstanceID, wf.Namespace, wf.Name, string(wf.Status.Phase),
		wf.CreationTimestamp.UTC(), started, finished, text)
	if err != nil {
		return err
	}
	var labels []any
	for _, name := range slices.Sorted(maps.Keys(wf.Labels)) {
		labels = append(labels, cluster, uid, name, wf.Labels[name])
	}
	// MySQL compares names without case, and two labels may differ in nothing else.
	_, err = tx.ExecContext(ctx, a.sql("insert into argo_archived_workflows_labels (clustername, uid, name, value) values "+
		repeat("(?, ?, ?, ?)", len(wf.Labels))+a.db.Either("", " on duplicate key update uid = uid")), labels...)
	return err
}

func repeat(item string, n int) string { return strings.Join(slices.Repeat([]string{item}, n), ", ") }

// LastSuccess returns the start and the end of the latest workflow in a namespace that had the label and succeeded.
// Both are zero if there is none. It does not set the tables up, as its callers cannot wait for that.
func (a *Archive) LastSuccess(ctx context.Context, namespace, label, value string) (started, finished time.Time, err error) {
	err = a.db.QueryRowContext(ctx, a.sql(`select startedat, finishedat from argo_archived_workflows w
		where clustername = ? and instanceid = ? and namespace = ? and phase = 'Succeeded' and exists
		(select 1 from argo_archived_workflows_labels l where l.clustername = w.clustername and l.uid = w.uid
		and l.name = ? and l.value = ?)
		order by startedat desc limit 1`), a.settings.ClusterName, a.scope.InstanceID, namespace, label, value).Scan(&started, &finished)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return started, finished, err
}

// Expire deletes the archived workflows that have outlived archiveTTL.
func (a *Archive) Expire(ctx context.Context, now time.Time) error {
	if a.settings.ArchiveTTL == 0 {
		return nil
	}
	const expired = " from argo_archived_workflows where clustername = ? and instanceid = ? and ? in ('', namespace) and finishedat < ?"
	args := []any{a.settings.ClusterName, a.scope.InstanceID, a.scope.Namespace, now.Add(-time.Duration(a.settings.ArchiveTTL)).UTC()}
	for {
		uids, err := a.db.Column(ctx, "select uid"+expired+" limit ?", append(args, expiryBatch)...)
		if err != nil || len(uids) == 0 {
			return err
		}
		batch := slices.Clone(args)
		for _, uid := range uids {
			batch = append(batch, uid)
		}
		if err := a.db.Run(ctx, "delete"+expired+" and uid in ("+repeat("?", len(uids))+")", batch...); err != nil {
			return err
		}
	}
}
