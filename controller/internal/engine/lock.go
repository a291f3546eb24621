package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// waitingForLock starts the message of a workflow or node that waits for a lock.
const waitingForLock = "Waiting for "

// locked reports whether a frame's node takes locks. A Retry node holds them for all its attempts.
func (f *frame) locked() bool { return f.attempt == nil && f.call.template.Synchronization.Asks() }

// enterLocked is enter for a node that takes locks. Until it has them it is Pending, and the error is errNotYet.
func (p *pass) enterLocked(f *frame, kind api.NodeType, prepare func(*api.Node) error) (*api.Node, error) {
	n, err := p.enterNode(f, kind, func(n *api.Node) error {
		if prepare != nil {
			if err := prepare(n); err != nil || n.Phase.Finished() {
				return err
			}
		}
		if err := p.nameLocks(f); err != nil {
			return err
		}
		if p.halt(f.call.exitHandler) == nil && p.enoughWish(f) {
			// Its inputs will be bound again, perhaps to other values.
			f.locks = nil
			return errNotYet
		}
		p.makeWaiter(n, f.locks[0], "")
		return nil
	})
	// A pod that exists is past holding back.
	if err != nil || n.Phase.Finished() || p.holds(n.ID) || n.Type.RunsPod() && !n.AwaitsPod() {
		return n, err
	}
	// A halt lets it in without its locks. Nothing inside can start, and the step that fails
	// in its place is where a retry resumes.
	if leaf(n) || p.halt(f.call.exitHandler) == nil {
		if err := p.lockNode(f, n); err != nil {
			return nil, err
		}
	}
	if !p.graph.Get(n.ID).AwaitsLock() {
		return n, nil
	}
	n = p.graph.Update(n.ID, func(n *api.Node) {
		if n.Synchronization, n.Phase, n.Message = (api.NodeSynchronization{}), api.Running, ""; kind.RunsPod() {
			n.Phase, n.Message = api.Pending, queued
		}
	})
	if f.call.template.Memoize != nil && p.holds(n.ID) {
		return nil, errNotYet // The next walk looks in the cache first.
	}
	return n, nil
}

func (p *pass) nameLocks(f *frame) (err error) {
	if f.locks == nil {
		f.locks, err = p.locksOf(f.call.template.Synchronization, f)
	}
	return err
}

// locksOf expands a synchronization, that of a frame or else the workflow's.
func (p *pass) locksOf(written *spec.Synchronization, f *frame) ([]permit.Lock, error) {
	expanded, err := expr.ExpandTree(written, p.newScope(f).env("synchronization"))
	if err != nil {
		return nil, fmt.Errorf("synchronization: %w", err)
	}
	locks, err := permit.Locks(expanded, p.wf.Namespace)
	if err != nil {
		return nil, fmt.Errorf("synchronization: %w", err)
	}
	return locks, nil
}

func (p *pass) makeWaiter(n *api.Node, lock permit.Lock, message string) {
	n.Phase, n.Message, n.Synchronization.Waiting = api.Pending, message, lock.Name()
	if n.StartedAt.IsZero() {
		n.StartedAt = p.stamp
	}
}

// enoughWish reports whether spec.parallelism has no slot left for one more waiter for the
// frame's locks, were they all granted. Waiters use no slot, so nothing else bounds them.
func (p *pass) enoughWish(f *frame) bool {
	limit := p.plan.Spec.Parallelism
	wishers := p.wishers[permit.SetKey(f.locks)]
	return limit != nil && wishers > 0 && int64(p.graph.Pods().Open+wishers) >= *limit && !p.hold("", *limit)
}

// lockNode takes a node's locks. If it returns errNotYet, the node still waits or has ended.
func (p *pass) lockNode(f *frame, n *api.Node) error {
	if err := p.nameLocks(f); err != nil {
		return err
	}
	if !n.AwaitsLock() {
		// A client's retry or copy has opened it again.
		n = p.graph.Update(n.ID, func(n *api.Node) { p.makeWaiter(n, f.locks[0], "") })
	}
	if ended, err := p.endWaiter(f, n); ended || err != nil {
		return cmp.Or(err, errNotYet)
	}
	// It would keep the locks from others while it waited for a slot.
	if !p.hasSlot(f.call, true) {
		return errNotYet
	}
	verdict, answered := p.wish(n.ID, f.locks)
	if verdict.Granted {
		return nil
	}
	// A ConfigMap that is deleted and made again must not fail all who wait.
	if verdict.Permanent && n.Message == "" {
		return errors.New(verdict.Obstacle)
	}
	if !answered {
		return errNotYet
	}
	message := waitMessage(verdict, f.locks[0], n.Message)
	if message != n.Message {
		p.graph.Update(n.ID, func(n *api.Node) { p.makeWaiter(n, cmp.Or(verdict.Lock, f.locks[0]), message) })
	}
	p.wait(Wait{NodeID: n.ID, Kind: WaitLock, Cause: message, Since: n.StartedAt.Time, Until: untilGranted(f.locks)})
	p.explain(n.DisplayName + ": " + message)
	return errNotYet
}

// endWaiter ends a waiting node that is no longer to run, and reports whether it has.
func (p *pass) endWaiter(f *frame, n *api.Node) (bool, error) {
	switch h := p.halt(f.call.exitHandler); {
	case h != nil:
		p.finish(n.ID, api.Failed, h.message())
	case f.call.subject == nil && p.failingFast(f.in):
		p.finish(n.ID, api.Failed, failFastMessage)
	case n.Type.RunsPod():
		return p.timeOut(f, n)
	default:
		return false, nil
	}
	return true, nil
}

// waitMessage says why a wish waits. It gives the permits that are free for this waiter, which
// is none, so that a queue's moving on rewrites none of those in it.
func waitMessage(v permit.Verdict, first permit.Lock, before string) string {
	name := waitingForLock + v.Lock.Name() + " lock"
	switch {
	case v.Lock == "" && strings.HasPrefix(before, waitingForLock):
		return before
	case v.Lock == "":
		return waitingForLock + first.Name() + " lock"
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

// lacksLocks reports whether a frame, or one around it, was let in by a halt without its locks.
func (p *pass) lacksLocks(f *frame) bool {
	for ; f != nil; f = f.in {
		if own := f.call.frame; own.locked() && !p.holds(own.id) {
			return true
		}
	}
	return false
}

// permitsAround returns the locks that a frame's pod runs under.
func (p *pass) permitsAround(f *frame) []permit.Permit {
	if p.record == nil {
		return nil
	}
	permits := permit.Request{Holder: permit.Workflow, Locks: p.record.Holding[permit.Workflow]}.Permits()
	for ; f != nil; f = f.in {
		if id := f.call.frame.id; id != "" {
			permits = append(permits, permit.Request{Holder: id, Locks: p.record.Holding[id]}.Permits()...)
		}
	}
	return permits
}
