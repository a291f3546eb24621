// Package backoff says how long to wait before the next try. It sets up Kubernetes' wait.Backoff in one way for all.
package backoff

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Exponential doubles its delay from First up to Max.
//
// Jitter keeps things that failed together from trying again together. It shortens a delay by up to a fifth, so Max is never exceeded.
type Exponential struct{ First, Max time.Duration }

// Delay returns the delay that follows a number of failures in a row, from 1, without jitter.
func (e Exponential) Delay(failures int) time.Duration {
	delays := wait.Backoff{Duration: e.First, Cap: e.Max, Factor: 2, Steps: math.MaxInt32}
	for i := 1; i < failures && delays.Steps > 0; i++ {
		delays.Step()
	}
	return delays.Step()
}

// Jittered is Delay with jitter. That is seeded by the nanosecond of the failure, and not drawn from a shared source,
// so that a simulation replays it in whichever order its goroutines run.
func (e Exponential) Jittered(failures int, failedAt time.Time) time.Duration {
	delay, random := e.Delay(failures), rand.New(rand.NewPCG(uint64(failedAt.UnixNano()), 0))
	return delay - time.Duration(random.Float64()*float64(delay/5))
}

// Start returns the delays of one series of tries, with jitter.
func (e Exponential) Start() wait.Backoff {
	return wait.Backoff{Duration: e.First * 4 / 5, Cap: e.Max * 4 / 5, Jitter: 0.25, Factor: 2, Steps: math.MaxInt32}
}

// Retry calls try at once, and again after each delay, until it returns true or ctx ends.
func (e Exponential) Retry(ctx context.Context, try func() (done bool)) {
	const immediate, sliding = true, true
	_ = e.Start().DelayFunc().Until(ctx, immediate, sliding, func(context.Context) (bool, error) { return try(), nil })
}
