package trial

import (
	"context"
	"time"

	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/shard"
)

// failLeader makes the leader fail when a fifth of the workflows are due, so that the rest show the effect.
func (t *trial) failLeader(ctx context.Context) error {
	if !sleep.For(ctx, t.Main.Due(t.Main.Count/5)) {
		return context.Cause(ctx)
	}
	if t.Freeze == 0 {
		return t.killLeader(ctx)
	}
	thaw, err := t.fleet.FreezeLeader(ctx)
	t.failed = time.Now()
	if err != nil {
		return err
	}
	if !sleep.For(ctx, t.Freeze) {
		return context.Cause(ctx)
	}
	return thaw()
}

func (t *trial) killLeader(ctx context.Context) error {
	err := t.fleet.KillLeader(ctx)
	t.failed = time.Now()
	return err
}

// holdBacklog waits until every workflow is suspended. It then kills the leader, if there is another controller, and resumes
// one workflow in each shard. The failover has ended when the last of those has started its step.
func (t *trial) holdBacklog(ctx context.Context) error {
	held := func() bool { return t.recorder.Counts(track.Main).Begun == t.Main.Count }
	if err := t.await(ctx, "starting", held); err != nil || !held() {
		return err
	}
	if t.Fleet.Replicas > 1 {
		if err := t.killLeader(ctx); err != nil {
			return err
		}
	}
	probed := map[int]bool{}
	for i := range t.Main.Count {
		name := t.Main.Name(i)
		if n := shard.Of(string(t.recorder.UID(name)), t.Environment.Shards); !probed[n] {
			probed[n] = true
			t.resumed++
			t.recorder.Resumed(name, time.Now())
			if err := load.Resume(ctx, t.env, name); err != nil {
				return err
			}
		}
	}
	return t.await(ctx, "taking over", func() bool { return t.recorder.Counts(track.Main).Finished == t.resumed })
}

// takeover returns the time from a failure until the end of the last wait that the failure affected.
func takeover(waits []track.Wait, failed time.Time) (_ time.Duration, ok bool) {
	var longest track.Wait
	for _, w := range waits {
		if w.To.After(failed) && w.Length() > longest.Length() {
			longest = w
		}
	}
	return longest.To.Sub(failed), !failed.IsZero() && !longest.To.IsZero()
}
