package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// inherited reports whether Argo's controller may have been the last to run a workflow.
func inherited(wf *api.Workflow) bool {
	if finished(wf) || wf.Status.Phase == "" {
		return false
	}
	if unstamped(wf) {
		return true
	}
	for _, n := range wf.Status.Nodes {
		if awaitsArgo(n) {
			return true
		}
	}
	return false
}

func unstamped(wf *api.Workflow) bool {
	return wf.Annotations[api.AnnotationFence] == "" || stampOf(&wf.ObjectMeta).lease == releasedLease
}

// awaitsArgo reports whether Argo's controller made a node, and had more to do for it.
func awaitsArgo(n *api.Node) bool {
	return n.TaskResultSynced != nil && (!*n.TaskResultSynced || !n.Phase.Finished())
}

// takeOver brings an inherited workflow's pods into the shard's view, and then edits the
// workflow for the pass to commit. Until that commit, any owner does it all again.
func (p *pass) takeOver(ctx context.Context, l *loaded) error {
	wf := l.doc.Workflow
	if l.doc.Damage != nil || !inherited(wf) {
		return nil
	}
	if err := p.checkFence(ctx, l.snapshot); err != nil {
		return err
	}
	var pods []*corev1.Pod
	if len(wf.Status.Nodes) > 0 {
		var err error
		if pods, err = p.API.ListPods(ctx, p.key); err != nil {
			return fmt.Errorf("listing the pods of a workflow that Argo began: %w", err)
		}
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return WorkflowOf(pod) != p.key })
	committed, exists := newLedger(wf, p.Term), map[string]bool{}
	var claims []*effect
	for _, pod := range pods {
		exists[pod.Name] = true
		if change := committed.claim(pod, p.shardLabel, p.now); change != (store.PodChange{}) {
			claims = append(claims, &effect{settlement: settlement{change: change}, pod: pod})
		}
	}
	if err := p.apply(ctx, claims); err != nil {
		return err
	}
	late, err := p.lateOutputs(ctx, wf)
	if err != nil {
		return err
	}
	convert(wf, exists, late)
	l.engine, p.dirty = engine.Load(wf, l.cfg), true
	p.log(ctx, slog.LevelInfo, "Taking a workflow over", "pods", len(claims))
	return nil
}

// claim returns what puts one of an inherited workflow's pods in the shard's care, if anything is owed to it.
func (l ledger) claim(p *corev1.Pod, shard string, now time.Time) store.PodChange {
	if _, watched := p.Labels[api.LabelShard]; watched || !pod.ByArgo(p) && stampOf(&p.ObjectMeta) == (stamp{}) {
		return store.PodChange{}
	}
	if s := l.settle(p, shard, now); s.done && !s.writes() {
		return store.PodChange{}
	}
	return store.PodChange{Shard: shard, Adopt: l.standing(p) == current && p.DeletionTimestamp == nil}
}

// unadopted reports whether a pod is Argo's, and could be made a node's. Argo creates a pod
// before it writes the node, so one may be running that no node shows yet.
func unadopted(p *corev1.Pod) bool {
	return p.Annotations[api.AnnotationAdmitted] == "" && p.DeletionTimestamp == nil && pod.ByArgo(p)
}

// lateOutputs reads, by node ID, the outputs of the nodes that Argo ended before it had them.
func (p *pass) lateOutputs(ctx context.Context, wf *api.Workflow) (map[string]*api.Outputs, error) {
	late := map[string]*api.Outputs{}
	for _, id := range slices.Sorted(maps.Keys(wf.Status.Nodes)) {
		if n := wf.Status.Nodes[id]; n.Phase.Finished() && awaitsArgo(n) {
			r := read(ctx, p.API, p.key.Namespace, engine.Need{Kind: engine.NeedReport, Name: id})
			if r.Err != "" && !r.Permanent {
				return nil, errors.New("reading a task result: " + r.Err)
			}
			late[id] = pod.ArgoOutputs(r.report, n.Outputs)
		}
	}
	return late, nil
}

// convert edits an inherited workflow so that the engine goes on as Argo would have. exists names its pods.
func convert(wf *api.Workflow, exists map[string]bool, late map[string]*api.Outputs) {
	status := &wf.Status
	// Argo puts a workflow in its queue before it has validated it or merged in the defaults.
	if status.Phase == api.Pending && len(status.Nodes) == 0 && len(permit.RecordOf(wf).Held()) == 0 && len(status.PersistentVolumeClaims) == 0 {
		status.Phase, status.Message = "", ""
	}
	status.TaskResultsCompletionStatus = nil
	for id, old := range status.Nodes {
		// Argo makes a pod for a pending node that has none, where we would know it lost.
		podless := old.Type == api.TypePod && old.Phase == api.Pending && !old.AwaitsPod() && !exists[wf.PodName(old)] && (unstamped(wf) || awaitsArgo(old))
		if !podless && !awaitsArgo(old) {
			continue
		}
		n := *old
		if podless {
			n.Message = api.WaitingForPod + " queued"
		}
		if outputs, found := late[id]; found {
			n.Outputs = outputs
		}
		if !n.Phase.Finished() {
			// Argo has taken up whatever retry this told of.
			delete(wf.Annotations, api.AnnotationFinished)
		}
		// Clients take a node for unfinished while this is false, and nothing else would set it.
		n.TaskResultSynced, status.Nodes[id] = nil, &n
	}
}
