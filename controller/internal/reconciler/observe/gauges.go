package observe

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// gauges is one workflow's part in the shard's gauges, as of its last reconcile.
type gauges struct {
	// open is false for a workflow that is finished or gone. Its pods still count.
	open, podRunning         bool
	phase                    api.Phase
	waitsOn                  engine.WaitKind
	waits                    waits
	pendingPods, runningPods float64
	// failingSince is zero unless its reconciles fail.
	failingSince time.Time
}

func (w *Workflow) setWorkflowGauges(wf *api.Workflow) {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := &w.gauges
	g.open, g.phase = !fence.Finished(wf), wf.Status.Phase
	g.podRunning = slices.Contains(wf.Status.Conditions, api.Condition{Type: api.ConditionPodRunning, Status: metav1.ConditionTrue})
	if !g.open {
		// A retry must not find the last run's.
		g.waits = nil
	}
	w.custom.DropRealtime(func(id string) bool {
		return !g.open || hasEnded(wf, id) || id != "" && wf.Status.Nodes[id] == nil
	})
}

func (w *Workflow) setReconcileGauges(failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := &w.gauges
	g.pendingPods, g.runningPods = 0, 0
	for p := range w.current.pods.Existing {
		g.pendingPods += metrics.Truth(p.Status.Phase == corev1.PodPending)
		g.runningPods += metrics.Truth(p.Status.Phase == corev1.PodRunning)
	}
	if failure == nil {
		g.failingSince, g.waitsOn = time.Time{}, w.current.waitsOn
		return
	}
	g.failingSince = cmp.Or(g.failingSince, w.current.now)
	// The next step goes on waiting.
	w.podChangedAt = cmp.Or(w.current.podChangedAt, w.podChangedAt)
}

// CollectGauges adds the workflows of one shard to a reading of the gauges.
func CollectGauges(r metrics.Reading, shard string, workflows []*Workflow, now time.Time) {
	var open, podRunning, pendingPods, runningPods float64
	var failing time.Duration
	phases, waits := map[api.Phase]float64{}, map[engine.WaitKind]float64{engine.WaitPod: 0}
	for _, w := range workflows {
		w.mu.Lock()
		g := &w.gauges
		pendingPods += g.pendingPods
		runningPods += g.runningPods
		if !g.failingSince.IsZero() {
			failing = max(failing, now.Sub(g.failingSince))
		}
		if g.open {
			open++
			phases[g.phase]++
			waits[cmp.Or(g.waitsOn, engine.WaitOwner)]++
			podRunning += metrics.Truth(g.podRunning)
			w.custom.Show(r, now)
		}
		w.mu.Unlock()
	}
	r.Add(metrics.ShardWorkflows, open, shard)
	r.Max(metrics.Overdue, failing.Seconds(), shard)
	r.Add(metrics.Workflows, phases[api.Pending], string(api.Pending))
	r.Add(metrics.Workflows, phases[api.Running], string(api.Running))
	r.Add(metrics.WorkflowCondition, podRunning, api.ConditionPodRunning, string(metav1.ConditionTrue))
	r.Add(metrics.WorkflowCondition, open-podRunning, api.ConditionPodRunning, string(metav1.ConditionFalse))
	r.Add(metrics.Pods, pendingPods, string(corev1.PodPending))
	r.Add(metrics.Pods, runningPods, string(corev1.PodRunning))
	for kind, n := range waits {
		r.Add(metrics.Waiting, n, string(kind))
	}
}
