package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// persist points Argo's settings at a new database, and returns a connection to it. fields are more of the settings.
// A replica that has them labels its workflows "database", with that name.
func persist(t *testing.T, server *dbtest.Server, name, fields string) *sql.DB {
	db := server.Create(name)
	storeLogin(t)
	t.Cleanup(func() { setConfig(t, nil) })
	// Argo takes a value for a block only if it has a line break.
	setConfig(t, map[string]string{
		"persistence":      fmt.Sprintf("{archive: true, nodeStatusOffLoad: true, %s, %s}\n", server.Settings(name, "database"), fields),
		"workflowDefaults": "metadata: {labels: {database: " + name + "}}\n",
	})
	return db
}

// oversize is a workflow whose nodes outgrow an object however they are compressed. It then waits in its step "hold".
func oversize(ns *rig.Namespace, name, settings string) string {
	return ns.Submit(name, settings,
		`{name: main, steps: [[{name: noise, template: noise, withSequence: {count: 16}, `+passes("{{=sprig.randAlphaNum(100000)}}")+`}], [{name: hold, template: hold}]]}`,
		"{name: noise, suspend: {duration: '0'}, "+takesIn+"}", rig.Shell("hold", rig.Block))
}

const oversizeNodes = 20

func TestArchiveAndOffloading(t *testing.T) {
	fleet, server, ns := cluster.Fleet(t), dbtest.PostgreSQL(t), cluster.Namespace(t)
	db := persist(t, server, "archive", "archiveLabelSelector: {matchExpressions: [{key: scratch, operator: DoesNotExist}]}")
	awaitDefaultLabel(t, fleet, cluster.Namespace(t), "database", "archive")
	archived := func(name string) (wf api.Workflow) {
		for _, text := range column(t, db, "select workflow from argo_archived_workflows where name = '"+name+"'") {
			rig.Check(t, json.Unmarshal([]byte(text), &wf))
		}
		return wf
	}

	large := oversize(ns, "large", atOnce)
	awaitAlive(ns, large, "hold")
	ns.CatchUp(large)
	if wf := ns.Workflow(large); wf.Status.OffloadNodeStatusVersion == "" || len(wf.Status.Nodes) > 0 {
		t.Fatalf("it is not offloaded: %s", ns.Describe(large))
	}

	// With the database down, only what is not to be archived goes.
	server.Stop()
	small, scratch := ns.Submit("small", atOnce, instant), ns.Submit("scratch", atOnce+", workflowMetadata: {labels: {scratch: a}}", instant)
	// A write by somebody else makes the owner read the nodes again.
	_, err := ns.WorkflowAPI.Patch(t.Context(), large, types.MergePatchType, []byte(`{"metadata":{"labels":{"poked":"a"}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	ns.Signal(large, "hold", "go")
	ns.Expect(small, api.Succeeded)
	awaitDeletion(ns, scratch)
	awaitDeletion(ns, ns.Submit("later", atOnce+", workflowMetadata: {labels: {scratch: a}}", instant))
	expectExisting(t, ns, small, large)

	server.Start()
	for name, nodes := range map[string]int{small: 1, large: oversizeNodes} {
		awaitDeletion(ns, name)
		if wf := archived(name); wf.Status.Phase != api.Succeeded || len(wf.Status.Nodes) != nodes {
			t.Errorf("the archive has %s as %q, with %d nodes", name, wf.Status.Phase, len(wf.Status.Nodes))
		}
	}
	ns.ExpectRuns(large, rig.Runs{"hold": 1})
	if archived(scratch).Name != "" {
		t.Error("the selector was not heeded")
	}

	// An estimate comes from the archive once the last success has left the cluster.
	earlier := fromTemplate(ns, "t", atOnce, "1")
	awaitDeletion(ns, earlier.Name)
	execute(t, db, "update argo_archived_workflows_labels set value = 'unseen' where value = 't'")
	// No workflow waits long for one. These fail, and so give none themselves.
	rig.Await(t, "an estimate", func() bool {
		return fromTemplate(ns, "unseen", "activeDeadlineSeconds: 0", "0").Status.EstimatedDuration == secondsTaken(earlier)
	})

	// A retry replaces what was archived.
	flaky := ns.Submit("flaky", "", rig.Shell("main", rig.FailOnce))
	for _, phase := range []api.Phase{api.Failed, api.Succeeded} {
		ns.Await(flaky, "the archive", func(wf invariants.Workflow) bool {
			return wf.Status.Phase == phase && wf.Labels[api.LabelArchiving] == api.ArchiveDone
		})
		if got := archived(flaky).Status.Phase; got != phase {
			t.Errorf("the archive says %s, want %s", got, phase)
		} else if phase == api.Failed {
			ns.Do(flaky, client.Action{Verb: client.Retry})
		}
	}

	// New settings bring a round of clean-up forward.
	execute(t, db, "update argo_workflows set updatedat = '2020-01-01'", "update argo_archived_workflows set finishedat = '2020-01-01' where name = 'small'")
	setConfig(t, map[string]string{"persistence": "{archive: true, archiveTTL: 30d, " + server.Settings("archive", "database") + "}"})
	rig.Await(t, "the clean-up of the database", func() bool {
		names := column(t, db, "select name from argo_archived_workflows")
		return len(column(t, db, "select uid from argo_workflows")) == 0 && !slices.Contains(names, small) && slices.Contains(names, large)
	})
}
