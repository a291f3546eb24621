package permits

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Requests collects the lock requests of one walk that have not been granted.
type Requests struct {
	Held   *Held
	Config *config.Config
	Asker  *need.Asker
	Waits  *flow.Waits

	list []permit.Request
	// queues sums up the requests by permit.SetKey.
	queues map[string]queue
	// holders names the holders of the locks that are asked for, where a verdict has.
	holders map[permit.Lock][]string

	lastMessage struct {
		lock  permit.Lock
		limit int
		text  string
	}
}

type queue struct{ waiters, limit int }

// Reset forgets the requests of an earlier walk.
func (q *Requests) Reset() { q.list, q.queues, q.holders = nil, nil, nil }

// Waiters returns how many have asked for exactly these locks.
func (q *Requests) Waiters(locks []permit.Lock) int { return q.queues[permit.SetKey(locks)].waiters }

// Limit returns the highest limit that those waiters have been told of, or 0 if they have had no verdict yet.
func (q *Requests) Limit(locks []permit.Lock) int { return q.queues[permit.SetKey(locks)].limit }

// Expand returns the locks that a synchronization names.
func Expand(written *spec.Synchronization, namespace string, s *vars.Scope) (locks []permit.Lock, r flow.Result) {
	expanded, err := expr.ExpandTree(written, s.Env("synchronization"))
	if err == nil {
		locks, err = permit.Locks(expanded, namespace)
	}
	return locks, flow.DoneUnless(err).Wrap("synchronization: ")
}

// record returns the workflow's record, and begins one if need be.
func (q *Requests) record() *permit.Record {
	h := q.Held
	if h.record == nil {
		// A workflow that gets this far needs no parallelism permit, or is about to say which.
		mark := permit.Mark{UID: h.wf.UID, Admitted: q.Config.ParallelismIn("")+q.Config.ParallelismIn(h.wf.Namespace) == 0}
		h.record = &permit.Record{Mark: mark, Holding: map[string][]permit.Lock{}}
	}
	return h.record
}

// request asks for the verdict on a holder's locks, and records them if they are granted.
func (q *Requests) request(holder string, locks []permit.Lock) (permit.Verdict, flow.Result) {
	q.record()
	answer, r := q.Asker.Get(need.Need{Kind: need.Permits, Name: holder})
	if answer.Verdict.Granted {
		if holder != permit.Admission {
			q.Held.update(func(r *permit.Record) { r.Holding[holder] = locks })
		}
		return answer.Verdict, r
	}
	if q.queues == nil {
		q.queues, q.holders = map[string]queue{}, map[permit.Lock][]string{}
	}
	q.list = append(q.list, permit.Request{Holder: holder, Locks: locks})
	key := permit.SetKey(locks)
	before := q.queues[key]
	q.queues[key] = queue{waiters: before.waiters + 1, limit: max(before.limit, answer.Verdict.Limit)}
	for _, lock := range locks {
		if names, known := answer.Verdict.Holders[lock]; known {
			q.holders[lock] = names
		}
	}
	return answer.Verdict, r
}

// TakeParallelism is done once the workflow has its permits under the controller's and the namespace's parallelism.
func (q *Requests) TakeParallelism() flow.Result {
	wf := q.Held.wf
	var locks []permit.Lock
	for _, namespace := range [...]string{"", wf.Namespace} {
		if q.Config.ParallelismIn(namespace) > 0 {
			locks = append(locks, permit.ParallelismLock(namespace))
		}
	}
	if locks == nil && q.Held.record == nil {
		return flow.Done
	}
	// A workflow that is under way counts against a new limit, and is never stopped by it.
	// A phase that it was created with, or was given while it queued, does not show that it is.
	record := q.record()
	queued := plan.StatusIsSubmitted(wf) || len(record.Parallelism) > 0 && !record.Admitted
	underWay := wf.Status.Phase == api.Running && !queued || q.Held.Holds(permit.Workflow)
	admitted := locks == nil || underWay || record.Admitted && len(record.Parallelism) > 0
	var verdict permit.Verdict
	if !admitted {
		verdict, _ = q.request(permit.Admission, locks)
		admitted = verdict.Granted
	}
	if admitted != record.Admitted || !slices.Equal(locks, record.Parallelism) {
		q.Held.update(func(r *permit.Record) { r.Mark = permit.Mark{UID: r.UID, Parallelism: locks, Admitted: admitted} })
	}
	switch {
	case admitted:
		return flow.Done
	case verdict.Obstacle != "":
		return q.waitInQueue(statustext.Postponed.With("; "+verdict.Obstacle), locks)
	case verdict.Lock == "" && statustext.Postponed.Is(wf.Status.Message):
		return q.waitInQueue(wf.Status.Message, locks)
	}
	return q.waitInQueue(statustext.Postponed.With(""), locks)
}

// TakeForWorkflow is done once the workflow holds the locks of its spec.
func (q *Requests) TakeForWorkflow(locks []permit.Lock) flow.Result {
	shown := q.Held.wf.Status.Message
	verdict, _ := q.request(permit.Workflow, locks)
	switch {
	case verdict.Granted:
		return flow.Done
	case verdict.Permanent && !statustext.WaitingForLock.Is(shown):
		return flow.Failed(errors.New(verdict.Obstacle))
	}
	return q.waitInQueue(waitMessage(verdict, locks[0], shown), locks)
}

func (q *Requests) waitInQueue(message string, locks []permit.Lock) flow.Result {
	q.Waits.Explain(message)
	return q.Waits.Add(flow.Wait{Kind: flow.WaitLock, Cause: message, Since: q.Held.wf.CreationTimestamp.Time, Until: untilGranted(locks)})
}

// TakeForNode is done once a node that awaits its locks holds them. Until then the node says why it waits.
func (q *Requests) TakeForNode(g *graph.Graph, n *api.Node, locks []permit.Lock, now metav1.Time) flow.Result {
	verdict, r := q.request(n.ID, locks)
	switch {
	case verdict.Granted:
		return flow.Done
	// Only a newcomer fails, so that a ConfigMap which is deleted and made again does not fail all who wait.
	case verdict.Permanent && !statustext.ShowsWait(n.Message):
		return flow.Failed(errors.New(verdict.Obstacle))
	case r.IsWaiting():
		return r
	}
	message := q.nodeMessage(verdict, locks[0], n.Message)
	if !statustext.Same(message, n.Message) {
		g.Update(n.ID, func(n *api.Node) { MakeWaiter(n, cmp.Or(verdict.Lock, locks[0]), message, now) })
	}
	if q.Waits.Cause == "" {
		q.Waits.Explain(n.DisplayName + ": " + message)
	}
	return q.Waits.Add(flow.Wait{NodeID: n.ID, Kind: flow.WaitLock, Cause: message, Since: n.StartedAt.Time, Until: untilGranted(locks)})
}

// nodeMessage is waitMessage, worded once for all the nodes in a row that have the same verdict.
func (q *Requests) nodeMessage(v permit.Verdict, first permit.Lock, shown string) string {
	if v.Lock == "" || v.Obstacle != "" {
		return waitMessage(v, first, shown)
	}
	if last := &q.lastMessage; last.lock != v.Lock || last.limit != v.Limit {
		last.lock, last.limit, last.text = v.Lock, v.Limit, waitMessage(v, first, shown)
	}
	return q.lastMessage.text
}

// MakeWaiter edits a node to wait for a lock.
func MakeWaiter(n *api.Node, lock permit.Lock, message string, now metav1.Time) {
	n.Phase, n.Message, n.Synchronization.Waiting = api.Pending, message, lock.Name()
	if n.StartedAt.IsZero() {
		n.StartedAt = now
	}
}

// waitMessage says why a request waits. It gives the permits that are free for this waiter, which is none, so that a
// queue can move on without rewriting those in it.
func waitMessage(v permit.Verdict, first permit.Lock, shown string) string {
	name := statustext.WaitingForLock.With(cmp.Or(v.Lock, first).Name() + " lock")
	switch {
	case v.Lock == "" && statustext.WaitingForLock.Is(shown):
		return shown
	case v.Lock == "":
		return name
	case v.Obstacle != "":
		return name + ": " + v.Obstacle
	case v.Lock.InDatabase():
		return fmt.Sprintf("%s (%s). Lock status: %d/%d", name, v.Lock.Row(), v.Limit, v.Limit)
	}
	return fmt.Sprintf("%s. Lock status: 0/%d", name, v.Limit)
}

func untilGranted(locks []permit.Lock) string {
	if len(locks) > 1 {
		return "its turn comes for all its locks at once"
	}
	return "its turn comes"
}

// Open returns the requests, less those of nodes that have ended since they asked.
func (q *Requests) Open(g *graph.Graph) (open []permit.Request) {
	if len(q.list) == 0 || q.Held.record == nil {
		return nil
	}
	nesting := NewNesting(g, q.Held.record.Holding)
	for _, request := range q.list {
		if n := g.Get(request.Holder); n == nil || !n.Phase.Finished() {
			request.Within = nesting.Around(n)
			open = append(open, request)
		}
	}
	return open
}

// RecordWaiting lists in the record the locks that the open requests wait for. Their holders are brought up to date only
// if the workflow is committed anyway, or each grant would rewrite every waiter.
func (q *Requests) RecordWaiting(open []permit.Request, committedAnyway bool) {
	h := q.Held
	if h.record == nil {
		return
	}
	waiting := map[permit.Lock][]string{}
	for _, request := range open {
		for _, lock := range request.Locks {
			names, known := q.holders[lock]
			if !known {
				names = h.record.Waiting[lock]
			}
			if !lock.IsParallelism() {
				waiting[lock] = names
			}
		}
	}
	sameLocks := maps.EqualFunc(waiting, h.record.Waiting, func(_, _ []string) bool { return true })
	if !sameLocks || len(waiting) > 0 && (committedAnyway || h.record != h.shown) {
		h.update(func(r *permit.Record) { r.Waiting = waiting })
	}
}
