package podwatch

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

// Watcher reads the pods during one decision.
type Watcher struct {
	Cache      *Cache
	Plan       *plan.Plan
	Restart    config.FailedPodRestart
	Clock      *flow.Clock
	Asker      *need.Asker
	Finisher   *finish.Finisher
	Interrupts interrupt.Rules

	behind []string
}

// Watch takes in what is known of every open Pod node's pod, and ends the nodes that a shutdown covers. It returns the IDs
// of those that it has left behind their pods, since that is not yet worth a write.
func (w *Watcher) Watch() (behind []string) {
	g := w.Cache.graph
	for _, id := range g.OpenPods() {
		n, fact := g.Get(id), w.Asker.Pod(id)
		if n.Stopping() {
			w.Finisher.AwaitStopped(n, fact)
			continue
		}
		w.watchPod(n, fact)
		if w.Interrupts.Steps != nil {
			w.shutDown(g.Get(id))
		}
	}
	return w.behind
}

// shutDown ends an open node if a shutdown covers it.
func (w *Watcher) shutDown(n *api.Node) {
	cause := w.Interrupts.ShutdownOfNode(n)
	if cause == nil || n.Phase.Finished() || cause.Oversize && !n.AwaitsPod() {
		return
	}
	message := cause.StoppedPodMessage()
	if n.AwaitsPod() {
		message = cause.UnstartedPodMessage()
	}
	w.Cache.RecordNow(n.ID, w.Clock.Now)
	w.Finisher.Close(n, api.Failed, message)
}

// watchPod moves one node on by what is known of its pod.
func (w *Watcher) watchPod(n *api.Node, fact need.PodFact) {
	last := w.Cache.watches[n.ID]
	if last != nil && last.replaced && fact.Pod != nil && fact.Pod.UID == last.pod.UID {
		return
	}
	if n.AwaitsPod() {
		switch {
		case fact.Pod != nil:
			n = w.Cache.graph.Update(n.ID, func(n *api.Node) { n.Message = "" })
		case fact.Permanent:
			w.Finisher.Finish(n.ID, api.Error, fact.CreateError)
			return
		case fact.CreateError != "":
			w.Cache.graph.SetMessage(n.ID, statustext.WaitingForPod.With(fact.CreateError))
			return
		default:
			return
		}
	}
	switch {
	case fact.NeverStarted:
		w.replacePod(n, "the last one was removed before it started", 0)
	case fact.Gone:
		w.losePod(n, cmp.Or(fact.Cause, statustext.PodDeletedPlainly.Message()))
	case fact.Unmarked && w.needsMarks(n, fact.Pod):
		w.losePod(n, "pod "+fact.Pod.Name+" lost its annotations, without which its result cannot be read")
	case fact.Pod != nil:
		w.takeOutcome(n, w.assess(n, fact, last))
	default:
		delete(w.Cache.watches, n.ID)
	}
}

func (w *Watcher) losePod(n *api.Node, cause string) {
	ofMembers := cause
	if statustext.PodDeleted.Is(cause) {
		ofMembers = "container deleted"
	}
	w.Finisher.CloseMembers(n.ID, api.Error, ofMembers)
	w.Finisher.Finish(n.ID, api.Error, cause)
}

// needsMarks reports whether a pod's status alone may say less than its node needs.
func (w *Watcher) needsMarks(n *api.Node, own *corev1.Pod) bool {
	t := calls.StoredTemplate(w.Plan, n)
	return t == nil || pod.NeedsMarks(t.Template, own)
}

// assess returns what a pod says, and works that out only if the pod or its report has changed since the last watch,
// which may be nil.
func (w *Watcher) assess(n *api.Node, fact need.PodFact, last *watch) *pod.Outcome {
	if last == nil || last.pod != fact.Pod || last.report != fact.Report || !last.outcome.RecheckAt.IsZero() {
		last = &watch{pod: fact.Pod, report: fact.Report, outcome: pod.Assess(fact.Pod, fact.Report, w.Clock.Now)}
		w.Cache.watches[n.ID] = last
	}
	if last.outcome.NeedsReport && w.Asker.ReportIsLost(n.ID) {
		last.outcome = pod.Assess(fact.Pod, pod.LostReport(fact.Pod), w.Clock.Now)
	}
	w.Clock.WakeBy(last.outcome.RecheckAt)
	w.amendOutcome(n, fact, &last.outcome)
	return &last.outcome
}

// amendOutcome adds what a pod's status leaves out: who holds it at a gate, and who stopped it.
func (w *Watcher) amendOutcome(n *api.Node, fact need.PodFact, outcome *pod.Outcome) {
	switch {
	case outcome.Phase == api.Pending && len(fact.Pod.Spec.SchedulingGates) > 0:
		outcome.Message = gateMessage(n, fact)
	case outcome.Phase.Unsuccessful() && (pod.Stopped(fact.Pod) || statustext.PodDeletedPlainly.Is(outcome.Message)):
		// A shutdown stops or deletes pods even while the workflow cannot be written.
		if cause := w.Interrupts.ShutdownOfNode(n); cause != nil && !cause.Oversize {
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
func (w *Watcher) takeOutcome(n *api.Node, outcome *pod.Outcome) {
	mayRestart := w.Restart.Enabled && n.FailedPodRestarts < w.Restart.MaxRestarts
	switch {
	case outcome.Restartable && mayRestart, outcome.Unequipped:
		w.replacePod(n, "restarting after: "+outcome.Message, 1)
	case outcome.Phase == api.Error && w.dropMissingInputs(n):
		w.replacePod(n, "the last one found that optional inputs are missing", 0)
	case outcome.Phase.Finished():
		outcome, saved := w.saveResult(n, *outcome)
		if saved.IsWaiting() {
			return
		}
		w.Cache.recordContainers(n, &outcome, w.Clock.Now)
		w.Finisher.Finish(n.ID, outcome.Phase, outcome.Message, func(n *api.Node) {
			n.Outputs, n.ResourcesDuration, n.HostNodeName = outcome.Outputs, outcome.ResourcesDuration, outcome.HostNodeName
			n.Progress = cmp.Or(outcome.Progress, n.Progress)
			if !outcome.FinishedAt.IsZero() {
				n.FinishedAt = flow.WholeSeconds(outcome.FinishedAt)
			}
		})
	case outcome.Ready && !n.Daemoned:
		w.Cache.RecordNow(n.ID, w.Clock.Now)
	case w.Cache.isBehind(n, outcome):
		w.behind = append(w.behind, n.ID)
	}
}

// saveResult returns the outcome of a pod that has ended, as that stands once a memoized success is in its cache.
func (w *Watcher) saveResult(n *api.Node, outcome pod.Outcome) (pod.Outcome, flow.Result) {
	if outcome.Phase != api.Succeeded {
		return outcome, flow.Done
	}
	r := w.Finisher.CachePut(n, outcome.Outputs)
	if err := r.Err(); err != nil {
		outcome.Phase, outcome.Message = api.Error, err.Error()
	}
	// A shutdown waits for no cache, and the work was done.
	if !r.IsWaiting() || w.Interrupts.ShutdownOfNode(n) != nil {
		return outcome, flow.Done
	}
	// The walk that follows starts its list of waits afresh, so the cause goes on the node.
	save := need.ForMemo(need.SaveMemo, n.Memoization)
	if answer, answered := w.Asker.Answer(save); answered {
		w.Cache.graph.SetMessage(n.ID, fmt.Sprintf("Waiting on %s: %s", save, answer.Err))
	}
	return outcome, r
}

// dropMissingInputs records the optional inputs that a node's pod could not find as not supplied, and
// reports whether there were any.
func (w *Watcher) dropMissingInputs(n *api.Node) bool {
	rest := pod.WithoutMissingInputs(n.Inputs, w.Cache.watches[n.ID].pod)
	if rest != nil {
		w.Cache.graph.Update(n.ID, func(n *api.Node) { n.Inputs = rest })
	}
	return rest != nil
}

// replacePod gives up a pod whose step never began. restarts is how many that adds to the node's count of them.
func (w *Watcher) replacePod(n *api.Node, cause string, restarts int32) {
	if last := w.Cache.watches[n.ID]; last != nil {
		last.replaced = true
	}
	w.Cache.graph.Update(n.ID, func(n *api.Node) {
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
