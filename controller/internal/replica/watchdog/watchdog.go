package watchdog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

// DefaultTimeout is many times what a workflow at every limit takes.
const DefaultTimeout = 30 * time.Second

// These count ticks, each of which is a second under the default timeout.
const (
	timeoutTicks = 30
	// graceTicks is how long a pass has to return once it is cancelled.
	graceTicks = 5
	// restartTicks is long enough for Prometheus to scrape the count of hung passes, and keeps restarts apart.
	restartTicks = 120
)

// maxHung is how many hung passes may be running before the restart is brought forward.
const maxHung = 8

var errTimeout = errors.New("the pass went on too long without a request to the API server or a database")

// A Subject is what a pass is over: an object, in one of the replica's queues.
type Subject struct {
	Queue string
	store.Key
}

// A Hang describes a pass that has hung.
type Hang struct {
	// Stack is that of the pass, and of the goroutines that it started.
	Stack string
	// Bystander says that the pass waits for a mutex or for the log, which all passes share. Its object may be sound.
	Bystander bool
}

// A Watchdog follows all the passes of one process.
type Watchdog struct {
	tick time.Duration

	mu      sync.Mutex
	meter   meter
	ticking bool
	started uint64
	// running holds the passes over each subject, and hung those that have been given up and have yet to return.
	running map[Subject][]*pass
	hung    []*pass

	restart        chan struct{}
	requestRestart func()
}

// New returns a watchdog. A timeout of zero means DefaultTimeout.
func New(timeout time.Duration) *Watchdog {
	w := &Watchdog{tick: cmp.Or(timeout, DefaultTimeout) / timeoutTicks, meter: &cpuMeter{}, running: map[Subject][]*pass{}, restart: make(chan struct{})}
	w.requestRestart = sync.OnceFunc(func() { close(w.restart) })
	return w
}

// Restart is closed when the process should be restarted, to be rid of the passes that have hung.
func (w *Watchdog) Restart() <-chan struct{} { return w.restart }

// Run makes a pass, which returns when the next is due. If the pass hangs, Run returns without it and describes it.
// While a pass over the subject has been cancelled and has yet to return, as after a hand-over, Run only says when to try again.
func (w *Watchdog) Run(ctx context.Context, subject Subject, do func(context.Context) time.Time) (time.Time, *Hang) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p := w.begin(ctx, cancel, subject)
	if p == nil {
		return time.Now().Add(w.tick), nil
	}
	next := make(chan time.Time, 1)
	go func() {
		labelGoroutine(p.id)
		due := do(context.WithValue(ctx, passKey{}, p))
		w.end(p)
		next <- due
	}()
	select {
	case due := <-next:
		return due, nil
	case <-p.overdue:
	}
	hang := describe(p.id)
	if !w.giveUp(p, hang.Bystander) {
		return <-next, nil
	}
	return time.Time{}, hang
}

// Hung returns how many passes over the subject have hung through its own fault, and are still running.
func (w *Watchdog) Hung(subject Subject) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.hung {
		if p.subject == subject && !slices.Contains(w.running[subject], p) {
			n++
		}
	}
	return n
}

// begin returns nil if an earlier pass over the subject may be hanging. Those of live terms, such as two shards, run side by side.
func (w *Watchdog) begin(ctx context.Context, cancel context.CancelCauseFunc, subject Subject) *pass {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.ContainsFunc(w.running[subject], (*pass).cancelled) {
		return nil
	}
	w.started++
	p := &pass{id: w.started, subject: subject, ctx: ctx, cancel: cancel, overdue: make(chan struct{})}
	w.running[subject] = append(w.running[subject], p)
	if !w.ticking {
		w.ticking = true
		w.meter.reset()
		time.AfterFunc(w.tick, w.check)
	}
	return p
}

func (w *Watchdog) end(p *pass) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopFollowing(p)
	w.hung = without(w.hung, p)
}

func (w *Watchdog) stopFollowing(p *pass) {
	if w.running[p.subject] = without(w.running[p.subject], p); len(w.running[p.subject]) == 0 {
		delete(w.running, p.subject)
	}
}

func without(passes []*pass, p *pass) []*pass {
	return slices.DeleteFunc(passes, func(other *pass) bool { return other == p })
}

// check runs once a tick. A process that was frozen finds only one tick gone by.
func (w *Watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ticking = len(w.running) > 0; !w.ticking {
		return
	}
	share := w.meter.share(w.tick)
	for _, passes := range w.running {
		for _, p := range passes {
			p.charge(share, timeoutTicks*w.tick, graceTicks*w.tick)
		}
	}
	time.AfterFunc(w.tick, w.check)
}

// giveUp counts a pass as hung and plans the restart. It reports false if the pass has returned after all.
func (w *Watchdog) giveUp(p *pass, bystander bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.running[p.subject], p) {
		return false
	}
	// A bystander keeps its subject, as another pass would only join it.
	if !bystander {
		w.stopFollowing(p)
	}
	w.hung = append(w.hung, p)
	wait := restartTicks * w.tick
	if bystander || len(w.hung) >= maxHung {
		wait = graceTicks * w.tick
	}
	time.AfterFunc(wait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if slices.Contains(w.hung, p) {
			w.requestRestart()
		}
	})
	return true
}
