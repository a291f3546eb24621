package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/fakekubelet"
	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/proxy"
)

// Plan describes a trial.
type Plan struct {
	Site  environment.Options
	Fleet fleet.Options
	// Main goes to the site's first namespace. Beside, if it has a rate, goes to the last until Main has finished.
	Main, Beside load.Stream
	// Queued, if set, is how many workflows wait for a lock in Beside's namespace. Beside then takes locks too.
	Queued int
	// Objects are created first.
	Objects []manifest.Document

	// StepTime and StepOutput are for pods that do not really run.
	StepTime   time.Duration
	StepOutput string
	// CPUShare, if set, is how much of a core each controller may use.
	CPUShare   float64
	WatchDelay time.Duration
	// Failover fails the leader while Main is being submitted: for Freeze if that is set, or else for good.
	Failover bool
	Freeze   time.Duration
	// Linger is how long after a pod's end the workflows may ask for it to be deleted.
	Linger time.Duration
	// Patience is how long the engine may make no progress before what is left counts as stuck.
	Patience time.Duration
	// Profiles, if set, starts the paths of CPU profiles.
	Profiles string
	// Progress is told the stage, and how far it has come.
	Progress func(stage, detail string)
}

type trial struct {
	Plan
	// fail ends the trial, because it can no longer be trusted.
	fail   context.CancelCauseFunc
	site   *environment.Site
	fleet  *fleet.Fleet
	ledger *track.Ledger
	floor  *load.Floor

	// The times at which the work began, the leader failed, and the engine last wrote.
	began, failed, lastWrite time.Time
	// resumed counts the workflows of a backlog that were told to go on.
	resumed int
	// putOff counts the pods whose clean-up was still owed when the last workflow finished.
	putOff     int
	timeline   []report.Sample
	peakMemory uint64
}

// Run carries a plan out, and leaves nothing behind.
func Run(ctx context.Context, plan Plan) (run report.Run, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	t := &trial{Plan: plan, fail: fail, ledger: track.NewLedger(plan.Main.Collected)}
	t.Progress("starting", "")
	if t.site, err = environment.Open(ctx, plan.Site); err != nil {
		return run, cmp.Or(context.Cause(ctx), err)
	}
	go func() {
		select {
		case <-t.site.Cluster.Failed():
			fail(t.site.Cluster.Err())
		case <-ctx.Done():
		}
	}()
	if run, err = t.run(ctx); err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	fail(nil)
	t.Progress("removing", "")
	if t.fleet != nil {
		err = errors.Join(err, t.fleet.Close())
	}
	return run, errors.Join(err, t.site.Close())
}

func (t *trial) run(ctx context.Context) (run report.Run, err error) {
	if err := t.prepare(ctx); err != nil {
		return run, err
	}
	watcher, err := t.watch(ctx)
	if err != nil {
		return run, err
	}
	defer watcher.Stop()
	used, err := t.measure(ctx)
	if err != nil {
		return run, err
	}
	t.Progress("checking", "")
	backwards, err := watcher.Audit()
	if err != nil {
		return run, err
	}
	run = t.results(used, backwards)
	if name, ok := t.ledger.FirstFailed(); ok {
		status, err := load.Status(ctx, t.site, name)
		run.Failure = causeOf(status)
		return run, ignoreGone(err)
	}
	return run, nil
}

func (t *trial) prepare(ctx context.Context) (err error) {
	t.Main.Namespace, t.Beside.Namespace = t.site.Home(), t.site.Namespaces[len(t.site.Namespaces)-1]
	if err := t.site.Create(ctx, t.Objects); err != nil {
		return err
	}
	if t.fleet, err = fleet.Start(ctx, t.site, t.Fleet, t.fail); err != nil {
		return err
	}
	if t.Queued > 0 {
		if err := t.lockElsewhere(ctx); err != nil {
			return fmt.Errorf("queue workflows for a lock: %w", err)
		}
	}
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	t.site.Proxy.Set(proxy.Faults{WatchDelay: t.WatchDelay})
	if t.CPUShare > 0 {
		return t.fleet.Limit(t.CPUShare)
	}
	return nil
}

// watch starts the ledger's watches, and the node and the floor, which work from them.
func (t *trial) watch(ctx context.Context) (*track.Watcher, error) {
	kubelet := fakekubelet.New(t.site, fakekubelet.Options{StepTime: t.StepTime, Output: t.StepOutput, Ending: t.ledger.Ending, Fail: t.fail})
	t.floor = load.NewFloor(t.site, t.ledger, t.fail)
	return track.Watch(ctx, t.site, t.ledger, track.Handlers{Fail: t.fail, Pod: func(p *corev1.Pod, started bool) {
		// A pod that names another scheduler is, in the user's cluster, that scheduler's.
		if started && !t.Site.RealPods && (t.Site.Remote == nil || p.Spec.SchedulerName == fakekubelet.SchedulerName) {
			kubelet.Start(ctx, p)
		}
		t.floor.See(ctx, p)
	}})
}

// measure returns what the work and its clean-up used.
func (t *trial) measure(ctx context.Context) (usage, error) {
	stopProfiles := t.startProfiles(ctx)
	defer stopProfiles()
	stopMeters, err := t.startMeters(ctx)
	if err != nil {
		return usage{}, err
	}
	t.began = time.Now()
	if err = t.work(ctx); err == nil {
		err = t.cleanUp(ctx)
	}
	used, meterErr := stopMeters()
	return used, cmp.Or(err, meterErr)
}

// work returns when every workflow has finished, or the engine has stopped making progress.
func (t *trial) work(ctx context.Context) error {
	tasks, tasksCtx := errgroup.WithContext(ctx)
	enough := make(chan struct{})
	for _, stream := range []load.Stream{t.Main, t.Beside} {
		tasks.Go(func() error { return t.submit(tasksCtx, stream, enough) })
	}
	if t.Failover {
		tasks.Go(func() error { return t.failLeader(tasksCtx) })
	}
	tasks.Go(func() error {
		defer close(enough)
		if t.Main.Form == load.Suspended {
			return t.holdBacklog(tasksCtx)
		}
		return t.await(tasksCtx, "running", func() bool { return t.ledger.Counts(track.Main).Finished == t.Main.Count })
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	return t.await(ctx, "running", func() bool {
		beside := t.ledger.Counts(track.Beside)
		return beside.Finished == beside.Expected
	})
}

func (t *trial) submit(ctx context.Context, stream load.Stream, enough <-chan struct{}) (err error) {
	submit := t.floor.Pods(stream.Shape)
	if t.Fleet.Engine != fleet.Floor {
		if submit, err = load.Workflows(t.site, stream.Shape); err != nil {
			return err
		}
	}
	return stream.Run(ctx, t.began, t.ledger, submit, enough)
}
