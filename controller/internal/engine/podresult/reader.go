package podresult

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/finish"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Reader reads the pods during one decision.
type Reader struct {
	Cache      *Cache
	Plan       *plan.Plan
	Restart    config.FailedPodRestart
	Clock      *flow.Clock
	Asker      *need.Asker
	Finisher   *finish.Finisher
	Interrupts interrupt.Rules

	behind []string
}

// Read takes in what is known of every open Pod node's pod, and ends the nodes that a shutdown covers. It returns the IDs
// of those that it has left behind their pods, since that is not yet worth a write.
func (rd *Reader) Read() (behind []string) {
	g := rd.Cache.graph
	for _, id := range g.OpenPods() {
		n, fact := g.Get(id), rd.Asker.Pod(id)
		if n.Stopping() {
			rd.Finisher.AwaitStopped(n, fact)
			continue
		}
		rd.readPod(n, fact)
		if rd.Interrupts.Steps != nil {
			rd.shutDown(g.Get(id))
		}
	}
	return rd.behind
}

// shutDown ends an open node if a shutdown covers it.
func (rd *Reader) shutDown(n *api.Node) {
	cause := rd.Interrupts.ShutdownOfNode(n)
	if cause == nil || n.Phase.Finished() || cause.Oversize && !n.AwaitsPod() {
		return
	}
	message := cause.StoppedPodMessage()
	if n.AwaitsPod() {
		message = cause.UnstartedPodMessage()
	}
	rd.Cache.RecordNow(n.ID, rd.Clock.Now)
	rd.Finisher.Close(n, api.Failed, message)
}

// readPod moves one node on by what is known of its pod.
func (rd *Reader) readPod(n *api.Node, fact need.PodFact) {
	last := rd.Cache.readings[n.ID]
	if last != nil && last.replaced && fact.Pod != nil && fact.Pod.UID == last.uid {
		return
	}
	if n.AwaitsPod() {
		switch {
		case fact.Pod != nil:
			n = rd.Cache.graph.Update(n.ID, func(n *api.Node) { n.Message = "" })
		case fact.Permanent:
			rd.Finisher.Finish(n.ID, api.Error, fact.CreateError)
			return
		case fact.CreateError != "":
			rd.Cache.graph.SetMessage(n.ID, statustext.WaitingForPod.With(fact.CreateError))
			return
		default:
			return
		}
	}
	switch {
	case fact.NeverStarted:
		rd.replacePod(n, "the last one was removed before it started", 0)
	case fact.Gone:
		rd.losePod(n, cmp.Or(fact.Cause, statustext.PodDeletedPlainly.Message()))
	case fact.Unmarked && rd.needsMarks(n, fact.Pod):
		rd.losePod(n, "pod "+fact.Pod.Name+" lost its annotations, without which its result cannot be read")
	case fact.Pod != nil:
		rd.takeOutcome(n, fact.Pod, rd.assess(n, fact, last))
	default:
		delete(rd.Cache.readings, n.ID)
	}
}

func (rd *Reader) losePod(n *api.Node, cause string) {
	ofMembers := cause
	if statustext.PodDeleted.Is(cause) {
		ofMembers = "container deleted"
	}
	rd.Finisher.CloseMembers(n.ID, api.Error, ofMembers)
	rd.Finisher.Finish(n.ID, api.Error, cause)
}

// needsMarks reports whether a pod's status alone may say less than its node needs.
func (rd *Reader) needsMarks(n *api.Node, own *corev1.Pod) bool {
	t := calls.StoredTemplate(rd.Plan, n)
	return t == nil || pod.NeedsMarks(t.Template, own)
}

// assess returns what a pod says, and works that out only if the pod or its report has changed since the last reading,
// which may be nil.
func (rd *Reader) assess(n *api.Node, fact need.PodFact, last *reading) *pod.Outcome {
	if last == nil || last.pod != fact.Pod || last.report != fact.Report || !last.outcome.RecheckAt.IsZero() {
		last = &reading{uid: fact.Pod.UID, report: fact.Report, outcome: pod.Assess(fact.Pod, fact.Report, rd.Clock.Now)}
		if !api.Gated(fact.Pod) {
			last.pod = fact.Pod
		}
		rd.Cache.readings[n.ID] = last
	}
	if last.outcome.NeedsReport && rd.Asker.ReportIsLost(n.ID) {
		last.outcome = pod.Assess(fact.Pod, pod.LostReport(fact.Pod), rd.Clock.Now)
	}
	rd.Clock.WakeBy(last.outcome.RecheckAt)
	rd.amendOutcome(n, fact, &last.outcome)
	return &last.outcome
}

// amendOutcome adds what a pod's status leaves out: who holds it at a gate, and who stopped it.
func (rd *Reader) amendOutcome(n *api.Node, fact need.PodFact, outcome *pod.Outcome) {
	switch {
	case outcome.Phase == api.Pending && len(fact.Pod.Spec.SchedulingGates) > 0:
		outcome.Message = gateMessage(n, fact)
	case outcome.Phase.Unsuccessful() && (pod.Stopped(fact.Pod) || statustext.PodDeletedPlainly.Is(outcome.Message)):
		// A shutdown stops or deletes pods even while the workflow cannot be written.
		if cause := rd.Interrupts.ShutdownOfNode(n); cause != nil && !cause.Oversize {
			outcome.Phase, outcome.Message, outcome.Restartable = api.Failed, cause.StoppedPodMessage(), false
			cutShort := func(c pod.ContainerOutcome) bool { return c.Phase != api.Succeeded }
			outcome.Containers = slices.DeleteFunc(outcome.Containers, cutShort)
			if n.Daemoned {
				outcome.Phase, outcome.Message = api.Succeeded, ""
			}
		}
	}
}

func gateMessage(n *api.Node, fact need.PodFact) string {
	switch gated := api.Gated(fact.Pod); {
	case gated && fact.UngateError != "":
		return statustext.UngateRefused.With(fact.UngateError)
	case gated && statustext.UngateRefused.Is(n.Message):
		// A new owner has yet to meet the refusal.
		return n.Message
	}
	var others []string
	for _, gate := range fact.Pod.Spec.SchedulingGates {
		if gate.Name != api.SchedulingGate {
			others = append(others, gate.Name)
		}
	}
	if len(others) == 0 {
		return ""
	}
	return corev1.PodReasonSchedulingGated + ": waiting for another controller to remove " + strings.Join(others, ", ")
}

// takeOutcome replaces a node's pod, finishes the node, or notes that it lags behind the pod.
func (rd *Reader) takeOutcome(n *api.Node, own *corev1.Pod, outcome *pod.Outcome) {
	mayRestart := rd.Restart.Enabled && n.FailedPodRestarts < rd.Restart.MaxRestarts
	switch {
	case outcome.Restartable && mayRestart, outcome.HelperMissing:
		rd.replacePod(n, "restarting after: "+outcome.Message, 1)
	case outcome.Phase == api.Error && rd.dropMissingInputs(n, own):
		rd.replacePod(n, "the last one found that optional inputs are missing", 0)
	case outcome.Phase.Finished():
		outcome, saved := rd.saveResult(n, *outcome)
		if saved.IsWaiting() {
			return
		}
		rd.Cache.recordContainers(n, &outcome, rd.Clock.Now)
		rd.Finisher.Finish(n.ID, outcome.Phase, outcome.Message, func(n *api.Node) {
			n.Outputs, n.ResourcesDuration, n.HostNodeName = outcome.Outputs, outcome.ResourcesDuration, outcome.HostNodeName
			n.Progress = cmp.Or(outcome.Progress, n.Progress)
			if !outcome.FinishedAt.IsZero() {
				n.FinishedAt = flow.WholeSeconds(outcome.FinishedAt)
			}
		})
	case outcome.Ready && !n.Daemoned:
		rd.Cache.RecordNow(n.ID, rd.Clock.Now)
	case rd.Cache.isBehind(n, outcome):
		rd.behind = append(rd.behind, n.ID)
	}
}

// saveResult returns the outcome of a pod that has ended, as that stands once a memoized success is in its cache.
func (rd *Reader) saveResult(n *api.Node, outcome pod.Outcome) (pod.Outcome, flow.Result) {
	if outcome.Phase != api.Succeeded {
		return outcome, flow.Done
	}
	r := rd.Finisher.CachePut(n, outcome.Outputs)
	if err := r.Err(); err != nil {
		outcome.Phase, outcome.Message = api.Error, err.Error()
	}
	// A shutdown waits for no cache, and the work was done.
	if !r.IsWaiting() || rd.Interrupts.ShutdownOfNode(n) != nil {
		return outcome, flow.Done
	}
	// The walk that follows starts its list of waits afresh, so the cause goes on the node.
	save := need.ForMemo(need.SaveMemo, n.Memoization)
	if answer, answered := rd.Asker.Answer(save); answered {
		rd.Cache.graph.SetMessage(n.ID, fmt.Sprintf("Waiting on %s: %s", save, answer.Err))
	}
	return outcome, r
}

// dropMissingInputs records the optional inputs that a node's pod could not find as not supplied, and
// reports whether there were any.
func (rd *Reader) dropMissingInputs(n *api.Node, own *corev1.Pod) bool {
	rest := pod.WithoutMissingInputs(n.Inputs, own)
	if rest != nil {
		rd.Cache.graph.Update(n.ID, func(n *api.Node) { n.Inputs = rest })
	}
	return rest != nil
}

// replacePod gives up a pod whose step never began. restarts is how many that adds to the node's count of them.
func (rd *Reader) replacePod(n *api.Node, cause string, restarts int32) {
	if last := rd.Cache.readings[n.ID]; last != nil {
		last.replaced = true
	}
	rd.Cache.graph.Update(n.ID, func(n *api.Node) {
		n.Phase, n.Message, n.HostNodeName = api.Pending, statustext.WaitingForPod.With(cause), ""
		n.FailedPodRestarts += restarts
	})
}

// KeepResults finishes the nodes whose pods have ended, less their large outputs. It asks for nothing.
func (c *Cache) KeepResults(facts need.Facts, finisher *finish.Finisher, now time.Time) {
	for _, id := range c.graph.OpenPods() {
		n, fact := c.graph.Get(id), facts.Pod(id)
		if fact.Pod == nil || n.Phase.Finished() || n.AwaitsPod() || n.Stopping() {
			continue
		}
		outcome := pod.Assess(fact.Pod, fact.Report, now)
		if outcome.NeedsReport && fact.Pod.Status.Phase == corev1.PodSucceeded {
			outcome = pod.Outcome{Phase: api.Succeeded, Message: "its outputs were not kept", HostNodeName: fact.Pod.Spec.NodeName}
		}
		if outcome.Phase.Finished() {
			c.recordContainers(n, &outcome, now)
			finisher.Finish(id, outcome.Phase, outcome.Message, func(n *api.Node) {
				n.Outputs, n.ResourcesDuration, n.HostNodeName = outcome.Outputs, outcome.ResourcesDuration, outcome.HostNodeName
				finish.DropLargeOutputs(n)
			})
		}
	}
}
