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
	// Original is the workflows that are run beforehand, to be copied. They count toward no figure.
	Original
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
	// Overlaps counts the pods that were allowed to run before another of their workflow's had ended.
	Overlaps int
	// Created counts the workflows that have been seen, Released those seen without a CronWorkflow's hold, and Deleted those that
	// were then deleted.
	Created, Released, Deleted int
	// Archived counts those that were labelled so. It shows progress while none is deleted yet.
	Archived int
	// These are when the counts last rose.
	LastCreated, LastReleased, LastBegun, LastFinished, LastDeleted time.Time
}

type workflow struct {
	group                                       Group
	uid                                         types.UID
	created, begun, finished, archived, deleted bool
	// released is the first workflow of this name that was free to run.
	released types.UID
	// running counts its pods that may run, and have not ended.
	running int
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
	counts      [Original + 1]Counts
	untidy      map[types.UID]types.NamespacedName // the pods that have yet to be cleaned up
	surplus     map[types.UID]bool
	waits       []Wait
	firstFailed types.NamespacedName
}

// NewRecorder returns an empty recorder.
func NewRecorder() *Recorder {
	return &Recorder{
		workflows: map[types.NamespacedName]*workflow{}, pods: map[types.UID]*pod{},
		untidy: map[types.UID]types.NamespacedName{}, surplus: map[types.UID]bool{},
	}
}

// Expect adds a workflow. Its first wait counts from when it was due, however late it is submitted. With no such time it has
// no first wait.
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

// SeeObject records that a workflow exists or has been deleted, whatever its phase.
func (rec *Recorder) SeeObject(name types.NamespacedName, uid types.UID, labels map[string]string, gone bool, now time.Time) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	wf, free := rec.workflows[name], labels[api.LabelHeld] == ""
	if free && labels[api.LabelCronWorkflow] != "" && (wf == nil || wf.released != "" && wf.released != uid) {
		rec.surplus[uid] = true
	}
	if wf == nil {
		return
	}
	counts := &rec.counts[wf.group]
	if !wf.created {
		wf.created, counts.Created, counts.LastCreated = true, counts.Created+1, now
	}
	if free && wf.released == "" {
		wf.released, counts.Released, counts.LastReleased = uid, counts.Released+1, now
	}
	if !wf.archived && labels[api.LabelArchiving] == api.ArchiveDone {
		wf.archived, counts.Archived = true, counts.Archived+1
	}
	if gone && !wf.deleted && wf.released == uid {
		wf.deleted, counts.Deleted, counts.LastDeleted = true, counts.Deleted+1, now
	}
}

// Surplus counts the workflows that CronWorkflows let run beyond those expected, under the same name or another.
func (rec *Recorder) Surplus() int {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return len(rec.surplus)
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
	if wf.running++; wf.running > 1 {
		rec.counts[wf.group].Overlaps++
	}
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
	wf.running--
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

// UIDs returns those of a group's workflows that have been seen.
func (rec *Recorder) UIDs(group Group) (uids []types.UID) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for _, wf := range rec.workflows {
		if wf.group == group && wf.uid != "" {
			uids = append(uids, wf.uid)
		}
	}
	return uids
}
