package limit

import (
	"fmt"

	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
)

// Parallelism applies spec.parallelism, and that of each template, during one walk.
type Parallelism struct {
	Graph graph.View
	// Limit is spec.parallelism.
	Limit *int64
	// Overrun lets one node past a limit that is reached. It is for when only daemons, or nodes that wait for that one,
	// take up the room, so that nothing would ever make more.
	Overrun bool
	// Reached has a wait for each limit that keeps a node from starting. They are listed apart from the walk's other
	// waits, since nothing outside the workflow will end them.
	Reached []flow.Wait
}

// RoomToStart is done if there is room for a new call.
func (p *Parallelism) RoomToStart(c *calls.Call) flow.Result {
	return p.room(c, func(load graph.Load, failFast bool) int {
		if failFast {
			// A call keeps its room between attempts, so that nothing starts while it may yet fail.
			return load.Calls
		}
		return load.Active + load.Waiting
	})
}

// RoomToContinue is done if there is room for a call that has begun: for its next attempt, or its turn for a lock.
// Those that wait for a lock do not count against it, since it may be holding that lock.
func (p *Parallelism) RoomToContinue(c *calls.Call) flow.Result {
	return p.room(c, func(load graph.Load, failFast bool) int {
		if failFast {
			return 0 // It has kept its room.
		}
		return load.Active
	})
}

// room checks the workflow's limit, and then that of the enclosing template, of which used says how much is taken.
func (p *Parallelism) room(c *calls.Call, used func(load graph.Load, failFast bool) int) flow.Result {
	if p.Limit != nil && int64(p.Graph.Pods().Open) >= *p.Limit {
		return p.reach("", *p.Limit)
	}
	if c.In == nil {
		return flow.Done
	}
	t := c.In.Call.Template
	if t.Parallelism == nil || *t.Parallelism <= 0 || int64(used(p.Graph.Load(c.In.ID), interrupt.HasFailFast(c.In))) < *t.Parallelism {
		return flow.Done
	}
	return p.reach(c.In.ID, *t.Parallelism)
}

// RoomToQueue is done if one more node may queue for locks that so many others already wait for. Waiters take up no room,
// so without this a loop would make a node for every item at once. It lets in as many as could run if all were granted.
func (p *Parallelism) RoomToQueue(waiters int) flow.Result {
	if p.Limit == nil || waiters == 0 || int64(p.Graph.Pods().Open+waiters) < *p.Limit {
		return flow.Done
	}
	return p.reach("", *p.Limit)
}

func (p *Parallelism) reach(boundaryID string, limit int64) flow.Result {
	if p.Overrun {
		p.Overrun = false
		return flow.Done
	}
	if n := len(p.Reached); n == 0 || p.Reached[n-1].NodeID != boundaryID {
		cause := fmt.Sprintf("parallelism of %d is reached", limit)
		p.Reached = append(p.Reached, flow.Wait{NodeID: boundaryID, Kind: flow.WaitParallelism, Cause: cause, Until: "a running step ends"})
	}
	return flow.Waiting(flow.WaitParallelism)
}
