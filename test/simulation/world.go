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

	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/test/simulation/internal/etcdmodel"
)

const (
	// namespace holds the workflows, nextDoor holds those of a second tenant, and home holds the installation.
	namespace, nextDoor, home = "work", "next-door", "oarlock"
	// stallTimeout is how long the work may take after the last fault and the last action of a client.
	stallTimeout = 3 * time.Minute
	// maxSteps ends a run in which something loops for ever. The longest correct runs take a fraction of it.
	maxSteps = 40_000
)

// A Result is how a run went.
type Result struct {
	// Failure is the first broken promise, or empty.
	Failure string
	Trace   *Trace
	// Counts says how often each fault was injected, and how often each check had something to check.
	Counts map[string]int
}

// A world is the state of one run. Only the goroutine in run may touch it, unless a field says otherwise.
type world struct {
	Result
	random
	delayQueue
	plan plan

	api     *apimodel.Server
	etcd    *etcdmodel.Server
	outbox  outbox
	streams []*stream
	// lateRequests holds, for each object, the delayed requests that may land as soon as it is created or removed.
	lateRequests map[string][]func()
	replicas     []*process
	// processes counts the running processes, clients included. everyone lists all that were ever started.
	processes sync.WaitGroup
	everyone  []*process

	// untilIncident counts down the requests before the next incident.
	untilIncident int
	// troubleEnds is when the last fault that affects the replicas ends. lastActivity is when they last got new work.
	troubleEnds, lastActivity time.Time

	desired   desiredState
	terms     terms
	argo      argo
	webhook   webhook
	neighbour neighbour
	// restoring is the original of the workflow that is being restored from a backup.
	restoring *workflowHistory

	workflows map[types.UID]*workflowHistory
	pods      map[types.UID]*podHistory
	// cron is nil in a run that has no CronWorkflow.
	cron  *cronHistory
	users map[string]*user // by name
}

// Run runs one seed. Calls must not overlap, because the libraries' random sources are global.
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

// planOf returns a seed's plan, and the random source that the rest of the run uses.
func planOf(seed uint64) (random, plan) {
	r := random{rand.New(rand.NewPCG(seed, 0))}
	return r, newPlan(r)
}

func newWorld(seed uint64) *world {
	r, plan := planOf(seed)
	kuberand.Seed(r.Int64())
	// Timestamps in objects are whole seconds, so it matters where in a second the run begins.
	time.Sleep(time.Duration(r.Int64N(int64(time.Second))))
	w := &world{
		Result: Result{Trace: &Trace{began: time.Now()}, Counts: map[string]int{}},
		random: r, plan: plan, api: apimodel.NewServer(r.Rand), etcd: etcdmodel.NewServer(),
		outbox:    outbox{filled: make(chan struct{}, 1)},
		workflows: map[types.UID]*workflowHistory{}, pods: map[types.UID]*podHistory{}, users: map[string]*user{},
		lateRequests: map[string][]func(){}, terms: terms{}, lastActivity: time.Now(),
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
		if w.required == 0 && w.outstanding(namespace) == "" {
			if w.neighbour.troubled {
				w.calmNeighbour()
			} else if w.outstanding(nextDoor) == "" {
				return
			}
		}
		if step == maxSteps || time.Since(w.lastActivity) > stallTimeout {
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
		steps, time.Since(w.lastActivity).Round(time.Second), cmp.Or(w.outstanding(namespace), w.outstanding(nextDoor)))
}

// shutDown waits for every process to end. The bubble then fails the run if a goroutine is left.
func (w *world) shutDown() {
	for _, p := range w.everyone {
		p.kill()
	}
	w.processes.Wait()
	// The bubble's clock stops when its first goroutine returns. Let client-go's sleeping goroutines wake and exit first.
	time.Sleep(time.Minute)
}

func (w *world) fail(promise promise, format string, args ...any) {
	if w.Failure == "" {
		w.Failure = string(promise) + ": " + fmt.Sprintf(format, args...)
	}
}

// noteActivity records that the replicas get new work at the given time, or must start to recover then.
func (w *world) noteActivity(at time.Time) {
	if at.After(w.lastActivity) {
		w.lastActivity = at
	}
}

// changed is called after every write to the API server. It runs the checks, and lets the simulated actors react.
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
		w.landLateRequests(c.String())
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
