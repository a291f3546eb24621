package archive

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/dbtest"
)

// lastVersion is that of Argo 4.1.2's schema.
const lastVersion = "68"

var noon = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)

func TestOnRealServers(t *testing.T) {
	for kind, start := range map[string]func(testing.TB) *dbtest.Server{
		"postgresql": dbtest.PostgreSQL, "mysql": dbtest.MySQL, "mariadb": dbtest.MariaDB,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			for name, test := range map[string]func(*fixture){
				"setup": replicasSetUpTogether, "upgrade": olderSchemasAreTakenOver, "put": workflowsAreKeptWhole,
				"order": theLaterRunWins, "expiry": onlyOurOldWorkflowsExpire, "nodes": onlyUnusedNodesAreDeleted,
				"success": theLastSuccessIsFound, "each": allOursAreRead,
			} {
				t.Run(name, func(t *testing.T) {
					test(&fixture{T: t, server: server, name: "test_" + name, db: server.Create("test_" + name)})
				})
			}
		})
	}
}

// fixture is an empty database.
type fixture struct {
	*testing.T
	server *dbtest.Server
	name   string
	db     *sql.DB
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) open(scope Scope) *Archive {
	text := "{archive: true, archiveTTL: 7d, " + f.server.Settings(f.name, "login") + "}"
	cfg, _, err := config.Parse(map[string]string{"persistence": text}, config.Settings{})
	f.check(err)
	a, err := Open(cfg.Persistence, scope, dbtest.Login{})
	f.check(err)
	f.Cleanup(a.Close)
	return a
}

// expect checks the one column that a query gives.
func (f *fixture) expect(a *Archive, query string, want ...string) {
	f.Helper()
	got, err := a.db.Column(f.Context(), a.sql(query))
	if f.check(err); !slices.Equal(got, want) {
		f.Errorf("%s gives %q, want %q", query, got, want)
	}
}

func (f *fixture) workflow(namespace, name string, status api.Status) *store.Object {
	meta := metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(noon),
		Labels: map[string]string{api.LabelPhase: string(status.Phase)},
	}
	text, err := json.Marshal(api.Workflow{ObjectMeta: meta, Status: status})
	f.check(err)
	return &store.Object{ObjectMeta: meta, JSON: text}
}

func ended(phase api.Phase, after time.Duration) api.Status {
	return api.Status{Phase: phase, FinishedAt: metav1.NewTime(noon.Add(after))}
}

func allOursAreRead(f *fixture) {
	ours, want := f.open(Scope{Namespace: "ns"}), []string{}
	for i := range 2*readBatch + 1 {
		status := ended(api.Failed, time.Hour)
		status.Message = "a\x00b"
		want = append(want, fmt.Sprintf("w%02d", i))
		f.check(ours.Put(f.Context(), f.workflow("ns", want[i], status)))
	}
	f.check(ours.Put(f.Context(), f.workflow("ns", "old", ended(api.Failed, -time.Hour))))
	f.check(ours.Put(f.Context(), f.workflow("other", "elsewhere", ended(api.Failed, time.Hour))))
	f.check(f.open(Scope{InstanceID: "other"}).Put(f.Context(), f.workflow("ns", "theirs", ended(api.Failed, time.Hour))))
	var got []string
	f.check(ours.Each(f.Context(), noon, func(data []byte) {
		var wf api.Workflow
		if f.check(json.Unmarshal(data, &wf)); wf.Status.Message == "a\x00b" || wf.Status.Message == "" {
			got = append(got, wf.Name)
		}
	}))
	if !slices.Equal(got, want) {
		f.Errorf("got %v", got)
	}
}

func replicasSetUpTogether(f *fixture) {
	var group errgroup.Group
	for i := range 8 {
		a, wf := f.open(Scope{}), f.workflow("ns", fmt.Sprint(i), ended(api.Succeeded, 0))
		group.Go(func() error { return a.Put(f.Context(), wf) })
	}
	f.check(group.Wait())
	a := f.open(Scope{})
	f.expect(a, "select schema_version from schema_history", lastVersion)
	f.expect(a, "select count(*) from argo_archived_workflows", "8")
}

func olderSchemasAreTakenOver(f *fixture) {
	a := f.open(Scope{})
	run := func(statements ...string) {
		for _, statement := range statements {
			_, err := f.db.Exec(a.sql(statement))
			f.check(err)
		}
	}
	run("create table schema_history (schema_version int not null)", "insert into schema_history values (30)")
	if err := a.Ready(f.Context()); err == nil || !strings.Contains(err.Error(), "version 30") {
		f.Errorf("a schema that is too old gives %v", err)
	}
	run(base...)
	run(fmt.Sprint("update schema_history set schema_version = ", baseVersion),
		"insert into argo_archived_workflows values ('u', 'old', 'Failed', 'ns', '{}', '2020-01-02 03:04:05', '2020-01-02 03:04:06', 'default', '')")
	if a.db.MySQL {
		run(a.schema().Steps[0]) // As a crash would leave it.
	}
	f.expect(a, "select name from argo_archived_workflows where creationtimestamp = startedat", "old")
	f.expect(a, "select schema_version from schema_history", lastVersion)

	run("update schema_history set schema_version = 99")
	f.expect(f.open(Scope{}), "select schema_version from schema_history", "99")
}

func workflowsAreKeptWhole(f *fixture) {
	const message = "NUL \x00, no NUL \\u0000, '?; -- 🚣"
	a := f.open(Scope{})
	nodes, err := json.Marshal(map[string]api.Node{"n": {ID: "n", Message: message}})
	f.check(err)
	compressed, offloaded := ended(api.Failed, 0), ended(api.Failed, 0)
	compressed.CompressedNodes = api.CompressNodes(nodes)
	offloaded.OffloadNodeStatusVersion, err = a.SaveNodes(f.Context(), store.Key{Namespace: "ns", UID: "offloaded"}, nodes)
	f.check(err)
	f.check(a.Put(f.Context(), f.workflow("ns", "compressed", compressed)))
	f.check(a.Put(f.Context(), f.workflow("ns", "offloaded", offloaded)))

	texts, err := a.db.Column(f.Context(), "select workflow from argo_archived_workflows")
	if f.check(err); len(texts) != 2 {
		f.Fatalf("%d rows", len(texts))
	}
	for _, text := range texts {
		var wf api.Workflow
		f.check(json.Unmarshal([]byte(strings.ReplaceAll(text, "ARGO_POSTGRES_NULL_REPLACEMENT", `\u0000`)), &wf))
		if s := wf.Status; s.Nodes["n"] == nil || s.Nodes["n"].Message != message || s.CompressedNodes+s.OffloadNodeStatusVersion != "" {
			f.Error(text)
		}
	}
	f.expect(a, "select value from argo_archived_workflows_labels where uid = 'offloaded' order by name", "Failed", api.ArchivePersisted)
}

func theLaterRunWins(f *fixture) {
	a, first, retried := f.open(Scope{}), ended(api.Failed, 0), ended(api.Succeeded, time.Minute)
	for _, status := range []api.Status{first, first, retried, first} {
		f.check(a.Put(f.Context(), f.workflow("ns", "w", status)))
	}
	f.expect(a, "select phase from argo_archived_workflows", "Succeeded")
	f.expect(a, "select value from argo_archived_workflows_labels order by name", "Succeeded", api.ArchivePersisted)
}

func onlyOurOldWorkflowsExpire(f *fixture) {
	a := f.open(Scope{Namespace: "ns"})
	f.check(a.Put(f.Context(), f.workflow("ns", "old", ended(api.Succeeded, 0))))
	f.check(a.Put(f.Context(), f.workflow("ns", "young", ended(api.Succeeded, time.Hour))))
	f.check(a.Put(f.Context(), f.workflow("other", "elsewhere", ended(api.Succeeded, 0))))
	f.check(f.open(Scope{InstanceID: "other"}).Put(f.Context(), f.workflow("ns", "theirs", ended(api.Succeeded, 0))))
	later := noon.Add(7*24*time.Hour + time.Minute)
	f.check(a.Expire(f.Context(), later))
	f.expect(a, "select name from argo_archived_workflows order by name", "elsewhere", "theirs", "young")
	f.check(f.open(Scope{}).Expire(f.Context(), later))
	f.expect(a, "select distinct uid from argo_archived_workflows_labels order by uid", "theirs", "young")
}

// existing is the workflows that DeleteUnusedNodes is to take for a cluster's.
type existing []*store.Object

func (e existing) Get(_ context.Context, _ store.Resource, _, name string) (*store.Object, error) {
	return e[slices.IndexFunc(e, func(wf *store.Object) bool { return wf.Name == name })], nil
}

func (e existing) EachWorkflow(_ context.Context, _, _ string, _ bool, visit func(*store.Object)) (store.Version, error) {
	for _, wf := range e {
		visit(wf)
	}
	return 0, nil
}

func onlyUnusedNodesAreDeleted(f *fixture) {
	a := f.open(Scope{})
	save := func(uid types.UID, nodes string) string {
		version, err := a.SaveNodes(f.Context(), store.Key{Namespace: "ns", UID: uid}, []byte(nodes))
		f.check(err)
		return version
	}
	save("gone", "1")
	save("busy", "2")
	save("busy", "3")
	busy, idle := save("busy", "4"), save("idle", "5")
	f.check(a.db.Run(f.Context(), a.sql("update {nodes} set updatedat = '2020-01-01 00:00:00'")))
	// These are about to be committed.
	save("busy", "3")
	save("busy", "6")

	f.check(a.DeleteUnusedNodes(f.Context(), time.Hour, existing{
		f.workflow("ns", "busy", api.Status{OffloadNodeStatusVersion: busy}),
		f.workflow("ns", "idle", api.Status{OffloadNodeStatusVersion: idle}),
	}))
	f.expect(a, "select concat(nodes) as n from {nodes} order by n", "3", "4", "5", "6")
	if nodes, err := a.LoadNodes(f.Context(), store.Key{UID: "gone"}, busy); nodes != nil || err != nil {
		f.Errorf("a version that is not there gives %q, %v", nodes, err)
	}
}

func theLastSuccessIsFound(f *fixture) {
	a := f.open(Scope{})
	for i, run := range []struct {
		namespace string
		phase     api.Phase
	}{{"ns", api.Succeeded}, {"ns", api.Succeeded}, {"ns", api.Failed}, {"other", api.Succeeded}} {
		status := ended(run.phase, time.Hour)
		status.StartedAt.Time = noon.Add(time.Duration(i) * time.Minute)
		wf := f.workflow(run.namespace, fmt.Sprint(i), status)
		wf.Labels["from"] = "t"
		f.check(a.Put(f.Context(), wf))
	}
	for value, want := range map[string]time.Duration{"t": 59 * time.Minute, "u": 0} {
		if started, finished, err := a.LastSuccess(f.Context(), "ns", "from", value); err != nil || finished.Sub(started) != want {
			f.Errorf("%s ran from %s to %s (%v), want %s", value, started, finished, err, want)
		}
	}
}
