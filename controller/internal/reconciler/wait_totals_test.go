package reconciler

import (
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
)

func TestAWaitKeepsItsAgeUnderANewOwner(t *testing.T) {
	o := submit(t).claim()
	defer metrics.RegisterCollector(func(r metrics.Reading) {
		totals := observe.WaitTotals{}
		o.reconciler.AddWaits(totals)
		totals.Collect(r, o.Now())
	})()
	expectAge := func(least time.Duration) {
		t.Helper()
		got := readings(t)
		if got["oarlock_workflows_waiting_by_cause"] != 1 || got["oarlock_workflow_oldest_wait_seconds"] < (least-time.Second).Seconds() {
			t.Errorf("after %s, got %v", least, got)
		}
	}
	o.work()
	o.patchPod("a", `{"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node"}]}}`, "status")
	o.work()
	o.skew += time.Hour
	expectAge(time.Hour)
	o = o.claim()
	o.work()
	expectAge(time.Hour)

	o.bind("a")
	o.patchPod("a", `{"status": {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"running": {"startedAt": "`+
		o.Now().UTC().Format(time.RFC3339)+`"}}}]}}`, "status")
	o.work()
	if count := readings(t)["oarlock_workflows_waiting_by_cause"]; count != 0 {
		t.Errorf("%v workflows wait while the pod runs", count)
	}
}
