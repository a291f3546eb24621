package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inspect/lookup"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/refusal"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

// engineWaits lets the engine decide on a copy of a workflow, and returns what it waits on. That is nothing if the next
// move is the owner's.
func engineWaits(ctx context.Context, reader store.Reader, r *run, cfg *config.Config) []engine.Wait {
	snapshot, stored, pods := lookup.ObjectOf(r.Found), r.Workflow, r.trimmedPods()
	if fence.Finished(stored) || stored.Status.Phase == "" {
		return nil
	}
	if stored.Status.OffloadNodeStatusVersion != "" && len(stored.Status.Nodes) == 0 {
		return offloadedWaits(stored, pods)
	}
	doc, now := r.copy(), time.Now()
	if doc.Damage != nil {
		return nil
	}
	if r.PodsForbidden {
		return storedWaits(stored)
	}
	decider, byName := engine.Load(doc.Workflow, withMarkedLimits(cfg, snapshot)), map[string]*corev1.Pod{}
	for _, p := range pods {
		byName[p.Name] = p
	}
	f := facts.New(fence.NewPodIndex(doc.Workflow, fence.Stamp{}), fence.Pods{ByName: byName}, facts.NewKept(), now)
	// Only the owner can try to create a pod. The node's message says how that last went, and is taken to hold still.
	for id, node := range stored.Status.Nodes {
		if cause := statustext.WhyNoPod(node.Message); node.AwaitsPod() && !node.AwaitsLock() && cause != "" {
			f.CreateFailures[id] = facts.CreateFailure{Rejection: fence.Rejection{Cause: cause}, RetryAt: now.Add(time.Second)}
		}
	}
	f.OpenBatch()
	for range facts.MaxRounds {
		decision := decider.Decide(now, f)
		if len(decision.Needs) == 0 {
			return decision.Waits
		}
		for _, request := range decision.Needs {
			switch request.Kind {
			case engine.NeedTemplate, engine.NeedClusterTemplate, engine.NeedConfigMap, engine.NeedReport:
				f.Record(request.Need, facts.Read(ctx, reader, snapshot.Namespace, request.Need))
			default:
				f.Record(request.Need, facts.Reply{})
			}
		}
	}
	return nil
}

// withMarkedLimits returns settings that have a limit on parallelism wherever the workflow's mark says that it queues for one.
func withMarkedLimits(cfg *config.Config, wf *store.Object) *config.Config {
	mark, _ := permit.MarkOf(&wf.ObjectMeta)
	limited := *cfg
	if slices.Contains(mark.Parallelism, permit.ParallelismLock("")) {
		limited.Parallelism = 1
	}
	if slices.Contains(mark.Parallelism, permit.ParallelismLock(wf.Namespace)) {
		limited.NamespaceParallelism = 1
	}
	return &limited
}

// storedWaits says what can be told without the pods, which the engine would take to be gone.
func storedWaits(wf *api.Workflow) (waits []engine.Wait) {
	for _, id := range slices.Sorted(maps.Keys(wf.Status.Nodes)) {
		n := wf.Status.Nodes[id]
		w := engine.Wait{NodeID: id, Kind: engine.WaitPod, Cause: n.Message, Since: n.StartedAt.Time, Until: "it goes on"}
		switch {
		case n.Phase.Finished():
			continue
		case n.AwaitsLock():
			w.Kind, w.Until = engine.WaitLock, "its turn comes"
		case n.Type == api.TypeSuspend:
			w.Kind, w.Cause = engine.WaitPerson, "suspended"
		case n.Type.RunsPod():
			w.Cause, w.Until = cmp.Or(n.Message, "its pod is "+strings.ToLower(string(n.Phase))), "the pod ends"
		case statustext.ShowsWait(n.Message):
			w.Kind = engine.WaitTimer
		default:
			continue
		}
		waits = append(waits, w)
	}
	if waits == nil && statustext.ShowsWait(wf.Status.Message) {
		waits = []engine.Wait{{Kind: engine.WaitOwner, Cause: wf.Status.Message, Since: wf.CreationTimestamp.Time, Until: "it goes on"}}
	}
	return waits
}

// offloadedWaits says what can be told without the nodes, since the caller has no access to the database.
func offloadedWaits(wf *api.Workflow, pods []*corev1.Pod) (waits []engine.Wait) {
	for _, p := range pods {
		if phase := p.Status.Phase; phase == corev1.PodPending || phase == corev1.PodRunning {
			cause := fmt.Sprintf("pod %s is %s", p.Name, strings.ToLower(string(phase)))
			waits = append(waits, engine.Wait{Kind: engine.WaitPod, Cause: cause, Since: p.CreationTimestamp.Time, Until: "it ends"})
		}
	}
	cause := "its nodes are in the database, where `argo get` through Argo Server reads them"
	if statustext.ShowsWait(wf.Status.Message) {
		cause = wf.Status.Message + "; " + cause
	} else if len(waits) > 0 {
		return waits
	}
	return append(waits, engine.Wait{Kind: engine.WaitOffloaded, Cause: cause, Until: "its open nodes end"})
}

// refusedWrites returns a wait for each kind of write that a workflow's Events say is refused, and that has not been made since.
// It leaves out what the known waits say already.
func refusedWrites(wf *store.Object, pods []*corev1.Pod, events []corev1.Event, known []engine.Wait) (waits []engine.Wait) {
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, kind := range refusal.Kinds {
		open := slices.DeleteFunc(slices.Clone(events), func(e corev1.Event) bool {
			return !kind.Is(e.Message) || !stillNeeded(kind, e.Annotations, wf, pods)
		})
		if len(open) == 0 {
			continue
		}
		first, last := open[0], open[len(open)-1]
		saysIt := func(w engine.Wait) bool { return statustext.RepeatsRefusal(w.Cause, last.Message) }
		said := kind == statustext.CannotUngatePod && slices.ContainsFunc(known, saysIt)
		// An owner that still met the refusal would have repeated its Event.
		if !said && time.Since(last.LastTimestamp.Time) < 2*refusal.RepeatAfter {
			const until = "the write succeeds; it is tried again"
			waits = append(waits, engine.Wait{Kind: engine.WaitAPI, Cause: last.Message, Since: first.LastTimestamp.Time, Until: until})
		}
	}
	return waits
}

// stillNeeded reports whether the write that an Event with these annotations tells of has yet to be made.
func stillNeeded(kind statustext.RefusedWrite, annotations map[string]string, wf *store.Object, pods []*corev1.Pod) bool {
	if kind == statustext.CannotWriteWorkflow {
		return annotations[api.AnnotationRefusedVersion] == wf.ResourceVersion
	}
	i := slices.IndexFunc(pods, func(p *corev1.Pod) bool { return string(p.UID) == annotations[api.AnnotationRefusedPod] })
	if i < 0 {
		return false
	}
	p := pods[i]
	switch kind {
	case statustext.CannotUngatePod:
		return api.Gated(p) && p.DeletionTimestamp == nil
	case statustext.CannotStopPod:
		return pod.Live(p) && p.DeletionTimestamp == nil && !pod.Stopped(p)
	case statustext.CannotCompletePod:
		return !fence.Completed(p) || wf.Labels[api.LabelCompleted] == "true"
	case statustext.CannotDeletePod:
		return p.DeletionTimestamp == nil
	}
	return true
}
