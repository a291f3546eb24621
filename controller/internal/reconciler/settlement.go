package reconciler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// stopPatience is how long past its grace period a stopped pod may live before it is
// deleted instead, which costs its logs.
const stopPatience = 10 * time.Second

// startPatience is how long a stopped pod that seems not to have started is given to say
// otherwise, since a kubelet's reports lag. If it is still pulling an image it heeds only a deletion.
const startPatience = 3 * time.Second

// settlement is what is to be done with one pod, in the order of its fields.
type settlement struct {
	deletion deletion
	change   store.PodChange
	// done says that nothing more will ever be owed to the pod.
	done bool
	// recheckAt is when to look again, if no event comes first.
	recheckAt time.Time
	// awaitsSidecars says that the pod is left to end by itself until recheckAt, which a halt overrules.
	awaitsSidecars bool
}

type deletion int

const (
	keep deletion = iota
	// deleteUnchanged deletes only the very version that was judged.
	deleteUnchanged
	deleteNow
	// collect deletes a finished pod, with the configured grace period.
	collect
)

func (s settlement) writes() bool { return s.deletion != keep || s.change != store.PodChange{} }

// onlyReleases reports whether nobody is waiting for the settlement.
func (s settlement) onlyReleases() bool { return s.deletion == keep && s.change.Release }

// settle decides what a committed workflow owes a pod. shard is the label that keeps it in view.
func (l ledger) settle(p *corev1.Pod, shard string, now time.Time) settlement {
	var s settlement
	switch l.standing(p) {
	case adoptable, escaped:
		return s
	case abandoned:
		return letGo(p, deleteUnchanged)
	case leftover:
		return letGo(p, deleteNow).whileOccupied(p, shard, now)
	case current:
		if node := l.nodeOf(p); node.Stopping() {
			s = stopAndKeep(p, node.FinishedAt.Time, shard, now)
			break
		}
		s.change.Ungate, s.change.Adopt = api.Gated(p) && p.DeletionTimestamp == nil, unadopted(p)
		s.change.Exited, s.recheckAt = pod.UntoldExits(p, now)
	case spent:
		s = l.retire(p, now).whileOccupied(p, shard, now)
	}
	// An adoption that lands late must bring the pod back into view, or its finalizer would stay.
	if !s.done && (p.Labels[api.LabelShard] != shard || s.change.Adopt) {
		s.change.Shard = shard
	}
	return s
}

// disown is settle for a pod whose workflow is gone. What runs is left to the garbage
// collector, since whoever deleted the workflow may have asked to keep it.
func disown(p *corev1.Pod) settlement {
	switch {
	case api.Gated(p):
		return letGo(p, deleteUnchanged)
	case held(p), stampOf(&p.ObjectMeta) != stamp{}:
		return letGo(p, keep)
	}
	return settlement{done: true}
}

// letGo ends Oarlock's hold on a pod, after deleting it if so asked.
func letGo(p *corev1.Pod, how deletion) settlement {
	s := settlement{deletion: how, done: true}
	if p.DeletionTimestamp != nil {
		s.deletion = keep
	}
	stays := how == keep && p.DeletionTimestamp == nil
	if held(p) || stays && (!released(p) || p.Labels[api.LabelShard] != "") {
		s.change = store.PodChange{Release: true, Unwatch: true}
	}
	return s
}

// retire stops, releases and collects a pod whose result is committed.
func (l ledger) retire(p *corev1.Pod, now time.Time) settlement {
	phase, endedAt := api.Error, l.wf.Status.FinishedAt.Time
	if node := l.nodeOf(p); node != nil && node.Phase.Finished() {
		phase, endedAt = node.Phase, node.FinishedAt.Time
	}
	switch {
	case p.DeletionTimestamp != nil:
		return letGo(p, keep)
	case pod.Live(p):
		if due := pod.SidecarsDue(p, now); !due.IsZero() && !pod.Stopped(p) {
			return settlement{recheckAt: due, awaitsSidecars: true}
		}
		return stop(p, endedAt, now)
	}
	if due := phaseDue(p, now); !due.IsZero() && !finished(l.wf) {
		return settlement{recheckAt: due}
	}

	strategy, delay := collection(p)
	switch strategy {
	case spec.OnPodCompletion, spec.OnPodSuccess:
	case spec.OnWorkflowCompletion, spec.OnWorkflowSuccess:
		if !finished(l.wf) {
			return settlement{change: store.PodChange{Release: !released(p)}}
		}
		phase, endedAt = l.wf.Status.Phase, l.wf.Status.FinishedAt.Time
	default:
		return letGo(p, keep)
	}
	if (strategy == spec.OnPodSuccess || strategy == spec.OnWorkflowSuccess) && phase != api.Succeeded {
		return letGo(p, keep)
	}
	if due := endedAt.Add(delay); now.Before(due) {
		return settlement{change: store.PodChange{Release: !released(p)}, recheckAt: due}
	}
	return letGo(p, collect)
}

// unlessHalted returns s, unless that waits for the sidecars of a pod that a halt covers. The halt is read only then, as that is costly.
func (s settlement) unlessHalted(halt func() engine.StoredShutdown, p *corev1.Pod, now time.Time) settlement {
	if !s.awaitsSidecars {
		return s
	}
	if halt().Covers(p) {
		return stop(p, now, now)
	}
	if deadline := halt().Deadline; !deadline.IsZero() && deadline.Before(s.recheckAt) {
		s.recheckAt = deadline
	}
	return s
}

// stop ends a pod that may still run. It keeps the finalizer until the pod has ended, so that the next owner sees
// it through. Its patience runs from when the pod was told, or from since if the pod does not say when that was.
func stop(p *corev1.Pod, since, now time.Time) settlement {
	patience := startPatience
	if hasLogs(p) {
		grace := ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		patience = time.Duration(grace)*time.Second + stopPatience
	}
	if p.Spec.NodeName == "" {
		return letGo(p, deleteNow)
	}
	if !pod.Stopped(p) {
		return settlement{change: store.PodChange{Stop: true, StoppedAt: now.Unix()}, recheckAt: now.Truncate(time.Second).Add(patience)}
	}
	// Another replica's clock, or a forger, must not prolong the wait by running far ahead.
	if at := pod.StoppedAt(p); !at.IsZero() && at.Before(now.Add(patience)) {
		since = at
	}
	if giveUpAt := since.Add(patience); now.Before(giveUpAt) {
		return settlement{recheckAt: giveUpAt}
	}
	return letGo(p, deleteNow)
}

// stopAndKeep is stop for a pod whose node is waiting for its outputs. Even a pod that must be deleted keeps its finalizer.
func stopAndKeep(p *corev1.Pod, since time.Time, shard string, now time.Time) settlement {
	if p.DeletionTimestamp != nil || !pod.Live(p) {
		return settlement{}
	}
	s := stop(p, since, now)
	if s.deletion != keep {
		// The patch changes nothing. Its reply shows the deletion, which is then not sent again.
		return settlement{deletion: s.deletion, change: store.PodChange{Shard: shard}}
	}
	return s
}

func hasLogs(p *corev1.Pod) bool {
	ran := func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.RestartCount > 0
	}
	return p.Status.Phase == corev1.PodRunning || slices.ContainsFunc(p.Status.ContainerStatuses, ran) ||
		slices.ContainsFunc(p.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// collection reads a pod's api.AnnotationPodGCStrategy, which is STRATEGY/DELAY.
func collection(p *corev1.Pod) (spec.GCStrategy, time.Duration) {
	strategy, text, _ := strings.Cut(p.Annotations[api.AnnotationPodGCStrategy], "/")
	delay, _ := time.ParseDuration(text)
	return spec.GCStrategy(strategy), delay
}
