package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// retry is the state of a call that has a retry strategy.
type retry struct {
	strategy spec.RetryStrategy
	// first is the earliest attempt that is left, and nil until it has finished.
	first *api.Node
	// current is the latest attempt. It has no node yet if it waits for a slot.
	current *frame
}

// retries reports whether a call's node is a Retry node.
func (p *pass) retries(c *call) bool {
	if c.id != "" {
		return p.graph.Get(c.id).Type == api.TypeRetry
	}
	return c.template.RetryStrategy != nil || p.plan.Spec.RetryStrategy != nil
}

// runRetry runs a call's attempts, one after another, until one is final.
func (p *pass) runRetry(c *call) error {
	parent, err := p.enter(c.frame, api.TypeRetry, nil)
	if err == nil && c.retry == nil {
		c.retry, err = p.newRetry(c, parent)
	}
	if err != nil {
		return err
	}
	for r := c.retry; ; {
		last := p.runAttempt(r.current)
		if last == nil || !last.Phase.Finished() {
			p.mirrorAttempt(parent.ID, last)
			return nil
		}
		r.first = cmp.Or(r.first, last)
		next, err := p.judge(c, last)
		switch {
		case err != nil:
			return err
		case next.final:
			p.exportDefaults(last)
			p.finish(parent.ID, result(last), next.message, func(n *api.Node) { n.Outputs = outputsOf(last) })
			return nil
		case !next.at.IsZero() && !p.due(next.at):
			p.mirrorAttempt(parent.ID, nil)
			p.setMessage(p.graph.Get(parent.ID), next.message)
			p.wait(Wait{NodeID: parent.ID, Kind: WaitTimer, Cause: next.message, Since: last.FinishedAt.Time, Until: timestamp(next.at)})
			p.explain(parent.DisplayName + ": " + next.message)
			return nil
		}
		// The next attempt becomes current only once it has a node, so it is judged afresh until then.
		f := p.newAttempt(c, r.current.attempt.number+1, last, r)
		p.setMessage(p.graph.Get(parent.ID), "")
		if p.runAttempt(f) == nil {
			p.mirrorAttempt(parent.ID, nil)
			return nil
		}
		r.current = f
	}
}

// runAttempt moves an attempt on and returns its node, or nil if it has to wait for one.
func (p *pass) runAttempt(f *frame) *api.Node {
	n := p.find(&f.site)
	if n == nil && p.admit(f.call, true) || n != nil && !n.Phase.Finished() {
		p.failOn(f, p.runBody(f))
	}
	return p.graph.Get(f.id)
}

// newRetry picks up at the last attempt. A client's retry may have reopened earlier
// ones too; those are over.
func (p *pass) newRetry(c *call, parent *api.Node) (*retry, error) {
	strategy := cmp.Or(c.template.RetryStrategy, p.plan.Spec.RetryStrategy, &spec.RetryStrategy{})
	plain := *strategy
	plain.Expression = ""
	expanded, err := expr.ExpandTree(plain, p.newScope(c.frame).env("retryStrategy"))
	if err != nil {
		return nil, fmt.Errorf("retryStrategy: %w", err)
	}
	expanded.Expression = strategy.Expression
	r := &retry{strategy: expanded}

	var number int
	var previous *api.Node
	// Kubeflow Pipelines' retry removes a Retry node, but keeps those of its attempts that are DAGs.
	// Finding them joins them to the new node.
	for kept := 0; p.find(new(attemptSite(c, kept))) != nil; {
		kept++
	}
	attempts := p.attempts(p.graph.Get(parent.ID))
	for i, n := range attempts {
		if number = numberOf(parent.Name, n); i < len(attempts)-1 {
			p.finish(n.ID, api.Failed, "a later attempt took its place")
			previous = p.graph.Get(n.ID)
			r.first = cmp.Or(r.first, previous)
		}
	}
	r.current = p.newAttempt(c, number, previous, r)
	return r, nil
}

func attemptName(parent string, number int) string { return parent + "(" + strconv.Itoa(number) + ")" }

func attemptSite(c *call, number int) site {
	return site{name: attemptName(c.name, number), in: c.in, parents: childOf(c.frame.id)}
}

func (p *pass) newAttempt(c *call, number int, previous *api.Node, r *retry) *frame {
	f := c.newFrame(attemptSite(c, number))
	f.attempt = &attempt{number: number, previous: previous}
	if previous == nil {
		return f
	}
	// judge has refused a maxDuration that does not parse.
	f.attempt.deadline, _ = r.maxDurationDeadline()
	if affinity := r.strategy.Affinity; affinity != nil && affinity.NodeAntiAffinity != nil {
		f.attempt.avoidHosts = p.failedHosts(p.graph.Get(c.frame.id), number)
	}
	return f
}

// attempts returns a Retry node's attempts in order. Hooks are its children too.
func (p *pass) attempts(parent *api.Node) []*api.Node { return p.numbered(parent, parent.Name) }

// lastAttempt returns the node that speaks for n: its last attempt, or else itself.
func (p *pass) lastAttempt(n *api.Node) *api.Node {
	if n.Type == api.TypeRetry {
		if attempts := p.attempts(n); len(attempts) > 0 {
			return attempts[len(attempts)-1]
		}
	}
	return n
}

// mirrorAttempt makes a Retry node a daemon for as long as its attempt, which may be nil, is one.
func (p *pass) mirrorAttempt(parentID string, attempt *api.Node) {
	daemoned := attempt != nil && attempt.Daemoned
	if p.graph.Get(parentID).Daemoned == daemoned {
		return
	}
	p.graph.Update(parentID, func(n *api.Node) {
		if n.Daemoned = daemoned; daemoned {
			n.PodIP = attempt.PodIP
		}
	})
}

// failedHosts returns the hosts on which pods failed in the attempts below a number.
func (p *pass) failedHosts(parent *api.Node, below int) []string {
	var hosts []string
	for _, attempt := range p.attempts(parent) {
		if numberOf(parent.Name, attempt) >= below {
			break
		}
		for _, n := range append(slices.Collect(p.graph.Inside(attempt)), attempt) {
			if n.Phase.Unsuccessful() && n.HostNodeName != "" {
				hosts = append(hosts, n.HostNodeName)
			}
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
