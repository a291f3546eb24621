package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const awaitsResume = "{name: main, suspend: {}}"

// argoController runs Argo's controller for one namespace, with a ConfigMap of its own.
func argoController(t *testing.T, ns *rig.Namespace, settings map[string]string) (stop func()) {
	settings["metricsConfig"] = "enabled: false\n"
	_, err := cluster.Kube.CoreV1().ConfigMaps(local.Namespace).Apply(t.Context(),
		corev1.ConfigMap(ns.Name, local.Namespace).WithData(settings), metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
	return serve(t, []string{"LEADER_ELECTION_DISABLE=true", "DEFAULT_REQUEUE_TIME=1s"}, program(t, "OARLOCK_TEST_ARGO_CONTROLLER"),
		"--configmap", ns.Name, "--namespaced", "--managed-namespace", ns.Name, "--executor-image", "unused")
}

func awaitRunning(ns *rig.Namespace, name string) { awaitPhase(ns, name, name, api.Running) }

func TestArgoAndOarlockShareADatabaseLock(t *testing.T) {
	program(t, "OARLOCK_TEST_ARGO_CONTROLLER")
	t.Run("postgresql", func(t *testing.T) { shareWithArgo(t, dbtest.PostgreSQL(t)) })
	t.Run("mysql", func(t *testing.T) { shareWithArgo(t, dbtest.MySQL(t)) })
}

func shareWithArgo(t *testing.T, server *dbtest.Server) {
	fleet, ours, theirs := cluster.Fleet(t), cluster.Namespace(t), cluster.Namespace(t)
	theirs.Client = client.Replay{Workflows: theirs.WorkflowAPI, Pods: theirs.PodAPI} // The CLI would need the instance ID.
	fresh, db := server.Create("fresh"), server.Create("locks")
	shareLocks(t, fleet, server, fresh, "fresh")
	argoController(t, theirs, map[string]string{"instanceID": "argo", "synchronization": lockSettings(server, "locks", "there")})
	rig.Await(t, "Argo's heartbeat", func() bool { return db.QueryRow("select 1 from sync_controller").Scan(new(int)) == nil })
	if got, want := schemaOf(t, server, fresh, "sync_schema_history"), schemaOf(t, server, db, "sync_schema_history"); !slices.Equal(got, want) {
		t.Errorf("Oarlock's schema is\n%s\nand Argo's\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	shareLocks(t, fleet, server, db, "locks")
	execute(t, db, "insert into sync_limit values ('shared/s', 1)")

	// They alternate, by priority.
	sides := []*rig.Namespace{theirs, ours, theirs, ours}
	for i, ns := range sides {
		wf := ns.Object(fmt.Sprint("w", i), fmt.Sprintf("priority: %d, %s", -i, takesShared), awaitsResume)
		if ns == theirs {
			wf.SetLabels(map[string]string{api.LabelInstanceID: "argo"})
		}
		if name := ns.Create(wf); i == 0 {
			awaitRunning(ns, name)
		} else {
			awaitQueued(ns, name)
		}
	}
	for i, ns := range sides {
		name := fmt.Sprint("w", i)
		awaitRunning(ns, name)
		if holders := column(t, db, "select workflowkey from sync_state where held"); !slices.Equal(holders, []string{ns.Name + "/" + name}) {
			t.Errorf("%q hold the lock while %s runs", holders, name)
		}
		ns.Do(name, client.Action{Verb: client.Resume})
		ns.Expect(name, api.Succeeded)
	}
}

func TestALockThatArgoGrantedStaysHeld(t *testing.T) {
	program(t, "OARLOCK_TEST_ARGO_CONTROLLER")
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	for _, r := range fleet.Running() {
		r.Kill()
	}
	stop := argoController(t, ns, map[string]string{})
	awaitRunning(ns, ns.Submit("holder", "priority: -1, "+takesMutex, awaitsResume))
	var waiters []string
	for i := range 8 {
		waiters = append(waiters, ns.Submit(fmt.Sprint("w", i), takesMutex, instant))
	}
	awaitQueued(ns, waiters...)
	stop()

	awaitTickets(t, fleet.OwnEtcd(t, 3).Client(), 9)
	last := ns.Submit("last", "synchronization: {mutexes: [{name: other}]}", instant)
	ns.Expect(last, api.Succeeded) // So granting has begun.
	for _, name := range waiters {
		if wf := ns.Await(name, "a replica's write", func(wf invariants.Workflow) bool { return writer(wf) != "" }); wf.Status.Phase != api.Pending {
			t.Errorf("%s is %s while the mutex is held", name, wf.Status.Phase)
		}
	}
	ns.Do("holder", client.Action{Verb: client.Resume})
	expectVisits(t, ns, 1, waiters...)
}
