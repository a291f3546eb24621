package handback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/history"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
)

// atOnce is how many workflows are handed back side by side.
const atOnce = 16

// An Installation is the workflows and pods that are to be handed back.
type Installation struct {
	API *store.Kube
	install.Scope
	// ArgoMayHaveRun, unless nil, reports whether Argo has had a namespace. Its writes cannot be told from a replaced status.
	ArgoMayHaveRun func(namespace string) bool
	// Includes, unless nil, leaves out the namespaces for which it is false.
	Includes func(namespace string) bool
}

func (in *Installation) includes(namespace string) bool {
	return in.Includes == nil || in.Includes(namespace)
}

// Progress is what one call of HandBack did.
type Progress struct {
	Result
	// Done says that nothing was left to do.
	Done bool
	// Failures has an error for each workflow that could not be handed back whole, in the order of their names.
	Failures []error
	// Stalled says that nothing but those was left to do.
	Stalled bool
}

// HandBack tries once to hand back all that Oarlock has marked, apart from the pods that are awaited. Call it until it is
// done. No replica may own a shard meanwhile.
func (in *Installation) HandBack(ctx context.Context, awaited func(*corev1.Pod) bool, now time.Time) (Progress, error) {
	work := map[store.Key][]*corev1.Pod{}
	for _, label := range []string{api.LabelShard, api.LabelHeld} {
		unfinished := in.selector(label + "," + api.LabelCompleted + "!=true")
		_, err := in.API.EachWorkflow(ctx, in.Namespace, unfinished, store.MetadataOnly, func(wf *store.Object) {
			if in.includes(wf.Namespace) {
				work[wf.Key()] = nil
			}
		})
		if err != nil {
			return Progress{}, fmt.Errorf("listing workflows: %w", err)
		}
	}
	pods, err := in.stepPods(ctx)
	if err != nil {
		return Progress{}, err
	}
	for _, p := range pods {
		work[store.WorkflowOf(p)] = append(work[store.WorkflowOf(p)], p)
	}
	if len(work) == 0 {
		return Progress{Done: true}, nil
	}

	keys := slices.SortedFunc(maps.Keys(work), func(a, b store.Key) int { return cmp.Compare(a.String(), b.String()) })
	results, errs := make([]Result, len(keys)), make([]error, len(keys))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, key := range keys {
		group.Go(func() error {
			results[i], errs[i] = in.handBackWorkflow(ctx, key, slices.DeleteFunc(work[key], awaited), now)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	var sum Progress
	for i, err := range errs {
		sum.add(results[i])
		if err != nil && !lostRace(err) {
			sum.Failures = append(sum.Failures, fmt.Errorf("workflow %s: %w", keys[i], err))
		}
	}
	sum.Stalled = len(sum.Failures) == len(keys)
	return sum, nil
}

// handBackWorkflow writes the workflow before its pods, so that no commit that is still on its way can start one of them.
func (in *Installation) handBackWorkflow(ctx context.Context, key store.Key, pods []*corev1.Pod, now time.Time) (done Result, _ error) {
	snapshot, err := in.workflow(ctx, key)
	if err != nil {
		return done, err
	}
	var doc *store.Document
	if snapshot != nil {
		doc = store.Decode(snapshot)
	}
	if snapshot != nil && stillOurs(snapshot) {
		err = in.unmarkOrEnd(ctx, snapshot, doc, now)
		switch {
		case err == nil:
			done.Workflows++
		case lostRace(err):
			return done, err
		default:
			// Only a pod that is being deleted is safe to touch. It cannot start, and its finalizer would keep its namespace.
			pods = slices.DeleteFunc(pods, func(p *corev1.Pod) bool { return p.DeletionTimestamp == nil })
		}
	}
	errs := []error{err}
	for _, p := range pods {
		action := lastAction(doc, p, now)
		err := in.leavePod(ctx, key, p, action, now)
		if err == nil && action.Change.HandBack {
			done.Pods++
		} else if err != nil && !lostRace(err) {
			errs = append(errs, fmt.Errorf("pod %s: %w", p.Name, err))
		}
	}
	return done, errors.Join(errs...)
}

// stillOurs reports whether a workflow is unfinished, and has yet to be handed back.
func stillOurs(wf *store.Object) bool {
	_, sharded := wf.Labels[api.LabelShard]
	_, held := wf.Labels[api.LabelHeld]
	return wf.Labels[api.LabelCompleted] != "true" && (sharded || held || fence.StampOf(wf).Lease != fence.HandedBack)
}

// unmarkOrEnd removes Oarlock's marks from a workflow. If its status has lost steps, it is ended instead, since Argo
// would run them again.
func (in *Installation) unmarkOrEnd(ctx context.Context, snapshot *store.Object, doc *store.Document, now time.Time) (err error) {
	var loss error
	wf, version := doc.Workflow, history.Of(snapshot, doc.Workflow)
	argoMayHaveRun := in.ArgoMayHaveRun != nil && in.ArgoMayHaveRun(wf.Namespace)
	if !argoMayHaveRun && showsNodes(doc) && !fence.Finished(wf) && !version.Retried() {
		if loss, err = version.FindLoss(ctx, in.API); err != nil {
			return err
		}
	}
	if loss == nil {
		_, err = in.API.Patch(ctx, store.Workflows, snapshot.Key(), in.unmarking(wf))
		return err
	}
	engine.Load(wf, &config.Config{}).Abort(now, api.Error, store.Unreadable(loss).Error())
	encoding, err := doc.Encode()
	if err == nil {
		_, err = in.API.PutWorkflow(ctx, snapshot.Key(), encoding.JSON)
	}
	return err
}

// unmarking returns the patch that removes Oarlock's marks. The status is in Argo's format already, unless that Argo is
// so old that it wants the bare names of lock holders.
func (in *Installation) unmarking(wf *api.Workflow) store.Change {
	stamp := fence.Stamp{Lease: fence.HandedBack, Workflow: wf.UID}.OnWorkflow()
	change := store.Change{
		ResourceVersion: wf.ResourceVersion,
		Labels:          map[string]*string{api.LabelShard: nil, api.LabelHeld: nil},
		Annotations: map[string]*string{
			api.AnnotationFence: &stamp, api.AnnotationStarting: nil, api.AnnotationReplica: nil, api.AnnotationPermits: nil,
			api.AnnotationCheckpoint: nil, api.AnnotationRestored: nil, marks.AnnotationWaiting: nil,
		},
	}
	// An owner's stamp leaves room for this one. If there is room for neither, no owner can start anything in the workflow.
	stamped := labels.Merge(wf.Annotations, labels.Set{api.AnnotationFence: stamp})
	if pod.AnnotationRoom(stamped) < 0 {
		change.Annotations[api.AnnotationFence] = nil
	}
	if in.BareLockHolders && wf.Status.Synchronization != nil {
		change.Status = api.Status{Synchronization: permit.WithBareHolders(wf)}
	}
	return change
}

// Return gives Argo a workflow that Oarlock has not begun, on the condition that it is still the version whose metadata is given.
// A copy or a retry of one of Oarlock's workflows also loses Oarlock's marks.
func (in *Installation) Return(ctx context.Context, wf *store.Object, mark string) error {
	change := in.unmarking(&api.Workflow{ObjectMeta: wf.ObjectMeta})
	change.Annotations[marks.AnnotationReturned] = &mark
	_, err := in.API.Patch(ctx, store.Workflows, wf.Key(), change)
	return err
}

// lostRace reports whether a write failed only because its object has changed or gone. A webhook may refuse with either code.
func lostRace(err error) bool {
	return (apierrors.IsConflict(err) || apierrors.IsNotFound(err)) && !store.Denied(err)
}

// leavePod makes the last writes for a pod.
func (in *Installation) leavePod(ctx context.Context, key store.Key, p *corev1.Pod, action fence.Action, now time.Time) error {
	if action.Change.HandBack && !pod.ByArgo(p) && !pod.IsPlain(p) {
		if err := in.forwardOutputs(ctx, key, p, now); err != nil {
			return err
		}
	}
	_, err := store.ApplyAction(ctx, in.API, p, action, nil)
	return err
}

// forwardOutputs takes a pod with a helper whose result no replica has committed, and stores its outputs where Argo looks for them.
func (in *Installation) forwardOutputs(ctx context.Context, key store.Key, p *corev1.Pod, now time.Time) error {
	id := p.Annotations[api.AnnotationNodeID]
	outcome := pod.Assess(p, nil, now)
	if outcome.NeedsReport {
		report, _, err := store.GetReport(ctx, in.API, key.Namespace, id)
		if err != nil {
			return fmt.Errorf("reading its outputs: %s", store.Cause(err))
		}
		outcome = pod.Assess(p, report, now)
	}
	if outcome.NeedsReport {
		outcome = pod.Assess(p, pod.LostReport(p), now)
	}
	if outcome.Outputs == nil {
		return nil
	}
	err := in.API.PutTaskResult(ctx, key, id, in.InstanceID, outcome.Outputs)
	// A namespace that is being deleted takes nothing new, and its workflows are about to go.
	if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return fmt.Errorf("storing its outputs for Argo: %w", err)
	}
	return nil
}

// Running reports whether a pod is running that a hand-back would wait for.
func (in *Installation) Running(ctx context.Context) (bool, error) {
	pods, err := in.API.PodsWhere(ctx, in.Namespace, in.selector(api.LabelShard+","+api.LabelCompleted+"=false"))
	return slices.ContainsFunc(pods, func(p *corev1.Pod) bool {
		return in.includes(p.Namespace) && p.Spec.NodeName != "" && pod.Live(p) && !pod.IsDaemon(p)
	}), err
}

// Busy reports whether the replicas have yet to record the result of some pod.
func (in *Installation) Busy(ctx context.Context) (bool, error) {
	steps, err := in.stepPods(ctx)
	if err != nil {
		return false, err
	}
	artifactGC, err := in.artifactGCPods(ctx)
	return slices.ContainsFunc(steps, fence.HasOurFinalizer) || !recorded(nil, artifactGC), err
}

// Tidy removes what is left once every workflow has been handed back.
func (in *Installation) Tidy(ctx context.Context) error {
	pods, err := in.artifactGCPods(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, p := range pods {
		if api.Gated(p) {
			if err := in.API.DeletePod(ctx, p, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				errs = append(errs, fmt.Errorf("deleting pod %s/%s: %w", p.Namespace, p.Name, err))
			}
		}
	}
	// Argo would lay our task results over the outputs that their nodes already have.
	errs = append(errs, in.API.DeleteTaskResultsWhere(ctx, in.Namespace, in.selector(api.LabelShard), in.includes))
	return errors.Join(errs...)
}

func (in *Installation) selector(requirements string) string {
	return requirements + "," + store.OfInstance(in.InstanceID)
}

// workflow returns nil for one that is gone, or that a pod does not name.
func (in *Installation) workflow(ctx context.Context, key store.Key) (*store.Object, error) {
	if key.Name == "" {
		return nil, nil
	}
	return store.GetWorkflow(ctx, in.API, key)
}

// stepPods returns the pods that bear a shard's label or our finalizer.
func (in *Installation) stepPods(ctx context.Context) (pods []*corev1.Pod, _ error) {
	// The second selector finds a pod whose label a webhook took.
	for _, requirements := range []string{api.LabelShard, "!" + api.LabelShard + "," + api.LabelCompleted + "=false"} {
		list, err := in.API.PodsWhere(ctx, in.Namespace, in.selector(requirements))
		if err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		for _, p := range list {
			if _, labelled := p.Labels[api.LabelShard]; (labelled || fence.HasOurFinalizer(p)) && in.includes(p.Namespace) {
				pods = append(pods, p)
			}
		}
	}
	return pods, nil
}

// artifactGCPods returns the pods that delete the installation's artifacts. One stays until its result is recorded, or if it failed.
func (in *Installation) artifactGCPods(ctx context.Context) (pods []*corev1.Pod, _ error) {
	list, err := in.API.PodsWhere(ctx, in.Namespace, pod.ArtifactGCSelector)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	for _, p := range slices.DeleteFunc(list, func(p *corev1.Pod) bool { return !in.includes(p.Namespace) }) {
		wf, err := in.workflow(ctx, store.WorkflowOf(p))
		if err != nil {
			return nil, err
		}
		if wf != nil && wf.Labels[api.LabelInstanceID] == in.InstanceID && p.DeletionTimestamp == nil {
			pods = append(pods, p)
		}
	}
	return pods, nil
}
