package reconciler

import (
	"context"
	"hash/fnv"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
)

const rateLimited = "resource creation rate-limit reached"

// throttle returns the pods that resourceRateLimit lets be created now, and refuses the rest until their time.
func (p *pass) throttle(ctx context.Context, starts []engine.Start) []engine.Start {
	limit := p.cfg.ResourceRateLimit
	if limit == nil {
		// As in Argo, the histogram counts every pod.
		for range starts {
			metrics.PodRateWait.Observe(0)
		}
		return starts
	}
	var due, unbooked []engine.Start
	for _, start := range starts {
		if name := start.Pod.Name; p.refusals[start.NodeID].booked || p.pods[name] != nil && !p.gone[name] {
			due = append(due, start)
		} else {
			unbooked = append(unbooked, start)
		}
	}
	if len(unbooked) == 0 {
		return due
	}
	now := p.Env.Now()
	times, err := p.Term.Permits.Book(ctx, now, *limit, len(unbooked))
	for i, start := range unbooked {
		r := refusal{cause: rateLimited, tries: p.refusals[start.NodeID].tries + 1}
		if i < len(times) {
			metrics.PodRateWait.Observe(times[i].Sub(now))
		}
		switch {
		case err != nil:
			r.cause, r.retryAt = "resourceRateLimit: "+err.Error(), now.Add(retryBackoff.After(r.tries))
		case i >= len(times):
			r.retryAt = now.Add(p.rebookAfter())
		case times[i].After(now):
			r.retryAt, r.booked = times[i], true
		default:
			due = append(due, start)
			continue
		}
		p.refusals[start.NodeID] = r
	}
	return due
}

// rebookAfter spreads the workflows that found every time booked over the middle of the
// horizon, so that they neither come back together nor let it run empty.
func (p *pass) rebookAfter() time.Duration {
	hash := fnv.New64a()
	hash.Write([]byte(p.key.UID))
	return locks.Horizon/4 + time.Duration(hash.Sum64()%uint64(locks.Horizon/2))
}
