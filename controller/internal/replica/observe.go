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

// A passage is one shard's way into or out of this replica. Only Run's goroutine touches it.
type passage struct {
	// span is that of the claim or hand-over under way, or nil.
	span    trace.Span
	leaving bool

	// vacantSince is when the shard was first seen to have no owner, or zero.
	vacantSince time.Time
	// fromPeer says that its last owner was another member, and abandoned that this one did not hand over.
	fromPeer, abandoned bool
}

func (p *passage) end(err error) {
	if p.span != nil {
		telemetry.End(p.span, err)
	}
	p.span = nil
}

// traced returns the context for an action of the session, with the span that it is part of.
func (r *Runner) traced(ctx context.Context, action Action) context.Context {
	p := &r.passages[action.Term.Shard]
	begin := func(name string, leaving bool) {
		p.end(errGivenUp)
		_, p.span = telemetry.StartTrace(ctx, name, attribute.Int("oarlock.shard", action.Term.Shard), attribute.String("oarlock.replica", r.Name))
		p.leaving = leaving
	}
	switch action.Op {
	case Claim:
		begin("claim shard", false)
	case Drain, Abort, Release:
		if p.span == nil || !p.leaving {
			begin("hand over shard", true)
		}
	case TakeEpoch, Work:
	default:
		return ctx
	}
	if p.span == nil {
		return ctx
	}
	if action.Term.Epoch != 0 {
		p.span.SetAttributes(attribute.Int64("oarlock.epoch", action.Term.Epoch))
	}
	p.span.AddEvent(string(action.Op))
	return trace.ContextWithSpan(ctx, p.span)
}

// observe takes each event before the Machine does.
func (r *Runner) observe(event Event, now time.Time) {
	switch e := event.(type) {
	case Viewed:
		for shard := range r.passages {
			switch p, owner := &r.passages[shard], e.View.Claims[shard].Member; {
			case owner == "" && p.vacantSince.IsZero():
				p.vacantSince = now
			case owner != "" && owner != r.live.ID():
				p.vacantSince, p.fromPeer = time.Time{}, true
			}
		}
	case Working:
		p := &r.passages[e.Shard]
		if p.end(nil); !p.vacantSince.IsZero() {
			// A dead owner's claim stands until its lease runs out.
			if p.fromPeer && p.abandoned {
				now = now.Add(leaseTTL)
			}
			metrics.Unowned.Observe(now.Sub(p.vacantSince))
		}
		*p = passage{}
	case Answer:
		r.observeAnswer(e, now)
	}
}

func (r *Runner) observeAnswer(a Answer, now time.Time) {
	switch p := &r.passages[a.Term.Shard]; a.Op {
	case Claim:
		if a.Err != nil {
			p.end(a.Err)
		} else if a.Claim.Member != r.live.ID() {
			p.end(errOthersClaim)
		}
	case TakeEpoch:
		p.abandoned = p.abandoned || a.Term.Abandoned
	case Work:
		if p.vacantSince.IsZero() {
			p.vacantSince = now
		}
	case Release:
		p.end(a.Err)
	case Close:
		for shard := range r.passages {
			r.passages[shard].end(errSessionOver)
		}
	}
}
