package simulation

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	kuberand "k8s.io/apimachinery/pkg/util/rand"

	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
	"oarlock.dev/oarlock/test/simulation/internal/etcdmodel"
)

const (
	// namespace holds the workflows, nextDoor those of a second tenant, and home the installation.
	namespace, nextDoor, home = "work", "next-door", "oarlock"
	// patience is how long work may take once nothing more goes wrong and no client acts.
	patience = 3 * time.Minute
	// maxSteps ends a run in which something spins. The longest sound ones take a fraction as many.
	maxSteps = 40_000
)

// A Result is how a run went.
type Result struct {
	// Failure is the first broken promise, or empty.
	Failure string
	Trace   *Trace
	// Counts says how often each fault struck, and each thing of note was done.
	Counts map[string]int
}

// A world is one run. Only the goroutine that steps it touches it, save where a field says otherwise.
type world struct {
	Result
	dice
	agenda
	plan plan

	api     *apimodel.Server
	etcd    *etcdmodel.Server
	outbox  outbox
	streams []*stream
	// lurking holds the late requests for each object.
	lurking  map[string][]func()
	replicas []*process
	// processes counts those that run, clients included.
	processes sync.WaitGroup
	everyone  []*process

	// untilIncident counts down the requests before the next incident.
	untilIncident int
	// troubleEnds is when the replicas' last fault is over, and lastStir when anything last gave them more to do.
	troubleEnds, lastStir time.Time

	orders    orders
	terms     terms
	argo      argo
	webhook   webhook
	neighbour neighbour
	// restoring is the workflow whose copy the editor creates.
	restoring *story

	stories map[types.UID]*story
	lives   map[types.UID]*life
	// cron is nil in a run that has no CronWorkflow.
	cron  *timetable
	users map[string]*user // by name
}

// Run runs one seed. A process runs one at a time, since the libraries' random sources are global.
func Run(t *testing.T, seed uint64) (result Result) {
	// The label shows in the stack trace if a replica panics or leaves a goroutine behind.
	pprof.Do(context.Background(), pprof.Labels("seed", strconv.FormatUint(seed, 10)), func(context.Context) {
		synctest.Test(t, func(*testing.T) {
			w := newWorld(seed)
			w.run()
			w.shutDown()
			result = w.Result
		})
	})
	return result
}

// planOf returns a seed's plan, and its dice as they are afterwards.
func planOf(seed uint64) (dice, plan) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	return d, newPlan(d)
}

func newWorld(seed uint64) *world {
	d, plan := planOf(seed)
	kuberand.Seed(d.Int64())
	// Objects hold whole seconds, so it matters where in a second the run begins.
	time.Sleep(time.Duration(d.Int64N(int64(time.Second))))
	w := &world{
		Result: Result{Trace: &Trace{began: time.Now()}, Counts: map[string]int{}},
		dice:   d, plan: plan, api: apimodel.NewServer(d.Rand), etcd: etcdmodel.NewServer(),
		outbox:  outbox{filled: make(chan struct{}, 1)},
		stories: map[types.UID]*story{}, lives: map[types.UID]*life{}, users: map[string]*user{},
		lurking: map[string][]func(){}, terms: terms{}, lastStir: time.Now(),
	}
	w.Trace.note(notable, "%+v", w.plan)
	if w.plan.Shards > 1 && w.plan.Replicas > 1 {
		w.Counts[severalOfBoth]++
	}
	w.api.Changed, w.api.Admit, w.api.Refused = w.changed, w.admit, w.refused
	w.api.Staleness = func() int { return w.IntN(maxStaleness) }
	w.every(expiryPeriod, w.etcd.Expire)
	w.armIncident()
	w.install()
	for i := range w.plan.Replicas {
		w.after(w.between(time.Microsecond, 100*time.Millisecond), func() { w.startReplica("r" + strconv.Itoa(i)) })
	}
	w.planWork()
	return w
}

// run lets one thing happen at a time, until the work is done or a promise is broken.
func (w *world) run() {
	timer := time.NewTimer(0)
	for step := 0; w.Failure == ""; step++ {
		synctest.Wait()
		w.dispatch()
		if w.owed == 0 && w.outstanding(namespace) == "" {
			if w.neighbour.troubled {
				w.calmNeighbour()
			} else if w.outstanding(nextDoor) == "" {
				return
			}
		}
		if step == maxSteps || time.Since(w.lastStir) > patience {
			w.failAsStuck(step)
		}
		wait := w.untilNext()
		if wait <= 0 {
			w.doNext()
			continue
		}
		// A replica's own timer may fire first.
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-w.outbox.filled:
		}
	}
}

func (w *world) failAsStuck(steps int) {
	broken := nothingStuck
	if w.neighbour.troubled {
		broken = noHarm
	}
	w.fail(broken, "after %d steps, and %s since anything went wrong, %s",
		steps, time.Since(w.lastStir).Round(time.Second), cmp.Or(w.outstanding(namespace), w.outstanding(nextDoor)))
}

// shutDown waits for every process to end. The bubble then fails the run if a goroutine is left.
func (w *world) shutDown() {
	for _, p := range w.everyone {
		p.kill()
	}
	w.processes.Wait()
	// Time stops with the bubble's first goroutine, and what client-go has asleep needs it to pass.
	time.Sleep(time.Minute)
}

func (w *world) fail(promise promise, format string, args ...any) {
	if w.Failure == "" {
		w.Failure = string(promise) + ": " + fmt.Sprintf(format, args...)
	}
}

// stir notes that the replicas have something new to do, or to recover from, at a time.
func (w *world) stir(at time.Time) {
	if at.After(w.lastStir) {
		w.lastStir = at
	}
}

// changed shows a write to the checks, and to all that would react to it.
func (w *world) changed(c apimodel.Change) {
	w.Trace.noteChange(c)
	w.checkArgoIsGone(c)
	switch c.Resource {
	case apimodel.Workflows:
		w.workflowChanged(c)
	case apimodel.CronWorkflows:
		w.cronChanged(c)
	case apimodel.Pods:
		w.podChanged(c)
	case apimodel.Leases:
		w.leaseChanged(c)
	case apimodel.Events:
		w.eventSent(c)
	}
	w.collectGarbage(c)
	if c.Before == nil || c.After == nil {
		w.wakeLurkers(c.String())
	}
}

func (w *world) refused(user, method string, key apimodel.Key, err error) {
	switch {
	case apierrors.ReasonForError(err) == apimodel.ReasonUnmodelled:
		w.fail(soundModel, "%s: %v", user, err)
	case strings.Contains(err.Error(), "UID in precondition"): // It was meant for an earlier object of that name.
	case apierrors.IsConflict(err) && key.Resource == apimodel.Workflows:
		w.checkConflict(user, method, key)
	}
}
