package reconciler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Explain works out what an unfinished workflow waits on, as its owner would, and writes
// nothing. It returns the stored workflow, and no wait if the next move is the owner's.
func Explain(ctx context.Context, reader store.Reader, snapshot *store.Object, pods []*corev1.Pod, cfg *config.Config, now time.Time) (*api.Workflow, []engine.Wait) {
	stored := store.Decode(snapshot).Workflow
	l := newLoaded(snapshot, store.Decode(snapshot), underSlots(cfg, snapshot))
	if l.doc.Damage != nil || finished(stored) || stored.Status.Phase == "" {
		return stored, nil
	}
	if stored.Status.OffloadNodeStatusVersion != "" {
		return stored, explainOffloaded(stored, pods)
	}
	f := &facts{
		ledger: newLedger(l.doc.Workflow, Term{}), now: now, pods: map[string]*corev1.Pod{},
		refusals: map[string]refusal{}, reports: map[string]*wire.Report{}, answers: map[engine.Need]engine.Answer{},
	}
	for _, p := range pods {
		f.pods[p.Name] = p
	}
	// Only the owner can try to create a pod, and the message says how that last went.
	for id, node := range stored.Status.Nodes {
		if cause := strings.TrimSpace(strings.TrimPrefix(node.Message, api.WaitingForPod)); node.AwaitsPod() && !node.AwaitsLock() && cause != "" {
			f.refusals[id] = refusal{cause: cause, retryAt: now.Add(retryBackoff.Max)}
		}
	}
	f.openRoom()
	for range maxRounds {
		decision := l.engine.Decide(now, f)
		if len(decision.Needs) == 0 {
			return stored, decision.Waits
		}
		for _, request := range decision.Needs {
			switch request.Kind {
			case engine.NeedTemplate, engine.NeedClusterTemplate, engine.NeedConfigMap, engine.NeedReport:
				f.record(request.Need, read(ctx, reader, snapshot.Namespace, request.Need))
			default:
				f.record(request.Need, reply{})
			}
		}
	}
	return stored, nil
}

// underSlots returns settings under which a workflow is in the queues that its mark says.
func underSlots(cfg *config.Config, wf *store.Object) *config.Config {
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

// explainOffloaded says what can be told without the nodes, since a person has no way to the database.
func explainOffloaded(wf *api.Workflow, pods []*corev1.Pod) (waits []engine.Wait) {
	for _, p := range pods {
		if phase := p.Status.Phase; phase == corev1.PodPending || phase == corev1.PodRunning {
			waits = append(waits, engine.Wait{
				Kind: engine.WaitPod, Cause: fmt.Sprintf("pod %s is %s", p.Name, strings.ToLower(string(phase))), Since: p.CreationTimestamp.Time, Until: "it ends",
			})
		}
	}
	if len(waits) > 0 && wf.Status.Message == "" {
		return waits
	}
	cause := "its nodes are in the database, where `argo get` through Argo Server reads them"
	if wf.Status.Message != "" {
		cause = wf.Status.Message + "; " + cause
	}
	return append(waits, engine.Wait{Kind: engine.WaitOffloaded, Cause: cause, Until: "its open nodes end"})
}
