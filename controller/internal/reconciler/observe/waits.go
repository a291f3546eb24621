package observe

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/times"
)

// A wait is the oldest that a workflow has for one cause. It holds a time, since a stuck workflow has no reconciles
// that could update an age.
type wait struct {
	cause cause
	since time.Time
}

// waits has at most one for each cause.
type waits []wait

func (ws waits) index(c cause) int {
	return slices.IndexFunc(ws, func(w wait) bool { return w.cause == c })
}

func (ws waits) with(c cause, since time.Time) waits {
	i := ws.index(c)
	if i < 0 {
		return append(ws, wait{c, since})
	}
	ws[i].since = times.Earliest(ws[i].since, since)
	return ws
}

// Staged takes the stages that a reconcile has left open, by node ID. The workflow's own is under "".
func (w *Workflow) Staged(open iter.Seq2[string, stages.Stage]) {
	first := newFirstWaits(w.current.waits)
	var found waits
	var forRoom map[string]cause
	for id, stage := range open {
		c := causeOf(stage, first.of(id, stage.Kind))
		if c != running {
			found = found.with(c, cmp.Or(stage.Start, w.current.now))
		}
		if c = w.countEndOfWait(id, c); c.isForRoom() {
			if forRoom == nil {
				forRoom = map[string]cause{}
			}
			forRoom[id] = c
		}
	}
	// The workflow's own wait, for the quota of its PVCs, is followed by no stage of its own.
	if _, still := forRoom[""]; !still && w.forRoom[""].isForRoom() {
		metrics.WaitsEnded.Inc(w.key.Namespace, causeLabels[w.forRoom[""]])
	}
	w.forRoom = forRoom

	failing := slices.ContainsFunc(w.current.waits, func(wait engine.Wait) bool {
		return wait.Kind == engine.WaitAPI && !statustext.SaysQuota(wait.Cause)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	// A node has one stage at a time, which may hide a request that fails beside it. Stages also restart with new words.
	if i := w.gauges.waits.index(requestFailed); failing && i >= 0 {
		found = found.with(requestFailed, w.gauges.waits[i].since)
	} else if failing {
		found = found.with(requestFailed, w.current.now)
	}
	w.gauges.waits = found
}

// firstWaits finds each node's first wait, which is the one that its stage tells of. Most reconciles need none.
type firstWaits struct {
	all []engine.Wait
	// blames says that some wait is for a container that cannot start.
	blames bool
	// byNode is nil until it is needed.
	byNode map[string]*engine.Wait
}

func newFirstWaits(all []engine.Wait) firstWaits {
	blames := func(w engine.Wait) bool { return w.Kind == engine.WaitPod && statustext.BlamesContainer(w.Cause) }
	return firstWaits{all: all, blames: slices.ContainsFunc(all, blames)}
}

// of returns the zero Wait if the node has none, or if causeOf would make nothing of it for that kind of stage.
func (f *firstWaits) of(id string, stage stages.Kind) engine.Wait {
	if stage != stages.Queued && !f.blames {
		return engine.Wait{}
	}
	if f.byNode == nil {
		f.byNode = make(map[string]*engine.Wait, len(f.all))
		for i := range slices.Backward(f.all) {
			f.byNode[f.all[i].NodeID] = &f.all[i]
		}
	}
	return *cmp.Or(f.byNode[id], &engine.Wait{})
}

// countEndOfWait counts a step that has got the room that it waited for, and returns the cause to remember for it.
// A step that is deleted or times out instead is not counted, because it does not show that the queue moves.
func (w *Workflow) countEndOfWait(id string, latest cause) cause {
	before, waited := w.forRoom[id]
	switch {
	case !waited || id == "":
		return latest
	case latest <= before:
		return before
	}
	metrics.WaitsEnded.Inc(w.key.Namespace, causeLabels[before])
	return latest
}

// WaitTotals adds up the waits in all the shards of a replica, by namespace. Make one for each reading of the gauges.
type WaitTotals map[string]*namespaceWaits

type namespaceWaits struct {
	workflows [running]float64
	oldest    [running]time.Time
	// oldestFault is the earliest of oldest that may be a fault.
	oldestFault time.Time
}

// Add counts a workflow once for each cause that it has. It may be called at any time.
func (t WaitTotals) Add(w *Workflow) {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := w.gauges.waits
	if since := w.gauges.failingSince; !since.IsZero() {
		all = slices.Clone(all).with(requestFailed, since)
	}
	if !w.gauges.open || len(all) == 0 {
		return
	}
	total := t[w.key.Namespace]
	if total == nil {
		total = &namespaceWaits{}
		t[w.key.Namespace] = total
	}
	for _, wait := range all {
		total.workflows[wait.cause]++
		total.oldest[wait.cause] = times.Earliest(total.oldest[wait.cause], wait.since)
		if wait.cause.mayBeFault() {
			total.oldestFault = times.Earliest(total.oldestFault, wait.since)
		}
	}
}

// Collect sets the gauges. If there are too many namespaces, those are named that an alert is likeliest to be about.
func (t WaitTotals) Collect(r metrics.Reading, now time.Time) {
	namespaces := slices.SortedFunc(maps.Keys(t), func(a, b string) int {
		return cmp.Or(cmp.Or(t[a].oldestFault, now).Compare(cmp.Or(t[b].oldestFault, now)), cmp.Compare(a, b))
	})
	named := metrics.First{}
	for _, namespace := range namespaces {
		total, label := t[namespace], named.Label(namespace, metrics.MaxNamespaces)
		for c, count := range total.workflows {
			if count > 0 {
				r.Add(metrics.WaitingByCause, count, label, causeLabels[c])
				r.Max(metrics.OldestWait, now.Sub(total.oldest[c]).Seconds(), label, causeLabels[c])
			}
		}
	}
}
