package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A reader reads live what the cache cannot be relied on for, and puts the replies in the view. It cannot write.
type reader struct {
	api  store.Reader
	env  Environment
	view *view
	term Term
	// firstList is Reconciler.firstList.
	firstList store.Version
}

// workflow returns the newest known version of the workflow, or nil if it is gone. If a live read finds another workflow
// under its name, that is the successor.
func (r *reader) workflow(ctx context.Context) (snapshot, successor *store.Object, _ error) {
	key, cached := r.view.key, r.view.cached.Workflow
	// The key may come from a pod that names no workflow in full.
	if key.Name == "" || key.UID == "" {
		return nil, nil, nil
	}
	if !r.view.cached.Stale && !r.hasPodAheadOf(cached) && (cached != nil || !r.term.Permits.NeedsSync(key)) {
		return cached, nil, nil
	}
	live, err := r.api.Get(ctx, store.Workflows, key.Namespace, key.Name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil, nil
	case err != nil:
		return nil, nil, fmt.Errorf("reading the workflow: %w", err)
	case live.UID != key.UID:
		return nil, live, nil
	}
	r.view.confirmWorkflow(live)
	return live, nil, nil
}

// hasPodAheadOf reports whether some pod was decided from a later version than wf, which may be nil.
func (r *reader) hasPodAheadOf(wf *store.Object) bool {
	for _, p := range r.view.ByName {
		if wf == nil || fence.StampOf(p).Generation > wf.Generation {
			return true
		}
	}
	return false
}

// catchUp takes a version that this owner did not write, and makes up for what the view may have missed of its pods.
// It adds the names of those that must be read live to unsure.
func (r *reader) catchUp(ctx context.Context, wf *api.Workflow, unsure map[string]bool) error {
	if fence.Finished(wf) {
		return nil
	}
	// An earlier owner may have written the workflow after our pods were listed, and replaced some of them.
	if !r.term.stamp(wf.UID).IsOn(wf) && store.VersionOf(wf.ResourceVersion) > r.firstList {
		for name := range r.view.ByName {
			unsure[name] = true
		}
	}
	// A retry has to deal with the first run's pods, which left the watch when that run finished.
	if wf.Annotations[api.AnnotationFinished] != "" && len(wf.Status.Nodes) > 0 {
		pods, err := r.api.ListPods(ctx, r.view.key)
		if err != nil {
			return fmt.Errorf("listing the pods of a retried workflow: %w", err)
		}
		for _, p := range pods {
			r.view.confirmPod(p)
		}
	}
	return nil
}

// pods reads the named pods live. It returns the namesakes: the pods that have one of the names, and are not the workflow's.
func (r *reader) pods(ctx context.Context, wanted map[string]bool) (namesakes []*corev1.Pod, _ error) {
	names := slices.Sorted(maps.Keys(wanted))
	live := make([]*corev1.Pod, len(names))
	err := each(r.env, len(names), func(i int) (err error) {
		live[i], err = r.api.GetPod(ctx, r.view.key.Namespace, names[i])
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading pod %s: %w", names[i], err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		if live[i] == nil {
			r.view.Gone[name] = true
		} else if !r.view.confirmPod(live[i]) {
			r.view.Gone[name] = true
			namesakes = append(namesakes, live[i])
		}
	}
	return namesakes, nil
}

// checkNotDeleted must come before a pod is given an owner reference. For `--cascade=orphan` the garbage collector
// removes those, and its change to a pod may reach us before the workflow's deletion does.
func (r *reader) checkNotDeleted(ctx context.Context) error {
	key := r.view.key
	live, err := r.api.Get(ctx, store.Workflows, key.Namespace, key.Name)
	if err == nil && (live.UID != key.UID || live.Dissolving()) {
		err = errors.New("it is being deleted")
	}
	if err != nil {
		r.view.markWorkflowStale()
		return fmt.Errorf("reading the workflow: %w", err)
	}
	return nil
}

// checkFence returns ErrFenced if the workflow or one of its pods was stamped by a later owner.
func (r *reader) checkFence(ctx context.Context, wf *store.Object) error {
	ours := r.term.stamp(wf.UID)
	suspect := fence.StampOf(wf).MayDepose(ours)
	for _, p := range r.view.ByName {
		suspect = suspect || fence.StampOf(p).MayDepose(ours)
	}
	if !suspect {
		return nil
	}
	return r.checkLease(ctx)
}

// checkLease returns ErrFenced if the shard has a later owner.
func (r *reader) checkLease(ctx context.Context) error {
	owned, err := r.term.Current(ctx)
	if err != nil {
		return fmt.Errorf("reading the shard's Lease: %w", err)
	}
	if !owned {
		return ErrFenced
	}
	return nil
}
