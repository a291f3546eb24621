package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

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
	Job         Job
	// Main goes to the environment's first namespace. Beside, if it has a rate, goes to the last until Main has finished.
	Main, Beside load.Stream
	// Queued, if set, is how many workflows wait for a lock in Beside's namespace. Beside then takes locks too.
	Queued int
	// Preload stores the main workflows as copies of a few that the engine has run. A Backlog may have it, and Expired must.
	Preload bool
	// PlainClient has the harness create Scheduled workflows itself, with no CronWorkflows.
	PlainClient bool
	// IdleFor is how long an Idle engine is measured.
	IdleFor time.Duration
	// Objects are created first.
	Objects []manifest.Document

	// StepTime and StepOutput are for pods that do not really run.
	StepTime   time.Duration
	StepOutput string
	// CPUShare, if set, is how much of a core each of the first Limited controllers may use.
	CPUShare   float64
	Limited    int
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
	job      job
	recorder *track.Recorder
	watcher  *track.Watcher
	floor    *load.Floor

	// The times at which the work began, the leader failed, and the engine last wrote.
	began, failed, lastWrite time.Time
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
	t.job, t.recorder.PodsAreDeleted = t.newJob(), plan.Main.Collected
	t.Progress("starting", "")
	plan.Environment.Fail = fail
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
	if t.watcher, err = t.watch(ctx); err != nil {
		return run, err
	}
	defer t.watcher.Stop()
	t.began = time.Now()
	if err := t.job.setUp(ctx); err != nil {
		return run, err
	}
	used, err := t.measure(ctx)
	if err != nil {
		return run, err
	}
	t.Progress("checking", "")
	backwards, err := t.watcher.Audit()
	if err != nil {
		return run, err
	}
	used.written, used.kept = t.watcher.Stored()
	run = t.results(used, backwards)
	if err := t.job.addFigures(ctx, run.Figures, used); err != nil {
		return run, err
	}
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
	return t.warmUp(ctx)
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
	t.env.Proxy.Set(proxy.Faults{WatchDelay: t.WatchDelay})
	if t.CPUShare > 0 {
		if err := t.fleet.Limit(t.CPUShare, t.Limited); err != nil {
			return usage{}, err
		}
	}
	stopProfiles := t.startProfiles(ctx)
	defer stopProfiles()
	stopMeters, err := t.startMeters(ctx)
	if err != nil {
		return usage{}, err
	}
	t.began, t.timeline = time.Now(), nil
	if err = t.job.work(ctx); err == nil && t.Job != Idle {
		err = t.cleanUp(ctx)
	}
	used, meterErr := stopMeters()
	return used, cmp.Or(err, meterErr)
}
