package trial

import (
	"context"
	"time"

	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/shard"
)

type backlog struct {
	*trial
	// resumed counts the workflows that were told to go on.
	resumed int
}

func (b *backlog) setUp(ctx context.Context) error {
	if !b.Preload {
		return nil
	}
	originals, err := b.runOriginals(ctx, func(labels map[string]string) bool { return labels[api.LabelPhase] == string(api.Running) })
	if err != nil {
		return err
	}
	if err := b.preload(ctx, originals); err != nil {
		return err
	}
	// On a busy machine the storing can cost a replica its lease.
	if b.Fleet.Engine == fleet.Oarlock {
		if err := b.env.Cluster.WaitReady(ctx); err != nil {
			return err
		}
	}
	return b.awaitQuiet(ctx)
}

func (b *backlog) work(ctx context.Context) error { return b.submitDuring(ctx, b.hold) }

// hold waits until every workflow is suspended. It then kills the leader, if there is another controller, and resumes
// one workflow in each shard. The failover has ended when the last of those has started its step.
func (b *backlog) hold(ctx context.Context) error {
	held := func() bool { return b.recorder.Counts(track.Main).Begun == b.Main.Count }
	if err := b.await(ctx, "starting", held); err != nil || !held() {
		return err
	}
	if b.Fleet.Replicas > 1 {
		if err := b.killLeader(ctx); err != nil {
			return err
		}
	}
	probed := map[int]bool{}
	for i := range b.Main.Count {
		name := b.Main.Name(i)
		if n := shard.Of(string(b.recorder.UID(name)), b.Environment.Shards); !probed[n] {
			probed[n] = true
			b.resumed++
			b.recorder.Resumed(name, time.Now())
			if err := load.Resume(ctx, b.env, name); err != nil {
				return err
			}
		}
	}
	return b.await(ctx, "taking over", func() bool { return b.recorder.Counts(track.Main).Finished == b.resumed })
}

// progress counts the steps that wait.
func (b *backlog) progress(main track.Counts) progress {
	return progress{steps: main.Begun, left: main.Expected - main.Begun + max(b.resumed-main.Finished, 0), last: main.LastBegun}
}

func (b *backlog) addFigures(_ context.Context, f report.Figures, _ usage) error {
	// The engine did not start these workflows.
	if b.Preload {
		delete(f, report.Seconds)
		delete(f, report.StepsPerSecond)
	}
	return nil
}
