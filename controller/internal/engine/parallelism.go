package engine

import "fmt"

const failFastMessage = "template has failed or errored children and failFast enabled"

// admit reports whether a call, or its next attempt, may get a node now.
func (p *pass) admit(c *call, attempt bool) bool {
	switch {
	case !p.mayGrow():
		return false
	case p.halt(c.exitHandler) != nil:
		return true // It will fail at once, and use no slot.
	}
	limit := p.plan.Spec.Parallelism
	if limit != nil && *limit <= 0 {
		p.waitOnce(Wait{Kind: WaitPerson, Cause: "spec.parallelism is 0", Until: "someone raises it"})
		p.explain("Waiting while spec.parallelism is 0")
		return false
	}
	if p.graph.Pods().Awaiting >= p.facts.Room() {
		p.waitOnce(Wait{Kind: WaitParallelism, Cause: "too many pods are being started at once", Until: "some of them have started"})
		return false
	}
	return p.hasSlot(c, attempt)
}

// hasSlot reports whether parallelism has room for a new call, or for one that has begun:
// its next attempt, or its turn for a lock. Those who wait for a lock give way to the latter,
// which may be holding it.
func (p *pass) hasSlot(c *call, begun bool) bool {
	if limit := p.plan.Spec.Parallelism; limit != nil && int64(p.graph.Pods().Open) >= *limit {
		return p.hold("", *limit)
	}
	if c.in == nil {
		return true
	}
	template, load := c.in.call.template, p.graph.Load(c.in.id)
	if template.Parallelism == nil || *template.Parallelism <= 0 {
		return true
	}
	used := load.Active
	if !begun {
		used += load.Waiting
	}
	if isTrue(template.FailFast) {
		// A call keeps its slot between attempts, so that nothing starts while it may yet fail.
		if begun {
			return true
		}
		used = load.Calls
	}
	return int64(used) < *template.Parallelism || p.hold(c.in.id, *template.Parallelism)
}

// hold notes that a limit is reached, and reports whether to pass it nonetheless.
// That happens when only daemons, or nodes that wait for this one, fill the slots.
func (p *pass) hold(boundaryID string, limit int64) bool {
	if p.forceSlot {
		p.forceSlot = false
		return true
	}
	if n := len(p.held); n == 0 || p.held[n-1].NodeID != boundaryID {
		p.held = append(p.held, Wait{
			NodeID: boundaryID, Kind: WaitParallelism,
			Cause: fmt.Sprintf("parallelism of %d is reached", limit), Until: "a running step ends",
		})
	}
	return false
}

// failingFast reports whether f's template has failFast and a child that has failed.
func (p *pass) failingFast(f *frame) bool {
	return f != nil && isTrue(f.call.template.FailFast) && p.graph.Load(f.id).Failed > 0
}

func isTrue(flag *bool) bool { return flag != nil && *flag }
