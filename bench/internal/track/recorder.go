package track

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// Group says which figures a workflow counts toward.
type Group int

const (
	// Main is the work that a scenario times.
	Main Group = iota
	// Beside is the small workflows that run beside it, to show whether they are starved.
	Beside
)

// A Wait is a period in which a workflow was waiting for its controller and for nothing else. It ends when a pod may run.
type Wait struct {
	Group Group
	// First says that it began when the workflow was due, and not at a pod's end.
	First    bool
	From, To time.Time
}

// Length is how long the wait was.
func (w Wait) Length() time.Duration { return w.To.Sub(w.From) }

// Counts is how far a group has come.
type Counts struct {
	// Expected counts the workflows that are due, and Begun those that have a phase. Finished includes Failed.
	Expected, Begun, Finished, Failed int
	// Steps counts the pods that have ended. Repeats counts the pods that were allowed to run for a node that had already
	// had one.
	Steps, Repeats int
	// LastBegun and LastFinished are when those counts last rose.
	LastBegun, LastFinished time.Time
}

type workflow struct {
	group           Group
	uid             types.UID
	begun, finished bool
	// waiting is the wait in progress, if its From is set.
	waiting Wait
	// nodes are those that have run a pod.
	nodes map[string]bool
}

type pod struct {
	owner          *workflow
	started, ended bool
}

// Recorder is the record of one trial. It ignores workflows that it was not told to expect, and their pods.
// Its methods may be called concurrently.
type Recorder struct {
	// PodsAreDeleted says that the workflows ask for their pods to be deleted, so a pod is cleaned up only once it is gone.
	// Set it before the first pod is seen.
	PodsAreDeleted bool

	mu          sync.Mutex
	workflows   map[types.NamespacedName]*workflow
	pods        map[types.UID]*pod
	counts      [Beside + 1]Counts
	untidy      map[types.UID]types.NamespacedName // the pods that have yet to be cleaned up
	waits       []Wait
	firstFailed types.NamespacedName
}

// NewRecorder returns an empty recorder.
func NewRecorder() *Recorder {
	return &Recorder{
		workflows: map[types.NamespacedName]*workflow{}, pods: map[types.UID]*pod{},
		untidy: map[types.UID]types.NamespacedName{},
	}
}

// Expect adds a workflow. Its first wait counts from when it was due, however late it is submitted.
func (rec *Recorder) Expect(name types.NamespacedName, group Group, due time.Time) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.workflows[name] = &workflow{group: group, waiting: Wait{Group: group, First: true, From: due}, nodes: map[string]bool{}}
	rec.counts[group].Expected++
}

// Resumed notes that a suspended workflow has been told to go on.
func (rec *Recorder) Resumed(name types.NamespacedName, now time.Time) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	wf := rec.workflows[name]
	wf.waiting = Wait{Group: wf.group, From: now}
}

// SeeWorkflow records a workflow's phase, which is empty until a controller has started it.
func (rec *Recorder) SeeWorkflow(name types.NamespacedName, uid types.UID, phase api.Phase, now time.Time) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	wf := rec.workflows[name]
	if wf == nil {
		return
	}
	wf.uid = uid
	counts := &rec.counts[wf.group]
	if !wf.begun && phase != "" && phase != api.Pending {
		wf.begun, counts.Begun, counts.LastBegun = true, counts.Begun+1, now
	}
	if !wf.finished && phase.Finished() {
		wf.finished, counts.Finished, counts.LastFinished = true, counts.Finished+1, now
		if phase != api.Succeeded {
			counts.Failed++
			rec.firstFailed = cmp.Or(rec.firstFailed, name)
		}
	}
}

// SeePod notes a version of a pod, and reports whether it is the first in which the pod may run.
func (rec *Recorder) SeePod(p *corev1.Pod, gone bool, now time.Time) (started bool) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	record := rec.pods[p.UID]
	if record == nil {
		owner := rec.workflows[types.NamespacedName{Namespace: p.Namespace, Name: p.Labels[api.LabelWorkflow]}]
		if owner == nil {
			return false
		}
		record = &pod{owner: owner}
		rec.pods[p.UID] = record
		rec.untidy[p.UID] = types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
	}
	started = !record.started && !gone && p.DeletionTimestamp == nil && len(p.Spec.SchedulingGates) == 0
	if started {
		rec.start(record, p.Annotations[api.AnnotationNodeName], now)
	}
	if WorkEnded(p) {
		rec.end(record, now)
	}
	if gone || !rec.PodsAreDeleted && len(p.Finalizers) == 0 && p.Labels[api.LabelCompleted] == "true" {
		delete(rec.untidy, p.UID)
	}
	return started
}

// WorkEnded reports whether a step has ended, which its container shows before its pod does.
func WorkEnded(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed ||
		slices.ContainsFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.Name == "main" && c.State.Terminated != nil
		})
}

func (rec *Recorder) start(record *pod, node string, now time.Time) {
	record.started = true
	wf := record.owner
	if wf.nodes[node] {
		rec.counts[wf.group].Repeats++
	}
	wf.nodes[node] = true
	if !wf.waiting.From.IsZero() {
		wf.waiting.To = now
		rec.waits, wf.waiting = append(rec.waits, wf.waiting), Wait{}
	}
}

// Ending records a pod's end before the watch shows it. The fake kubelet calls it.
func (rec *Recorder) Ending(uid types.UID, now time.Time) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.end(rec.pods[uid], now)
}

func (rec *Recorder) end(record *pod, now time.Time) {
	if record.ended || !record.started {
		return
	}
	record.ended = true
	wf := record.owner
	rec.counts[wf.group].Steps++
	wf.waiting = Wait{Group: wf.group, From: now}
}

// Counts returns how far a group has come.
func (rec *Recorder) Counts(group Group) Counts {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return rec.counts[group]
}

// Untidy counts the pods that have yet to be cleaned up.
func (rec *Recorder) Untidy() int {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return len(rec.untidy)
}

// UntidyPods names them.
func (rec *Recorder) UntidyPods() []types.NamespacedName {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Collect(maps.Values(rec.untidy))
}

// Waits returns the waits that have ended, in that order.
func (rec *Recorder) Waits() []Wait {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.waits)
}

// FirstFailed names the first workflow that failed, if one has.
func (rec *Recorder) FirstFailed() (_ types.NamespacedName, ok bool) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return rec.firstFailed, rec.firstFailed.Name != ""
}

// UID returns a workflow's UID, once it has been seen.
func (rec *Recorder) UID(name types.NamespacedName) types.UID {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return rec.workflows[name].uid
}
