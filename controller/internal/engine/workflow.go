package engine

import (
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// runWorkflow runs the entrypoint with its hooks, then the exit handler, and then ends the workflow.
func (p *pass) runWorkflow() {
	workflow := p.plan.Spec
	if p.entry == nil {
		step := &spec.Step{Template: workflow.Entrypoint, Arguments: p.workflowArguments(), OnExit: workflow.OnExit, Hooks: workflow.Hooks}
		p.entry = &call{site: site{name: p.wf.Name}, step: step, watched: true}
	}
	if p.runCall(p.entry) == busy {
		return
	}
	if hook, ok := p.exitHook(p.entry.step); ok && p.exit == nil {
		p.exit = p.entry.hookCall(exitSuffix, hook)
		p.exit.parents = nil
	}
	var handler *api.Node
	if p.exit != nil {
		if (p.find(&p.exit.site) != nil || p.halt(true) == nil) && p.runCall(p.exit) == busy {
			return
		}
		handler = p.find(&p.exit.site)
	}
	phase, message := p.verdict(p.find(&p.entry.site), handler)
	// This also reaches the nodes that a client's retry has cut off from the root.
	for _, n := range p.graph.Open() {
		p.closeNode(n, api.Failed, abandoned)
	}
	// A pod that is still open is stopping, and the finished workflow must list what it stores.
	if p.graph.Pods().Open == 0 && p.phasesReported() && p.releaseResources(phase) {
		p.end(phase, message)
	}
}

// phasesReported reports whether a client that follows the logs has had its cue for every pod. A halt does not wait for that.
func (p *pass) phasesReported() bool {
	due := p.facts.PhasesDue()
	if p.halt(false) != nil || p.due(due) {
		return true
	}
	p.wait(Wait{Kind: WaitTimer, Cause: "a pod that has exited is still Pending", Until: "its kubelet reports its phase, or " + timestamp(due)})
	return false
}

// verdict gives the workflow's result. A hook or exit handler can spoil a success,
// but never mends a failure.
func (p *pass) verdict(root, handler *api.Node) (api.Phase, string) {
	switch shutdown := p.plan.Spec.Shutdown; {
	case p.Oversize() != "":
		return api.Error, p.Oversize()
	case root.Phase.Unsuccessful() && shutdown != "":
		return root.Phase, stoppedMessage(shutdown)
	case broken(root), gotNoPod(root):
		return api.Error, "error in entry template execution: " + root.Message
	case root.Phase.Unsuccessful():
		return root.Phase, root.Message
	}
	if hook := p.brokenHook(root, true); hook != nil {
		return api.Error, hook.Message
	}
	switch {
	case handler == nil || !handler.Phase.Unsuccessful():
		return api.Succeeded, ""
	case broken(handler), gotNoPod(handler):
		return api.Error, "error in exit template execution : " + handler.Message
	}
	return handler.Phase, handler.Message
}

// gotNoPod reports whether a Pod node ended because its pod could not be built, or was refused.
func gotNoPod(n *api.Node) bool {
	return n.Type == api.TypePod && n.Phase == api.Error && n.HostNodeName == "" && !strings.HasPrefix(n.Message, pod.Deleted)
}

// abort ends the workflow at once, with every node that is open.
func (p *pass) abort(phase api.Phase, message string) {
	for _, n := range p.graph.Open() {
		// Closing the node around it may have marked it as stopping.
		p.closeNow(p.graph.Get(n.ID), phase, message)
	}
	p.end(phase, message)
}

func (p *pass) end(phase api.Phase, message string) {
	p.adoptStrays(phase, message)
	status := &p.wf.Status
	status.Message, status.FinishedAt = message, p.stamp
	if status.StartedAt.IsZero() {
		status.StartedAt = p.stamp
	}
	p.setPhase(phase)
	p.markEnding()
}
