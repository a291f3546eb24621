package mover

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/handback"
	"oarlock.dev/oarlock/controller/internal/migrate/lockuse"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

// returning looks after the namespaces that are Returning, and remembers between steps what is costly to find out.
type returning struct {
	// latest is the generation of the latest return, and seenAt when it was first seen.
	latest int64
	seenAt time.Time
	// followed says that no owner takes a new workflow in those namespaces any more.
	followed bool
	// locks has the uses of the workflows that are still listed.
	locks map[types.UID][]lockuse.Use
}

// progress is how far the return has come.
type progress struct {
	begun   int
	waits   []split.Wait
	drained bool
}

// step gives Argo each new workflow whose locks are free of Oarlock, and tidies up once Oarlock has nothing left.
// Oarlock begins nothing more in these namespaces. So a lock that none of its workflows may use now stays free of it.
func (r *returning) step(ctx context.Context, c cluster) (p progress, _ error) {
	if len(c.state.Sides.In(split.Returning)) == 0 {
		*r = returning{}
		return p, nil
	}
	if err := r.checkOwners(ctx, c); err != nil || !r.followed {
		return progress{begun: c.state.Begun}, err
	}
	begun, fresh, err := listReturning(ctx, c)
	if err != nil {
		return p, err
	}
	installation := c.installation(func(namespace string) bool { return c.state.Sides.Of(namespace).Phase == split.Returning })
	p.begun = len(begun)
	if p.waits, err = r.passOn(ctx, c, installation, begun, fresh); err != nil || len(begun) > 0 {
		return p, err
	}
	if busy, err := installation.Busy(ctx); busy || err != nil {
		return p, err
	}
	handed, err := installation.HandBack(ctx, func(*corev1.Pod) bool { return false }, time.Now())
	if err != nil || !handed.Done && !handed.Stalled {
		return p, err
	}
	// What cannot be written holds nothing up: once its namespace is Argo's, the filter heeds no mark.
	p.drained = true
	return p, installation.Tidy(ctx)
}

func (c cluster) installation(includes func(namespace string) bool) *handback.Installation {
	return &handback.Installation{
		API: c.kube, Includes: includes, ArgoMayHaveRun: func(string) bool { return true },
		Scope: install.Scope{Namespace: c.state.ManagedNamespace, InstanceID: c.state.InstanceID, BareLockHolders: c.state.BareLockHolders},
	}
}

func (r *returning) checkOwners(ctx context.Context, c cluster) error {
	latest := c.state.Sides.LatestReturn()
	if latest != r.latest {
		*r = returning{latest: latest, seenAt: time.Now()}
	}
	if r.followed {
		return nil
	}
	// A replica that takes a shard after this read checks the state afterwards.
	owners, err := install.Owners(ctx, c.kube.Core(), c.state.Installation)
	r.followed = err == nil && (!install.AnyBefore(owners, latest) || time.Since(r.seenAt) > install.FollowTimeout)
	return err
}

// listReturning returns the metadata of the unfinished workflows that Oarlock is finishing, and of those that are nobody's yet.
func listReturning(ctx context.Context, c cluster) (begun, fresh []*store.Object, _ error) {
	// These include a namespace that is being adopted again. Its workflows may share locks with the others.
	sides := c.state.ForOarlock()
	namespaces := sides.In(split.Returning)
	if slices.Contains(namespaces, split.Others) {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		err := c.eachWorkflow(ctx, namespace, unfinished, store.MetadataOnly, func(wf *store.Object) {
			switch side := sides.Of(wf.Namespace); {
			case side.Phase != split.Returning || marks.Returned(&wf.ObjectMeta, side):
			case marks.Begun(&wf.ObjectMeta):
				begun = append(begun, wf)
			case c.state.Sides.Of(wf.Namespace) == side:
				fresh = append(fresh, wf)
			}
		})
		if err != nil {
			return nil, nil, err
		}
	}
	slices.SortStableFunc(fresh, func(a, b *store.Object) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return begun, fresh, nil
}

// passOn gives Argo those of the fresh workflows that it may have, and says of the others why not.
func (r *returning) passOn(
	ctx context.Context, c cluster, in *handback.Installation, begun, fresh []*store.Object,
) (waits []split.Wait, _ error) {
	if len(fresh) == 0 {
		return nil, nil
	}
	if err := r.findLocks(ctx, c, fresh, begun); err != nil {
		return nil, err
	}
	var busy []lockuse.Use
	for _, wf := range begun {
		busy = append(busy, r.locks[wf.UID]...)
	}
	for _, wf := range fresh {
		var err error
		cause := lockObstacle(c.state.Sides, r.locks[wf.UID], busy)
		if cause == "" {
			err = in.Return(ctx, wf, marks.ReturnMark(&wf.ObjectMeta, c.state.Sides.Of(wf.Namespace)))
		} else if cause != wf.Annotations[marks.AnnotationWaiting] {
			_, err = c.kube.Patch(ctx, store.Workflows, wf.Key(), store.Change{Annotations: map[string]*string{marks.AnnotationWaiting: &cause}})
		}
		// One that cannot be written holds up no other.
		if err != nil && cause == "" && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			cause = "cannot give it to Argo: " + store.Cause(err)
		}
		if cause != "" {
			waits = append(waits, waitOf(wf, cause))
		}
	}
	return waits, nil
}

// findLocks reads each workflow that is new to it. Those that have begun are read only if some fresh one names a lock.
func (r *returning) findLocks(ctx context.Context, c cluster, fresh, begun []*store.Object) error {
	cfg, err := c.settings(ctx)
	if err != nil {
		return err
	}
	finder, known := lockuse.NewFinder(c.kube, cfg.WorkflowDefaults), map[types.UID][]lockuse.Use{}
	for _, listed := range slices.Concat(fresh, begun) {
		if uses, found := r.locks[listed.UID]; found {
			known[listed.UID] = uses
		}
	}
	r.locks = known
	read := func(workflows []*store.Object) error {
		for _, listed := range workflows {
			if _, found := known[listed.UID]; found {
				continue
			}
			var uses []lockuse.Use
			wf, err := store.GetWorkflow(ctx, c.kube, listed.Key())
			if wf != nil {
				uses, err = finder.Of(ctx, api.KindWorkflow, wf)
			}
			if err != nil {
				return err
			}
			known[listed.UID] = uses
		}
		return nil
	}
	if err := read(fresh); err != nil || !slices.ContainsFunc(fresh, func(wf *store.Object) bool { return len(known[wf.UID]) > 0 }) {
		return err
	}
	return read(begun)
}

// lockObstacle says why Argo may not have a workflow with these uses yet, or "". busy are the uses of Oarlock's workflows.
func lockObstacle(sides split.Sides, uses, busy []lockuse.Use) string {
	for _, use := range uses {
		if phase := sides.Of(use.Home()).Phase; phase == split.Oarlock || phase == split.Adopting {
			return lockuse.Withheld(use)
		}
		if slices.ContainsFunc(busy, use.Overlaps) {
			return fmt.Sprintf("it goes to Argo once Oarlock has finished the workflows that may use lock %s", use.Name())
		}
	}
	return ""
}
