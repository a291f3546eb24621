package fence

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// An Action is what to do with one pod: first the deletion, and then the patch. The zero value leaves the pod alone.
type Action struct {
	Delete Deletion
	Change PodChange
	// Done says that the pod will never need another action.
	Done bool
	// RecheckAt is when to look at the pod again, if no event comes first.
	RecheckAt time.Time
	// awaitsSidecars says that the pod is left to end by itself until RecheckAt. A shutdown overrules that.
	awaitsSidecars bool
}

// Deletion says whether a pod is deleted, and how.
type Deletion int

const (
	// Keep does not delete the pod.
	Keep Deletion = iota
	// DeleteUnchanged deletes only the very version of the pod that was judged.
	DeleteUnchanged
	// DeleteNow deletes the pod with its own grace period.
	DeleteNow
	// Collect deletes a pod that has ended, with the grace period that is configured for podGC.
	Collect
)

// PodChange is everything that an Action can change in a pod. Each part is idempotent, and leaves others' gates,
// finalizers and labels alone.
type PodChange struct {
	// Ungate lets the pod be scheduled, and marks it as admitted.
	Ungate bool
	// Stop has the kubelet end the pod's containers, which keeps their logs.
	Stop bool
	// StoppedAt, if not zero, becomes the pod's pod.AnnotationStoppedAt.
	StoppedAt int64
	// Exited, if not empty, becomes the pod's api.AnnotationExited.
	Exited string
	// Complete removes the finalizers, and labels the pod completed.
	Complete bool
	// Adopt gives our finalizer to a pod that we did not start, and marks it as admitted.
	Adopt bool
	// HandBack removes our finalizer, and leaves the pod's result for Argo to read.
	HandBack bool
	// Shard, if not empty, puts the pod in that shard's watch.
	Shard string
	// Unwatch takes the pod out of every shard's watch.
	Unwatch bool
}

// Writes reports whether the action takes a request.
func (a Action) Writes() bool { return a.Delete != Keep || a.Change != PodChange{} }

// Action says what the stored workflow requires for one of its pods. shard is the label that keeps the pod in its owner's watch.
//
// It may be asked at any time, as the committer does to learn whether a stamp is needed. But the action may be carried out
// only if the workflow is as it was committed, and bears this owner's stamp or is finished.
func (x *PodIndex) Action(p *corev1.Pod, shard string, now time.Time) Action {
	var a Action
	switch x.State(p) {
	case Listable, Unfenced:
		// What becomes of these is for a commit to say.
		return a
	case Obsolete:
		return LetGo(p, DeleteUnchanged)
	case Detached:
		return LetGo(p, DeleteNow).UnlessUsingPermits(p, shard, now)
	case Active:
		if node := x.NodeOf(p); node.Stopping() {
			a = StopKeepingFinalizer(p, node.FinishedAt.Time, shard, now)
			break
		}
		// This is the only place that lets a step's pod run.
		a.Change.Ungate = api.Gated(p) && p.DeletionTimestamp == nil
		a.Change.Adopt = awaitsAdoption(p)
		a.Change.Exited, a.RecheckAt = pod.UntoldExits(p, now)
	case Recorded:
		a = x.CleanUp(p, now).UnlessUsingPermits(p, shard, now)
	}
	// An adoption always sets the label too. If it landed late without, the pod would keep its finalizer outside any watch.
	if !a.Done && (p.Labels[api.LabelShard] != shard || a.Change.Adopt) {
		a.Change.Shard = shard
	}
	return a
}

// Disown is the Action for a pod whose workflow is gone. A pod that runs is left to the garbage collector, since
// whoever deleted the workflow may have asked to keep it.
func Disown(p *corev1.Pod) Action {
	switch {
	case api.Gated(p):
		return LetGo(p, DeleteUnchanged)
	case HasResultFinalizer(p), HasStamp(p):
		return LetGo(p, Keep)
	}
	return Action{Done: true}
}

// LeaveToArgo is the Action for a pod whose workflow Argo has, with no hand-back. Argo watches only pods that are not
// completed, so one that it may still need is left as it is. It creates a pod again for a gated one.
func LeaveToArgo(p *corev1.Pod) Action {
	if api.Gated(p) || Completed(p) || p.DeletionTimestamp != nil {
		return Disown(p)
	}
	return Action{Done: true}
}

// LetGo is the last Action for a pod. It deletes the pod if so asked, and then removes our finalizer and shard label.
func LetGo(p *corev1.Pod, how Deletion) Action {
	a := Action{Delete: how, Done: true}
	if p.DeletionTimestamp != nil {
		a.Delete = Keep
	}
	stays := how == Keep && p.DeletionTimestamp == nil
	if HasResultFinalizer(p) || stays && (!Completed(p) || p.Labels[api.LabelShard] != "") {
		a.Change = PodChange{Complete: true, Unwatch: true}
	}
	return a
}

// AnyWrites reports whether the action for any existing pod takes a request.
func (s Pods) AnyWrites(action func(*corev1.Pod) Action) bool {
	for p := range s.Existing {
		if action(p).Writes() {
			return true
		}
	}
	return false
}
