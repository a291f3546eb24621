package reconciler

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/takeover"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

// An adopter makes pods say that they are the workflow's. There are three kinds that do not:
//
//   - A pod of Argo's has neither our finalizer nor a shard label.
//   - An orphan was created for an earlier workflow of the same name. A restore from a backup leaves such pods, as does
//     `kubectl delete --cascade=orphan`.
//   - Whoever may update a pod can remove or change its owner reference, labels and annotations.
//
// These patches start and stop nothing. So they may come before the workflow is stamped. Rule 2 in
// docs/design/fence.md lists all the writes that may.
type adopter struct {
	shards     int
	instanceID string
	view       *view
	reader     *reader
	writer     *podWriter
	observer   *observe.Workflow
}

// takeOver puts the pods of a workflow that Argo ran in the shard's watch, and then edits the workflow for the next commit.
// It does nothing for any other workflow.
func (a *adopter) takeOver(ctx context.Context, w *loaded) (err error) {
	inherited := takeover.Inherited(w.wf)
	if w.doc.Damage != nil || !inherited && !takeover.ShutDownAtStart(w.wf, a.view.now) {
		return nil
	}
	if err := a.reader.checkFence(ctx, w.snapshot); err != nil {
		return err
	}
	var pods []*corev1.Pod
	if len(w.wf.Status.Nodes) > 0 || !inherited {
		if pods, err = a.adoptOrphans(ctx); err != nil {
			return err
		}
	}
	if !inherited && len(pods) == 0 {
		return nil
	}
	var writes []*podWrite
	for _, p := range pods {
		if action := (fence.Action{Change: takeover.PodChange(w.index, p, a.writer.shard, a.view.now)}); action.Writes() {
			writes = append(writes, &podWrite{Action: action, pod: p})
		}
	}
	if err := a.writer.send(ctx, writes); err != nil {
		return err
	}
	if err := w.convert(ctx, a.reader.api, pods); err != nil {
		return err
	}
	a.observer.Log(ctx, slog.LevelInfo, "Taking a workflow over", "pods", len(writes))
	return nil
}

// adoptOrphans lists the pods that bear the workflow's name, and adopts the orphans. It returns all that the workflow then has.
func (a *adopter) adoptOrphans(ctx context.Context) ([]*corev1.Pod, error) {
	pods, err := a.reader.api.ListPods(ctx, a.view.key)
	if err != nil {
		return nil, fmt.Errorf("listing the workflow's pods: %w", err)
	}
	var own, orphans []*corev1.Pod
	for _, p := range pods {
		if a.view.key.Owns(p, nil) {
			own = append(own, p)
		} else if a.isWholeOrphan(p) {
			orphans = append(orphans, p)
		}
	}
	adopted, err := a.adopt(ctx, orphans)
	return append(own, adopted...), err
}

// adoptForNewNodes takes the pods that have the names that new nodes want, of which any may be nil. If there is an orphan
// among them, it adopts all the workflow's orphans, and puts the patched pods in their places.
func (a *adopter) adoptForNewNodes(ctx context.Context, pods []*corev1.Pod) error {
	if !slices.ContainsFunc(pods, func(p *corev1.Pod) bool {
		return p != nil && !a.view.key.Owns(p, nil) && p.DeletionTimestamp == nil && a.isOrphan(p)
	}) {
		return nil
	}
	own, err := a.adoptOrphans(ctx)
	for _, adopted := range own {
		if i := slices.IndexFunc(pods, func(p *corev1.Pod) bool { return p != nil && p.UID == adopted.UID }); i >= 0 {
			pods[i] = adopted
		}
	}
	return err
}

// adoptForOpenNodes takes namesakes, and adopts those that are orphans and that an open node is waiting for.
// Any other stays in the view as gone, so that its node can say what is in the way.
func (a *adopter) adoptForOpenNodes(ctx context.Context, index *fence.PodIndex, namesakes []*corev1.Pod) error {
	var orphans []*corev1.Pod
	for _, p := range namesakes {
		node, known := index.NodeOf(p), a.view.ByName[p.Name]
		awaited := !fence.Finished(index.Workflow) && node != nil && !node.Phase.Finished() && !node.AwaitsPod()
		if !awaited || known != nil && known.UID != p.UID {
			continue
		}
		a.view.ByName[p.Name] = p
		if a.isOrphan(p) {
			orphans = append(orphans, p)
		}
	}
	_, err := a.adopt(ctx, orphans)
	return err
}

func (a *adopter) adopt(ctx context.Context, orphans []*corev1.Pod) ([]*corev1.Pod, error) {
	if len(orphans) == 0 {
		return nil, nil
	}
	if err := a.reader.checkNotDeleted(ctx); err != nil {
		return nil, err
	}
	adopted, err := a.writer.mark(ctx, orphans, a.asOwner(a.view.key).adoption)
	for _, p := range adopted {
		a.view.confirmPod(p)
	}
	a.observer.Log(ctx, slog.LevelInfo, "Adopted pods that had no owner", "pods", len(adopted))
	return adopted, err
}

// passOrphansTo gives the pods of a workflow that is gone to the one that now has its name. A backup may restore them after that one.
func (a *adopter) passOrphansTo(ctx context.Context, successor *store.Object) error {
	if successor.DeletionTimestamp != nil {
		return nil
	}
	if _, err := a.reader.pods(ctx, a.view.stalePods()); err != nil {
		return err
	}
	passed, err := a.writer.mark(ctx, a.view.Where(a.isWholeOrphan), a.asOwner(successor.Key()).adoption)
	for _, p := range passed {
		a.view.dropPod(p)
	}
	return err
}

// repair writes back what the workflow's own pods have lost. Any that it cannot repair are tried again later.
func (a *adopter) repair(ctx context.Context, index *fence.PodIndex) (err error) {
	owner := a.asOwner(a.view.key)
	lacks := func(p *corev1.Pod) store.PodMarks {
		// A pod that seemed to name another workflow may have been completed for that one, while it runs for this.
		if fence.Completed(p) && pod.Live(p) && index.State(p) == fence.Active {
			return owner.missingWhileOpen(p)
		}
		return owner.missing(p)
	}
	damaged := a.view.Where(func(p *corev1.Pod) bool { return !lacks(p).Empty() })
	if slices.ContainsFunc(damaged, func(p *corev1.Pod) bool { return lacks(p).Owners != nil }) {
		err = a.reader.checkNotDeleted(ctx)
	}
	var repaired []*corev1.Pod
	if err == nil {
		repaired, err = a.writer.mark(ctx, damaged, lacks)
	}
	for _, p := range repaired {
		a.view.confirmPod(p)
	}
	for _, p := range damaged {
		if !lacks(a.view.ByName[p.Name]).Empty() {
			a.writer.retryLater(p)
		}
	}
	return err
}

// isOrphan reports whether a pod was created for a step of a workflow of this name, and no workflow owns it. That takes a
// mark of ours or of Argo's. Otherwise a forged status could have any pod of the namespace adopted, and then stopped.
func (a *adopter) isOrphan(p *corev1.Pod) bool {
	if store.HasWorkflowOwner(p) {
		return false
	}
	name, labelled := p.Labels[api.LabelWorkflow]
	if !labelled {
		return fence.HasOurFinalizer(p)
	}
	return name == a.view.key.Name && (p.Labels[api.LabelCompleted] != "" || fence.HasResultFinalizer(p))
}

// isWholeOrphan reports whether an orphan still has the annotations that it takes to judge it.
func (a *adopter) isWholeOrphan(p *corev1.Pod) bool {
	return a.isOrphan(p) && p.Annotations[api.AnnotationNodeID] != "" && (fence.StampOf(p).Workflow != "" || pod.ByArgo(p))
}

func (a *adopter) asOwner(key store.Key) podOwner {
	return podOwner{Key: key, shard: strconv.Itoa(shard.Of(string(key.UID), a.shards)), instanceID: a.instanceID}
}

// podOwner is a workflow as its pods name it.
type podOwner struct {
	store.Key
	shard, instanceID string
}

// missing returns the metadata that a pod of the workflow lacks.
func (o podOwner) missing(p *corev1.Pod) store.PodMarks {
	marks := store.PodMarks{Annotations: pod.LostMarks(p)}
	marks.SetLabel(p, api.LabelWorkflow, o.Name)
	marks.SetLabel(p, api.LabelInstanceID, o.instanceID)
	// A pod that still has its stamp gets no owner back. It may have lost that on purpose, so as to outlive the workflow.
	if named := store.WorkflowOf(p); named.UID != o.UID || store.HasWorkflowOwner(p) && named.Name != o.Name {
		ours := (&api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: o.Name, UID: o.UID}}).AsOwner()
		others := slices.DeleteFunc(slices.Clone(p.OwnerReferences), store.IsWorkflow)
		// An object has one controller at most.
		ours[0].Controller = new(metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: others}) == nil)
		marks.Owners = slices.Concat(others, ours)
	}
	return marks
}

// missingWhileOpen is missing for a pod that must also be watched, and kept until its result is committed.
func (o podOwner) missingWhileOpen(p *corev1.Pod) store.PodMarks {
	marks := o.missing(p)
	marks.SetLabel(p, api.LabelShard, o.shard)
	marks.SetLabel(p, api.LabelCompleted, "false")
	// The API server takes no new finalizer once deletion has begun.
	if !fence.HasOurFinalizer(p) && p.DeletionTimestamp == nil {
		marks.Finalizers = append(slices.Clip(p.Finalizers), api.Finalizer)
	}
	return marks
}

// adoption returns what makes an orphan the workflow's. It leaves the pod unadmitted, like one of Argo's, so that the pod
// counts for a node only once a commit says so.
func (o podOwner) adoption(p *corev1.Pod) store.PodMarks {
	marks := o.missingWhileOpen(p)
	marks.Annotations = map[string]*string{api.AnnotationAdmitted: nil}
	if p.Annotations[api.AnnotationFence] != "" {
		marks.Annotations[api.AnnotationFence] = new(fence.Stamp{Lease: fence.Adopted, Workflow: o.UID}.OnPod())
	}
	return marks
}
