package walk

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/permits"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// queueForLocks makes the record of a new node wait for its template's locks.
func (w *Walker) queueForLocks(f *frame, n *api.Node) flow.Result {
	r := w.nameLocks(f)
	if r.IsDone() && w.Interrupts.ShutdownOf(f.Call) == nil {
		r = w.parallelism.RoomToQueue(w.Locks.Waiters(f.locks))
	}
	if !r.IsDone() {
		// The inputs will be bound again, perhaps to values that name other locks.
		f.locks = nil
		return r
	}
	permits.MakeWaiter(n, f.locks[0], "", w.Clock.WholeSeconds())
	return r
}

func (w *Walker) nameLocks(f *frame) (r flow.Result) {
	if f.locks == nil {
		f.locks, r = permits.Expand(f.Call.Template.Synchronization, w.Workflow.Namespace, w.Vars.InTemplate(&f.Frame))
	}
	return r
}

// lock is done once an open node may run its body, or has ended while it waited. Until then it is Pending.
func (w *Walker) lock(f *frame, n *api.Node, kind api.NodeType) (*api.Node, flow.Result) {
	// A pod that exists is past holding back.
	if w.Locks.Held.Holds(n.ID) || n.Type.RunsPod() && !n.AwaitsPod() {
		return n, flow.Done
	}
	// A shutdown lets a node that contains others in without its locks. Nothing inside can start, and the step that fails
	// in its place is where a client's retry resumes.
	r := flow.Done
	if graph.IsLeaf(n) || w.Interrupts.ShutdownOf(f.Call) == nil {
		r = w.awaitLocks(f, n)
	}
	n = w.Graph.Get(n.ID)
	if !r.IsDone() || !n.AwaitsLock() {
		return n, r
	}
	n = w.Graph.Update(n.ID, func(n *api.Node) {
		n.Synchronization, n.Phase, n.Message = api.NodeSynchronization{}, api.Running, ""
		if kind.RunsPod() {
			n.Phase, n.Message = api.Pending, statustext.PodQueued.Message()
		}
	})
	if f.Call.Template.Memoize != nil && w.Locks.Held.Holds(n.ID) {
		// The last holder may have filled the cache. The node has changed, so another walk follows, and looks there first.
		return n, flow.Waiting(flow.WaitLock)
	}
	return n, flow.Done
}

// awaitLocks is done once a node holds its locks, or has ended.
func (w *Walker) awaitLocks(f *frame, n *api.Node) flow.Result {
	if r := w.nameLocks(f); !r.IsDone() {
		return r
	}
	if !n.AwaitsLock() {
		// A client's retry or copy has opened it again.
		n = w.Graph.Update(n.ID, func(n *api.Node) { permits.MakeWaiter(n, f.locks[0], "", w.Clock.WholeSeconds()) })
	}
	if message, ends := w.Interrupts.EndsWait(f.Call); ends {
		w.Finisher.Finish(n.ID, api.Failed, message)
		return flow.Done
	}
	if n.Type.RunsPod() {
		if ended, err := w.timeOut(f, n); ended || err != nil {
			return flow.DoneUnless(err)
		}
	}
	// Without room it would keep the locks from others, and not use them.
	if r := w.parallelism.RoomToContinue(f.Call); !r.IsDone() {
		return r
	}
	return w.Locks.TakeForNode(w.Graph, n, f.locks, w.Clock.WholeSeconds())
}
