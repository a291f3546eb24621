package e2e

import (
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/dbtest"
)

func TestCommandsFindOffloadedAndArchivedWorkflows(t *testing.T) {
	fleet, server, ns := cluster.Fleet(t), dbtest.PostgreSQL(t), cluster.Namespace(t)
	persist(t, server, "found", "clusterName: ours")
	awaitDefaultLabel(t, fleet, cluster.Namespace(t), "database", "found")

	large := oversize(ns, "large", atOnce)
	awaitAlive(ns, large, "hold")
	ns.CatchUp(large)
	if ns.Workflow(large).Status.OffloadNodeStatusVersion == "" {
		t.Fatalf("it is not offloaded: %s", ns.Describe(large))
	}
	expectText(t, "the timeline", cluster.Oarlock(t, "timeline", large, "-n", ns.Name), "hold")

	ns.Signal(large, "hold", "go")
	awaitDeletion(ns, large)
	for _, args := range [][]string{{ns.Name + "/" + large}, {"@latest", "-n", ns.Name}, {"-l", api.LabelPhase + "=Succeeded", "-n", ns.Name}} {
		expectText(t, "the timeline", cluster.Oarlock(t, append([]string{"timeline"}, args...)...), "hold")
	}
}
