package walk

import (
	"fmt"
	"regexp"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

var validDisplayName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]{0,61}[a-zA-Z0-9]$`)

// frame is a calls.Frame with the walk's own state.
type frame struct {
	calls.Frame
	// bound says that the inputs have been read from the node.
	bound bool
	// locks are the template's, once they have been needed.
	locks []permit.Lock
	// idle is the record of a Pod node that needs no visit until package podresult replaces it.
	idle *api.Node

	// At most one of these is set, once the body has been entered.
	steps    *stepsRun
	dag      *dagRun
	timeouts *timeouts
}

func newFrame(c *calls.Call, at *calls.Position) *frame {
	f := &frame{Frame: calls.Frame{Position: at, Call: c, Depth: 1}}
	if c.In != nil {
		f.Depth = c.In.Depth + 1
	}
	return f
}

// body is how one type of template runs.
type body struct {
	// prepare, which may be nil, edits the record of a new node. Without it the node starts as Running.
	prepare func(*Walker, *frame, *api.Node) error
	// run moves on an open node, which has its inputs and its locks.
	run func(*Walker, *frame, *api.Node) flow.Result
}

// bodyOf returns the body of the templates whose nodes have the given type.
func bodyOf(kind api.NodeType) (body, bool) {
	switch kind {
	case api.TypePod, api.TypeHTTP, api.TypePlugin:
		return body{prepare: (*Walker).preparePod, run: (*Walker).runPod}, true
	case api.TypeSuspend:
		return body{prepare: (*Walker).prepareForm, run: (*Walker).runSuspend}, true
	case api.TypeSteps:
		return body{run: (*Walker).runSteps}, true
	case api.TypeDAG:
		return body{run: (*Walker).runDAG}, true
	}
	return body{}, false
}

// runTemplate moves on the node of a call that is new or open.
func (w *Walker) runTemplate(c *call) flow.Result {
	if c.frame == nil {
		c.frame = newFrame(&c.Call, &c.Position)
	}
	hit, r := false, w.resolve(c.frame)
	if r.IsDone() {
		hit, r = w.cacheGet(c.frame)
	}
	switch {
	case hit || !r.IsDone():
	case c.Retries(w.Graph, w.Plan.Spec):
		r = w.runRetries(c)
	default:
		r = w.runBody(c.frame)
	}
	return w.conclude(c.frame, r)
}

// resolve finds the template that a frame's call names.
func (w *Walker) resolve(f *frame) flow.Result {
	c := f.Call
	if c.Template != nil {
		return flow.Done
	}
	if !w.Config.Switches.AnyDepth {
		if err := w.Budget.CheckDepth(f.Depth); err != nil {
			return flow.Failed(err)
		}
	}
	target, err := w.Vars.Target(c)
	if err != nil {
		return flow.Failed(err)
	}
	var missing []plan.Ref
	c.Template, missing, err = w.Plan.Resolve(c.In.TemplateScope(), target, w.Asker.Library)
	return w.Asker.Templates(missing).And(flow.DoneUnless(err))
}

// conclude takes the result of a frame's layers, and ends its node if they have failed. It also ends a node that a
// shutdown covers while it waits on a request that keeps failing, since that could go on for ever. It returns what the
// node means to the frames around it, which wait on the node and not on its requests.
func (w *Walker) conclude(f *frame, r flow.Result) flow.Result {
	var phase api.Phase
	var message string
	switch cause := w.Interrupts.ShutdownOf(f.Call); {
	case r.Err() != nil && f.Call.IsTask():
		phase, message = api.Error, fmt.Sprintf("task '%s' errored: %s", f.Call.Name, r.Err())
	case r.Err() != nil:
		phase, message = api.Error, r.Err().Error()
	case cause != nil && r.WaitsOn(flow.WaitAPI) && !w.Asker.HasAsked():
		phase, message = api.Failed, cause.Message()
	default:
		return resultOf(w.Graph.Get(f.ID))
	}
	if f.HasNode() {
		w.Finisher.Finish(f.ID, phase, message)
		return flow.Done
	}
	n := w.draft(f.Call, api.TypeSkipped, phase)
	n.Message, n.Flag.Retried = message, f.Attempt != nil
	w.create(f.Position, n)
	return flow.Done
}

func (w *Walker) runBody(f *frame) flow.Result {
	kind := f.Call.Template.NodeType()
	body, ok := bodyOf(kind)
	if !ok {
		return flow.Failed(fmt.Errorf("template '%s' has no body", f.Call.Template.Name))
	}
	n, r := w.enter(f, kind, body)
	if !r.IsDone() || n.Phase.Finished() {
		return r
	}
	return body.run(w, f, n)
}

// enter is done once a frame has a node, with its inputs bound and its locks held. The node may have ended on the way.
func (w *Walker) enter(f *frame, kind api.NodeType, body body) (n *api.Node, r flow.Result) {
	if n = find(w.Graph, f.Position); n != nil {
		n, r = w.reenter(f, n, kind)
	} else {
		n, r = w.enterNew(f, kind, body)
	}
	if !r.IsDone() || n.Phase.Finished() || !f.TakesLocks() {
		return n, r
	}
	return w.lock(f, n, kind)
}

func (w *Walker) enterNew(f *frame, kind api.NodeType, body body) (*api.Node, flow.Result) {
	inputs, r := w.Vars.BindInputs(&f.Frame)
	if !r.IsDone() {
		return nil, r
	}
	n := w.draft(f.Call, kind, api.Running)
	n.Inputs, n.Flag.Retried = inputs, f.Attempt != nil
	var err error
	if f.Attempt == nil {
		n.DisplayName, err = chosenDisplayName(w.Vars, &f.Frame)
	}
	if err == nil && body.prepare != nil {
		err = body.prepare(w, f, &n)
	}
	if err != nil {
		return nil, flow.Failed(err)
	}
	if f.TakesLocks() && !n.Phase.Finished() {
		if r := w.queueForLocks(f, &n); !r.IsDone() {
			return nil, r
		}
	}
	return w.create(f.Position, n), flow.Done
}

// reenter reads an existing node's inputs, or binds them anew if a client's retry has dropped them.
func (w *Walker) reenter(f *frame, n *api.Node, kind api.NodeType) (*api.Node, flow.Result) {
	switch {
	case f.bound:
		// The node's pod may since have found an optional artifact missing.
		if n.Inputs != nil {
			f.Artifacts = n.Inputs.Artifacts
		}
	case n.Type != kind:
		return nil, flow.Failed(fmt.Errorf("the template has changed from %s to %s while it ran", n.Type, kind))
	case n.Inputs != nil:
		f.Inputs, f.Artifacts = n.Inputs.Parameters, n.Inputs.Artifacts
	default:
		inputs, r := w.Vars.BindInputs(&f.Frame)
		if !r.IsDone() {
			return nil, r
		}
		if inputs != nil {
			n = w.Graph.Update(n.ID, func(n *api.Node) { n.Inputs = inputs })
		}
	}
	f.bound = true
	return n, flow.Done
}

// chosenDisplayName returns the name that the template's annotation asks for, if any.
func chosenDisplayName(v *vars.Sources, f *calls.Frame) (string, error) {
	source := f.Call.Template.Annotations[api.AnnotationDisplayName]
	if source == "" {
		return "", nil
	}
	name, err := expr.Expand(source, v.InTemplate(f).Env("display name"))
	if err == nil && name != "" && !validDisplayName.MatchString(name) {
		err = fmt.Errorf("displayName must match the regex %s", validDisplayName)
	}
	return name, err
}

// succeed ends a Steps or DAG node whose work is done, with the outputs that it promised.
func (w *Walker) succeed(f *frame, outbound []string) flow.Result {
	outputs, err := w.Vars.InTemplate(&f.Frame).Outputs()
	r := flow.DoneUnless(err)
	if r.IsDone() {
		r = w.Finisher.CachePut(w.Graph.Get(f.ID), outputs)
	}
	setResults := func(n *api.Node) { n.OutboundNodes, n.Outputs = outbound, outputs }
	if r.IsDone() {
		w.Finisher.Finish(f.ID, api.Succeeded, "", setResults)
	} else if r.Err() != nil {
		w.Graph.Update(f.ID, setResults)
	}
	return r
}
