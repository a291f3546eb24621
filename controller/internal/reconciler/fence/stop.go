package fence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
)

const (
	// StopTimeout is how long past its grace period a stopped pod may live. It is then deleted, which costs its logs.
	StopTimeout = 10 * time.Second
	// unstartedTimeout takes its place for a pod that seems not to have started. A kubelet's reports lag, so the pod gets a
	// moment to show otherwise. But a kubelet that is still pulling an image heeds only a deletion.
	unstartedTimeout = 3 * time.Second
)

// Stop ends a pod that may still run. The finalizer stays until the pod has ended, so that the next owner sees the stop
// through. The timeout runs from when the pod was told to stop, or from since if the pod does not say when that was.
func Stop(p *corev1.Pod, since, now time.Time) Action {
	if p.Spec.NodeName == "" {
		return LetGo(p, DeleteNow)
	}
	timeout := unstartedTimeout
	if hasLogs(p) {
		grace := ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		timeout = time.Duration(grace)*time.Second + StopTimeout
	}
	if !pod.Stopped(p) {
		return Action{Change: PodChange{Stop: true, StoppedAt: now.Unix()}, RecheckAt: now.Truncate(time.Second).Add(timeout)}
	}
	// A time far ahead, from another replica's clock or from a forger, must not prolong the wait.
	if at := pod.StoppedAt(p); !at.IsZero() && at.Before(now.Add(timeout)) {
		since = at
	}
	if giveUpAt := since.Add(timeout); now.Before(giveUpAt) {
		return Action{RecheckAt: giveUpAt}
	}
	return LetGo(p, DeleteNow)
}

// StopKeepingFinalizer is Stop for a pod whose result is not committed yet. The pod keeps its finalizer even if it must be deleted.
func StopKeepingFinalizer(p *corev1.Pod, since time.Time, shard string, now time.Time) Action {
	if p.DeletionTimestamp != nil || !pod.Live(p) {
		return Action{}
	}
	a := Stop(p, since, now)
	if a.Delete != Keep {
		// This patch changes nothing. Its reply shows the deletion, which is then not sent again.
		return Action{Delete: a.Delete, Change: PodChange{Shard: shard}}
	}
	return a
}

// UnlessShutDown returns a, unless a waits for the sidecars of a pod that the workflow's shutdown covers.
// The shutdown is costly to read, so it is asked for only then.
func (a Action) UnlessShutDown(shutdown func() engine.StoredShutdown, p *corev1.Pod, now time.Time) Action {
	if !a.awaitsSidecars {
		return a
	}
	if shutdown().Covers(p) {
		return Stop(p, now, now)
	}
	if deadline := shutdown().Deadline; !deadline.IsZero() && deadline.Before(a.RecheckAt) {
		a.RecheckAt = deadline
	}
	return a
}

func hasLogs(p *corev1.Pod) bool {
	running := func(c corev1.ContainerStatus) bool { return c.State.Running != nil }
	ran := func(c corev1.ContainerStatus) bool {
		return running(c) || c.State.Terminated != nil || c.RestartCount > 0
	}
	return p.Status.Phase == corev1.PodRunning ||
		slices.ContainsFunc(p.Status.ContainerStatuses, ran) || slices.ContainsFunc(p.Status.InitContainerStatuses, running)
}
