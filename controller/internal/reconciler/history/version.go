package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// lostSteps returns what becomes a Document's Damage, and so the workflow's last message.
func lostSteps(how string) error {
	return errors.New("status: " + how + ". Steps may have run that it does not show, so none is started. " +
		"To run the workflow again, resubmit it, or delete it and create it from its manifest")
}

var (
	errStatusRemoved = lostSteps("it was removed after the workflow had started, as by `kubectl replace`")
	errStatusOlder   = lostSteps("it was overwritten with an older one")
	errNotRestored   = lostSteps("the workflow was restored from a copy of a running one, but its status was not")
	errSpecReplaced  = lostSteps("the workflow was replaced with a different spec while it ran")
	errMayBeOlder    = lostSteps("it may be an older one, as the workflow was written several times while it had no controller, " +
		"and podGC leaves no pod to tell by")
)

// Each write of the spec or status is one generation. So a version that a client has put back is some generations
// ahead of its own checkpoint, and these are the fewest.
const (
	// writesToLoseAStep counts the commit that lists the step's pod, and the client's own write.
	writesToLoseAStep = 2
	// writesToLoseItsPod adds the commit of the step's result, after which podGC may delete the pod.
	writesToLoseItsPod = 3
)

// A Version is one version of a workflow, with what it says of its own past.
type Version struct {
	wf       *api.Workflow
	snapshot *store.Object
	// last is the zero checkpoint unless hasCheckpoint.
	last          checkpoint
	hasCheckpoint bool
	// ownStamp says that the stamp is this workflow's, and not missing or copied from another.
	ownStamp bool
	// blank says that the status is that of a new workflow. A retry leaves a start time or nodes.
	blank bool
	// hasEnded says that this workflow, or the one that it was copied from, has finished once.
	hasEnded bool
}

// Of takes a stored workflow, and the same decoded.
func Of(snapshot *store.Object, wf *api.Workflow) Version {
	v := Version{wf: wf, snapshot: snapshot, ownStamp: fence.HasOwnStamp(snapshot)}
	_, v.hasEnded = snapshot.Annotations[api.AnnotationFinished]
	// A copy of a workflow that had ended is made to be run again, so its checkpoint does not count.
	if v.ownStamp || !v.hasEnded {
		v.last, v.hasCheckpoint = checkpointOf(snapshot)
	}
	v.blank = wf.Status.Phase == "" && wf.Status.StartedAt.IsZero() && len(wf.Status.Nodes) == 0
	return v
}

// Retried reports whether a client has asked for steps to run again, and so may have removed them. If it was Argo's
// controller that ended the workflow, only the status says so.
func (v Version) Retried() bool {
	return !v.blank && (v.hasEnded || v.wf.Status.Phase == "" && reopened(v.wf))
}

// NeedsCheckpoint reports whether clients' edits could add up to what a later owner would take for an older copy.
func (v Version) NeedsCheckpoint() bool {
	return v.ownCheckpoint() && v.laterWrites() > 0 && v.leavesNoTrace()
}

// FindLoss says why the version may lack steps that have run, if it may. It lists the workflow's pods only if nothing
// else can tell. If they show a format of pod names that the workflow has lost, it puts that back.
func (v Version) FindLoss(ctx context.Context, reader store.Reader) (loss, err error) {
	askPods, loss := v.judge()
	if !askPods {
		return loss, nil
	}
	key := v.snapshot.Key()
	pods, err := reader.ListPods(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("listing the workflow's pods: %w", err)
	}
	pods = slices.DeleteFunc(pods, func(p *corev1.Pod) bool { return !key.Owns(p, nil) })
	restorePodNameFormat(v.wf, pods)
	if v.disprovedBy(pods) {
		return v.loss(), nil
	}
	return nil, nil
}

// judge goes by the version alone. It returns a loss, or says that only the pods can tell, or does neither if the version is whole.
func (v Version) judge() (askPods bool, loss error) {
	mayHaveLostPod := v.laterWrites() >= writesToLoseItsPod
	switch {
	case v.contradicted():
		return false, v.loss()
	case v.ownCheckpoint():
		// A copy shows just what was committed. So if a client has finished a node since, as a resume does, this is an edit.
		if mayHaveLostPod && v.leavesNoTrace() && countSteps(v.wf) == v.last.stepCount {
			return false, errMayBeOlder
		}
	case v.blank:
		if mayHaveLostPod && (v.ownStamp && v.wf.Labels[api.LabelPhase] != "" || !v.ownStamp && v.snapshot.EverCommitted()) {
			return false, v.loss()
		}
	default:
		// It has lost its annotations, unless it is Argo's, or was retried after it had lost them.
		return !v.ownStamp && v.wf.Status.Phase != "" && !JustRetried(v.wf) && v.snapshot.EverCommitted(), nil
	}
	return v.laterWrites() >= writesToLoseAStep, nil
}

// disprovedBy reports whether the workflow's pods, all of them, show a commit that the version lacks.
func (v Version) disprovedBy(pods []*corev1.Pod) bool {
	index, present := fence.NewPodIndex(v.wf, fence.Stamp{}), map[string]bool{}
	for _, p := range pods {
		present[p.Name] = true
		admitted, state := fence.Admitted(p), index.State(p)
		decidedLater := fence.StampOf(p).Generation >= v.generation()
		switch {
		case v.blank && (admitted || fence.Completed(p)):
			return true
		case state == fence.Active && admitted && fence.Completed(p):
			return true
		// Without a checkpoint, a pod that is being deleted may be what a retry left.
		case state == fence.Detached && admitted && decidedLater && (v.hasCheckpoint || p.DeletionTimestamp == nil):
			return true
		}
	}
	// Our finalizer keeps the pod of an open node. So if podGC has taken that pod, its result was committed.
	return v.laterWrites() >= writesToLoseItsPod && hasPodGC(v.wf) &&
		slices.ContainsFunc(openPodNames(v.wf), func(name string) bool { return !present[name] })
}

func (v Version) ownCheckpoint() bool { return v.hasCheckpoint && v.ownStamp }

// contradicted reports whether the status shows fewer steps than the checkpoint beside it.
func (v Version) contradicted() bool { return countSteps(v.wf).behind(v.last.stepCount) }

// generation is the latest that the version can account for.
func (v Version) generation() int64 {
	if v.ownCheckpoint() {
		return v.last.generation
	}
	return 1
}

func (v Version) laterWrites() int64 { return v.snapshot.Generation - v.generation() }

// loss says what has happened to a version that is known to lack steps.
func (v Version) loss() error {
	switch {
	case v.hasCheckpoint && !v.ownStamp && v.snapshot.Generation == 1:
		return errNotRestored
	case len(v.wf.Status.Nodes) == 0:
		return errStatusRemoved
	}
	return errStatusOlder
}

// leavesNoTrace reports whether steps could follow this version and leave no pod that tells of them.
func (v Version) leavesNoTrace() bool {
	return !v.blank && hasPodGC(v.wf) && len(openPodNames(v.wf)) == 0
}

func openPodNames(wf *api.Workflow) (names []string) {
	for _, n := range wf.Status.Nodes {
		if n.Type.RunsPod() && !n.Phase.Finished() && !n.AwaitsPod() {
			names = append(names, wf.PodName(n))
		}
	}
	return names
}

func hasPodGC(wf *api.Workflow) bool {
	field := []byte(`"podGC"`)
	return bytes.Contains(wf.Spec, field) || bytes.Contains(wf.Status.StoredWorkflowTemplateSpec, field)
}

// restorePodNameFormat gives a workflow that has lost api.AnnotationPodNameFormat the format that its pods show.
func restorePodNameFormat(wf *api.Workflow, pods []*corev1.Pod) {
	namedByID := func(p *corev1.Pod) bool {
		n := wf.Status.Nodes[p.Name]
		return n != nil && wf.PodName(n) != p.Name
	}
	if wf.Annotations[api.AnnotationPodNameFormat] == "" && slices.ContainsFunc(pods, namedByID) {
		metav1.SetMetaDataAnnotation(&wf.ObjectMeta, api.AnnotationPodNameFormat, "v1")
	}
}

// reopened reports whether a workflow has the condition that Argo's clients give it in a retry.
func reopened(wf *api.Workflow) bool {
	return slices.ContainsFunc(wf.Status.Conditions, func(c api.Condition) bool {
		return c.Type == api.ConditionCompleted && c.Status == metav1.ConditionFalse
	})
}

// JustRetried reports whether a client of Argo 3.4 or 3.5 has retried a workflow that Argo had finished, and no controller
// has gone on from there. Such a client leaves the phase at Running, so only the condition shows that the workflow ever ended.
func JustRetried(wf *api.Workflow) bool {
	if wf.Annotations[api.AnnotationFence] != "" || wf.Status.Synchronization != nil || !reopened(wf) {
		return false
	}
	for _, n := range wf.Status.Nodes {
		if !n.Phase.Finished() && (n.Type.RunsPod() || n.Type == api.TypeSuspend) {
			return false
		}
	}
	return true
}
