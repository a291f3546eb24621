package observe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// MaxRealtime bounds the real-time gauges of one workflow, each of which every scrape reads.
const MaxRealtime = 10_000

var errTooManyRealtime = fmt.Errorf("the workflow shows %d real-time gauges, which is the limit", MaxRealtime)

// gauges is one workflow's part in the shard's gauges, as of its last reconcile.
type gauges struct {
	// open is false for a workflow that is finished or gone. Its pods still count.
	open, podRunning         bool
	phase                    api.Phase
	waitsOn                  engine.WaitKind
	pendingPods, runningPods float64
	// failingSince is zero unless its reconciles fail.
	failingSince time.Time
	// realtime holds the workflow's own real-time gauges, by node ID.
	realtime map[string][]metrics.Custom
}

// A RefusedMetric is one of a workflow's own that is not recorded, with the cause to show its user.
type RefusedMetric struct {
	Name  string
	Cause error
}

// admit finds each sample its series. A real-time gauge is shown at once, and any other sample waits for its commit.
func (w *Workflow) admit(samples []engine.Sample) (refused []RefusedMetric) {
	if len(samples) == 0 {
		return nil
	}
	running, room := map[string][]metrics.Custom{}, w.realtimeRoom(samples)
	for _, sample := range samples {
		custom, err := metrics.Admit(w.key.Namespace, sample)
		switch {
		case err != nil:
			refused = append(refused, RefusedMetric{sample.Metric.Name, err})
		case sample.Since.IsZero():
			w.uncommitted = append(w.uncommitted, custom)
		case room <= 0:
			refused = append(refused, RefusedMetric{sample.Metric.Name, errTooManyRealtime})
		default:
			room--
			running[sample.NodeID] = append(running[sample.NodeID], custom)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gauges.realtime == nil {
		w.gauges.realtime = map[string][]metrics.Custom{}
	}
	maps.Copy(w.gauges.realtime, running)
	return refused
}

// realtimeRoom returns how many real-time gauges the samples may have. They take the place of their nodes' earlier ones.
func (w *Workflow) realtimeRoom(samples []engine.Sample) int {
	sampled, room := map[string]bool{}, MaxRealtime
	for _, sample := range samples {
		sampled[sample.NodeID] = true
	}
	// Only the workflow's own reconciles change the map, so to read it here takes no lock.
	for id, shown := range w.gauges.realtime {
		if !sampled[id] {
			room -= len(shown)
		}
	}
	return room
}

func (w *Workflow) setWorkflowGauges(wf *api.Workflow) {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := &w.gauges
	g.open, g.phase = !fence.Finished(wf), wf.Status.Phase
	g.podRunning = slices.Contains(wf.Status.Conditions, api.Condition{Type: api.ConditionPodRunning, Status: metav1.ConditionTrue})
	maps.DeleteFunc(g.realtime, func(id string, _ []metrics.Custom) bool {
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
			for _, samples := range g.realtime {
				for _, sample := range samples {
					sample.Show(r, now)
				}
			}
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
