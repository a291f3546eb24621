package reconciler

import (
	"bytes"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Workflows have no status subresource, so any update may remove the status or put an older one back.
// To go on from there would run steps again. What is here tells such a version from one that was merely edited,
// by the workflow and its pods alone. replaced.go adds what the owner remembers.

const lostAdvice = " Steps may have run that it does not show, so none is started. To run the workflow again, resubmit it, or delete it and create it from its manifest"

// These become a Document's Damage, and so the workflow's last message.
var (
	errStatusRemoved = errors.New("status: it was removed after the workflow had started, as by `kubectl replace`." + lostAdvice)
	errStatusOlder   = errors.New("status: it was overwritten with an older one." + lostAdvice)
	errNotRestored   = errors.New("status: the workflow was restored from a copy of a running one, but its status was not." + lostAdvice)
	errMayBeOlder    = errors.New("status: it may be an older one, as the workflow was written several times while it had no controller, and podGC leaves no pod to tell by." + lostAdvice)
	errSpecReplaced  = errors.New("status: the workflow was replaced with a different spec while it ran." + lostAdvice)
)

// Each write of the spec or status is one generation. So these are the fewest that follow a version before a client
// can put it back with a step missing: a commit that lists the pod, perhaps one that lets it go, and the client's own.
const (
	writesToLoseAStep  = 2
	writesToLoseItsPod = 3
)

// history is what one version of a workflow says of its own past.
type history struct {
	wf       *api.Workflow
	snapshot *store.Object
	// last is the zero checkpoint unless marked.
	last   checkpoint
	marked bool
	// own says that the stamp is this workflow's, and not missing or copied from another.
	own bool
	// blank says that the status is that of a new workflow. A retry leaves a start time or nodes.
	blank bool
	// hasEnded says that it, or the workflow that it was copied from, has finished once.
	hasEnded bool
}

func historyOf(snapshot *store.Object, wf *api.Workflow) history {
	h := history{wf: wf, snapshot: snapshot, own: ownStamp(&snapshot.ObjectMeta)}
	_, h.hasEnded = snapshot.Annotations[api.AnnotationFinished]
	// A copy of a workflow that had ended is made to be run again.
	if h.own || !h.hasEnded {
		h.last, h.marked = checkpointOf(&snapshot.ObjectMeta)
	}
	h.blank = wf.Status.Phase == "" && wf.Status.StartedAt.IsZero() && len(wf.Status.Nodes) == 0
	return h
}

// retried reports whether a client has asked for steps to run again. If Argo's controller ended the workflow, only the status says so.
func (h history) retried() bool {
	return !h.blank && (h.hasEnded || h.wf.Status.Phase == "" && reopened(h.wf))
}

// contradicted reports whether the status shows less than the checkpoint beside it.
func (h history) contradicted() bool { return countSteps(h.wf).behind(h.last.stepCount) }

// generation is the latest that the version can account for.
func (h history) generation() int64 {
	if h.marked && h.own {
		return h.last.generation
	}
	return 1
}

func (h history) laterWrites() int64 { return h.snapshot.Generation - h.generation() }

// loss names what a version that is known to lack steps has been through.
func (h history) loss() error {
	switch {
	case h.marked && !h.own && h.snapshot.Generation == 1:
		return errNotRestored
	case len(h.wf.Status.Nodes) == 0:
		return errStatusRemoved
	}
	return errStatusOlder
}

// judge reports whether only the workflow's pods can tell if the version lacks steps that have run, or else says why it may.
func (h history) judge() (askPods bool, loss error) {
	switch {
	case h.contradicted():
		return false, h.loss()
	case h.marked && h.own:
		// A copy shows just what was committed, so a node that a client has finished since tells an edit.
		if h.laterWrites() >= writesToLoseItsPod && h.leavesNoTrace() && countSteps(h.wf) == h.last.stepCount {
			return false, errMayBeOlder
		}
		return h.laterWrites() >= writesToLoseAStep, nil
	case h.blank:
		if h.laterWrites() >= writesToLoseItsPod && (h.own && h.wf.Labels[api.LabelPhase] != "" || !h.own && h.snapshot.EverCommitted()) {
			return false, h.loss()
		}
		return h.laterWrites() >= writesToLoseAStep, nil
	}
	// It has lost its annotations, unless it is Argo's, or was retried after it had lost them.
	return !h.own && h.wf.Status.Phase != "" && !justRetried(h.wf) && h.snapshot.EverCommitted(), nil
}

// leavesNoTrace reports whether steps could follow the version and leave nothing that tells of them.
func (h history) leavesNoTrace() bool {
	return !h.blank && collectsPods(h.wf) && len(openPodNames(h.wf)) == 0
}

func openPodNames(wf *api.Workflow) (names []string) {
	for _, n := range wf.Status.Nodes {
		if n.Type.RunsPod() && !n.Phase.Finished() && !n.AwaitsPod() {
			names = append(names, wf.PodName(n))
		}
	}
	return names
}

// disprovedBy reports whether the workflow's pods, all of them, show a commit that the version lacks.
func (h history) disprovedBy(l ledger, pods []*corev1.Pod) bool {
	present := map[string]bool{}
	for _, p := range pods {
		present[p.Name] = true
		admitted, standing := p.Annotations[api.AnnotationAdmitted] != "", l.standing(p)
		switch {
		case h.blank && (admitted || released(p)):
			return true
		case standing == current && released(p) && admitted:
			return true
		// Without a checkpoint, it may be what a retry left.
		case standing == leftover && admitted && stampOf(&p.ObjectMeta).generation >= h.generation() && (h.marked || p.DeletionTimestamp == nil):
			return true
		}
	}
	// Our finalizer keeps the pod of an open node, so if podGC has taken it, its result was committed.
	return h.laterWrites() >= writesToLoseItsPod && collectsPods(h.wf) &&
		slices.ContainsFunc(openPodNames(h.wf), func(name string) bool { return !present[name] })
}

func collectsPods(wf *api.Workflow) bool {
	return slices.ContainsFunc([][]byte{wf.Spec, wf.Status.StoredWorkflowTemplateSpec}, func(spec []byte) bool {
		return bytes.Contains(spec, []byte(`"podGC"`))
	})
}
