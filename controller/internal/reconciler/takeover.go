package reconciler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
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
		if awaitsArgo(wf, n) || takenUp(wf, n) {
			return true
		}
	}
	return false
}

func unstamped(wf *api.Workflow) bool {
	return wf.Annotations[api.AnnotationFence] == "" || stampOf(&wf.ObjectMeta).lease == releasedLease
}

// awaitsArgo reports whether Argo's controller made a node, and had more to do for it.
func awaitsArgo(wf *api.Workflow, n *api.Node) bool {
	synced, known := resultSynced(wf, n)
	return known && (!synced || !n.Phase.Finished())
}

// resultSynced reports whether Argo's controller has a node's outputs. It says so on the node since 3.7.1,
// in the workflow's status since 3.5.3, and nowhere before that.
func resultSynced(wf *api.Workflow, n *api.Node) (synced, known bool) {
	if n.TaskResultSynced != nil {
		return *n.TaskResultSynced, true
	}
	synced, known = wf.Status.TaskResultsCompletionStatus[n.ID]
	return synced, known
}

// takenUp reports whether a node shows that Argo's controller has gone on from a retry of a workflow that Oarlock
// had finished. No client leaves a Pod node running, and Oarlock removes the mark before it starts one.
func takenUp(wf *api.Workflow, n *api.Node) bool {
	_, marked := wf.Annotations[api.AnnotationFinished]
	return marked && n.Type == api.TypePod && !n.Phase.Finished() && !n.StartedAt.IsZero() && n.FinishedAt.IsZero()
}

// reopened reports whether a workflow has the condition that Argo's clients give it in a retry.
func reopened(wf *api.Workflow) bool {
	return slices.ContainsFunc(wf.Status.Conditions, func(c api.Condition) bool {
		return c.Type == api.ConditionCompleted && c.Status == metav1.ConditionFalse
	})
}

// justRetried reports whether a client of Argo 3.4 or 3.5 has retried a workflow that Argo had finished, and no controller has
// gone on from there. Such a client leaves the phase at Running, and only its condition tells the workflow from one that never ended.
func justRetried(wf *api.Workflow) bool {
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

// takeOver brings an inherited workflow's pods into the shard's view, and then edits the
// workflow for the pass to commit. Until that commit, any owner does it all again.
func (p *pass) takeOver(ctx context.Context, l *loaded) error {
	wf := l.doc.Workflow
	// Argo creates its first pod before it writes any status. Making that step's pod would find it, but a halted workflow makes none.
	haltedAtStart := wf.Status.Phase == "" && unstamped(wf) && !finished(wf) && engine.ShutdownOf(wf, p.now).Steps
	if l.doc.Damage != nil || !inherited(wf) && !haltedAtStart {
		return nil
	}
	if err := p.checkFence(ctx, l.snapshot); err != nil {
		return err
	}
	var pods []*corev1.Pod
	if len(wf.Status.Nodes) > 0 || haltedAtStart {
		var err error
		if pods, err = p.adoptOrphans(ctx); err != nil {
			return err
		}
	}
	if !inherited(wf) && len(pods) == 0 {
		return nil
	}
	committed, byNode := newLedger(wf, p.Term), map[string]*corev1.Pod{}
	var claims []*effect
	for _, pod := range pods {
		// An owner that died in its own take-over may have left a pod that no commit lists.
		if !api.Gated(pod) || committed.starting[pod.UID] {
			byNode[pod.Annotations[api.AnnotationNodeID]] = pod
		}
		if change := committed.claim(pod, p.shardLabel, p.now); change != (store.PodChange{}) {
			claims = append(claims, &effect{settlement: settlement{change: change}, pod: pod})
		}
	}
	if err := p.apply(ctx, claims); err != nil {
		return err
	}
	late, err := p.lateOutputs(ctx, wf, byNode)
	if err != nil {
		return err
	}
	convert(wf, byNode, late)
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

// unadopted reports whether a pod that we did not start could be made a node's. Argo creates a pod
// before it writes the node, so one may be running that no node shows yet. So may an orphan.
func unadopted(p *corev1.Pod) bool {
	return p.Annotations[api.AnnotationAdmitted] == "" && p.DeletionTimestamp == nil && madeElsewhere(p)
}

// madeElsewhere reports whether a pod was made by Argo's controller, or for an earlier workflow of the same name.
func madeElsewhere(p *corev1.Pod) bool {
	return pod.ByArgo(p) || stampOf(&p.ObjectMeta).lease == adoptedLease
}

// mayLackOutputs reports whether Argo may have ended a node before it had the outputs. Where Argo kept no record
// of that, it can be so only for a pod that nothing has followed yet.
func mayLackOutputs(wf *api.Workflow, n *api.Node) bool {
	if synced, known := resultSynced(wf, n); known {
		return !synced && n.Phase.Finished()
	}
	bare := n.Outputs == nil || n.Outputs.Result == nil && len(n.Outputs.Parameters)+len(n.Outputs.Artifacts) == 0
	return bare && n.Type == api.TypePod && n.Phase.Finished() && len(n.Children) == 0
}

// lateOutputs reads, by node ID, the outputs of the nodes that Argo ended before it had them. pods is keyed likewise.
func (p *pass) lateOutputs(ctx context.Context, wf *api.Workflow, pods map[string]*corev1.Pod) (map[string]*api.Outputs, error) {
	late := map[string]*api.Outputs{}
	for _, id := range slices.Sorted(maps.Keys(wf.Status.Nodes)) {
		n := wf.Status.Nodes[id]
		if !mayLackOutputs(wf, n) || pods[id] != nil && !pod.ByArgo(pods[id]) {
			continue
		}
		r := read(ctx, ownResults{p.API, p.key.Name}, p.key.Namespace, engine.Need{Kind: engine.NeedReport, Name: id})
		if r.Err != "" && !r.Permanent {
			return nil, errors.New("reading a task result: " + r.Err)
		}
		if pods[id] != nil {
			r.report = cmp.Or(pod.AnnotatedReport(pods[id]), r.report)
		}
		if r.report != nil {
			late[id] = pod.ArgoOutputs(r.report, n.Outputs)
		}
	}
	return late, nil
}

// ownResults hides the task results of other workflows, since whoever submits a status chooses its nodes' IDs.
type ownResults struct {
	store.Reader
	workflow string
}

func (r ownResults) Get(ctx context.Context, resource store.Resource, namespace, name string) (*store.Object, error) {
	result, err := r.Reader.Get(ctx, resource, namespace, name)
	if err == nil && result.Labels[api.LabelWorkflow] != r.workflow {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: api.Group, Resource: string(resource)}, name)
	}
	return result, err
}

// convert edits an inherited workflow so that the engine goes on as Argo would have. pods and late are keyed by node ID.
func convert(wf *api.Workflow, pods map[string]*corev1.Pod, late map[string]*api.Outputs) {
	status := &wf.Status
	// Argo puts a workflow in its queue before it has validated it or merged in the defaults.
	if status.Phase == api.Pending && len(status.Nodes) == 0 && len(permit.RecordOf(wf).Held()) == 0 && len(status.PersistentVolumeClaims) == 0 {
		status.Phase, status.Message = "", ""
	}
	if justRetried(wf) {
		metav1.SetMetaDataAnnotation(&wf.ObjectMeta, api.AnnotationFinished, api.Ending{At: status.StartedAt.Time}.String())
	}
	// One that still has its shard label has only lost its annotations.
	neverOurs := unstamped(wf) && wf.Labels[api.LabelShard] == ""
	wentOn := false
	for id, old := range status.Nodes {
		argos := awaitsArgo(wf, old) || takenUp(wf, old)
		wentOn = wentOn || argos && !old.Phase.Finished()
		// Argo makes a pod for a pending node that has none, where we would know it lost.
		podless := old.Type == api.TypePod && old.Phase == api.Pending && !old.AwaitsPod() && pods[id] == nil && (neverOurs || argos)
		if !podless && !argos && late[id] == nil {
			continue
		}
		n := *old
		if podless {
			n.Message = api.WaitingForPod + " queued"
		}
		n.Outputs = cmp.Or(late[id], n.Outputs)
		// Clients take a node for unfinished while this is false, and nothing else would set it.
		n.TaskResultSynced, status.Nodes[id] = nil, &n
	}
	if status.TaskResultsCompletionStatus = nil; wentOn {
		// Argo has taken up whatever retry this told of.
		delete(wf.Annotations, api.AnnotationFinished)
	}
}
