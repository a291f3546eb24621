package simulation

import (
	"cmp"
	"context"
	"errors"
	"io"
	legacyrand "math/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/internal/link"
)

const (
	// latestLanding is how long the API server may still carry out a request after its client has given up.
	latestLanding = time.Minute
	// longestSilence is how long a client may wait on a dead connection.
	longestSilence = 12 * time.Second
)

// errCut is what a client sees of a broken connection.
var errCut = io.ErrUnexpectedEOF

// An endpoint is one process's link to one server.
type endpoint struct {
	world *world
	*process
	cutUntil time.Time
}

// The outbox is where the processes' goroutines leave requests and callbacks for the world's goroutine.
type outbox struct {
	mu     sync.Mutex
	calls  []*call
	posts  []func()
	filled chan struct{}
}

func (o *outbox) fill(add func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	add()
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

func (o *outbox) take() (calls []*call, posts []func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	calls, posts, o.calls, o.posts = o.calls, o.posts, nil, nil
	select {
	case <-o.filled:
	default:
	}
	return calls, posts
}

// post makes the world's goroutine run a function before the next event.
func (e *endpoint) post(do func()) {
	o := &e.world.outbox
	o.fill(func() { o.posts = append(o.posts, do) })
}

type call struct {
	link.Request
	via   *endpoint
	ctx   context.Context
	reply chan reply
	// stream is set if the call opens one.
	stream *stream
}

type reply struct {
	value any
	err   error
}

// Call implements link.Link.
func (e *endpoint) Call(ctx context.Context, request link.Request) (any, error) {
	return e.await(&call{Request: request, ctx: ctx})
}

func (e *endpoint) await(c *call) (any, error) {
	c.via, c.reply = e, make(chan reply, 1)
	o := &e.world.outbox
	o.fill(func() { o.calls = append(o.calls, c) })
	select {
	case r := <-c.reply:
		return r.value, r.err
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	case <-e.killed:
		return nil, io.ErrClosedPipe
	}
}

// isUpkeep reports whether a request is one that an idle replica makes too.
func isUpkeep(what string) bool {
	return strings.HasPrefix(what, "etcd renew") || strings.HasSuffix(what, argoLease.String()) || what == readDesiredState
}

// dispatch sends the requests that the last event led to. It sorts them, so the order does not depend on Go's scheduler.
func (w *world) dispatch() {
	calls, posts := w.outbox.take()
	for _, do := range posts {
		do()
	}
	// Cancelled requests are dropped, because it depends on Go's scheduler whether they were made at all.
	calls = slices.DeleteFunc(calls, func(c *call) bool { return c.via.dead || c.ctx.Err() != nil })
	order := func(a, b *call) int { return cmp.Or(cmp.Compare(a.via.name, b.via.name), cmp.Compare(a.What, b.What)) }
	slices.SortFunc(calls, order)
	for len(calls) > 0 {
		n := 1
		for n < len(calls) && order(calls[0], calls[n]) == 0 {
			n++
		}
		w.send(&flight{world: w, endpoint: calls[0].via, what: calls[0].What, calls: calls[:n]})
		calls = calls[n:]
	}
}

// A flight is a request on its way. Requests that cannot be told apart share one flight.
type flight struct {
	world *world
	*endpoint
	what  string
	calls []*call
}

func (w *world) send(f *flight) {
	if f.replicaName == "" {
		f.travel()
		return
	}
	if w.plan.neglects(f.what) {
		return
	}
	w.checkLease(f)
	wasAwake := !time.Now().Before(f.pausedUntil)
	if !w.strikeIncident(f) {
		f.travel() // It was on the wire already.
		return
	}
	w.whenAwake(f.process, func() {
		// If the pause began after the replica last checked its lease, the request still goes out when the pause ends.
		if wasAwake || f.calls[0].ctx.Err() == nil {
			f.travel()
		}
	})
}

// whenAwake does something for a process as soon as it is not paused, unless it dies first.
func (w *world) whenAwake(p *process, do func()) {
	asleep := time.Until(p.pausedUntil)
	switch {
	case p.dead:
	case asleep > 0:
		w.after(asleep+w.hop(), func() { w.whenAwake(p, do) })
	default:
		do()
	}
}

// hop draws how long a message takes when no fault affects it.
func (w *world) hop() time.Duration { return w.between(w.plan.Latency/20, w.plan.Latency) }

// travel decides whether the request arrives, and when, and what reply its sender gets.
func (f *flight) travel() {
	w := f.world
	if cut := time.Until(f.cutUntil); cut > 0 {
		f.fail(min(cut, w.between(time.Millisecond, longestSilence)), errCut)
		return
	}
	var fault Fault
	if f.replicaName != "" && (f.isWork() || w.chance(10)) {
		fault = w.draw(w.plan.Requests, f.name+" "+f.what)
	}
	switch fault {
	case lostRequest:
		f.fail(w.between(time.Millisecond, longestSilence), errCut)
	case throttledRequest:
		f.fail(w.hop(), link.ErrBusy)
	case lostReply:
		w.after(w.hop(), func() { f.serve() })
		f.fail(w.plan.Latency+w.between(time.Millisecond, longestSilence), pick(w.random, errCut, link.ErrTimeout))
	case lateRequest:
		f.landLate()
		f.fail(w.between(time.Millisecond, time.Second), pick(w.random, errCut, link.ErrTimeout))
	case duplicatedRequest:
		f.landLate()
		f.unsure = true
		f.roundTrip(w.hop())
	case lateReply:
		f.roundTrip(w.troubleFor(w.between(10*time.Millisecond, longestSilence)))
	default:
		f.roundTrip(w.hop())
	}
}

// landLate makes the server carry the request out later. Half the time the request also waits for the worst moment, which is
// just after its target has been removed or created again.
func (f *flight) landLate() {
	w := f.world
	land := sync.OnceFunc(func() { f.serve() })
	lateness := w.between(time.Millisecond, 8*time.Second)
	if w.chance(50) {
		_, target, _ := strings.Cut(f.what, " ")
		w.lateRequests[target] = append(w.lateRequests[target], land)
		lateness = w.between(time.Second, 8*time.Second)
	}
	// Simulating the whole minute is expensive, so it is rare.
	if w.chance(2) {
		lateness = latestLanding
	}
	w.after(w.troubleFor(w.plan.Latency+lateness), land)
}

// landLateRequests may land the late requests for an object that has just been created or removed.
func (w *world) landLateRequests(target string) {
	for _, land := range w.lateRequests[target] {
		if w.chance(60) {
			w.after(w.between(w.plan.Latency/10, w.plan.StepTime), land)
		}
	}
}

var replicaRequests = []string{
	"LIST ", "WATCH ", " leases/", " events/", argoConfigMap, readDesiredState,
	"etcd renew", "etcd grant", "etcd revoke", "etcd watch", "etcd get", "/sharding/",
}

// isWork reports whether the request is made for workflows, not for the replica itself.
func (f *flight) isWork() bool {
	return !slices.ContainsFunc(replicaRequests, func(mark string) bool { return strings.Contains(f.what, mark) })
}

func (f *flight) roundTrip(back time.Duration) {
	w := f.world
	w.after(w.hop(), func() {
		if replies := f.serve(); errors.Is(replies[0].err, errWebhookHangs) {
			w.awaitWebhookTimeout(f, func() { f.answer(back, f.serve()) })
		} else {
			f.answer(back, replies)
		}
	})
}

func (f *flight) serve() []reply {
	weight := ordinary
	if isUpkeep(f.what) {
		weight = routine
	}
	f.world.Trace.note(weight, "%s %s", f.name, f.what)
	replies := make([]reply, len(f.calls))
	for i, c := range f.calls {
		f.unsure = f.unsure || c.Write && c.ctx.Err() != nil
		replies[i].value, replies[i].err = c.Serve()
	}
	if err := replies[0].err; err != nil {
		f.world.Trace.note(weight, "  %v", err)
	}
	return replies
}

func (f *flight) fail(after time.Duration, err error) {
	f.unsure = true
	f.world.webhook.eventLost = f.world.webhook.eventLost || strings.HasPrefix(f.what, "POST "+apimodel.Events)
	f.answer(f.world.troubleFor(after), slices.Repeat([]reply{{err: err}}, len(f.calls)))
}

func (f *flight) answer(after time.Duration, replies []reply) {
	w := f.world
	w.after(after, func() {
		w.whenAwake(f.process, func() {
			if replies[0].err != nil {
				w.seedJitter()
			}
			for i, c := range f.calls {
				f.unsure = f.unsure || c.Write && c.ctx.Err() != nil
				if c.stream != nil {
					c.stream.establish(replies[i].err)
				}
				c.reply <- replies[i]
			}
		})
	})
}

// seedJitter fixes the next delay that client-go draws from the global random source. Seeding it once is not enough, because
// Go's scheduler decides how many numbers are drawn while a term is being cancelled.
func (w *world) seedJitter() {
	legacyrand.Seed(w.Int64()) //nolint:staticcheck // There is no other way to reach that source.
}
