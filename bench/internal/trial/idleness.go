package trial

import (
	"context"
	"time"

	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/internal/sleep"
)

// settleFor lets what the replicas' start has set off come to an end.
const settleFor = 5 * time.Second

type idleness struct{ *trial }

func (i idleness) setUp(ctx context.Context) error {
	i.Progress("settling", "")
	sleep.For(ctx, settleFor)
	return context.Cause(ctx)
}

func (i idleness) work(ctx context.Context) error {
	for time.Since(i.began) < i.IdleFor && sleep.For(ctx, tick) {
		i.sample("idling", track.Counts{})
	}
	return context.Cause(ctx)
}

func (idleness) progress(track.Counts) progress { return progress{} }

func (i idleness) addFigures(_ context.Context, f report.Figures, used usage) error {
	replicas, seconds := float64(len(used.controllers)), used.length.Seconds()
	for _, u := range used.controllers {
		percent := 100 * u.CPU.Seconds() / seconds
		f[report.IdleCPU] += percent / replicas
		f[report.BusiestIdleCPU] = max(f[report.BusiestIdleCPU], percent)
	}
	f[report.IdleRequests] = 0
	for _, traffic := range used.requests {
		f[report.IdleRequests] += float64(traffic.Count) / seconds / replicas
	}
	return nil
}
