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

	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
	"oarlock.dev/oarlock/test/simulation/internal/link"
)

const (
	// latestLanding is how long the API server works on a request whose client has given up.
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

// The outbox is where the processes' goroutines leave things for the world.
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

// post has the world do something before its next step.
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
	return strings.HasPrefix(what, "etcd renew") || strings.HasSuffix(what, argoLease.String()) || what == readOrders
}

// dispatch sends the requests that the last step led to, in an order that does not depend on which came first.
func (w *world) dispatch() {
	calls, posts := w.outbox.take()
	for _, do := range posts {
		do()
	}
	// Whether a request was made just before its cancellation, or not at all, is Go's choice.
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

// A flight is a request on its way. Those that cannot be told apart share one.
type flight struct {
	world *world
	*endpoint
	what  string
	calls []*call
}

func (w *world) send(f *flight) {
	if f.slot == "" {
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
		// One that was paused after its last look at the clock goes out, whatever has happened since.
		if wasAwake || f.calls[0].ctx.Err() == nil {
			f.travel()
		}
	})
}

// whenAwake does something for a process as soon as it is not paused, unless it dies first.
func (w *world) whenAwake(p *process, do func()) {
	switch asleep := time.Until(p.pausedUntil); {
	case p.dead:
	case asleep > 0:
		w.after(asleep+w.hop(), func() { w.whenAwake(p, do) })
	default:
		do()
	}
}

// hop is how long a sound message takes.
func (w *world) hop() time.Duration { return w.between(w.plan.Latency/20, w.plan.Latency) }

// travel decides a flight's fate.
func (f *flight) travel() {
	w := f.world
	if cut := time.Until(f.cutUntil); cut > 0 {
		f.fail(min(cut, w.between(time.Millisecond, longestSilence)), errCut)
		return
	}
	var fault Fault
	if f.slot != "" && (f.isWork() || w.chance(10)) {
		fault = w.draw(w.plan.Requests, f.name+" "+f.what)
	}
	switch fault {
	case lostRequest:
		f.fail(w.between(time.Millisecond, longestSilence), errCut)
	case throttledRequest:
		f.fail(w.hop(), link.ErrBusy)
	case lostReply:
		w.after(w.hop(), func() { f.serve() })
		f.fail(w.plan.Latency+w.between(time.Millisecond, longestSilence), pick(w.dice, errCut, link.ErrTimeout))
	case lateRequest:
		f.landLate()
		f.fail(w.between(time.Millisecond, time.Second), pick(w.dice, errCut, link.ErrTimeout))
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

// landLate has the server carry the request out later. Half the time it lies in wait, for the
// moment that is worst: when what it was meant for has been made anew.
func (f *flight) landLate() {
	w := f.world
	land := sync.OnceFunc(func() { f.serve() })
	lateness := w.between(time.Millisecond, 8*time.Second)
	if _, target, _ := strings.Cut(f.what, " "); w.chance(50) {
		w.lurking[target] = append(w.lurking[target], land)
		lateness = w.between(time.Second, 8*time.Second)
	}
	// The whole minute is dear to simulate.
	if w.chance(2) {
		lateness = latestLanding
	}
	w.after(w.troubleFor(w.plan.Latency+lateness), land)
}

// wakeLurkers lands the late requests for an object that has been made or removed.
func (w *world) wakeLurkers(target string) {
	for _, land := range w.lurking[target] {
		if w.chance(60) {
			w.after(w.between(w.plan.Latency/10, w.plan.StepTime), land)
		}
	}
}

var ownBusiness = []string{"LIST ", "WATCH ", " leases/", " events/", argoConfigMap, readOrders, "etcd renew", "etcd grant", "etcd revoke", "etcd watch", "etcd get", "/sharding/"}

// isWork reports whether the request is made for workflows, not for the replica itself.
func (f *flight) isWork() bool {
	return !slices.ContainsFunc(ownBusiness, func(mark string) bool { return strings.Contains(f.what, mark) })
}

func (f *flight) roundTrip(back time.Duration) {
	w := f.world
	w.after(w.hop(), func() {
		if replies := f.serve(); errors.Is(replies[0].err, errWebhookHangs) {
			w.outwaitWebhook(f, func() { f.answer(back, f.serve()) })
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
					c.stream.establish(replies[i].err == nil)
				}
				c.reply <- replies[i]
			}
		})
	})
}

// seedJitter fixes the next delay that client-go draws from the global source. Seeding that once
// would not do: how many numbers are drawn as a term is cancelled is Go's choice.
func (w *world) seedJitter() {
	legacyrand.Seed(w.Int64()) //nolint:staticcheck // There is no other way to reach that source.
}
