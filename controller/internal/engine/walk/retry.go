package walk

import (
	"cmp"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/retry"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// retries is the state of a call that has a retry strategy.
type retries struct {
	policy retry.Policy
	// current is the latest attempt that has a node, or else the first.
	current *frame
}

// runRetries runs a call's attempts, one after another, until one is final.
func (w *Walker) runRetries(c *call) flow.Result {
	parent, r := w.enter(c.frame, api.TypeRetry, body{})
	if !r.IsDone() || parent.Phase.Finished() {
		return r
	}
	if c.retries == nil {
		if err := w.loadRetries(c); err != nil {
			return flow.Failed(err).Wrap("retryStrategy: ")
		}
	}
	policy := &c.retries.policy
	for {
		f := c.retries.current
		r := w.runAttempt(f)
		last := w.Graph.Get(f.ID)
		if !r.IsDone() {
			mirrorDaemon(w.Graph, c.ID, last)
			return r
		}
		policy.First = cmp.Or(policy.First, last)
		number := f.Attempt.Number
		next, err := policy.Judge(retry.Finished{
			Node: last, Number: number,
			Shutdown: w.Interrupts.ShutdownOfRetries(&c.Call, &policy.Strategy), FailFast: w.Interrupts.FailsFast(&c.Call),
			Expression: func() (bool, error) {
				return w.Vars.RetryAllowed(c.frame.Frame, last, number, policy.Strategy.Expression)
			},
		}, w.Clock.Now)
		switch {
		case err != nil:
			return flow.Failed(err)
		case next.Final:
			w.Status.ExportDefaults(last)
			w.Finisher.Finish(c.ID, graph.EffectivePhase(last), next.Message, func(n *api.Node) { n.Outputs = values.OutputsOf(last) })
			return flow.Done
		case !w.Clock.Due(next.At):
			mirrorDaemon(w.Graph, c.ID, nil)
			w.Graph.SetMessage(c.ID, next.Message)
			w.Waits.Explain(parent.DisplayName + ": " + next.Message)
			since, until := last.FinishedAt.Time, flow.Timestamp(next.At)
			return w.Waits.Add(flow.Wait{NodeID: c.ID, Kind: flow.WaitTimer, Cause: next.Message, Since: since, Until: until})
		}
		// The next attempt becomes current only once it has a node. Until then this one is judged afresh in each walk.
		f = c.newAttempt(w.Graph, number+1, last)
		w.Graph.SetMessage(c.ID, "")
		if r := w.runAttempt(f); !f.HasNode() {
			mirrorDaemon(w.Graph, c.ID, nil)
			return r
		}
		c.retries.current = f
	}
}

// runAttempt moves an attempt on, and is done once that has finished.
func (w *Walker) runAttempt(f *frame) flow.Result {
	n := find(w.Graph, f.Position)
	if n == nil {
		if r := w.awaitTurn(f.Call, w.parallelism.RoomToContinue); !r.IsDone() {
			return r
		}
	}
	if n == nil || !n.Phase.Finished() {
		return w.conclude(f, w.runBody(f))
	}
	return flow.Done
}

// loadRetries expands a call's strategy, and picks up at the attempt that goes on.
func (w *Walker) loadRetries(c *call) error {
	written := *cmp.Or(c.Template.RetryStrategy, w.Plan.Spec.RetryStrategy, &spec.RetryStrategy{})
	// The expression is expanded anew for each attempt.
	expression := written.Expression
	written.Expression = ""
	strategy, err := expr.ExpandTree(written, w.Vars.InTemplate(&c.frame.Frame).Env("retryStrategy"))
	if err != nil {
		return err
	}
	strategy.Expression = expression
	c.retries = &retries{policy: retry.Policy{Strategy: strategy, TransientPattern: w.Config.TransientErrorPattern}}

	for _, n := range retry.Kept(w.Graph, c.Name) {
		if !w.Graph.HasParent(n.ID) {
			w.Graph.Link(n.ID, []string{c.ID})
		}
	}
	attempts := w.Graph.Numbered(w.Graph.Get(c.ID), c.Name)
	var previous *api.Node
	for _, n := range attempts[:max(len(attempts)-1, 0)] {
		w.Finisher.Finish(n.ID, api.Failed, "a later attempt took its place")
		previous = w.Graph.Get(n.ID)
		c.retries.policy.First = cmp.Or(c.retries.policy.First, previous)
	}
	c.retries.current = c.newAttempt(w.Graph, retry.ResumeAt(c.Name, attempts), previous)
	return nil
}

func (c *call) newAttempt(g graph.View, number int, previous *api.Node) *frame {
	f := newFrame(&c.Call, &calls.Position{Name: statustext.AttemptName(c.Name, number), In: c.In, Parents: childOf(c.ID)})
	f.Attempt = &calls.Attempt{Number: number, Previous: previous}
	if previous != nil {
		f.Attempt.Deadline, _ = c.retries.policy.Deadline() // Judge has refused a maxDuration that does not parse.
		f.Attempt.AvoidHosts = c.retries.policy.HostsToAvoid(g, g.Get(c.ID), number)
	}
	return f
}

// mirrorDaemon makes a Retry node a daemon for as long as its attempt, which may be nil, is one.
func mirrorDaemon(g *graph.Graph, parentID string, attempt *api.Node) {
	daemoned := attempt != nil && attempt.Daemoned
	if g.Get(parentID).Daemoned == daemoned {
		return
	}
	g.Update(parentID, func(n *api.Node) {
		n.Daemoned = daemoned
		if daemoned {
			n.PodIP = attempt.PodIP
		}
	})
}
