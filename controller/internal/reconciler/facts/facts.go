// Package facts tells the engine what lies outside a workflow: its pods, and the answers to its needs.
//
// The engine decides in rounds. In the first it may need a ConfigMap. The caller gets that with [Read], gives it to
// [Facts.Record], and lets the engine decide again. [Facts] itself does no I/O. The reconciler and `oarlock why` both use
// this package, so they see a workflow alike.
package facts

import (
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/history"
	"oarlock.dev/oarlock/controller/internal/reconciler/refusal"
	"oarlock.dev/oarlock/controller/internal/store"
)

// MaxRounds bounds the times that the engine decides in one reconcile, so that other workflows get their turn.
const MaxRounds = 32

// minBatch is how many pods a small workflow creates for one commit. Fewer would spend the time on commits, and more
// would keep the first ones waiting behind their gates.
const minBatch = 64

// maxBatchBytes bounds the values that go into one batch's pods, which stay in memory until the commit.
const maxBatchBytes = 4 << 20

// Kept is the part of the facts that lasts from one reconcile to the next. The maps are keyed by node ID.
type Kept struct {
	CreateFailures map[string]CreateFailure
	Reports        map[string]*wire.Report
	Refusals       refusal.Log
}

// NewKept returns what is known of a workflow before its first reconcile.
func NewKept() *Kept {
	return &Kept{CreateFailures: map[string]CreateFailure{}, Reports: map[string]*wire.Report{}}
}

// Prune forgets what is kept for the nodes that have moved on.
func (k *Kept) Prune(nodes map[string]*api.Node) {
	maps.DeleteFunc(k.Reports, func(id string, _ *wire.Report) bool { return nodes[id] == nil || nodes[id].Phase.Finished() })
	maps.DeleteFunc(k.CreateFailures, func(id string, _ CreateFailure) bool { return nodes[id] == nil || !nodes[id].AwaitsPod() })
}

// A CreateFailure is why a node's pod could not be created, and when to try again.
type CreateFailure struct {
	fence.Rejection
	Tries   int
	RetryAt time.Time
	// Booked says that resourceRateLimit lets the pod be created at RetryAt.
	Booked bool
}

func (c CreateFailure) standsAt(now time.Time) bool { return c.Permanent || now.Before(c.RetryAt) }

// Facts implements engine.Facts for one reconcile.
type Facts struct {
	*Kept
	Answers map[engine.Need]engine.Answer
	// Created holds the pods that were created or adopted since the last commit, by node ID.
	Created map[string]*corev1.Pod

	index *fence.PodIndex
	pods  fence.Pods
	now   time.Time
	// batch is how many pods the reconcile may create, and used is how many it has tried to.
	batch, used int
}

// New returns facts that leave the engine no room to start a pod, until OpenBatch is called.
func New(index *fence.PodIndex, pods fence.Pods, kept *Kept, now time.Time) *Facts {
	return &Facts{
		Kept: kept, Answers: map[engine.Need]engine.Answer{}, Created: map[string]*corev1.Pod{}, index: index, pods: pods, now: now,
	}
}

// OpenBatch sets how many pods the reconcile may create. A batch grows with the workflow, as the cost of its commit does.
// Pods that could not be created take room, since more of them would fail too. Listable pods take none, since the engine
// needs room to ask for them again.
func (f *Facts) OpenBatch() {
	waiting := 0
	for _, failure := range f.CreateFailures {
		if failure.standsAt(f.now) {
			waiting++
		}
	}
	for _, p := range f.pods.ByName {
		if api.Gated(p) && f.index.State(p) != fence.Listable {
			waiting++
		}
	}
	f.batch = min(max(minBatch, len(f.index.Workflow.Status.Nodes)/2), f.index.MaxGated()-waiting)
}

// FitBatch makes the batch smaller if the workflow's nodes are large, since their pods may be too.
func (f *Facts) FitBatch(nodeSize int) {
	f.batch = min(f.batch, max(minBatch, maxBatchBytes/max(1, nodeSize)))
}

// UseRoom takes a number of pods out of the batch.
func (f *Facts) UseRoom(pods int) { f.used += pods }

// UsedRoom reports whether the reconcile has tried to create any pod.
func (f *Facts) UsedRoom() bool { return f.used > 0 }

// Room implements engine.Facts.
func (f *Facts) Room() int { return max(0, f.batch-f.used) }

// Record stores what came of a need.
func (f *Facts) Record(need engine.Need, r Reply) {
	f.Answers[need] = r.Answer
	if r.Report != nil {
		f.Reports[need.Name] = r.Report
	}
}

// Answer implements engine.Facts.
func (f *Facts) Answer(need engine.Need) (engine.Answer, bool) {
	answer, ok := f.Answers[need]
	return answer, ok
}

// PhasesDue implements engine.Facts.
func (f *Facts) PhasesDue() (last time.Time) {
	for p := range f.pods.Existing {
		if due := fence.PhaseDue(p, f.now); due.After(last) {
			last = due
		}
	}
	return last
}

// Pod implements engine.Facts.
func (f *Facts) Pod(nodeID string) engine.PodFact {
	if created := f.Created[nodeID]; created != nil {
		return engine.PodFact{Pod: created, Report: f.reportOf(nodeID, created)}
	}
	wf := f.index.Workflow
	node := wf.Status.Nodes[nodeID]
	if node == nil || node.AwaitsPod() {
		if failure := f.CreateFailures[nodeID]; failure.standsAt(f.now) {
			return engine.PodFact{CreateError: failure.Cause, Permanent: failure.Permanent}
		}
		return engine.PodFact{}
	}

	name := wf.PodName(node)
	p, gone := f.pods.ByName[name], f.pods.Gone[name]
	switch {
	case p == nil && !gone:
		return engine.PodFact{}
	case p == nil, gone && store.WorkflowOf(p).UID != wf.UID:
		return f.absent(node, p)
	case f.index.State(p) != fence.Active:
		return f.unlisted(p)
	case fence.NeverStarts(p):
		return engine.PodFact{NeverStarted: true}
	}
	fact := engine.PodFact{Pod: p, Report: f.reportOf(nodeID, p), UngateError: f.Refusals.UngateError(p.UID)}
	fact.Unmarked = p.Annotations[api.AnnotationFence] == "" && !pod.ByArgo(p)
	if gone {
		// Someone took the finalizer off. What we last saw of the pod may still be its result.
		if last := pod.Assess(p, fact.Report, f.now); !last.Phase.Finished() && !last.NeedsReport {
			return engine.PodFact{Gone: true, Cause: pod.LossCause(p)}
		}
	}
	return fact
}

// absent is the fact of a node whose pod a live read did not find. other is the pod that has its name, or nil.
func (f *Facts) absent(node *api.Node, other *corev1.Pod) engine.PodFact {
	wf := f.index.Workflow
	cameWithCopy := history.Restored(wf) && !node.StartedAt.After(wf.CreationTimestamp.Time)
	fact := engine.PodFact{Gone: true}
	switch name := wf.PodName(node); {
	case cameWithCopy && history.AwaitsRestoredPods(wf, f.now):
		return engine.PodFact{}
	case other != nil:
		fact.Cause = fmt.Sprintf("pod %s exists, but its owner reference and annotations do not say that it is this workflow's", name)
	case cameWithCopy:
		fact.Cause = fmt.Sprintf("the workflow was restored from a copy, and its pod %s is not there", name)
	}
	return fact
}

// unlisted is the fact of a node whose name belongs to a gated pod that no commit lists.
func (f *Facts) unlisted(p *corev1.Pod) engine.PodFact {
	switch {
	case fence.StampOf(p).Lease == fence.Adopted:
		return engine.PodFact{NeverStarted: true}
	case !fence.HasOwnStamp(f.index.Workflow):
		cause := fmt.Sprintf("pod %s was not started, as the workflow lost its annotation %s", p.Name, api.AnnotationStarting)
		return engine.PodFact{Gone: true, Cause: cause}
	}
	// A deposed owner created it, which it could do only once the node's own pod was deleted.
	return engine.PodFact{Gone: true}
}

func (f *Facts) reportOf(nodeID string, p *corev1.Pod) *wire.Report {
	if report := f.Reports[nodeID]; pod.Reports(p, report) {
		return report
	}
	return nil
}
