package observe

import (
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/telemetry/tally"
)

const (
	countOf  = "oarlock_workflows_waiting_by_cause"
	oldestOf = "oarlock_workflow_oldest_wait_seconds"
	endedOf  = "oarlock_step_waits_ended_total"
)

var now = time.Date(2027, 1, 1, 2, 0, 0, 0, time.UTC)

func TestEachWaitHasItsCause(t *testing.T) {
	for _, c := range []struct {
		kind stages.Kind
		text string
		wait engine.WaitKind
		want cause
	}{
		{stages.Running, "", engine.WaitPod, running},
		{stages.Queued, "", engine.WaitPod, queued},
		{stages.Queued, statustext.RateLimited.Message(), engine.WaitPod, queued},
		{stages.Queued, "the controller's initialDelay", engine.WaitTimer, queued},
		{stages.Queued, "parallelism of 2 is reached", engine.WaitParallelism, parallelism},
		{stages.Queued, statustext.Postponed.With(""), engine.WaitLock, parallelism},
		{stages.Queued, `admission webhook "policy" denied the request`, engine.WaitPod, requestFailed},
		{stages.Queued, "ConfigMap limits: forbidden", engine.WaitAPI, requestFailed},
		{stages.Scheduling, "", engine.WaitPod, scheduling},
		{stages.Scheduling, "SchedulingGated: waiting for example.com/queue", engine.WaitPod, schedulingGated},
		{stages.Scheduling, "Unschedulable: 0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu.", engine.WaitPod, nodesFull},
		{stages.Scheduling, "Unschedulable: 0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.", engine.WaitPod, unschedulable},
		{stages.Starting, "", engine.WaitPod, starting},
		{stages.Starting, `FailedMount: configmap "settings" not found`, engine.WaitPod, startFailed},
		{stages.Pulling, `Pulling: Pulling image "large"`, engine.WaitPod, pulling},
		{stages.Pulling, `ImagePullBackOff: Back-off pulling image "none"`, engine.WaitPod, imagePullFailed},
	} {
		if got := causeOf(stages.Stage{Kind: c.kind, Cause: c.text}, engine.Wait{Kind: c.wait}); got != c.want {
			t.Errorf("%s %q has cause %d, want %d", c.kind, c.text, got, c.want)
		}
	}
	for message, want := range map[string]cause{
		"its pod is running": running, "PodInitializing": running, "ContainerCreating": running,
		"ErrImagePull: denied": imagePullFailed, "CreateContainerConfigError: no Secret": startFailed,
	} {
		if got := causeOf(stages.Stage{Kind: stages.Running}, engine.Wait{Kind: engine.WaitPod, Cause: message}); got != want {
			t.Errorf("a pod that runs one container and says %q has cause %d, want %d", message, got, want)
		}
	}
}

type open = map[string]stages.Stage

func since(seconds int, kind stages.Kind, text string) stages.Stage {
	return stages.Stage{Kind: kind, Cause: text, Start: now.Add(-time.Duration(seconds) * time.Second)}
}

func (w *Workflow) reconcile(at time.Time, left open, failure error, waits ...engine.Wait) *Workflow {
	w.Begin(at, fence.Pods{})
	w.current.waits = waits
	w.Staged(maps.All(left))
	w.End(failure, at)
	return w
}

func unfinished(namespace string) *Workflow {
	w := NewWorkflow(store.Key{Namespace: namespace}, &metrics.CustomSet{}, nil)
	w.setWorkflowGauges(&api.Workflow{})
	return w
}

// scrape returns a metric's values by "NAMESPACE CAUSE".
func scrape(t *testing.T, name string, workflows ...*Workflow) map[string]float64 {
	defer metrics.RegisterCollector(func(r metrics.Reading) {
		totals := WaitTotals{}
		for _, w := range workflows {
			totals.Add(w)
		}
		totals.Collect(r, now)
	})()
	scopes, err := tally.Producer{Registry: &tally.Default}.Produce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, m := range scopes[0].Metrics {
		counter, _ := m.Data.(metricdata.Sum[float64])
		gauge, _ := m.Data.(metricdata.Gauge[float64])
		for _, point := range append(counter.DataPoints, gauge.DataPoints...) {
			namespace, _ := point.Attributes.Value("namespace")
			cause, _ := point.Attributes.Value("cause")
			if m.Name == name {
				values[namespace.AsString()+" "+cause.AsString()] = point.Value
			}
		}
	}
	return values
}

func TestAWorkflowCountsOnceForEachCauseUntilItEnds(t *testing.T) {
	long := now.Add(-time.Hour)
	request := engine.Wait{Kind: engine.WaitAPI, Cause: "ConfigMap limits: forbidden"}
	all := []*Workflow{
		unfinished("a").reconcile(long, open{"1": since(4000, stages.Lock, ""), "2": since(3700, stages.Lock, ""), "3": since(3800, stages.Quota, "")}, nil),
		unfinished("a").reconcile(now, open{"": since(5, stages.Lock, "")}, nil),
		unfinished("healthy").reconcile(long, open{"1": since(9000, stages.Running, "")}, nil),
		unfinished("unwritable").reconcile(long, nil, errors.New("denied")),
		unfinished("unreadable").reconcile(long, nil, nil, request).reconcile(now, nil, nil, request),
	}
	counts, ages := scrape(t, countOf, all...), scrape(t, oldestOf, all...)
	if !maps.Equal(counts, map[string]float64{"a Lock": 2, "a Quota": 1, "unwritable RequestFailed": 1, "unreadable RequestFailed": 1}) ||
		!maps.Equal(ages, map[string]float64{"a Lock": 4000, "a Quota": 3800, "unwritable RequestFailed": 3600, "unreadable RequestFailed": 3600}) {
		t.Errorf("the counts are %v, and the ages %v", counts, ages)
	}
	all[0].setWorkflowGauges(&api.Workflow{Status: api.Status{Phase: api.Failed}})
	all[1].Gone(t.Context(), nil)
	all[3].reconcile(now, nil, nil)
	all[4].reconcile(now, nil, nil)
	if left := scrape(t, oldestOf, all...); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

func TestPastTheLimitTheNamespacesWithFaultsKeepTheirNames(t *testing.T) {
	all := []*Workflow{unfinished("zoo").reconcile(now, open{"1": since(400, stages.Quota, "")}, nil)}
	for i := range 3 * metrics.MaxNamespaces {
		all = append(all, unfinished(fmt.Sprintf("ns-%03d", i)).reconcile(now, open{"1": since(1000+i, stages.Suspended, "")}, nil))
	}
	counts, ages := scrape(t, countOf, all...), scrape(t, oldestOf, all...)
	if len(counts) != metrics.MaxNamespaces+1 || counts["zoo Quota"] != 1 || counts["_other Suspended"] != 201 || ages["_other Suspended"] != 1299 {
		t.Errorf("the counts are %v, and the ages %v", counts, ages)
	}
}

func TestOnlyAStepThatGetsFurtherShowsThatAQueueMoves(t *testing.T) {
	before, full := scrape(t, endedOf)["moving Quota"], since(60, stages.Quota, "exceeded quota")
	w := unfinished("moving").reconcile(now, open{"created": full, "timed out": full, "still": full}, nil)
	w.reconcile(now, open{"created": since(0, stages.Queued, ""), "still": since(0, stages.Queued, "")}, nil)
	for range 2 {
		w.reconcile(now, open{"created": since(0, stages.Scheduling, ""), "still": full}, nil)
	}
	if ended := scrape(t, endedOf)["moving Quota"] - before; ended != 1 {
		t.Errorf("%v waits have ended, want 1", ended)
	}
}
