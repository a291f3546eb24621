package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
)

const (
	// releaseEvery paces a release's looks at the pods and the Leases.
	releaseEvery = 500 * time.Millisecond
	// replicaPatience is how long replicas are given to record the last results, and then to stop.
	// A release needs neither: it goes on without replicas that are dead or uninstalled.
	replicaPatience = 8 * time.Second
	// partingAtOnce is how many workflows are handed back side by side.
	partingAtOnce = 16
	// stalledRounds is how often the workflows that fail are tried, once all others have been handed back.
	stalledRounds = 3
	// failuresNamed is how many of them an error names.
	failuresNamed = 20
	// podsNamed is how many of the awaited pods a report names.
	podsNamed = 3
)

var announcements = map[install.Stage]string{
	install.Finishing: "No more pods are started.",
	install.Stopped:   "Stopping the replicas' work, and handing the workflows back.",
	install.Released:  "Argo's leader Lease is no longer renewed.",
}

var (
	// ErrNoInstallation says that nothing tells which workflows to hand back.
	ErrNoInstallation = errors.New("no trace of an installation")
	errUndone         = errors.New("someone has undone the release")
)

// ReleaseOptions say what to hand back, and how patiently.
type ReleaseOptions struct {
	// Namespace is the installation's.
	Namespace string
	// Remit, if set, says which workflows were its own if nothing is left in Namespace to tell.
	Remit *install.Scope
	// Patience, if set, is how long to wait for the pods that Argo could see to their end itself.
	Patience *time.Duration
	// Report is told of each stage, and of the pods that are waited for whenever their number changes.
	Report func(progress string)
}

// Released counts what a release has handed back.
type Released struct {
	Workflows int `json:"workflows"`
	// Pods counts those that run on, or whose results are Argo's to read.
	Pods int `json:"pods"`
}

// Release takes an installation out of service, and leaves its workflows so that Argo's
// controller can carry on with them. It may be run again after any failure. A workflow that cannot
// be written keeps no other from Argo: the release goes on to its end, and then returns the causes.
//
// The replicas start no more pods, and see those that run to their end. They then stop, which
// deposes every owner, and only then is anything handed back. Argo's Lease is let go last.
func Release(ctx context.Context, cluster *rest.Config, o ReleaseOptions) (Released, error) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return Released{}, err
	}
	r := &release{ReleaseOptions: o, kube: kube, began: time.Now()}
	if err := r.begin(ctx); err != nil {
		return Released{}, err
	}
	if r.parting != nil {
		for _, step := range []func(context.Context) error{r.awaitPods, r.awaitResults, r.stop, r.handBack} {
			if err := step(ctx); err != nil {
				return r.released, err
			}
		}
	}
	return r.released, errors.Join(r.reach(ctx, install.Released), r.failure)
}

type release struct {
	ReleaseOptions
	kube  *store.Kube
	began time.Time
	// installed says that there are orders, and so perhaps replicas.
	installed bool
	stage     install.Stage
	// parting is nil if no replica ever worked.
	parting  *reconciler.Parting
	released Released
	// failure says what could not be handed back.
	failure error
}

func (r *release) begin(ctx context.Context) error {
	orders, err := install.ReadDesiredState(ctx, r.kube.Core(), r.Namespace)
	if r.installed = err == nil; err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if r.installed {
		if err := r.reach(ctx, install.Finishing); err != nil {
			return err
		}
	}
	// Read after the order, this misses no term that could start a pod.
	remit, err := install.LastScope(ctx, r.kube.Core(), r.Namespace)
	switch {
	case err != nil:
		return err
	case r.Remit != nil && remit.Shards == 0 && !r.installed:
		remit = *r.Remit
	case remit.Shards == 0 && r.installed:
		return nil
	case remit.Shards == 0:
		return fmt.Errorf("namespace %s has %w", r.Namespace, ErrNoInstallation)
	}
	r.parting = &reconciler.Parting{
		API: r.kube, Namespace: remit.Namespace, InstanceID: remit.InstanceID, BareLockHolders: remit.BareLockHolders,
		ArgoMayHaveRun: !r.installed || orders.Release == install.Released, Each: sideBySide,
	}
	return nil
}

// reach moves the orders on to a stage, and never back: a release that is run again must not wake the replicas.
func (r *release) reach(ctx context.Context, stage install.Stage) error {
	if r.installed {
		order := []install.Stage{install.Working, install.Finishing, install.Stopped, install.Released}
		_, err := install.ChangeDesiredState(ctx, r.kube.Core(), r.Namespace, func(orders *install.DesiredState) error {
			if r.stage != install.Working && orders.Release == install.Working {
				return errUndone
			}
			if slices.Index(order, orders.Release) < slices.Index(order, stage) {
				orders.Release = stage
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	r.stage = stage
	r.Report(announcements[stage])
	return nil
}

// until looks until done holds, or limit has passed unless it is zero.
func until(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	start := time.Now()
	err := wait.PollUntilContextCancel(ctx, releaseEvery, true, func(context.Context) (bool, error) {
		ok, err := done()
		return ok || limit > 0 && time.Since(start) > limit, err
	})
	if err != nil && err == ctx.Err() { //nolint:errorlint // The poll returns that very error.
		return context.Cause(ctx)
	}
	return err
}

func (r *release) awaits(p *corev1.Pod) bool {
	return reconciler.Awaited(p, r.Patience == nil || time.Since(r.began) < *r.Patience, time.Now())
}

// stillRunning names the pods that the release waits for. Artifacts that are being deleted are seen
// through however short the patience, since Argo could not read the result.
func (r *release) stillRunning(steps, collectors []*corev1.Pod) (names []string) {
	for _, p := range steps {
		if r.awaits(p) {
			names = append(names, p.Namespace+"/"+p.Name)
		}
	}
	for _, p := range collectors {
		if p.Spec.NodeName != "" && pod.Live(p) {
			names = append(names, p.Namespace+"/"+p.Name)
		}
	}
	return names
}

// recorded reports whether the replicas have no more results to record. A collector is deleted
// once they have its result, unless it failed.
func recorded(steps, collectors []*corev1.Pod) bool {
	unrecorded := func(p *corev1.Pod) bool { return p.Status.Phase != corev1.PodFailed }
	return !slices.ContainsFunc(steps, reconciler.Unsettled) && !slices.ContainsFunc(collectors, unrecorded)
}

func (r *release) awaitPods(ctx context.Context) error {
	reported := 0
	return until(ctx, 0, func() (bool, error) {
		pods, err := r.parting.Pods(ctx)
		if err != nil {
			return false, err
		}
		collectors, err := r.parting.Collectors(ctx)
		awaited := r.stillRunning(pods, collectors)
		if len(awaited) > 0 && len(awaited) != reported {
			reported = len(awaited)
			r.Report(fmt.Sprintf("Pods still running: %d, such as %s.", reported, strings.Join(awaited[:min(reported, podsNamed)], ", ")))
		}
		return len(awaited) == 0, err
	})
}

func (r *release) awaitResults(ctx context.Context) error {
	return until(ctx, replicaPatience, func() (bool, error) {
		pods, err := r.parting.Pods(ctx)
		if err != nil || !r.installed {
			return true, err
		}
		collectors, err := r.parting.Collectors(ctx)
		return recorded(pods, collectors), err
	})
}

func (r *release) stop(ctx context.Context) error {
	// A replica that had yet to read its orders may have started more.
	if err := r.awaitPods(ctx); err != nil {
		return err
	}
	if err := r.reach(ctx, install.Stopped); err != nil || !r.installed {
		return err
	}
	return until(ctx, replicaPatience, func() (bool, error) {
		owners, err := install.Owners(ctx, r.kube.Core(), r.Namespace)
		return !slices.ContainsFunc(owners, func(o install.Owner) bool { return o.Replica != "" }), err
	})
}

func (r *release) handBack(ctx context.Context) error {
	stalled := 0
	return until(ctx, 0, func() (bool, error) {
		if err := r.awaitPods(ctx); err != nil {
			return false, err
		}
		round, err := r.parting.HandBack(ctx, r.awaits, time.Now())
		r.released.Workflows += round.Workflows
		r.released.Pods += round.Pods
		if round.Stalled {
			stalled++
		}
		switch {
		case round.Clean:
			r.failure = r.parting.Tidy(ctx)
		case stalled == stalledRounds:
			// The task results stay, as some may be all that holds those workflows' outputs.
			r.failure = notHandedBack(round.Failures)
		default:
			return false, err
		}
		return true, nil
	})
}

func notHandedBack(failures []error) error {
	named := slices.Clone(failures[:min(len(failures), failuresNamed)])
	if more := len(failures) - len(named); more > 0 {
		named = append(named, fmt.Errorf("and %d more", more))
	}
	return fmt.Errorf("not everything was handed back; remove these causes and release again:\n%w", errors.Join(named...))
}

func sideBySide(n int, do func(int)) {
	var group errgroup.Group
	group.SetLimit(partingAtOnce)
	for i := range n {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}
