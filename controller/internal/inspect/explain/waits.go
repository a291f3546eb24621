package explain

import (
	"cmp"
	"context"
	"encoding/json"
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

// ownersMove is the wait of a workflow that could go on at once.
var ownersMove = engine.Wait{Kind: engine.WaitOwner, Cause: "its next move is its owner's", Until: "the replica that owns its shard looks at it"}

// engineWaits lets the engine decide on a copy of a workflow, and returns what it waits on.
func engineWaits(ctx context.Context, reader store.Reader, r *run, cfg *config.Config) []engine.Wait {
	stored, now := r.Workflow, time.Now()
	switch {
	case fence.Finished(stored) || stored.Status.Phase == "":
		return nil
	case stored.Status.OffloadNodeStatusVersion != "" && len(stored.Status.Nodes) == 0:
		return offloadedWaits(stored, r.trimmedPods())
	case r.PodsForbidden:
		return storedWaits(stored)
	}
	decision, nodes := decide(ctx, reader, r, cfg, now)
	// A node that only the copy has will wait once the owner has made it. With no owner, it would be new for ever.
	waits := slices.DeleteFunc(slices.Clone(decision.Waits), func(w engine.Wait) bool {
		return w.Kind != engine.WaitAPI && nodes[w.NodeID] != nil && stored.Status.Nodes[w.NodeID] == nil
	})
	if len(waits) > 0 && len(waits) == len(decision.Waits) {
		return waits
	}
	move := ownersMove
	if move.Since = r.firstUnrecordedEnd(); move.Since.IsZero() {
		if earlier, _ := decide(ctx, reader, r, cfg, lastChange(stored)); earlier.WakeAt.Before(now) {
			move.Since = earlier.WakeAt
		}
	}
	return append(waits, move)
}

// firstUnrecordedEnd returns when the first pod ended whose node is still open, or zero.
func (r *run) firstUnrecordedEnd() (first time.Time) {
	for _, n := range r.Workflow.Status.Nodes {
		if !n.Type.RunsPod() || n.Phase.Finished() {
			continue
		}
		if p := r.pods[r.Workflow.PodName(n)]; p != nil && !pod.Live(p) {
			end := pod.LastExit(slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses))
			if first.IsZero() || !end.IsZero() && end.Before(first) {
				first = end
			}
		}
	}
	return first
}

// decide returns what the owner would decide at a time, and the nodes that the workflow would then have.
func decide(ctx context.Context, reader store.Reader, r *run, cfg *config.Config, now time.Time) (engine.Decision, map[string]*api.Node) {
	snapshot, doc := lookup.ObjectOf(r.Found), r.copy()
	if doc.Damage != nil {
		return engine.Decision{}, nil
	}
	decider, byName := engine.Load(doc.Workflow, withMarkedLimits(cfg, snapshot)), map[string]*corev1.Pod{}
	for _, p := range r.trimmedPods() {
		byName[p.Name] = p
	}
	f := facts.New(fence.NewPodIndex(doc.Workflow, fence.Stamp{}), fence.Pods{ByName: byName}, facts.NewKept(), now)
	// Only the owner can try to create a pod. The node's message says how that last went, and is taken to hold still.
	for id, node := range r.Workflow.Status.Nodes {
		if cause := statustext.WhyNoPod(node.Message); node.AwaitsPod() && !node.AwaitsLock() && cause != "" {
			f.CreateFailures[id] = facts.CreateFailure{Rejection: fence.Rejection{Cause: cause}, RetryAt: now.Add(time.Second)}
		}
	}
	f.OpenBatch()
	for range facts.MaxRounds {
		decision := decider.Decide(now, f)
		if len(decision.Needs) == 0 {
			return decision, doc.Workflow.Status.Nodes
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
	return engine.Decision{}, nil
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
	own := engine.Wait{Kind: engine.WaitOwner, Cause: wf.Status.Message, Since: wf.CreationTimestamp.Time, Until: "it goes on"}
	var controls struct{ Suspend bool }
	_ = json.Unmarshal(wf.Spec, &controls) // A spec that cannot be read suspends nothing.
	switch {
	case controls.Suspend:
		return append(waits, engine.Wait{Kind: engine.WaitPerson, Cause: "the workflow is suspended", Until: "someone resumes it"})
	case waits != nil || !statustext.ShowsWait(own.Cause):
		return waits
	case statustext.WaitingForLock.Is(own.Cause) || statustext.Postponed.Is(own.Cause):
		own.Kind, own.Until = engine.WaitLock, "its turn comes"
	}
	return []engine.Wait{own}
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
	// The last write to a pod removes its shard label.
	if i < 0 || pods[i].Labels[api.LabelShard] == "" {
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
