// Package handback takes an installation out of service, and leaves its workflows so that Argo's controller can carry on
// with them. It is behind `oarlock release`.
//
// [Run] moves the installation's desired state through three stages. Suppose that a workflow is in the first of two steps.
//
//  1. Finishing: the replicas start no more pods. Run waits until the first step has ended and its result is committed.
//  2. Stopped: the replicas give up their shards. Run then stamps the workflow as handed back, which fences any owner that
//     is left, and removes Oarlock's labels and finalizers from it and its pods ([Installation.HandBack]).
//  3. Released: the replicas stop renewing Argo's leader Lease. Argo takes that, and starts the second step.
//
// The stage is stored and never goes back, so Run may be called again after any failure.
package handback

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/internal/split"
)

const (
	// pollInterval paces the reads of the pods and the Leases.
	pollInterval = 500 * time.Millisecond
	// replicaTimeout is how long replicas are given to record the last results, and then again to stop.
	// A hand-back needs neither: it goes on without replicas that are dead or uninstalled.
	replicaTimeout = 8 * time.Second
	// stalledTries is how often the workflows that fail are tried, once all others have been handed back.
	stalledTries = 3
	// failuresNamed is how many of those an error names.
	failuresNamed = 20
	// podsNamed is how many of the awaited pods a line of progress names.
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

// Options say what to hand back, and how long to wait. Package controller exports this type, so its fields keep their names.
type Options struct {
	// Namespace is the installation's.
	Namespace string
	// Remit, if set, is the installation's scope. It is used only if nothing is left in Namespace to tell that.
	Remit *install.Scope
	// Patience, if set, is the grace period for the pods that Argo could see to their end itself. Otherwise they are waited for.
	Patience *time.Duration
	// Report is told of each stage, and of the pods that are waited for whenever their number changes.
	Report func(progress string)
}

// Result counts what has been handed back.
type Result struct {
	Workflows int `json:"workflows"`
	// Pods counts those that run on, or whose results are Argo's to read.
	Pods int `json:"pods"`
}

func (r *Result) add(more Result) {
	r.Workflows += more.Workflows
	r.Pods += more.Pods
}

// A Split is what differs for an installation that is split with Argo. It is zero for any other.
type Split struct {
	Sides split.Sides
	// Then is called once the workflows have been handed back, to show them to Argo.
	Then func(context.Context) error
}

// Run hands an installation's workflows back. A workflow that cannot be written keeps no other from Argo: Run goes on to
// its end, and then returns the causes.
func Run(ctx context.Context, kube *store.Kube, o Options, shared Split) (Result, error) {
	r := &run{Options: o, kube: kube, sides: shared.Sides}
	if o.Patience != nil {
		r.graceEnd = time.Now().Add(*o.Patience)
	}
	if err := r.begin(ctx); err != nil {
		return Result{}, err
	}
	if r.installation != nil {
		for _, step := range []func(context.Context) error{r.awaitPods, r.awaitResults, r.stopReplicas, r.handBack} {
			if err := step(ctx); err != nil {
				return r.result, err
			}
		}
	}
	if shared.Then != nil {
		if err := shared.Then(ctx); err != nil {
			return r.result, err
		}
	}
	return r.result, errors.Join(r.reach(ctx, install.Released), r.failure)
}

// run is one call of Run.
type run struct {
	Options
	kube  *store.Kube
	sides split.Sides
	// graceEnd is zero if there is no grace period.
	graceEnd time.Time
	// installed says that there is a desired state, and so perhaps replicas.
	installed bool
	stage     install.Stage
	// installation is nil if no replica ever worked.
	installation *Installation
	result       Result
	// failure says what could not be handed back.
	failure error
}

// begin tells the replicas to start no more pods, and finds out which workflows are the installation's.
func (r *run) begin(ctx context.Context) error {
	desired, err := install.ReadDesiredState(ctx, r.kube.Core(), r.Namespace)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	r.installed = err == nil
	if r.installed {
		if err := r.reach(ctx, install.Finishing); err != nil {
			return err
		}
	}
	// The scope is read after that change, so that it misses no term that could start a pod.
	scope, err := install.LastScope(ctx, r.kube.Core(), r.Namespace)
	switch {
	case err != nil:
		return err
	case r.Remit != nil && scope.Shards == 0 && !r.installed:
		scope = *r.Remit
	case scope.Shards == 0 && r.installed:
		return nil
	case scope.Shards == 0:
		return fmt.Errorf("namespace %s has %w", r.Namespace, ErrNoInstallation)
	}
	r.installation = &Installation{API: r.kube, Scope: scope, ArgoMayHaveRun: func(namespace string) bool {
		return !r.installed || desired.Release == install.Released || r.sides.Of(namespace).Phase == split.Argo
	}}
	return nil
}

// reach moves the desired state on to a stage. It never moves it back, as a second hand-back must not wake the replicas.
func (r *run) reach(ctx context.Context, stage install.Stage) error {
	if r.installed {
		order := []install.Stage{install.Working, install.Returning, install.Finishing, install.Stopped, install.Released}
		_, err := install.ChangeDesiredState(ctx, r.kube.Core(), r.Namespace, func(desired *install.DesiredState) error {
			if r.stage != install.Working && desired.Release == install.Working {
				return errUndone
			}
			if slices.Index(order, desired.Release) < slices.Index(order, stage) {
				desired.Release = stage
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

// poll calls done until that holds, or until timeout has passed unless it is zero. A timeout is no error.
func poll(ctx context.Context, timeout time.Duration, done func() (bool, error)) error {
	for start := time.Now(); ; {
		if ok, err := done(); ok || err != nil || timeout > 0 && time.Since(start) > timeout {
			return err
		}
		// The pause follows each try, as a try can take longer than the interval on a large cluster.
		if !sleep.For(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
}

func (r *run) awaits(p *corev1.Pod) bool { return awaited(p, r.graceEnd, time.Now()) }

// stillRunning names the pods that the hand-back waits for. An artifact GC pod is waited for however short the grace
// period, since Argo could not read its result.
func (r *run) stillRunning(steps, artifactGC []*corev1.Pod) (names []string) {
	for _, p := range steps {
		if r.awaits(p) {
			names = append(names, p.Namespace+"/"+p.Name)
		}
	}
	for _, p := range artifactGC {
		if p.Spec.NodeName != "" && pod.Live(p) {
			names = append(names, p.Namespace+"/"+p.Name)
		}
	}
	return names
}

// recorded reports whether the replicas have no more results to record. Once they have a result, a step's pod loses its
// finalizer, and an artifact GC pod is deleted unless it failed.
func recorded(steps, artifactGC []*corev1.Pod) bool {
	return !slices.ContainsFunc(steps, func(p *corev1.Pod) bool { return fence.HasOurFinalizer(p) && !pod.Live(p) }) &&
		!slices.ContainsFunc(artifactGC, func(p *corev1.Pod) bool { return p.Status.Phase != corev1.PodFailed })
}

func (r *run) awaitPods(ctx context.Context) error {
	shown := 0
	return poll(ctx, 0, func() (bool, error) {
		steps, err := r.installation.stepPods(ctx)
		if err != nil {
			return false, err
		}
		artifactGC, err := r.installation.artifactGCPods(ctx)
		names := r.stillRunning(steps, artifactGC)
		if len(names) > 0 && len(names) != shown {
			shown = len(names)
			r.Report(fmt.Sprintf("Pods still running: %d, such as %s.", shown, strings.Join(names[:min(shown, podsNamed)], ", ")))
		}
		return len(names) == 0, err
	})
}

func (r *run) awaitResults(ctx context.Context) error {
	return poll(ctx, replicaTimeout, func() (bool, error) {
		steps, err := r.installation.stepPods(ctx)
		if err != nil || !r.installed {
			return true, err
		}
		artifactGC, err := r.installation.artifactGCPods(ctx)
		return recorded(steps, artifactGC), err
	})
}

func (r *run) stopReplicas(ctx context.Context) error {
	// A replica that had yet to read the desired state may have started more pods.
	if err := r.awaitPods(ctx); err != nil {
		return err
	}
	if err := r.reach(ctx, install.Stopped); err != nil || !r.installed {
		return err
	}
	return poll(ctx, replicaTimeout, func() (bool, error) {
		owners, err := install.Owners(ctx, r.kube.Core(), r.Namespace)
		return !slices.ContainsFunc(owners, func(o install.Owner) bool { return o.Replica != "" }), err
	})
}

func (r *run) handBack(ctx context.Context) error {
	stalled := 0
	return poll(ctx, 0, func() (bool, error) {
		if err := r.awaitPods(ctx); err != nil {
			return false, err
		}
		progress, err := r.installation.HandBack(ctx, r.awaits, time.Now())
		r.result.add(progress.Result)
		if progress.Stalled {
			stalled++
		}
		switch {
		case progress.Done:
			r.failure = r.installation.Tidy(ctx)
		case stalled == stalledTries:
			// The task results stay, as some may be all that holds those workflows' outputs.
			r.failure = notHandedBack(progress.Failures)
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
