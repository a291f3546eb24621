package track

import (
	"cmp"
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

// A Wait is a time in which a workflow needed only its controller. It ends as a pod is let run.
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
	// Expected workflows are due, Begun ones have a phase, and Failed ones are among the Finished.
	Expected, Begun, Finished, Failed int
	// Steps counts the pods that have ended, and Repeats those that were let run for a node that had had one.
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
	name                 types.NamespacedName
	owner                *workflow
	started, ended, tidy bool
}

// Ledger is the record of one trial. It ignores workflows that it was not told to expect, and their pods.
// Its methods may be called concurrently.
type Ledger struct {
	// collected says that a pod is tidy only once it is gone.
	collected bool

	mu          sync.Mutex
	workflows   map[types.NamespacedName]*workflow
	pods        map[types.UID]*pod
	counts      [Beside + 1]Counts
	untidy      int
	waits       []Wait
	firstFailed types.NamespacedName
}

// NewLedger returns an empty ledger. With collected, the workflows ask for their pods to be deleted.
func NewLedger(collected bool) *Ledger {
	return &Ledger{collected: collected, workflows: map[types.NamespacedName]*workflow{}, pods: map[types.UID]*pod{}}
}

// Expect adds a workflow. Its first wait counts from when it was due, however late it is submitted.
func (l *Ledger) Expect(name types.NamespacedName, group Group, due time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.workflows[name] = &workflow{group: group, waiting: Wait{Group: group, First: true, From: due}, nodes: map[string]bool{}}
	l.counts[group].Expected++
}

// Resumed notes that a suspended workflow has been told to go on.
func (l *Ledger) Resumed(name types.NamespacedName, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wf := l.workflows[name]
	wf.waiting = Wait{Group: wf.group, From: now}
}

// SeeWorkflow notes a workflow's phase, which is empty until a controller has taken it up.
func (l *Ledger) SeeWorkflow(name types.NamespacedName, uid types.UID, phase api.Phase, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wf := l.workflows[name]
	if wf == nil {
		return
	}
	wf.uid = uid
	counts := &l.counts[wf.group]
	if !wf.begun && phase != "" && phase != api.Pending {
		wf.begun, counts.Begun, counts.LastBegun = true, counts.Begun+1, now
	}
	if !wf.finished && phase.Finished() {
		wf.finished, counts.Finished, counts.LastFinished = true, counts.Finished+1, now
		if phase != api.Succeeded {
			counts.Failed++
			l.firstFailed = cmp.Or(l.firstFailed, name)
		}
	}
}

// SeePod notes a version of a pod, and reports whether it is the first in which the pod may run.
func (l *Ledger) SeePod(p *corev1.Pod, gone bool, now time.Time) (started bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.pods[p.UID]
	if record == nil {
		owner := l.workflows[types.NamespacedName{Namespace: p.Namespace, Name: p.Labels[api.LabelWorkflow]}]
		if owner == nil {
			return false
		}
		record = &pod{name: types.NamespacedName{Namespace: p.Namespace, Name: p.Name}, owner: owner}
		l.pods[p.UID] = record
		l.untidy++
	}
	if started = !record.started && !gone && p.DeletionTimestamp == nil && len(p.Spec.SchedulingGates) == 0; started {
		l.start(record, p.Annotations[api.AnnotationNodeName], now)
	}
	if WorkEnded(p) {
		l.end(record, now)
	}
	if !record.tidy && (gone || !l.collected && len(p.Finalizers) == 0 && p.Labels[api.LabelCompleted] == "true") {
		record.tidy = true
		l.untidy--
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

func (l *Ledger) start(record *pod, node string, now time.Time) {
	record.started = true
	wf := record.owner
	if wf.nodes[node] {
		l.counts[wf.group].Repeats++
	}
	wf.nodes[node] = true
	if !wf.waiting.From.IsZero() {
		wf.waiting.To = now
		l.waits, wf.waiting = append(l.waits, wf.waiting), Wait{}
	}
}

// Ending notes a pod's end ahead of the watch, for a node that knows it sooner.
func (l *Ledger) Ending(uid types.UID, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end(l.pods[uid], now)
}

func (l *Ledger) end(record *pod, now time.Time) {
	if record.ended || !record.started {
		return
	}
	record.ended = true
	wf := record.owner
	l.counts[wf.group].Steps++
	wf.waiting = Wait{Group: wf.group, From: now}
}

// Counts returns how far a group has come.
func (l *Ledger) Counts(group Group) Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[group]
}

// Untidy counts the pods whose clean-up is still owed.
func (l *Ledger) Untidy() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.untidy
}

// UntidyPods names them.
func (l *Ledger) UntidyPods() (names []types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range l.pods {
		if !record.tidy {
			names = append(names, record.name)
		}
	}
	return names
}

// Waits returns the waits that have ended, in that order.
func (l *Ledger) Waits() []Wait {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.waits)
}

// FirstFailed names the first workflow that failed, if one has.
func (l *Ledger) FirstFailed() (_ types.NamespacedName, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.firstFailed, l.firstFailed.Name != ""
}

// UID returns a workflow's UID, once it has been seen.
func (l *Ledger) UID(name types.NamespacedName) types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.workflows[name].uid
}
