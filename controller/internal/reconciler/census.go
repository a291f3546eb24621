package reconciler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// census is one workflow's part in the gauges, as of its last pass.
type census struct {
	// open is false of a workflow that is finished or gone, whose pods still count.
	open, podRunning         bool
	phase                    api.Phase
	waitsOn                  engine.WaitKind
	pendingPods, runningPods int
	// failingSince is zero unless its passes fail.
	failingSince time.Time
}

func (p *pass) takeCensus(wf *api.Workflow) {
	podRunning := slices.Contains(wf.Status.Conditions, api.Condition{Type: api.ConditionPodRunning, Status: metav1.ConditionTrue})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.census.open, p.census.phase, p.census.podRunning = !finished(wf), wf.Status.Phase, podRunning
	maps.DeleteFunc(p.realtime, func(id string, _ []metrics.Custom) bool {
		return finished(wf) || hasEnded(wf, id) || id != "" && wf.Status.Nodes[id] == nil
	})
}

// observeGone takes a workflow that is no longer one to run.
func (p *pass) observeGone(ctx context.Context) {
	p.traceGone(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.version, p.census.open, p.realtime = "", false, nil
}

func (p *pass) showRealtime(byNode map[string][]metrics.Custom) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.realtime == nil {
		p.realtime = map[string][]metrics.Custom{}
	}
	maps.Copy(p.realtime, byNode)
}

func (p *pass) finishCensus(failed bool) {
	pending, running := 0, 0
	for name, pod := range p.pods {
		switch {
		case p.gone[name]:
		case pod.Status.Phase == corev1.PodPending:
			pending++
		case pod.Status.Phase == corev1.PodRunning:
			running++
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &p.census
	if c.pendingPods, c.runningPods = pending, running; failed {
		c.failingSince, p.podNewsAt = cmp.Or(c.failingSince, p.now), cmp.Or(p.podNewsOf, p.podNewsAt)
	} else {
		c.failingSince, c.waitsOn = time.Time{}, p.waitsOn
	}
}

// notePodNews starts the wait of the step that may follow.
func (o *Reconciler) notePodNews(key store.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if m := o.memories[key]; m != nil && m.podNewsAt.IsZero() {
		m.podNewsAt = o.Env.Now()
	}
}

func (p *pass) takePodNews() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.podNewsOf, p.podNewsAt = p.podNewsAt, time.Time{}
}

// CollectGauges adds the shard's part to the gauges.
func (o *Reconciler) CollectGauges(r metrics.Reading) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.Env.Now()
	var open, podRunning, pendingPods, runningPods float64
	var failing time.Duration
	phases, waits := map[api.Phase]float64{}, map[engine.WaitKind]float64{engine.WaitPod: 0}
	for _, m := range o.memories {
		c := &m.census
		pendingPods, runningPods = pendingPods+float64(c.pendingPods), runningPods+float64(c.runningPods)
		if !c.failingSince.IsZero() {
			failing = max(failing, now.Sub(c.failingSince))
		}
		if !c.open {
			continue
		}
		open++
		phases[c.phase]++
		waits[cmp.Or(c.waitsOn, engine.WaitOwner)]++
		podRunning += metrics.Truth(c.podRunning)
		for _, samples := range m.realtime {
			for _, sample := range samples {
				sample.Show(r, now)
			}
		}
	}
	r.Add(metrics.Epoch, float64(o.Term.Epoch), o.shardLabel)
	r.Add(metrics.ShardWorkflows, open, o.shardLabel)
	r.Max(metrics.CacheLag, o.probe.lagAt(now).Seconds(), o.shardLabel)
	r.Max(metrics.Overdue, failing.Seconds(), o.shardLabel)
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
