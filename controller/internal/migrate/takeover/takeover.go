// Package takeover works out how to go on with a workflow that Argo's controller was running. The status is in the same
// format, so little has to change. The package only reads: the reconciler makes the writes, in this order.
//
// Suppose that Argo stopped while the step "build" ran.
//
//  1. The workflow has a phase and no stamp, so it is [Inherited].
//  2. The owner lists the workflow's pods. [PodChange] gives the pod of "build" our finalizer and the shard's label,
//     so that it is watched and cannot vanish before its result is committed.
//  3. [Convert] edits the status in memory, where Argo and Oarlock would read it differently.
//  4. The owner commits the workflow with its stamp. Until that commit lands, any owner does all of this again.
package takeover

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/history"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Inherited reports whether Argo's controller may have been the last to run a workflow.
func Inherited(wf *api.Workflow) bool {
	if fence.Finished(wf) || wf.Status.Phase == "" {
		return false
	}
	if unstamped(wf) {
		return true
	}
	for _, n := range wf.Status.Nodes {
		if leftByArgo(wf, n) {
			return true
		}
	}
	return false
}

// ShutDownAtStart reports whether a workflow was shut down before it had a status. It may have a pod all the same, since Argo
// creates the first one before it writes anything. To create that step's pod would find it, but this workflow creates none.
func ShutDownAtStart(wf *api.Workflow, now time.Time) bool {
	return wf.Status.Phase == "" && unstamped(wf) && !fence.Finished(wf) && engine.ShutdownOf(wf, now).Steps
}

// PodChange returns the patch that puts a pod of an inherited workflow in the shard's care. It is empty if the pod needs no action.
func PodChange(index *fence.PodIndex, p *corev1.Pod, shard string, now time.Time) fence.PodChange {
	if _, watched := p.Labels[api.LabelShard]; watched || !pod.ByArgo(p) && !fence.HasStamp(p) {
		return fence.PodChange{}
	}
	if action := index.Action(p, shard, now); action.Done && !action.Writes() {
		return fence.PodChange{}
	}
	return fence.PodChange{Shard: shard, Adopt: index.State(p) == fence.Active && p.DeletionTimestamp == nil}
}

// Convert edits an inherited workflow so that the engine goes on as Argo would have. pods are all that the workflow has.
func Convert(ctx context.Context, reader store.Reader, index *fence.PodIndex, pods []*corev1.Pod) error {
	byNode := map[string]*corev1.Pod{}
	for _, p := range pods {
		// An owner that died in its own take-over may have left a pod that no commit lists.
		if !index.Unlisted(p) {
			byNode[p.Annotations[api.AnnotationNodeID]] = p
		}
	}
	late, err := lateOutputs(ctx, reader, index.Workflow, byNode)
	if err == nil {
		convert(index.Workflow, byNode, late)
	}
	return err
}

// convert takes the pods and the late outputs by node ID.
func convert(wf *api.Workflow, pods map[string]*corev1.Pod, late map[string]*api.Outputs) {
	status := &wf.Status
	// Argo puts a workflow in its queue before it has validated it or merged in the defaults, so one that only waits starts afresh.
	hasNothing := len(status.Nodes)+len(status.PersistentVolumeClaims) == 0 && len(permit.RecordOf(wf).Held()) == 0
	if status.Phase == api.Pending && hasNothing {
		status.Phase, status.Message = "", ""
	}
	if history.JustRetried(wf) {
		metav1.SetMetaDataAnnotation(&wf.ObjectMeta, api.AnnotationFinished, api.Ending{At: status.StartedAt.Time}.String())
	}
	// A workflow that still has its shard label was ours, and has only lost its annotations.
	neverOurs := unstamped(wf) && wf.Labels[api.LabelShard] == ""
	argoWentOn := false
	for id, old := range status.Nodes {
		byArgo := leftByArgo(wf, old)
		argoWentOn = argoWentOn || byArgo && !old.Phase.Finished()
		// Argo creates a pod for a pending node that has none, where we would take the pod for lost.
		needsPod := old.Type == api.TypePod && old.Phase == api.Pending && !old.AwaitsPod() && pods[id] == nil && (neverOurs || byArgo)
		if !needsPod && !byArgo && late[id] == nil {
			continue
		}
		n := *old
		if needsPod {
			n.Message = statustext.PodQueued.Message()
		}
		n.Outputs = cmp.Or(late[id], n.Outputs)
		// Clients take a node for unfinished while this is false, and nothing else would set it.
		n.TaskResultSynced = nil
		status.Nodes[id] = &n
	}
	status.TaskResultsCompletionStatus = nil
	if argoWentOn {
		// This annotation would have the engine resume after a retry, which Argo has done already.
		delete(wf.Annotations, api.AnnotationFinished)
	}
}

// lateOutputs reads the outputs of the nodes that Argo ended before it had them. They and pods are keyed by node ID.
func lateOutputs(ctx context.Context, reader store.Reader, wf *api.Workflow, pods map[string]*corev1.Pod) (map[string]*api.Outputs, error) {
	late := map[string]*api.Outputs{}
	for _, id := range slices.Sorted(maps.Keys(wf.Status.Nodes)) {
		n, p := wf.Status.Nodes[id], pods[id]
		if !mayLackOutputs(wf, n) || p != nil && !pod.ByArgo(p) {
			continue
		}
		report, of, err := store.GetReport(ctx, reader, wf.Namespace, id)
		if err != nil && !store.Permanent(err) {
			return nil, errors.New("reading a task result: " + store.Cause(err))
		}
		// Whoever submits a status chooses its nodes' IDs, and must not get another workflow's outputs that way.
		if of != wf.Name {
			report = nil
		}
		if p != nil {
			report = cmp.Or(pod.AnnotatedReport(p), report)
		}
		if report != nil {
			late[id] = pod.ArgoOutputs(report, n.Outputs)
		}
	}
	return late, nil
}

func unstamped(wf *api.Workflow) bool {
	return wf.Annotations[api.AnnotationFence] == "" || fence.StampOf(wf).Lease == fence.HandedBack
}

// leftByArgo reports whether Argo's controller made a node, and had more to do for it.
func leftByArgo(wf *api.Workflow, n *api.Node) bool {
	if synced, known := resultSynced(wf, n); known && (!synced || !n.Phase.Finished()) {
		return true
	}
	// Argo may also have gone on from a retry of a workflow that Oarlock had finished. A running Pod node shows that,
	// because no client leaves one, and Oarlock removes the annotation before it starts one.
	_, hasEnded := wf.Annotations[api.AnnotationFinished]
	return hasEnded && n.Type == api.TypePod && !n.Phase.Finished() && !n.StartedAt.IsZero() && n.FinishedAt.IsZero()
}

// resultSynced reports whether Argo's controller has a node's outputs. It says so on the node since 3.7.1, in the
// workflow's status since 3.5.3, and nowhere before that.
func resultSynced(wf *api.Workflow, n *api.Node) (synced, known bool) {
	if n.TaskResultSynced != nil {
		return *n.TaskResultSynced, true
	}
	synced, known = wf.Status.TaskResultsCompletionStatus[n.ID]
	return synced, known
}

// mayLackOutputs reports whether Argo may have ended a node before it had the outputs. Where Argo kept no record of that,
// it can be so only for a pod that nothing has followed yet.
func mayLackOutputs(wf *api.Workflow, n *api.Node) bool {
	if synced, known := resultSynced(wf, n); known {
		return !synced && n.Phase.Finished()
	}
	bare := n.Outputs == nil || n.Outputs.Result == nil && len(n.Outputs.Parameters)+len(n.Outputs.Artifacts) == 0
	return bare && n.Type == api.TypePod && n.Phase.Finished() && len(n.Children) == 0
}
