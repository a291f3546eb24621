package trial

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// tick paces the samples. The times that are reported are the recorder's, and do not depend on it.
	tick = 200 * time.Millisecond
	// warmUpTimeout allows for an election, and for Argo's default pace.
	warmUpTimeout = 2 * time.Minute
	// Within startUpFor of its own start, the embedded control plane starts its garbage collector, which watches every kind.
	// It counts as quiet once it uses less than a tenth of a core, and is given at most quietTimeout to get there.
	startUpFor, quietTimeout = 3 * time.Second, 15 * time.Second
)

// warmUp returns once the engine is known to work, and no start-up cost is left that the measurement could include.
func (t *trial) warmUp(ctx context.Context) error {
	if t.Fleet.Engine != fleet.Floor {
		if err := t.runIdleWorkflow(ctx); err != nil {
			return fmt.Errorf("%s did not run a first workflow: %w", t.Fleet.Engine, err)
		}
	}
	var before fleet.Usage
	for range quietTimeout / tick {
		if !sleep.For(ctx, tick) {
			return context.Cause(ctx)
		}
		now, err := fleet.UsageOf(t.env.Cluster.ControlPlanePid())
		if err != nil || time.Since(t.env.Opened) > startUpFor && now.CPU-before.CPU < tick/10 {
			return err
		}
		before = now
	}
	return nil
}

// awaitQuiet waits until the controllers and the embedded API server are nearly idle, or for the stall timeout.
func (t *trial) awaitQuiet(ctx context.Context) error {
	var before time.Duration
	for since := time.Now(); time.Since(since) < t.StallTimeout && sleep.For(ctx, tick); {
		used, err := t.readProcesses()
		now := used.apiServer
		for _, u := range used.controllers {
			now += u.CPU
		}
		// That is a fifth of a core, and a fiftieth more for each controller.
		if err != nil || now-before < tick/5+time.Duration(len(used.controllers))*tick/50 {
			return err
		}
		before = now
		t.sample("settling", t.recorder.Counts(track.Main))
	}
	return context.Cause(ctx)
}

// awaitNoWrites waits until the controllers have not written for a while.
func (t *trial) awaitNoWrites(ctx context.Context) error {
	for writes := int64(-1); writes != t.env.Meter.Writes() && ctx.Err() == nil; sleep.For(ctx, quietFor) {
		writes = t.env.Meter.Writes()
	}
	return context.Cause(ctx)
}

func (t *trial) runIdleWorkflow(ctx context.Context) error {
	name := types.NamespacedName{Namespace: t.env.Home(), Name: "warm-up"}
	submit, err := load.Workflows(t.env, load.Shape{Form: load.Idle, Image: t.Main.Image})
	if err == nil {
		err = submit(ctx, name)
	}
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, tick, warmUpTimeout, true, func(ctx context.Context) (bool, error) {
		status, err := load.Status(ctx, t.env, name)
		if status.Phase.Unsuccessful() {
			err = fmt.Errorf("it ended in %s: %s", status.Phase, status.Message)
		}
		return status.Phase.Finished(), err
	})
}

// await samples until done, or until the engine has had work and made no progress for as long as the plan allows.
func (t *trial) await(ctx context.Context, stage string, done func() bool) error {
	type state struct {
		main   track.Counts
		untidy int
	}
	var last state
	for moved := time.Now(); !done() && time.Since(moved) < t.StallTimeout+t.StepTime; {
		if !sleep.For(ctx, tick) {
			return context.Cause(ctx)
		}
		// The small workflows keep coming until the main ones finish, so their progress must not hide that the main ones are
		// stuck.
		now := state{main: t.recorder.Counts(track.Main)}
		if stage == cleaningUp {
			now.untidy = t.recorder.Untidy()
		}
		notDue := t.Job == Submitted && now.main.Finished == now.main.Expected && now.main.Expected < t.Main.Count
		if notDue || now != last {
			last, moved = now, time.Now()
		}
		t.sample(stage, now.main)
	}
	return nil
}

func (t *trial) sample(stage string, main track.Counts) {
	var memory uint64
	for _, u := range t.fleet.Usage() {
		memory += u.Memory
	}
	t.peakMemory = max(t.peakMemory, memory)
	elapsed, now := time.Since(t.began), t.job.progress(main)
	t.timeline = append(t.timeline, report.Sample{Seconds: elapsed.Seconds(), Steps: float64(now.steps), MemoryMiB: mib(memory)})
	t.Progress(stage, fmt.Sprintf("%.0f s, %d steps, %d of %d workflows done", elapsed.Seconds(), now.steps, main.Expected-now.left, t.Main.Count))
}

// ignoreGone allows for a workflow that asks to be deleted when it ends.
func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
