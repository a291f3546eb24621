package replica

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/telemetry"
)

var (
	errOthersClaim = errors.New("another replica has claimed the shard")
	errSessionOver = errors.New("the session has ended")
	errGivenUp     = errors.New("given up before the work began")
)

// A handOver follows one shard as it moves to or from this replica, for a span and for the time that the shard had no owner.
// It decides nothing, and only Run's goroutine touches it.
type handOver struct {
	// span is that of the claim or hand-over under way, or nil.
	span    trace.Span
	leaving bool // the shard is moving away

	// vacantSince is when the shard was first seen to have no owner, or zero.
	vacantSince time.Time
	// fromPeer says that its last owner was another member, and abandoned that this one did not hand over.
	fromPeer, abandoned bool
}

func (h *handOver) end(err error) {
	if h.span != nil {
		telemetry.End(h.span, err)
	}
	h.span = nil
}

// trace adds an action to the span of the claim or hand-over that it is a part of, and returns the context for it.
func (h *handOver) trace(ctx context.Context, action Action, replica string) context.Context {
	begin := func(name string) {
		h.end(errGivenUp)
		shard := attribute.Int("oarlock.shard", action.Term.Shard)
		_, h.span = telemetry.StartTrace(ctx, name, shard, attribute.String("oarlock.replica", replica))
		h.leaving = action.Op != Claim
	}
	switch action.Op {
	case Claim:
		begin("claim shard")
	case WindDown, Abort, GiveUp:
		if h.span == nil || !h.leaving {
			begin("hand over shard")
		}
	case TakeEpoch, Work:
	default:
		return ctx
	}
	if h.span == nil {
		return ctx
	}
	if action.Term.Epoch != 0 {
		h.span.SetAttributes(attribute.Int64("oarlock.epoch", action.Term.Epoch))
	}
	h.span.AddEvent(string(action.Op))
	return trace.ContextWithSpan(ctx, h.span)
}

// observe is told of each event before the Machine is.
func (r *Runner) observe(event Event, now time.Time) {
	switch e := event.(type) {
	case Viewed:
		for shard := range r.handOvers {
			h, owner := &r.handOvers[shard], e.View.Claims[shard].Member
			switch {
			case owner == "" && h.vacantSince.IsZero():
				h.vacantSince = now
			case owner != "" && owner != r.live.ID():
				h.vacantSince, h.fromPeer = time.Time{}, true
			}
		}
	case Working:
		h := &r.handOvers[e.Shard]
		h.end(nil)
		if !h.vacantSince.IsZero() {
			// A dead owner's claim stands until its lease runs out.
			if h.fromPeer && h.abandoned {
				now = now.Add(leaseTTL)
			}
			metrics.Unowned.Observe(now.Sub(h.vacantSince))
		}
		*h = handOver{}
	case Answer:
		r.observeAnswer(e, now)
	}
}

func (r *Runner) observeAnswer(a Answer, now time.Time) {
	h := &r.handOvers[a.Term.Shard]
	switch a.Op {
	case Claim:
		if a.Err != nil {
			h.end(a.Err)
		} else if a.Claim.Member != r.live.ID() {
			h.end(errOthersClaim)
		}
	case TakeEpoch:
		h.abandoned = h.abandoned || a.Term.Abandoned
	case Work:
		if h.vacantSince.IsZero() {
			h.vacantSince = now
		}
	case GiveUp:
		h.end(a.Err)
	case Close:
		for shard := range r.handOvers {
			r.handOvers[shard].end(errSessionOver)
		}
	}
}
