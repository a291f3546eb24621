package reconciler

import (
	"context"
	"hash/fnv"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/ratelimit"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// A throttle applies resourceRateLimit, which all shards share. Each pod books a time in etcd, and is created then.
type throttle struct {
	// limit is nil if there is none.
	limit *config.RateLimit
	locks *locks.ShardLocks
	clock func() time.Time
	view  *view
}

// allow returns the pods that may be created now. For each of the rest it adds a failure that says when to ask again.
func (t *throttle) allow(ctx context.Context, failures map[string]facts.CreateFailure, starts []engine.Start) []engine.Start {
	if t.limit == nil {
		// As in Argo, the histogram counts every pod.
		for range starts {
			metrics.PodRateWait.Observe(0)
		}
		return starts
	}
	var due, unbooked []engine.Start
	for _, start := range starts {
		if failures[start.NodeID].Booked || t.view.Get(start.Pod.Name) != nil {
			due = append(due, start)
		} else {
			unbooked = append(unbooked, start)
		}
	}
	if len(unbooked) == 0 {
		return due
	}
	now := t.clock()
	times, err := t.locks.Book(ctx, now, *t.limit, len(unbooked))
	for i, start := range unbooked {
		failure := facts.CreateFailure{Tries: failures[start.NodeID].Tries + 1}
		failure.Cause = statustext.RateLimited.Message()
		if i < len(times) {
			metrics.PodRateWait.Observe(times[i].Sub(now))
		}
		switch {
		case err != nil:
			failure.Cause, failure.RetryAt = "resourceRateLimit: "+err.Error(), now.Add(retryBackoff.Jittered(failure.Tries, now))
		case i >= len(times):
			failure.RetryAt = now.Add(t.rebookAfter())
		case times[i].After(now):
			failure.RetryAt, failure.Booked = times[i], true
		default:
			due = append(due, start)
			continue
		}
		failures[start.NodeID] = failure
	}
	return due
}

// rebookAfter is for a workflow that found every time booked, as far ahead as can be. It spreads such workflows over the
// middle of that span, so that they neither come back together nor let the bookings run out.
func (t *throttle) rebookAfter() time.Duration {
	hash := fnv.New64a()
	hash.Write([]byte(t.view.key.UID))
	return ratelimit.Horizon/4 + time.Duration(hash.Sum64()%uint64(ratelimit.Horizon/2))
}
