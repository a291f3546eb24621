package backoff

import "context"

// Retry calls try at once, and again after each delay, until it returns true or ctx ends.
func (e Exponential) Retry(ctx context.Context, try func() (done bool)) {
	const immediate, sliding = true, true
	_ = e.Start().DelayFunc().Until(ctx, immediate, sliding, func(context.Context) (bool, error) { return try(), nil })
}
