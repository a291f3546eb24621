package engine

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

var validDisplayName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]{0,61}[a-zA-Z0-9]$`)

// frame is a template bound to one node: the call's own, or one of its attempts.
type frame struct {
	site
	call  *call
	depth int
	// inputs are the node's. While they are being bound, some have no value yet.
	inputs    []api.Parameter
	artifacts []storage.Artifact
	bound     bool
	// attempt is nil unless the node is an attempt.
	attempt *attempt
	// locks are the template's, once they have been needed.
	locks []permit.Lock

	// At most one of these is set, once the body has been entered.
	steps *stepsRun
	dag   *dagRun
	pod   *podRun

	members members
}

// attempt is what a frame knows of the retries around it.
type attempt struct {
	number int
	// previous is the attempt before, or nil.
	previous *api.Node
	// deadline is when backoff.maxDuration runs out, or zero.
	deadline   time.Time
	avoidHosts []string
}

// templateScope is where the calls in the frame's body look up their templates.
func (f *frame) templateScope() plan.Scope {
	if f == nil {
		return plan.Scope{}
	}
	return f.call.template.Scope
}

func (c *call) newFrame(s site) *frame {
	f := &frame{site: s, call: c, depth: 1}
	if c.in != nil {
		f.depth = c.in.depth + 1
	}
	return f
}

// runTemplate moves on the node of a call that is new or open.
func (p *pass) runTemplate(c *call) {
	if c.frame == nil {
		c.frame = c.newFrame(c.site)
	}
	f := c.frame
	err := p.resolve(c)
	hit := false
	if err == nil {
		hit, err = p.recall(c)
	}
	switch {
	case err != nil, hit:
	case p.retries(c):
		err = p.runRetry(c)
	default:
		err = p.runBody(f)
	}
	p.failOn(f, err)
	c.id = f.id
}

func (p *pass) resolve(c *call) error {
	if c.template != nil {
		return nil
	}
	if c.frame.depth >= maxDepth && !p.cfg.Switches.AnyDepth {
		p.tooDeep++
		return errTooDeep
	}
	target, err := p.target(c)
	if err != nil {
		return err
	}
	template, missing, err := p.plan.Resolve(c.in.templateScope(), target, p.library)
	if len(missing) > 0 {
		if err = p.askTemplates(missing); err == nil {
			err = errNotYet
		}
	}
	c.template = template
	return err
}

// failOn ends a frame's node in Error, unless err is nil or only says to wait.
// A halted call does not wait for a failing request.
func (p *pass) failOn(f *frame, err error) {
	if err == nil {
		return
	}
	phase, message := api.Error, err.Error()
	if errors.Is(err, errNotYet) {
		h := p.halt(f.call.exitHandler)
		if h == nil || len(p.out.Needs) > 0 {
			return
		}
		phase, message = api.Failed, h.message()
	} else if f.call.isTask() {
		message = fmt.Sprintf("task '%s' errored: %s", f.call.name, message)
	}
	if f.id != "" {
		p.finish(f.id, phase, message)
		return
	}
	n := p.draft(f.call, api.TypeSkipped, phase)
	n.Message, n.Flag.Retried = message, f.attempt != nil
	p.create(&f.site, n)
}

func (p *pass) runBody(f *frame) error {
	switch kind := f.call.template.NodeType(); kind {
	case api.TypePod, api.TypeHTTP, api.TypePlugin:
		return p.runPod(f)
	case api.TypeSuspend:
		return p.runSuspend(f)
	case api.TypeSteps, api.TypeDAG:
		if _, err := p.enter(f, kind, nil); err != nil {
			return err
		}
		if kind == api.TypeDAG {
			return p.runDAG(f)
		}
		return p.runSteps(f)
	}
	return fmt.Errorf("template '%s' has no body", f.call.template.Name)
}

// enter returns a frame's node with its inputs bound, and makes the node if it is new.
// A new node is Running, unless prepare, which may be nil, says otherwise.
func (p *pass) enter(f *frame, kind api.NodeType, prepare func(*api.Node) error) (*api.Node, error) {
	if f.locked() {
		return p.enterLocked(f, kind, prepare)
	}
	return p.enterNode(f, kind, prepare)
}

func (p *pass) enterNode(f *frame, kind api.NodeType, prepare func(*api.Node) error) (*api.Node, error) {
	if n := p.find(&f.site); n != nil {
		return p.reenter(f, n, kind)
	}
	inputs, err := p.bindInputs(f)
	if err != nil {
		return nil, err
	}
	n := p.draft(f.call, kind, api.Running)
	n.Inputs, n.Flag.Retried = inputs, f.attempt != nil
	if f.attempt == nil {
		n.DisplayName, err = p.chosenDisplayName(f)
	}
	if err == nil && prepare != nil {
		err = prepare(&n)
	}
	if err != nil {
		return nil, err
	}
	return p.create(&f.site, n), nil
}

// reenter reads an existing node's inputs, or binds them anew if a retry has dropped them.
func (p *pass) reenter(f *frame, n *api.Node, kind api.NodeType) (*api.Node, error) {
	switch {
	case f.bound:
		// The node's pod may since have found an optional artifact missing.
		if n.Inputs != nil {
			f.artifacts = n.Inputs.Artifacts
		}
		return n, nil
	case n.Type != kind:
		return nil, fmt.Errorf("the template has changed from %s to %s while it ran", n.Type, kind)
	case n.Inputs != nil:
		f.inputs, f.artifacts = n.Inputs.Parameters, n.Inputs.Artifacts
	case len(f.call.template.Inputs.Parameters)+len(f.call.template.Inputs.Artifacts) > 0:
		inputs, err := p.bindInputs(f)
		if err != nil {
			return nil, err
		}
		n = p.graph.Update(n.ID, func(n *api.Node) { n.Inputs = inputs })
	}
	f.bound = true
	return n, nil
}

// chosenDisplayName returns the name that the template's annotation asks for, if any.
func (p *pass) chosenDisplayName(f *frame) (string, error) {
	source := f.call.template.Annotations[api.AnnotationDisplayName]
	if source == "" {
		return "", nil
	}
	name, err := expr.Expand(source, p.newScope(f).env("display name"))
	if err == nil && name != "" && !validDisplayName.MatchString(name) {
		err = fmt.Errorf("displayName must match the regex %s", validDisplayName)
	}
	return name, err
}
