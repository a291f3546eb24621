// Package limit says whether a workflow may have more nodes now. [Budget] bounds what one workflow and one decision may
// cost the controller. [Parallelism] applies the limits that the workflow's author has set.
package limit

import (
	"errors"
	"fmt"

	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// Limits on one workflow. Each lies well above what fits in a Kubernetes object, and is there to refuse a runaway before
// it costs much time or memory.
const (
	// MaxDepth bounds the nesting of templates, and so recursion.
	MaxDepth = 100
	// maxNodes and MaxBytes bound the nodes, and the names and values in them.
	maxNodes = 100_000
	MaxBytes = 64 << 20
)

// Limits on one decision. Steps that need no pod could otherwise keep a worker for seconds. Past one of the first three
// the run asks to be woken at once, behind whoever else is waiting. Past one of the last two it ends in Error.
const (
	nodesPerDecision = 5_000
	bytesPerDecision = 8 << 20
	// workPerDecision is in the units of package expr, and takes a few tenths of a second.
	workPerDecision = 128 << 20
	// MaxWork is met only by expressions that cannot be spread over several decisions.
	MaxWork = 1 << 30
	// maxTooDeep bounds the calls that meet MaxDepth. More mean a recursion that branches, and would go on for ever.
	maxTooDeep = 100
)

//nolint:staticcheck // Alerts match the capital.
var errTooDeep = fmt.Errorf("Maximum recursion depth exceeded. Templates may nest %d deep", MaxDepth-1)

// Budget measures what one decision has cost so far.
type Budget struct {
	// Meter is charged for every expression.
	Meter expr.Meter

	graph *graph.Graph
	clock *flow.Clock
	waits *flow.Waits
	// firstLen and firstBytes are the graph's size as the decision began.
	firstLen, firstBytes int
	// tooDeep counts the calls that have met MaxDepth.
	tooDeep int
}

// NewBudget starts measuring.
func NewBudget(g *graph.Graph, clock *flow.Clock, waits *flow.Waits) Budget {
	return Budget{Meter: expr.Meter{Limit: MaxWork}, graph: g, clock: clock, waits: waits, firstLen: g.Len(), firstBytes: g.Bytes()}
}

// CheckDepth refuses a template that is nested too deeply.
func (b *Budget) CheckDepth(depth int) error {
	if depth < MaxDepth {
		return nil
	}
	b.tooDeep++
	return errTooDeep
}

// Exceeded returns the limit that the workflow has broken, or nil.
func (b *Budget) Exceeded() error {
	const tooLarge = "workflow is longer than maximum allowed size. "
	switch {
	case b.tooDeep > maxTooDeep:
		return errTooDeep
	case b.Meter.Spent > MaxWork:
		return errors.New("the workflow's expressions are over the limit of work for one turn")
	case b.graph.Len() > maxNodes:
		return fmt.Errorf(tooLarge+"It has more than %d nodes", maxNodes)
	case b.graph.Bytes() > MaxBytes:
		return fmt.Errorf(tooLarge+"Its nodes hold more than %d MiB", MaxBytes>>20)
	}
	return nil
}

// AnotherNode is done if this decision may add a node. The first is always let through, so that each gets somewhere.
func (b *Budget) AnotherNode() flow.Result {
	added := b.graph.Len() - b.firstLen
	if added >= nodesPerDecision || b.graph.Bytes()-b.firstBytes >= bytesPerDecision || b.tooDeep > maxTooDeep {
		return b.yield()
	}
	return b.MoreWork(added)
}

// MoreWork is done if this decision, which has made so many nodes or pods, may expand the text of another.
func (b *Budget) MoreWork(made int) flow.Result {
	if made != 0 && b.Meter.Spent+b.Meter.Walked >= workPerDecision {
		return b.yield()
	}
	return flow.Done
}

func (b *Budget) yield() flow.Result {
	b.clock.WakeBy(b.clock.Now)
	return b.waits.AddOnce(flow.Wait{Kind: flow.WaitTimer, Cause: "it has added many nodes in one turn", Until: "its next turn"})
}
