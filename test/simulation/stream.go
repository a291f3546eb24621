package simulation

import (
	"context"
	"slices"
	"time"

	"oarlock.dev/oarlock/internal/link"
)

const (
	// longestLag is more than a lease lasts, so that a replica can lose its shard before it hears of a change.
	longestLag = 6 * time.Second
	// maxStaleness is how many changes a list may lag behind if it accepts any resource version.
	maxStaleness = 20
	// expiryPeriod is how often etcd looks for leases that have run out.
	expiryPeriod = 500 * time.Millisecond
)

// A stream is a watch on its way from a server to a process.
type stream struct {
	world *world
	*endpoint
	what string
	ctx  context.Context
	out  chan any

	unsubscribe func()
	queue       []item
	// open says that the process has received the stream. busy says that a delivery is scheduled. ending says that the last
	// item is queued.
	open, busy, ending bool
}

// An item is an event, or nil for the stream's end.
type item struct {
	value any
	due   time.Time
}

// Stream implements link.Link.
func (e *endpoint) Stream(ctx context.Context, what string, subscribe link.Subscribe) (<-chan any, error) {
	s := &stream{world: e.world, endpoint: e, what: what, ctx: ctx, out: make(chan any, 1)}
	_, err := e.await(&call{ctx: ctx, stream: s, Request: link.Request{What: what, Serve: func() (any, error) {
		if s.unsubscribe == nil && !s.ending {
			s.unsubscribe = subscribe(s.take)
			s.world.streams = append(s.world.streams, s)
		}
		return nil, nil
	}}})
	return s.out, err
}

// establish is given the error of the reply that should open the stream.
func (s *stream) establish(err error) {
	s.open = err == nil
	if s.open {
		s.pump()
	} else {
		s.close()
	}
}

// take queues what the server sends.
func (s *stream) take(value any) {
	if s.ending || s.dead {
		return
	}
	w := s.world
	delay := w.hop()
	switch fault := w.draw(w.plan.Watches, s.name+" "+s.what); fault {
	case laggingWatch:
		delay = w.troubleFor(w.between(10*time.Millisecond, longestLag))
	case droppedWatch, expiredWatch:
		value, delay = nil, w.troubleFor(w.between(time.Millisecond, longestLag))
		if fault == expiredWatch {
			w.after(delay, w.compact)
		}
	}
	s.enqueue(value, delay)
}

func (w *world) compact() {
	w.api.Compact()
	w.etcd.Compact()
}

func (s *stream) enqueue(value any, delay time.Duration) {
	s.queue, s.ending = append(s.queue, item{value, time.Now().Add(delay)}), value == nil
	s.pump()
}

// cut ends the stream, and loses what is on its way.
func (s *stream) cut() {
	if !s.ending {
		s.queue = nil
		s.enqueue(nil, s.world.hop())
	}
}

func (s *stream) pump() {
	if !s.open || s.busy || len(s.queue) == 0 {
		return
	}
	s.busy = true
	wait := max(time.Until(s.queue[0].due), time.Until(s.cutUntil), time.Microsecond)
	s.world.after(wait, func() { s.world.whenAwake(s.process, s.deliver) })
}

func (s *stream) deliver() {
	s.busy = false
	switch next := s.queue[0].value; {
	case s.ctx.Err() != nil:
		s.close()
	case next == nil:
		s.world.Trace.note(ordinary, "%s loses %s", s.name, s.what)
		s.world.seedJitter()
		s.close()
		close(s.out)
	case len(s.out) > 0: // Its reader is busy.
		s.queue[0].due = time.Now().Add(10 * time.Millisecond)
		s.pump()
	default:
		s.world.Trace.note(routine, "%s hears from %s", s.name, s.what)
		s.queue = s.queue[1:]
		s.pump()
		s.out <- next
	}
}

func (s *stream) close() {
	s.ending, s.queue = true, nil
	if s.unsubscribe != nil {
		s.unsubscribe()
		s.world.streams = slices.DeleteFunc(s.world.streams, func(other *stream) bool { return other == s })
	}
}
