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

// DefaultTimeout is many times what it takes to reconcile a workflow that is at every limit.
const DefaultTimeout = 30 * time.Second

// These count ticks, each of which is a second under the default timeout.
const (
	timeoutTicks = 30
	// graceTicks is how long a reconcile has to return once it is cancelled.
	graceTicks = 5
	// restartTicks is long enough for Prometheus to scrape the count of hung reconciles, and keeps restarts apart.
	restartTicks = 120
)

// maxHung is how many hung reconciles may be running before the restart is brought forward.
const maxHung = 8

// errTimeout is the cause with which a reconcile is cancelled.
var errTimeout = errors.New("the pass went on too long without a request to the API server or a database")

// A Subject is what is reconciled: an object, in one of the replica's queues.
type Subject struct {
	Queue string
	store.Key
}

// A Hang describes a reconcile that has hung.
type Hang struct {
	// Stack is that of the reconcile, and of the goroutines that it started.
	Stack string
	// Bystander says that the reconcile waits for a mutex or for the log, which all reconciles share. Its object may be sound.
	Bystander bool
}

// A Watchdog follows all the reconciles of one process.
type Watchdog struct {
	tick time.Duration

	mu      sync.Mutex
	meter   meter
	ticking bool
	started uint64
	// running holds the reconciles of each subject, and hung those that have been given up and have yet to return.
	running map[Subject][]*task
	hung    []*task

	restart        chan struct{}
	requestRestart func()
}

// New returns a watchdog. A timeout of zero means DefaultTimeout.
func New(timeout time.Duration) *Watchdog {
	tick := cmp.Or(timeout, DefaultTimeout) / timeoutTicks
	w := &Watchdog{tick: tick, meter: &cpuMeter{}, running: map[Subject][]*task{}, restart: make(chan struct{})}
	w.requestRestart = sync.OnceFunc(func() { close(w.restart) })
	return w
}

// Restart is closed when the process should be restarted, to be rid of the reconciles that have hung.
func (w *Watchdog) Restart() <-chan struct{} { return w.restart }

// Run calls do, which is a reconcile and returns when the next is due. If the reconcile hangs, Run returns without it and describes it.
// While an earlier reconcile of the subject has been cancelled and has yet to return, as after a hand-over,
// Run does not call do, and only says when to try again.
func (w *Watchdog) Run(ctx context.Context, subject Subject, do func(context.Context) time.Time) (time.Time, *Hang) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t := w.begin(ctx, cancel, subject)
	if t == nil {
		return time.Now().Add(w.tick), nil
	}
	next := make(chan time.Time, 1)
	go func() {
		labelGoroutine(t.id)
		due := do(context.WithValue(ctx, taskKey{}, t))
		w.end(t)
		next <- due
	}()
	select {
	case due := <-next:
		return due, nil
	case <-t.overdue:
	}
	hang := describe(t.id)
	if !w.giveUp(t, hang) {
		return <-next, nil
	}
	return time.Time{}, hang
}

// Hung returns how many reconciles of the subject have hung through its own fault, and are still running.
func (w *Watchdog) Hung(subject Subject) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.hung {
		if t.subject == subject && !slices.Contains(w.running[subject], t) {
			n++
		}
	}
	return n
}

// begin returns nil if an earlier reconcile of the subject may be hanging, because it was cancelled and has not returned.
// Others do not count: two shards may have tasks with the same subject.
func (w *Watchdog) begin(ctx context.Context, cancel context.CancelCauseFunc, subject Subject) *task {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.ContainsFunc(w.running[subject], (*task).cancelled) {
		return nil
	}
	w.started++
	t := &task{id: w.started, subject: subject, ctx: ctx, cancel: cancel, overdue: make(chan struct{})}
	w.running[subject] = append(w.running[subject], t)
	if !w.ticking {
		w.ticking = true
		w.meter.reset()
		time.AfterFunc(w.tick, w.check)
	}
	return t
}

func (w *Watchdog) end(t *task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopFollowing(t)
	w.hung = without(w.hung, t)
}

func (w *Watchdog) stopFollowing(t *task) {
	w.running[t.subject] = without(w.running[t.subject], t)
	if len(w.running[t.subject]) == 0 {
		delete(w.running, t.subject)
	}
}

func without(tasks []*task, t *task) []*task {
	return slices.DeleteFunc(tasks, func(other *task) bool { return other == t })
}

// check runs once a tick. A process that was frozen finds only one tick gone by.
func (w *Watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticking = len(w.running) > 0
	if !w.ticking {
		return
	}
	share := w.meter.share(w.tick)
	for _, tasks := range w.running {
		for _, t := range tasks {
			t.charge(share, timeoutTicks*w.tick, graceTicks*w.tick)
		}
	}
	time.AfterFunc(w.tick, w.check)
}

// giveUp counts a reconcile as hung and plans the restart. It reports false if the reconcile has returned after all.
func (w *Watchdog) giveUp(t *task, hang *Hang) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.running[t.subject], t) {
		return false
	}
	// A bystander still counts as running, which keeps its subject from being reconciled again: that would only block too.
	if !hang.Bystander {
		w.stopFollowing(t)
	}
	w.hung = append(w.hung, t)
	wait := restartTicks * w.tick
	if hang.Bystander || len(w.hung) >= maxHung {
		wait = graceTicks * w.tick
	}
	time.AfterFunc(wait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if slices.Contains(w.hung, t) {
			w.requestRestart()
		}
	})
	return true
}
