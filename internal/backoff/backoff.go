// Package backoff says how long to wait before the next try. It sets up Kubernetes' wait.Backoff in one way for all.
//
// The jitter keeps things that failed together from trying again together. It comes from
// math/rand's global source, which the simulation seeds.
package backoff

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Exponential doubles its delay from First up to Max. Jitter shortens each delay by up to a fifth, so Max is never exceeded.
type Exponential struct {
	First, Max time.Duration
	// NoJitter is for code that must give the same delays every time.
	NoJitter bool
}

// Start returns the delays of one series of tries.
func (e Exponential) Start() wait.Backoff {
	if e.NoJitter {
		return wait.Backoff{Duration: e.First, Cap: e.Max, Factor: 2, Steps: math.MaxInt32}
	}
	return wait.Backoff{Duration: e.First * 4 / 5, Cap: e.Max * 4 / 5, Jitter: 0.25, Factor: 2, Steps: math.MaxInt32}
}

// After returns the delay that follows a number of failures in a row, from 1.
func (e Exponential) After(failures int) time.Duration {
	delays := e.Start()
	for i := 1; i < failures && delays.Steps > 0; i++ {
		delays.Step()
	}
	return delays.Step()
}

// Retry calls try at once, and again after each delay, until it returns true or ctx ends.
func (e Exponential) Retry(ctx context.Context, try func() (done bool)) {
	const immediate, sliding = true, true
	_ = e.Start().DelayFunc().Until(ctx, immediate, sliding, func(context.Context) (bool, error) { return try(), nil })
}
