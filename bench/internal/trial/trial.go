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
	Environment environment.Options
	Fleet       fleet.Options
	// Main goes to the environment's first namespace. Beside, if it has a rate, goes to the last until Main has finished.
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
	// StallTimeout is how long the engine may make no progress before the remaining workflows count as stuck.
	StallTimeout time.Duration
	// Profiles, if set, starts the paths of CPU profiles.
	Profiles string
	// Progress is told the stage, and how far it has come.
	Progress func(stage, detail string)
}

type trial struct {
	Plan
	// fail ends the trial, because it can no longer be trusted.
	fail     context.CancelCauseFunc
	env      *environment.Environment
	fleet    *fleet.Fleet
	recorder *track.Recorder
	floor    *load.Floor

	// The times at which the work began, the leader failed, and the engine last wrote.
	began, failed, lastWrite time.Time
	// resumed counts the workflows of a backlog that were told to go on.
	resumed int
	// putOff counts the pods that had yet to be cleaned up when the last workflow finished.
	putOff     int
	timeline   []report.Sample
	peakMemory uint64
}

// Run carries a plan out, and leaves nothing behind.
func Run(ctx context.Context, plan Plan) (run report.Run, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	t := &trial{Plan: plan, fail: fail, recorder: track.NewRecorder()}
	t.recorder.PodsAreDeleted = plan.Main.Collected
	t.Progress("starting", "")
	if t.env, err = environment.Open(ctx, plan.Environment); err != nil {
		return run, cmp.Or(context.Cause(ctx), err)
	}
	go func() {
		select {
		case <-t.env.Cluster.Failed():
			fail(t.env.Cluster.Err())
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
	return run, errors.Join(err, t.env.Close())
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
	used.written, used.kept = watcher.Stored()
	run = t.results(used, backwards)
	if name, ok := t.recorder.FirstFailed(); ok {
		status, err := load.Status(ctx, t.env, name)
		run.Failure = causeOf(status)
		return run, ignoreGone(err)
	}
	return run, nil
}

func (t *trial) prepare(ctx context.Context) (err error) {
	t.Main.Namespace, t.Beside.Namespace = t.env.Home(), t.env.Namespaces[len(t.env.Namespaces)-1]
	if err := t.env.Create(ctx, t.Objects); err != nil {
		return err
	}
	if t.fleet, err = fleet.Start(ctx, t.env, t.Fleet, t.fail); err != nil {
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
	t.env.Proxy.Set(proxy.Faults{WatchDelay: t.WatchDelay})
	if t.CPUShare > 0 {
		return t.fleet.Limit(t.CPUShare)
	}
	return nil
}

// watch starts the recorder's watches, and the node and the floor, which work from them.
func (t *trial) watch(ctx context.Context) (*track.Watcher, error) {
	kubelet := fakekubelet.New(t.env, fakekubelet.Options{StepTime: t.StepTime, Output: t.StepOutput, Ending: t.recorder.Ending, Fail: t.fail})
	t.floor = load.NewFloor(t.env, t.recorder, t.fail)
	return track.Watch(ctx, t.env, t.recorder, track.Handlers{Fail: t.fail, Pod: func(p *corev1.Pod, started bool) {
		// In the user's cluster, a pod that names another scheduler is left to that scheduler.
		if started && !t.Environment.RealPods && (t.Environment.Remote == nil || p.Spec.SchedulerName == fakekubelet.SchedulerName) {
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
		return t.await(tasksCtx, "running", func() bool { return t.recorder.Counts(track.Main).Finished == t.Main.Count })
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	return t.await(ctx, "running", func() bool {
		beside := t.recorder.Counts(track.Beside)
		return beside.Finished == beside.Expected
	})
}

func (t *trial) submit(ctx context.Context, stream load.Stream, enough <-chan struct{}) (err error) {
	submit := t.floor.Pods(stream.Shape)
	if t.Fleet.Engine != fleet.Floor {
		if submit, err = load.Workflows(t.env, stream.Shape); err != nil {
			return err
		}
	}
	return stream.Run(ctx, t.began, t.recorder, submit, enough)
}
