package reconciler

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
)

// stateAnnotations are those of a workflow that its run depends on, apart from the stamp and the checkpoint.
var stateAnnotations = []string{
	api.AnnotationStarting, api.AnnotationPermits, api.AnnotationRestored, api.AnnotationFinished, api.AnnotationPodNameFormat,
}

// trust keeps a sound version, so that what a client removes from the next can be put back.
func (p *pass) trust(wf *store.Object) {
	if wf.Labels[api.LabelCompleted] == "true" {
		wf = nil
	}
	p.cache.Trust(p.key, wf)
}

// loadChecked loads a version that we may not have written. If a client has taken steps from
// its status, it is given them back, or else marked as damaged so that the pass ends it.
func (p *pass) loadChecked(ctx context.Context, snapshot *store.Object) (*loaded, error) {
	l, err := p.load(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	h, earlier := historyOf(snapshot, l.doc.Workflow), p.view.Trusted
	if finished(l.doc.Workflow) {
		p.cache.Trust(p.key, nil)
		return l, nil
	}
	if l.doc.Damage == nil && !h.retried() && (earlier == nil || earlier.ResourceVersion != snapshot.ResourceVersion) {
		mended, err := p.checkHistory(ctx, l, h, earlier)
		if mended != nil || err != nil {
			return mended, err
		}
		if h.marked && h.own && h.laterWrites() > 0 && h.leavesNoTrace() {
			// Edits must not add up to what a later owner would take for an older copy. A missing label brings a commit, and so a checkpoint.
			delete(h.wf.Labels, api.LabelShard)
		}
	}
	if l.doc.Damage == nil {
		p.trust(snapshot)
	}
	if restored(&snapshot.ObjectMeta) && !h.own {
		if _, err := p.adoptOrphans(ctx); err != nil {
			return nil, err
		}
	}
	return l, p.takeOver(ctx, l)
}

// checkHistory sets l's Damage if it lacks steps for good, and returns another to work from if it can be mended.
// earlier is the last version that was trusted, or nil.
func (p *pass) checkHistory(ctx context.Context, l *loaded, h history, earlier *store.Object) (*loaded, error) {
	if earlier != nil {
		// Nobody else can have committed since if the stamp is ours, or if there has been only this one write.
		ours := stampOf(&earlier.ObjectMeta).sameTerm(p.Term.stamp(p.key.UID))
		complete := ours || l.snapshot.Generation <= earlier.Generation+1
		before, _ := checkpointOf(&earlier.ObjectMeta)
		follows := h.own && !h.blank && !h.contradicted() && (h.marked && h.last.generation >= before.generation || !h.marked && !ours)
		switch {
		case follows && complete:
			return nil, nil
		case !follows && ownStamp(&earlier.ObjectMeta):
			if mended, settled, err := p.compare(ctx, l, h, earlier, complete); settled || err != nil {
				return mended, err
			}
		}
	}
	loss, err := h.findLoss(ctx, p.API, p.Term)
	if err == nil {
		l.doc.Damage = loss
	}
	return nil, err
}

// findLoss says why the version may lack steps that have run, if it may. It lists the workflow's pods only if they alone can tell.
func (h history) findLoss(ctx context.Context, kube store.API, term Term) (loss, err error) {
	askPods, loss := h.judge()
	if askPods {
		key := h.snapshot.Key()
		pods, err := kube.ListPods(ctx, key)
		if err != nil {
			return nil, fmt.Errorf("listing the workflow's pods: %w", err)
		}
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !belongsTo(key, pod, nil) })
		if recallPodNames(h.wf, pods); h.disprovedBy(newLedger(h.wf, term), pods) {
			loss = h.loss()
		}
	}
	return loss, nil
}

// compare judges a version by an earlier one that it does not plainly follow from, and reports whether that settles it.
// complete says that there was no commit between the two.
func (p *pass) compare(ctx context.Context, l *loaded, h history, earlier *store.Object, complete bool) (mended *loaded, settled bool, _ error) {
	// A later owner's stamp may have gone with the rest.
	if err := p.checkLease(ctx); err != nil {
		return nil, false, err
	}
	before, err := p.load(ctx, earlier)
	if err != nil || before.doc.Damage != nil {
		return nil, false, err
	}
	var snapshot *store.Object
	switch behind := countSteps(h.wf).behind(countSteps(before.doc.Workflow)); {
	case behind && !complete:
		l.doc.Damage = h.loss()
		return nil, true, nil
	case behind:
		spec := plan.Replacing(before.doc.Workflow.Spec, h.wf.Spec, p.cfg)
		if spec == nil {
			// It ends with the record of what has run.
			spec, l.doc.Damage = h.wf.Spec, errSpecReplaced
		}
		if snapshot, err = l.snapshot.WithStatusOf(earlier, spec); err != nil {
			return nil, false, err
		}
		fillMetadata(&snapshot.ObjectMeta, &earlier.ObjectMeta)
	case !complete || h.contradicted():
		return nil, false, nil
	case h.blank || h.marked:
		return nil, true, nil
	default:
		snapshot = &store.Object{ObjectMeta: *l.snapshot.DeepCopy(), JSON: l.snapshot.JSON}
	}

	copyState(&snapshot.ObjectMeta, &earlier.ObjectMeta)
	if mended, err = p.load(ctx, snapshot); err != nil {
		return nil, false, err
	}
	if p.dirty = true; l.doc.Damage != nil {
		mended.doc.Damage = l.doc.Damage
		return mended, true, nil
	}
	const message = "An update removed or rolled back what the controller had recorded, and it has been put back"
	p.events = append(p.events, Event{Event: engine.Event{Type: corev1.EventTypeWarning, Reason: "WorkflowStateRestored", Message: message}})
	p.log(ctx, slog.LevelInfo, message)
	return mended, true, nil
}

// fillMetadata adds the labels, annotations and finalizers that went with the status. The workflow's start set some of each.
func fillMetadata(meta, earlier *metav1.ObjectMeta) {
	fill := func(now, before map[string]string) map[string]string {
		filled := map[string]string{}
		maps.Copy(filled, before)
		maps.Copy(filled, now)
		return filled
	}
	meta.Labels, meta.Annotations = fill(meta.Labels, earlier.Labels), fill(meta.Annotations, earlier.Annotations)
	for _, finalizer := range earlier.Finalizers {
		// The API server takes no new finalizer once deletion has begun.
		if meta.DeletionTimestamp == nil && !slices.Contains(meta.Finalizers, finalizer) {
			meta.Finalizers = append(meta.Finalizers, finalizer)
		}
	}
}

// copyState gives a workflow the stateAnnotations of an earlier version. It has no stamp until that is committed.
func copyState(meta, earlier *metav1.ObjectMeta) {
	delete(meta.Annotations, api.AnnotationFence)
	for _, key := range stateAnnotations {
		if delete(meta.Annotations, key); earlier.Annotations[key] != "" {
			metav1.SetMetaDataAnnotation(meta, key, earlier.Annotations[key])
		}
	}
}

// recallPodNames gives a workflow that has lost api.AnnotationPodNameFormat the format that its pods show.
func recallPodNames(wf *api.Workflow, pods []*corev1.Pod) {
	namedByID := func(p *corev1.Pod) bool {
		n := wf.Status.Nodes[p.Name]
		return n != nil && wf.PodName(n) != p.Name
	}
	if wf.Annotations[api.AnnotationPodNameFormat] == "" && slices.ContainsFunc(pods, namedByID) {
		metav1.SetMetaDataAnnotation(&wf.ObjectMeta, api.AnnotationPodNameFormat, "v1")
	}
}
