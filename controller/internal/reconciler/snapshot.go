package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// readWorkflow returns the newest known version, or nil if the workflow is no longer one to run.
func (p *pass) readWorkflow(ctx context.Context) (*store.Object, error) {
	wf := p.view.Workflow
	if p.key.Name == "" || p.key.UID == "" {
		return nil, nil
	}
	if p.view.Doubted || p.podIsAheadOf(wf) || wf == nil && p.Term.Permits.Concerns(p.key) {
		var err error
		wf, err = p.API.Get(ctx, store.Workflows, p.key.Namespace, p.key.Name)
		switch {
		case apierrors.IsNotFound(err):
			return nil, nil
		case err != nil:
			return nil, fmt.Errorf("reading the workflow: %w", err)
		case wf.UID != p.key.UID:
			return nil, p.passOrphansTo(ctx, wf)
		}
		p.confirm(wf)
	}
	if wf == nil || dissolving(wf) || wf.Labels[api.LabelInstanceID] != p.cfg.InstanceID {
		return nil, nil
	}
	return wf, nil
}

// remember takes the reply to a commit.
func (p *pass) remember(wf *store.Object) {
	p.confirm(wf)
	p.trust(wf)
}

func (p *pass) confirm(wf *store.Object) {
	p.cache.ConfirmWorkflow(wf)
	p.repliedWorkflow = true
	p.view.Version = max(p.view.Version, store.VersionOf(wf.ResourceVersion))
}

// podIsAheadOf reports whether some pod was decided from a later version than wf.
func (p *pass) podIsAheadOf(wf *store.Object) bool {
	for _, pod := range p.pods {
		if wf == nil || stampOf(&pod.ObjectMeta).generation > wf.Generation {
			return true
		}
	}
	return false
}

// dissolving reports whether the garbage collector is taking the workflow apart. Other
// finalizers may be waiting for it to finish, so they do not stop it.
func dissolving(wf *store.Object) bool {
	return wf.DeletionTimestamp != nil && slices.ContainsFunc(wf.Finalizers, func(name string) bool {
		return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
	})
}

// takeSnapshot loads the workflow, and makes p.pods fit to be judged against it: afterwards
// every open node's pod is there or in p.gone.
func (p *pass) takeSnapshot(ctx context.Context, snapshot *store.Object) error {
	unsure := p.doubtedPods()
	next := p.loaded
	if next == nil || next.snapshot.ResourceVersion != snapshot.ResourceVersion || next.cfg != p.cfg {
		var err error
		p.loaded = nil
		if next, err = p.loadChecked(ctx, snapshot); err != nil {
			return err
		}
		if err := p.survey(ctx, next.doc.Workflow, unsure); err != nil {
			return err
		}
	}
	l := newLedger(next.doc.Workflow, p.Term)
	if !finished(l.wf) {
		for _, id := range next.engine.OpenPods() {
			node := l.wf.Status.Nodes[id]
			if node.AwaitsPod() {
				continue
			}
			// These would end or restart an open node, which takes more than a cache's word.
			name := l.wf.PodName(node)
			if pod := p.pods[name]; pod == nil || neverStarts(pod) || l.standing(pod) != current {
				unsure[name] = true
			}
		}
	}
	strangers, err := p.readPodsAndStrangers(ctx, unsure)
	if err != nil {
		return err
	}
	if err := p.checkFence(ctx, snapshot); err != nil {
		return err
	}
	if err := p.meetStrangers(ctx, l, strangers); err != nil {
		return err
	}
	if len(p.gone) > 0 && awaitsRestore(l.wf, p.now) {
		// A pod that comes back without a shard label is in no watch.
		p.wakeAt(p.now.Add(pollInterval))
	}
	p.loaded = next
	p.repairPods(ctx, l)
	return nil
}

// survey compares a version that we did not write with the pods that we know, and adds
// those that need a live read to unsure.
func (p *pass) survey(ctx context.Context, wf *api.Workflow, unsure map[string]bool) error {
	if finished(wf) {
		return nil
	}
	// An earlier owner may have written it after our pods were listed, and replaced some.
	if !stampOf(&wf.ObjectMeta).sameTerm(p.Term.stamp(wf.UID)) && store.VersionOf(wf.ResourceVersion) > store.Version(p.firstList.Load()) {
		for name := range p.pods {
			unsure[name] = true
		}
	}
	// The first run's pods left our view when it finished, and a retry has dealings with them.
	if wf.Annotations[api.AnnotationFinished] != "" && len(wf.Status.Nodes) > 0 {
		pods, err := p.API.ListPods(ctx, p.key)
		if err != nil {
			return fmt.Errorf("listing the pods of a retried workflow: %w", err)
		}
		for _, pod := range pods {
			p.found(pod)
		}
	}
	return nil
}

func (p *pass) doubtedPods() map[string]bool {
	names := map[string]bool{}
	for name, cached := range p.view.Pods {
		if cached.Doubted {
			names[name] = true
		}
	}
	return names
}

func (p *pass) readPods(ctx context.Context, unsure map[string]bool) error {
	_, err := p.readPodsAndStrangers(ctx, unsure)
	return err
}

// readPodsAndStrangers reads pods live, and returns those that have one of the names and are not the workflow's.
func (p *pass) readPodsAndStrangers(ctx context.Context, unsure map[string]bool) (strangers []*corev1.Pod, _ error) {
	names := slices.Sorted(maps.Keys(unsure))
	live := make([]*corev1.Pod, len(names))
	err := p.each(len(names), func(i int) (err error) {
		if live[i], err = p.API.GetPod(ctx, p.key.Namespace, names[i]); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading pod %s: %w", names[i], err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		if live[i] == nil {
			p.gone[name] = true
		} else if !p.found(live[i]) {
			p.gone[name], strangers = true, append(strangers, live[i])
		}
	}
	return strangers, nil
}

// found records a pod that a request returned, if it is this workflow's.
func (p *pass) found(pod *corev1.Pod) bool {
	if !belongsTo(p.key, pod, p.pods[pod.Name]) {
		return false
	}
	p.pods[pod.Name], p.repliedPods = p.cache.ConfirmPod(p.key, pod), append(p.repliedPods, pod.Name)
	delete(p.gone, pod.Name)
	return true
}

// doubtOvertakenReplies has the next pass read again whatever a list may have overtaken in this one.
func (p *pass) doubtOvertakenReplies() {
	if !p.repliedWorkflow && len(p.repliedPods) == 0 || !p.cache.ListedSince(p.view) {
		return
	}
	if p.repliedWorkflow {
		p.cache.MarkWorkflowStale(p.key)
	}
	for _, name := range p.repliedPods {
		p.cache.MarkPodStale(p.key, name)
	}
	p.wakeAt(p.now)
}

// checkFence returns ErrFenced if the workflow or one of its pods is a later owner's.
func (p *pass) checkFence(ctx context.Context, wf *store.Object) error {
	ours := p.Term.stamp(wf.UID)
	suspect := stampOf(&wf.ObjectMeta).mayDepose(ours)
	for _, pod := range p.pods {
		suspect = suspect || stampOf(&pod.ObjectMeta).mayDepose(ours)
	}
	if !suspect {
		return nil
	}
	return p.checkLease(ctx)
}

// checkLease returns ErrFenced if the shard has a later owner.
func (p *pass) checkLease(ctx context.Context) error {
	owned, err := p.Term.Current(ctx)
	if err != nil {
		return fmt.Errorf("reading the shard's Lease: %w", err)
	}
	if !owned {
		return ErrFenced
	}
	return nil
}
