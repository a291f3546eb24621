package engine

import (
	"cmp"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// A pod that is stopped stores its log and artifacts during its grace period, and a finished node may not change.
// So the node of such a pod ends in two commits. The first decides its result and marks it as stopping, on which the
// operator stops the pod. The second finishes it, with the outputs that the pod has reported.

// daemonDismissed is shown while a daemon stops. Its node then ends with no message.
const daemonDismissed = "the daemon is no longer needed"

// closeNode ends a node from outside, or begins to if its pod has outputs to store.
func (p *pass) closeNode(n *api.Node, phase api.Phase, message string) {
	// Abort has no facts, and waits for nothing.
	if p.facts == nil || !n.Type.RunsPod() || n.AwaitsPod() {
		p.closeNow(n, phase, message)
		return
	}
	if n = p.graph.Get(n.ID); n.Stopping() || n.Phase.Finished() {
		return
	}
	fact := p.facts.Pod(n.ID)
	if fact.Pod == nil || !pod.StoresOutputs(fact.Pod) {
		p.closeNow(n, phase, message)
		return
	}
	if n.Daemoned {
		message = daemonDismissed
	}
	n = p.graph.Update(n.ID, func(n *api.Node) { n.Message, n.FinishedAt, n.Daemoned = api.StoppingPod+message, p.stamp, false })
	delete(p.watches, n.ID)
	phase, message = stoppedResult(n)
	p.closeMembers(n.ID, phase, message)
	p.watchStopping(n, fact)
}

// closeNow is closeNode without the wait. A daemon that was serving has done its job.
func (p *pass) closeNow(n *api.Node, phase api.Phase, message string) {
	switch {
	case n.Stopping():
		phase, message = stoppedResult(n)
	case n.Daemoned:
		phase, message = api.Succeeded, ""
	}
	p.finish(n.ID, phase, message)
}

// stoppedResult returns the result that was decided for a stopping node.
func stoppedResult(n *api.Node) (api.Phase, string) {
	if message := strings.TrimPrefix(n.Message, api.StoppingPod); message != daemonDismissed {
		return api.Failed, message
	}
	return api.Succeeded, ""
}

// watchStopping finishes a stopping node once its pod has reported, or never will.
func (p *pass) watchStopping(n *api.Node, fact PodFact) {
	var outcome pod.Outcome
	switch {
	case fact.Pod != nil:
		outcome = pod.AssessStopped(fact.Pod, fact.Report, n.FinishedAt.Time, p.now)
		if outcome.NeedsReport && p.reportIsLost(n.ID) {
			outcome = pod.AssessStopped(fact.Pod, pod.LostReport(fact.Pod), n.FinishedAt.Time, p.now)
		}
	case !fact.Gone && !fact.NeverStarted:
		return
	}
	if outcome.NeedsReport || !outcome.RecheckAt.IsZero() && !p.due(outcome.RecheckAt) {
		return
	}
	phase, message := stoppedResult(n)
	p.finish(n.ID, phase, message, func(n *api.Node) {
		n.Outputs, n.ResourcesDuration = outcome.Outputs, outcome.ResourcesDuration
		n.HostNodeName, n.Progress = cmp.Or(outcome.HostNodeName, n.HostNodeName), cmp.Or(outcome.Progress, n.Progress)
	})
}
