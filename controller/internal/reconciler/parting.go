package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Parting hands an installation's workflows back to Argo's controller. No term may stand meanwhile.
type Parting struct {
	API *store.Kube
	// Namespace is empty for all.
	Namespace, InstanceID string
	// BareLockHolders names the holders of locks as Argo did before 3.5.11.
	BareLockHolders bool
	// ArgoMayHaveRun says that an earlier release has let Argo lead. Its writes cannot be told from a replacement.
	ArgoMayHaveRun bool
	// Each is as in Environment.
	Each func(n int, do func(i int))
}

// A Round is what one call of HandBack did.
type Round struct {
	Workflows, Pods int
	// Clean says that nothing was left to do.
	Clean bool
	// Failures has an error for each workflow that could not be handed back whole, in the order of their names.
	Failures []error
	// Stalled says that nothing but those was left to do.
	Stalled bool
}

func (h *Parting) selector(requirements string) string {
	return requirements + "," + store.OfInstance(h.InstanceID)
}

// Pods returns those that bear a shard's label or our finalizer.
func (h *Parting) Pods(ctx context.Context) (pods []*corev1.Pod, _ error) {
	// The second finds a pod whose label a webhook took.
	for _, labels := range []string{api.LabelShard, "!" + api.LabelShard + "," + api.LabelCompleted + "=false"} {
		list, err := h.API.Core().Pods(h.Namespace).List(ctx, metav1.ListOptions{LabelSelector: h.selector(labels)})
		if err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		for _, p := range list.Items {
			if _, labelled := p.Labels[api.LabelShard]; labelled || hasOurFinalizer(&p) {
				pod.Trim(&p)
				pods = append(pods, &p)
			}
		}
	}
	return pods, nil
}

// Collectors returns the pods that delete the installation's artifacts. One stays until its result is recorded, or if it failed.
func (h *Parting) Collectors(ctx context.Context) (pods []*corev1.Pod, _ error) {
	list, err := h.API.Core().Pods(h.Namespace).List(ctx, metav1.ListOptions{LabelSelector: pod.Collectors})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	for _, p := range list.Items {
		wf, err := h.read(ctx, WorkflowOf(&p))
		if err != nil {
			return nil, err
		}
		if wf != nil && wf.Labels[api.LabelInstanceID] == h.InstanceID && p.DeletionTimestamp == nil {
			pods = append(pods, &p)
		}
	}
	return pods, nil
}

// Tidy removes what is left once every workflow has been handed back.
func (h *Parting) Tidy(ctx context.Context) error {
	collectors, err := h.Collectors(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, p := range collectors {
		if api.Gated(p) {
			if err := h.API.DeletePod(ctx, p, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				errs = append(errs, fmt.Errorf("deleting pod %s/%s: %w", p.Namespace, p.Name, err))
			}
		}
	}
	// Argo would lay these over the outputs that their nodes already have.
	return errors.Join(append(errs, h.API.DeleteTaskResultsWhere(ctx, h.Namespace, h.selector(api.LabelShard)))...)
}

// HandBack makes one round of all that Oarlock has marked, but for the pods that are awaited. Call it until the round is clean.
func (h *Parting) HandBack(ctx context.Context, awaited func(*corev1.Pod) bool, now time.Time) (Round, error) {
	work := map[store.Key][]*corev1.Pod{}
	for _, label := range []string{api.LabelShard, api.LabelHeld} {
		unfinished := h.selector(label + "," + api.LabelCompleted + "!=true")
		if _, err := h.API.EachWorkflow(ctx, h.Namespace, unfinished, false, func(wf *store.Object) { work[wf.Key()] = nil }); err != nil {
			return Round{}, fmt.Errorf("listing workflows: %w", err)
		}
	}
	pods, err := h.Pods(ctx)
	if err != nil {
		return Round{}, err
	}
	for _, p := range pods {
		work[WorkflowOf(p)] = append(work[WorkflowOf(p)], p)
	}
	if len(work) == 0 {
		return Round{Clean: true}, nil
	}

	keys := slices.SortedFunc(maps.Keys(work), func(a, b store.Key) int { return cmp.Compare(a.String(), b.String()) })
	rounds, errs := make([]Round, len(keys)), make([]error, len(keys))
	h.Each(len(keys), func(i int) {
		var err error
		rounds[i], err = h.handBack(ctx, keys[i], slices.DeleteFunc(work[keys[i]], awaited), now)
		if err != nil && !lostRace(err) {
			errs[i] = fmt.Errorf("workflow %s: %w", keys[i], err)
		}
	})
	var sum Round
	for _, round := range rounds {
		sum.Workflows, sum.Pods = sum.Workflows+round.Workflows, sum.Pods+round.Pods
	}
	sum.Failures = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	sum.Stalled = len(sum.Failures) == len(keys)
	return sum, nil
}

// handBack writes the workflow first, so that no commit still on its way can start one of its pods.
func (h *Parting) handBack(ctx context.Context, key store.Key, pods []*corev1.Pod, now time.Time) (done Round, _ error) {
	snapshot, err := h.read(ctx, key)
	if err != nil {
		return done, err
	}
	var doc *store.Document
	if snapshot != nil {
		doc = store.Decode(snapshot)
		if snapshot.Labels[api.LabelCompleted] != "true" && (stampOf(&snapshot.ObjectMeta).lease != releasedLease || isMarked(snapshot)) {
			if err = h.unmarkOrEnd(ctx, snapshot, doc, now); lostRace(err) {
				return done, err
			} else if err != nil {
				// A pod that is being deleted cannot start, and its finalizer would keep its namespace.
				pods = slices.DeleteFunc(pods, func(p *corev1.Pod) bool { return p.DeletionTimestamp == nil })
			} else {
				done.Workflows++
			}
		}
	}
	errs := []error{err}
	for _, p := range pods {
		s := part(doc, p, now)
		switch err := h.leave(ctx, key, p, s, now); {
		case err == nil && s.change.HandBack:
			done.Pods++
		case err != nil && !lostRace(err):
			errs = append(errs, fmt.Errorf("pod %s: %w", p.Name, err))
		}
	}
	return done, errors.Join(errs...)
}

// unmarkOrEnd unmarks a workflow. One whose status has lost steps is ended instead, since Argo would run them again.
func (h *Parting) unmarkOrEnd(ctx context.Context, snapshot *store.Object, doc *store.Document, now time.Time) error {
	var loss error
	if past := historyOf(snapshot, doc.Workflow); !h.ArgoMayHaveRun && showsNodes(doc) && !finished(doc.Workflow) && !past.retried() {
		var err error
		if loss, err = past.findLoss(ctx, h.API, Term{}); err != nil {
			return err
		}
	}
	if loss == nil {
		_, err := h.API.Patch(ctx, store.Workflows, snapshot.Key(), unmarking(doc.Workflow, h.BareLockHolders))
		return err
	}
	engine.Load(doc.Workflow, &config.Config{}).Abort(now, api.Error, unreadable(loss).Error())
	encoding, err := doc.Encode()
	if err == nil {
		_, err = h.API.PutWorkflow(ctx, snapshot.Key(), encoding.JSON)
	}
	return err
}

// lostRace reports whether a write failed only because its object has changed or gone. A webhook may refuse with either code.
func lostRace(err error) bool {
	return (apierrors.IsConflict(err) || apierrors.IsNotFound(err)) && !store.Denied(err)
}

// leave makes the last writes for a pod.
func (h *Parting) leave(ctx context.Context, key store.Key, p *corev1.Pod, s settlement, now time.Time) error {
	if s.change.HandBack {
		if err := h.forwardOutputs(ctx, key, p, now); err != nil {
			return err
		}
	}
	_, err := carryOut(ctx, h.API, p, s, nil)
	return err
}

// read returns nil for a workflow that is gone.
func (h *Parting) read(ctx context.Context, key store.Key) (*store.Object, error) {
	if key.Name == "" {
		return nil, nil
	}
	snapshot, err := h.API.Get(ctx, store.Workflows, key.Namespace, key.Name)
	if apierrors.IsNotFound(err) || err == nil && snapshot.UID != key.UID {
		return nil, nil
	}
	return snapshot, err
}

// forwardOutputs stores the outputs of a pod that has ended unrecorded where Argo looks for them.
func (h *Parting) forwardOutputs(ctx context.Context, key store.Key, p *corev1.Pod, now time.Time) error {
	if pod.ByArgo(p) || pod.IsPlain(p) {
		return nil
	}
	id := p.Annotations[api.AnnotationNodeID]
	outcome := pod.Assess(p, nil, now)
	if outcome.NeedsReport {
		r := read(ctx, h.API, key.Namespace, engine.Need{Kind: engine.NeedReport, Name: id})
		if r.Err != "" {
			return fmt.Errorf("reading its outputs: %s", r.Err)
		}
		if outcome = pod.Assess(p, r.report, now); outcome.NeedsReport {
			outcome = pod.Assess(p, pod.LostReport(p), now)
		}
	}
	if outcome.Outputs == nil {
		return nil
	}
	// A namespace that is being deleted takes nothing new, and its workflows are about to go.
	err := h.API.PutTaskResult(ctx, key, id, h.InstanceID, outcome.Outputs)
	if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return fmt.Errorf("storing its outputs for Argo: %w", err)
	}
	return nil
}
