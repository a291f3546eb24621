package e2e

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const takesShared = "synchronization: {semaphores: [{database: {key: s}, namespace: shared}]}"

// lockSettings is the key synchronization of Argo's ConfigMap. Argo takes a value for a block only if it has a line break.
func lockSettings(server *dbtest.Server, database, controller string) string {
	return fmt.Sprintf("{controllerName: %s, pollSeconds: 1, %s}\n", controller, server.Settings(database, "database"))
}

// shareLocks has the replicas keep database locks in a database that exists, and returns once they have set it up.
func shareLocks(t *testing.T, fleet *rig.Fleet, server *dbtest.Server, db *sql.DB, name string) {
	storeLogin(t)
	configure(t, fleet, cluster.Namespace(t), map[string]string{"synchronization": lockSettings(server, name, "here")})
	rig.Await(t, "a heartbeat", func() bool {
		return db.QueryRow("select 1 from sync_controller where controller = 'here'").Scan(new(int)) == nil
	})
}

// The test plays another installation, by its rows.
func TestDatabaseLocks(t *testing.T) {
	fleet, server, ns := cluster.Fleet(t), dbtest.PostgreSQL(t), cluster.Namespace(t)
	expectText(t, "the message", ns.Expect(ns.Submit("early", takesShared, instant), api.Failed).Status.Message, "synchronization.postgresql")
	db := server.Create("locks")
	shareLocks(t, fleet, server, db, "locks")
	expectText(t, "the message", ns.Expect(ns.Submit("unlimited", takesShared, instant), api.Failed).Status.Message, "no limit for shared/s")
	awaitRows := func(want ...string) {
		t.Helper()
		rig.Await(t, fmt.Sprintf("the rows %q", want), func() bool {
			return slices.Equal(want, column(t, db, "select split_part(workflowkey, '/', 2) || ' ' || held from sync_state where controller = 'here' order by 1"))
		})
	}
	execute(t, db, "insert into sync_limit values ('shared/s', 2)", "insert into sync_controller values ('there', now() at time zone 'utc')",
		"insert into sync_state values ('sem/shared/s', 'ns/holder', 'there', true, 0, '2020-01-01'), ('sem/shared/s', 'ns/waiter', 'there', false, 0, '2020-01-01')")

	// The free permit is the other's waiter's, unless one of ours has priority.
	blocks := rig.Visit(rig.Block)
	awaitQueued(ns, ns.Submit("a", takesShared, rig.Shell("main", blocks)), ns.Submit("b", "", rig.Shell("main", blocks, takesShared)))
	if status := ns.Workflow("a").Status; !slices.Equal(status.Synchronization.Semaphore.Waiting[0].Holders, []string{"ns/holder@there"}) ||
		status.Message != "Waiting for shared/Database/s lock (sem/shared/s). Lock status: 2/2" {
		t.Errorf("the waiter has %q and %+v", status.Message, status.Synchronization)
	}
	awaitAlive(ns, ns.Submit("urgent", "priority: 1, "+takesShared, rig.Shell("main", blocks)), "main")
	awaitRows("a false", "b false", "urgent true")

	// What Argo's controllers drop comes back, and what a crash has left goes.
	execute(t, db, "delete from sync_state where not held", "insert into sync_state values ('mtx/shared/m', 'ns/gone', 'here', true, 0, now())")
	awaitRows("a false", "b false", "urgent true")

	// With the database down nothing is granted, and what is released meanwhile is not lost.
	server.Stop()
	ns.Signal("urgent", "main", "go")
	ns.Expect("urgent", api.Succeeded)
	ns.Await("a", "the cause", func(wf invariants.Workflow) bool { return strings.Contains(wf.Status.Message, "lock: ") })
	server.Start()
	awaitAlive(ns, "a", "main")
	awaitRows("a true", "b false")
	execute(t, db, "delete from sync_state where controller = 'there'")
	awaitAlive(ns, "b", "main")

	// A workflow of the same name would share the row of one whose pod still runs.
	execute(t, db, "update sync_limit set sizelimit = 9")
	lingers := rig.Shell("main", `trap '' TERM; `+rig.Block)
	awaitAlive(ns, ns.Submit("twin", takesShared, lingers), "main")
	ns.Do("twin", client.Action{Verb: client.Delete})
	awaitDeletion(ns, "twin")
	ns.Submit("twin", takesShared, instant)
	ns.Await("twin", "its namesake", func(wf invariants.Workflow) bool { return strings.Contains(wf.Status.Message, "of the same name") })
	for _, name := range []string{"a", "b", "twin"} {
		ns.Signal(name, "main", "go")
		ns.Expect(name, api.Succeeded)
	}
	awaitRows()
	expectOrder(t, expectVisits(t, ns, 2), "urgent", "a", "b")
}

func TestADatabaseLockOnMariaDB(t *testing.T) {
	fleet, server, ns := cluster.Fleet(t), dbtest.MariaDB(t), cluster.Namespace(t)
	db := server.Create("locks")
	shareLocks(t, fleet, server, db, "locks")
	execute(t, db, "insert into sync_limit values ('shared/s', 1)",
		"insert into sync_state values ('sem/shared/s', 'ns/holder', 'there', true, 0, '2020-01-01'), ('mtx/shared/m', 'ns/gone', 'here', true, 0, '2020-01-01')")
	awaitQueued(ns, ns.Submit("a", takesShared, instant))
	execute(t, db, "delete from sync_state where controller = 'there'")
	ns.Expect("a", api.Succeeded)
	rig.Await(t, "every row to go", func() bool { return len(column(t, db, "select name from sync_state")) == 0 })
}
